"""Watches the pods, and audits a node whenever one is bound to it. It never asks gpupack anything."""

import http.client
import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from tests.support.audit import audit
from tests.support.client import HttpError, Json
from tests.support.control_plane import ControlPlane
from tests.support.objects import name_of


class Auditor:
    """Calls `on_bound` once for each pod, after the audit. `run` is for a thread."""

    def __init__(self, control_plane: ControlPlane, nodes: Sequence[Json], on_bound: Callable[[Json], None]) -> None:
        self._control_plane = control_plane
        self._nodes = {name_of(node): node for node in nodes}
        self._on_bound = on_bound
        self._residents: dict[str, Json] = {}
        self._version: str | None = None
        self.bound_at: dict[str, float] = {}
        self.faults: set[str] = set()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._watch() if self._version else self._list()
            except (OSError, http.client.HTTPException, HttpError):
                time.sleep(0.2)

    def _list(self) -> None:
        listed = self._control_plane.api.call("GET", "/api/v1/pods")
        self._residents = {}
        for pod in listed["items"]:
            self._see(pod)
        self._version = listed["metadata"]["resourceVersion"]

    def _watch(self) -> None:
        plane = self._control_plane
        path = f"/api/v1/pods?watch=true&timeoutSeconds=5&resourceVersion={self._version}"
        with closing(http.client.HTTPSConnection("127.0.0.1", plane.port, timeout=30, context=plane.tls)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {plane.tokens['admin']}"})
            # A line is cut short when the server is killed.
            with suppress(json.JSONDecodeError):
                for event in map(json.loads, connection.getresponse()):
                    if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        self._version = None
                        return
                    self._see(event["object"])
                    if event["type"] == "DELETED":
                        self._residents.pop(name_of(event["object"]), None)
                    self._version = event["object"]["metadata"]["resourceVersion"]

    def _see(self, pod: Json) -> None:
        if not (node := pod["spec"].get("nodeName")):
            return
        self._residents[name_of(pod)] = pod
        if name_of(pod) not in self.bound_at:
            self.faults.update(audit([self._nodes[node]], list(self._residents.values())))
            self.bound_at[name_of(pod)] = time.monotonic()
            self._on_bound(pod)
