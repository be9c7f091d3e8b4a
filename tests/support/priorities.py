"""PriorityClasses and ranked pods, for tests of preemption."""

from tests.support.client import Json
from tests.support.kube_api import KubeApi
from tests.support.objects import booked_pod, cards_of, labelled, managed_node, name_of, pod, whole

CLASSES = {"scavenger": -10, "plain": 0, "low": 1, "middle": 5, "high": 10, "top": 20, "polite": 10}
MOST_WRITES = 10  # to an urgent pod, by anyone, from its creation to its Binding


def create_classes(api: KubeApi) -> None:
    for name, value in CLASSES.items():
        policy = "Never" if name == "polite" else "PreemptLowerPriority"
        body = {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
        api.ensure("/apis/scheduling.k8s.io/v1/priorityclasses", body)


def ranked(rank: str, item: Json) -> Json:
    item["spec"] |= {"priorityClassName": rank, "priority": CLASSES[rank]}
    return labelled(item, name=name_of(item))


def sharer(name: str, rank: str, node: Json, card_index: int = 0, memory_gib: int = 16) -> Json:
    """A pod that gpupack has bound to a share of that card."""
    return ranked(rank, booked_pod(name, name_of(node), cards_of(node)[card_index], memory_gib * 1024))


def plugin_pod(name: str, rank: str, node: Json, gpus: int = 1) -> Json:
    return ranked(rank, pod(name, whole(gpus), nodeName=name_of(node)))


def two_cards(*tenants: tuple[str, str, int, int]) -> tuple[Json, list[Json]]:
    """The managed node `a`, of two 16Gi cards, and its pods, given as (name, rank, card, GiB)."""
    node = managed_node("a", 2)
    return node, [sharer(name, rank, node, card_index, gib) for name, rank, card_index, gib in tenants]
