/* ledger/ledger.h: every pod's booking, and the only thing that changes the cluster model.
 * It takes no lock, makes no call and reads no clock, so a simulation can drive it as the server does. */
#pragma once
#include "api/pod/pod.h"
#include "base/backoff.h"
#include "scoring/fit/fit.h"
#include "scoring/fit/rank.h"
#include "scoring/model/recent.h"

enum pod_state {
    POD_WAITING,   /* holds nothing */
    POD_RESERVED,  /* has a claim on room that other pods are leaving */
    POD_HELD,      /* has room on its best node until deadline_ms */
    POD_BINDING,   /* its Binding is on the way */
    POD_UNCERTAIN, /* stays booked until the API server says whether it is bound */
    POD_BOUND,
};

enum {
    NAME_SIZE = 256,
    CALL_MS = 3000, /* the most that one task's API call may take */
};

/* A copy of a pod's identity that outlives its entry. */
struct pod_ref {
    char uid[2 * NAME_SIZE], namespace[NAME_SIZE], name[NAME_SIZE], version[64];
    int32_t priority;
};

/* What victims.c and budgets.c keep for a bound pod. */
struct as_victim {
    int64_t doomed_until_ms;
    bool left_to_scheduler;     /* which may yet not delete it */
    int64_t grace_ms, stuck_ms; /* once it is terminating */
    struct backoff spared;
    struct known_budget *budget;
    uint64_t budget_as_of; /* one more than the count of reselections when that was looked up; 0 if it has not been */
};

/* What borrow.c keeps for a holder or sharer. */
struct in_loan {
    bool seen_closing;     /* it is marked so in the cluster */
    bool reported, served; /* it has had a card, and a sharer on it */
    uint8_t last_action;
    int64_t unreported_since_ms, idle_since_ms;
    struct backoff retry;
};

struct entry;
struct links {
    struct entry *prev, *next;
};

struct entry {
    uint64_t key; /* of the UID */
    enum pod_state state;
    uint32_t node; /* NO_NODE while it waits */
    struct booking booking;
    struct needs *needs; /* NULL if it is invalid, and once it is seen bound */
    char *problem;       /* why it is invalid or unreadable; or NULL */
    char *version;       /* its resourceVersion; from POD_BINDING on, the one in its Binding */
    uint64_t owner_key;
    int32_t priority;
    uint32_t seen_in_list; /* 0 for a stranger: one that the scheduler has shown us and the cluster has not */
    bool seen_bound, terminating;
    bool missed_by_list, told_of_overuse;
    bool decided;                /* its nodes have been ranked at least once */
    bool parked;                 /* gated, or found unschedulable */
    bool planned;                /* held before the scheduler has asked */
    bool owed_wake;              /* refused only for an unsettled bind or a reservation of its own */
    bool in_proposal;            /* the scheduler last asked about it through /preempt */
    struct verdict last_refusal; /* its commonest reason; zeroes if the pod has had room since */
    enum nomination nomination;
    bool awaits_card;         /* its bind is waiting for a holder */
    struct traits *traits;    /* NULL unless it has or wants devices */
    uint64_t watched_version; /* the latest resourceVersion that the watch has shown */
    struct as_victim as_victim;
    struct in_loan in_loan;
    struct reservation *reservation;
    struct preemptor *preemptor;
    uint64_t ticket;
    int64_t deadline_ms, forget_ms;
    struct entry **queue; /* the one of the ledger's queues that it is in, or NULL */
    struct entry **lane;  /* likewise, for the planner's lanes */
    struct links in_queue, in_lane, on_node, among_strangers;
    const char *namespace, *name;
    char uid[];
};

/* What borrow.c keeps for a node. */
struct lender {
    bool due, has_holders, refused, recovering;
    int holders_on_the_way; /* created, and not yet seen */
    int64_t on_the_way_until_ms;
    int32_t allocatable;
    int faults;
    struct backoff pause;
};

