/* scoring/model/node.h: the room on one node, in the compact form that fitting and scoring read. */
#pragma once
#include "scoring/model/request.h"

enum device_state {
    DEVICE_EMPTY,
    DEVICE_USED,
    DEVICE_WITHHELD, /* the plugin has it, or is getting it back */
    DEVICE_CLOSED,   /* unhealthy, or its card is held under another MIG layout; it then has no free room */
};

/* What is known of a device on a node that lends cards (see loans.h). */
enum loan_flag {
    LOAN_OPEN = 1,    /* a holder has it */
    LOAN_CLOSING = 2, /* a holder that is about to go has it */
    LOAN_HOPED = 4,   /* room is held on it for a pod that is not bound */
    LOAN_SHARED = 8,  /* a pod is bound to it, or may be */
};

/* A card or slice that gpupack hands out itself. */
struct device {
    int32_t memory_mib, free_mib; /* free amounts are never negative */
    uint8_t compute, free_compute;
    uint8_t model;
    uint8_t unit; /* position in inventory.units */
    uint8_t kind; /* in the catalog */
    bool slice;
    uint8_t loan;  /* enum loan_flag */
    uint8_t state; /* enum device_state */
};

/* Seats that a device plugin hands out. Since the kubelet picks the unit, a pool offers what its worst unit does. */
struct pool {
    uint64_t resource_key;
    struct model_set models;
    int32_t allocatable, used; /* used can be the greater */
    int32_t replicas;
    int32_t offered_mib; /* what a seat may use; 0 if unknown */
    uint8_t compute;     /* of one unit, as a percentage of its card */
    uint8_t model;       /* of its first unit */
    uint8_t isolation;
    uint8_t closed; /* enum refusal */
    bool several_replicas;
    uint8_t kind;      /* in the catalog */
    uint8_t bad_seats; /* on unhealthy cards that no pod has, so that the kubelet could give one to the next */
    uint8_t spare;     /* in place of padding, since pools are compared as bytes */
};

/* A class of devices or pools that serve the same requests, such as every whole L4. It is stored as an example: an
 * empty device, or a pool of no size. The pack policy learns and prices room by kind. */
struct kind {
    struct device device;
    struct pool pool; /* used if its resource_key is set */
};

enum {
    MAX_KINDS = 256,
    KIND_OTHER = 0, /* all that arrive once the catalog is full */
};

/* The models and kinds that a cluster has had. A zeroed struct is empty. */
struct catalog {
    bool borrowing; /* whether nodes that could lend cards do */
    struct model_table models;
    size_t last_kind;
    struct kind kinds[MAX_KINDS];
};

/* What a pod holds of one of gpupack's devices or, if seats is above zero, of a plugin resource. */
struct booking_item {
    uint64_t key;      /* of the device's UUID, or of the resource's name */
    uint64_t card_key; /* of the card's UUID */
    struct amount amount;
    int32_t seats;
};

/* All that one pod holds on its node. It names devices by UUID, so it outlives any change of inventory. */
struct booking {
    int64_t cpu_milli, memory_bytes;
    uint64_t owner_key;  /* 0 unless pods that spread should avoid this one */
    bool unreadable;     /* it may hold any device */
    bool tentative;      /* its pod is not bound, nor about to be */
    bool closing;        /* a holder whose card takes no more pods, and will be given back */
    bool recalled;       /* a holder whose card takes none for now, since a waiting pod needs its seat */
    uint64_t holder_key; /* set for a holder: as in struct holding */
    uint64_t seated_key; /* likewise, for any bound pod with seats that has not been told to end */
    uint16_t item_count, extra_count;
    struct booking_item *items;
    struct extra *extras;
};

struct booking booking_copy(const struct booking *booking);
void booking_free(struct booking *booking);

static inline bool booking_has_device(const struct booking *booking)
{
    return booking->item_count || booking->extra_count;
}

/* A pod, known only by its owner, on the node or on one of its cards. Spreading keeps pods of one owner apart. */
enum {
    TENANT_OF_NODE = -1
};
struct tenant {
    uint64_t owner_key;
    int card;
};

struct node {
    int64_t free_cpu_milli, free_memory_bytes; /* never negative; HOST_UNLIMITED if the node does not say */
    struct device *devices;
    struct pool *pools;
    uint8_t device_count, pool_count, extra_count;
    uint8_t own_closed; /* enum refusal, as the inventory has it */
    uint8_t most_isolation;
    bool cordoned, discouraged;
    bool has_own_pods, has_plugin_pods, has_unreadable_pod;

