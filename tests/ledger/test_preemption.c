#include <stdio.h>
#include <stdlib.h>

#include "api/kube/budget.h"
#include "api/node/node.h"
#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "ledger/budgets.h"
#include "ledger/preemptors.h"
#include "ledger/reservations.h"
#include "ledger/waking.h"
#include "tests/support/world.h"

#define ALL "gpupack.io/memory: 16Gi"

enum {
    SETTLED_MS = 200
};

static json_t *running(const char *name, const char *node, int card, int gib, int priority, const char *labels)
{
    return yaml_of("{metadata: {name: %s, uid: %s, labels: {%s}, annotations: {gpupack.io/allocation: '{\"version\": 1,"
                   " \"containers\": [{\"name\": \"main\", \"devices\": [{\"uuid\": \"GPU-%s-%d\", \"memoryMiB\": %d,"
                   " \"compute\": 0}]}]}'}}, spec: {nodeName: %s, priority: %d, containers: [{name: main, resources:"
                   " {limits: {gpupack.io/memory: %dGi}}}]}, status: {conditions: [{type: Ready, status: 'True'}]}}",
                   name, name, labels, node, card, gib * 1024, node, priority, gib);
}

static void run(struct ledger *ledger, const char *name, const char *node, int card, int gib, int priority,
                const char *labels)
{
    json_auto_t *pod = running(name, node, card, gib, priority, labels);
    see_pod(ledger, pod);
}

/* Of priority 10, and marked as the scheduler leaves a pod that it could not place. */
static json_t *urgent(const char *limits)
{
    json_t *pod = pod_with("urgent", limits);
    json_object_set_new(tree_get(pod, "spec"), "priority", json_integer(10));
    json_object_set_new(pod, "status", yaml_of("{conditions: [{type: PodScheduled, reason: Unschedulable}]}"));
    return pod;
}

static void protect(struct ledger *ledger, int allowed)
{
    json_auto_t *budget = yaml_of("{metadata: {namespace: default, uid: budget}, spec: {selector: {matchLabels:"
                                  " {kept: 'yes'}}}, status: {disruptionsAllowed: %d}}",
                                  allowed);
    budgets_seen(ledger, budget_decode(budget));
}

/* Card 0 of node "a" is full, and the urgent pod has been refused it at time 0. */
static struct ledger *refused(const char *labels)
{
    struct ledger *ledger = new_ledger();
    budgets_listed(ledger);
    add_managed_node(ledger, "a", (int[]){16384, 0});
    run(ledger, "low", "a", 0, 16, 1, labels);
    json_auto_t *pod = urgent(ALL);
    see_pod(ledger, pod);
    assert_string_equal(filter(ledger, pod, 0), "");
    return ledger;
}

static enum search_result search_at(struct ledger *ledger, int64_t now_ms, struct preemption *out)
{
    struct search search;
    if (!search_take(ledger, now_ms, &search))
        return SEARCH_NOTHING_TO_DO;
    while (search_advance(ledger, &search, now_ms))
        continue;
    return search_end(ledger, &search, now_ms, out);
}

TEST(refusals_that_keep_coming_do_not_put_the_search_off)
{
    AUTO_LEDGER ledger = refused("");
    json_auto_t *pod = urgent(ALL);
    for (int64_t now_ms = 10; now_ms <= SETTLED_MS; now_ms += 10)
        filter(ledger, pod, now_ms);
    struct preemption preemption = {0};
    assert_int_equal(search_at(ledger, SETTLED_MS, &preemption), SEARCH_RESERVED);
    assert_int_equal(preemption.victims.count, 1);
    free(preemption.victims.each);
}

TEST(an_old_offer_is_renewed_before_anyone_is_evicted)
{
    AUTO_LEDGER ledger = refused("kept: 'yes'");
    struct preemption preemption;
    protect(ledger, 0);
    assert_int_equal(search_at(ledger, SETTLED_MS, &preemption), SEARCH_BLOCKED);
    assert_false(search_take(ledger, 50000, &(struct search){0}));
    protect(ledger, 1);
    assert_int_equal(search_at(ledger, 60000, &preemption), SEARCH_ASK_AGAIN);
}

