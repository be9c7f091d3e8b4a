"""Urgent pods get room on a real device, by one order of priority among plugin pods and sharers."""

import pytest

from tests.support.audit import audit
from tests.support.lending import key_of, lending_node
from tests.support.objects import (
    RESERVED,
    annotation_of,
    labelled,
    managed_node,
    name_of,
    node_of,
    plugin_node,
    pod,
    share,
    whole,
)
from tests.support.priorities import plugin_pod, ranked, sharer, two_cards
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]

FULL = [("a1", "low", 0, 8), ("a2", "low", 0, 4), ("a3", "middle", 0, 4), ("b1", "middle", 1, 16)]


def start_with_slow_victims(cluster, node, pods):
    """Evicted pods stay terminating until the kubelet, which is returned with gpupack, is told to end them."""
    cluster.add([node], pods)
    kubelet = cluster.kubelets[name_of(node)]
    kubelet.ends_pods = False
    return kubelet, cluster.start()


def test_full_gpu_beside_spare_cpu_is_preempted_and_the_room_is_kept(api, cluster):
    kubelet, _ = start_with_slow_victims(cluster, *two_cards(*FULL))
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    assert wait_until(cluster.removed, "an eviction") == {"a1"}
    assert annotation_of(api.get(urgent), RESERVED) == "a"
    api.wait_event(api.get(pod("a1")), "Preempted")
    api.wait_event(urgent, "Preempting")
    late = api.create(ranked("low", pod("late", share("4Gi"))))
    api.wait_refused(late)
    kubelet.ends_pods = True
    cluster.wait_running([urgent])
    assert cluster.removed() == {"a1"}
    assert not node_of(api.get(late))
    assert audit(api.nodes(), api.pods()) == []


def test_reservation_outlives_a_restart_and_no_one_else_gets_or_adds_to_it(api, cluster, connect):
    _, gpupack = start_with_slow_victims(cluster, *two_cards(*FULL))
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    wait_until(cluster.removed, "an eviction")
    gpupack.stop()
    api.delete(pod("a1"))
    # The scheduler does not know this one's port, so the other pod is offered first.
    restarted = connect()
    assert not restarted.filter(ranked("middle", pod("other", share("4Gi"))), ["a"])["NodeNames"]
    assert restarted.preempt(api.get(urgent), {"a": []}) == {}
    assert restarted.filter(ranked("top", pod("more-urgent", share("8Gi"))), ["a"])["NodeNames"] == ["a"]


def test_reservation_whose_victims_never_leave_lapses_and_is_made_again(api, cluster):
    start_with_slow_victims(cluster, *two_cards(*FULL))
    api.create(ranked("high", pod("urgent", share("8Gi"), {RESERVED: "a"})))
    assert wait_until(cluster.removed, "an eviction", 40) == {"a1"}


def test_two_urgent_pods_each_get_their_own_victim(api, cluster):
    tenants = [("a1", "low", 0, 16), ("b1", "low", 1, 8), ("b2", "low", 1, 8)]
    kubelet, _ = start_with_slow_victims(cluster, *two_cards(*tenants))
    urgent = [api.create(ranked("high", pod(f"urgent-{i}", share("8Gi")))) for i in range(2)]
    wait_until(lambda: all(annotation_of(api.get(each), RESERVED) for each in urgent), "both")
    kubelet.ends_pods = True
    cluster.wait_running(urgent)
    assert cluster.removed() == {"a1"}


def test_schedulers_victim_for_cpu_is_joined_by_the_one_on_the_card(api, cluster):
    node, pods = two_cards(("a1", "middle", 0, 16), ("b1", "top", 1, 16))
    hog = ranked("low", pod("hog", {"cpu": node["status"]["allocatable"]["cpu"]}, nodeName="a"))
    kubelet, _ = start_with_slow_victims(cluster, node, [*pods, hog])
    urgent = api.create(ranked("high", pod("urgent", {**share("8Gi"), "cpu": 1})))
    wait_until(lambda: cluster.removed() == {"hog", "a1"}, "both victims")
    assert not annotation_of(api.get(urgent), RESERVED)
    kubelet.ends_pods = True
    cluster.wait_running([urgent])


def test_lowest_plugin_pod_makes_way_for_an_urgent_one(cluster):
    node = plugin_node("a", 2)
    cluster.add([node], [plugin_pod(rank, rank, node) for rank in ("low", "middle")])
    cluster.start()
    cluster.run(ranked("high", pod("urgent", whole())))
    assert cluster.removed() == {"low"}


def test_three_whole_pods_and_a_fraction_all_go_for_a_pod_that_wants_four_gpus(cluster):
    node = lending_node("a", 4)
    pods = [*(plugin_pod(f"whole-{i}", "low", node) for i in range(3)), sharer("fraction", "low", node, 0, 4)]
    cluster.add([node], pods)
    cluster.start()
    (urgent,) = cluster.run(ranked("high", pod("urgent", whole(4))))
    assert cluster.removed() == set(map(name_of, pods))
    assert len(cluster.kubelets["a"].given[key_of(urgent)]) == 4


def test_card_of_negative_priority_is_cleared_before_a_plain_whole_pod_is_touched(cluster):
    node = lending_node("a", 4)
    fractions = [sharer(f"card-{on}-{i}", "scavenger", node, on, 8) for on in range(2) for i in range(2)]
    cluster.add([node], [*fractions, *(plugin_pod(f"whole-{i}", "plain", node) for i in range(2))])
    cluster.start()
    cluster.run(ranked("high", pod("urgent", whole())))
    assert cluster.removed() in ({"card-0-0", "card-0-1"}, {"card-1-0", "card-1-1"})


