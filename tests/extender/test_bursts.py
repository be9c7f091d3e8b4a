"""Planning ahead for bursts, the short list, and parallel binds. Most tests play the scheduler themselves."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.extender.test_api_server import LONG_HOLDS, catch_up
from tests.support.audit import audit, devices_of
from tests.support.fault_proxy import ALWAYS, FaultProxy, hold_until
from tests.support.objects import booked_pod, card, managed_node, name_of, pod, share
from tests.support.process import wait_until
from tests.support.scheduler import Scheduler

NOMINATED = "internal.gpupack.io/nominated"
NODES = ["a", "b", "c"]
QUARTER = share("4Gi")
MAX_API_CALLS = 32
QUIET_S = 0.6  # in which something that must not happen has many chances to
HOSTNAME = "kubernetes.io/hostname"
PEERS = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}
ON_LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
PREFERRED, REQUIRED = (
    "preferredDuringSchedulingIgnoredDuringExecution",
    "requiredDuringSchedulingIgnoredDuringExecution",
)
SOFT = {
    "preferred nodes": {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": ON_LINUX}]}}},
    "preferred peers": {"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": PEERS}]}}},
    "soft spread": {"topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **PEERS}]},
}
DEPENDS_ON_PEERS = {
    "affinity": {"affinity": {"podAffinity": {REQUIRED: [PEERS]}}},
    "anti-affinity": {"affinity": {"podAntiAffinity": {REQUIRED: [PEERS]}}},
    "hard spread": {"topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **PEERS}]},
}
UNLIKE = {
    "request": {"limits": share("5Gi")},
    "cpu": {"limits": {**QUARTER, "cpu": 2}},
    "selector": {"nodeSelector": {HOSTNAME: "c"}},
    "affinity": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [ON_LINUX]}}}},
    "tolerations": {"tolerations": []},
    "claims": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
}


def each_of(cases):
    return pytest.mark.parametrize("spec", cases.values(), ids=list(cases))


def quarter(name, limits=QUARTER, **spec):
    return pod(name, limits, **spec)


def quarters(count, **spec):
    return [quarter(f"p{i}", **spec) for i in range(count)]


def enqueue(api, gpupack, pods):
    """Creates the pods in this order, and gives them once gpupack knows of them."""
    created = [api.create(item) for item in pods]
    catch_up(api, gpupack)
    return created


def nominations(api):
    return {name_of(item): node for item in api.pods() if (node := item["status"].get("nominatedNodeName"))}


def settled_nominations(api, expected):
    """Each nominated pod's node, after the expected pods have theirs and others have had time to follow."""
    wait_until(lambda: nominations(api).keys() >= set(expected), f"{expected} to be nominated", 10)
    time.sleep(QUIET_S)
    found = nominations(api)
    assert found.keys() == set(expected)
    return found


def marked(api):
    return {name_of(item) for item in api.pods() if NOMINATED in item["metadata"].get("annotations", {})}


def holds(gpupack):
    return {each["name"]: each["node"] for each in gpupack.bookings() if each["state"] == "held"}


def nominate_as_another(api, item, node):
    api.patch(item, {"status": {"nominatedNodeName": node}}, "status")


@pytest.fixture
def nodes(api):
    """Room for four quarters on each."""
    api.create_all(managed_node(name) for name in NODES)


@pytest.fixture
def gpupack(nodes, connect):
    return connect(*LONG_HOLDS)


@pytest.fixture
def urgent(api):
    created = api.call(
        "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "urgent"}, "value": 9}
    )
    yield {"priorityClassName": name_of(created)}
    api.call("DELETE", "/apis/scheduling.k8s.io/v1/priorityclasses/urgent")


