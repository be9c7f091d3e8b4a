/* ledger/departures.h: which bound pods are on their way out, and which must be left alone for now. */
#pragma once
#include "ledger/types.h"

/* Leaves a pod alone for a while, since the API server would not evict it. */
void departure_refused(struct ledger *ledger, const char *uid, int64_t now_ms);

/* For the ledger's own files. */
enum remover {
    REMOVED_BY_NOBODY,
    REMOVED_BY_US,
    REMOVED_BY_SCHEDULER, /* which may yet not do it */
};

/* Says that a bound pod is about to be removed, or no longer is. Accepts NULL. */
void departure_expect(struct entry *entry, enum remover by, int64_t now_ms);
/* Whether the pod is about to be removed, or is terminating and not stuck at it. */
bool pod_is_leaving(struct entry *entry, int64_t now_ms);
/* Whether /preempt has given the pod up, and the scheduler has not been seen to delete it. */
bool pod_may_yet_stay(const struct entry *entry, int64_t now_ms);
bool pod_is_spared(const struct entry *entry, int64_t now_ms);