TEST(a_node_that_takes_the_index_of_an_offered_one_was_not_offered)
{
    AUTO_LEDGER ledger = refused("");
    ledger_pod_gone(ledger, "low");
    ledger_node_gone(ledger, "a");
    add_managed_node(ledger, "b", (int[]){16384, 0});
    assert_int_equal(ledger->cluster.node_count, 1);
    run(ledger, "other", "b", 0, 16, 1, "");
    assert_int_equal(search_at(ledger, SETTLED_MS, &(struct preemption){0}), SEARCH_ASK_AGAIN);
}

TEST(a_full_node_that_shows_up_just_after_the_offer_wakes_the_pod)
{
    AUTO_LEDGER ledger = refused("kept: 'yes'");
    protect(ledger, 0);
    run(ledger, "other", "b", 0, 16, 1, "");
    add_managed_node(ledger, "b", (int[]){16384, 0});
    struct pod_ref woken;
    assert_int_equal(waking_recheck(ledger, 1, &woken), RECHECK_WAKE);
    assert_string_equal(woken.uid, "urgent");
}

TEST(a_reserved_node_that_goes_is_forgotten_once)
{
    AUTO_LEDGER ledger = refused("");
    struct preemption preemption = {0};
    assert_int_equal(search_at(ledger, SETTLED_MS, &preemption), SEARCH_RESERVED);
    free(preemption.victims.each);
    ledger_pod_gone(ledger, "low");
    ledger_node_gone(ledger, "a");
    json_auto_t *pod = urgent(ALL);
    assert_string_equal(filter(ledger, pod, SETTLED_MS), "");
    ledger_expire(ledger, SETTLED_MS);
    add_managed_node(ledger, "b", (int[]){16384, 0});
    add_managed_node(ledger, "c", (int[]){8192, 0});
    assert_int_equal(free_mib(ledger, "b", 0), 16384);
    assert_int_equal(free_mib(ledger, "c", 0), 8192);
}

TEST(a_free_reservation_lapses_soon_only_if_its_node_has_changed)
{
    for (int changed = 0; changed < 2; changed++) {
        AUTO_LEDGER ledger = refused("");
        json_auto_t *pod = urgent(ALL);
        json_object_set_new(tree_get(pod, "metadata"), "annotations", json_pack("{s:s}", ANNOTATION_RESERVED, "a"));
        see_pod(ledger, pod);
        struct pod_ref ref;
        reservation_review(ledger, 1, &ref);
        ledger_pod_gone(ledger, "low");
        add_node(ledger, "a", changed ? "gpupack.io/managed: 'true', pool: b" : "gpupack.io/managed: 'true'",
                 "{uuid: GPU-a-0, model: Tesla-T4, memoryMiB: 16384}", "cpu: 16, memory: 64Gi");
        for (int64_t now_ms = 1000; now_ms <= 12000; now_ms += 1000)
            reservation_review(ledger, now_ms, &ref);
        assert_int_equal(free_mib(ledger, "a", 0), changed ? 16384 : 0);
    }
}

TEST(room_that_comes_before_the_eviction_calls_it_off)
{
    for (int frees_room = 0; frees_room <= 1; frees_room++) {
        AUTO_LEDGER ledger = refused("");
        add_managed_node(ledger, "b", (int[]){16384, 0});
        run(ledger, "top", "b", 0, 16, 20, "");
        json_auto_t *pod = urgent(ALL);
        filter(ledger, pod, 0);
        struct preemption preemption = {0};
        assert_int_equal(search_at(ledger, SETTLED_MS, &preemption), SEARCH_RESERVED);
        if (frees_room)
            ledger_pod_gone(ledger, "top");
        struct evidence evidence = {.node = node_named(ledger, "a")->inventory};
        assert_int_equal(preemption_confirm(ledger, &preemption, evidence, SETTLED_MS), !frees_room);
        free(preemption.victims.each);
    }
}

