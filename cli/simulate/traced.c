/* A workload from a trace: managed nodes, and pods that ask for compute. */
#include <stdio.h>
#include <stdlib.h>

#include "base/key_map.h"
#include "cli/simulate/run.h"
#include "cli/simulate/trace.h"

enum {
    CARD_MIB = 16000, /* the traces give no size; with this one, each percent is a whole number of MiB */
    MAX_SHAPES = 100000,
    MAX_WARNINGS = 5,
};

/* Takes evenly spaced rows, so that another size keeps the mix of nodes. */
static void add_nodes(struct workload *workload, const struct trace *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct trace_row *row = &nodes->rows[(2 * i + 1) * nodes->count / (2 * count)];
        struct node_spec spec = {row->cpu_milli, row->memory_mib, row->cards, CARD_MIB, .model = row->models};
        workload_add_node(workload, &spec, row->cards * MILLI_PER_CARD);
    }
}

static uint64_t shape_key(const struct trace_row *row)
{
    uint64_t parts[] = {row->cpu_milli, row->memory_mib, row->cards, row->gpu_milli, key_of(row->models)};
    return key_of_bytes(parts, sizeof parts);
}

static uint32_t add_shape(struct workload *workload, const struct trace_row *row, size_t *warnings)
{
    struct pod_spec spec = {row->cpu_milli, row->memory_mib, row->cards, .compute = row->gpu_milli / MILLI_PER_PERCENT,
                            .models = row->models};
    struct error problem;
    uint32_t shape = workload_add_shape(workload, &spec, row->cards * row->gpu_milli, &problem);
    if (!workload->shapes[shape].needs && ++*warnings <= MAX_WARNINGS)
        fprintf(stderr, "gpupack: %s: line %zu: this pod and its like are invalid, and will be dropped: %s\n",
                workload->name, row->line, problem.text);
    return shape;
}

static int add_pods(struct workload *workload, const struct trace *pods, struct error *err)
{
    struct key_map shapes = {0};
    size_t warnings = 0;
    for (size_t i = 0; i < pods->count && workload->shape_count <= MAX_SHAPES; i++) {
        uint64_t key = shape_key(&pods->rows[i]);
        struct key_slot *slot = key_map_find(&shapes, key);
        if (!slot) {
            slot = key_map_add(&shapes, key);
            slot->index = add_shape(workload, &pods->rows[i], &warnings);
        }
        *APPEND(workload->pods, workload->pod_count) = slot->index;
    }
    key_map_free(&shapes);
    if (workload->shape_count > MAX_SHAPES)
        return error_set(err, "%s: it has over %d different requests; round its CPU and memory", workload->name,
                         MAX_SHAPES);
    return 0;
}

/* Invalid pods have a warning of their own. */
static void warn_of_misfits(const struct workload *workload, const struct trace *pods)
{
    struct run empty;
    run_start(&empty, workload, policy_best_fit.name);
    bool *misfits = new_array(workload->shape_count, sizeof *misfits);
    for (size_t i = 0; i < workload->shape_count; i++)
        misfits[i] = workload->shapes[i].needs && !run_fits(&empty, &workload->shapes[i]);
    run_end(&empty);
    size_t count = 0, first_line = 0;
    for (size_t i = 0; i < pods->count; i++)
        if (misfits[workload->pods[i]] && count++ == 0)
            first_line = pods->rows[i].line;
    free(misfits);
    if (count)
        fprintf(stderr,
                "gpupack: %s: %zu of %zu pods fit no node even when it is empty, and will be dropped; "
                "the first is on line %zu\n",
                workload->name, count, pods->count, first_line);
}

int workload_from_trace(struct workload *workload, const char *nodes_path, const char *pods_path, size_t node_count,
                        struct error *err)
{
    AUTO_TRACE nodes = {0};
    AUTO_TRACE pods = {0};
    if (trace_read(nodes_path, TRACE_NODES, &nodes, err) < 0 || trace_read(pods_path, TRACE_PODS, &pods, err) < 0)
        return -1;
    if (!node_count && nodes.count > MAX_SIMULATED_NODES)
        return error_set(err, "%s: it has over %d nodes; take a sample with --size", nodes_path, MAX_SIMULATED_NODES);
    *workload = (struct workload){.name = pods_path, .unit = "GPUs", .amount_per_unit = MILLI_PER_CARD};
    add_nodes(workload, &nodes, node_count ? node_count : nodes.count);
    if (!workload->capacity)
        return error_set(err, "%s: the sample of its nodes has no GPU; raise --size", nodes_path);
    if (add_pods(workload, &pods, err) < 0)
        return -1;
    if (!pods.has_models_column)
        fprintf(stderr, "gpupack: %s: there is no column \"gpu_spec\", so every pod may use any model\n", pods_path);
    warn_of_misfits(workload, &pods);
    return 0;
}
