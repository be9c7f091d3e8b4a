"""Borrowed cards on a real API server and scheduler. A thread plays the kubelet and the agent, so as to misbehave."""

import json
import threading
import time

import pytest

from tests.support.audit import devices_of
from tests.support.client import HttpError
from tests.support.objects import card, inventory, name_of, plugin_node, pod, share
from tests.support.priorities import create_classes, ranked
from tests.support.process import wait_until

REPORT = "internal.gpupack.io/report"
CLOSING = "internal.gpupack.io/closing"
ONE_GPU = {"nvidia.com/gpu": 1}


def is_holder(item):
    return "internal.gpupack.io/holder" in item["metadata"].get("labels", {})


class Lender(threading.Thread):
    """Gives each bound nvidia.com/gpu pod the last free cards, reports that, and ends terminating pods."""

    def __init__(self, api, count):
        super().__init__()
        self.api, self.cards, self.given = api, [card() for _ in range(count)], {}
        self.reports, self.ends_sharers, self.stopped, self.clashes = True, True, False, []
        node = plugin_node("a", count)
        node["metadata"]["annotations"] = {"gpupack.io/inventory": inventory(self.cards), REPORT: self.report()}
        self.node, self.written = api.create(node), self.report()

    def report(self):
        pods = [{"namespace": space, "name": name, "devices": uuids} for (space, name), uuids in self.given.items()]
        return json.dumps({"version": 1, "pods": pods})

    def admit(self, item, key):
        wanted = int(item["spec"]["containers"][0]["resources"].get("limits", {}).get("nvidia.com/gpu", 0))
        free = [each["uuid"] for each in self.cards if not any(each["uuid"] in held for held in self.given.values())]
        if wanted > len(free):
            self.api.patch(item, {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}, "status")
        elif wanted:
            self.given[key] = free[-wanted:]

    def step(self):
        bound = [each for each in self.api.pods() if "nodeName" in each["spec"] and each["status"]["phase"] != "Failed"]
        live = {(each["metadata"]["namespace"], name_of(each)): each for each in bound}
        self.given = {key: uuids for key, uuids in self.given.items() if key in live}
        for key, item in sorted(live.items(), key=lambda pair: int(pair[1]["metadata"]["resourceVersion"])):
            if "deletionTimestamp" in item["metadata"] and (self.ends_sharers or key in self.given):
                self.api.delete(item)
            elif key not in self.given:
                self.admit(item, key)
        held = {uuid for key, uuids in self.given.items() if is_holder(live[key]) for uuid in uuids}
        self.clashes += [name_of(each) for each in bound if not cards_of(each) <= held]
        if self.reports and self.written != self.report():
            self.written = self.report()
            self.api.patch(self.node, {"metadata": {"annotations": {REPORT: self.written}}})

    def run(self):
        while not self.stopped:
            try:
                self.step()
            except HttpError as error:
                assert "404" in str(error)
            time.sleep(0.05)


def cards_of(item):
    return {uuid for uuids in devices_of(item).values() for uuid in uuids}


@pytest.fixture
def lend(api, connect, start_scheduler):
    """lend(cards) gives the node's thread and gpupack, with a scheduler running."""
    started = []

    def start(count, *options):
        lender = Lender(api, count)
        started.append(lender)
        lender.start()
        gpupack = connect(*options)
        start_scheduler(gpupack)
        return lender, gpupack

    yield start
    for lender in started:
        lender.stopped = True
        lender.join()


def holders(api):
    return [each for each in api.pods() if is_holder(each)]


def run_all(api, pods):
    return [api.wait_bound(each) for each in api.create_all(pods)]


def test_burst_of_first_sharers_borrows_no_more_than_it_needs_and_gives_it_back(api, lend):
    lender, _ = lend(4)
    sharers = run_all(api, [pod(f"s{i}", share("4Gi")) for i in range(8)])
    assert len(set().union(*map(cards_of, sharers))) == 2
    run_all(api, [pod("whole", {"nvidia.com/gpu": 2})])
    api.wait_refused(api.create(pod("no-room", share("4Gi"))))
    for each in [*sharers, *[each for each in api.pods() if name_of(each) in ("whole", "no-room")]]:
        api.delete(each)
    run_all(api, [pod("all", {"nvidia.com/gpu": 4})])
    assert holders(api) == []
    assert lender.clashes == []


