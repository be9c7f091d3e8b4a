"""The agent and the extender together evict a pod that has taken a neighbour's GPU memory."""

import time

import pytest

from tests.support.agent import REPORT
from tests.support.kube_api import budgets_path
from tests.support.objects import annotation_of, booked_pod, budget_over, is_terminating, labelled, uid_of
from tests.support.process import wait_until

MEASURE = "internal.gpupack.io/measure"
QUICK = ("--backstop-seconds", "1")


@pytest.fixture
def sharers(api, host, machine):
    """Two pods that booked half of a card each, of which the first uses three quarters."""
    host.change(labels={"gpupack.io/managed": "true"})
    device = machine.gpus[0]
    pods = [api.create(labelled(booked_pod(name, "gpu", device, 8192), name=name)) for name in ("greedy", "modest")]
    for pid, each in enumerate(pods, 10):
        api.patch(each, {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}, "status")
        machine.write_proc(f"{pid}/cgroup", f"0::/kubepods/pod{uid_of(each)}/c\n")
    device["processes"] = [{"pid": 10, "memoryMiB": 12288}, {"pid": 11, "memoryMiB": 1024}]
    machine.save()
    host.start()
    return pods


def wait_asked(api, host):
    return wait_until(lambda: annotation_of(api.get(host.node), MEASURE), "the request to measure")


def test_a_budget_delays_the_eviction_and_the_pod_is_told_of_both(api, sharers, connect):
    greedy, modest = sharers
    api.call("POST", budgets_path(), budget_over("guard", [greedy], 1))
    connect(*QUICK)
    api.wait_event(greedy, "OveruseEvictionBlocked")
    assert not is_terminating(api.get(greedy))
    api.call("DELETE", f"{budgets_path()}/guard")
    api.wait_event(greedy, "EvictedForOveruse")
    assert [is_terminating(api.get(each)) for each in sharers] == [True, False]
    assert api.event_reasons(modest) == set()


def test_a_report_that_a_stopped_agent_left_evicts_nobody(api, host, machine, sharers, connect):
    host.agent.stop()
    machine.gpus[0]["processes"][0]["memoryMiB"] = 8000
    machine.save()
    connect(*QUICK)
    request = wait_asked(api, host)
    time.sleep(3)
    host.start()
    host.wait(lambda: host.annotation(REPORT).get("measured") == request)
    assert not any(is_terminating(api.get(each)) for each in sharers)


def test_the_agent_measures_when_asked_however_small_the_change(host, machine, sharers):
    machine.gpus[0]["processes"][0]["memoryMiB"] = 12280
    machine.save()
    host.change(annotations={MEASURE: "1"})
    host.wait(lambda: host.annotation(REPORT).get("measured") == "1")
    assert host.annotation(REPORT)["usage"][uid_of(sharers[0])] == {machine.gpus[0]["uuid"]: 12280}


def test_the_backstop_can_be_turned_off(api, host, sharers, connect):
    connect("--no-backstop")
    api.wait_event(sharers[0], "GPUMemoryOveruse")
    time.sleep(1)
    assert annotation_of(api.get(host.node), MEASURE) is None
