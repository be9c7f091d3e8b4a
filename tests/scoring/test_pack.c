#include <stdio.h>

#include "base/json/tree.h"
#include "tests/support/world.h"

static int pods_made;

static json_t *next_pod(const char *limits)
{
    char uid[32];
    snprintf(uid, sizeof uid, "pod-%d", pods_made++);
    return pod_with(uid, limits);
}

/* Shows the policy pods that then vanish unplaced. */
static void teach(struct ledger *ledger, const char *limits, const char *annotations, int count)
{
    for (int i = 0; i < count; i++) {
        json_auto_t *pod = next_pod(limits);
        json_object_set_new(tree_get(pod, "metadata"), "annotations", yaml_of("{%s}", annotations));
        filter(ledger, pod, 0);
        ledger_pod_gone(ledger, tree_text(pod, "metadata", "uid"));
    }
}

static void put(struct ledger *ledger, const char *limits, const char *node)
{
    json_auto_t *pod = next_pod(limits);
    struct ticket ticket;
    see_pod(ledger, pod);
    assert_int_equal(begin_bind(ledger, pod, node, &ticket), 1);
    ledger_bind_in_memory(ledger, &ticket);
}

static const char *choice(struct ledger *ledger, const char *limits)
{
    json_auto_t *pod = next_pod(limits);
    const char *node = filter(ledger, pod, 0);
    ledger_pod_gone(ledger, tree_text(pod, "metadata", "uid"));
    return node;
}

static struct ledger *two_leftovers(void)
{
    struct ledger *ledger = new_ledger();
    add_managed_node(ledger, "has-45", (int[]){16000, 0});
    add_managed_node(ledger, "has-70", (int[]){16000, 0});
    add_managed_node(ledger, "empty", (int[]){16000, 16000, 16000, 16000, 16000, 16000, 16000, 16000, 0});
    put(ledger, "gpupack.io/compute: 55", "has-45");
    put(ledger, "gpupack.io/compute: 30", "has-70");
    return ledger;
}

TEST(with_no_history_it_takes_the_tightest_card)
{
    AUTO_LEDGER ledger = two_leftovers();
    assert_string_equal(choice(ledger, "gpupack.io/compute: 25"), "has-45");
}

TEST(it_keeps_the_leftover_that_the_workload_fills_and_follows_a_drift)
{
    AUTO_LEDGER ledger = two_leftovers();
    teach(ledger, "gpupack.io/compute: 45", "", 1000);
    assert_string_equal(choice(ledger, "gpupack.io/compute: 25"), "has-70");
    teach(ledger, "gpupack.io/compute: 70", "", 30000);
    assert_string_equal(choice(ledger, "gpupack.io/compute: 25"), "has-45");
}

TEST(it_pairs_pods_that_need_memory_with_pods_that_need_compute)
{
    static const char *const thinker = "gpupack.io/compute: 60, gpupack.io/memory: 4000Mi";
    static const char *const keeper = "gpupack.io/compute: 20, gpupack.io/memory: 11000Mi";
    AUTO_LEDGER ledger = new_ledger();
    add_managed_node(ledger, "a", (int[]){16000, 0});
    add_managed_node(ledger, "b", (int[]){16000, 0});
    put(ledger, thinker, "b");
    for (int i = 0; i < 200; i++)
        teach(ledger, i % 2 ? thinker : keeper, "", 1);
    assert_string_equal(choice(ledger, keeper), "b");
}

TEST(a_pod_without_gpus_leaves_the_cpu_that_free_gpus_need)
{
    AUTO_LEDGER ledger = new_ledger();
    add_node(ledger, "lean", "", NULL, "nvidia.com/gpu: 1, cpu: 10");
    add_node(ledger, "rich", "", NULL, "nvidia.com/gpu: 2, cpu: 64");
    teach(ledger, "nvidia.com/gpu: 1, cpu: 8", "", 300);
    assert_string_equal(choice(ledger, "cpu: 8"), "rich");
}

TEST(a_pod_that_takes_any_model_leaves_the_one_that_others_need)
{
    for (int wanted = 0; wanted < 2; wanted++) {
        AUTO_LEDGER ledger = new_ledger();
        add_node(ledger, "t4", "gpupack.io/managed: 'true'", "{uuid: GPU-a, model: T4, memoryMiB: 16000}", "");
        add_node(ledger, "l4", "gpupack.io/managed: 'true'", "{uuid: GPU-b, model: L4, memoryMiB: 16000}", "");
        teach(ledger, "gpupack.io/gpus: 1", wanted ? "gpupack.io/models: T4" : "gpupack.io/models: L4", 100);
        assert_string_equal(choice(ledger, "gpupack.io/gpus: 1"), wanted ? "l4" : "t4");
    }
}

TEST(it_takes_the_smallest_slice_that_serves)
{
    AUTO_LEDGER ledger = new_ledger();
    static const char *const profiles[] = {"3g.20gb", "1g.5gb", "2g.10gb"};
    for (size_t i = 0; i < ARRAY_LEN(profiles); i++) {
        char card[160];
        snprintf(card, sizeof card,
                 "{uuid: GPU-a, model: A100-40GB, memoryMiB: 40960, slices: [{uuid: MIG-a, profile: %s}]}",
                 profiles[i]);
        add_node(ledger, profiles[i], "gpupack.io/managed: 'true'", card, "");
    }
    for (int round = 0; round < 100; round++) {
        assert_string_equal(choice(ledger, "gpupack.io/memory: 2Gi"), "1g.5gb");
        assert_string_equal(choice(ledger, "gpupack.io/memory: 8Gi"), "2g.10gb");
    }
}

TEST(one_plugin_gpu_takes_a_replica_and_several_take_cards)
{
    AUTO_LEDGER ledger = new_ledger();
    add_node(ledger, "whole", "nvidia.com/gpu.count: '4', nvidia.com/gpu.replicas: '1'", NULL, "nvidia.com/gpu: 4");
    add_node(ledger, "shared",
             "nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '4', gpupack.io/allow-multiple-replicas: 'true'",
             NULL, "nvidia.com/gpu: 4");
    assert_string_equal(choice(ledger, "nvidia.com/gpu: 1"), "shared");
    assert_string_equal(choice(ledger, "nvidia.com/gpu: 2"), "whole");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_history_it_takes_the_tightest_card),
        cmocka_unit_test(it_keeps_the_leftover_that_the_workload_fills_and_follows_a_drift),
        cmocka_unit_test(it_pairs_pods_that_need_memory_with_pods_that_need_compute),
        cmocka_unit_test(a_pod_without_gpus_leaves_the_cpu_that_free_gpus_need),
        cmocka_unit_test(a_pod_that_takes_any_model_leaves_the_one_that_others_need),
        cmocka_unit_test(it_takes_the_smallest_slice_that_serves),
        cmocka_unit_test(one_plugin_gpu_takes_a_replica_and_several_take_cards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
