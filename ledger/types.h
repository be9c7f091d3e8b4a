/* ledger/types.h: what the ledger's headers share. The ledger and its entries are opaque outside this folder. */
#pragma once
#include "api/pod/pod.h"
#include "scoring/fit/rank.h"

struct ledger;
struct entry;

struct ledger_settings {
    struct policy *policy; /* taken over */
    int64_t hold_ms;
    size_t plan_ahead; /* pods */
    bool no_borrowing;
    int64_t overuse_ms;           /* that a pod may keep a neighbour's memory before it is evicted; 0 for ever */
    const char *holder_namespace; /* NULL for a cluster that exists only here, where holders are taken as read */
};

enum pod_state {
    POD_WAITING,   /* has no room */
    POD_RESERVED,  /* has room that other pods are leaving */
    POD_HELD,      /* has room on its best node until its bind comes */
    POD_BINDING,   /* its Binding is on the way */
    POD_UNCERTAIN, /* stays booked until the API server says whether it is bound */
    POD_BOUND,
};

/* Whether the pod is bound or may be, so that its room is no longer gpupack's to take back. */
static inline bool state_is_committed(enum pod_state state)
{
    return state == POD_BINDING || state == POD_UNCERTAIN || state == POD_BOUND;
}

/* Whether kube-scheduler has yet to pick a node for the pod. */
static inline bool state_is_unplaced(enum pod_state state)
{
    return state == POD_WAITING || state == POD_RESERVED;
}

enum {
    NAME_SIZE = 256,
    CALL_MS = 3000, /* the most that one task's API call may take */
};

/* A copy of a pod's identity that outlives its entry. */
struct pod_ref {
    char uid[2 * NAME_SIZE], namespace[NAME_SIZE], name[NAME_SIZE], version[64];
    int32_t priority;
};

/* A node, kept from one call to the next. It does not pass to another node that later gets the same index. */
struct node_handle {
    uint32_t index, generation;
};

/* The nodes that kube-scheduler offers a pod, and what gpupack makes of them. */
struct decision {
    size_t count;
    uint32_t *nodes; /* indexes in the cluster, good only while the lock is held */
    bool stale;      /* they may have changed since, unseen */
    float *costs;    /* filled in */
    size_t best;     /* filled in: a position, or `count` if nothing fits */
};

static inline bool decision_offers(const struct decision *decision, uint32_t node)
{
    for (size_t i = 0; i < decision->count; i++)
        if (decision->nodes[i] == node)
            return true;
    return false;
}
