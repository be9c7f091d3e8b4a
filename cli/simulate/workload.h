/* cli/simulate/workload.h: a cluster and a mix of pods, decoded once and then only read, by every run at once. */
#pragma once
#include "api/pod/pod.h"
#include "cli/simulate/manifest.h"

enum {
    MAX_SIMULATED_NODES = 20000
};

/* Pods that ask for the same. */
struct shape {
    struct pod_spec spec;
    int64_t amount;              /* its GPU demand, wherever it lands */
    struct needs *needs;         /* NULL if it is invalid */
    struct needs *rounded_needs; /* what it would ask for if devices could not be divided */
};

struct workload_node {
    json_t *object;
    struct inventory *inventory;
};

/* A zeroed struct is empty. */
struct workload {
    const char *name, *unit;
    int64_t amount_per_unit;
    bool has_slices; /* set before shapes are added */
    int64_t capacity, cards;
    size_t node_count, shape_count, pod_count;
    struct workload_node *nodes;
    struct shape *shapes;
    uint32_t *pods; /* the mix, as positions in shapes */
};

#define WORKLOAD_NAMES "llm, notebooks or mig"

/* node_count is 0 for the workload's own size. Fails if there is none of that name. */
int workload_generate(struct workload *workload, const char *name, size_t node_count, struct error *err);
int workload_from_trace(struct workload *workload, const char *nodes_path, const char *pods_path, size_t node_count,
                        struct error *err);
void workload_free(struct workload *workload);
#define AUTO_WORKLOAD __attribute__((cleanup(workload_free))) struct workload

double workload_mean_demand(const struct workload *workload);

/* For those two builders. */
void workload_add_node(struct workload *workload, const struct node_spec *spec, int64_t capacity);
/* Returns the shape's position. If it is invalid, *problem says why. */
uint32_t workload_add_shape(struct workload *workload, const struct pod_spec *spec, int64_t amount,
                            struct error *problem);
