#include "cli/simulate/experiment.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    PROGRESS_STEPS = 100, /* in each job */
    QUIET_MS = 2000,
    TERMINAL_PERIOD_MS = 250,
    LOG_PERIOD_MS = 10000,
};

/* A job is one run. Without departures it passes through every load on its way to the top one. */
struct jobs {
    struct experiment *experiment;
    size_t count;
    atomic_size_t taken, steps_done;
    _Atomic int64_t report_ms;
    int64_t start_ms;
    bool terminal;
};

static void step_done(struct jobs *jobs)
{
    double done = (double)++jobs->steps_done / (double)(jobs->count * PROGRESS_STEPS);
    int64_t now_ms = clock_ms(), due_ms = jobs->report_ms;
    int64_t next_ms = now_ms + (jobs->terminal ? TERMINAL_PERIOD_MS : LOG_PERIOD_MS);
    if (now_ms >= due_ms && atomic_compare_exchange_strong(&jobs->report_ms, &due_ms, next_ms))
        fprintf(stderr, "simulating: %.0f%% of %zu runs, about %.0f s left%s", 100 * done, jobs->count,
                (double)(now_ms - jobs->start_ms) / 1000 * (1 - done) / done, jobs->terminal ? "\033[K\r" : "\n");
}

struct cursor {
    struct jobs *jobs;
    struct run run;
    struct schedule schedule;
    size_t next, steps_done;
};

/* Plays events until this much demand has arrived, or none is left. */
static void play_until(struct cursor *cursor, int64_t demand)
{
    while (cursor->next < cursor->schedule.count && cursor->run.tally.arrived < demand) {
        run_event(&cursor->run, &cursor->schedule.events[cursor->next++]);
        for (; cursor->steps_done < cursor->next * PROGRESS_STEPS / cursor->schedule.count; cursor->steps_done++)
            step_done(cursor->jobs);
    }
}

static void fill(struct cursor *cursor, size_t policy, size_t seed)
{
    const struct experiment *experiment = cursor->jobs->experiment;
    for (size_t step = 0, load = 0; step <= CURVE_STEPS; step++) {
        double percent = experiment_curve_load(experiment, step);
        for (; load < experiment->load_count && experiment->loads[load] <= percent; load++) {
            play_until(cursor, schedule_demand(experiment->workload, experiment->loads[load]));
            *experiment_tally(experiment, policy, load, seed) = cursor->run.tally;
        }
        play_until(cursor, schedule_demand(experiment->workload, percent));
        experiment_curve(experiment, policy, seed)[step] = cursor->run.tally.allocated;
    }
}

static void do_job(struct jobs *jobs, size_t job)
{
    const struct experiment *experiment = jobs->experiment;
    const struct workload *workload = experiment->workload;
    size_t policy = job % experiment->policy_count, round = job / experiment->policy_count;
    size_t seed = round % experiment->seed_count, load = round / experiment->seed_count;
    struct cursor cursor = {.jobs = jobs};
    run_start(&cursor.run, workload, experiment->policies[policy]);
    if (experiment->departures) {
        cursor.schedule = schedule_with_departures(workload, experiment->loads[load], experiment->first_seed + seed);
        play_until(&cursor, INT64_MAX);
        *experiment_tally(experiment, policy, load, seed) = cursor.run.tally;
    } else {
        cursor.schedule = schedule_filling(workload, experiment_top_load(experiment), experiment->first_seed + seed);
        fill(&cursor, policy, seed);
    }
    run_end(&cursor.run);
    free(cursor.schedule.events);
}

static void *work(void *context)
{
    struct jobs *jobs = context;
    for (size_t job; (job = jobs->taken++) < jobs->count;)
        do_job(jobs, job);
    return NULL;
}

static size_t core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void experiment_run(struct experiment *experiment)
{
    size_t pairs = experiment->policy_count * experiment->seed_count;
    experiment->tallies = new_array(pairs * experiment->load_count, sizeof *experiment->tallies);
    experiment->curves = new_array(pairs * (CURVE_STEPS + 1), sizeof *experiment->curves);
    int64_t start_ms = clock_ms();
    struct jobs jobs = {.experiment = experiment,
                        .count = pairs * (experiment->departures ? experiment->load_count : 1),
                        .report_ms = start_ms + QUIET_MS,
                        .start_ms = start_ms,
                        .terminal = isatty(STDERR_FILENO)};

    size_t thread_count = MIN(core_count(), jobs.count), started = 0;
    pthread_t *threads = new_array(thread_count, sizeof *threads);
    while (started + 1 < thread_count && pthread_create(&threads[started], NULL, work, &jobs) == 0)
        started++;
    work(&jobs);
    while (started)
        pthread_join(threads[--started], NULL);
    free(threads);
    if (jobs.terminal && jobs.report_ms != start_ms + QUIET_MS)
        fputs("\033[K", stderr);
}

void experiment_free(struct experiment *experiment)
{
    free(experiment->tallies);
    free(experiment->curves);
}
