"""Pods as a user writes them: nothing of gpupack's but a limit."""

import json

from tests.node.images import ALLOCATOR, BUSYBOX, IDLE
from tests.support.client import Json
from tests.support.objects import ALLOCATION, Limits


def printer(name: str, limits: Limits | None = None) -> Json:
    """A container that prints its NVIDIA_VISIBLE_DEVICES and stays."""
    command = ["sh", "-c", f'echo "$NVIDIA_VISIBLE_DEVICES"; {IDLE}']
    return {"name": name, "image": BUSYBOX, "command": command, "resources": {"limits": dict(limits or {})}}


def allocator(name: str, limits: Limits, mib: int) -> Json:
    """A container that takes as much of `mib` as it can from the fake CUDA driver, and meets the `restricted` level."""
    security = {
        "runAsNonRoot": True,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    resources = {"limits": dict(limits)}
    return {"name": name, "image": ALLOCATOR, "args": [str(mib)], "resources": resources, "securityContext": security}


def pod_spec(*containers: Json, **more: object) -> Json:
    return {"containers": list(containers), "terminationGracePeriodSeconds": 1, **more}


def plain_pod(name: str, spec: Json) -> Json:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def deployment(name: str, replicas: int, spec: Json) -> Json:
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def recorded_card(pod: Json, container: str) -> str:
    """The UUID in the pod's allocation, for a container with one device."""
    containers = json.loads(pod["metadata"]["annotations"][ALLOCATION])["containers"]
    (device,) = next(each for each in containers if each["name"] == container)["devices"]
    return device["uuid"]


def running_as(pod: Json) -> tuple[object, ...]:
    """What would differ had the pod been replaced, restarted, moved to another card or told to end."""
    metadata, statuses = pod["metadata"], pod["status"].get("containerStatuses", [])
    return (
        metadata["uid"],
        metadata.get("annotations"),
        metadata.get("deletionTimestamp"),
        [(each.get("containerID"), each["restartCount"], each["state"]) for each in statuses],
    )


def is_alive(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in pod["metadata"]
