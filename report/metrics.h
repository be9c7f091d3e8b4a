/* report/metrics.h: what gpupack counts as it works, and /metrics in Prometheus's text format. */
#pragma once
#include <stdatomic.h>

#include "base/buffer.h"
#include "ledger/planning.h"

enum {
    VERB_COUNT = 4,
    LATENCY_BUCKETS = 15,
};

struct histogram {
    _Atomic uint64_t counts[LATENCY_BUCKETS + 1]; /* not cumulative; the last has no bound */
    _Atomic uint64_t total_ns;
};

/* Starts as zeroes, and needs no lock. */
struct counters {
    struct histogram verbs[VERB_COUNT];
    _Atomic uint64_t bind_failures, evictions;
};

/* Does nothing for a path that is no verb of the extender protocol. */
void counters_time_verb(struct counters *counters, const char *path, int64_t elapsed_ns);

struct summary;
void metrics_write(const struct summary *summary, const struct counters *counters, struct plan_counts nominations,
                   struct buffer *out);
