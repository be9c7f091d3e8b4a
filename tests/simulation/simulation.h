/* tests/simulation/simulation.h: two real replicas of gpupack, and a model of everything around them.
 * It all runs on one thread, on a clock of its own, so a seed decides everything. */
#pragma once
#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "tests/simulation/cluster.h"
#include "tests/simulation/time.h"

enum {
    HOSTS = 2
};

#define HOLDER_NAMESPACE "gpupack"

/* How far each watch of a replica had come when a verb or step began, and when that was, as versions of the cluster.
 * What it does may rest on anything that has been true since. */
struct evidence_age {
    long pods, nodes, budgets, began;
};

static inline struct evidence_age evidence_at(long version)
{
    return (struct evidence_age){version, version, version, version};
}

enum tally {
    TALLY_PODS,
    TALLY_BINDINGS,
    TALLY_TERMS,
    TALLY_EVICTIONS,
    TALLY_AMENDMENTS,
    TALLY_LOANS,
    TALLY_LOST_HOLDERS,
    TALLY_BORROWED_AGAIN,
    TALLY_CARDS_LOST,
    TALLY_PROBES,
    TALLY_COUNT,
};

struct simulation {
    long seed;
    unsigned short random[3];
    bool tracing;
    bool over;         /* whatever repeats must end */
    int fault_percent; /* scales the chance of every fault; 0 while the cluster comes to rest */
    int lag_ms;        /* the most that a watch event takes, faults aside */
    int64_t now_ms;
    int64_t stirred_ms; /* when a pod last came, was bound or went */
    long version;       /* of the whole cluster; each change adds one */

    struct model_pod *pods; /* all that there have been, newest first */
    struct model_node nodes[MAX_NODES];
    size_t node_count;
    struct model_budget budgets[MODEL_BUDGETS];
    struct request_under_way *requests;

    struct replica *replicas[HOSTS]; /* NULL while it restarts */
    int64_t paused_until_ms[HOSTS];
    long lease_taken_at; /* the version when gpupack's Lease last changed hands */
    int scheduling_host; /* whose kube-scheduler holds its Lease */

    struct model_pod *probe; /* a pod that was sent into a cluster at rest */
    int probe_price;         /* the highest priority that it has to evict */
    long tally[TALLY_COUNT];
};

/* Global, since the product's calls to the clock carry no context. */
extern struct simulation sim;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH_POD(pod) for (struct model_pod *pod = sim.pods; pod; pod = pod->older)
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FOR_EACH_NODE(node) for (struct model_node *node = sim.nodes; node < sim.nodes + sim.node_count; node++)

/* main.c */
void fail(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));
void trace_line(const char *format, ...) PRINTF_LIKE(1);
#define EXPECT(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define TRACE(...) (sim.tracing ? trace_line(__VA_ARGS__) : (void)0)

/* chance.c */
void chance_seed(long seed);
int random_below(size_t limit);
bool fault_strikes(int one_in);
/* Up to usual_ms or, as a fault, up to worst_ms. */
int random_delay_ms(int usual_ms, int worst_ms);

/* workload.c */
void workload_start(void);
/* Pods come and go, and all manner of things break. */
void workload_run(int64_t duration_ms);
/* One change, with no other to hide a wake-up that it misses. */
void workload_nudge(void);
struct model_pod *workload_add_probe(void);

/* kubelet.c */
void kubelet_notice(struct model_pod *pod);
void kubelet_end_pod(struct model_pod *pod, const char *phase);
void agent_notice(struct model_node *node);

/* scheduler.c */
void schedulers_start(void);
void scheduler_take_over(int host);
/* Those that it would propose to /preempt; none if the node has the CPU, or never could. */
struct pod_set scheduler_victims(const struct model_pod *pod, const struct model_node *node);
/* The part of its five-minute sweep that gpupack counts on: a new term's fence does not wake a pod that only the
 * scheduler's own plugins refused, and what the last term's /preempt put off is forgotten. */
void scheduler_sweep(void);

/* replica.c */
void replica_start(int host);
void replica_stop(int host, bool cleanly);
struct evidence_age replica_evidence(struct replica *replica);
/* Posts the body, which it takes over, to the host's gpupack. NULL if there is no reply. */
json_t *replica_post(int host, const char *verb, json_t *body, struct evidence_age *evidence);