def test_like_pods_are_nominated_to_the_room_held_for_them(api, gpupack):
    first, *rest = enqueue(api, gpupack, quarters(8))
    gpupack.filter(first, NODES)
    planned = settled_nominations(api, list(map(name_of, rest)))
    assert marked(api) == planned.keys()
    assert planned.items() < holds(gpupack).items()
    assert sorted(Counter(holds(gpupack).values()).values()) == [4, 4]

    for item in rest:
        assert gpupack.schedule(api.get(item), [planned[name_of(item)]])
    assert audit(api.nodes(), api.pods()) == []


def test_plan_uses_only_the_offered_nodes_and_ends_when_they_are_full(api, gpupack):
    first, *_ = enqueue(api, gpupack, quarters(10))
    gpupack.filter(first, ["b", "c"])
    assert set(settled_nominations(api, [f"p{i}" for i in range(1, 8)]).values()) == {"b", "c"}


def test_offer_of_one_node_plans_nothing(api, gpupack):
    first, *_ = enqueue(api, gpupack, quarters(3))
    gpupack.filter(first, ["a"])
    settled_nominations(api, [])
    gpupack.filter(first, NODES)
    settled_nominations(api, ["p1", "p2"])


@pytest.mark.parametrize("ahead", [0, 3])
def test_plan_goes_no_further_ahead_than_allowed(api, nodes, connect, ahead):
    gpupack = connect(*LONG_HOLDS, "--plan-ahead", ahead)
    first, *rest = enqueue(api, gpupack, quarters(8))
    for _ in range(2):
        gpupack.filter(first, NODES)
        settled_nominations(api, list(map(name_of, rest[:ahead])))
    assert len(holds(gpupack)) == 1 + ahead


def test_plan_goes_64_ahead_by_default(api, gpupack):
    first, *rest = enqueue(api, gpupack, quarters(70, limits=share("100Mi")))
    gpupack.filter(first, NODES)
    settled_nominations(api, list(map(name_of, rest[:64])))


@each_of(UNLIKE)
def test_plan_stops_at_the_first_unlike_pod(api, gpupack, spec):
    first, *_ = enqueue(api, gpupack, [*quarters(2), quarter("other", **spec), quarter("late")])
    gpupack.filter(first, NODES)
    settled_nominations(api, ["p1"])


def test_queue_order_is_arrival_and_not_name(api, nodes, connect):
    gpupack = connect(*LONG_HOLDS, "--plan-ahead", 2)
    first, *_ = enqueue(api, gpupack, [quarter(name) for name in ("m", "z", "k", "b", "y")])
    gpupack.filter(first, NODES)
    settled_nominations(api, ["z", "k"])


def test_later_pods_of_higher_priority_come_first(api, gpupack, urgent):
    low, _, high, _ = enqueue(api, gpupack, [*quarters(2), quarter("u0", **urgent), quarter("u1", **urgent)])
    gpupack.filter(low, NODES)
    settled_nominations(api, [])
    gpupack.filter(high, NODES)
    wait_until(lambda: "u1" in nominations(api), "the other urgent pod to be nominated", 10)


def test_another_schedulers_pod_is_neither_nominated_nor_in_the_way(api, gpupack):
    first, *_ = enqueue(api, gpupack, [quarter("p0"), quarter("theirs", schedulerName="other"), quarter("p1")])
    gpupack.filter(first, NODES)
    settled_nominations(api, ["p1"])


@each_of(SOFT | DEPENDS_ON_PEERS)
def test_pods_that_need_the_schedulers_judgement_are_never_nominated(api, gpupack, spec):
    first, *_ = enqueue(api, gpupack, quarters(3, **spec))
    gpupack.filter(first, NODES)
    settled_nominations(api, [])
    assert holds(gpupack).keys() <= {"p0"}


def test_gated_pod_is_never_nominated(api, gpupack):
    first, *_ = enqueue(api, gpupack, [*quarters(2), quarter("gated", schedulingGates=[{"name": "example.com/wait"}])])
    gpupack.filter(first, NODES)
    settled_nominations(api, ["p1"])
    assert "gated" not in holds(gpupack)


