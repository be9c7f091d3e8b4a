"""What a pod may write, and what each way of writing it books."""

import pytest

from tests.support.objects import card, container, example_node, managed_node, mig_card, plugin_node, pod, share

ONE_GPU = {"nvidia.com/gpu": 1}
ISOLATION = "gpupack.io/isolation"


def booked(gpupack):
    return [(each["memoryMiB"], each["compute"]) for each in gpupack.bookings()]


def after(*init_containers, limits=None):
    return pod("p", limits, initContainers=list(init_containers))


# Each row's (MiB, compute) on every card that it uses, of a node with two 16Gi cards.
AMOUNTS = {
    "binary suffix": (pod("p", share("16Gi")), [(16384, 0)]),
    "fraction": (pod("p", share("1.5Gi")), [(1536, 0)]),
    "decimal suffix rounds up": (pod("p", share("5G")), [(4769, 0)]),
    "exponent": (pod("p", share("1e9")), [(954, 0)]),
    "memory and compute": (pod("p", share("1Gi", "25e0")), [(1024, 25)]),
    "compute implies memory": (pod("p", share(compute=33)), [(5406, 33)]),
    "zero is absent": (pod("p", share("1Gi", 0, 0)), [(1024, 0)]),
    "gpus alone is whole cards": (pod("p", share(gpus=2)), [(16384, 100)] * 2),
    "totals are split over cards": (pod("p", share("20Gi", 50, 2)), [(10240, 25)] * 2),
}
# The same, on one card.
CONTAINERS = {
    "sidecar adds to the app": (after(container("s", share("4000Mi"), sidecar=True), limits=share("4000Mi")), 8000),
    "init container does not add": (after(container("i", share("12Gi")), limits=share("8Gi")), 12288),
    "only an init container asks": (after(container("i", share("2Gi"))), 2048),
    "init runs beside an earlier sidecar": (
        after(container("s", share("2Gi"), sidecar=True), container("i", share("8Gi")), limits=share("1Gi")),
        10240,
    ),
    "init ends before a later sidecar": (
        after(container("i", share("8Gi")), container("s", share("2Gi"), sidecar=True), limits=share("1Gi")),
        8192,
    ),
    "apps add up": (pod("p", containers=[container("x", share("3Gi")), container("y", share("5Gi"))]), 8192),
}
INVALID = {
    "bare number": (pod("p", share("8000")), "8000Mi"),
    "5k": (pod("p", share("5k")), "gpupack.io/memory"),
    "1e3": (pod("p", share("1e3")), "gpupack.io/memory"),
    "100E": (pod("p", share("100E")), "gpupack.io/memory"),
    "1e100": (pod("p", share("1e100")), "gpupack.io/memory"),
    "negative": (pod("p", share("-1Gi")), "gpupack.io/memory"),
    "not a quantity": (pod("p", share("8GB")), "gpupack.io/memory"),
    "compute over 100": (pod("p", share(compute=101)), "gpupack.io/compute"),
    "compute that wraps": (pod("p", share(compute=2**32 + 1)), "gpupack.io/compute"),
    "compute that does not divide": (pod("p", share(compute=51, gpus=2)), "gpupack.io/compute"),
    "gpus that wrap": (pod("p", share(gpus=2**32 + 1)), "gpupack.io/gpus"),
    "misspelt resource": (pod("p", {"gpupack.io/memroy": "1Gi"}), "gpupack.io/memroy"),
    "misspelt annotation": (pod("p", share("1Gi"), {"gpupack.io/isolaton": "hardware"}), "gpupack.io/isolaton"),
    "unknown isolation": (pod("p", share("1Gi"), {ISOLATION: "total"}), ISOLATION),
    "unknown policy": (pod("p", share("1Gi"), {"gpupack.io/policy": "100%"}), "gpupack.io/policy"),
    "bad minimum": (pod("p", ONE_GPU, {"gpupack.io/min-memory": "much"}), "gpupack.io/min-memory"),
    "both kinds of device": (after(container("i", ONE_GPU), limits=share("1Gi")), "nvidia.com"),
}


@pytest.mark.parametrize(("item", "expected"), AMOUNTS.values(), ids=AMOUNTS)
def test_amounts_are_read_exactly(serve, item, expected):
    gpupack = serve([managed_node("a", 2)])
    assert gpupack.schedule(item, ["a"]) == "a"
    assert booked(gpupack) == expected


@pytest.mark.parametrize(("item", "memory_mib"), CONTAINERS.values(), ids=CONTAINERS)
def test_containers_count_as_kubernetes_counts_them(serve, item, memory_mib):
    gpupack = serve([managed_node("a")])
    assert gpupack.schedule(item, ["a"]) == "a"
    assert gpupack.state()["summary"]["bookedMemoryMiB"] == memory_mib
    assert gpupack.schedule(pod("over", share(f"{16384 - memory_mib + 1}Mi")), ["a"]) is None
    assert gpupack.schedule(pod("rest", share(f"{16384 - memory_mib}Mi")), ["a"]) == "a"


