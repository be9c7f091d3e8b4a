#include "cli/simulate/workload.h"

#include <stdlib.h>

#include "api/node/node.h"

void workload_add_node(struct workload *workload, const struct node_spec *spec, int64_t capacity)
{
    json_t *object = manifest_node(spec, workload->node_count);
    *APPEND(workload->nodes, workload->node_count) = (struct workload_node){object, node_decode(object)};
    workload->capacity += capacity;
    workload->cards += spec->cards;
}

static struct needs *decode(const struct pod_spec *spec, struct error *problem)
{
    json_auto_t *object = manifest_pod(spec, 0);
    AUTO_POD pod = {0};
    if (pod_decode(object, POD_FROM_CLUSTER, &pod, problem) < 0)
        return NULL;
    struct needs *needs = pod.needs;
    pod.needs = NULL;
    *problem = pod.problem;
    return needs;
}

/* A fraction becomes a slice where the fleet has them, and otherwise whole cards that are large enough. */
static struct pod_spec rounded_up(struct pod_spec spec, bool has_slices)
{
    if (has_slices && spec.cards == 1) {
        spec.isolated = true;
    } else {
        spec.min_gpu_mib = MAX(spec.min_gpu_mib, spec.gpu_mib);
        spec.gpu_mib = spec.compute = 0;
    }
    return spec;
}

uint32_t workload_add_shape(struct workload *workload, const struct pod_spec *spec, int64_t amount,
                            struct error *problem)
{
    struct pod_spec rounded = rounded_up(*spec, workload->has_slices);
    struct shape *shape = APPEND(workload->shapes, workload->shape_count);
    *shape = (struct shape){.spec = *spec, .amount = amount, .needs = decode(spec, problem)};
    shape->rounded_needs = shape->needs ? decode(&rounded, problem) : NULL;
    shape->spec.models = spec->models ? must(strdup(spec->models)) : NULL;
    return workload->shape_count - 1;
}

double workload_mean_demand(const struct workload *workload)
{
    int64_t total = 0;
    for (size_t i = 0; i < workload->pod_count; i++)
        total += workload->shapes[workload->pods[i]].amount;
    return (double)total / (double)workload->pod_count;
}

void workload_free(struct workload *workload)
{
    for (size_t i = 0; i < workload->node_count; i++) {
        json_decref(workload->nodes[i].object);
        inventory_destroy(workload->nodes[i].inventory);
    }
    for (size_t i = 0; i < workload->shape_count; i++) {
        free((char *)workload->shapes[i].spec.models);
        needs_destroy(workload->shapes[i].needs);
        needs_destroy(workload->shapes[i].rounded_needs);
    }
    free(workload->nodes);
    free(workload->shapes);
    free(workload->pods);
}
