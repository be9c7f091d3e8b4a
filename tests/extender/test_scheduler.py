"""gpupack behind a real kube-scheduler that runs deploy/kube-scheduler.yaml."""

import random
from collections import Counter

import pytest

from tests.support.audit import audit, devices_of
from tests.support.kube_api import scheduling_failure
from tests.support.objects import (
    card,
    container,
    example_node,
    managed_node,
    mig_card,
    name_of,
    owned_by,
    plugin_node,
    pod,
    share,
)
from tests.support.process import wait_until

HOSTNAME = "kubernetes.io/hostname"
ONE_GPU = {"nvidia.com/gpu": 1}


@pytest.fixture
def start(api, connect, start_scheduler):
    """start(nodes, *options) gives a gpupack that has these nodes, and a scheduler that calls it."""

    def start_both(nodes, *options):
        api.create_all(nodes)
        gpupack = connect(*options)
        start_scheduler(gpupack)
        return gpupack

    return start_both


def node_given(api, item):
    return api.wait_bound(api.create(item))["spec"]["nodeName"]


def bound(pods):
    return [item for item in pods if "nodeName" in item["spec"]]


def settle(api, at_least):
    """All pods, once `at_least` are bound and the rest have been turned away."""

    def settled():
        pods = api.pods()
        decided = all("nodeName" in item["spec"] or "nodes are available" in scheduling_failure(item) for item in pods)
        return decided and len(bound(pods)) >= at_least and pods

    return wait_until(settled, f"{at_least} pods to be bound and the rest refused", 60)


def test_burst_fills_every_mode_and_overbooks_nothing(api, start):
    stems = ["whole", "time-slicing", "time-slicing-renamed", "mps", "mig-single", "mig-mixed", "gke-time-sharing"]
    own = [card(), card(), card(23034, "NVIDIA-L4"), card(23034, "NVIDIA-L4"), mig_card()]
    gpupack = start([*map(example_node, [*stems, "time-slicing-xid"]), managed_node("managed", own)])
    # Each kind's request, and how many the cluster has room for in any order of arrival.
    kinds = {
        "gpu": (ONE_GPU, {}, 8 + 16 + 8 + 14 + 8),
        "renamed": ({"nvidia.com/gpu.shared": 1}, {}, 16),
        "mig1": ({"nvidia.com/mig-1g.10gb": 1}, {}, 4),
        "mig2": ({"nvidia.com/mig-2g.20gb": 1}, {}, 2),
        "mig3": ({"nvidia.com/mig-3g.40gb": 1}, {}, 2),
        "fraction": (share("4Gi"), {"gpupack.io/models": "V100"}, 8),
        "card": (share(gpus=1), {"gpupack.io/models": "L4"}, 2),
        "slice": (share("8Gi"), {"gpupack.io/isolation": "hardware"}, 4),
    }
    room = {kind: count for kind, (_, _, count) in kinds.items()}
    burst = [pod(f"{kind}-{i}", *kinds[kind][:2]) for kind in kinds for i in range(room[kind] + 2)]
    random.Random(1).shuffle(burst)
    api.create_all(burst)

    pods = settle(api, sum(room.values()))
    assert Counter(name_of(item).partition("-")[0] for item in bound(pods)) == room
    assert audit(api.nodes(), pods) == []
    assert {each["name"] for each in gpupack.bookings()} == set(map(name_of, bound(pods)))


def random_pod(rng, name):
    def limits():
        memory = f"{rng.randint(1, 12)}Gi"
        return rng.choice([share(memory), share(memory, 30), share(compute=25), share(memory, gpus=2), share(gpus=1)])

    init_containers = [container("first", limits(), sidecar=rng.random() < 0.5)] if rng.random() < 0.3 else []
    return pod(name, limits(), initContainers=init_containers)


