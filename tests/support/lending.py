"""Nodes that lend cards, their holders, and the agent's report."""

import json
import secrets
from collections.abc import Mapping, Sequence

from tests.support.audit import plugin_gpus_of, uuids_of
from tests.support.client import Json
from tests.support.objects import (
    INVENTORY,
    annotation_of,
    card,
    cards_of,
    in_namespace,
    inventory,
    labelled,
    name_of,
    node_of,
    plugin_node,
    pod,
    whole,
)

REPORT = "internal.gpupack.io/report"
HOLDER = "internal.gpupack.io/holder"
PodKey = tuple[str, str]  # namespace and name, which is all that a kubelet tells of a pod


def key_of(item: Json) -> PodKey:
    return item["metadata"]["namespace"], name_of(item)


def is_holder(item: Json) -> bool:
    return HOLDER in item["metadata"].get("labels", {})


def lends(node: Json) -> bool:
    return annotation_of(node, REPORT) is not None


def report(given: Mapping[PodKey, Sequence[str]]) -> str:
    pods = [{"namespace": space, "name": name, "devices": uuids} for (space, name), uuids in given.items()]
    return json.dumps({"version": 1, "pods": pods})


def reported_on(node: Json) -> dict[PodKey, list[str]]:
    """The UUIDs that the plugin has given to each pod."""
    pods = json.loads(annotation_of(node, REPORT) or report({}))["pods"]
    return {(each["namespace"], each["name"]): each["devices"] for each in pods}


def lending_node(name: str, cards: int | Sequence[Json] = 1) -> Json:
    """A node with the device plugin and the agent. A number stands for that many 16Gi cards."""
    cards = [card() for _ in range(cards)] if isinstance(cards, int) else cards
    result = plugin_node(name, len(cards))
    result["metadata"]["annotations"] = {INVENTORY: inventory(cards), REPORT: report({})}
    return result


def holder(node_name: str) -> Json:
    """As gpupack makes one by default, but with no owner."""
    spec = {"nodeName": node_name, "schedulerName": "default-scheduler", "priorityClassName": "system-node-critical"}
    item = pod(f"gpupack-holder-{secrets.token_hex(8)}", whole(), **spec)
    return labelled(in_namespace("kube-system", item), **{HOLDER: "true"})


def settle(node: Json, pods: Sequence[Json]) -> list[Json]:
    """Gives the holders that a lending node's sharers need, and writes those and its plugin pods into its report."""
    residents = [each for each in pods if node_of(each) == name_of(node)]
    holders = {uuid: holder(name_of(node)) for each in residents for uuid in uuids_of(each)}
    given = {key_of(each): [uuid] for uuid, each in holders.items()}
    free = (each["uuid"] for each in cards_of(node) if each["uuid"] not in holders)
    given |= {key_of(each): [next(free) for _ in range(gpus)] for each in residents if (gpus := plugin_gpus_of(each))}
    node["metadata"]["annotations"][REPORT] = report(given)
    return list(holders.values())
