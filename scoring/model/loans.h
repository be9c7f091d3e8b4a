/* scoring/model/loans.h: cards borrowed from the device plugin, on a node that lends them.
 * A holder pod takes one card from the plugin, and pods share it while it is open. The node's other devices stand for
 * the cards that could still be borrowed. Those are all alike, so it does not matter that the plugin picks which. */
#pragma once
#include "scoring/model/node.h"

/* The pool that the node could lend from, or -1. */
int loans_pool(const struct inventory *inventory);

void loans_add_holder(struct node *node, const struct booking *holder);
/* Works out how many seats are spoken for, and so which devices can still be offered. Call after each booking. */
void loans_balance(struct node *node);
/* Leaves only the cards that are open now. */
void loans_keep_open_only(struct node *node);

/* The device that the agent says a holder was given, or NULL. */
struct device *loans_device_of(const struct node *node, uint64_t holder_key);
bool loans_unit_is_taken(const struct inventory *inventory, int unit);

struct loan_count {
    int wanted; /* cards that pods are waiting to borrow */
    int idle;   /* open, with no pod */
};
struct loan_count loans_count(const struct node *node);