def test_unlike_pods_that_come_and_go_overbook_nothing_and_leak_nothing(api, start):
    rng = random.Random(2)
    gpupack = start(managed_node(name, [card(), card(), card(15360, reservedMiB=450), mig_card()]) for name in "abc")
    for wave in range(3):
        api.create_all([random_pod(rng, f"p{wave}-{i}") for i in range(30)])
        pods = settle(api, 12)
        assert audit(api.nodes(), pods) == []
        for item in bound(pods)[::2]:
            api.delete(item)
    api.call("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
    wait_until(lambda: not gpupack.bookings(), "every booking to end")
    assert gpupack.state()["summary"]["bookedMemoryMiB"] == 0


def test_deleting_a_pod_lets_a_waiting_one_bind(api, start):
    start([managed_node("a")])
    first = api.wait_bound(api.create(pod("first", share("12Gi"))))
    waiting = api.create(pod("waiting", share("12Gi")))
    api.wait_refused(waiting)
    api.delete(first)
    assert devices_of(api.wait_bound(waiting)) == devices_of(first)


def test_hold_that_expires_wakes_the_pod_that_it_kept_out(api, start):
    gpupack = start([managed_node("a")], "--hold-seconds", 4)
    node_given(api, pod("scheduler-is-up"))
    stalled = api.create(pod("stalled", share("12Gi"), schedulerName="never-binds"))
    assert gpupack.filter(stalled, ["a"])["NodeNames"] == ["a"]
    waiting = api.create(pod("waiting", share("12Gi")))
    api.wait_refused(waiting)
    # The scheduler sees no event when a hold ends, and would try again only after five minutes.
    annotations = api.wait_bound(waiting)["metadata"]["annotations"]
    assert any(key.startswith("internal.gpupack.io/") for key in annotations)


def test_scheduling_goes_on_after_gpupack_is_killed(api, start, connect):
    first = start([managed_node("a")])
    node_given(api, pod("before", share("12Gi")))
    first.kill()
    api.create_all(pod(f"during-{i}", share("4Gi")) for i in range(2))
    connect(port=first.port)
    pods = settle(api, 2)
    assert len(bound(pods)) == 2
    assert audit(api.nodes(), pods) == []


def test_invalid_pod_is_told_the_fix(api, start):
    start([managed_node("a")])
    assert "8000Mi" in api.wait_refused(api.create(pod("p", share("8000"))))


@pytest.mark.parametrize(
    ("build", "limits"), [(managed_node, share("4Gi")), (plugin_node, ONE_GPU)], ids=["fractions", "whole cards"]
)
def test_packing_beats_the_schedulers_habit_of_spreading(api, start, build, limits):
    start(build(name, 4) for name in "abc")
    pods = [owned_by("web", pod(f"p{i}", {"cpu": 8, "memory": "64Gi", **limits})) for i in range(4)]
    assert len({node_given(api, item) for item in pods}) == 1


def prefer_nodes(**weights):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]}}
        for name, weight in weights.items()
    ]
    return {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


WEB_PER_NODE = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
AVOID_WEB = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": WEB_PER_NODE}]}
PREFERENCES = {
    "slightest node affinity": prefer_nodes(packed=99, empty=100),
    "pod anti-affinity": {"affinity": {"podAntiAffinity": AVOID_WEB}},
    "topology spread": {
        "topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **WEB_PER_NODE}]
    },
}


@pytest.mark.parametrize("preference", PREFERENCES.values(), ids=PREFERENCES)
def test_pods_own_soft_preference_beats_packing(api, start, preference):
    gpupack = start([managed_node("packed"), managed_node("empty")])
    node_given(api, owned_by("web", pod("first", share("4Gi"), nodeSelector={HOSTNAME: "packed"})))
    assert node_given(api, pod("indifferent", share("4Gi"))) == "packed"
    assert node_given(api, owned_by("web", pod("choosy", share("4Gi"), **preference))) == "empty"
    assert [each["node"] for each in gpupack.bookings() if each["name"] == "choosy"] == ["empty"]


def test_burst_that_asks_for_spread_lands_on_different_nodes(api, start):
    start(managed_node(name, 2) for name in "abc")
    api.create_all(owned_by("web", pod(f"p{i}", share("1Gi"), {"gpupack.io/policy": "spread"})) for i in range(6))
    pods = settle(api, 6)
    assert Counter(item["spec"]["nodeName"] for item in pods) == {"a": 2, "b": 2, "c": 2}
    assert len({devices_of(item)["main"][0] for item in pods}) == 6
