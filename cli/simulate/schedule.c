#include "cli/simulate/schedule.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ARRIVALS = 5000000,
    WARM_UP_LIFETIMES = 2,
    COUNTED_LIFETIMES = 5,
    LEAST_COUNTED_ARRIVALS = 10000, /* so that a small cluster's figures are not mostly noise */
};

/* Of a lifetime's logarithm. The longest tenth of the pods then has 39% of the running time. */
static const double lifetime_sigma = 1;

struct random {
    uint64_t seed, draws;
};

/* Above 0 and below 1. */
static double uniform(struct random *random)
{
    random->draws++;
    return ((double)(key_of_bytes(random, sizeof *random) >> 12) + 0.5) * 0x1p-52;
}

static size_t below(struct random *random, size_t limit)
{
    return (size_t)(uniform(random) * (double)limit);
}

/* With a mean of 1. */
static double lifetime(struct random *random)
{
    double radius = sqrt(-2 * log(uniform(random))), normal = radius * cos(2 * M_PI * uniform(random));
    return exp(lifetime_sigma * (normal - lifetime_sigma / 2));
}

/* What is left for a pod that is found running: long lives are the likelier to be found, at any point of them. */
static double remaining_lifetime(struct random *random)
{
    double whole = lifetime(random) * exp(lifetime_sigma * lifetime_sigma);
    return whole * uniform(random);
}

int64_t schedule_demand(const struct workload *workload, double load_percent)
{
    return (int64_t)ceil((double)workload->capacity * load_percent / 100);
}

struct schedule schedule_filling(const struct workload *workload, double load_percent, uint64_t seed)
{
    struct random random = {.seed = seed};
    struct schedule schedule = {0};
    size_t undealt = workload->pod_count;
    uint32_t *deck = memcpy(new_array(undealt, sizeof *deck), workload->pods, undealt * sizeof *deck);
    for (int64_t demand_left = schedule_demand(workload, load_percent); demand_left > 0;) {
        size_t at = below(&random, undealt ? undealt : workload->pod_count);
        struct event event = {.pod = schedule.count, .shape = (undealt ? deck : workload->pods)[at], .counted = true};
        if (undealt)
            deck[at] = deck[--undealt];
        *APPEND(schedule.events, schedule.count) = event;
        demand_left -= workload->shapes[event.shape].amount;
    }
    free(deck);
    return schedule;
}

static double pods_at_load(const struct workload *workload, double load_percent)
{
    return (double)workload->capacity * load_percent / 100 / workload_mean_demand(workload);
}

static int by_time(const void *first, const void *second)
{
    const struct event *a = first, *b = second;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->leaves != b->leaves ? a->leaves - b->leaves : (a->pod > b->pod) - (a->pod < b->pod);
}

/* The pods that would be running all arrive at time 0, so the warm-up has only to forget how they were placed. */
struct schedule schedule_with_departures(const struct workload *workload, double load_percent, uint64_t seed)
{
    struct random random = {.seed = seed};
    struct schedule schedule = {0};
    double rate = pods_at_load(workload, load_percent), now = 0;
    double end = WARM_UP_LIFETIMES + MAX(COUNTED_LIFETIMES, LEAST_COUNTED_ARRIVALS / rate);
    for (uint32_t pod = 0; !pod || now < end; pod++) {
        struct event event = {now, pod, workload->pods[below(&random, workload->pod_count)],
                              .counted = now >= WARM_UP_LIFETIMES};
        *APPEND(schedule.events, schedule.count) = event;
        event.time += now > 0 ? lifetime(&random) : remaining_lifetime(&random);
        event.leaves = true;
        if (event.time < end)
            *APPEND(schedule.events, schedule.count) = event;
        if (pod + 1 >= rate)
            now -= log(uniform(&random)) / rate;
    }
    qsort(schedule.events, schedule.count, sizeof *schedule.events, by_time);
    return schedule;
}

int schedule_check(const struct workload *workload, double load_percent, bool departures, struct error *err)
{
    double arrivals =
        pods_at_load(workload, load_percent) * (departures ? 1 + WARM_UP_LIFETIMES + COUNTED_LIFETIMES : 1);
    if (arrivals > MAX_ARRIVALS)
        return error_set(err, "a load of %g%% takes about %.0f pods a run, and the limit is %d; lower --size or --load",
                         load_percent, arrivals, MAX_ARRIVALS);
    return 0;
}
