#include "api/node/node.h"
#include "api/node/report.h"
#include "base/json/tree.h"
#include "ledger/backstop.h"
#include "ledger/departures.h"
#include "tests/support/world.h"

enum {
    GIB = 1024,
    OVERUSE_MS = 30000,
    TICK_MS = 250,
    MOST_PODS = 4,
    HOUR_MS = 3600 * 1000,
};

struct sharer {
    int booked_mib, used_mib;
};

/* One card of 16 GiB, whose pods are named "a" and on. */
struct world {
    struct ledger *ledger;
    struct sharer pods[MOST_PODS];
    int64_t now_ms, answer_lag_ms, answer_due_ms;
    char request[24], measured[24];
    int requests;
};

static void report(const struct world *world)
{
    json_t *usage = json_object();
    for (int i = 0; i < MOST_PODS; i++)
        json_object_set_new(usage, (char[]){'a' + i, 0}, json_pack("{s:i}", "GPU-0", world->pods[i].used_mib));
    json_auto_t *document =
        json_pack("{s:i, s:[], s:o, s:s}", "version", 1, "pods", "usage", usage, "measured", world->measured);
    json_auto_t *node = yaml_of("{metadata: {labels: {gpupack.io/managed: 'true'}, annotations: {gpupack.io/inventory: "
                                "'{\"version\": 1, \"gpus\": [{\"uuid\": \"GPU-0\", \"memoryMiB\": 16384}]}'}}}");
    json_object_set_new(tree_get(node, "metadata", "annotations"), REPORT_ANNOTATION, tree_as_string(document));
    ledger_node_seen(world->ledger, "node", node_decode(node));
}

static struct ledger *start(struct world *world)
{
    world->ledger = ledger_create((struct ledger_settings){policy_create(DEFAULT_POLICY), .overuse_ms = OVERUSE_MS});
    report(world);
    for (int i = 0; i < MOST_PODS && world->pods[i].booked_mib; i++) {
        json_auto_t *limits = json_sprintf("gpupack.io/memory: %dMi", world->pods[i].booked_mib);
        json_auto_t *pod = pod_with((char[]){'a' + i, 0}, json_string_value(limits));
        assert_string_equal(filter(world->ledger, pod, 0), "node");
        assert_int_equal(begin_bind(world->ledger, pod, "node", &(struct ticket){0}), BIND_BEGUN);
        see_pod(world->ledger, pod);
    }
    return world->ledger;
}

/* Plays the controllers and the agent, until a pod is to be evicted. Gives its name, or "". */
static const char *run(struct world *world, int64_t duration_ms)
{
    static struct backstop_task task;
    for (int64_t until_ms = world->now_ms + duration_ms; world->now_ms < until_ms; world->now_ms += TICK_MS) {
        if (world->now_ms >= world->answer_due_ms && strcmp(world->measured, world->request) != 0) {
            memcpy(world->measured, world->request, sizeof world->request);
            report(world);
        }
        while (overuse_take(world->ledger, world->now_ms, &(struct overuse){0}))
            continue;
        backstop_take_task(world->ledger, world->now_ms, &task);
        if (task.action == BACKSTOP_MEASURE) {
            memcpy(world->request, task.request, sizeof world->request);
            world->answer_due_ms = world->now_ms + world->answer_lag_ms;
            world->requests++;
        }
        if (task.action == BACKSTOP_EVICT && backstop_confirm(world->ledger, task.culprit.pod.uid, world->now_ms))
            return task.culprit.pod.name;
    }
    return "";
}

static const struct card_case {
    const char *name, *evicted;
    struct sharer pods[MOST_PODS];
} cards[] = {
    {"it has a neighbour's room", "b", {{8 * GIB, 2 * GIB}, {8 * GIB, 12 * GIB}}},
    {"the neighbour has not started", "a", {{8 * GIB, 12 * GIB}, {8 * GIB, 0}}},
    {"it is alone", "", {{2 * GIB, 16 * GIB}}},
    {"it has only room that nobody booked", "", {{4 * GIB, 12 * GIB}, {4 * GIB, GIB}}},
    {"it is over by a context", "", {{8 * GIB, 9 * GIB}, {8 * GIB, GIB}}},
    {"it is over by more", "a", {{8 * GIB, 9 * GIB + 1}, {8 * GIB, GIB}}},
    {"every neighbour has all that it booked", "", {{4 * GIB, 10 * GIB}, {4 * GIB, 6 * GIB}}},
    {"only two together harm the third", "b", {{2 * GIB, 6 * GIB}, {2 * GIB, 7 * GIB}, {7 * GIB, GIB}}},
    {"each of two harms the third", "b", {{2 * GIB, 5 * GIB}, {2 * GIB, 7 * GIB}, {12 * GIB, GIB}}},
};