/* What the ledger keeps beside each node of the cluster. An epoch is a reading of the ledger's count of events. */
struct site {
    struct entry *pods;
    uint32_t seen_in_list;
    bool gained_room;
    uint64_t changed_epoch;    /* when this index got its node, or the node its present traits */
    uint64_t gain_epoch;       /* when a pod last left, or began to */
    uint64_t arrival_epoch[2]; /* when the last pod came that has a reach, and the last of any kind */
    struct lender lender;
};

struct node_list {
    uint32_t *nodes;
    size_t count;
};

/* The nodes that the scheduler lately offered to a pod, which it would offer to a like one too. */
struct past_offer {
    uint64_t likeness, epoch;
    int64_t until_ms;
    struct node_list offered;
};

struct plans {
    size_t most, count; /* of planned pods */
    uint64_t scheduler_key;
    int late; /* nominations lately outrun by the scheduler, less those that it used */
    uint64_t used_total, late_total;
    int64_t paused_until_ms;
    struct entry *upcoming;    /* waiting pods, in the order in which kube-scheduler will take them */
    struct entry *withdrawing; /* pods with a nomination of ours that no longer holds room */
    struct past_offer offers[8];
};

struct loans {
    struct node_list this_round, next_round;
    size_t position;
    int64_t round_ms;
    int64_t patience_ms; /* twice what the latest report took */
    bool swept;
    struct backoff sweeping;
};

struct budgets {
    struct key_map by_key, by_namespace;
    uint32_t lists;
    bool known;            /* they have been listed */
    uint64_t reselections; /* how often some budget has come, gone or changed its selector */
    uint64_t changes;      /* those, and how often one has allowed more */
};

struct ledger {
    struct cluster cluster;
    struct site *sites;
    size_t site_count, foreign_count;
    struct key_map pods;
    struct ranker *ranker;
    struct policy *policy;
    int64_t hold_ms;
    uint32_t pod_list, node_list; /* how many lists have begun, from 1 */
    uint64_t tickets;
    struct entry *held, *uncertain, *refused, *rechecking; /* queues, oldest first */
    struct entry *waiting; /* every pod that has no node, oldest first, linked through on_node */
    struct recent_requests recent_requests;
    struct entry *strangers;
    size_t stranger_count;
    struct node_list gained, being_rechecked;
    struct plans plans;
    const char *holder_namespace; /* NULL for a cluster that exists only here, where holders are taken as read */
    struct loans loans;
    struct budgets budgets;
    struct reservation *reservations;
    struct preemptor *preemptors;
    uint64_t preempting_on; /* the key of that node, or 0 */
    uint64_t epoch;
    uint64_t changed_epoch, far_arrival_epoch,
        search_epoch; /* of any node; of a pod with REACH_CLUSTER; of the last search */
    bool listing_pods;
    struct node_list orphans; /* nodes that are gone, and may have no pods left */
    int32_t least_priority;   /* of any GPU pod ever booked */
};

/* Takes over the policy. */
struct ledger *ledger_create(struct policy *policy, int64_t hold_ms);
void ledger_destroy(struct ledger *ledger);

/* Entries stay valid until the next call that changes the ledger. */
struct entry *ledger_find(const struct ledger *ledger, const char *uid);
struct pod_ref pod_ref_of(const struct entry *entry);
/* Whether the watch has shown that version of the pod, and so all that happened to any pod before it. */
bool ledger_has_watched(const struct ledger *ledger, const char *uid, const char *version);
/* Fails if a caller has given the entry's UID to another pod. */
int entry_check_name(const struct entry *entry, const char *namespace, const char *name, struct error *err);

/* News from the cluster (observe.c). The ledger takes over the inventory, and the pod's demand or booking. */
void ledger_node_seen(struct ledger *ledger, const char *name, struct inventory *inventory);
void ledger_node_gone(struct ledger *ledger, const char *name);
void ledger_pod_seen(struct ledger *ledger, struct pod *pod);
void ledger_pod_gone(struct ledger *ledger, const char *uid);
/* Whatever was not seen between the two calls is gone. */
void ledger_nodes_listing(struct ledger *ledger);
void ledger_nodes_listed(struct ledger *ledger);
void ledger_pods_listing(struct ledger *ledger);
void ledger_pods_listed(struct ledger *ledger);

