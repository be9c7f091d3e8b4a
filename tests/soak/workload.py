"""Pods that arrive at a steady pace when allowed, and leave soon after they are seen bound."""

import heapq
import queue
import random
import threading
import time
from collections.abc import Callable

from tests.soak.auditor import OWN_GRACE_S
from tests.support.client import Json
from tests.support.history import Change
from tests.support.kube_api import KubeApi, persist
from tests.support.lending import lending_node
from tests.support.objects import (
    card,
    container,
    labelled,
    managed_node,
    mig_card,
    name_of,
    node_of,
    plugin_node,
    pod,
    share,
    whole,
)
from tests.support.priorities import ranked

PODS_PER_SECOND = 60
LONGEST_LIFE_S = 0.8
PREFIX = "soak-"
POOL_A, POOL_B = {"pool": "a"}, {"pool": "b"}
SHAPES: list[tuple[int, Callable[[str], Json]]] = [
    (20, lambda name: pod(name, share("4Gi"))),
    (6, lambda name: pod(name, share("4Gi"), nodeSelector=POOL_B)),
    (12, lambda name: pod(name, share("9Gi", 30))),
    (8, lambda name: pod(name, share(compute=50))),
    (4, lambda name: pod(name, share(gpus=1))),
    (3, lambda name: pod(name, share("12Gi", gpus=2))),
    (4, lambda name: pod(name, containers=[container("a", share("3Gi")), container("b", share("5Gi", 20))])),
    (4, lambda name: pod(name, share("8Gi"), {"gpupack.io/isolation": "hardware"})),
    (12, lambda name: pod(name, whole())),
    (4, pod),
    (5, lambda name: ranked("middle", pod(name, share("10Gi")))),
    (3, lambda name: ranked("middle", pod(name, whole(), nodeSelector=POOL_A))),
    (4, lambda name: ranked("high", pod(name, share("14Gi"), nodeSelector=POOL_A))),
    (3, lambda name: ranked("high", pod(name, share("6Gi"), nodeSelector=POOL_B))),
    (2, lambda name: ranked("high", pod(name, whole(2), nodeSelector=POOL_B))),
    (1, lambda name: ranked("polite", pod(name, share("10Gi")))),
]


def nodes() -> list[Json]:
    """About as much as the pods need at their steady pace, so that devices are often full."""
    pool_a = [managed_node("managed-0", 4), lending_node("lending-0", 3), plugin_node("shared", 1, 4)]
    pool_b = [managed_node("managed-1", 4), lending_node("lending-1", 4), plugin_node("whole", 2)]
    return [
        *(labelled(node, **POOL_A) for node in pool_a),
        *(labelled(node, **POOL_B) for node in pool_b),
        managed_node("sliced", [mig_card(), card()]),
    ]


class Workload:
    """`create` and `reap` are for threads, and `see` is a listener for a watch of the pods.

    Pods are numbered from 0. While `standing_still` is set, none is ended.
    """

    def __init__(self, api: KubeApi, seed: int, stopping: threading.Event) -> None:
        self._api, self._stopping = api, stopping
        self._shapes, self._lives = random.Random(seed), random.Random(seed)
        self._arrivals: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self.bound_at: dict[str, float] = {}
        self.allowed = self.created = self.deleted = 0
        self.standing_still = False

    @staticmethod
    def name(number: int) -> str:
        return f"{PREFIX}{number}"

    def see(self, change: Change) -> None:
        name = name_of(change.item)
        if name.startswith(PREFIX) and node_of(change.item) and name not in self.bound_at:
            self.bound_at[name] = change.seen_s
            self._arrivals.put(change.item)

    def end(self, item: Json) -> None:
        persist(lambda: self._api.delete(item, OWN_GRACE_S), [404], self._stopping)

    def create(self) -> None:
        weights, builders = zip(*SHAPES, strict=True)
        due = time.monotonic()
        while not self._stopping.wait(due - time.monotonic()):
            due = time.monotonic() + 1 / PODS_PER_SECOND
            if self.created < self.allowed:
                item = self._shapes.choices(builders, weights)[0](self.name(self.created))
                persist(lambda item=item: self._api.create(item), [409], self._stopping)
                self.created += 1

    def reap(self) -> None:
        leaving: list[tuple[float, str]] = []
        while not self._stopping.wait(0.02):
            while not self._arrivals.empty():
                end = time.monotonic() + self._lives.uniform(0, LONGEST_LIFE_S)
                heapq.heappush(leaving, (end, name_of(self._arrivals.get())))
            while leaving and leaving[0][0] <= time.monotonic() and not self.standing_still:
                self.end(pod(heapq.heappop(leaving)[1]))
                self.deleted += 1
