/* ledger/core.h: which pod is booked on which node. Only the ledger's own files include this.
 * The core knows no feature. A feature keeps a struct of its own, its part, for any pod or node and for the ledger as a
 * whole, and follows the core through events. */
#pragma once
#include "ledger/types.h"
#include "scoring/model/recent.h"

enum {
    MAX_FEATURES = 16
};

/* The first member of each pod's or node's part. It leaves its list when that pod or node goes. */
struct link {
    struct link *prev, *next;
    struct list *list; /* or NULL */
    union {
        struct entry *entry;
        uint32_t node;
    };
};

struct list {
    struct link *first;
    size_t count;
};

/* Moves the link to the end of a list or, given NULL, out of any. */
void link_move(struct link *link, struct list *list);
/* Moves it to just behind another or, given NULL, to the front. */
void link_move_behind(struct link *link, struct list *list, struct link *ahead);

struct entry {
    uint64_t key; /* of the UID */
    enum pod_state state;
    uint32_t node;             /* NO_NODE while it waits */
    struct entry *prev, *next; /* among the pods of that node, or of none */
    struct booking booking;
    struct needs *needs;   /* NULL if it is invalid or a holder, and once it is seen bound */
    struct traits *traits; /* NULL unless it has or wants devices */
    char *problem;         /* why it is invalid or unreadable; or NULL */
    char *version;         /* the resourceVersion that `needs` was read at; or NULL */
    uint64_t owner_key;
    uint64_t watched_version; /* the latest that a list or watch has shown */
    int32_t priority;
    uint32_t list_number; /* of the latest list that it was in, or came after */
    bool listed;          /* the cluster has shown it, and not only kube-scheduler */
    bool seen_bound, terminating;
    bool parked; /* gated, or found unschedulable */
    bool ranked; /* at least once */
    enum nomination nomination;
    struct link *parts[MAX_FEATURES];
    const char *namespace, *name;
    char uid[];
};

/* What the ledger keeps beside each node of the cluster. */
struct node_entry {
    struct entry *pods;
    uint32_t list_number, generation;
    struct link *parts[MAX_FEATURES];
};

enum event_kind {
    POD_NEWS,    /* with `pod`, which may still be changed; the entry has taken over what it wanted of it */
    POD_RENEWED, /* just before that, if the pod is still to be placed and the news is not stale */
    POD_OFFERED, /* by kube-scheduler, at now_ms */
    POD_LISTED,  /* by the cluster */
    POD_MISSED,  /* a whole list has come without this pod, which the cluster has never shown */
    POD_RANKED,
    POD_BOOKED,   /* on `node` */
    POD_UNBOOKED, /* from `node`, which may be NO_NODE */
    POD_PLACED,   /* it is bound or gone, so whatever served to place it can go */
    POD_LEAVING,  /* it is about to be removed, and is still booked */
    PODS_LISTED,
    NODE_REPLACED,  /* it has come or gone, or its traits have changed */
    NODE_DESCRIBED, /* its inventory is another */
    NODE_OVERUSED,  /* some pod there uses more than it booked; told every few seconds */
    NODE_CHANGED,   /* in any way */
    NODE_GAINED,    /* it may have more room */
    TIME_PASSED,    /* up to now_ms */
    LEDGER_ENDING,
    EVENT_KINDS,
};

struct event {
    struct ledger *ledger;
    struct entry *entry;
    uint32_t node;
    struct pod *pod;
    int64_t now_ms;
};

typedef void event_handler(const struct event *event);

struct feature {
    size_t ledger_part_bytes;
    event_handler *on[EVENT_KINDS];
    bool pod_part_ends[EVENT_KINDS]; /* the core then frees it */
    /* Whether a node that has gained room is worth waking the pod for, though it does not fit there. May be NULL. */
    bool (*gains_from)(struct ledger *ledger, struct entry *entry, uint32_t node, int64_t now_ms);
};