/* Whether some node has GPUs that only another scheduler could place. */
bool ledger_has_foreign_gpus(const struct ledger *ledger);

/* Decisions (decide.c). */
struct decision {
    size_t count;
    uint32_t *nodes; /* those offered */
    bool stale;      /* they may have changed since, unseen */
    float *costs;    /* filled in */
    size_t best;     /* filled in: a position, or `count` if nothing fits */
};

/* The entry of a pod that the scheduler shows us, made or brought up to date. */
struct entry *ledger_pod_offered(struct ledger *ledger, struct pod *pod, int64_t now_ms);
/* Ranks the nodes and moves the pod's hold to the best. A pod that is already booked for good fits only its node. */
void ledger_decide(struct ledger *ledger, struct entry *entry, struct decision *decision, int64_t now_ms);
/* The entry must have a demand. */
struct query ledger_query(const struct ledger *ledger, struct entry *entry);

/* Binding (binding.c). */
struct bind_order {
    const char *uid, *namespace, *name, *node;
    const char *device_prefix;
    int64_t now_ms;
    bool host_checked; /* by kube-scheduler, whose count of CPU and memory is fresher than ours */
};

/* Stands for one attempt, so that a late outcome cannot be taken for that of another. */
struct ticket {
    uint64_t key, number;
    char version[64];
};

enum {
    BIND_REPEATED,    /* it is already bound there */
    BIND_BEGUN,       /* the caller must report an outcome */
    BIND_AWAITS_CARD, /* it is held on a card that is still being borrowed, so the caller should ask again soon */
};

/* Books the pod on the node. Returns one of those, and with BIND_BEGUN the Binding's annotations if they are wanted;
 * or -1 with the reason. */
int ledger_bind_begin(struct ledger *ledger, const struct bind_order *order, struct ticket *ticket,
                      json_t **annotations, struct error *err);

enum outcome {
    OUTCOME_LANDED,
    OUTCOME_NEVER, /* no Binding of this ticket has landed or can */
    OUTCOME_UNSURE,
    OUTCOME_POD_GONE,
};

void ledger_bind_end(struct ledger *ledger, const struct ticket *ticket, enum outcome outcome);
/* The outcome was read from the API server: the pod is bound, though perhaps not by us. */
void ledger_bind_found(struct ledger *ledger, const struct ticket *ticket, struct pod *pod);
/* For a cluster that exists only here, where no watch will confirm the Binding. */
void ledger_bind_in_memory(struct ledger *ledger, const struct ticket *ticket);
/* Decides and binds in one step, in such a cluster. Returns the node, or NO_NODE once the pod is forgotten again. */
uint32_t ledger_place(struct ledger *ledger, struct pod *pod, struct decision *decision, json_t **annotations);
/* The next pod whose Binding needs looking into, or NULL. The caller must report an outcome. */
struct entry *ledger_take_uncertain(struct ledger *ledger, struct ticket *ticket);

/* Planning ahead (plan.c). kube-scheduler skips its pass over all nodes for a pod whose nominated node fits. */
/* Call after deciding a filter call. */
void ledger_plan_from(struct ledger *ledger, const struct entry *entry, const struct decision *decision,
                      int64_t now_ms);
/* Holds room for the next pod in the queue and returns it, for the caller to nominate; or NULL. */
struct entry *ledger_plan_next(struct ledger *ledger, int64_t now_ms);
void ledger_plan_failed(struct ledger *ledger, const char *uid);
/* The next pod whose nomination the caller must withdraw, or NULL. */
struct entry *ledger_take_withdrawal(struct ledger *ledger, enum nomination *nomination);
void ledger_withdrawal_failed(struct ledger *ledger, const char *uid, const char *version, enum nomination nomination);

/* Waiting (waiting.c). */
void ledger_expire(struct ledger *ledger, int64_t now_ms);
/* Checks one refused pod against the nodes that have gained room, and sets *fits if it should be woken.
 * False when there is none to check. */
bool ledger_recheck(struct ledger *ledger, int64_t now_ms, struct entry **fits);
/* For a wake-up that did not get through. */
void ledger_wake_failed(struct ledger *ledger, const char *uid);