def test_pod_on_two_cards_gets_two_holders(api, lend):
    lender, _ = lend(3)
    assert len(cards_of(*run_all(api, [pod("wide", share("8Gi", gpus=2))]))) == 2
    assert len(holders(api)) == 2
    assert lender.clashes == []


def test_holder_outlives_a_restart_and_a_terminating_sharer(api, lend, connect):
    lender, gpupack = lend(2)
    (sharer,) = run_all(api, [pod("s", share("4Gi"))])
    lender.ends_sharers = False
    api.delete(sharer, 60)
    gpupack.kill()
    connect(port=gpupack.port)
    time.sleep(3)
    assert cards_of(*run_all(api, [pod("next", share("4Gi"))])) == cards_of(sharer)
    assert len(holders(api)) == 1
    assert lender.clashes == []


def test_closing_holder_takes_no_sharers_and_stays_for_those_it_has(api, lend):
    lender, gpupack = lend(2)
    (first,) = run_all(api, [pod("first", share("4Gi"))])
    (holder,) = holders(api)
    api.patch(holder, {"metadata": {"annotations": {CLOSING: "true"}}})
    wait_until(lambda: not gpupack.filter(pod("probe", share("8Gi", gpus=2)), ["a"])["NodeNames"], "it to close")
    assert cards_of(*run_all(api, [pod("second", share("16Gi"))])) != cards_of(first)
    assert len(holders(api)) == 2
    api.delete(first)
    wait_until(lambda: name_of(holder) not in map(name_of, holders(api)), "the holder to go")
    assert lender.clashes == []


def test_sharers_of_a_lost_holder_are_removed_and_told_why(api, lend):
    lend(2)
    (sharer,) = run_all(api, [pod("s", share("4Gi"))])
    api.patch(holders(api)[0], {"status": {"phase": "Failed"}}, "status")
    wait_until(lambda: api.pods() == [], "the sharer and the failed holder to go")
    path = f"/api/v1/events?fieldSelector=reason=CardLost,involvedObject.uid={sharer['metadata']['uid']}"
    wait_until(lambda: api.call("GET", path)["items"], "an Event")


def test_no_pod_binds_until_the_agent_reports_the_card(api, lend):
    lender, _ = lend(2)
    lender.reports = False
    sharer = api.create(pod("s", share("4Gi")))
    wait_until(lambda: holders(api), "a holder")
    time.sleep(4)
    assert "nodeName" not in api.get(sharer)["spec"]
    lender.reports = True
    api.wait_bound(sharer)
    assert len(holders(api)) == 1


def test_whole_pod_of_another_scheduler_races_a_first_sharer(api, lend):
    lender, _ = lend(1)
    for attempt in range(4):
        sharer = api.create(pod(f"s{attempt}", share("4Gi")))
        time.sleep(0.02 * attempt)
        whole = api.create(pod(f"w{attempt}", ONE_GPU, nodeName="a"))
        time.sleep(0.5)
        api.delete(whole)
        api.wait_bound(sharer)
        api.delete(sharer)
        wait_until(lambda: holders(api) == [], "the card to be given back")
    assert lender.clashes == []


@pytest.mark.parametrize("scheduler", ["gpupack", "another"])
def test_urgent_whole_pod_takes_back_the_cheaper_card(api, lend, scheduler):
    create_classes(api)
    lender, _ = lend(2)
    run_all(api, [ranked("middle", pod("stays", share("16Gi")))])
    run_all(api, [ranked("low", pod(f"goes-{i}", share("4Gi"))) for i in range(2)])
    elsewhere = ranked("top", pod("elsewhere", ONE_GPU, nodeSelector={"no": "node"}))
    api.wait_refused(api.create(elsewhere))
    time.sleep(1)
    assert len(api.pods()) == 6
    urgent = api.create(ranked("high", pod("urgent", ONE_GPU, schedulerName=scheduler)))
    if scheduler == "another":
        refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        api.patch(urgent, {"status": {"conditions": [refused]}}, "status")
        wait_until(lambda: len(holders(api)) == 1, "one holder to go")
    else:
        api.wait_bound(urgent)
    assert {name_of(each) for each in api.pods() if not is_holder(each)} == {"stays", "urgent", "elsewhere"}
    assert lender.clashes == []


def test_borrowing_can_be_turned_off(api, lend):
    lend(2, "--no-borrowing")
    api.wait_refused(api.create(pod("s", share("4Gi"))), "cannot share")