    bool linked; /* its inventory has links */
    bool lends;

    /* For a node that lends. */
    bool lending_paused;
    uint8_t lending_faults; /* how often in a row it has failed to lend a card */
    uint8_t reclaimable;    /* in a trial: a card with one of these loan flags and no sharer counts as returned */
    uint8_t lending_pool;
    int32_t coming_holders;  /* that are starting, so that their card is not known yet */
    int32_t missing_holders; /* that held pods still need; below zero if there are some to spare */
    int32_t free_pod_slots;
    int64_t lender_seats; /* taken from the lending pool, by plugin pods and holders */

    int64_t *free_extras; /* in the inventory's order; never negative */
    size_t tenant_count;
    struct tenant *tenants;
    struct inventory *inventory; /* NULL while the node is known only from pods that are bound to it */
    uint64_t *unit_keys;
    char *name;
};

#define HOST_UNLIMITED INT64_MAX

/* Takes over the inventory, which may be NULL, and leaves the node empty of pods. */
void node_set_inventory(struct node *node, struct inventory *inventory, struct catalog *catalog);
/* Room is given back by clearing the node and booking the pods that stay, so that no count can drift. */
void node_clear(struct node *node);
void node_book(struct node *node, const struct booking *booking);
/* A copy without tenants, which outlives the node. */
struct node node_copy(const struct node *node);
void node_free(struct node *node);

/* Equal for nodes on which every request fits alike, tenants aside. */
uint64_t node_fingerprint(const struct node *node);

bool node_hosts(const struct node *node, uint64_t owner_key);
const struct pool *node_pool(const struct node *node, uint64_t resource_key);
/* The position of that resource in inventory.extras, or -1. */
int node_extra(const struct node *node, uint64_t key);
/* The position in inventory.units of the device with that UUID, or -1. */
int node_unit(const struct node *node, uint64_t key);

/* The position of the device's card in inventory.cards. */
static inline int node_card(const struct node *node, const struct device *device)
{
    return node->inventory->units[device->unit].card;
}

static inline bool node_is_schedulable(const struct node *node)
{
    return node->inventory && node->inventory->ready && !node->cordoned;
}

/* Why the node's own devices, or one of its pools, take no pod at all; REFUSAL_NONE if they may. */
static inline enum refusal node_own_closed(const struct node *node)
{
    if (node->own_closed)
        return node->own_closed;
    if (node->has_unreadable_pod)
        return REFUSAL_UNREADABLE_POD;
    return (node->lends ? node->has_own_pods : node->has_plugin_pods) ? REFUSAL_PLUGIN_CONFLICT : REFUSAL_NONE;
}

/* A holder can still be started beside a bad card, since the agent tells which card it got. */
static inline enum refusal node_pool_closed_to_holders(const struct node *node, const struct pool *pool)
{
    if (pool->closed)
        return pool->closed;
    if (node->has_unreadable_pod)
        return REFUSAL_UNREADABLE_POD;
    return node->has_own_pods ? REFUSAL_PLUGIN_CONFLICT : REFUSAL_NONE;
}

static inline enum refusal node_pool_closed(const struct node *node, const struct pool *pool)
{
    return node_pool_closed_to_holders(node, pool) ?: pool->bad_seats ? REFUSAL_UNHEALTHY : REFUSAL_NONE;
}

/* Whether cards are borrowed from this pool. Its free seats then also show as empty devices, so count only one. */
static inline bool node_lends_from(const struct node *node, const struct pool *pool)
{
    return node->lends && pool == &node->pools[node->lending_pool];
}

static inline int32_t pool_free(const struct node *node, const struct pool *pool)
{
    return node_pool_closed(node, pool) ? 0 : MAX(pool->allocatable - pool->used, 0);
}

static inline void device_empty(struct device *device)
{
    device->state = DEVICE_EMPTY;
    device->free_mib = device->memory_mib;
    device->free_compute = device->compute;
}

/* Leaves it no room, as withheld or closed. A closed device stays closed. */
static inline void device_shut(struct device *device, enum device_state state)
{
    device->state = MAX(device->state, state);
    device->free_mib = device->free_compute = 0;
}

/* The device once a pod has taken that amount of it. */
static inline struct device device_after(struct device device, struct amount amount)
{
    device.state = MAX(device.state, DEVICE_USED);
    device.free_mib = device.slice ? 0 : MAX(device.free_mib - amount.memory_mib, 0);
    device.free_compute = device.slice ? 0 : MAX(device.free_compute - amount.compute, 0);
    return device;
}
