/* cli/simulate/experiment.h: every policy at every load for every seed, spread over the cores. */
#pragma once
#include "cli/simulate/run.h"

enum {
    MAX_POLICIES = 8,
    MAX_LOADS = 16,
    CURVE_STEPS = 260,
};

struct experiment {
    const struct workload *workload;
    bool departures;
    size_t policy_count, load_count, seed_count;
    const char *policies[MAX_POLICIES];
    double loads[MAX_LOADS]; /* in percent, rising */
    uint64_t first_seed;

    /* Filled in by experiment_run. */
    struct tally *tallies;
    int64_t *curves;
};

/* Shows progress on stderr if it takes long. */
void experiment_run(struct experiment *experiment);
void experiment_free(struct experiment *experiment);

static inline double experiment_top_load(const struct experiment *experiment)
{
    return experiment->loads[experiment->load_count - 1];
}

static inline struct tally *experiment_tally(const struct experiment *experiment, size_t policy, size_t load,
                                             size_t seed)
{
    return &experiment->tallies[(policy * experiment->load_count + load) * experiment->seed_count + seed];
}

/* Without departures: the amount allocated at CURVE_STEPS + 1 even loads, from 0 to the top one. */
static inline int64_t *experiment_curve(const struct experiment *experiment, size_t policy, size_t seed)
{
    return &experiment->curves[(policy * experiment->seed_count + seed) * (CURVE_STEPS + 1)];
}

static inline double experiment_curve_load(const struct experiment *experiment, size_t step)
{
    return step < CURVE_STEPS ? experiment_top_load(experiment) * (double)step / CURVE_STEPS
                              : experiment_top_load(experiment);
}
