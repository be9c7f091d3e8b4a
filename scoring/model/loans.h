/* scoring/model/loans.h: cards borrowed from the device plugin, on a node that lends them.
 * A holder pod takes one card from the plugin, and pods share it while it is open. The node's other devices stand for
 * the cards that could still be borrowed. Those are all alike, so it does not matter that the plugin picks which. */
#pragma once
#include "scoring/model/node.h"

/* The memory that a holder requests. The kubelet first evicts pods that use more than they request, so this is well
 * above its use. */
enum {
    HOLDER_MEMORY_MIB = 16
};

/* Whether pods share the card although no holder keeps the plugin from giving it to another pod. An unhealthy card is
 * safe, since the plugin does not give it out. */
static inline bool loans_is_lost(const struct device *device)
{
    return (device->loan & (LOAN_SHARED | LOAN_OPEN | LOAN_CLOSING)) == LOAN_SHARED && device->state != DEVICE_CLOSED;
}

/* Whether the device's holder keeps the plugin from giving out an unhealthy card. It lets go for a drain. */
static inline bool loans_guards(const struct node *node, const struct device *device)
{
    return device->state == DEVICE_CLOSED && device->loan & LOAN_OPEN && !node->cordoned &&
           node->inventory->pools[node->lending_pool].bad_seats;
}

/* The free seats that are sure to be on healthy cards. It can be below zero. */
static inline int64_t loans_good_seats(const struct pool *pool)
{
    return (int64_t)pool->allocatable - pool->used - pool->bad_seats;
}

/* The pool that the node could lend from, or -1. */
int loans_pool(const struct inventory *inventory);

void loans_add_holder(struct node *node, const struct booking *holder);
/* Works out how many seats are spoken for, and so which devices can still be offered. Call after each booking. */
void loans_balance(struct node *node);
/* Withholds every card but those that have a holder and take sharers now. */
void loans_keep_open_only(struct node *node);

/* The device that the agent says a holder was given, or NULL. */
struct device *loans_device_of(const struct node *node, uint64_t holder_key);

struct loan_count {
    int wanted; /* cards that pods are waiting to borrow */
    int idle;   /* open, with no pod */
};
struct loan_count loans_count(const struct node *node);
