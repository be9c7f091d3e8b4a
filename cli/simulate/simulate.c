/* The simulate command: its options, and the order of its steps. */
#include <stdio.h>
#include <stdlib.h>

#include "base/options.h"
#include "cli/commands.h"
#include "cli/simulate/files.h"
#include "cli/simulate/report.h"
#include "cli/terminal.h"
#include "cli/whatif/whatif.h"

#define POLICY_LIST "pack,best-fit,spread,stock"
#define FILLING_LOADS "100,130"
#define DEPARTURE_LOADS "90,100"

struct settings {
    const char *nodes, *pods, *workload, *size;
    const char *policies, *loads, *seeds, *seed, *departures;
    const char *json, *svg, *export;
    const char *cluster, *manifests;
};

static struct settings read_settings(int argc, char **argv)
{
    struct settings settings = {.policies = POLICY_LIST, .seeds = "10", .seed = "1"};
    const struct option_spec options[] = {
        {"cluster", "FILE", &settings.cluster, "what-if: a saved cluster (kubectl get nodes,pods -A -o json)", 0},
        {"filename", "FILE", &settings.manifests, "what-if: the Pods, Deployments, StatefulSets and Jobs to try", 'f'},
        {"workload", "NAME", &settings.workload, "a built-in workload: " WORKLOAD_NAMES " (default: llm)", 0},
        {"nodes", "FILE", &settings.nodes, "a trace's nodes, as CSV: cpu_milli, memory_mib, gpu, model", 0},
        {"pods", "FILE", &settings.pods, "its pods: cpu_milli, memory_mib, num_gpu, gpu_milli, gpu_spec", 0},
        {"size", "NODES", &settings.size, "scale the cluster to this many nodes (default: 100, or the trace's)", 0},
        {"policy", "NAME,...", &settings.policies, "the policies to compare", 0},
        {"load", "PERCENT,...", &settings.loads,
         "GPU demand over capacity (default: " FILLING_LOADS ", or " DEPARTURE_LOADS " with departures)", 0},
        {"departures", NULL, &settings.departures, "pods leave again, and the load stays steady", 0},
        {"seeds", "COUNT", &settings.seeds, "how many random orders to try", 0},
        {"seed", "FIRST", &settings.seed, "the first seed", 0},
        {"json", NULL, &settings.json, "print JSON, with each seed's figures", 0},
        {"svg", "FILE", &settings.svg, "draw the allocation curves", 0},
        {"export", "DIR", &settings.export, "write the first seed's cluster.json and pods.json", 0},
    };
    const struct command_spec command = {
        "simulate", NULL, "Tries manifests on a saved cluster, or compares placement policies on a workload.", options,
        ARRAY_LEN(options)};
    options_parse(&command, argc, argv);
    if (!settings.cluster != !settings.manifests)
        usage_error("a what-if needs both --cluster and -f");
    if (settings.cluster && (settings.nodes || settings.pods || settings.workload || settings.size || settings.loads ||
                             settings.departures || settings.svg || settings.export))
        usage_error("only --policy and --json go with --cluster and -f");
    if (!settings.nodes != !settings.pods)
        usage_error("a trace needs both --nodes and --pods");
    if (settings.nodes && settings.workload)
        usage_error("give either --workload or a trace's --nodes and --pods, not both");
    if (settings.departures && (settings.svg || settings.export))
        usage_error("--svg and --export show a cluster filling up, so they do not go with --departures");
    if (!settings.loads)
        settings.loads = settings.departures ? DEPARTURE_LOADS : FILLING_LOADS;
    return settings;
}

static size_t whole_number(const char *name, const char *text, double least, double most)
{
    double number = option_number(name, text, least, most);
    if (number != floor(number))
        usage_error("--%s must be a whole number, not \"%s\"", name, text);
    return (size_t)number;
}

/* The names point into the list, which is cut up. */
static void read_policies(struct experiment *experiment, char *list)
{
    for (const char *name; (name = strsep(&list, ","));) {
        if (!run_knows_policy(name))
            usage_error("--policy takes names from " POLICY_LIST ", not \"%s\"", name);
        for (size_t i = 0; i < experiment->policy_count; i++)
            if (strcmp(experiment->policies[i], name) == 0)
                usage_error("--policy names %s twice", name);
        experiment->policies[experiment->policy_count++] = name;
    }
}

static void read_loads(struct experiment *experiment, char *list)
{
    for (const char *text; (text = strsep(&list, ","));) {
        double load = option_number("load", text, 1, 1000);
        if (experiment->load_count == MAX_LOADS)
            usage_error("--load takes at most %d numbers", MAX_LOADS);
        size_t at = experiment->load_count++;
        for (; at && experiment->loads[at - 1] > load; at--)
            experiment->loads[at] = experiment->loads[at - 1];
        experiment->loads[at] = load;
    }
}

static int load_workload(const struct settings *settings, struct workload *workload, struct error *err)
{
    size_t size = settings->size ? whole_number("size", settings->size, 1, MAX_SIMULATED_NODES) : 0;
    if (settings->nodes)
        return workload_from_trace(workload, settings->nodes, settings->pods, size, err);
    if (workload_generate(workload, settings->workload ? settings->workload : "llm", size, err) < 0)
        usage_error("%s", err->text);
    return 0;
}

static int compare_policies(const struct settings *settings, struct error *err)
{
    AUTO_WORKLOAD workload = {0};
    struct experiment experiment = {
        .workload = &workload,
        .departures = settings->departures,
        .seed_count = whole_number("seeds", settings->seeds, 1, 1000),
        .first_seed = whole_number("seed", settings->seed, 0, UINT32_MAX),
    };
    read_policies(&experiment, strdupa(settings->policies));
    read_loads(&experiment, strdupa(settings->loads));
    const struct file_paths paths = {settings->nodes, settings->pods, settings->svg, settings->export};
    if (load_workload(settings, &workload, err) < 0 ||
        schedule_check(&workload, experiment_top_load(&experiment), experiment.departures, err) < 0 ||
        files_prepare(&paths, err) < 0 || (settings->export && files_export(&experiment, settings->export, err) < 0))
        return -1;
    experiment_run(&experiment);
    AUTO_BUFFER text = {0};
    (settings->json ? report_json : report_table)(&experiment, &text);
    fputs(text.data, stdout);
    int result = settings->svg ? files_write_svg(&experiment, settings->svg, err) : 0;
    experiment_free(&experiment);
    return result;
}

int command_simulate(int argc, char **argv)
{
    struct settings settings = read_settings(argc, argv);
    if (settings.cluster) {
        const char *policy = strcmp(settings.policies, POLICY_LIST) == 0 ? DEFAULT_POLICY : settings.policies;
        return whatif_run(settings.cluster, settings.manifests, policy, settings.json);
    }
    struct error err;
    return compare_policies(&settings, &err) < 0 ? terminal_fail(&err) : terminal_finish(EXIT_SUCCESS);
}
