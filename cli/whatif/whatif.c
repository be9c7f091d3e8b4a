#include "cli/whatif/whatif.h"

#include <stdlib.h>

#include "api/pod/workloads.h"
#include "base/json/tree.h"
#include "cli/terminal.h"
#include "cli/whatif/suggest.h"
#include "ledger/decide.h"
#include "report/explain.h"
#include "report/misses.h"

#define NOT_CHECKED                                                                                                    \
    "pod affinity, topology spread, preferred affinity, volumes, host ports, quotas, pods per node, other "            \
    "resources, preemption, and pods that are already pending"

/* Gives the pod a UID of its own each time, so that it is nobody else to the ledger. */
static int decode_replica(json_t *tree, size_t replica, struct pod *pod, struct error *err)
{
    json_t *metadata = tree_get(tree, "metadata");
    const char *owner = tree_text(json_array_get(tree_get(metadata, "ownerReferences"), 0), "uid");
    json_object_set_new(metadata, "uid", json_sprintf("%s/%zu", owner, replica));
    return pod_decode(tree, POD_FROM_FILE, pod, err);
}

/* Places replicas until one does not fit. */
static json_t *place_replicas(struct ledger *ledger, json_t *tree, size_t replicas, const bool *admitted)
{
    size_t node_count = ledger_cluster(ledger)->node_count;
    struct decision decision = {.nodes = new_array(node_count, sizeof *decision.nodes),
                                .costs = new_array(node_count, sizeof *decision.costs)};
    for (uint32_t i = 0; i < node_count; i++)
        if (admitted[i])
            decision.nodes[decision.count++] = i;
    json_t *placements = json_array();
    for (size_t i = 0; i < replicas; i++) {
        AUTO_POD pod = {0};
        struct error unused;
        if (decode_replica(tree, i, &pod, &unused) < 0 || ledger_place(ledger, &pod, &decision, NULL) == NO_NODE)
            break;
        AUTO_POD_VIEW placed = ledger_view_pod(ledger, pod.uid);
        const struct node *node = &ledger_cluster(ledger)->nodes[placed.node];
        json_array_append_new(placements, json_pack("{s:s, s:o}", "node", node->name, "devices",
                                                    explain_devices(node, &placed.booking, 0)));
    }
    free(decision.nodes);
    free(decision.costs);
    return placements;
}

static json_t *describe_misfit(const struct source *source, json_t *tree, const bool *admitted, int64_t count)
{
    AUTO_POD pod = {0};
    struct error err;
    bool decoded = pod_decode(tree, POD_FROM_FILE, &pod, &err) == 0;
    if (!decoded || !pod.needs)
        return json_pack("{s:o}", "invalid", explain_text("%s", decoded ? pod.problem.text : err.text));
    const struct cluster *cluster = ledger_cluster(source->ledger);
    struct request *request = &pod.needs->request;
    request->models = models_matching(&cluster->catalog.models, pod.needs->models);
    json_t *shown = misses_tree(misses_find(cluster, &(struct query){&policy_best_fit, request, 0}, admitted));
    const struct misfit misfit = {source, request, admitted, count};
    json_object_set_new(shown, "moves", suggest_moves(&misfit));
    json_object_set_new(shown, "migLayouts", suggest_layouts(&misfit));
    return shown;
}

/* Replaces the workload's pod with the outcome, and says whether all of it fits. */
static bool try_workload(const struct source *source, json_t *workload)
{
    json_t *tree = tree_get(workload, "pod");
    bool *admitted = source_admitted_nodes(source, tree);
    json_object_del(tree_get(tree, "spec"), "nodeName");
    json_t *placements = place_replicas(source->ledger, tree, tree_number(workload, "replicas"), admitted);
    int64_t left = tree_number(workload, "replicas") - (int64_t)json_array_size(placements);
    json_object_set_new(workload, "placements", placements);
    json_object_set_new(workload, "misfit", left ? describe_misfit(source, tree, admitted, left) : json_null());
    json_object_del(workload, "pod");
    free(admitted);
    return !left;
}

/* Of an array of strings or numbers. */
static json_t *joined(const json_t *items)
{
    AUTO_BUFFER text = {0};
    struct scalar_text spare;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *item = tree_scalar(json_array_get(items, i), &spare);
        buffer_printf(&text, "%s%s", i ? ", " : "", item ? item : "");
    }
    return json_string(text.length ? text.data : "none");
}

