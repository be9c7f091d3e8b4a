"""Preemption keeps to PodDisruptionBudgets, and finds the victims that they leave."""

import pytest

from tests.support.objects import in_namespace, managed_node, name_of, pod, share
from tests.support.priorities import MOST_WRITES, ranked, sharer, two_cards
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]


@pytest.mark.parametrize(
    ("names", "allowed", "victims"), [(["a1"], 0, {"b1"}), (["a1", "a2"], 1, {"b1"}), (["a1", "a2"], 2, {"a1", "a2"})]
)
def test_disruption_budgets_send_it_to_other_victims(cluster, names, allowed, victims):
    node, pods = two_cards(("a1", "low", 0, 8), ("a2", "low", 0, 4), ("a3", "middle", 0, 4), ("b1", "middle", 1, 16))
    cluster.protect([each for each in cluster.add([node], pods) if name_of(each) in names], allowed)
    cluster.start()
    cluster.run(ranked("high", pod("urgent", share("12Gi"))))
    assert cluster.removed() == victims


@pytest.mark.parametrize("cpu", [0, 1], ids=["gpu-short", "cpu-short-too"])
def test_pod_is_told_of_a_budget_and_preempts_once_it_lifts(api, cluster, cpu):
    node, pods = two_cards(("a1", "low", 0, 16), ("b1", "top", 1, 16))
    hog = ranked("low", pod("hog", {"cpu": node["status"]["allocatable"]["cpu"]}, nodeName="a"))
    cluster.protect(cluster.add([node], [*pods, hog])[:1], 0)
    cluster.start()
    api.wait_event(api.create(ranked("high", pod("urgent", {**share("8Gi"), "cpu": cpu}))), "PreemptionBlocked")
    assert cluster.removed() == set()
    cluster.lift_budgets()
    wait_until(lambda: cluster.removed() == {"a1", *["hog"] * cpu}, "the evictions")


@pytest.mark.parametrize(("namespaces", "budgets"), [(1, 1), (12, 120)])
def test_the_one_pod_outside_a_budget_is_found_among_480_cheaper_ones(api, cluster, namespaces, budgets):
    for number in range(namespaces):
        api.ensure_namespace(f"team-{number}")
    nodes, last = [managed_node(f"n{number}", 8) for number in range(60)], managed_node("n60")
    guarded = [
        in_namespace(f"team-{number % namespaces}", sharer(f"p{number}", "low", nodes[number // 8], number % 8))
        for number in range(480)
    ]
    cluster.add([*nodes, last], [*guarded, sharer("unguarded", "middle", last)])
    for number in range(budgets):
        cluster.protect(guarded[number::budgets], 0)
    cluster.start()
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    cluster.wait_running([urgent])
    assert cluster.removed() == {"unguarded"}
    assert cluster.pods.writes_before_start(urgent) <= MOST_WRITES