static void test_card(void **state)
{
    const struct card_case *row = *state;
    struct world world = {0};
    memcpy(world.pods, row->pods, sizeof world.pods);
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, OVERUSE_MS), "");
    assert_string_equal(run(&world, 5000), row->evicted);
    assert_int_equal(world.requests > 0, *row->evicted != 0);
}

#define GREEDY_AND_MODEST .pods = {{8 * GIB, 12 * GIB}, {8 * GIB, GIB}}

TEST(an_agent_that_is_silent_or_late_is_no_witness_and_is_asked_seldom)
{
    const int64_t lags_ms[] = {15000, 2 * HOUR_MS};
    for (size_t i = 0; i < ARRAY_LEN(lags_ms); i++) {
        struct world world = {GREEDY_AND_MODEST, .answer_lag_ms = lags_ms[i]};
        AUTO_LEDGER ledger = start(&world);
        assert_string_equal(run(&world, HOUR_MS), "");
        assert_in_range(world.requests, 1, 20);
    }
}

TEST(a_pod_that_gives_the_memory_back_in_time_stays_though_no_report_said_so)
{
    struct world world = {GREEDY_AND_MODEST};
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, OVERUSE_MS), "");
    world.pods[0].used_mib = 8 * GIB;
    assert_string_equal(run(&world, HOUR_MS), "");
}

TEST(a_larger_overuser_that_comes_later_goes_in_place_of_the_first)
{
    struct world world = {.pods = {{GIB, 2200}, {8 * GIB, 8000}, {7 * GIB, 100}}};
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, OVERUSE_MS / 2), "");
    world.pods[1].used_mib = 14000;
    assert_string_equal(run(&world, OVERUSE_MS), "");
    assert_string_equal(run(&world, 10000), "b");
    ledger_pod_gone(ledger, "b");
    assert_string_equal(run(&world, HOUR_MS), "");
}

TEST(two_overusers_do_not_escape_by_taking_turns_at_being_the_larger)
{
    struct world world = {.pods = {{2 * GIB, 5 * GIB}, {2 * GIB, 6 * GIB}, {12 * GIB, GIB}}};
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, OVERUSE_MS - 5000), "");
    world.pods[0].used_mib = 7 * GIB;
    assert_string_equal(run(&world, 10000), "a");
}

TEST(the_clock_starts_again_after_a_pause_in_the_overuse)
{
    struct world world = {GREEDY_AND_MODEST};
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, OVERUSE_MS / 2), "");
    world.pods[0].used_mib = 8 * GIB;
    assert_string_equal(run(&world, 3000), "");
    world.pods[0].used_mib = 12 * GIB;
    report(&world);
    assert_string_equal(run(&world, OVERUSE_MS), "");
    assert_string_equal(run(&world, 10000), "a");
}

TEST(a_neighbour_that_goes_at_the_last_moment_calls_it_off)
{
    struct world world = {GREEDY_AND_MODEST};
    AUTO_LEDGER ledger = start(&world);
    assert_string_equal(run(&world, HOUR_MS), "a");
    assert_false(backstop_confirm(ledger, "a", world.now_ms + 15000));
    ledger_pod_gone(ledger, "b");
    assert_false(backstop_confirm(ledger, "a", world.now_ms));
}

TEST(a_small_overuser_does_not_pay_for_a_large_one_that_is_protected)
{
    struct world world = {.pods = {{2 * GIB, 10 * GIB}, {2 * GIB, 4 * GIB}, {8 * GIB, GIB}}};
    AUTO_LEDGER ledger = start(&world);
    for (int round = 0; round < 10; round++) {
        assert_string_equal(run(&world, HOUR_MS), "a");
        departure_refused(ledger, "a", world.now_ms);
        assert_int_equal(backstop_is_first_refusal(ledger, "a"), round == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_agent_that_is_silent_or_late_is_no_witness_and_is_asked_seldom),
        cmocka_unit_test(a_pod_that_gives_the_memory_back_in_time_stays_though_no_report_said_so),
        cmocka_unit_test(a_larger_overuser_that_comes_later_goes_in_place_of_the_first),
        cmocka_unit_test(two_overusers_do_not_escape_by_taking_turns_at_being_the_larger),
        cmocka_unit_test(the_clock_starts_again_after_a_pause_in_the_overuse),
        cmocka_unit_test(a_neighbour_that_goes_at_the_last_moment_calls_it_off),
        cmocka_unit_test(a_small_overuser_does_not_pay_for_a_large_one_that_is_protected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(cards, test_card);
}
