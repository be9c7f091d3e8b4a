"""The audit itself: other tests trust its silence, so it must speak up for each kind of fault."""

import json

import pytest

from tests.support.audit import audit
from tests.support.objects import ALLOCATION, card, container, managed_node, mig_card, plugin_node, pod, share

CARD, T4, MIG = card(), card(15360, reservedMiB=450), mig_card()
SLICE = MIG["slices"][0]
NODES = [managed_node("managed", [CARD, T4, MIG]), plugin_node("plugin", cards=2)]


def on(devices, limits, annotations=None, init=None):
    """A pod whose app, and init container if any, were given `devices`."""
    uuids = [device["uuid"] for device in devices]
    names = ["main", *([init["name"]] if init else [])]
    record = {"containers": [{"name": name, "devices": [{"uuid": uuid} for uuid in uuids]} for name in names]}
    written = {f"devices.gpupack.io/{name}": ",".join(uuids) for name in names} | {ALLOCATION: json.dumps(record)}
    return pod("p", limits, written | (annotations or {}), nodeName="managed", initContainers=[init] if init else [])


def test_audit_accepts_devices_that_are_exactly_full():
    pods = [
        on([CARD], share("8Gi"), init=container("init", share("12Gi"))),
        on([CARD, T4], share("8Gi", gpus=2)),
        on([T4], share("10814Mi")),
        on([SLICE], share("9984Mi", compute=14)),
        pod("p", {"nvidia.com/gpu": 2}, nodeName="plugin"),
        pod("finished", {"nvidia.com/gpu": 2}, nodeName="plugin") | {"status": {"phase": "Succeeded"}},
        pod("pending", share("1Gi")),
    ]
    assert audit(NODES, pods) == []


FAULTS = {
    "memory": ([on([CARD], share("8Gi")), on([CARD], share("8193Mi"))], "take 16385"),
    "reserved memory": ([on([T4], share("15Gi"))], "has 14910 MiB"),
    "implied memory": ([on([CARD], share(compute=50)), on([CARD], share("9Gi"))], "take 17408"),
    "compute": ([on([CARD], share("1Gi", 60)), on([CARD], share("1Gi", 41))], "take 101"),
    "sidecar": ([on([CARD], share("9Gi"), init=container("s", share("8Gi"), sidecar=True))], "take 17408"),
    "init container": ([on([CARD], share("1Gi"), init=container("i", share("17Gi")))], "take 17408"),
    "whole card": ([on([CARD], share("1Gi", 100)), on([CARD], share("1Gi"))], "for one pod"),
    "isolation": (
        [on([CARD], share("1Gi"), {"gpupack.io/isolation": "hardware"}), on([CARD], share("1Gi"))],
        "for one pod",
    ),
    "shared slice": ([on([SLICE], share("1Gi")), on([SLICE], share("1Gi"))], "for one pod"),
    "weak slice": ([on([SLICE], share(compute=15))], "has 14 compute"),
    "one card twice": ([on([CARD, CARD], share("2Gi", gpus=2))], "asks for 2"),
    "card of another node": ([on([card()], share("1Gi"))], "asks for 1"),
    "no record": ([pod("p", share("1Gi"), nodeName="managed")], "asks for 1"),
    "other card than recorded": ([on([CARD], share("1Gi"), {"devices.gpupack.io/main": T4["uuid"]})], "other than"),
    "plugin resource": ([pod("p", {"nvidia.com/gpu": 3}, nodeName="plugin")], "3 of 2"),
}


@pytest.mark.parametrize(("pods", "words"), FAULTS.values(), ids=FAULTS)
def test_audit_reports(pods, words):
    [fault] = audit(NODES, pods)
    assert words in fault