TEST(a_pod_that_never_finishes_terminating_is_not_waited_for_for_ever)
{
    AUTO_LEDGER ledger = refused("");
    json_auto_t *stuck = running("low", "a", 0, 16, 1, "");
    json_object_update_new(tree_get(stuck, "metadata"),
                           yaml_of("{deletionTimestamp: x, deletionGracePeriodSeconds: 30}"));
    see_pod(ledger, stuck);
    const int64_t times_ms[] = {1000, 90000, 92000};
    for (size_t i = 0; i < ARRAY_LEN(times_ms); i++) {
        AUTO_VICTIMS victims = {0};
        struct victim_query query = {entry_find(ledger, "urgent"), 0, .now_ms = times_ms[i]};
        assert_int_equal(victims_find(ledger, &query, &victims), i < 2);
    }
}

struct tenant_row {
    int card, gib, priority;
    bool kept;
};

static bool makes_room(const struct tenant_row *pods, int count, unsigned going, int gib)
{
    int used[3] = {0};
    for (int i = 0; i < count; i++)
        used[pods[i].card] += going >> i & 1 ? 0 : pods[i].gib;
    return MIN(used[0], MIN(used[1], used[2])) + gib <= 16;
}

static int kept_among(const struct tenant_row *pods, int count, unsigned going)
{
    int kept = 0;
    for (int i = 0; i < count; i++)
        kept += going >> i & 1 && pods[i].kept;
    return kept;
}

/* The lowest top priority of any set that makes room; INT64_MAX if none does. */
static int64_t least_by_trying_all(const struct tenant_row *pods, int count, int gib, int allowed)
{
    int64_t least = INT64_MAX;
    for (unsigned going = 0; going < 1U << count; going++) {
        int64_t top = INT64_MIN;
        for (int i = 0; i < count; i++)
            top = going >> i & 1 ? MAX(top, pods[i].priority) : top;
        if (top < 10 && kept_among(pods, count, going) <= allowed && makes_room(pods, count, going, gib))
            least = MIN(least, top);
    }
    return least;
}

TEST(victims_are_the_lowest_that_will_do_and_each_is_needed)
{
    unsigned short seed[3] = {1, 2, 3};
    int with_victims = 0;
    for (int round = 0; round < 1500; round++) {
        AUTO_LEDGER ledger = new_ledger();
        add_managed_node(ledger, "a", (int[]){16384, 16384, 16384, 0});
        int allowed = nrand48(seed) % 3, gib = 2 + nrand48(seed) % 15, used[3] = {0}, count = 0;
        protect(ledger, allowed);
        struct tenant_row pods[11];
        for (int tries = 0; tries < 40 && count < (int)ARRAY_LEN(pods); tries++) {
            struct tenant_row pod = {nrand48(seed) % 3, 2 + nrand48(seed) % 7, 4 * (nrand48(seed) % 5) - 4,
                                     nrand48(seed) % 2};
            if (used[pod.card] + pod.gib > 16)
                continue;
            used[pod.card] += pod.gib;
            run(ledger, (char[]){'p', 'a' + count, 0}, "a", pod.card, pod.gib, pod.priority,
                pod.kept ? "kept: 'yes'" : "");
            pods[count++] = pod;
        }
        char limits[64];
        snprintf(limits, sizeof limits, "gpupack.io/memory: %dGi", gib);
        json_auto_t *pod = urgent(limits);
        see_pod(ledger, pod);
        AUTO_VICTIMS victims = {0};
        bool found = victims_find(ledger, &(struct victim_query){.preemptor = entry_find(ledger, "urgent")}, &victims);
        int64_t least = least_by_trying_all(pods, count, gib, allowed);
        if ((found ? victims.loss.top_priority : INT64_MAX) != least)
            fail_msg("round %d: found %d with top %ld, and the least is %ld", round, found, victims.loss.top_priority,
                     least);
        unsigned going = 0;
        for (size_t i = 0; found && i < victims.loss.count; i++)
            going |= 1U << (victims.pods[i]->name[1] - 'a');
        assert_true(!found || (makes_room(pods, count, going, gib) && kept_among(pods, count, going) <= allowed));
        for (int i = 0; i < count; i++)
            assert_true(!(going >> i & 1) || !makes_room(pods, count, going & ~(1U << i), gib));
        with_victims += going != 0;
    }
    assert_true(with_victims > 500);
}

