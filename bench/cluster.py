"""The cluster and the requests that the benchmarks share. Each is the same on every run."""

import json
import random
import uuid
from dataclasses import dataclass

from tests.support.client import Json
from tests.support.objects import ALLOCATION, Limits, card, managed_node, name_of, pod, share

CARDS = 8
MODELS = [("NVIDIA-H100-80GB-HBM3", 81559), ("NVIDIA-A100-SXM4-40GB", 40960), ("NVIDIA-L4", 23034)]
HOST = {"cpu": "500m", "memory": "1Gi"}


@dataclass(frozen=True)
class Cluster:
    nodes: list[Json]
    pods: list[Json]
    booked_percent: float

    def __str__(self) -> str:
        return f"{len(self.nodes):,} nodes of {CARDS} cards, {self.booked_percent:.0f}% booked"


def resident(name: str, node: Json, cards: list[Json], percent: int) -> Json:
    """A pod as gpupack leaves it after binding it to that much of each card."""
    memory_mib, count = cards[0]["memoryMiB"] * percent // 100, len(cards)
    devices = [{"uuid": each["uuid"], "memoryMiB": memory_mib, "compute": percent} for each in cards]
    annotations = {
        ALLOCATION: json.dumps({"version": 1, "containers": [{"name": "main", "devices": devices}]}),
        "devices.gpupack.io/main": ",".join(f"runtime.nvidia.com/gpu={each['uuid']}" for each in cards),
    }
    limits = {**share(f"{memory_mib * count}Mi", percent * count, count), "cpu": 4 * count, "memory": f"{32 * count}Gi"}
    return pod(name, limits, annotations, nodeName=name_of(node))


def busy_cluster(node_count: int) -> Cluster:
    """About 70% booked, by some four large pods a node that leave leftovers of many sizes."""
    rng = random.Random(1)
    nodes, pods, booked = [], [], 0
    for number in range(node_count):
        model, memory_mib = MODELS[number % len(MODELS)]
        cards = [card(memory_mib, model, uuid=f"GPU-{uuid.UUID(int=rng.getrandbits(128))}") for _ in range(CARDS)]
        nodes.append(managed_node(f"gke-prod-gpu-pool-{rng.getrandbits(32):08x}-{number:06}", cards))
        busy = cards[: rng.choice([4, 5, 6, 7, 7, 8, 8, 8])]
        while busy:
            width, percent = rng.choice([1, 1, 2, 2, 4]), rng.choice([100, rng.randint(45, 95)])
            taken, busy = busy[:width], busy[width:]
            pods.append(resident(f"resident-{len(pods)}", nodes[-1], taken, percent))
            booked += percent * len(taken)
    return Cluster(nodes, pods, booked / (CARDS * node_count))


def unlike_requests(count: int) -> list[Limits]:
    """Goes round 400 fractional shapes in a shuffled order."""
    shapes = [{**share(f"{512 * step}Mi", compute), **HOST} for step in range(1, 41) for compute in range(5, 55, 5)]
    random.Random(2).shuffle(shapes)
    return [shapes[number % len(shapes)] for number in range(count)]
