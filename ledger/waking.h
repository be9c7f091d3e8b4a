/* ledger/waking.h: pods that were refused, and when to have kube-scheduler try them again. It does so by itself after
 * most events in the cluster, but a hold that ends is none, and our watch may lag behind its own. */
#pragma once
#include "ledger/types.h"
#include "scoring/fit/fit.h"

enum recheck {
    RECHECK_NONE_DUE,
    RECHECK_NO_ROOM,
    RECHECK_WAKE,
};

/* Checks one refused pod against the nodes that have gained room. */
enum recheck waking_recheck(struct ledger *ledger, int64_t now_ms, struct pod_ref *out);
/* For a wake-up that did not get through. */
void waking_failed(struct ledger *ledger, const char *uid);
/* Whether only the scheduler's own plugins refused the pod, so that it would overlook a new annotation. */
bool waking_needs_nomination(const struct ledger *ledger, const char *uid);

/* For the ledger's own files. */
struct refusal_note {
    struct verdict verdict; /* its commonest reason; zeroes if the pod has had room since */
    bool in_proposal;       /* the scheduler last asked about it through /preempt */
    bool owed_wake;         /* it was refused only for an unsettled bind, or a reservation of its own */
};

struct refusal_note refusal_noted(const struct entry *entry);
void refusal_note(struct entry *entry, struct refusal_note note);
/* Has the pod checked when some node gains room or, with `now`, at once. */
void waking_enlist(struct ledger *ledger, struct entry *entry, bool now);
/* Whether it was refused, and has not been woken since. */
bool waking_is_enlisted(const struct entry *entry);
