"""One gpupack on a real API server, while calls fail, events lag, and nodes and cards come and go."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.audit import audit, devices_of
from tests.support.fault_proxy import ALWAYS, FaultProxy, LateRequest, answer, drop_reply, drop_request, hang
from tests.support.kube_api import path_of
from tests.support.objects import (
    INVENTORY,
    booked_pod,
    card,
    example_node,
    inventory,
    managed_node,
    name_of,
    plugin_node,
    pod,
    share,
)
from tests.support.process import wait_until

ONE_GPU = {"nvidia.com/gpu": 1}


@pytest.fixture
def proxy(control_plane, api, cleanup):
    return cleanup.enter_context(FaultProxy(control_plane))


@pytest.fixture
def gpupack(api, proxy, tmp_path, start_gpupack):
    """Behind the proxy, with a node `n` of one card. Holds outlast the test, so their end hides no leak."""
    api.create(managed_node("n"))
    return start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig"), "--hold-seconds", 600)


def whole(name):
    return pod(name, share("16Gi"))


def offer_and_bind(gpupack, item):
    assert gpupack.filter(item, ["n"])["NodeNames"] == ["n"]
    return gpupack.bind(item, "n")


def booked(gpupack):
    return sorted(each["name"] for each in gpupack.bookings())


def cards_of(gpupack, name):
    return (gpupack.node_state(name) or {"gpus": []})["gpus"]


@pytest.mark.parametrize(
    "fault",
    [answer(404), answer(409), answer(500), answer(429, retry_after_s=30), drop_request, hang],
    ids=["404", "409", "500", "429 for longer than a bind may take", "dropped", "silent connection"],
)
def test_failed_binding_frees_the_room_and_the_next_try_works(api, proxy, gpupack, fault):
    item = api.create(whole("p"))
    proxy.inject("POST", "/binding", fault)
    assert offer_and_bind(gpupack, item)
    wait_until(lambda: not booked(gpupack), "the room to be freed")
    assert len(proxy.seen("POST", "/binding")) == 1
    assert offer_and_bind(gpupack, api.get(item)) == ""


def test_throttled_binding_waits_as_asked_and_keeps_its_room(api, proxy, gpupack):
    rule = proxy.inject("POST", "/binding", answer(429, retry_after_s=1), times=2)
    item, rival = api.create(whole("p")), api.create(whole("rival"))
    with ThreadPoolExecutor(1) as pool:
        started = time.monotonic()
        attempt = pool.submit(offer_and_bind, gpupack, item)
        wait_until(lambda: rule.hits, "the refusal")
        assert gpupack.schedule(rival, ["n"]) is None
        assert attempt.result() == ""
    assert time.monotonic() - started >= 1.99


def test_binding_whose_reply_is_lost_stays_booked(api, proxy, gpupack):
    item = api.create(whole("p"))
    proxy.watches_flow.clear()
    proxy.inject("POST", "/binding", drop_reply)
    assert offer_and_bind(gpupack, item) == ""
    assert [(each["name"], each["state"]) for each in gpupack.bookings()] == [("p", "bound")]


@pytest.mark.parametrize("lands", [True, False], ids=["lands first", "is voided first"])
def test_binding_in_doubt_keeps_its_room_until_it_lands_or_never_can(api, proxy, gpupack, lands):
    item, rival = api.create(whole("p")), api.create(whole("rival"))
    proxy.watches_flow.clear()
    binding = LateRequest(hang_up=True)
    proxy.inject("POST", "/binding", binding)
    blind = proxy.inject("GET", path_of(item), answer(503), ALWAYS)
    assert offer_and_bind(gpupack, item)
    wait_until(lambda: blind.hits > 1, "another look at the pod")
    assert gpupack.schedule(rival, ["n"]) is None
    if lands:
        assert binding.deliver() == 201
        blind.lift()
        wait_until(lambda: [each["state"] for each in gpupack.bookings()] == ["bound"], "the pod to be found bound")
    else:
        blind.lift()
        wait_until(lambda: not booked(gpupack), "the room to be freed")
        assert binding.deliver() == 409


def test_late_delete_of_an_old_pod_leaves_the_card_to_its_namesake(api, proxy, gpupack):
    old = api.create(pod("p", share("4Gi")))
    assert offer_and_bind(gpupack, old) == ""
    proxy.watches_flow.clear()
    api.delete(old)
    new = api.create(pod("p", share("12Gi")))
    assert offer_and_bind(gpupack, new) == ""
    proxy.watches_flow.set()
    wait_until(lambda: [each["uid"] for each in gpupack.bookings()] == [new["metadata"]["uid"]], "the old pod to go")
    assert gpupack.schedule(api.create(pod("rival", share("8Gi"))), ["n"]) is None


def test_eight_binds_that_fit_one_node_all_succeed_at_the_first_try(api, proxy, gpupack):
    pods = api.create_all(pod(f"p{i}", share("2Gi")) for i in range(8))
    together = threading.Barrier(len(pods))
    proxy.inject("POST", "/binding", lambda exchange: (together.wait(10), exchange.forward()), len(pods))
    with ThreadPoolExecutor(len(pods)) as pool:
        assert list(pool.map(lambda item: offer_and_bind(gpupack, item), pods)) == [""] * len(pods)
    assert len(proxy.seen("POST", "/binding")) == len(pods)


def test_pod_refused_because_our_delete_event_lagged_is_woken(api, proxy, gpupack, start_scheduler):
    start_scheduler(gpupack)
    resident = api.wait_bound(api.create(whole("resident")))
    waiting = api.create(whole("waiting"))
    api.wait_refused(waiting)
    proxy.watches_flow.clear()
    api.delete(resident)
    time.sleep(4)  # the scheduler's retries, after which it would leave the pod for five minutes
    assert "nodeName" not in api.get(waiting)["spec"]
    proxy.watches_flow.set()
    api.wait_bound(waiting)


def test_bookings_outlive_an_api_server_restart_and_later_changes_are_seen(api, control_plane, connect):
    api.create(managed_node("n", 2))
    gpupack = connect()
    stays, leaves, waiting = (api.create(whole(name)) for name in ("stays", "leaves", "waiting"))
    assert [gpupack.schedule(item, ["n"]) for item in (stays, leaves)] == ["n", "n"]
    control_plane.stop_api_server()
    try:
        wait_until(lambda: not gpupack.is_ready(), "the lease to lapse")
        assert booked(gpupack) == ["leaves", "stays"]
    finally:
        control_plane.start_api_server()
    api.delete(leaves)
    wait_until(lambda: booked(gpupack) == ["stays"] and gpupack.is_ready(), "gpupack to catch up")
    assert gpupack.schedule(waiting, ["n"]) == "n"
    assert audit(api.nodes(), api.pods()) == []


def test_node_that_vanishes_and_returns_keeps_its_bookings(api, connect):
    taken, free = card(), card()
    node = managed_node("n", [taken, free])
    api.create_all([node, booked_pod("resident", "n", taken, 16384)])
    gpupack = connect()
    item = api.create(whole("p"))
    api.delete(node)
    wait_until(lambda: not cards_of(gpupack, "n"), "the node to go")
    assert gpupack.schedule(item, ["n"]) is None
    api.create(node)
    wait_until(lambda: cards_of(gpupack, "n"), "the node to return")
    assert gpupack.schedule(item, ["n"]) == "n"
    assert devices_of(api.get(item)) == {"main": [free["uuid"]]}


def test_cards_that_vanish_and_return_keep_their_bookings(api, connect):
    cards = [card() for _ in range(8)]
    node = api.create(managed_node("n", cards))
    api.create_all(booked_pod(f"p{i}", "n", each, 12288) for i, each in enumerate(cards))
    gpupack = connect()
    for present in (cards[1:7], cards[::-1]):
        api.patch(node, {"metadata": {"annotations": {INVENTORY: inventory(present)}}})
        wait_until(lambda present=present: len(cards_of(gpupack, "n")) == len(present), "the new inventory")
        assert [each["freeMemoryMiB"] for each in cards_of(gpupack, "n")] == [4096] * len(present)
        assert len(gpupack.node_state("n")["warnings"]) == len(cards) - len(present)
        assert gpupack.state()["summary"]["pods"] == len(cards)


def test_plugin_cards_that_drop_from_eight_to_six_under_pods_leave_no_negative_room(api, connect):
    node = api.create(plugin_node("n", 8))
    residents = api.create_all(pod(f"p{i}", ONE_GPU, nodeName="n") for i in range(8))
    gpupack = connect()

    def pool():
        [only] = gpupack.node_state("n")["resources"]
        return only["allocatable"], only["used"], only["free"]

    api.patch(node, {"status": {"allocatable": {"nvidia.com/gpu": "6"}}}, "status")
    wait_until(lambda: pool() == (6, 8, 0), "the smaller node")
    assert gpupack.state()["summary"]["freeMemoryMiB"] == 0
    for item in residents[:2]:
        api.delete(item)
    wait_until(lambda: pool() == (6, 6, 0), "two pods to go")
    assert gpupack.schedule(api.create(pod("new", ONE_GPU)), ["n"]) is None


def test_shared_node_takes_no_pods_while_the_plugin_lists_replicas_of_a_bad_card(api, connect):
    node = api.create(plugin_node("n", 2, 4))
    gpupack = connect()
    item = api.create(pod("p", ONE_GPU))
    api.patch(node, {"status": {"allocatable": {"nvidia.com/gpu": "7"}}}, "status")
    wait_until(lambda: gpupack.node_state("n")["warnings"], "a warning")
    assert gpupack.schedule(item, ["n"]) is None
    api.patch(node, {"status": {"allocatable": {"nvidia.com/gpu": "8"}}}, "status")
    wait_until(lambda: not gpupack.node_state("n")["warnings"], "the warning to go")
    assert gpupack.schedule(item, ["n"]) == "n"


def test_state_flags_a_node_whose_allocatable_contradicts_its_inventory(api, connect):
    nodes = [plugin_node("agrees", 2), plugin_node("differs", 3)]
    for node in nodes:
        node["metadata"]["annotations"][INVENTORY] = inventory([card(), card()])
    api.create_all(nodes)
    gpupack = connect()
    assert gpupack.node_state("agrees")["warnings"] == []
    assert "has 3 devices" in " ".join(gpupack.node_state("differs")["warnings"])


def test_whole_gpu_pods_are_accepted_once_mig_is_off_though_its_keys_remain(api, connect):
    node = api.create(example_node("mig-mixed"))
    name = name_of(node)
    gpupack = connect()
    item = api.create(pod("p", ONE_GPU))
    assert gpupack.schedule(item, [name]) is None
    amounts = {key: "0" for key in node["status"]["capacity"] if "/mig-" in key} | {"nvidia.com/gpu": "2"}
    api.patch(node, {"metadata": {"labels": {"nvidia.com/gpu.replicas": "1"}}})
    api.patch(node, {"status": {"capacity": amounts, "allocatable": amounts}}, "status")
    wait_until(lambda: {each["mode"] for each in cards_of(gpupack, name)} == {"whole"}, "whole cards")
    assert gpupack.schedule(item, [name]) == name
