/* ledger/holds.h: room that is kept for a pod from its filter call to its bind, or until time runs out. */
#pragma once
#include "ledger/types.h"
#include "scoring/fit/fit.h"

/* Differs for each hold that the pod has; 0 while it has none. */
uint64_t hold_number(const struct ledger *ledger, uint64_t pod_key);

/* For the ledger's own files. */
enum hold_reason {
    HOLD_NONE,
    HOLD_FOR_BIND,
    HOLD_FOR_CARD, /* its bind has come, and is waiting for a holder */
    HOLD_FOR_PLAN, /* the scheduler has not asked about it yet */
};

/* The entry must be waiting, with needs. */
void hold_make(struct ledger *ledger, struct entry *entry, uint32_t node, const struct placement *placement,
               enum hold_reason reason, int64_t now_ms);
/* Ranks the nodes and holds room on the best, if any fits. A `favourite` node that fits beats the rest. */
void hold_best(struct ledger *ledger, struct entry *entry, struct decision *decision, uint32_t favourite,
               enum hold_reason reason, int64_t now_ms);
enum hold_reason hold_reason(const struct entry *entry);
/* The holds that are for plans, oldest first. */
const struct list *holds_planned(const struct ledger *ledger);
/* Sets decision->best from the costs. */
void decision_find_best(struct decision *decision);