def test_nomination_is_withdrawn_when_its_hold_ends(api, nodes, connect):
    gpupack = connect("--hold-seconds", 2)
    first, *_ = enqueue(api, gpupack, quarters(3))
    gpupack.filter(first, NODES)
    wait_until(lambda: len(nominations(api)) == 2, "two nominations")
    wait_until(lambda: not nominations(api) and not marked(api), "them to be withdrawn", 15)
    settled_nominations(api, [])
    assert holds(gpupack) == {}


def test_nomination_is_withdrawn_after_a_restart(api, gpupack, connect):
    first, *_ = enqueue(api, gpupack, quarters(3))
    gpupack.filter(first, NODES)
    settled_nominations(api, ["p1", "p2"])
    gpupack.kill()
    connect("--hold-seconds", 1, port=gpupack.port)
    wait_until(lambda: not nominations(api) and not marked(api), "the nominations to be withdrawn", 15)


def test_nomination_by_another_is_never_changed(api, nodes, connect):
    gpupack = connect("--hold-seconds", 2)
    first, _, theirs = enqueue(api, gpupack, quarters(3))
    nominate_as_another(api, theirs, "c")
    before = api.get(theirs)
    catch_up(api, gpupack)
    gpupack.filter(first, ["a", "b"])
    wait_until(lambda: "p1" in nominations(api), "our nomination")
    wait_until(lambda: "p1" not in nominations(api), "ours to be withdrawn", 15)
    settled_nominations(api, ["p2"])
    assert api.get(theirs) == before


@pytest.mark.parametrize("restart", [False, True])
def test_nomination_that_replaced_ours_is_not_withdrawn(api, nodes, connect, restart):
    gpupack = connect("--hold-seconds", 2)
    first, replaced, _ = enqueue(api, gpupack, quarters(3))
    gpupack.filter(first, ["a", "b"])
    wait_until(lambda: len(nominations(api)) == 2, "two nominations")
    nominate_as_another(api, replaced, "c")
    if restart:
        gpupack.kill()
        connect("--hold-seconds", 1, port=gpupack.port)
    wait_until(lambda: "p2" not in nominations(api), "ours to be withdrawn", 15)
    assert settled_nominations(api, ["p1"]) == {"p1": "c"}


@pytest.fixture
def proxy(control_plane, api):
    with FaultProxy(control_plane) as running:
        yield running


@pytest.fixture
def proxied(nodes, proxy, start_gpupack, tmp_path):
    return start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig"), *LONG_HOLDS)


def test_nomination_by_another_that_gpupack_has_not_yet_seen_is_not_overwritten(api, proxy, proxied):
    first, _, theirs = enqueue(api, proxied, quarters(3))
    proxy.watches_flow.clear()
    nominate_as_another(api, theirs, "c")
    proxied.filter(first, ["a", "b"])
    assert settled_nominations(api, ["p1", "p2"])["p2"] == "c"
    assert marked(api) == {"p1"}


def test_offered_pod_gets_room_that_was_only_planned(api, gpupack):
    first, *rest = enqueue(api, gpupack, quarters(8))
    gpupack.filter(first, ["a", "b"])
    settled_nominations(api, list(map(name_of, rest)))
    node = gpupack.schedule(api.create(pod("whole", share(gpus=1))), ["a", "b"])
    assert node in {"a", "b"} - {holds(gpupack)["p0"]}
    wait_until(lambda: node not in nominations(api).values(), "the displaced nominations to be withdrawn", 15)


def test_pod_that_fits_nowhere_leaves_the_plan_alone(api, gpupack):
    first, *_ = enqueue(api, gpupack, quarters(3))
    gpupack.filter(first, NODES)
    planned = settled_nominations(api, ["p1", "p2"])
    assert not gpupack.filter(api.create(pod("huge", share("17Gi"))), NODES).get("NodeNames")
    assert settled_nominations(api, ["p1", "p2"]) == planned


