/* The status command: /state as tables. */
#include <stdlib.h>

#include "base/json/tree.h"
#include "cli/commands.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "report/explain.h"
#include "report/summary.h"

static json_t *count_cell(long long count)
{
    return json_sprintf("%lld", count);
}

static json_t *memory_cell(const json_t *object, const char *key)
{
    return json_string(tree_get(object, key) ? amount_of_mib(tree_number(object, key)).text : "?");
}

static const char *or_unknown(const char *text)
{
    return *text ? text : "?";
}

static void print_totals(const json_t *summary)
{
    terminal_line("Nodes: %lld   GPUs: %lld   GPU pods: %lld placed, %lld pending", tree_number(summary, "nodes"),
                  tree_number(summary, "gpus"), tree_number(summary, "pods"), tree_number(summary, "pendingPods"));
    terminal_line("GPU memory: %s in all, %s booked, %s free, %s stranded",
                  amount_of_mib(tree_number(summary, "memoryMiB")).text,
                  amount_of_mib(tree_number(summary, "bookedMemoryMiB")).text,
                  amount_of_mib(tree_number(summary, "freeMemoryMiB")).text,
                  amount_of_mib(tree_number(summary, "strandedMemoryMiB")).text);
}

static json_t *model_row(const json_t *model)
{
    const json_t *largest = tree_get(model, "largest");
    return json_pack("[sooooooo]", or_unknown(tree_text(model, "model")), count_cell(tree_number(model, "gpus")),
                     memory_cell(model, "memoryMiB"), memory_cell(model, "bookedMemoryMiB"),
                     memory_cell(model, "freeMemoryMiB"), memory_cell(model, "strandedMemoryMiB"),
                     memory_cell(largest, "memoryMiB"), count_cell(tree_number(largest, "gpus")));
}

static json_t *namespace_row(const json_t *use)
{
    return json_pack("[soo]", tree_text(use, "namespace"), count_cell(tree_number(use, "pods")),
                     memory_cell(use, "memoryMiB"));
}

static json_t *pending_row(const json_t *pod)
{
    bool is_named = tree_get(pod, "name");
    return json_pack(
        "[sss]", is_named ? tree_text(pod, "namespace") : "(hidden)", is_named ? tree_text(pod, "name") : "(hidden)",
        tree_get(pod, "reason") ? tree_text(pod, "reason") : "not asked of gpupack, or not refused by it; try explain");
}

/* NULL for a node without GPUs. */
static json_t *node_row(const json_t *node)
{
    json_t *cards = tree_get(node, "gpus");
    const char *state = json_is_true(tree_get(node, "schedulable")) ? "ready" : "unschedulable";
    if (!json_array_size(cards))
        return json_array_size(tree_get(node, "resources"))
                   ? json_pack("[ssssss]", tree_text(node, "name"), "?", "?", "?", "?", state)
                   : NULL;
    json_auto_t *modes = json_object();
    AUTO_BUFFER mode_list = {0};
    long long memory_mib = 0, free_mib = 0, unhealthy = 0;
    tree_each_item (card, cards) {
        memory_mib += tree_number(card, "memoryMiB");
        free_mib += tree_number(card, "freeMemoryMiB");
        unhealthy += json_is_false(tree_get(card, "healthy"));
        if (!json_object_get(modes, tree_text(card, "mode")))
            buffer_printf(&mode_list, "%s%s", mode_list.length ? "," : "", tree_text(card, "mode"));
        json_object_set_new(modes, tree_text(card, "mode"), json_true());
    }
    return json_pack("[sossso]", tree_text(node, "name"), count_cell((long long)json_array_size(cards)), mode_list.data,
                     memory_mib ? amount_of_mib(memory_mib).text : "?",
                     memory_mib || free_mib ? amount_of_mib(free_mib).text : "?",
                     unhealthy ? json_sprintf("%s, %lld unhealthy", state, unhealthy) : json_string(state));
}

/* Takes over the header. */
static void print_rows(json_t *header, const json_t *items, json_t *(*row_of)(const json_t *))
{
    json_t *rows = json_pack("[o]", header);
    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_append_new(rows, row_of(json_array_get(items, i)));
    terminal_table(rows);
}

