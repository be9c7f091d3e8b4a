"""Judges overbooking from pods and nodes alone.

It shares nothing with gpupack. A pod's record says only which devices it has: the amounts come from its spec.
"""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from tests.support.client import Json
from tests.support.objects import ALLOCATION, WHOLE_GPU, cards_of, has_ended, name_of

MIB = 2**20
SUFFIXES = {
    "": 1,
    "m": Fraction(1, 1000),
    **{letter: 1000**power for power, letter in enumerate("kMGTPE", 1)},
    **{f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)},
}


class Device(NamedTuple):
    card: str
    memory_mib: int
    compute: Fraction
    is_slice: bool


class Use(NamedTuple):
    pod: str
    memory_mib: Fraction
    compute: Fraction


def audit(nodes: Sequence[Json], pods: Sequence[Json]) -> list[str]:
    """One line for each fault. Pods that are unbound or have finished hold nothing."""
    residents = defaultdict(list)
    for pod in pods:
        if not has_ended(pod):
            residents[pod["spec"].get("nodeName")].append(pod)
    return [
        f"{name_of(node)}: {fault}"
        for node in nodes
        for check in (_plugin_faults, _device_faults)
        for fault in check(node, residents[name_of(node)])
    ]


def devices_of(pod: Json) -> dict[str, list[str]]:
    """The UUIDs that each container will see."""
    return {
        key.removeprefix("devices.gpupack.io/"): [each.rpartition("=")[2] for each in value.split(",")]
        for key, value in pod["metadata"].get("annotations", {}).items()
        if key.startswith("devices.gpupack.io/")
    }


def uuids_of(pod: Json) -> set[str]:
    """The devices that any of its containers will see."""
    return {uuid for uuids in devices_of(pod).values() for uuid in uuids}


def plugin_gpus_of(pod: Json) -> int:
    return int(_peak(pod, lambda each: _limit(each, WHOLE_GPU)))


def cards_wanted_by(pod: Json) -> dict[str, int]:
    """For each container that asks for gpupack's own devices."""
    return {each["name"]: cards for each in _containers(pod) if (cards := _cards_wanted(each))}


@functools.cache
def quantity(text: str) -> Fraction:
    number, suffix = re.fullmatch(r"([+-]?[\d.]+(?:[eE][+-]?\d+)?)(\w*)", text).groups()
    return Fraction(number) * SUFFIXES[suffix]


def _containers(pod: Json) -> list[Json]:
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def _limits(container: Json) -> Json:
    return container.get("resources", {}).get("limits", {})


def _limit(container: Json, resource: str) -> Fraction:
    return quantity(_limits(container).get(resource, "0"))


def _peak(pod: Json, amount: Callable[[Json], Fraction]) -> Fraction:
    """The most that runs at once: each init container beside earlier sidecars, then the apps beside all of them."""
    peak = sidecars = Fraction(0)
    for container in pod["spec"].get("initContainers", []):
        peak = max(peak, sidecars + amount(container))
        if container.get("restartPolicy") == "Always":
            sidecars += amount(container)
    return max(peak, sidecars + sum(map(amount, pod["spec"]["containers"])))


def _plugin_faults(node: Json, pods: Sequence[Json]) -> Iterator[str]:
    resources = {key for pod in pods for each in _containers(pod) for key in _limits(each)}
    for resource in sorted(key for key in resources if key.startswith("nvidia.com/")):
        used = sum(_peak(pod, lambda each, resource=resource: _limit(each, resource)) for pod in pods)
        allocatable = quantity(node["status"]["allocatable"].get(resource, "0"))
        if used > allocatable:
            yield f"{used} of {allocatable} {resource} are taken"


def _devices(node: Json) -> dict[str, Device]:
    devices = {}
    for card in cards_of(node):
        if not card.get("slices"):
            usable_mib = card["memoryMiB"] - card.get("reservedMiB", 0)
            devices[card["uuid"]] = Device(card["uuid"], usable_mib, Fraction(100), False)
        for each in card.get("slices", []):
            compute = Fraction(100 * int(each["profile"][0]), 4 if "A30" in card["model"] else 7)
            devices[each["uuid"]] = Device(card["uuid"], each["memoryMiB"], compute, True)
    return devices


def _cards_wanted(container: Json) -> int:
    asks = _limit(container, "gpupack.io/memory") or _limit(container, "gpupack.io/compute")
    return int(_limit(container, "gpupack.io/gpus")) or int(bool(asks))


def _share(container: Json, device: Device) -> tuple[Fraction, Fraction]:
    """The memory in MiB and the compute that the container takes from each of its devices."""
    cards = _cards_wanted(container)
    memory_mib = _limit(container, "gpupack.io/memory") / MIB / cards
    compute = _limit(container, "gpupack.io/compute") / cards
    if not memory_mib and not compute:
        compute = Fraction(100)
    if not memory_mib and not device.is_slice:
        memory_mib = Fraction(device.memory_mib * compute // 100)
    return memory_mib, compute


def _record_faults(pod: Json, devices: dict[str, Device]) -> Iterator[str]:
    wanted = cards_wanted_by(pod)
    if not wanted:
        return
    record = json.loads(pod["metadata"].get("annotations", {}).get(ALLOCATION, '{"containers": []}'))
    recorded = {each["name"]: [device["uuid"] for device in each.get("devices", [])] for each in record["containers"]}
    for name, cards in wanted.items():
        visible = devices_of(pod).get(name, [])
        if sorted(visible) != sorted(recorded.get(name, [])):
            yield f"{name_of(pod)}/{name} sees devices other than those in its record"
        if len(visible) != cards or len({devices[uuid].card for uuid in visible if uuid in devices}) != cards:
            yield f"{name_of(pod)}/{name} asks for {cards} of this node's cards and has {visible}"


def _use(pod: Json, uuid: str, device: Device) -> Use:
    visible = devices_of(pod)
    shares = {
        each["name"]: _share(each, device) if _cards_wanted(each) and uuid in visible.get(each["name"], []) else (0, 0)
        for each in _containers(pod)
    }
    memory_mib = _peak(pod, lambda each: shares[each["name"]][0])
    return Use(name_of(pod), memory_mib, _peak(pod, lambda each: shares[each["name"]][1]))


def _device_faults(node: Json, pods: Sequence[Json]) -> Iterator[str]:
    devices = _devices(node)
    uses = defaultdict(list)
    loners = set()
    for pod in pods:
        yield from _record_faults(pod, devices)
        if pod["metadata"].get("annotations", {}).get("gpupack.io/isolation") == "hardware":
            loners.add(name_of(pod))
        for uuid in devices.keys() & uuids_of(pod):
            uses[uuid].append(_use(pod, uuid, devices[uuid]))
    for uuid, users in uses.items():
        device, names = devices[uuid], ", ".join(use.pod for use in users)
        if (memory_mib := sum(use.memory_mib for use in users)) > device.memory_mib:
            yield f"{uuid} has {device.memory_mib} MiB, and {names} take {memory_mib}"
        if (compute := sum(use.compute for use in users)) > device.compute:
            yield f"{uuid} has {int(device.compute)} compute, and {names} take {compute}"
        if len(users) > 1 and (device.is_slice or any(use.compute == 100 or use.pod in loners for use in users)):
            yield f"{uuid} is for one pod, and {names} share it"
