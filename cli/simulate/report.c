#include "cli/simulate/report.h"

#include <inttypes.h>
#include <math.h>

#include "base/json/tree.h"
#include "report/explain.h"

enum figure {
    FIGURE_ALLOCATED,
    FIGURE_TURNED_AWAY,
    FIGURE_MULTI_GPU,
    FIGURE_PODS,
    FIGURE_DROPPED,
    FIGURE_INVALID,
    FIGURE_COUNT,
};

static const char *const figure_keys[FIGURE_COUNT] = {
    "allocatedPercent", "turnedAwayPercent", "multiGpuAdmittedPercent", "pods", "droppedPods", "invalidPods",
};

/* NAN for a share of nothing. */
static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : NAN;
}

/* With departures, allocation is a mean over time, which is what Poisson arrivals see. */
static double figure_of(const struct experiment *experiment, const struct tally *tally, enum figure figure)
{
    double capacity = experiment->workload->capacity;
    const double figures[FIGURE_COUNT] = {
        [FIGURE_ALLOCATED] = experiment->departures ? percent(tally->allocated_summed, capacity * tally->pods)
                                                    : percent(tally->allocated, capacity),
        [FIGURE_TURNED_AWAY] = percent(tally->arrived - tally->admitted, tally->arrived),
        [FIGURE_MULTI_GPU] = percent(tally->multi_gpu_admitted, tally->multi_gpu_pods),
        [FIGURE_PODS] = tally->pods,
        [FIGURE_DROPPED] = tally->dropped_pods,
        [FIGURE_INVALID] = tally->invalid_pods,
    };
    return figures[figure];
}

/* Over the seeds that have the figure. Both are NAN where too few do. */
struct totals {
    double mean, deviation;
};

static struct totals summarise(const struct experiment *experiment, size_t policy, size_t load, enum figure figure)
{
    double count = 0, mean = 0, squares = 0;
    for (size_t seed = 0; seed < experiment->seed_count; seed++) {
        double value = figure_of(experiment, experiment_tally(experiment, policy, load, seed), figure);
        if (isnan(value))
            continue;
        double step = value - mean;
        mean += step / ++count;
        squares += step * (value - mean);
    }
    return (struct totals){count > 0 ? mean : NAN, count > 1 ? sqrt(squares / (count - 1)) : NAN};
}

static double capacity_in_units(const struct workload *workload)
{
    return (double)workload->capacity / (double)workload->amount_per_unit;
}

static void add_percent_cell(struct buffer *out, struct totals totals)
{
    if (isnan(totals.mean))
        buffer_printf(out, "%13s%7s", "-", "");
    else if (isnan(totals.deviation))
        buffer_printf(out, "%12.2f%%%7s", totals.mean, "");
    else
        buffer_printf(out, "%12.2f%% ±%-5.2f", totals.mean, totals.deviation);
}

static void add_table_row(const struct experiment *experiment, size_t policy, size_t load, struct buffer *out)
{
    buffer_printf(out, "%5g%%  %-8s", experiment->loads[load], experiment->policies[policy]);
    for (enum figure figure = FIGURE_ALLOCATED; figure <= FIGURE_MULTI_GPU; figure++)
        add_percent_cell(out, summarise(experiment, policy, load, figure));
    buffer_printf(out, "%8.0f of %.0f", summarise(experiment, policy, load, FIGURE_DROPPED).mean,
                  summarise(experiment, policy, load, FIGURE_PODS).mean);
    double invalid = summarise(experiment, policy, load, FIGURE_INVALID).mean;
    if (invalid > 0)
        buffer_printf(out, " (%.0f invalid)", ceil(invalid));
    buffer_add_text(out, "\n");
}

void report_table(const struct experiment *experiment, struct buffer *out)
{
    const struct workload *workload = experiment->workload;
    buffer_printf(out, "%s: %zu nodes, %" PRId64 " cards. Load and allocation are shares of %.0f %s.\n", workload->name,
                  workload->node_count, workload->cards, capacity_in_units(workload), workload->unit);
    buffer_add_text(out, experiment->departures ? "Pods come and go. " : "Pods arrive and never leave. ");
    if (experiment->seed_count > 1)
        buffer_printf(out, "Mean ± standard deviation over seeds %" PRIu64 " to %" PRIu64 ".\n", experiment->first_seed,
                      experiment->first_seed + experiment->seed_count - 1);
    else
        buffer_printf(out, "Seed %" PRIu64 ".\n", experiment->first_seed);
    buffer_printf(out, "\n%6s  %-8s%19s %19s %19s %14s\n", "load", "policy", "GPU allocated", "demand turned away",
                  "multi-GPU admitted", "pods dropped");
    for (size_t load = 0; load < experiment->load_count; load++) {
        buffer_add_text(out, load ? "\n" : "");
        for (size_t policy = 0; policy < experiment->policy_count; policy++)
            add_table_row(experiment, policy, load, out);
    }
}

static json_t *number_or_null(double number)
{
    return isnan(number) ? json_null() : json_real(number);
}

static json_t *result_object(const struct experiment *experiment, size_t policy, size_t load)
{
    json_t *result =
        json_pack("{s:s, s:f}", "policy", experiment->policies[policy], "loadPercent", experiment->loads[load]);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        struct totals totals = summarise(experiment, policy, load, figure);
        json_t *by_seed = json_array();
        for (size_t seed = 0; seed < experiment->seed_count; seed++)
            json_array_append_new(by_seed, number_or_null(figure_of(
                                               experiment, experiment_tally(experiment, policy, load, seed), figure)));
        json_object_set_new(result, figure_keys[figure],
                            json_pack("{s:o, s:o, s:o}", "mean", number_or_null(totals.mean), "deviation",
                                      number_or_null(totals.deviation), "bySeed", by_seed));
    }
    return result;
}

void report_json(const struct experiment *experiment, struct buffer *out)
{
    const struct workload *workload = experiment->workload;
    json_t *results = json_array();
    for (size_t load = 0; load < experiment->load_count; load++)
        for (size_t policy = 0; policy < experiment->policy_count; policy++)
            json_array_append_new(results, result_object(experiment, policy, load));
    json_auto_t *report = json_pack(
        "{s:o, s:I, s:I, s:f, s:s, s:b, s:I, s:I, s:o}", "workload", explain_string(workload->name), "nodes",
        (json_int_t)workload->node_count, "cards", (json_int_t)workload->cards, "capacity", capacity_in_units(workload),
        "unit", workload->unit, "departures", experiment->departures, "firstSeed", (json_int_t)experiment->first_seed,
        "seeds", (json_int_t)experiment->seed_count, "results", results);
    tree_write(report, out);
    buffer_add_text(out, "\n");
}
