/* tests/simulation/cluster.h: what is true in the model cluster, and since when.
 * Objects are JSON trees that never change once stored, so whoever holds one holds a version.
 * A field named `..._until` is the version at which a fact last stopped being true, or STILL_TRUE. */
#pragma once
#include <jansson.h>
#include <limits.h>

#include "base/base.h"

#define STILL_TRUE LONG_MAX

enum {
    MAX_NODES = 7,
    NODE_DEVICES = 3,
    MODEL_CONTAINERS = 2,
    MAX_ALLOWANCE = 8, /* no node takes more pods than this, by its CPU */
    NODE_CPUS = 7,
    MODEL_BUDGETS = 2,
    POOLS = 2,
    PRIORITIES = 3,
    NONE = -1,
};

struct container_shape {
    const char *name;
    int cards, memory_mib, compute; /* on each card */
    bool init;
};

struct pod_shape {
    struct container_shape containers[MODEL_CONTAINERS + 1];
    int seats; /* of nvidia.com/gpu */
    bool spreads, isolated;
};

struct device_shape {
    const char *uuid;
    int memory_mib, compute;
    const char *profile; /* of a slice */
};

struct node_shape {
    const char *name;
    struct device_shape devices[NODE_DEVICES + 1];
    int seats, replicas; /* of its device plugin; with devices as well, it lends them */
};

/* A set of a node's devices, one bit each. */
typedef unsigned device_set;

struct model_pod {
    struct model_pod *older;
    json_t *tree; /* NULL once it is deleted */
    char uid[32], name[40];
    const struct pod_shape *shape;
    int priority, cpus;
    int pool, budget; /* that it selects, and that covers it; or NONE */
    bool is_holder, is_foreign;

    struct model_node *node;
    bool recorded;                        /* gpupack bound it */
    device_set devices[MODEL_CONTAINERS]; /* by that record */
    device_set given;                     /* by the kubelet */
    bool admitted, running, terminating, finished;
    long bound_at, given_at;
    long waiting_until, pending_until;
    long reserved_until[MAX_NODES];

    struct queue_place *places; /* one in each scheduler */
};

struct model_node {
    const struct node_shape *shape;
    json_t *tree; /* NULL while it is deleted */
    int pool, revision, registrations;
    device_set missing, unhealthy;
    int64_t refusing_until_ms, silent_until_ms; /* its kubelet turns holders away; its agent is dead */
    bool report_due;

    long present_until, pool_until[POOLS];
    long intact_until; /* each sharer's cards have holders */
    long usable_until[NODE_DEVICES], held_until[NODE_DEVICES], taken_until[NODE_DEVICES]; /* taken by a plugin pod */
};

struct model_budget {
    json_t *tree;
    int min_available, allowed;
    long allows_until[MAX_ALLOWANCE + 1]; /* at least that many */
};

static inline bool is_live(const struct model_pod *pod)
{
    return pod->tree && !pod->finished;
}

static inline bool is_sharer(const struct model_pod *pod)
{
    return pod->shape->containers[0].cards;
}

static inline bool wants_gpu(const struct model_pod *pod)
{
    return is_sharer(pod) || pod->shape->seats;
}

static inline device_set devices_of(const struct model_pod *pod)
{
    return pod->devices[0] | pod->devices[1];
}

static inline bool lends(const struct model_node *node)
{
    return node->shape->seats && node->shape->devices[0].uuid;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH_DEVICE(i, node) for (int i = 0; (node)->shape->devices[i].uuid; i++)

/* cluster.c. These give NULL if there is none. */
struct model_pod *pod_named(const char *name);
struct model_pod *pod_with_uid(const char *uid);
struct model_node *node_named(const char *name);

/* Stores a new pod with the facts of `model`, which needs no UID. Takes over the tree. */
struct model_pod *pod_create(struct model_pod model, json_t *tree);
/* Takes over the JSON merge patch. A pod that is gone stays so. */
void pod_patch(struct model_pod *pod, json_t *patch);
/* Gives a pod that is on a node its grace period. */
void pod_delete(struct model_pod *pod);
void pod_remove(struct model_pod *pod);
/* Takes over the tree; NULL deletes the Node. */
void node_store(struct model_node *node, json_t *tree);
/* Call after changing a fact that no object shows. */
void model_changed(void);
void model_free(void);

/* The tree with the patch applied. It shares the parts that did not change. */
json_t *merged(json_t *tree, json_t *patch);

/* room.c: whether a pod can run, worked out from the shapes and never by gpupack's arithmetic. */
struct evidence_age;
struct pod_set {
    size_t count;
    struct model_pod *each[64];
};
void pod_set_add(struct pod_set *set, struct model_pod *pod);
bool pod_set_has(const struct pod_set *set, const struct model_pod *pod);

struct model_amount {
    int memory_mib, compute;
};
/* What a pod takes of one device, given the devices of each of its containers. */
struct model_amount amount_on(const struct pod_shape *shape, const device_set *devices, int device);

bool selects(const struct model_pod *pod, const struct model_node *node, long since);
/* Whether the pod would run there once the `leaving` and those that are terminating have gone. Whatever has changed
 * since the evidence counts in its favour. */
bool could_run(const struct model_pod *pod, const struct model_node *node, const struct pod_set *leaving,
               const struct evidence_age *evidence);
bool budgets_allow(const struct pod_set *victims, const struct evidence_age *evidence);

enum {
    PRICE_FREE = -1,
    PRICE_NEVER = INT_MAX,
};
/* The least top priority among sets of lower GPU pods that budgets allow and whose leaving would let the pod run there.
 * Each set also has the `given` pods. */
int price_on(const struct model_pod *pod, const struct model_node *node, const struct pod_set *given,
             const struct evidence_age *evidence);
/* The least of those prices, as things are now, given the scheduler's own victims where CPU is short. */
int price_now(const struct model_pod *pod, const struct model_node **where);
