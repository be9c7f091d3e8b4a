/* cli/simulate/run.h: one policy on one fresh copy of the cluster. Runs share nothing that changes. */
#pragma once
#include "cli/simulate/schedule.h"
#include "ledger/ledger.h"

/* Over the counted arrivals so far. Amounts are what pods asked for, in the workload's measure. */
struct tally {
    int64_t arrived, admitted;
    int64_t pods, dropped_pods, invalid_pods; /* the invalid are among the dropped */
    int64_t multi_gpu_pods, multi_gpu_admitted;
    int64_t allocated;       /* now, whether counted or not */
    double allocated_summed; /* as each arrival found it */
};

struct run {
    const struct workload *workload;
    bool rounds_up;
    struct ledger *ledger;
    struct decision decision;
    struct tally tally;
};

bool run_knows_policy(const char *name);

void run_start(struct run *run, const struct workload *workload, const char *policy);
void run_event(struct run *run, const struct event *event);
/* Whether such a pod could be placed now. Leaves the cluster as it was, but a policy that learns has seen it. */
bool run_fits(struct run *run, const struct shape *shape);
void run_end(struct run *run);
