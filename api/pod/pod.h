/* api/pod/pod.h: a Kubernetes Pod, as far as gpupack cares. */
#pragma once
#include "base/error.h"
#include "scoring/model/budget.h"
#include "scoring/model/node.h"

typedef struct json_t json_t; /* the ledger reads these structs, and must not see JSON */

/* How far away another pod can be, and still make kube-scheduler refuse this one. */
enum reach {
    REACH_NONE, /* apart from CPU, memory and devices, which gpupack counts too */
    REACH_NODE,
    REACH_CLUSTER,
};

/* What one container asks of a device plugin, as the record states it. */
struct plugin_use {
    char *container, *resource;
    int64_t seats;
};

/* What the pod's annotation says. */
enum limiter_choice {
    LIMITER_UNSAID,
    LIMITER_ON,
    LIMITER_OFF,
};

/* What it takes to place a pod and to write its record. */
struct needs {
    struct request request; /* its models are left for the ledger to look up */
    char *models;           /* NULL for any */
    char *container_names[MAX_CONTAINERS];
    size_t plugin_use_count;
    struct plugin_use *plugin_uses;
    uint64_t scheduler_key;
    uint64_t likeness; /* equal for pods to which kube-scheduler would offer the same nodes; 0 if that can vary */
    bool spread, may_preempt;
    bool minds_other_pods; /* the nodes that suit it depend on them */
    enum reach reach;
    size_t companion_count;
    struct selector *companions; /* the pods that it must run near */
    bool has_preferences;        /* soft ones, which kube-scheduler scores */
    bool mounts_limiter;
    uint16_t limited; /* a bit for each of the request's containers that is held to its share */
    enum limiter_choice limiter;
};

/* Leaves out the companions. */
struct needs *needs_copy(const struct needs *needs);
void needs_destroy(struct needs *needs); /* accepts NULL */

enum nomination {
    NOMINATION_NONE,
    NOMINATION_FOREIGN,
    NOMINATION_OURS,
    NOMINATION_MARK_ONLY, /* ours was cleared or replaced, and the annotation that marked it is left */
};

/* Strings are borrowed from the tree, and "" if absent. */
struct pod {
    const char *uid, *namespace, *name, *version, *node_name;
    uint64_t owner_key;
    int32_t priority;
    int64_t grace_ms; /* that a terminating pod has been given */
    bool finished, terminating;
    bool unwired;              /* it waits for a share, and lacks what the webhook adds */
    bool made_as_holder;       /* it has more marks of one than the label */
    bool gated, unschedulable; /* either way kube-scheduler does not have it in its active queue */
    enum nomination nomination;
    const char *nominated_node, *reserved_node; /* for a pod that is not bound */
    struct needs *needs;                        /* NULL if it is invalid, or a holder that is not bound */
    struct traits *traits;                      /* only for a pod with devices */
    struct booking booking;                     /* for a bound pod, or a holder */
    struct error problem;                       /* why it is invalid, or its booking unreadable */
    char made_up_uid[2 * 256];
};

enum pod_origin {
    POD_FROM_CLUSTER,
    POD_FROM_FILE, /* read as if the webhook had run */
};

/* Stands for a pod where, as with the kubelet, there is no UID. */
uint64_t pod_name_key(const char *namespace, const char *name);

/* Fails only if the pod cannot be told from others. One without a UID, as typed by hand, gets "namespace/name". */
int pod_decode(const json_t *tree, enum pod_origin origin, struct pod *out, struct error *err);
/* Frees whatever the ledger has not taken over. */
void pod_free(struct pod *pod);
#define AUTO_POD __attribute__((cleanup(pod_free))) struct pod
