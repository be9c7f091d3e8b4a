/* ledger/borrow.h: when holders start and end. All of it follows from the pods and the agent's report, so that a new
 * leader carries on where the last one stopped. */
#pragma once
#include "ledger/types.h"

struct loan_task {
    enum loan_action {
        LOAN_NONE_DUE,
        LOAN_NOTHING_TO_DO,
        LOAN_CREATE,        /* a holder on the node */
        LOAN_CLOSE,         /* mark `pod`, a holder, as closing */
        LOAN_DELETE,        /* `pod`, a holder */
        LOAN_SWEEP,         /* delete the holders that have ended */
        LOAN_REMOVE_SHARER, /* `pod`, if the API server bears out that `rival` has its card */
    } action;
    char node[NAME_SIZE], node_uid[UUID_SIZE], card[UUID_SIZE];
    struct pod_ref pod, rival;
};

/* Looks at the next node that is due. A task that has no effect is given out again, less and less often. */
void borrow_take_task(struct ledger *ledger, int64_t now_ms, struct loan_task *task);
void borrow_holder_created(struct ledger *ledger, const char *node_name, int64_t now_ms);
void borrow_holder_refused(struct ledger *ledger, const char *node_name, bool dry_run);
void borrow_sweep_failed(struct ledger *ledger, int64_t now_ms);

/* For the ledger's own files. */
/* Whether the node may well fail to lend another card. */
bool borrow_is_doubtful(const struct ledger *ledger, uint32_t node);
/* While reservations need more seats than the node has, keeps new sharers off the cards that are being cleared. */
void borrow_recall(struct ledger *ledger, uint32_t node, int64_t now_ms);
