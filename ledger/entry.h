/* ledger/entry.h: the steps that the ledger's own files share. */
#pragma once
#include <utlist.h>

#include "ledger/ledger.h"

/* Finds the pod's entry or adds a waiting one, and takes over the demand of a pod that is not booked for good. */
struct entry *entry_update(struct ledger *ledger, struct pod *pod);
void entry_remove(struct ledger *ledger, struct entry *entry);
/* The cluster has shown the pod. */
void entry_seen(struct ledger *ledger, struct entry *entry);
/* Takes over the booking of a pod that the cluster shows bound. */
void entry_seen_bound(struct ledger *ledger, struct entry *entry, struct pod *pod);
/* Drops what only an unbound pod needs. */
void entry_forget_needs(struct ledger *ledger, struct entry *entry);

/* Moves the entry to the end of a queue or, given NULL, out of any. */
void entry_enqueue(struct entry *entry, struct entry **queue);

/* Takes over the booking's claims. The entry must be waiting. */
void entry_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking,
                enum pod_state state);
void entry_hold(struct ledger *ledger, struct entry *entry, uint32_t node, const struct placement *placement,
                int64_t now_ms);
/* For an entry that keeps its booking. */
void entry_set_state(struct ledger *ledger, struct entry *entry, enum pod_state state);
/* Makes the entry wait, and returns the node that it was on, or NO_NODE. Follow it with site_vacated(). */
uint32_t entry_unbook(struct ledger *ledger, struct entry *entry);

/* Ranks the nodes for a waiting pod with a demand, and holds room on the best, if any fits. A `favourite` node
 * that fits beats the rest. */
void entry_hold_best(struct ledger *ledger, struct entry *entry, struct decision *decision, uint32_t favourite,
                     int64_t now_ms);

static inline bool decision_offers(const struct decision *decision, uint32_t node)
{
    for (size_t i = 0; i < decision->count; i++)
        if (decision->nodes[i] == node)
            return true;
    return false;
}

/* Differs once a hold has moved, even to other devices of its node, which may leave room for a refused pod. */
static inline uint64_t entry_place(const struct entry *entry)
{
    uint64_t place = entry->node;
    for (size_t i = 0; i < entry->booking.item_count; i++)
        place += entry->booking.items[i].key * (2 * (uint64_t)entry->booking.items[i].amount.memory_mib + 1);
    return place;
}

/* Puts the entry in the planner's lane that its state calls for, if any. Call after that state changes. */
void plan_review(struct ledger *ledger, struct entry *entry);
void plan_count_outcome(struct plans *plans, bool used, int64_t now_ms);
void plan_set_lane(struct entry *entry, struct entry **lane);
/* Learns from the pod that the scheduler has come to, if it is not the one expected. */
void plan_check_order(struct ledger *ledger, const struct entry *entry);

/* The pod that the scheduler is at comes before all that are only planned, and before less urgent reservations. */
static inline bool entry_yields_to(const struct entry *other, const struct entry *entry)
{
    return other->planned || (other->state == POD_RESERVED && other->priority < entry->priority);
}

uint32_t site_add(struct ledger *ledger, const char *name);
void site_recount(struct ledger *ledger, uint32_t node);
/* Notes that the node may have more room. Accepts NO_NODE. */
void site_vacated(struct ledger *ledger, uint32_t node);
/* Forgets the nodes that are gone and have no pods left. Call only where no caller still has a node's index. */
void sites_sweep(struct ledger *ledger);
