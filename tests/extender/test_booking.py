"""Holds, binds and capacity, on a cluster file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.objects import booked_pod, card, managed_node, owned_by, plugin_node, pod, share
from tests.support.process import wait_until

LONG_HOLDS = ("--hold-seconds", 60)


def placements(gpupack):
    return sorted((each["name"], each["node"], each["state"]) for each in gpupack.bookings())


def test_pods_filtered_back_to_back_do_not_get_the_same_share(serve):
    gpupack = serve([managed_node("a")], *LONG_HOLDS)
    passed = [bool(gpupack.filter(pod(f"p{i}", share("4Gi")), ["a"]).get("NodeNames")) for i in range(6)]
    assert passed == [True] * 4 + [False] * 2
    assert gpupack.state()["summary"]["heldPods"] == 4


def test_filtering_again_replaces_the_hold(serve):
    gpupack = serve([managed_node("a"), managed_node("b")], *LONG_HOLDS)
    item = pod("p", share("16Gi"))
    for name in ("a", "a", "b"):
        assert gpupack.filter(item, [name])["NodeNames"] == [name]
        assert placements(gpupack) == [("p", name, "held")]


def test_prioritize_agrees_with_the_hold(serve):
    names = ["a", "b", "c"]
    gpupack = serve(map(managed_node, names), *LONG_HOLDS)
    item = pod("p", share("16Gi"))
    gpupack.filter(item, names)
    [held] = gpupack.bookings()
    assert gpupack.prioritize(item, names[::-1])[held["node"]] == 10


def test_hold_ends_when_bind_never_comes(serve):
    gpupack = serve([managed_node("a")], "--hold-seconds", 1)
    slow = pod("slow", share("16Gi"))
    assert gpupack.filter(slow, ["a"])["NodeNames"] == ["a"]
    wait_until(lambda: not gpupack.bookings(), "the hold to end")
    assert gpupack.schedule(pod("next", share("16Gi")), ["a"]) == "a"
    assert gpupack.bind(slow, "a")
    assert placements(gpupack) == [("next", "a", "bound")]


def test_late_bind_succeeds_while_the_room_is_still_free(serve):
    gpupack = serve([managed_node("a")], "--hold-seconds", 1)
    slow = pod("slow", share("16Gi"))
    gpupack.filter(slow, ["a"])
    wait_until(lambda: not gpupack.bookings(), "the hold to end")
    assert gpupack.bind(slow, "a") == ""


def test_racing_binds_to_a_node_that_none_holds_cannot_overbook_it(serve):
    gpupack = serve([managed_node("roomy", 8), managed_node("a")], *LONG_HOLDS)
    pods = [pod(f"p{i}", share("4Gi")) for i in range(24)]
    for item in pods:
        gpupack.filter(item, ["roomy"])
    with ThreadPoolExecutor(len(pods)) as pool:
        errors = list(pool.map(lambda item: gpupack.bind(item, "a"), pods))
    assert errors.count("") == 4
    assert gpupack.node_state("a")["gpus"][0]["freeMemoryMiB"] == 0


def test_bound_pod_cannot_be_bound_elsewhere(serve):
    gpupack = serve([managed_node("a"), managed_node("b")])
    item = pod("p", share("4Gi"))
    gpupack.schedule(item, ["a"])
    assert gpupack.bind(item, "b")
    assert placements(gpupack) == [("p", "a", "bound")]


def test_pending_pod_of_the_file_can_be_bound(serve):
    item = pod("p", share("4Gi"))
    gpupack = serve([managed_node("a"), item])
    assert gpupack.bind(item, "a") == ""
    assert placements(gpupack) == [("p", "a", "bound")]


def test_two_cards_are_refused_when_one_has_room(serve):
    full = card()
    gpupack = serve([managed_node("two", [card(), full]), managed_node("one"), booked_pod("p", "two", full, 16384)])
    filtered = gpupack.filter(pod("q", share("2Gi", gpus=2)), ["one", "two"])
    assert not filtered.get("NodeNames")
    assert "needs 2 cards and only 1" in filtered["FailedAndUnresolvableNodes"]["two"]
    assert "needs 2 cards and only 1" in filtered["FailedAndUnresolvableNodes"]["one"]


def test_room_on_two_cards_does_not_add_up_to_one_share(serve):
    cards = [card(), card()]
    gpupack = serve([managed_node("a", cards), *(booked_pod(f"p{i}", "a", cards[i], 10240) for i in range(2))])
    assert gpupack.schedule(pod("q", share("8Gi")), ["a"]) is None


def test_small_pods_share_a_card_and_leave_the_rest_whole(serve):
    names = ["a", "b"]
    gpupack = serve(managed_node(name, 2) for name in names)
    for i in range(4):
        gpupack.schedule(pod(f"p{i}", share("4Gi")), names)
    assert len({each["gpu"]["uuid"] for each in gpupack.bookings()}) == 1


def test_spread_keeps_an_owners_pods_apart_across_nodes_then_cards(serve):
    names = ["a", "b"]
    gpupack = serve(managed_node(name, 2) for name in names)
    pods = [owned_by("web", pod(f"p{i}", share("1Gi"), {"gpupack.io/policy": "spread"})) for i in range(4)]
    chosen = [gpupack.schedule(item, names) for item in pods]
    assert sorted(chosen[:2]) == names
    assert len({each["gpu"]["uuid"] for each in gpupack.bookings()}) == 4


@pytest.mark.parametrize(("build", "limits"), [(managed_node, share("1Gi")), (plugin_node, {"nvidia.com/gpu": 1})])
def test_cordoned_node_is_shown_but_left_out_of_the_free_total(serve, build, limits):
    gpupack = serve([build("open"), build("cordoned") | {"spec": {"unschedulable": True}}])
    state = gpupack.state()
    assert {node["name"]: node["schedulable"] for node in state["nodes"]} == {"open": True, "cordoned": False}
    assert (state["summary"]["gpus"], state["summary"]["freeMemoryMiB"]) == (2, 16384)
    assert gpupack.filter(pod("p", limits), ["open", "cordoned"])["NodeNames"] == ["open"]


def test_unhealthy_card_takes_no_pods(serve):
    good = card()
    gpupack = serve([managed_node("a", [card(healthy=False), good])])
    assert [gpupack.schedule(pod(f"p{i}", share("12Gi")), ["a"]) for i in range(2)] == ["a", None]
    assert [each["gpu"]["uuid"] for each in gpupack.bookings()] == [good["uuid"]]


def test_finished_pods_hold_nothing(serve):
    device = card()
    done = [booked_pod(phase, "a", device, 16384) | {"status": {"phase": phase}} for phase in ("Succeeded", "Failed")]
    assert serve([managed_node("a", [device]), *done]).schedule(pod("p", share("16Gi")), ["a"]) == "a"


def test_managed_node_gives_nothing_while_the_plugin_could_give_the_same_card(serve):
    plugin_on = managed_node("plugin-on")
    for amounts in ("capacity", "allocatable"):
        plugin_on["status"][amounts]["nvidia.com/gpu"] = "1"
    leftover = pod("leftover", {"nvidia.com/gpu": 1}, nodeName="plugin-pod")
    gpupack = serve([plugin_on, managed_node("plugin-pod"), leftover])
    assert gpupack.schedule(pod("p", share("1Gi")), ["plugin-on", "plugin-pod"]) is None
    assert all(node["warnings"] for node in gpupack.state()["nodes"])
