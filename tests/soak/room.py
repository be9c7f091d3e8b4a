"""Whether a pod could run on a node, found by trying every choice of devices against the audit."""

import itertools
import json
from collections.abc import Iterator, Sequence

from tests.support.audit import audit, cards_wanted_by, plugin_gpus_of, uuids_of
from tests.support.client import Json
from tests.support.lending import is_holder, key_of, lends, reported_on
from tests.support.objects import ALLOCATION, cards_of, has_ended, is_terminating, name_of, node_of


def overbookings(node: Json, residents: Sequence[Json]) -> list[str]:
    """Holders only stand for their sharers, so they are left out, and each shared card counts as one GPU."""
    pods = [each for each in residents if not is_holder(each)]
    taken = len({uuid for each in pods for uuid in uuids_of(each)}) + sum(map(plugin_gpus_of, pods))
    if lends(node) and taken > len(cards_of(node)):
        return [f"{name_of(node)}: {taken} of {len(cards_of(node))} cards are taken"]
    return audit([node], pods)


def fits(pod: Json, node: Json, residents: Sequence[Json]) -> bool:
    selected = pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
    return selected and any(not overbookings(node, [*residents, placed]) for placed in _placements(pod, node))


def _placements(pod: Json, node: Json) -> Iterator[Json]:
    uuids = [device["uuid"] for card in cards_of(node) for device in card.get("slices") or [card]]
    wanted = cards_wanted_by(pod)
    for choice in itertools.product(*(itertools.combinations(uuids, count) for count in wanted.values())):
        chosen = dict(zip(wanted, choice, strict=True))
        record = [{"name": name, "devices": [{"uuid": uuid} for uuid in its]} for name, its in chosen.items()]
        annotations = {
            **pod["metadata"].get("annotations", {}),
            **{f"devices.gpupack.io/{name}": ",".join(its) for name, its in chosen.items()},
            ALLOCATION: json.dumps({"containers": record}),
        }
        yield {
            "metadata": {**pod["metadata"], "annotations": annotations},
            "spec": {**pod["spec"], "nodeName": name_of(node)},
        }


def priority_of(pod: Json) -> int:
    return pod["spec"].get("priority", 0)


def may_preempt(pod: Json, victim: Json) -> bool:
    return pod["spec"].get("preemptionPolicy") != "Never" and priority_of(pod) > priority_of(victim)


def covers(budget: Json, pod: Json) -> bool:
    """For the one form of selector that `budget_over` writes."""
    (rule,) = budget["spec"]["selector"]["matchExpressions"]
    same_namespace = budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
    return same_namespace and pod["metadata"].get("labels", {}).get(rule["key"]) in rule["values"]


def unheld_cards(pod: Json, node: Json, residents: Sequence[Json]) -> set[str]:
    """Those of a sharer's cards that the node's report gives to no holder among the residents."""
    if not lends(node):
        return set()
    given = reported_on(node)
    return uuids_of(pod) - {uuid for each in residents if is_holder(each) for uuid in given.get(key_of(each), [])}


def stuck_pods(nodes: Sequence[Json], pods: Sequence[Json], budgets: Sequence[Json]) -> list[str]:
    """The waiting pods that have room on some node, or would once lower pods outside every budget had gone."""
    living = [each for each in pods if not has_ended(each) and not is_terminating(each)]
    residents = {name_of(node): [each for each in living if node_of(each) == name_of(node)] for node in nodes}
    # A node takes no GPU pods while one of its shared cards has no holder.
    open_nodes = [
        node
        for node in nodes
        if not any(unheld_cards(each, node, residents[name_of(node)]) for each in residents[name_of(node)])
    ]

    def has_room(pod: Json, node: Json) -> bool:
        staying = [
            each
            for each in residents[name_of(node)]
            if not may_preempt(pod, each) or any(covers(budget, each) for budget in budgets)
        ]
        return fits(pod, node, staying)

    found, by_shape = [], {}
    for pod in living:
        if node_of(pod):
            continue
        fields = [pod["spec"].get(key) for key in ("nodeSelector", "priority", "preemptionPolicy")]
        isolation = pod["metadata"].get("annotations", {}).get("gpupack.io/isolation")
        shape = json.dumps([fields, isolation, [each.get("resources") for each in pod["spec"]["containers"]]])
        if shape not in by_shape:
            by_shape[shape] = next((name_of(node) for node in open_nodes if has_room(pod, node)), None)
        if by_shape[shape]:
            found.append(f"{name_of(pod)} could run on {by_shape[shape]}")
    return found
