/* ledger/borrow.h: when holders start and end. All of it follows from the pods and the agent's report, so that a new
 * leader carries on where the last one stopped. */
#pragma once
#include "ledger/tickets.h"

struct loan_task {
    enum loan_action {
        LOAN_NONE_DUE,
        LOAN_NOTHING_TO_DO,
        LOAN_CREATE,        /* a holder for the node; report it made or refused */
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
/* A holder is made unbound, and then bound like any other pod, so that one which lands late can take no seat. This
 * books it if the node still needs it, and sets `pod` of the task. The caller must then report an outcome for the
 * ticket. */
bool borrow_holder_made(struct ledger *ledger, struct loan_task *task, struct pod *holder, int64_t now_ms,
                        struct ticket *ticket);
void borrow_holder_refused(struct ledger *ledger, const char *node_name, bool dry_run);
void borrow_sweep_failed(struct ledger *ledger, int64_t now_ms);

/* For the ledger's own files. */
/* Whether the node may well fail to lend another card. */
bool borrow_is_doubtful(const struct ledger *ledger, uint32_t node);
/* While reservations need more seats than the node has, keeps new sharers off the cards that are being cleared. */
void borrow_recall(struct ledger *ledger, uint32_t node, int64_t now_ms);
