/* Runs STEPS random steps, in episodes that each start afresh from their own seed, beginning with SEED.
 * TRACE=UID prints that pod's entry after each step. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/simulation/simulation.h"

enum {
    DEFAULT_STEPS = 100000,
    EPISODE_STEPS = 2000,
    STEPS_BETWEEN_QUIET = 500,
    ROUNDS_OF_WAITING = 6,
    MOST_STEPS_TO_QUIET = 20000,
};

#define STEP(function, ...)                                                                                            \
    {                                                                                                                  \
#function, function, __VA_ARGS__                                                                               \
    }
static const struct step {
    const char *name;
    bool (*take)(struct simulation *sim);
    size_t weight;
    bool calms; /* it finishes something, and starts nothing that would go on for ever */
} steps[] = {
    STEP(create_pod, 30, false),
    STEP(create_burst, 6, false),
    STEP(delete_pod, 150, false),
    STEP(terminate_pod, 4, false),
    STEP(bind_by_another, 4, false),
    STEP(change_node, 6, false),
    STEP(filter_pod, 200, false),
    STEP(pass_time, 15, false),
    STEP(cut_watch, 4, false),
    STEP(restart_replica, 1, false),
    STEP(fail_over, 1, false),
    STEP(inform_scheduler, 260, true),
    STEP(bind_pod, 130, true),
    STEP(advance_call, 260, true),
    STEP(deliver_binding, 120, true),
    STEP(start_settling, 10, true),
    STEP(deliver_pod_event, 400, true),
    STEP(deliver_node_event, 50, true),
    STEP(relist, 10, true),
    STEP(plan_ahead, 30, true),
    STEP(write_nomination, 20, true),
    STEP(wake_pod, 40, true),
    STEP(preempt, 40, false),
    STEP(write_reservation, 40, true),
    STEP(review_reservation, 40, true),
    STEP(finish_terminating, 6, true),
    STEP(fence_pod, 200, true),
};

static long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

static void trace(struct simulation *sim, const struct step *step, const char *uid)
{
    const struct entry *entry = ledger_find(sim->holder->ledger, uid);
    if (!entry)
        return;
    const json_t *pod = json_object_get(sim->pods.items, entry->name);
    printf(
        "%ld %-18s\tterm %d, state %d, version %s, nomination %d, queued %d; stored version %s, node '%s', parked %d\n",
        sim->step, step->name, (int)sim->term, entry->state, entry->version ?: "", entry->nomination,
        entry->queue != NULL, version_of(pod), node_of(pod), json_object_get(sim->scheduler.parked, uid) != NULL);
}

static bool take(struct simulation *sim, const struct step *step)
{
    if (!step->take(sim))
        return false;
    const char *traced = getenv("TRACE");
    if (traced)
        trace(sim, step, traced);
    check_step(sim);
    sim->step++;
    return true;
}

static void drain(struct simulation *sim)
{
    long limit = sim->step + MOST_STEPS_TO_QUIET;
    for (long before = -1; before != sim->step;) {
        before = sim->step;
        for (size_t i = 0; i < ARRAY_LEN(steps); i++)
            if (steps[i].calms)
                take(sim, &steps[i]);
        EXPECT(sim, sim->step < limit, "the work never ends");
    }
}

static void come_to_rest(struct simulation *sim)
{
    sim->calm = true;
    drain(sim);
    /* Holds end, then a reservation's room is seen to be free, and then that lapses unused. */
    for (int i = 0; i < ROUNDS_OF_WAITING; i++) {
        pass_time(sim);
        drain(sim);
    }
    check_quiet(sim);
    sim->calm = false;
}

/* Each stretch slows some kinds of step and hurries others, which reaches states that an even mix would not. */
static void run_stretch(struct simulation *sim)
{
    static const size_t paces[] = {1, 4, 4, 4, 4, 16};
    size_t bounds[ARRAY_LEN(steps)], total = 0;
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        bounds[i] = total += steps[i].weight * paces[random_below(sim, ARRAY_LEN(paces))];
    for (long end = sim->step + STEPS_BETWEEN_QUIET; sim->step < end;) {
        size_t draw = random_below(sim, total), chosen = 0;
        while (chosen + 1 < ARRAY_LEN(steps) && bounds[chosen] <= draw)
            chosen++;
        take(sim, &steps[chosen]);
    }
}

static void set_up(struct simulation *sim, long seed)
{
    struct replica *replicas = sim->replicas;
    *sim = (struct simulation){
        .seed = seed,
        .pods = {json_object(), {&replicas[0].pods, &replicas[1].pods, &sim->scheduler.feed}},
        .nodes = {json_object(), {&replicas[0].nodes, &replicas[1].nodes}},
        .scheduler = {{.events = json_array()}, json_object(), json_object(), json_array()},
    };
    uint64_t mixed = key_of_bytes(&seed, sizeof seed);
    memcpy(sim->random, &mixed, sizeof sim->random);
    for (size_t i = 0; i < ARRAY_LEN(sim->replicas); i++)
        replica_start(sim, &replicas[i]);
    create_nodes(sim);
    begin_term(sim, replicas);
}

/* At rest, so nothing is in flight. */
static void tear_down(struct simulation *sim)
{
    for (size_t i = 0; i < ARRAY_LEN(sim->replicas); i++)
        replica_stop(sim, &sim->replicas[i]);
    json_t *trees[] = {sim->pods.items,     sim->nodes.items,      sim->scheduler.feed.events,
                       sim->scheduler.pods, sim->scheduler.parked, sim->scheduler.chosen};
    for (size_t i = 0; i < ARRAY_LEN(trees); i++)
        json_decref(trees[i]);
}

TEST(no_interleaving_overbooks_leaks_or_strands_a_pod)
{
    long taken = 0, pods = 0, landed = 0, evicted = 0, terms = 0, wanted = setting("STEPS", DEFAULT_STEPS);
    for (long seed = setting("SEED", 1); taken < wanted; seed++) {
        struct simulation sim;
        set_up(&sim, seed);
        for (int i = 0; i < EPISODE_STEPS / STEPS_BETWEEN_QUIET; i++) {
            run_stretch(&sim);
            come_to_rest(&sim);
        }
        taken += sim.step;
        pods += sim.uids;
        landed += sim.landed;
        evicted += sim.evicted;
        terms += (long)sim.term;
        tear_down(&sim);
    }
    printf("%ld steps, %ld pods, %ld Bindings landed, %ld evictions, %ld terms\n", taken, pods, landed, evicted, terms);
    assert_true(landed > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_interleaving_overbooks_leaks_or_strands_a_pod)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