def test_plugin_devices_of_an_init_container_are_reused_and_a_sidecars_are_not(serve):
    gpupack = serve([plugin_node("a", cards=4)])
    item = after(container("i", {"nvidia.com/gpu": 2}), container("s", ONE_GPU, sidecar=True), limits=ONE_GPU)
    assert gpupack.schedule(item, ["a"]) == "a"
    assert [each["used"] for each in gpupack.node_state("a")["resources"]] == [2]


@pytest.mark.parametrize(("item", "words"), INVALID.values(), ids=INVALID)
def test_invalid_pod_is_refused_everywhere_with_the_field_named(serve, item, words):
    gpupack = serve([managed_node("a", 2), plugin_node("b")])
    filtered = gpupack.filter(item, ["a", "b"])
    assert not filtered.get("NodeNames")
    reasons = filtered["FailedAndUnresolvableNodes"]
    assert reasons["a"] == reasons["b"]
    assert words in reasons["a"]
    assert "%" not in reasons["a"], "the scheduler uses reasons as a printf format"
    assert gpupack.bind(item, "a")
    assert gpupack.bookings() == []


def test_shares_never_touch_what_the_driver_keeps(serve):
    gpupack = serve([managed_node("t4", [card(15360, "Tesla-T4", reservedMiB=450)])])
    assert gpupack.schedule(pod("all", share("15Gi")), ["t4"]) is None
    assert gpupack.schedule(pod("half", share(compute=50)), ["t4"]) == "t4"
    assert gpupack.schedule(pod("over", share("7456Mi")), ["t4"]) is None
    assert gpupack.schedule(pod("rest", share("7455Mi")), ["t4"]) == "t4"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pod("p", share("1Gi", 100)), pod("q", share("1Gi"))),
        (pod("p", share("1Gi")), pod("q", share("1Gi", 100))),
        (pod("p", share("1Gi", 60)), pod("q", share("1Gi", 41))),
    ],
    ids=["after a whole card", "before a whole card", "too much compute"],
)
def test_compute_keeps_pods_apart_though_memory_is_free(serve, first, second):
    gpupack = serve([managed_node("a")])
    assert [gpupack.schedule(item, ["a"]) for item in (first, second)] == ["a", None]


@pytest.mark.parametrize(
    ("limits", "profile"),
    [
        (share("4Gi"), "1g.10gb"),
        (share("10Gi"), "2g.20gb"),
        (share("1Gi", 30), "3g.40gb"),
        (share("41Gi"), None),
        (share("2Gi", gpus=2), None),
    ],
)
def test_smallest_slice_that_covers_the_request_is_taken(serve, limits, profile):
    gpupack = serve([managed_node("a", [mig_card(), mig_card()])])
    gpupack.schedule(pod("p", limits), ["a"])
    profiles = [each["gpu"]["slices"][each["slice"]]["profile"] for each in gpupack.bookings()]
    assert profiles == ([profile] if profile else [])


def test_isolated_fraction_gets_only_a_slice(serve):
    gpupack = serve([managed_node("plain"), managed_node("mig", [mig_card()])])
    item = pod("p", share("1Gi"), {ISOLATION: "hardware"})
    assert gpupack.filter(item, ["plain", "mig"])["NodeNames"] == ["mig"]


@pytest.mark.parametrize(
    ("count", "annotations", "expected"),
    [
        (1, {ISOLATION: "shared"}, {"whole", "time-slicing", "mps", "mig-single"}),
        (1, {ISOLATION: "limited"}, {"whole", "mps", "mig-single"}),
        (1, {ISOLATION: "hardware"}, {"whole", "mig-single"}),
        (1, {"gpupack.io/min-memory": "10Gi"}, {"whole", "time-slicing", "mps"}),
        (1, {"gpupack.io/min-memory": "11Gi"}, {"whole", "time-slicing"}),
        (1, {"gpupack.io/models": "t4, H100"}, {"whole", "time-slicing"}),
        (1, {"gpupack.io/models": "A10"}, set()),
        (2, {}, {"whole", "mig-single"}),
    ],
    ids=str,
)
def test_wishes_choose_among_plugin_nodes(serve, count, annotations, expected):
    stems = ["whole", "time-slicing", "mps", "mig-single"]
    item = pod("p", {"nvidia.com/gpu": count}, annotations)
    filtered = serve(map(example_node, stems)).filter(item, [f"gpu-{stem}" for stem in stems])
    assert set(filtered.get("NodeNames") or []) == {f"gpu-{stem}" for stem in expected}


def test_label_lifts_the_one_replica_rule(serve):
    lenient = plugin_node("lenient", replicas=4)
    lenient["metadata"]["labels"]["gpupack.io/allow-multiple-replicas"] = "true"
    gpupack = serve([plugin_node("strict", replicas=4), lenient])
    assert gpupack.filter(pod("p", {"nvidia.com/gpu": 2}), ["strict", "lenient"])["NodeNames"] == ["lenient"]
