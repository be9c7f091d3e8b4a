/* tests/simulation/simulation.h: two real ledgers, and models of everything around them.
 * Pods and nodes are JSON trees that never change once stored, so whoever holds one holds a version. */
#pragma once
#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "tests/unit/world.h"

enum {
    POD_NAMES = 24, /* few, so that names are reused */
    MAX_CALLS = 8,
    MAX_FLIGHTS = 16,
    MAX_NODES = 8,
};

/* What a list or watch has yet to deliver. */
struct feed {
    json_t *events; /* each is [enum event, object] */
    bool cut;
};

enum event {
    EVENT_LISTING,
    EVENT_CHANGED,
    EVENT_DELETED,
    EVENT_LISTED,
};

struct store {
    json_t *items; /* by name */
    struct feed *feeds[3];
};

enum stage {
    STAGE_OVER,
    STAGE_POST,
    STAGE_AWAIT,
    STAGE_LANDED,
    STAGE_READ,
    STAGE_TOUCH,
    STAGE_JUDGE,
};

/* One thread of gpupack, part way through writing or settling a Binding. */
struct call {
    enum stage stage;
    struct ticket ticket;
    json_t *binding; /* as a patch of its pod */
    json_t *answer;  /* to the last read or touch: a pod, JSON null if there is none, or NULL if it was lost */
    uint64_t term;
    int attempts;
    bool settling, touched;
};

/* A Binding on its way to the API server. */
struct flight {
    json_t *binding;
    char version[64];
    struct call *waiter; /* NULL once the sender has given up or died */
};

struct replica {
    struct ledger *ledger;
    struct feed pods, nodes;
    bool pods_listed, nodes_listed;
    struct call calls[MAX_CALLS];
    json_t *nominations;           /* writes on their way */
    json_t *reservation, *victims; /* likewise, and whom to evict afterwards; or NULL */
};

struct simulation {
    unsigned short random[3];
    long seed, step;
    bool calm; /* no faults are injected */
    int64_t now_ms;
    long version, uids, landed, evicted;
    struct store pods, nodes;
    struct flight flights[MAX_FLIGHTS];

    struct replica replicas[2], *holder; /* of the lease */
    uint64_t term;
    json_t *unfenced; /* the pods that the holder has yet to touch; NULL once it is done */

    struct {
        struct feed feed;
        json_t *pods;   /* by name, as it last heard */
        json_t *parked; /* the UIDs that it has found unschedulable, which it retries only when woken */
        json_t *chosen; /* each is [pod, node], and due to be bound */
    } scheduler;
};

#define EXPECT(sim, condition, format, ...)                                                                            \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            fail_msg("seed %ld, step %ld: " format, (sim)->seed, (sim)->step, ##__VA_ARGS__);                          \
    } while (0)

static inline const char *name_of(const json_t *item)
{
    return tree_text(item, "metadata", "name");
}

static inline const char *uid_of(const json_t *pod)
{
    return tree_text(pod, "metadata", "uid");
}

static inline const char *version_of(const json_t *pod)
{
    return tree_text(pod, "metadata", "resourceVersion");
}

static inline const char *node_of(const json_t *pod)
{
    return tree_text(pod, "spec", "nodeName");
}

/* Chance (api_server.c). */
size_t random_below(struct simulation *sim, size_t limit);
bool fault_strikes(struct simulation *sim, size_t one_in);
/* Both give NULL if there is none. The caller frees what it takes. */
json_t *random_member(struct simulation *sim, json_t *object);
json_t *take_random(struct simulation *sim, json_t *array);

/* The API server (api_server.c). */
void store_put(struct simulation *sim, struct store *store, json_t *item); /* takes over the item */
void store_delete(struct store *store, json_t *item);
void feed_cut(struct feed *feed);
void feed_relist(struct feed *feed, const struct store *store);
/* The next event's object, which the caller frees; or NULL. */
json_t *feed_next(struct feed *feed, enum event *event);
/* The stored pod of that name and UID, or NULL. */
json_t *pod_now(const struct simulation *sim, const json_t *pod);
/* Merges the patch, which it takes over, into the pod if that is still there. */
void pod_patch(struct simulation *sim, const json_t *pod, json_t *patch);
void pod_wake(struct simulation *sim, const json_t *pod);
void pod_terminate(struct simulation *sim, const json_t *pod);
bool flight_can_land(const struct simulation *sim, const struct flight *flight);

/* Pods and nodes (workload.c). */
struct container_shape {
    const char *name;
    int cards, memory_mib, compute; /* on each card */
    bool init;
};

struct shape {
    struct container_shape containers[3];
    int seats; /* of nvidia.com/gpu */
    const char *annotations;
};

struct device_shape {
    const char *uuid;
    int memory_mib, compute;
    const char *profile; /* of a slice */
};

struct node_shape {
    const char *name;
    struct device_shape devices[4];
    int plugin_cards, replicas;
};

const struct shape *shape_of(const json_t *pod);
bool wants_gpu(const json_t *pod);
const struct node_shape *node_shape_named(const char *name);
void create_nodes(struct simulation *sim);

/* gpupack (replica.c). */
void replica_start(struct simulation *sim, struct replica *replica);
void replica_stop(struct simulation *sim, struct replica *replica);
void begin_term(struct simulation *sim, struct replica *replica);
/* The replica that may bind, or NULL. */
struct replica *leader(struct simulation *sim);
void decode_pod(const json_t *tree, struct pod *pod);
/* Just enough of a pod for pod_now(). The caller frees it. */
json_t *reference_to(const struct entry *entry);
void wake_entry(struct simulation *sim, struct ledger *ledger, const struct entry *entry);

/* Bindings (calls.c). */
void call_bind(struct simulation *sim, const json_t *pod, const char *node);
void call_end(struct simulation *sim, struct call *call);

/* The steps. Each says whether it found anything to do. */
bool create_pod(struct simulation *sim);
bool create_burst(struct simulation *sim);
bool delete_pod(struct simulation *sim);
bool terminate_pod(struct simulation *sim);
bool bind_by_another(struct simulation *sim);
bool change_node(struct simulation *sim);
bool inform_scheduler(struct simulation *sim);
bool filter_pod(struct simulation *sim);
bool bind_pod(struct simulation *sim);
bool advance_call(struct simulation *sim);
bool deliver_binding(struct simulation *sim);
bool start_settling(struct simulation *sim);
bool deliver_pod_event(struct simulation *sim);
bool deliver_node_event(struct simulation *sim);
bool cut_watch(struct simulation *sim);
bool relist(struct simulation *sim);
bool plan_ahead(struct simulation *sim);
bool write_nomination(struct simulation *sim);
bool wake_pod(struct simulation *sim);
bool preempt(struct simulation *sim);
bool write_reservation(struct simulation *sim);
bool review_reservation(struct simulation *sim);
bool finish_terminating(struct simulation *sim);
bool pass_time(struct simulation *sim);
bool restart_replica(struct simulation *sim);
bool fail_over(struct simulation *sim);
bool fence_pod(struct simulation *sim);

/* The checks (checks.c). */
void check_step(struct simulation *sim);
/* Call when a Binding has landed on the node, since nothing else can overbook it. */
void check_not_overbooked(struct simulation *sim, const char *node);
/* Call once nothing is on its way and every hold has ended. */
void check_quiet(struct simulation *sim);