static void print_warnings(const json_t *nodes)
{
    json_t *rows = json_pack("[[ss]]", "NODE", "WARNING");
    tree_each_item (node, nodes)
        tree_each_item (warning, tree_get(node, "warnings"))
            json_array_append_new(rows, json_pack("[sO]", tree_text(node, "name"), warning));
    terminal_table(rows);
}

static void print_state(const json_t *state)
{
    const json_t *summary = tree_get(state, "summary");
    print_totals(summary);
    print_rows(json_pack("[ssssssss]", "MODEL", "GPUS", "MEMORY", "BOOKED", "FREE", "STRANDED", "LARGEST", "WHOLE"),
               tree_get(summary, "models"), model_row);
    print_rows(json_pack("[ssssss]", "NODE", "GPUS", "MODE", "MEMORY", "UNBOOKED", "STATE"), tree_get(state, "nodes"),
               node_row);
    print_rows(json_pack("[sss]", "NAMESPACE", "PODS", "MEMORY"), tree_get(summary, "namespaces"), namespace_row);
    print_rows(json_pack("[sss]", "NAMESPACE", "PENDING", "REASON"), tree_get(state, "pending"), pending_row);
    const json_t *first_pending = json_array_get(tree_get(state, "pending"), 0);
    if (first_pending && !tree_get(first_pending, "name"))
        terminal_line(
            "Names are hidden, since gpupack cannot tell that you may list pods. Find yours with kubectl get pods.");
    print_warnings(tree_get(state, "nodes"));
}

static int by_name(const void *a, const void *b, void *context)
{
    const struct node *nodes = context;
    return strverscmp(nodes[*(const uint32_t *)a].name, nodes[*(const uint32_t *)b].name);
}

/* What `serve --cluster` would answer. */
static json_t *state_of_file(const struct ledger *ledger)
{
    const struct cluster *cluster = ledger_cluster(ledger);
    uint32_t *order = NULL;
    size_t count = 0;
    for (uint32_t i = 0; i < cluster->node_count; i++)
        if (cluster->nodes[i].name)
            *APPEND(order, count) = i;
    qsort_r(must(order), count, sizeof *order, by_name, cluster->nodes);
    struct model_table models = {0};
    AUTO_SUMMARY summary = {&models, ledger_least_request(ledger), true,
                            .pending_pods = (json_int_t)ledger_pending_count(ledger)};
    struct node_figures *figures = new_array(count, sizeof *figures);
    json_t *nodes = json_array();
    for (size_t i = 0; i < count; i++) {
        AUTO_NODE_VIEW view = node_view_of(ledger, order[i]);
        json_array_append_new(nodes, state_node(&view, true, &models, &figures[i]));
        summary_add(&summary, &figures[i]);
    }
    AUTO_POD_VIEWS pending = ledger_view_pending(ledger, NULL, MOST_PENDING);
    json_t *state = json_pack("{s:o, s:n, s:o, s:o}", "nodes", nodes, "continue", "pending",
                              state_pending(&pending, true), "summary", summary_tree(&summary, true));
    for (size_t i = 0; i < count; i++)
        node_figures_free(&figures[i]);
    free(figures);
    free(order);
    return state;
}

int command_status(int argc, char **argv)
{
    AUTO_SOURCE source = {0};
    const struct option_spec options[] = {SOURCE_OPTIONS(source)};
    const struct command_spec command = {"status", NULL, "Shows how much GPU is free, and who has the rest.", options,
                                         ARRAY_LEN(options)};
    options_parse(&command, argc, argv);
    struct error err;
    if (source_open(&source, &err) < 0)
        return terminal_fail(&err);
    json_auto_t *state = source.ledger ? state_of_file(source.ledger) : source_get(&source, "/state", &err);
    if (state && !tree_get(state, "summary"))
        error_format(&err, "the server's /state is not gpupack's");
    if (!tree_get(state, "summary"))
        return terminal_fail(&err);
    (source.json ? terminal_json : print_state)(state);
    return terminal_finish(EXIT_SUCCESS);
}
