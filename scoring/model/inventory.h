/* scoring/model/inventory.h: what a node physically has and who hands it out, apart from any pod. Read-only once built.
 */
#pragma once
#include "base/base.h"
#include "scoring/model/refusal.h"

enum {
    MAX_CARDS = 64,
    MAX_DEVICES = 255,
    MAX_POOLS = 32,
    MAX_DEVICE_MIB = 1 << 22,
    FULL_COMPUTE = 100,
    UUID_SIZE = 64,
    MODEL_SIZE = 64,
    PROFILE_SIZE = 24,
    REASON_SIZE = 96,
    RESOURCE_SIZE = 80,
};

#define WHOLE_GPU_RESOURCE "nvidia.com/gpu"

enum health {
    HEALTH_UNKNOWN,
    HEALTH_GOOD,
    HEALTH_BAD,
};

enum sharing {
    SHARING_NONE,
    SHARING_TIME_SLICING,
    SHARING_MPS,
};

enum isolation {
    ISOLATION_SHARED,
    ISOLATION_LIMITED,
    ISOLATION_HARDWARE,
};

/* A physical GPU. An empty string or a zero size means unknown. */
struct card {
    int32_t index;
    int32_t memory_mib; /* total, with what the driver reserves */
    int32_t reserved_mib;
    enum health health;
    bool mig;       /* MIG is on; the card may still have no slices */
    bool estimated; /* its existence, memory or slices are a guess */
    char uuid[UUID_SIZE];
    char model[MODEL_SIZE];   /* without -SHARED or -MIG-... */
    char reason[REASON_SIZE]; /* why its health is bad; ASCII */
};

/* Values of unit.pool that are no index into inventory.pools. */
enum {
    POOL_OWN = -1,  /* gpupack hands it out; it has a UUID and a known size */
    POOL_NONE = -2, /* nobody does */
};

/* What a container can be given: a card with MIG off, or one slice. A card's units are adjacent, in card order. */
struct unit {
    int32_t memory_mib; /* usable; 0 if unknown */
    int16_t compute;    /* percent of the card, rounded down */
    int16_t card;       /* position in inventory.cards */
    int16_t pool;
    int16_t start;              /* a slice's position on its card; -1 if unknown */
    bool estimated;             /* a slice whose parent card or memory is a guess */
    char uuid[UUID_SIZE];       /* the card's, if it is no slice */
    char profile[PROFILE_SIZE]; /* empty if it is no slice */
};

/* One resource of a device plugin, with capacity above zero. The kubelet picks among its units. */
struct pool_spec {
    int32_t allocatable; /* seats: units times replicas, less the unhealthy ones */
    int32_t replicas;    /* seats on each unit; 1 if unshared */
    enum sharing sharing;
    enum isolation isolation;
    int32_t bad_seats;     /* on unhealthy cards, if the plugin may still hand out any of them */
    enum refusal closed;   /* why it takes no pods, if it takes none */
    bool several_replicas; /* a container may ask for more than one seat */
    char resource[RESOURCE_SIZE];
};

/* Seats of one unit that the kubelet has given a pod, as the agent reports. */
struct holding {
    uint64_t pod_key; /* of its namespace and name, since the kubelet gives no UID */
    int32_t unit, seats;
};

/* Memory of one unit that a pod's processes use, as the agent reports. */
struct memory_use {
    uint64_t pod_key; /* of its UID */
    int32_t unit, used_mib;
};

/* An amount of an nvidia.com resource that stands for no known kind of GPU, and so is only counted. */
struct extra {
    uint64_t key; /* of its name */
    int64_t amount;
};

struct inventory {
    _Atomic size_t other_owners;
    char uid[UUID_SIZE]; /* the Node's */
    uint64_t traits_key; /* of what kube-scheduler picks nodes by: UID, labels, taints and cordon */
    int64_t pod_slots;   /* 0 if the node does not say */
    size_t extra_count;
    struct extra *extras; /* allocatable */
    char (*extra_names)[RESOURCE_SIZE];
    bool reported; /* the agent says who holds what */
    size_t holding_count, use_count;
    struct holding *holdings;
    struct memory_use *uses;
    uint64_t measured_key;           /* of the latest request to measure that came before those were measured */
    uint16_t *links;                 /* card by card: how well two are connected, the higher the better; or NULL */
    int64_t cpu_milli, memory_bytes; /* allocatable; -1 if the node does not say */
    bool cordoned;
    bool foreign;                  /* has GPUs that only another scheduler could place */
    bool discouraged;              /* has a PreferNoSchedule taint */
    bool ready;                    /* false only if the node's Ready condition is there and is not True */
    enum isolation most_isolation; /* that any of its devices gives */
    enum refusal own_closed;       /* why gpupack hands out nothing itself; REFUSAL_NONE if it does */
    size_t card_count, unit_count, pool_count, warning_count;
    struct card *cards;
    struct unit *units;
    struct pool_spec *pools;
    char **warnings; /* sentences for an administrator */
};

/* Start from NEW(struct inventory), and add to its arrays with APPEND, which zeroes the padding that is compared. */
void inventory_warn(struct inventory *inventory, const char *format, ...) PRINTF_LIKE(2);
/* A copy with no cards, pools, report or warnings. */
struct inventory *inventory_copy_host(const struct inventory *inventory);
/* Whether the agent reports that the pod has a seat on the unit. */
bool inventory_gives(const struct inventory *inventory, int unit, uint64_t pod_key);
/* Whether the same pods could run on both, whatever the agent reports of those that do. */
bool inventory_same_room(const struct inventory *a, const struct inventory *b);
bool inventory_equal(const struct inventory *a, const struct inventory *b);
/* Adds an owner. It is freed once each has destroyed it. Both accept NULL. */
struct inventory *inventory_share(struct inventory *inventory);
void inventory_destroy(struct inventory *inventory);
