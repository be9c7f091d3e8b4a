"""Preemption on many full nodes takes one round, and a handful of writes to the urgent pod."""

import random
from collections import Counter

import pytest

from tests.soak.auditor import judge
from tests.support.lending import lending_node
from tests.support.objects import labelled, managed_node, name_of, plugin_node, pod, share, whole
from tests.support.priorities import MOST_WRITES, plugin_pod, ranked, sharer

pytest_plugins = ["tests.support.cluster"]


@pytest.mark.parametrize("count", [10, 200])
def test_urgent_fraction_on_full_nodes_costs_one_eviction_and_few_writes(api, cluster, count):
    nodes = [managed_node(f"n{number}") for number in range(count)]
    cluster.add(nodes, [sharer(f"on-{name_of(node)}", "low", node) for node in nodes])
    cluster.start()
    (urgent,) = cluster.run(ranked("high", pod("urgent", share("8Gi"))))
    assert cluster.removed() == {f"on-{urgent['spec']['nodeName']}"}
    assert cluster.pods.writes_before_start(urgent) <= MOST_WRITES


def test_urgent_pods_of_both_kinds_get_the_cheapest_victims_that_selectors_and_budgets_leave(api, cluster):
    """300 full nodes of one card, in three pools. Each pool has few low pods, and half of those are guarded."""
    rng = random.Random(1)
    kinds = [(managed_node, sharer), (plugin_node, plugin_pod), (lending_node, sharer), (lending_node, plugin_pod)]
    nodes, residents, guarded = [], [], []
    for pool in "abc":
        for make_node, make_pod in kinds:
            for rank in ["guarded", "low", *rng.choices(["middle", "high"], k=23)]:
                nodes.append(labelled(make_node(f"n{len(nodes)}"), pool=pool))
                resident = make_pod(f"{pool}-{rank}-{len(nodes)}", "low" if rank == "guarded" else rank, nodes[-1])
                (guarded if rank == "guarded" else residents).append(resident)
    cluster.add(nodes, [*guarded, *residents])
    cluster.protect(guarded[:6], 0)
    cluster.protect(guarded[6:], 0)
    cluster.start()

    # Either kind of pod can use three of a pool's four unguarded low cards, and both together can use all.
    wishes = [("a", share("16Gi"))] * 5 + [("b", whole())] * 5 + [("c", share("16Gi")), ("c", whole())]
    urgent = api.create_all(
        ranked("high", pod(f"urgent-{number}", limits, nodeSelector={"pool": pool}))
        for number, (pool, limits) in enumerate(wishes)
    )
    cluster.wait_running(urgent, 60)
    taken = Counter(name.rpartition("-")[0] for name in cluster.removed())
    assert taken == {"a-low": 3, "a-middle": 2, "b-low": 3, "b-middle": 2, "c-low": 2}
    assert judge(cluster.history(), cluster.budgets).faults() == []
    assert max(map(cluster.pods.writes_before_start, urgent)) <= MOST_WRITES
