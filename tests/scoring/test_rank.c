#include <stdio.h>
#include <stdlib.h>

#include "base/json/tree.h"
#include "tests/support/world.h"

enum {
    NODES = 40,
    PODS = 300
};

static unsigned short seed[3] = {4, 5, 6};

static int below(int limit)
{
    return nrand48(seed) % limit;
}

static void add_random_node(struct ledger *ledger, int number)
{
    char name[16];
    snprintf(name, sizeof name, "n%d", number);
    int mib = below(2) ? 16000 : 40960;
    if (below(4))
        add_managed_node(ledger, name, (int[]){mib, mib, below(2) ? mib : 0, mib, 0});
    else
        add_node(ledger, name, below(2) ? "nvidia.com/gpu.replicas: '4'" : "", NULL, "nvidia.com/gpu: 8, cpu: 16");
}

/* Half are of a few common shapes, and the rest so varied that they push one another out of the cache. */
static json_t *random_pod(const char *uid)
{
    char limits[128];
    int spread = below(2) ? 2 : 30;
    if (below(5))
        snprintf(limits, sizeof limits, "gpupack.io/memory: %dGi, gpupack.io/gpus: %d, cpu: %dm", 1 + below(spread),
                 1 + !below(8), 100 * below(spread));
    else
        snprintf(limits, sizeof limits, "nvidia.com/gpu: %d, cpu: %d", below(3), below(3));
    json_t *pod = pod_with(uid, limits), *metadata = tree_get(pod, "metadata");
    json_object_set_new(metadata, "ownerReferences", yaml_of("[{uid: owner-%d}]", below(3)));
    json_object_set_new(metadata, "annotations", yaml_of("{gpupack.io/policy: %s}", below(6) ? "pack" : "spread"));
    return pod;
}

TEST(cached_costs_equal_those_worked_out_afresh)
{
    AUTO_LEDGER ledger = new_ledger();
    for (int i = 0; i < NODES; i++)
        add_random_node(ledger, i);
    size_t fits = 0;
    for (int step = 0; step < 5000; step++) {
        char uid[16];
        snprintf(uid, sizeof uid, "p%d", below(PODS));
        ledger_pod_gone(ledger, uid);
        if (!below(20))
            add_random_node(ledger, below(NODES));
        json_auto_t *pod = random_pod(uid);
        const char *best = filter(ledger, pod, 0);

        uint32_t nodes[NODES];
        float costs[NODES];
        size_t count = 1 + below(NODES);
        for (size_t i = 0; i < count; i++)
            nodes[i] = below(NODES);
        struct query query = entry_query(ledger, entry_find(ledger, uid));
        ranker_costs(ledger->ranker, &ledger->cluster, &query, nodes, count, costs);
        for (size_t i = 0; i < count; i++) {
            float fresh = rank_node(&query, &ledger->cluster.nodes[nodes[i]]);
            assert_memory_equal(&costs[i], &fresh, sizeof fresh);
            fits += fresh < NO_FIT;
        }
        struct ticket ticket;
        if (*best && begin_bind(ledger, pod, best, &ticket) > 0)
            ledger_bind_in_memory(ledger, &ticket);
    }
    assert_true(fits > 10000);
    assert_true(ledger->settings.policy->epoch > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_costs_equal_those_worked_out_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