struct ledger {
    struct ledger_settings settings;
    struct cluster cluster;
    struct node_entry *nodes; /* one for each of the cluster's */
    struct key_map pods;
    struct entry *waiting; /* every pod that has no node, oldest first */
    struct ranker *ranker;
    struct recent_requests recent_requests;
    uint32_t pod_lists, node_lists; /* how many have begun */
    bool listing_pods;
    size_t foreign_count;
    size_t orphan_count;
    uint32_t *orphans; /* nodes that are gone, and may have no pods left */
    size_t feature_count;
    const struct feature *const *features;
    unsigned listeners[EVENT_KINDS]; /* a bit for each feature that the event concerns */
    void *parts[MAX_FEATURES];
};

void tell(enum event_kind kind, struct event event);

/* A feature's part, made of zeroes if there is none yet. */
void *part_make(struct link **slot, size_t bytes, struct link owner);
#define POD_PART(pod, slot, type) ((type *)part_make(&(pod)->parts[slot], sizeof(type), (struct link){.entry = (pod)}))
#define NODE_PART(ledger, index, slot, type)                                                                           \
    ((type *)part_make(&(ledger)->nodes[index].parts[slot], sizeof(type), (struct link){.node = (index)}))
/* Frees the part, if there is one. The core does so itself when the pod or node goes. */
void part_drop(struct link **slot);

/* Entries stay valid until the next call that removes pods. NULL if there is none. */
struct entry *entry_find(const struct ledger *ledger, const char *uid);
struct entry *entry_by_key(const struct ledger *ledger, uint64_t key);
struct entry *entry_add(struct ledger *ledger, const struct pod *pod);
void entry_remove(struct ledger *ledger, struct entry *entry);
/* For the end of the ledger, when nothing needs to stay consistent. */
void entry_free(struct ledger *ledger, struct entry *entry);
/* Drops what only an unbound pod needs. */
void entry_placed(struct ledger *ledger, struct entry *entry);

struct pod_ref pod_ref_of(const struct entry *entry);
/* Fails if a caller has given the entry's UID to another pod. */
int entry_check_name(const struct entry *entry, const char *namespace, const char *name, struct error *err);
/* The entry must have needs. */
struct query entry_query(const struct ledger *ledger, struct entry *entry);

/* Takes over the booking. The entry must be waiting. */
void entry_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking,
                enum pod_state state);
/* Makes the entry wait, and returns the node that it was on, or NO_NODE. Follow it with node_gained(). */
uint32_t entry_unbook(struct ledger *ledger, struct entry *entry);
/* Both of those steps. */
void entry_release(struct ledger *ledger, struct entry *entry);
/* For an entry that keeps its booking. */
void entry_set_state(struct ledger *ledger, struct entry *entry, enum pod_state state);
/* Differs once a booking has moved, even to other devices of its node, which may leave room for a refused pod. */
uint64_t entry_place(const struct entry *entry);

/* Finds the node, or adds it with no inventory. */
uint32_t node_add(struct ledger *ledger, const char *name);
/* Takes over the inventory, which is NULL for a node that is gone. */
void node_set(struct ledger *ledger, uint32_t node, struct inventory *inventory);
/* Clears `onto`, and books on it the node's pods for which `stays` is true; with no `stays`, all of them. */
void node_rebook(const struct ledger *ledger, uint32_t node, struct node *onto,
                 bool (*stays)(struct entry *entry, void *context), void *context);
/* Call after changing the node or one of its bookings. */
void node_recount(struct ledger *ledger, uint32_t node);
/* Notes that the node may have more room. Accepts NO_NODE. */
void node_gained(struct ledger *ledger, uint32_t node);
/* Forgets the nodes that are gone and have no pods left. Call only where no caller still has a node's index. */
void nodes_sweep(struct ledger *ledger);

static inline struct node_handle node_handle_of(const struct ledger *ledger, uint32_t node)
{
    return (struct node_handle){node, ledger->nodes[node].generation};
}

/* NO_NODE once that node has been forgotten. */
static inline uint32_t node_of_handle(const struct ledger *ledger, struct node_handle handle)
{
    return ledger->nodes[handle.index].generation == handle.generation ? handle.index : NO_NODE;
}
