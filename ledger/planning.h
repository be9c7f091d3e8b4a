/* ledger/planning.h: follows kube-scheduler's queue, and holds room for the pods that it will take next.
 * The scheduler skips its pass over all nodes for a pod whose nominated node fits. */
#pragma once
#include "ledger/types.h"

/* Call after deciding a filter call. Returns whether any pod is queued behind this one. */
bool plan_from(struct ledger *ledger, const char *uid, const struct decision *decision, int64_t now_ms);

struct plan_task {
    struct pod_ref pod;
    char node[NAME_SIZE];      /* to nominate, with room held there; or empty */
    enum nomination withdrawn; /* otherwise, what to take off the pod */
};

bool plan_take_task(struct ledger *ledger, int64_t now_ms, struct plan_task *out);
/* `outdated` says that the pod has changed or gone, so that news of it will come. */
void plan_task_failed(struct ledger *ledger, const struct plan_task *task, bool outdated);

/* Nominations that the scheduler used, and that it outran. */
struct plan_counts {
    uint64_t used, late;
};

struct plan_counts plan_counts(const struct ledger *ledger);

/* For the ledger's own files. */
void plan_count_outcome(struct ledger *ledger, bool used, int64_t now_ms);
