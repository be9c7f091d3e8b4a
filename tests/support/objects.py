"""Builders of nodes and pods, valid both for an API server and for a cluster file."""

import json
import uuid
from collections.abc import Mapping, Sequence

from tests.support.client import Json
from tests.support.process import ROOT

ALLOCATION = "gpupack.io/allocation"
INVENTORY = "gpupack.io/inventory"
RESERVED = "internal.gpupack.io/reserved"
WHOLE_GPU = "nvidia.com/gpu"
EXAMPLE_NODES = ROOT / "tests/nodes"
Limits = Mapping[str, object]


def name_of(item: Json) -> str:
    return item["metadata"]["name"]


def uid_of(item: Json) -> str:
    return item["metadata"]["uid"]


def annotation_of(item: Json, key: str) -> str | None:
    return item["metadata"].get("annotations", {}).get(key)


def node_of(item: Json) -> str | None:
    return item["spec"].get("nodeName")


def is_terminating(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_healthy(item: Json) -> bool:
    return item.get("status", {}).get("phase") == "Running" and not is_terminating(item)


def has_ended(item: Json) -> bool:
    return item.get("status", {}).get("phase") in ("Succeeded", "Failed")


def labelled(item: Json, **labels: str) -> Json:
    item["metadata"].setdefault("labels", {}).update(labels)
    return item


def in_namespace(namespace: str, item: Json) -> Json:
    item["metadata"]["namespace"] = namespace
    return item


def node(name: str, labels: Mapping[str, str] | None = None, resources: Limits | None = None) -> Json:
    amounts = {"cpu": 64, "memory": "512Gi", "pods": 250, **(resources or {})}
    quantities = {key: str(amount) for key, amount in amounts.items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}, "annotations": {}},
        "spec": {},
        "status": {
            "capacity": quantities,
            "allocatable": dict(quantities),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def example_node(stem: str) -> Json:
    """tests/nodes/<stem>.json, whose node is called gpu-<stem>."""
    return json.loads((EXAMPLE_NODES / f"{stem}.json").read_text())


def plugin_node(name: str, cards: int = 1, replicas: int = 1, sharing: str = "time-slicing") -> Json:
    """16Gi cards that NVIDIA's device plugin serves, whole or shared."""
    labels = {
        "nvidia.com/gpu.count": str(cards),
        "nvidia.com/gpu.memory": "16384",
        "nvidia.com/gpu.product": "Tesla-V100-SXM2-16GB" + ("-SHARED" if replicas > 1 else ""),
        "nvidia.com/gpu.replicas": str(replicas),
        "nvidia.com/gpu.sharing-strategy": sharing if replicas > 1 else "none",
    }
    return node(name, labels, {"nvidia.com/gpu": cards * replicas})


def card(memory_mib: int = 16384, model: str = "Tesla-V100-SXM2-16GB", **more: object) -> Json:
    """An inventory entry with a UUID of its own. `more` takes the inventory's other keys, such as reservedMiB."""
    return {"uuid": f"GPU-{uuid.uuid4()}", "model": model, "memoryMiB": memory_mib, "healthy": True, **more}


def mig_card() -> Json:
    """An H100 cut into 1g.10gb, 1g.10gb, 2g.20gb and 3g.40gb."""
    layout = [("1g.10gb", 9984, 2), ("1g.10gb", 9984, 3), ("2g.20gb", 20096, 0), ("3g.40gb", 40320, 4)]
    slices = [
        {"uuid": f"MIG-{uuid.uuid4()}", "profile": profile, "memoryMiB": memory_mib, "start": start}
        for profile, memory_mib, start in layout
    ]
    return card(81559, "NVIDIA-H100-80GB-HBM3", slices=slices)


def inventory(cards: Sequence[Json]) -> str:
    return json.dumps({"version": 1, "gpus": [{"index": index, **each} for index, each in enumerate(cards)]})


def cards_of(item: Json) -> list[Json]:
    """The entries of a node's inventory."""
    return json.loads(annotation_of(item, INVENTORY) or '{"gpus": []}')["gpus"]


def managed_node(name: str, cards: int | Sequence[Json] = 1) -> Json:
    """A node whose cards gpupack hands out. A number stands for that many 16Gi cards."""
    result = node(name, {"gpupack.io/managed": "true"})
    result["metadata"]["annotations"][INVENTORY] = inventory(
        [card() for _ in range(cards)] if isinstance(cards, int) else cards
    )
    return result


def share(memory: object = None, compute: object = None, gpus: object = None) -> Limits:
    """Limits that ask for gpupack's own devices."""
    amounts = {"memory": memory, "compute": compute, "gpus": gpus}
    return {f"gpupack.io/{key}": amount for key, amount in amounts.items() if amount is not None}


def whole(gpus: int = 1) -> Limits:
    """Limits that ask for the device plugin's GPUs."""
    return {WHOLE_GPU: gpus}


def container(name: str, limits: Limits | None = None, sidecar: bool = False) -> Json:
    """A container as it is stored: requests equal to limits, and pointed at the devices that gpupack will choose."""
    quantities = {key: str(amount) for key, amount in (limits or {}).items()}
    result = {"name": name, "image": "workload", "resources": {"limits": quantities, "requests": dict(quantities)}}
    if any(key.startswith("gpupack.io/") for key in quantities):
        source = {"fieldRef": {"fieldPath": f"metadata.annotations['devices.gpupack.io/{name}']"}}
        result["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": source}]
    if sidecar:
        result["restartPolicy"] = "Always"
    return result


def pod(name: str, limits: Limits | None = None, annotations: Mapping[str, str] | None = None, **spec: object) -> Json:
    """A pod with one container, `main`. `spec` adds or replaces fields, such as initContainers or nodeName."""
    metadata = {"name": name, "namespace": "default", "uid": str(uuid.uuid4()), "annotations": dict(annotations or {})}
    defaults = {
        "schedulerName": "gpupack",
        "containers": [container("main", limits)],
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": defaults | spec}


def booked_pod(name: str, node_name: str, device: Json, memory_mib: int) -> Json:
    """A pod as gpupack leaves it after binding it to a share of `device`."""
    devices = [{"uuid": device["uuid"], "memoryMiB": memory_mib, "compute": 0}]
    annotations = {
        ALLOCATION: json.dumps({"version": 1, "containers": [{"name": "main", "devices": devices}]}),
        "devices.gpupack.io/main": f"runtime.nvidia.com/gpu={device['uuid']}",
    }
    return pod(name, share(f"{memory_mib}Mi"), annotations, nodeName=node_name)


def owned_by(owner: str, item: Json) -> Json:
    """Makes the pod one of a ReplicaSet's, labelled app=<owner>."""
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, owner))
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": uid, "controller": True}
    item["metadata"] |= {"ownerReferences": [reference], "labels": {"app": owner}}
    return item


def budget_over(name: str, pods: Sequence[Json], min_available: int) -> Json:
    """A PodDisruptionBudget for pods of one namespace, which it selects by their label `name`."""
    rule = {"key": "name", "operator": "In", "values": [each["metadata"]["labels"]["name"] for each in pods]}
    return {
        "metadata": {"name": name, "namespace": pods[0]["metadata"]["namespace"]},
        "spec": {"selector": {"matchExpressions": [rule]}, "minAvailable": min_available},
    }


def cluster_file(items: Sequence[Json]) -> Json:
    """What `kubectl get nodes,pods -A -o json` prints."""
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}
