"""What the extender makes of the agent's annotations."""

import json

import pytest

from tests.support.client import Client
from tests.support.objects import (
    INVENTORY,
    booked_pod,
    card,
    inventory,
    managed_node,
    mig_card,
    node,
    plugin_node,
    pod,
    share,
)
from tests.support.process import wait_until

REPORT = "internal.gpupack.io/report"
GPU = "nvidia.com/gpu"


def report(held=None, usage=None):
    pods = [
        {"namespace": "default", "name": name, "devices": [device["uuid"] for device in devices]}
        for name, devices in (held or {}).items()
    ]
    return json.dumps({"version": 1, "pods": pods, "usage": usage or {}})


def with_agent(item, cards, held=None, usage=None):
    item["metadata"]["annotations"] = {INVENTORY: inventory(cards), REPORT: report(held, usage)}
    return item


def plugin_pod(name, count=1, resource=GPU):
    return pod(name, {resource: count}, nodeName="a")


def holder(name):
    result = plugin_pod(name)
    result["metadata"]["labels"] = {"internal.gpupack.io/holder": "true"}
    return result


def places(gpupack, *fields):
    return sorted((each["name"], each["gpu"]["index"], *map(each.get, fields)) for each in gpupack.bookings())


def test_reported_replicas_are_shown_where_they_are_and_the_rest_fill_the_gaps(serve):
    cards = [card() for _ in range(3)]
    held = {"known": [cards[0], cards[0]], "partly": [cards[2]], "gone": [cards[1]]}
    pods = [plugin_pod("unknown"), plugin_pod("known", 2), plugin_pod("partly", 3)]
    gpupack = serve([with_agent(plugin_node("a", 3, 4), cards, held), *pods])
    shown = places(gpupack, "replicas", "estimated")
    assert [each for each in shown if not each[3]] == [("known", 0, 2, False), ("partly", 2, 1, False)]
    assert [gpu["freeReplicas"] for gpu in gpupack.node_state("a")["gpus"]] == [2, 2, 2]


def test_a_mig_pod_is_shown_on_its_very_slice(serve):
    cards = [mig_card(), mig_card()]
    resources = {"nvidia.com/mig-1g.10gb": 4, "nvidia.com/mig-2g.20gb": 2, "nvidia.com/mig-3g.40gb": 2}
    mixed = with_agent(node("a", resources=resources), cards, {"p": [cards[1]["slices"][1]]})
    gpupack = serve([mixed, plugin_pod("p", resource="nvidia.com/mig-1g.10gb")])
    assert places(gpupack, "slice", "estimated") == [("p", 1, 1, False)]


def test_a_pod_on_a_failed_card_is_shown_there_with_the_reason(serve):
    cards = [card(), card(healthy=False, reason="Xid 79 " + "é" * 100)]
    gpupack = serve([with_agent(plugin_node("a", 2), cards, {"p": [cards[1]]}), plugin_pod("p")])
    assert places(gpupack, "estimated") == [("p", 1, False)]
    assert [gpu["reason"] for gpu in gpupack.node_state("a")["gpus"]] == [None, "Xid 79 " + "?" * 88]
    assert gpupack.state()["summary"]["bookedMemoryMiB"] == 16384


def test_a_lending_node_counts_each_card_once_and_hides_its_holders(serve):
    cards = [card() for _ in range(5)]
    lender = with_agent(plugin_node("a", 5), cards, {"holder": [cards[0]], "whole": [cards[1]]})
    pods = [holder("holder"), booked_pod("sharer", "a", cards[0], 4096), plugin_pod("whole"), plugin_pod("new")]
    gpupack = serve([lender, *pods], "--hold-seconds", 600)
    shown, summary = gpupack.node_state("a"), gpupack.state()["summary"]
    assert shown["warnings"] == []
    assert [(gpu["mode"], gpu["borrowed"]) for gpu in shown["gpus"]] == [("fractional", True)] + [("whole", False)] * 4
    assert [gpu["freeMemoryMiB"] for gpu in shown["gpus"]] == [12288, 0, 0, 16384, 16384]
    assert places(gpupack, "estimated") == [("new", 2, True), ("sharer", 0, False), ("whole", 1, False)]
    assert (summary["pods"], summary["bookedMemoryMiB"], summary["freeMemoryMiB"]) == (3, 36864, 45056)

    for name, memory in (("joins", "12Gi"), ("opens", "14Gi")):
        assert gpupack.filter(pod(name, share(memory)), ["a"])["NodeNames"] == ["a"]
    assert {each["name"] for each in gpupack.bookings() if each["estimated"]} == {"new", "opens"}
    summary = gpupack.state()["summary"]
    assert (summary["bookedMemoryMiB"], summary["freeMemoryMiB"], summary["strandedMemoryMiB"]) == (63488, 16384, 2048)


