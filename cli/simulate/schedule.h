/* cli/simulate/schedule.h: who arrives and leaves, in order. It follows from the seed, never from the policy. */
#pragma once
#include "cli/simulate/workload.h"

struct event {
    double time; /* in mean lifetimes; 0 without departures */
    uint32_t pod, shape;
    bool leaves;
    bool counted; /* false during the warm-up */
};

struct schedule {
    size_t count;
    struct event *events; /* the caller frees it */
};

/* The least GPU demand that is this percentage of the capacity. */
int64_t schedule_demand(const struct workload *workload, double load_percent);

/* The mix in random order and then random draws from it, until the demand has reached the load. Nobody leaves. */
struct schedule schedule_filling(const struct workload *workload, double load_percent, uint64_t seed);
/* Poisson arrivals with log-normal lifetimes, which would keep this load running if all were admitted. */
struct schedule schedule_with_departures(const struct workload *workload, double load_percent, uint64_t seed);

/* Fails if such a schedule would be too long. */
int schedule_check(const struct workload *workload, double load_percent, bool departures, struct error *err);