static const struct selector_case {
    const char *name, *selector;
    bool matches;
} selector_cases[] = {
    {"an empty selector takes every pod", "{}", true},
    {"a missing one takes none", "null", false},
    {"every label must match", "{matchLabels: {app: web, tier: back}}", false},
    {"In", "{matchExpressions: [{key: app, operator: In, values: [db, web]}]}", true},
    {"NotIn", "{matchExpressions: [{key: app, operator: NotIn, values: [web]}]}", false},
    {"NotIn without the label", "{matchExpressions: [{key: zone, operator: NotIn, values: [web]}]}", true},
    {"Exists", "{matchExpressions: [{key: tier, operator: Exists}]}", true},
    {"DoesNotExist", "{matchExpressions: [{key: tier, operator: DoesNotExist}]}", false},
};

static void test_selector(void **state)
{
    const struct selector_case *row = *state;
    json_auto_t *tree = yaml_of("{selector: %s, metadata: {labels: {app: web, tier: front}}}", row->selector);
    struct selector selector = selector_decode(tree_get(tree, "selector"));
    struct traits *traits = traits_decode(tree);
    assert_int_equal(selector_matches(&selector, traits), row->matches);
    selector_free(&selector);
    free(traits);
}

static const struct holder_case {
    const char *name, *allocatable, *limits, *node;
} holder_cases[] = {
    {"room for the pod and its holder", "memory: 1040Mi, pods: 2", ALL ", memory: 1Gi", "a"},
    {"no memory for the holder", "memory: 1039Mi, pods: 2", ALL ", memory: 1Gi", ""},
    {"no slot for the holder", "memory: 1040Mi, pods: 1", ALL ", memory: 1Gi", ""},
    {"a plugin pod needs no holder", "memory: 1Gi, pods: 1", "nvidia.com/gpu: 1, memory: 1Gi", "a"},
};

static void test_holder_room(void **state)
{
    const struct holder_case *row = *state;
    AUTO_LEDGER ledger = new_ledger();
    json_auto_t *node =
        yaml_of("{metadata: {annotations: {internal.gpupack.io/report: '{\"version\": 1, \"pods\": []}',"
                " gpupack.io/inventory: '{\"version\": 1, \"gpus\": [{\"uuid\": \"GPU-a\","
                " \"memoryMiB\": 16384}]}'}}, status: {allocatable: {nvidia.com/gpu: 1, %s}}}",
                row->allocatable);
    ledger_node_seen(ledger, "a", node_decode(node));
    json_auto_t *pod = pod_with("pod", row->limits);
    assert_string_equal(filter(ledger, pod, 0), row->node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refusals_that_keep_coming_do_not_put_the_search_off),
        cmocka_unit_test(an_old_offer_is_renewed_before_anyone_is_evicted),
        cmocka_unit_test(a_node_that_takes_the_index_of_an_offered_one_was_not_offered),
        cmocka_unit_test(a_full_node_that_shows_up_just_after_the_offer_wakes_the_pod),
        cmocka_unit_test(a_reserved_node_that_goes_is_forgotten_once),
        cmocka_unit_test(room_that_comes_before_the_eviction_calls_it_off),
        cmocka_unit_test(a_free_reservation_lapses_soon_only_if_its_node_has_changed),
        cmocka_unit_test(a_pod_that_never_finishes_terminating_is_not_waited_for_for_ever),
        cmocka_unit_test(victims_are_the_lowest_that_will_do_and_each_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(selector_cases, test_selector) +
           RUN_ROWS(holder_cases, test_holder_room);
}
