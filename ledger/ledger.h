/* ledger/ledger.h: every pod's booking, and the only thing that changes the cluster model.
 * It takes no lock, makes no call and reads no clock, so a simulation can drive it as the server does. */
#pragma once
#include "api/pod/pod.h"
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

enum mark {
    MARK_NONE,
    MARK_DOOMED, /* is being evicted */
    MARK_SPARED, /* may not be */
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
    struct demand *demand; /* NULL if it is invalid, and once it is seen bound */
    char *problem;         /* why it is invalid or unreadable; or NULL */
    char *version;         /* its resourceVersion; from POD_BINDING on, the one in its Binding */
    uint64_t owner_key;
    int32_t priority;
    uint32_t seen_in_list; /* 0 for a stranger: one that the scheduler has shown us and the cluster has not */
    bool seen_bound, terminating;
    bool missed_by_list, told_of_overuse;
    bool decided;                /* its nodes have been ranked at least once */
    bool parked;                 /* gated, or found unschedulable */
    bool planned;                /* held before the scheduler has asked */
    bool owed_wake;              /* refused only because an earlier bind was unsettled */
    struct verdict last_refusal; /* its commonest reason; zeroes if the pod has had room since */
    enum nomination nomination;
    bool awaits_card;           /* its bind is waiting for a holder */
    bool seen_closing;          /* a holder that is marked so in the cluster */
    int64_t since_ms, retry_ms; /* the clocks of a holder or a sharer */
    enum mark mark;             /* of a bound pod, until deadline_ms */
    struct urgency *urgency;
    uint64_t ticket;
    int64_t deadline_ms, forget_ms;
    struct entry **queue; /* the one of the ledger's queues that it is in, or NULL */
    struct entry **lane;  /* likewise, for the planner's lanes */
    struct links in_queue, in_lane, on_node, among_strangers;
    const char *namespace, *name;
    char uid[];
};

/* What only a pod that preempts needs. */
struct urgency {
    struct entry *entry;
    struct urgency **list, *prev, *next;
    /* Its reservation, which is our annotation or the scheduler's nomination. */
    uint64_t node_key;
    bool ours, writing, lapsed, woken;
    int64_t review_ms, doubt_ms, free_ms;
    /* The nodes of its last refusal on which room could be made, one bit each. */
    uint64_t *candidates;
    size_t candidate_words, offered;
    bool wants_loans_back; /* a whole-GPU pod, whose candidates are the nodes that lend cards */
    int64_t due_ms;
    bool told_of_budget;
};

/* What the ledger keeps beside each node of the cluster. */
struct site {
    struct entry *pods;
    uint32_t seen_in_list;
    bool gained_room;
    bool loans_due, has_holders, holder_failed, silent;
    int holders_on_the_way; /* created, and not yet seen */
    int64_t on_the_way_until_ms, lending_paused_until_ms;
};

struct node_list {
    uint32_t *nodes;
    size_t count;
};

/* The nodes that the scheduler lately offered to a pod, which it would offer to a like one too. */
struct past_offer {
    uint64_t likeness;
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
    struct recent_asks recent_asks;
    struct entry *strangers;
    size_t stranger_count;
    struct node_list gained, being_rechecked;
    struct plans plans;
    const char *holder_namespace; /* NULL for a cluster that exists only here, where holders are taken as read */
    struct node_list loans_due;
    bool holders_failed;
    struct urgency *reserving, *wanting;
    int32_t least_priority; /* of any GPU pod ever booked */
};

/* Takes over the policy. */
struct ledger *ledger_create(struct policy *policy, int64_t hold_ms);
void ledger_destroy(struct ledger *ledger);

/* Entries stay valid until the next call that changes the ledger. */
struct entry *ledger_find(const struct ledger *ledger, const char *uid);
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

/* Victims (victims.c). */
struct victims {
    uint32_t node;
    size_t count;
    struct entry **pods;
    int64_t top_priority, priority_sum;
    struct placement placement; /* of the preemptor, once they have gone */
};

/* The cheapest pods of lower priority whose leaving lets the pod fit on the node, beside those that are leaving anyway
 * and those in `chosen` (keys of UIDs; or NULL). False if no choice would do. The entry must have a demand. */
bool ledger_victims(struct ledger *ledger, struct entry *entry, uint32_t node, const struct key_map *chosen,
                    int64_t now_ms, struct victims *out);
/* By the highest priority among them, then their number, then the sum of their priorities. */
bool victims_cheaper(const struct victims *a, const struct victims *b);
void victims_free(struct victims *victims);
#define AUTO_VICTIMS __attribute__((cleanup(victims_free))) struct victims
void ledger_mark(struct ledger *ledger, const char *uid, enum mark mark, int64_t until_ms);

/* Preemptors and their reservations (urgent.c). */
/* Call after a filter call that passed no node, for a pod with a demand. */
void ledger_refused(struct ledger *ledger, struct entry *entry, const struct decision *decision,
                    const struct verdict *verdicts, int64_t now_ms);
/* For a node of the scheduler's proposal that a budget ruled out. The scheduler does not ask again when that lifts. */
void ledger_preemption_put_off(struct ledger *ledger, const char *uid, const char *node_name, int64_t now_ms);
/* The most urgent pod that is due to look for victims, or NULL. The caller frees the list of nodes to look on. */
struct entry *ledger_take_preemptor(struct ledger *ledger, int64_t now_ms, struct node_list *nodes);
bool ledger_may_preempt(const struct entry *entry); /* accepts NULL */
bool ledger_reserves_for(const struct entry *entry);
/* Keeps the victims' room for the pod. The caller must record that on the pod, and report the reply or NULL. */
void ledger_reserve(struct ledger *ledger, struct entry *entry, const struct victims *victims, int64_t now_ms);
void ledger_reservation_written(struct ledger *ledger, const char *uid, struct pod *reply);

enum review {
    REVIEW_NONE_DUE,
    REVIEW_NOTHING_TO_DO,
    REVIEW_WAKE,  /* its room is free */
    REVIEW_ERASE, /* the reservation has lapsed, and is ours to take off the pod */
};
enum review ledger_review_reservation(struct ledger *ledger, int64_t now_ms, struct entry **out);

/* Borrowed cards (borrow.c). */
struct loan_task {
    enum loan_action {
        LOAN_CREATE, /* a holder on the node */
        LOAN_CLOSE,
        LOAN_DELETE,
        LOAN_REMOVE_SHARER,
    } action;
    struct entry *entry;
};

/* The nodes to look at. The caller frees the list, and asks each node for tasks until it has none. */
struct node_list ledger_take_loans_due(struct ledger *ledger);
bool ledger_loan_task(struct ledger *ledger, uint32_t node, int64_t now_ms, struct loan_task *task);
void ledger_holder_refused(struct ledger *ledger, const char *node_name);

/* Waiting (waiting.c). */
void ledger_expire(struct ledger *ledger, int64_t now_ms);
/* Checks one refused pod against the nodes that have gained room, and sets *fits if it should be woken.
 * False when there is none to check. */
bool ledger_recheck(struct ledger *ledger, struct entry **fits);
/* For a wake-up that did not get through. */
void ledger_wake_failed(struct ledger *ledger, const char *uid);
