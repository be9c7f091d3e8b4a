/* ledger/backstop.h: decides when a pod must go for taking GPU memory that a neighbour booked.
 * A report may be older than it looks, as when the agent is down. So the agent is asked to measure, over and
 * over, and only answers that come promptly count. */
#pragma once
#include "ledger/overuse.h"

struct backstop_task {
    enum {
        BACKSTOP_NONE_DUE,
        BACKSTOP_NOTHING_TO_DO,
        BACKSTOP_MEASURE, /* write `request` on the node */
        BACKSTOP_EVICT,   /* the culprit, if backstop_confirm() agrees */
    } action;
    char node[NAME_SIZE], request[24];
    struct overuse culprit;
};

void backstop_take_task(struct ledger *ledger, int64_t now_ms, struct backstop_task *task);
/* Judges again. Call once the ledger has caught up with the cluster's pods. */
bool backstop_confirm(struct ledger *ledger, const char *uid, int64_t now_ms);
/* True the first time that it is called for a pod. */
bool backstop_is_first_refusal(struct ledger *ledger, const char *uid);