static void print_moves(const json_t *moves)
{
    terminal_line("%s", "");
    terminal_line("These moves would make room for one more on %s:", tree_text(moves, "node"));
    tree_each_item (move, tree_get(moves, "pods")) {
        json_auto_t *devices = joined(tree_get(move, "devices"));
        terminal_line("  %s/%s to %s, GPU: %s%s", tree_text(move, "namespace"), tree_text(move, "name"),
                      tree_text(move, "to"), json_string_value(devices),
                      json_is_true(tree_get(move, "controlled")) ? "" : "; no controller would recreate it");
    }
}

static void print_layout(const json_t *layout)
{
    json_auto_t *cards = joined(tree_get(layout, "cards"));
    terminal_line("%s", "");
    terminal_line("This mig-parted configuration for %s would make room for %lld more (idle cards: %s)%s:",
                  tree_text(layout, "node"), tree_number(layout, "pods"), json_string_value(cards),
                  json_is_true(tree_get(layout, "needsMixedStrategy")) ? ", under the mixed MIG strategy" : "");
    char *config = must(strdup(tree_text(layout, "config"))), *rest = config;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;)
        terminal_line("%s", line);
    free(config);
}

static void print_misfit(const json_t *misfit)
{
    terminal_line("%s", "");
    if (tree_get(misfit, "invalid")) {
        terminal_line("Its pods are invalid: %s", tree_text(misfit, "invalid"));
        return;
    }
    terminal_line("The next does not fit: %s",
                  tree_get(misfit, "nearestMiss") ? tree_text(misfit, "nearestMiss") : "no node suits it");
    terminal_reasons(misfit);
    const json_t *moves = tree_get(misfit, "moves"), *layouts = tree_get(misfit, "migLayouts");
    if (moves)
        print_moves(moves);
    for (size_t i = 0; i < json_array_size(layouts); i++)
        print_layout(json_array_get(layouts, i));
    if (!moves && !json_array_size(layouts)) {
        terminal_line("%s", "");
        terminal_line("Found no moves and no MIG layout that would make room.");
    }
}

static void print_workload(const json_t *workload)
{
    json_t *placements = tree_get(workload, "placements");
    terminal_line("%s %s/%s: %zu of %lld pods fit", tree_text(workload, "kind"), tree_text(workload, "namespace"),
                  tree_text(workload, "name"), json_array_size(placements), tree_number(workload, "replicas"));
    json_t *rows = json_pack("[[sss]]", "POD", "NODE", "GPU");
    tree_each_item (placement, placements)
        json_array_append_new(rows, json_pack("[oso]", json_sprintf("%zu", json_array_size(rows) - 1),
                                              tree_text(placement, "node"), joined(tree_get(placement, "devices"))));
    terminal_table(rows);
    if (tree_get(workload, "misfit"))
        print_misfit(tree_get(workload, "misfit"));
    terminal_line("%s", "");
}

static void print_report(const json_t *report)
{
    const json_t *workloads = tree_get(report, "workloads");
    for (size_t i = 0; i < json_array_size(workloads); i++)
        print_workload(json_array_get(workloads, i));
    json_auto_t *skipped = joined(tree_get(report, "skipped"));
    if (json_array_size(tree_get(report, "skipped")))
        terminal_line("Passed over: %s.", json_string_value(skipped));
    terminal_line("Not checked: " NOT_CHECKED ".");
}

int whatif_run(const char *cluster_path, const char *manifest_path, const char *policy_name, bool as_json)
{
    struct policy *policy = policy_create(policy_name);
    if (!policy)
        usage_error("with --cluster, --policy is one of " POLICY_NAMES);
    AUTO_SOURCE source = {.file = cluster_path};
    struct error err;
    json_auto_t *report =
        source_open_file(&source, policy, &err) < 0 ? NULL : workloads_read(manifest_path, source.nodes, &err);
    if (!report)
        return terminal_fail(&err);
    bool fits = true;
    tree_each_item (workload, tree_get(report, "workloads"))
        fits &= try_workload(&source, workload);
    json_object_update_new(report, json_pack("{s:b, s:s}", "fits", fits, "notChecked", NOT_CHECKED));
    (as_json ? terminal_json : print_report)(report);
    return terminal_finish(fits ? EXIT_SUCCESS : EXIT_NO_FIT);
}