def test_whole_pod_takes_back_the_card_whose_sharers_are_lowest(cluster):
    node = lending_node("a", 2)
    cluster.add([node], [sharer("stays", "middle", node), *(sharer(f"goes-{i}", "low", node, 1, 4) for i in range(2))])
    cluster.start()
    cluster.run(ranked("high", pod("urgent", whole())))
    assert cluster.removed() == {"goes-0", "goes-1"}
    assert len(cluster.holders()) == 1


def test_whole_pod_with_a_spread_that_is_only_a_wish_preempts_sharers(cluster):
    node = lending_node("a")
    cluster.add([node], [sharer(f"s{i}", "low", node, 0, 4) for i in range(2)])
    cluster.start()
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"name": "urgent"}},
    }
    cluster.run(ranked("high", pod("urgent", whole(), topologySpreadConstraints=[spread])))
    assert cluster.removed() == {"s0", "s1"}


def test_urgent_fraction_evicts_a_plugin_pod_and_borrows_its_card(cluster):
    node = lending_node("a", 2)
    cluster.add([node], [plugin_pod("whole", "low", node), sharer("fraction", "middle", node)])
    cluster.start()
    cluster.run(ranked("high", pod("urgent", share("8Gi"))))
    assert cluster.removed() == {"whole"}
    assert len(cluster.holders()) == 2


@pytest.mark.parametrize("limits", [share("16Gi"), whole()], ids=["fractions", "whole"])
def test_urgent_pods_that_shun_each_other_do_not_both_clear_one_node(api, cluster, limits):
    make_node = lending_node if limits == whole() else managed_node
    cheap, dear = make_node("cheap", 2), make_node("dear", 2)
    ranks = [(cheap, "low"), (dear, "middle")]
    cluster.add([cheap, dear], [sharer(f"{rank}-{on}", rank, node, on) for node, rank in ranks for on in range(2)])
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "shy"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    urgent = api.create_all(
        labelled(ranked("high", pod(f"urgent-{i}", limits, affinity=affinity)), app="shy") for i in range(2)
    )
    for name in ("cheap", "dear"):
        cluster.kubelets[name].ends_pods = False
    cluster.start()
    wait_until(cluster.removed, "an eviction")
    cluster.removed_after_a_while()
    for name in ("cheap", "dear"):
        cluster.kubelets[name].ends_pods = True
    assert set(map(node_of, cluster.wait_running(urgent))) == {"cheap", "dear"}
    assert sorted(name.partition("-")[0] for name in cluster.removed()) == ["low", "middle"]


def test_pods_that_the_scheduler_picked_for_cpu_stay_if_the_gpu_victim_frees_enough(cluster):
    node = plugin_node("a", 2)
    cpus = int(node["status"]["allocatable"]["cpu"])
    jobs = [ranked("middle", pod(f"job-{i}", {**whole(), "cpu": cpus // 2 - 2}, nodeName="a")) for i in range(2)]
    small = [ranked("low", pod(f"small-{i}", {"cpu": 1}, nodeName="a")) for i in range(4)]
    cluster.add([node], [*jobs, *small])
    cluster.start()
    cluster.run(ranked("high", pod("urgent", {**whole(), "cpu": 4})))
    assert cluster.removed() in ({"job-0"}, {"job-1"})


def test_pod_whose_reserved_node_is_tainted_moves_on_without_a_storm_of_writes(api, cluster):
    nodes = [managed_node(name) for name in "ab"]
    cluster.add(nodes, [sharer("first", "low", nodes[0]), sharer("second", "middle", nodes[1])])
    cluster.kubelets["a"].ends_pods = False
    cluster.start()
    urgent = api.create(ranked("high", pod("urgent", share("16Gi"))))
    assert wait_until(cluster.removed, "an eviction") == {"first"}
    api.patch(nodes[0], {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})
    cluster.kubelets["a"].ends_pods = True
    assert node_of(api.wait_bound(urgent, 40)) == "b"
    assert cluster.pods.writes_before_start(urgent) <= 20


def test_lower_pod_that_takes_the_host_port_meanwhile_is_preempted_too(api, cluster):
    def with_port(item):
        item["spec"]["containers"][0]["ports"] = [{"containerPort": 90, "hostPort": 90}]
        return item

    kubelet, _ = start_with_slow_victims(cluster, *two_cards(("a1", "low", 0, 16), ("b1", "top", 1, 16)))
    urgent = api.create(with_port(ranked("high", pod("urgent", share("16Gi")))))
    wait_until(cluster.removed, "an eviction")
    api.wait_bound(api.create(with_port(ranked("low", pod("late")))))
    kubelet.ends_pods = True
    api.wait_bound(urgent, 40)
    assert cluster.removed() == {"a1", "late"}


def test_pod_that_the_preemptor_must_run_beside_goes_if_another_like_it_stays(cluster):
    node, pods = two_cards(("a1", "low", 0, 16), ("b1", "top", 1, 16))
    for each in pods:
        each["metadata"]["labels"]["app"] = "cache"
    cluster.add([node], pods)
    cluster.start()
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "cache"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.run(ranked("high", pod("urgent", share("16Gi"), affinity=affinity)))
    assert cluster.removed() == {"a1"}