def test_shortlist_is_the_node_that_prioritize_would_put_first(serve):
    cards = {name: card() for name in NODES}
    cluster = [*(managed_node(name, [cards[name]]) for name in NODES), booked_pod("old", "b", cards["b"], 12288)]
    usual, item = serve(cluster), quarter("p")
    assert usual.filter(item, NODES)["NodeNames"] == NODES
    scores = usual.prioritize(item, NODES)
    assert serve(cluster, "--shortlist").filter(item, NODES)["NodeNames"] == [max(scores, key=scores.get)] == ["b"]


@each_of(SOFT)
def test_shortlist_leaves_every_node_to_a_pod_with_soft_preferences(serve, spec):
    gpupack = serve([managed_node(name) for name in NODES], "--shortlist")
    assert gpupack.filter(quarter("p", **spec), NODES)["NodeNames"] == NODES


@pytest.mark.parametrize("options", [(), ("--shortlist",)], ids=["defaults", "shortlist"])
def test_planned_burst_packs_as_tightly_as_one_pod_at_a_time(api, control_plane, connect, tmp_path, options):
    def burst(*more_options):
        """The nodes and cards in use afterwards, and how many pods were nominated."""
        api.wipe()
        for number in range(12):
            cards = [card(), card(), card(), card()]
            api.create(managed_node(f"n{number}", cards))
            api.create(booked_pod(f"old{number}", f"n{number}", cards[0], 1024 * (number + 3)))
        api.create_all(quarters(90, limits=share("3Gi")))
        with (
            connect(*options, *more_options) as gpupack,
            Scheduler(tmp_path, control_plane.kubeconfig, gpupack.port),
        ):
            wait_until(lambda: all("nodeName" in item["spec"] for item in api.pods()), "the burst to be bound", 60)
        pods = api.pods()
        assert audit(api.nodes(), pods) == []
        opened = Counter(node for node, _ in {(item["spec"]["nodeName"], *devices_of(item)["main"]) for item in pods})
        return opened.total(), sum(cards > 1 for cards in opened.values()), len(marked(api))

    *one_at_a_time, nominated = burst("--plan-ahead", 0)
    assert nominated == 0
    *planned, nominated = burst()
    assert nominated > 0
    assert planned == one_at_a_time


def test_binding_that_hangs_blocks_neither_filter_nor_state_nor_other_binds(api, proxy, proxied):
    released = threading.Event()
    rule = proxy.inject("POST", "/stuck/binding", hold_until(released))
    stuck, other = api.create(quarter("stuck")), api.create(quarter("other"))
    with ThreadPoolExecutor(1) as pool:
        hanging = pool.submit(proxied.schedule, stuck, ["a"])
        wait_until(lambda: rule.hits, "the Binding to be sent")
        assert proxied.schedule(other, ["a"]) == "a"
        assert {each["name"]: each["state"] for each in proxied.bookings()} == {"stuck": "binding", "other": "bound"}
        released.set()
        assert hanging.result() == "a"


def test_binds_run_in_parallel_up_to_a_cap_on_connections_that_are_kept(api, proxy, proxied):
    released = threading.Event()
    rule = proxy.inject("POST", "/binding", hold_until(released), ALWAYS)
    pods = api.create_all(quarters(MAX_API_CALLS + 8, limits=share("100Mi")))
    with ThreadPoolExecutor(len(pods)) as pool:
        placed = pool.map(lambda item: proxied.schedule(item, ["a"]), pods)
        wait_until(lambda: sum(each["state"] == "binding" for each in proxied.bookings()) == len(pods), "every bind")
        wait_until(lambda: rule.hits >= MAX_API_CALLS, "the Bindings to be sent")
        time.sleep(QUIET_S)
        in_flight = rule.hits
        released.set()
        assert list(placed) == ["a"] * len(pods)
    assert in_flight == MAX_API_CALLS
    assert len({request.client_port for request in proxy.seen("POST", "/binding")}) == MAX_API_CALLS
