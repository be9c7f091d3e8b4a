/* ledger/preemptors.h: pods that were refused for lack of room, and the search for their victims.
 * The nodes that kube-scheduler offers to /filter are its word that all else fits there. Victims are picked only on
 * those, and only while that word is fresh. */
#pragma once
#include "ledger/victims.h"

/* Victims by name, which stay valid outside the lock. */
struct victim_refs {
    struct pod_ref *each; /* the caller frees it */
    size_t count;
    char lender_uid[UUID_SIZE]; /* the node's, if the preemptor will then need a new holder there; or empty */
};

struct victim_refs victim_refs_of(const struct victims *victims, const struct node *node);

/* One pod's pass over the nodes of its offer. It may let go of the lock between nodes. */
struct search {
    struct pod_ref pod;
    uint32_t next; /* index to look at */
    bool found;
    struct node_handle node; /* the best so far, once one is found */
    struct loss loss;        /* on that node */
    bool contested;          /* that node must wait for another preemptor */
    unsigned hindrances;     /* enum hindrance */
    uint64_t budget_changes;
};

/* Begins a search for the most urgent pod that is due, if any is. */
bool search_take(struct ledger *ledger, int64_t now_ms, struct search *out);
/* Looks at one more node. False once there is none. */
bool search_advance(struct ledger *ledger, struct search *search, int64_t now_ms);

enum search_result {
    SEARCH_NOTHING_TO_DO,
    SEARCH_BLOCKED,   /* budgets are in the way, and the pod has not been told yet */
    SEARCH_ASK_AGAIN, /* the caller must wake the pod, so that the scheduler makes a fresh offer */
    SEARCH_RESERVED,  /* the victims count as leaving, and their room is kept; the caller must end with preemption_end()
                       */
};

/* One node's victims, from when their room is reserved until they have been evicted. */
struct preemption {
    struct pod_ref pod;
    char node[NAME_SIZE];
    struct victim_refs victims;
};

enum search_result search_end(struct ledger *ledger, const struct search *search, int64_t now_ms,
                              struct preemption *out);

/* What was read from the API server just before the evictions. */
struct evidence {
    struct inventory *node;
    struct budget *budgets; /* of the victims' namespaces */
    size_t budget_count;
};

/* Whether the pod still needs all of those victims, and could then run there. */
bool preemption_confirm(struct ledger *ledger, const struct preemption *preemption, struct evidence evidence,
                        int64_t now_ms);

enum preemption_outcome {
    PREEMPTION_DONE,
    PREEMPTION_REFUSED,   /* before anything was written */
    PREEMPTION_ABANDONED, /* after the reservation was, or may have been */
};

/* The first `evicted` victims are on their way out. */
void preemption_end(struct ledger *ledger, const struct preemption *preemption, enum preemption_outcome outcome,
                    size_t evicted, int64_t now_ms);
/* Has the scheduler asked again: after the hindrances to its own proposal have lifted or, with none, if gpupack's own
 * search comes to nothing. Returns whether to tell the pod that budgets are in the way. */
bool preemptor_put_off(struct ledger *ledger, const char *uid, unsigned hindrances, int64_t now_ms);
/* The scheduler's victims on the node were turned down. It is asked again if the node changes so that some might do. */
void preemptor_declined(struct ledger *ledger, const char *uid, const char *node);
/* For the wake-up that SEARCH_ASK_AGAIN called for. */
void preemptor_wake_failed(struct ledger *ledger, const char *uid, int64_t now_ms);

/* For the ledger's own files. */
/* Whether the pod is in a state to have victims picked. Accepts NULL. */
bool preemptor_may_begin(const struct entry *entry);
/* No node of the decision had room. */
void preemptor_refused(struct ledger *ledger, struct entry *entry, const struct decision *decision, int64_t now_ms);
void preemptor_forget(struct entry *entry);
/* A search for this pod, which looks at no node unless its offer is fresh. */
struct search search_begin(const struct ledger *ledger, const struct entry *entry, int64_t now_ms);
/* Whether gpupack's own victims on the node have yet to be evicted, so that nobody else may count on them. */
bool preemption_under_way(const struct ledger *ledger, uint32_t node);
