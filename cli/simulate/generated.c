/* The built-in workloads. Each is a pattern of nodes, repeated up to the size wanted, and a weighted mix of pods. */
#include "cli/simulate/workload.h"

#define GIB 1024
/* CPU cores and GiB of memory. */
#define HOST(cores, gib) .cpu_milli = (cores)*1000, .memory_mib = (gib)*GIB

enum {
    DEFAULT_NODE_COUNT = 100,
    NOTEBOOK_REPLICAS = 4,
    A100_MIB = 81920,
};

struct weighted_pod {
    int weight;
    struct pod_spec spec;
};

struct recipe {
    const char *name, *unit;
    int64_t amount_per_unit;
    bool has_slices;
    int64_t (*capacity)(const struct node_spec *node);
    int64_t (*amount)(const struct pod_spec *pod);
    const struct node_spec *const *nodes; /* ended by NULL */
    const struct weighted_pod *pods;      /* ended by a weight of 0 */
};

/* Nodes have the sizes of common cloud machines, less what the system keeps. */
#define A100_NODE HOST(94, 1100), .cards = 8, .card_mib = A100_MIB, .model = "NVIDIA-A100-SXM4-80GB"
#define L4_NODE HOST(46, 180), .cards = 4, .card_mib = 23034, .model = "NVIDIA-L4"
#define T4_NODE HOST(46, 180), .cards = 4, .card_mib = 15360, .model = "Tesla-T4"

static const struct node_spec h100_8 = {HOST(188, 1900), .cards = 8, .card_mib = 81559,
                                        .model = "NVIDIA-H100-80GB-HBM3"};
static const struct node_spec h100_2 = {HOST(50, 440), .cards = 2, .card_mib = 81559, .model = "NVIDIA-H100-80GB-HBM3"};
static const struct node_spec l4_4 = {L4_NODE};
static const struct node_spec l4_1 = {HOST(15, 58), .cards = 1, .card_mib = 23034, .model = "NVIDIA-L4"};
static const struct node_spec t4_4 = {T4_NODE};
static const struct node_spec *const llm_nodes[] = {&h100_8, &l4_4,   &t4_4, &l4_4, &h100_2, &l4_1,
                                                    &t4_4,   &h100_8, &l4_4, &t4_4, NULL};

/* Weights plus cache. The T4 has neither bfloat16 nor FP8, so such models keep off it. */
static const struct weighted_pod llm_pods[] = {
    {12, {HOST(1, 4), 1, 2 * GIB}},                       /* embedding */
    {8, {HOST(2, 6), 1, 3 * GIB}},                        /* reranker */
    {7, {HOST(2, 8), 1, 5 * GIB}},                        /* speech to text */
    {10, {HOST(2, 12), 1, 8 * GIB}},                      /* 8B, 4-bit */
    {7, {HOST(3, 12), 1, 10 * GIB, .models = "L4,H100"}}, /* 3B, 16-bit */
    {6, {HOST(4, 24), 1, 12 * GIB}},                      /* image generation */
    {8, {HOST(4, 24), 1, 14 * GIB, .models = "L4,H100"}}, /* 8B, 8-bit */
    {14, {HOST(4, 32), 1, 20 * GIB}},                     /* 8B, 16-bit */
    {5, {HOST(6, 40), 1, 26 * GIB}},                      /* 32B, 4-bit */
    {6, {HOST(8, 48), 1, 36 * GIB}},                      /* 14B, 16-bit */
    {4, {HOST(8, 64), 1, 48 * GIB}},                      /* 70B, 4-bit */
    {3, {HOST(12, 96), 1, 76 * GIB}},                     /* 32B, 16-bit */
    {3, {HOST(8, 48), 2, 20 * GIB, .models = "L4,H100"}}, /* 14B, 16-bit, on two cards */
    {3, {HOST(16, 128), 2, 56 * GIB}},                    /* 70B, 8-bit */
    {2, {HOST(32, 256), 4, 60 * GIB}},                    /* 70B, 16-bit */
    {1, {HOST(64, 768), 8, 76 * GIB}},                    /* 405B, 8-bit */
    {0},
};

static const struct node_spec a100_whole = {A100_NODE, .replicas = 1};
static const struct node_spec l4_whole = {L4_NODE, .replicas = 1};
static const struct node_spec l4_shared = {L4_NODE, .replicas = NOTEBOOK_REPLICAS};
static const struct node_spec t4_shared = {T4_NODE, .replicas = NOTEBOOK_REPLICAS};
static const struct node_spec *const notebook_nodes[] = {&a100_whole, &t4_shared, &a100_whole, &l4_shared,
                                                         &a100_whole, &l4_whole,  &a100_whole, &t4_shared,
                                                         &a100_whole, &l4_shared, NULL};

static const struct weighted_pod notebook_pods[] = {
    {30, {HOST(1, 4), 1, .plugin = true}},
    {36, {HOST(2, 8), 1, .plugin = true}},
    {16, {HOST(4, 16), 1, .plugin = true}},
    {6, {HOST(2, 16), 1, .plugin = true, .min_gpu_mib = 20 * GIB}},
    {3, {HOST(8, 40), 1, .plugin = true, .isolated = true}},
    {2, {HOST(16, 80), 2, .plugin = true, .isolated = true}},
    {1, {HOST(40, 480), 4, .plugin = true, .isolated = true, .models = "A100"}},
    {6, {HOST(88, 1000), 8, .plugin = true, .isolated = true, .models = "A100"}},
    {0},
};

