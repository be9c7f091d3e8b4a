"""The few things that tests do to a Kubernetes API server."""

import http.client
import threading
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor

from tests.support.client import Client, HttpError, Json
from tests.support.process import wait_until

NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"


def pods_path(namespace: str = "default") -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def budgets_path(namespace: str = "default") -> str:
    return f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"


def path_of(item: Json) -> str:
    """The URL path of a node or pod. Items of a list have no `kind`, but only pods have a namespace."""
    metadata = item["metadata"]
    collection = pods_path(metadata["namespace"]) if "namespace" in metadata else NODES
    return f"{collection}/{metadata['name']}"


def scheduling_failure(pod: Json) -> str:
    """Why the scheduler last turned the pod away, or ''."""
    conditions = pod["status"].get("conditions", [])
    return next((each["message"] for each in conditions if each["type"] == "PodScheduled" and "message" in each), "")


def persist(call: Callable[[], object], done_statuses: Container[int], stopping: threading.Event) -> None:
    """Outlasts a restart of the API server. `done_statuses` show that nothing is left to do."""
    while not stopping.is_set():
        try:
            call()
            return
        except HttpError as error:
            if error.status in done_statuses:
                return
            if error.status in (400, 422):
                raise
        except (OSError, http.client.HTTPException):
            pass
        stopping.wait(0.2)


class KubeApi(Client):
    def create(self, item: Json) -> Json:
        """Creates a node or pod, and returns it with the server's UID."""
        metadata = {key: value for key, value in item["metadata"].items() if key not in ("uid", "resourceVersion")}
        return self.call("POST", path_of(item).rpartition("/")[0], {**item, "metadata": metadata})

    def create_all(self, items: Iterable[Json]) -> list[Json]:
        """Creates them in parallel, so in no fixed order."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, items))

    def ensure(self, collection: str, item: Json) -> None:
        """Creates an object that outlives a test, unless it exists."""
        reply = self.send("POST", collection, item)
        if reply.status not in (201, 409):
            raise HttpError(f"POST {collection}", reply)

    def ensure_namespace(self, name: str) -> None:
        self.ensure("/api/v1/namespaces", {"metadata": {"name": name}})

    def get(self, item: Json) -> Json:
        return self.call("GET", path_of(item))

    def patch(self, item: Json, change: Json, subresource: str = "") -> Json:
        path = f"{path_of(item)}/{subresource}".rstrip("/")
        return self.call("PATCH", path, change, {"Content-Type": "application/merge-patch+json"})

    def delete(self, item: Json, grace_s: int = 0) -> None:
        """With no kubelet, a bound pod that is given any grace stays terminating."""
        self.call("DELETE", f"{path_of(item)}?gracePeriodSeconds={grace_s}")

    def nodes(self) -> list[Json]:
        return self.call("GET", NODES)["items"]

    def pods(self) -> list[Json]:
        return self.call("GET", "/api/v1/pods")["items"]

    def event_reasons(self, item: Json) -> set[str]:
        found = self.call("GET", f"/api/v1/events?fieldSelector=involvedObject.uid={item['metadata']['uid']}")
        return {event["reason"] for event in found["items"]}

    def wait_event(self, item: Json, reason: str) -> None:
        wait_until(lambda: reason in self.event_reasons(item), f"the Event {reason}")

    def wait_bound(self, pod: Json, timeout_s: float = 30) -> Json:
        """The pod, once it has a node."""
        name = pod["metadata"]["name"]
        try:
            wait_until(lambda: self.get(pod)["spec"].get("nodeName"), f"{name} to be bound", timeout_s)
        except TimeoutError as error:
            error.add_note(f"The scheduler says: {scheduling_failure(self.get(pod))}")
            raise
        return self.get(pod)

    def wait_refused(self, pod: Json, reason: str = "nodes are available") -> str:
        """The scheduler's message, once it contains `reason`."""
        wait_until(lambda: reason in scheduling_failure(self.get(pod)), f"a refusal that says {reason!r}")
        return scheduling_failure(self.get(pod))

    def wipe(self) -> None:
        """Deletes every pod and node, and the leases that a killed gpupack or scheduler would keep for a while."""
        for name in ("gpupack", "gpupack-scheduler"):
            self.send("DELETE", f"{LEASES}/{name}")
        for namespace in {pod["metadata"]["namespace"] for pod in self.pods()}:
            self.call("DELETE", f"{pods_path(namespace)}?gracePeriodSeconds=0")
        self.call("DELETE", NODES)
