"""Starts pods of one container on the cluster, and asks what became of them."""

import json
from collections.abc import Mapping

from tests.node.cluster import NodeCluster
from tests.node.workloads import allocator, is_alive, plain_pod, pod_spec, printer, running_as
from tests.support.client import Json
from tests.support.objects import Limits, name_of

FULL = "no GPU has enough room free"
OUT_OF_MEMORY = 2
Seen = dict[str, set[str]]


def create(cluster: NodeCluster, limits_by_name: Mapping[str, Limits], **spec: object) -> None:
    cluster.create(*(plain_pod(name, pod_spec(printer("main", each), **spec)) for name, each in limits_by_name.items()))


def seen_by(cluster: NodeCluster, *names: str) -> Seen:
    """The UUIDs that each pod's container was started with."""
    cluster.wait("condition=Ready", *(f"pod/{name}" for name in names))
    return {name: {each.split("=")[-1] for each in cluster.first_line(name, "main").split(",")} for name in names}


def run(cluster: NodeCluster, limits_by_name: Mapping[str, Limits], **spec: object) -> Seen:
    create(cluster, limits_by_name, **spec)
    return seen_by(cluster, *limits_by_name)


def allocate(cluster: NodeCluster, name: str, limits: Limits, mib: int, limiter: str = "on") -> Json:
    """Starts a pod that takes up to `mib` and keeps it. Gives its totalMiB, freeMiB, gotMiB and CUDA's last status."""
    pod = plain_pod(name, pod_spec(allocator("main", limits, mib)))
    pod["metadata"] |= {"labels": {"app": "allocator"}, "annotations": {"gpupack.io/limiter": limiter}}
    cluster.create(pod)
    cluster.wait("condition=Ready", f"pod/{name}")
    return json.loads(cluster.first_line(name, "main"))


def refusal(cluster: NodeCluster, name: str) -> str:
    cluster.wait("condition=PodScheduled=false", f"pod/{name}")
    return cluster.get("pod", name)["status"]["conditions"][0]["message"]


def living(cluster: NodeCluster) -> dict[str, Json]:
    """The default namespace's pods that have not ended or been told to, by name."""
    return {name_of(pod): pod for pod in cluster.get("pods")["items"] if is_alive(pod)}


def disturbed(cluster: NodeCluster, *pods: Json) -> list[str]:
    """The names of those pods that no longer run as they did, or that have been told of a lost card."""
    current = {pod["metadata"]["uid"]: running_as(pod) for pod in cluster.get("pods", "--all-namespaces")["items"]}
    for event in cluster.get("events", "--all-namespaces", "--field-selector=reason=CardLost")["items"]:
        current.pop(event["involvedObject"]["uid"], None)
    return [name_of(pod) for pod in pods if current.get(pod["metadata"]["uid"]) != running_as(pod)]


def have_restarted(cluster: NodeCluster, *pods: Json) -> bool:
    """Whether these very pods are ready, each container having been replaced."""
    current = {pod["metadata"]["uid"]: pod for pod in cluster.get("pods", "--all-namespaces")["items"]}
    return all(
        after["ready"] and after["restartCount"] > before["restartCount"]
        for pod in pods
        for before, after in zip(_statuses(pod), _statuses(current[pod["metadata"]["uid"]]), strict=True)
    )


def _statuses(pod: Json) -> list[Json]:
    return pod["status"]["containerStatuses"]
