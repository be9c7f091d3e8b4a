"""gpupack on a real API server. The tests play the scheduler, so that they choose the order of calls."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.audit import audit, devices_of
from tests.support.gpupack import refusals
from tests.support.objects import (
    ALLOCATION,
    INVENTORY,
    booked_pod,
    card,
    container,
    example_node,
    inventory,
    managed_node,
    mig_card,
    name_of,
    plugin_node,
    pod,
    share,
)
from tests.support.process import wait_until

ONE_GPU = {"nvidia.com/gpu": 1}
LONG_HOLDS = ("--hold-seconds", 60)


def place(api, gpupack, item, node_name):
    """Creates and binds the pod, and gives it as the API server then has it."""
    assert gpupack.schedule(api.create(item), [node_name]) == node_name
    return api.get(item)


def record_of(item):
    return json.loads(item["metadata"]["annotations"][ALLOCATION])


def catch_up(api, gpupack):
    """Waits until gpupack has seen every change made to pods so far: a watch keeps their order."""
    api.create(plugin_node("marker"))
    marker = api.create(pod("marker", ONE_GPU, nodeName="marker"))
    wait_until(lambda: any(each["name"] == "marker" for each in gpupack.bookings()), "the marker pod")
    api.delete(marker)
    api.delete(plugin_node("marker"))
    wait_until(lambda: not gpupack.node_state("marker"), "the marker node to go")


def test_binding_carries_the_record_and_the_containers_variables(api, connect):
    t4 = card(15360, "Tesla-T4", reservedMiB=450)
    api.create(managed_node("a", [t4]))
    bound = place(api, connect(), pod("p", share("8Gi", 25)), "a")

    assert bound["spec"]["nodeName"] == "a"
    devices = [{"uuid": t4["uuid"], "memoryMiB": 8192, "compute": 25}]
    assert record_of(bound) == {"version": 1, "containers": [{"name": "main", "devices": devices}]}
    annotations = bound["metadata"]["annotations"]
    assert annotations["devices.gpupack.io/main"] == f"runtime.nvidia.com/gpu={t4['uuid']}"
    assert annotations["memory-mib.gpupack.io/main"] == "8192"
    assert 0.53 <= float(annotations["memory-fraction.gpupack.io/main"]) <= 8192 / 15360


def test_record_of_a_slice_names_its_card_and_the_prefix_is_a_setting(api, connect):
    parent = mig_card()
    api.create(managed_node("a", [parent]))
    bound = place(api, connect("--device-prefix", ""), pod("p", share("30Gi")), "a")
    [device] = record_of(bound)["containers"][0]["devices"]
    assert (device["uuid"], device["card"]) == (parent["slices"][3]["uuid"], parent["uuid"])
    assert bound["metadata"]["annotations"]["devices.gpupack.io/main"] == device["uuid"]


def test_record_of_a_plugin_pod_names_no_device(api, connect):
    api.create(plugin_node("a"))
    bound = place(api, connect(), pod("p", ONE_GPU), "a")
    assert record_of(bound)["containers"] == [{"name": "main", "resource": "nvidia.com/gpu", "count": 1}]
    assert devices_of(bound) == {}


def test_four_of_ten_quarter_cards_bind_when_all_bind_at_once(api, connect):
    api.create(managed_node("a"))
    gpupack = connect(*LONG_HOLDS)
    pods = api.create_all(pod(f"p{i}", share("4Gi")) for i in range(10))
    for item in pods:
        gpupack.filter(item, ["a"])
    with ThreadPoolExecutor(len(pods)) as pool:
        errors = list(pool.map(lambda item: gpupack.bind(item, "a"), pods))
    assert errors.count("") == 4
    assert sum("nodeName" in item["spec"] for item in api.pods()) == 4
    assert audit(api.nodes(), api.pods()) == []


def test_bind_to_another_node_than_the_favourite_books_only_there(api, connect):
    cards = {"a": card(), "b": card()}
    api.create_all(managed_node(name, [each]) for name, each in cards.items())
    gpupack = connect(*LONG_HOLDS)
    item = api.create(pod("p", share("4Gi")))
    gpupack.filter(item, list(cards))
    scores = gpupack.prioritize(item, list(cards))
    other = min(cards, key=lambda name: scores.get(name, 0))

    assert gpupack.bind(item, other) == ""
    assert devices_of(api.get(item)) == {"main": [cards[other]["uuid"]]}
    assert [each["node"] for each in gpupack.bookings()] == [other]


def test_repeating_filter_and_bind_for_a_bound_pod_changes_nothing(api, connect):
    api.create_all([managed_node("a"), managed_node("b")])
    gpupack = connect(*LONG_HOLDS)
    item = api.create(pod("p", share("12Gi")))
    gpupack.schedule(item, ["a"])
    catch_up(api, gpupack)
    before = api.get(item), gpupack.state()

    gpupack.filter(item, ["a", "b"])
    assert gpupack.bind(item, "a") == ""
    assert (api.get(item), gpupack.state()) == before


def test_equal_pods_bound_in_reverse_order_each_keep_their_own_card(api, connect):
    api.create(managed_node("a", 2))
    gpupack = connect(*LONG_HOLDS)
    pods = api.create_all(pod(name, share("12Gi")) for name in ("first", "second"))
    for item in pods:
        gpupack.filter(item, ["a"])
    assert [gpupack.bind(item, "a") for item in reversed(pods)] == ["", ""]

    booked = {each["name"]: {"main": [each["gpu"]["uuid"]]} for each in gpupack.bookings()}
    assert {name_of(item): devices_of(item) for item in api.pods()} == booked
    assert booked["first"] != booked["second"]


def test_pod_that_would_not_get_its_card_is_refused(api, connect):
    api.create(managed_node("a"))
    item = pod("p", share("1Gi"))
    item["spec"]["containers"][0]["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    assert "NVIDIA_VISIBLE_DEVICES" in refusals(connect().filter(api.create(item), ["a"]))["a"]


def test_record_written_by_the_user_is_replaced(api, connect):
    taken, free = card(), card()
    api.create_all([managed_node("a", [taken, free]), booked_pod("owner", "a", taken, 16384)])
    copy = booked_pod("copy", "a", taken, 16384)
    del copy["spec"]["nodeName"]
    assert devices_of(place(api, connect(), copy, "a")) == {"main": [free["uuid"]]}


def test_binding_that_the_server_refuses_books_nothing(api, connect):
    api.create(managed_node("a"))
    gpupack = connect(*LONG_HOLDS)
    gated = api.create(pod("gated", share("4Gi"), schedulingGates=[{"name": "example.com/wait"}]))
    for item in (gated, pod("never-created", share("4Gi"))):
        assert gpupack.filter(item, ["a"])["NodeNames"] == ["a"]
        assert gpupack.bind(item, "a")
    wait_until(lambda: not gpupack.bookings(), "the room to be freed")


def test_binding_does_not_land_on_a_new_pod_of_the_same_name(api, connect):
    api.create(managed_node("a"))
    gpupack = connect()
    new = api.create(pod("p", share("16Gi")))
    old = pod("p", share("1Gi"))
    gpupack.filter(old, ["a"])
    assert gpupack.bind(old, "a")
    assert "nodeName" not in api.get(new)["spec"]


def test_restart_rebuilds_every_booking(api, connect):
    api.create_all([managed_node("a", 3), managed_node("mig", [mig_card()]), plugin_node("shared", 2, 4)])
    first = connect()
    init_containers = [container("init", share("12Gi")), container("sidecar", share("1Gi"), sidecar=True)]
    place(api, first, pod("staged", share("4Gi", 10), initContainers=init_containers), "a")
    place(api, first, pod("wide", share("20Gi", gpus=2)), "a")
    place(api, first, pod("slice", share("10Gi")), "mig")
    place(api, first, pod("replica", ONE_GPU), "shared")
    api.delete(place(api, first, pod("terminating", share("2Gi")), "a"), grace_s=300)
    catch_up(api, first)
    before = first.state()
    first.kill()

    after = connect().state()
    for state in (before, after):
        del state["summary"]["leading"]  # the killed one may still hold the lease
        state["nodes"].sort(key=lambda node: node["name"])
        for gpu in (gpu for node in state["nodes"] for gpu in node["gpus"]):
            gpu["pods"].sort(key=lambda each: each["name"])
    assert after == before
    assert after["summary"]["pods"] == 5
    assert audit(api.nodes(), api.pods()) == []


def test_room_is_freed_when_a_pod_finishes_and_not_while_it_terminates(api, connect):
    api.create(managed_node("a"))
    gpupack = connect()
    item = place(api, gpupack, pod("p", share("16Gi")), "a")
    api.delete(item, grace_s=300)
    catch_up(api, gpupack)
    assert [each["name"] for each in gpupack.bookings()] == ["p"]
    api.patch(item, {"status": {"phase": "Succeeded"}}, "status")
    wait_until(lambda: not gpupack.bookings(), "the room to be freed")


def test_pods_that_other_schedulers_bound_count_once(api, connect):
    slice_3g = {"nvidia.com/mig-3g.40gb": 1}
    node = name_of(api.create(example_node("mig-mixed")))
    foreign = {"schedulerName": "default-scheduler", "nodeName": node}
    early = api.create(pod("early", slice_3g, **foreign))
    gpupack = connect()
    api.patch(early, {"metadata": {"labels": {"seen": "twice"}}})
    api.create(pod("late", {"cpu": 10, **slice_3g}, **foreign))
    catch_up(api, gpupack)

    assert sorted(each["name"] for each in gpupack.bookings()) == ["early", "late"]
    assert gpupack.node_state(node)["freeCpuMilli"] == 53800
    assert gpupack.schedule(pod("ours", slice_3g), [node]) is None


@pytest.mark.parametrize("record", [None, "{", '{"version": 99}', '{"version": 1, "containers": []}'])
def test_unreadable_record_closes_its_node_until_the_pod_goes(api, connect, record):
    bad = pod("bad", share("1Gi"), {ALLOCATION: record} if record else {}, nodeName="a")
    api.create_all([managed_node("a", 2), managed_node("b"), bad])
    gpupack = connect()
    item = api.create(pod("p", share("1Gi")))
    assert gpupack.filter(item, ["a", "b"])["NodeNames"] == ["b"]
    assert "bad" in " ".join(gpupack.node_state("a")["warnings"])

    api.delete(bad)
    wait_until(lambda: gpupack.filter(item, ["a"]).get("NodeNames"), "the node to open")


def test_bookings_follow_uuids_when_cards_are_removed_and_reordered(api, connect):
    gone, used, free = card(), card(), card()
    node = api.create(managed_node("a", [gone, used, free]))
    api.create(booked_pod("p", "a", used, 16384))
    gpupack = connect()
    api.patch(node, {"metadata": {"annotations": {INVENTORY: inventory([used, free])}}})
    wait_until(lambda: len(gpupack.node_state("a")["gpus"]) == 2, "the new inventory")
    assert devices_of(place(api, gpupack, pod("q", share("1Gi")), "a")) == {"main": [free["uuid"]]}


def test_pod_seen_before_its_node_counts_once_the_node_appears(api, connect):
    device = card()
    api.create(booked_pod("p", "a", device, 16384))
    gpupack = connect()
    api.create(managed_node("a", [device]))
    [gpu] = wait_until(lambda: gpupack.node_state("a")["gpus"], "the node's card")
    assert gpu["freeMemoryMiB"] == 0


def test_nothing_is_placed_until_the_cluster_has_been_read(api, control_plane, start_gpupack, tmp_path):
    api.create(managed_node("a"))
    item = api.create(pod("p", share("1Gi")))
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", {"token": control_plane.tokens["nobody"]})
    gpupack = start_gpupack("--kubeconfig", kubeconfig, wait_ready=False)
    wait_until(lambda: "forbidden" in gpupack.output(), "the server's refusal to be logged")

    assert gpupack.http.send("GET", "/healthz").status == 200
    assert gpupack.http.send("GET", "/readyz").status == 503
    assert gpupack.filter(item, ["a"])["Error"]
    assert gpupack.bind(item, "a")
