"""Pods that arrive at a steady pace when allowed, and leave soon after they are seen bound."""

import heapq
import http.client
import queue
import random
import threading
import time
from collections.abc import Callable

from tests.support.client import HttpError, Json
from tests.support.kube_api import KubeApi
from tests.support.objects import card, container, managed_node, mig_card, name_of, plugin_node, pod, share

PODS_PER_SECOND = 60
LONGEST_LIFE_S = 0.8
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "soak"}, "value": 10}
SHAPES: list[tuple[int, Callable[[str], Json]]] = [
    (30, lambda name: pod(name, share("4Gi"))),
    (15, lambda name: pod(name, share("9Gi", 30))),
    (10, lambda name: pod(name, share(compute=50))),
    (5, lambda name: pod(name, share(gpus=1))),
    (4, lambda name: pod(name, share("12Gi", gpus=2))),
    (5, lambda name: pod(name, containers=[container("a", share("3Gi")), container("b", share("5Gi", 20))])),
    (5, lambda name: pod(name, share("8Gi"), {"gpupack.io/isolation": "hardware"})),
    (3, lambda name: pod(name, share("10Gi"), priorityClassName=name_of(URGENT))),
    (13, lambda name: pod(name, {"nvidia.com/gpu": 1})),
    (5, pod),
]


def nodes() -> list[Json]:
    """About as much as the pods need at their steady pace, so that devices are often full."""
    return [
        *(managed_node(f"managed-{number}", 4) for number in range(3)),
        managed_node("sliced", [mig_card(), card()]),
        plugin_node("whole", 2),
        plugin_node("shared", 1, 4),
    ]


def _persist(call: Callable[[], object], done_status: int, stopping: threading.Event) -> None:
    """Outlasts a restart of the API server. `done_status` shows that an earlier try got through."""
    while not stopping.is_set():
        try:
            call()
            return
        except HttpError as error:
            if error.status == done_status:
                return
            if error.status in (400, 422):
                raise
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.2)


class Workload:
    """`create` and `reap` are for threads. Pods are numbered from 0."""

    def __init__(self, api: KubeApi, seed: int) -> None:
        self._api = api
        self._shapes, self._lives = random.Random(seed), random.Random(seed)
        self._arrivals: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self.allowed = self.created = self.deleted = 0

    @staticmethod
    def name(number: int) -> str:
        return f"soak-{number}"

    def on_bound(self, item: Json) -> None:
        self._arrivals.put(item)

    def create(self, stopping: threading.Event) -> None:
        weights, builders = zip(*SHAPES, strict=True)
        due = time.monotonic()
        while not stopping.wait(due - time.monotonic()):
            due = time.monotonic() + 1 / PODS_PER_SECOND
            if self.created < self.allowed:
                item = self._shapes.choices(builders, weights)[0](self.name(self.created))
                _persist(lambda item=item: self._api.create(item), 409, stopping)
                self.created += 1

    def reap(self, stopping: threading.Event) -> None:
        leaving: list[tuple[float, str]] = []
        while not stopping.wait(0.02):
            while not self._arrivals.empty():
                end = time.monotonic() + self._lives.uniform(0, LONGEST_LIFE_S)
                heapq.heappush(leaving, (end, name_of(self._arrivals.get())))
            while leaving and leaving[0][0] <= time.monotonic():
                item = pod(heapq.heappop(leaving)[1])
                _persist(lambda item=item: self._api.delete(item), 404, stopping)
                self.deleted += 1