/* NVIDIA's all-1g.10gb, all-2g.20gb with the spare slice used, all-3g.40gb and all-balanced, and a 4g beside a 3g. */
static const struct slice_spec g1 = {"1g.10gb", 9728}, g2 = {"2g.20gb", 19968}, g3 = {"3g.40gb", 40192},
                               g4 = {"4g.40gb", 40192};
static const struct slice_spec *const sevenths[] = {&g1, &g1, &g1, &g1, &g1, &g1, &g1, NULL};
static const struct slice_spec *const quarters[] = {&g2, &g2, &g2, &g1, NULL}, *const halves[] = {&g3, &g3, NULL};
static const struct slice_spec *const balanced[] = {&g3, &g2, &g1, &g1, NULL}, *const uneven[] = {&g4, &g3, NULL};

static const struct node_spec mig_balanced = {
    A100_NODE, .layouts = {balanced, balanced, balanced, balanced, balanced, balanced, balanced, balanced}};
static const struct node_spec mig_varied = {
    A100_NODE, .layouts = {sevenths, sevenths, quarters, quarters, quarters, halves, halves, uneven}};
static const struct node_spec mig_half = {A100_NODE, .layouts = {sevenths, quarters, balanced, uneven}};
static const struct node_spec mig_off = {A100_NODE};

static const struct node_spec *const mig_nodes[] = {&mig_half, &mig_balanced, &mig_varied, &mig_off, &mig_half, NULL};

static const struct weighted_pod mig_pods[] = {
    {12, {HOST(1, 6), 1, 4 * GIB, 5}},
    {10, {HOST(1, 8), 1, 8 * GIB, 10}},
    {22, {HOST(1, 12), 1, 9 * GIB, 14, .isolated = true}},
    {3, {HOST(2, 12), 1, 8 * GIB, 25, .isolated = true}},
    {8, {HOST(2, 16), 1, 16 * GIB, 20}},
    {14, {HOST(3, 24), 1, 19 * GIB, 28, .isolated = true}},
    {5, {HOST(4, 32), 1, 30 * GIB, 30}},
    {10, {HOST(5, 48), 1, 38 * GIB, 42, .isolated = true}},
    {3, {HOST(6, 48), 1, 36 * GIB, 55, .isolated = true}},
    {4, {HOST(10, 120), 1, .isolated = true}},
    {2, {HOST(20, 240), 2, .isolated = true}},
    {1, {HOST(40, 480), 4, .isolated = true}},
    {0},
};

static int64_t node_mib(const struct node_spec *node)
{
    int64_t mib = 0;
    for (int card = 0; card < node->cards; card++) {
        mib += node->layouts[card] ? 0 : node->card_mib;
        for (const struct slice_spec *const *slice = node->layouts[card]; slice && *slice; slice++)
            mib += (*slice)->memory_mib;
    }
    return mib;
}

/* Only the mig workload asks for whole cards, and all of its cards are alike. */
static int64_t pod_mib(const struct pod_spec *pod)
{
    return pod->cards * (pod->gpu_mib ? pod->gpu_mib : A100_MIB);
}

static int64_t node_replicas(const struct node_spec *node)
{
    return node->cards * NOTEBOOK_REPLICAS;
}

/* A notebook counts as one replica even where it is given a whole card. */
static int64_t pod_replicas(const struct pod_spec *pod)
{
    return pod->isolated ? pod->cards * NOTEBOOK_REPLICAS : 1;
}

static const struct recipe recipes[] = {
    {"llm", "GiB", GIB, false, node_mib, pod_mib, llm_nodes, llm_pods},
    {"notebooks", "GPUs", NOTEBOOK_REPLICAS, false, node_replicas, pod_replicas, notebook_nodes, notebook_pods},
    {"mig", "GiB", GIB, true, node_mib, pod_mib, mig_nodes, mig_pods},
};

static void follow(const struct recipe *recipe, size_t node_count, struct workload *workload)
{
    *workload =
        (struct workload){recipe->name, recipe->unit, recipe->amount_per_unit, .has_slices = recipe->has_slices};
    for (const struct node_spec *const *node = recipe->nodes; workload->node_count < node_count;) {
        workload_add_node(workload, *node, recipe->capacity(*node));
        node = node[1] ? node + 1 : recipe->nodes;
    }
    for (const struct weighted_pod *pod = recipe->pods; pod->weight; pod++) {
        struct error unused;
        uint32_t shape = workload_add_shape(workload, &pod->spec, recipe->amount(&pod->spec), &unused);
        for (int i = 0; i < pod->weight; i++)
            *APPEND(workload->pods, workload->pod_count) = shape;
    }
}

int workload_generate(struct workload *workload, const char *name, size_t node_count, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(recipes); i++) {
        if (strcmp(recipes[i].name, name) == 0) {
            follow(&recipes[i], node_count ? node_count : DEFAULT_NODE_COUNT, workload);
            return 0;
        }
    }
    return error_set(err, "--workload must be " WORKLOAD_NAMES ", not \"%s\"", name);
}