def test_a_lost_holder_is_warned_of(api, connect):
    cards = [card(), card()]
    api.create(with_agent(plugin_node("a", 2), cards))
    api.delete(api.create(booked_pod("sharer", "a", cards[0], 4096)), grace_s=600)
    shown = connect().node_state("a")
    assert ["lost its holder" in warning for warning in shown["warnings"]] == [True]
    assert [(gpu["borrowed"], gpu["freeMemoryMiB"]) for gpu in shown["gpus"]] == [(False, 0)] * 2


@pytest.mark.parametrize("links", [[0], [0, -1], [0, 65536], [0, "NV4"], 7])
def test_bad_links_are_named(serve, links):
    shown = serve([managed_node("a", [card(links=[0, 10]), card(links=links)])]).node_state("a")
    assert "gpus[1]: links" in shown["warnings"][0]
    assert shown["gpus"] == []


def test_links_allow_for_cards_that_only_the_plugin_knows(serve):
    cards = [card(links=[0, 10]), card(links=[10, 0])]
    gpupack = serve([with_agent(plugin_node("a", 8), cards)])
    assert gpupack.schedule(pod("p", {GPU: 8}), ["a"]) == "a"


def test_overuse_is_flagged_beyond_the_allowance_without_giving_away_names(serve):
    device = card(81920)
    amounts = {"a": (1000, 1128), "b": (1000, 1129), "c": (10000, 10500), "d": (10000, 10501), "e": (1000, None)}
    amounts |= {"f": (25000, 26024), "g": (25000, 26025)}
    pods = {name: booked_pod(name, "a", device, booked) for name, (booked, _) in amounts.items()}
    usage = {pods[name]["metadata"]["uid"]: {device["uuid"]: used} for name, (_, used) in amounts.items()}
    gpupack = serve(
        [with_agent(managed_node("a"), [device], usage=usage), *pods.values()], "--status-listen", "127.0.0.1:0"
    )
    expected = [(name, 0, used, name in "bdg") for name, (_, used) in amounts.items()]
    assert places(gpupack, "usedMemoryMiB", "overuse") == expected
    public = Client(gpupack.status_port).call("GET", "/state")
    assert public["summary"]["overusingPods"] == 3
    assert {(each["name"], each["uid"]) for each in public["nodes"][0]["gpus"][0]["pods"]} == {(None, None)}


def test_an_overusing_pod_gets_one_event(api, connect):
    device = card()
    managed = api.create(managed_node("a", [device]))
    first, second = (api.create(booked_pod(name, "a", device, 1000))["metadata"]["uid"] for name in ("p", "q"))
    connect()

    def use(amounts):
        usage = {uid: {device["uuid"]: used} for uid, used in amounts.items()}
        api.patch(managed, {"metadata": {"annotations": {REPORT: report(usage=usage)}}})

    def events(uid):
        found = api.call("GET", f"/api/v1/events?fieldSelector=involvedObject.uid={uid}")["items"]
        return [(each["reason"], each["message"].partition(",")[0]) for each in found]

    use({first: 3000, second: 900})
    wait_until(lambda: events(first), "the Event")
    assert events(second) == []
    use({first: 4000, second: 2000})
    wait_until(lambda: events(second), "the other pod's Event")
    assert events(first) == [("GPUMemoryOveruse", f"Uses 3000 MiB of {device['uuid']} but booked 1000 MiB")]
