/* Work is counted as calls of the policy, so this does not see a pass over the cluster that consults none. */
#include <stdio.h>

#include "tests/support/world.h"

enum {
    CANDIDATES = 10
};

static size_t devices_weighed;

static float counted_cost(const struct query *query, const struct node *node, const struct device *device,
                          struct amount amount)
{
    devices_weighed++;
    return policy_best_fit.device_cost(query, node, device, amount);
}

static void add_pods_without_gpus(struct ledger *ledger, int count)
{
    json_auto_t *tree = pod_with("web", "cpu: 0");
    for (int i = 0; i < count; i++) {
        json_object_set_new(json_object_get(tree, "metadata"), "uid", json_sprintf("web-%d", i));
        json_object_set_new(json_object_get(tree, "spec"), "nodeName", json_sprintf("n%d", i % 100));
        see_pod(ledger, tree);
    }
}

static size_t work_of_a_decision(int node_count, int other_pods)
{
    struct policy counting = policy_best_fit;
    counting.device_cost = counted_cost;
    struct ledger *ledger = ledger_create((struct ledger_settings){policy_copy(&counting), .hold_ms = HOLD_MS});
    for (int i = 0; i < node_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        /* No two are equal, so none can borrow another's cost. The last would be the best, were it offered. */
        add_managed_node(ledger, name, (int[]){30000 - i, 40000, 0});
    }
    add_pods_without_gpus(ledger, other_pods);

    json_auto_t *tree = pod_with("p", "gpupack.io/memory: 8Gi");
    AUTO_POD pod = {0};
    struct error err;
    assert_int_equal(pod_decode(tree, POD_FROM_FILE, &pod, &err), 0);
    uint32_t nodes[CANDIDATES];
    float costs[CANDIDATES];
    for (uint32_t i = 0; i < CANDIDATES; i++)
        nodes[i] = i;
    struct decision decision = {.count = CANDIDATES, .nodes = nodes, .costs = costs};
    devices_weighed = 0;
    ledger_decide(ledger, &pod, &decision, 0, &(struct error){0});
    assert_int_equal(decision.best, CANDIDATES - 1);
    assert_true(devices_weighed >= CANDIDATES);
    ledger_destroy(ledger);
    return devices_weighed;
}

TEST(ten_candidates_take_the_same_work_among_100_nodes_or_5000)
{
    assert_int_equal(work_of_a_decision(100, 0), work_of_a_decision(5000, 0));
}

TEST(pods_without_gpus_add_no_work)
{
    assert_int_equal(work_of_a_decision(100, 0), work_of_a_decision(100, 140000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_candidates_take_the_same_work_among_100_nodes_or_5000),
        cmocka_unit_test(pods_without_gpus_add_no_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
