#include "report/metrics.h"

#include <inttypes.h>

#include "report/summary.h"

static const char *const verb_names[VERB_COUNT] = {"filter", "prioritize", "bind", "preempt"};
static const int64_t bounds_micros[LATENCY_BUCKETS] = {100,   250,    500,    1000,   2500,    5000,    10000,  25000,
                                                       50000, 100000, 250000, 500000, 1000000, 2500000, 5000000};

void counters_time_verb(struct counters *counters, const char *path, int64_t elapsed_ns)
{
    for (size_t verb = 0; verb < VERB_COUNT && *path; verb++) {
        if (strcmp(path + 1, verb_names[verb]) != 0)
            continue;
        size_t bucket = 0;
        while (bucket < LATENCY_BUCKETS && elapsed_ns > bounds_micros[bucket] * 1000)
            bucket++;
        counters->verbs[verb].counts[bucket]++;
        counters->verbs[verb].total_ns += elapsed_ns;
        return;
    }
}

static void describe(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP gpupack_%s %s\n# TYPE gpupack_%s %s\n", name, help, name, type);
}

static void write_single(struct buffer *out, const char *name, const char *type, const char *help, int64_t value)
{
    describe(out, name, type, help);
    buffer_printf(out, "gpupack_%s %" PRId64 "\n", name, value);
}

/* The format has only these three escapes. */
static void write_labelled(struct buffer *out, const char *name, const char *label, const char *text, int64_t value)
{
    buffer_printf(out, "gpupack_%s{%s=\"", name, label);
    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            buffer_add_text(out, "\\");
        buffer_add(out, *text == '\n' ? "n" : text, 1);
    }
    buffer_printf(out, "\"} %" PRId64 "\n", value);
}

static void write_models(const struct summary *summary, struct buffer *out)
{
    static const struct {
        const char *name, *help;
        size_t offset;
        int64_t unit;
    } gauges[] = {
        {"gpus", "Physical cards.", offsetof(struct capacity, gpus), 1},
        {"unhealthy_gpus", "Cards whose health is bad.", offsetof(struct capacity, unhealthy_gpus), 1},
        {"borrowed_gpus", "Cards borrowed from the device plugin.", offsetof(struct capacity, borrowed_gpus), 1},
        {"capacity_memory_bytes", "Usable GPU memory.", offsetof(struct capacity, memory_mib), MIB},
        {"booked_memory_bytes", "GPU memory that pods have booked.", offsetof(struct capacity, booked_mib), MIB},
        {"free_memory_bytes", "GPU memory that pods could get now.", offsetof(struct capacity, free_mib), MIB},
        {"stranded_memory_bytes", "Unbooked GPU memory of schedulable nodes that pods could not use.",
         offsetof(struct capacity, stranded_mib), MIB},
    };
    for (size_t i = 0; i < ARRAY_LEN(gauges); i++) {
        describe(out, gauges[i].name, "gauge", gauges[i].help);
        for (size_t model = 0; model < MAX_MODELS; model++) {
            const struct capacity *capacity = &summary->models[model];
            json_int_t amount = *(const json_int_t *)((const char *)capacity + gauges[i].offset);
            if (capacity->gpus)
                write_labelled(out, gauges[i].name, "model", summary->model_names->names[model],
                               amount * gauges[i].unit);
        }
    }
}

static void write_verb(const char *verb, const struct histogram *histogram, struct buffer *out)
{
    static const char name[] = "gpupack_request_duration_seconds";
    uint64_t count = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++) {
        count += histogram->counts[i];
        buffer_printf(out, "%s_bucket{verb=\"%s\",le=\"%g\"} %" PRIu64 "\n", name, verb, bounds_micros[i] / 1e6, count);
    }
    count += histogram->counts[LATENCY_BUCKETS];
    buffer_printf(out, "%s_bucket{verb=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, verb, count);
    buffer_printf(out, "%s_sum{verb=\"%s\"} %.9f\n", name, verb, histogram->total_ns / 1e9);
    buffer_printf(out, "%s_count{verb=\"%s\"} %" PRIu64 "\n", name, verb, count);
}

void metrics_write(const struct summary *summary, const struct counters *counters, struct plan_counts nominations,
                   struct buffer *out)
{
    write_single(out, "leading", "gauge", "1 if this replica may bind pods.", summary->leading);
    write_single(out, "nodes", "gauge", "Nodes, with or without GPUs.", summary->nodes);
    write_models(summary, out);
    describe(out, "pods", "gauge", "GPU pods by state.");
    write_labelled(out, "pods", "state", "pending", summary->pending_pods);
    for (size_t state = 0; state < SHOWN_STATE_COUNT; state++)
        write_labelled(out, "pods", "state", shown_state_names[state], summary->pods[state]);
    write_single(out, "overusing_pods", "gauge", "Pods that use more GPU memory than they booked.",
                 summary->overusing_pods);
    describe(out, "request_duration_seconds", "histogram", "Time from a whole request to its reply being ready.");
    for (size_t verb = 0; verb < VERB_COUNT; verb++)
        write_verb(verb_names[verb], &counters->verbs[verb], out);
    write_single(out, "bind_failures_total", "counter", "Binds that were refused or did not land.",
                 counters->bind_failures);
    write_single(out, "evictions_total", "counter", "Pods that gpupack evicted for a more urgent one.",
                 counters->evictions);
    describe(out, "nominations_total", "counter", "Pods planned ahead, by whether the scheduler used the nomination.");
    write_labelled(out, "nominations_total", "outcome", "used", nominations.used);
    write_labelled(out, "nominations_total", "outcome", "late", nominations.late);
}
