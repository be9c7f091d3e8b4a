"""Every change to the pods and nodes, as the API server's watches tell it."""

import http.client
import json
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from tests.support.client import HttpError, Json
from tests.support.kube_api import NODES, KubeApi
from tests.support.objects import is_terminating, name_of, node_of, uid_of


class Change(NamedTuple):
    item: Json
    gone: bool = False
    seen_s: float = 0  # on the monotonic clock
    listed: bool = False  # found by a list, so what led up to it is not known

    @property
    def version(self) -> int:
        """With one etcd this is its revision, which orders the changes to objects of all kinds."""
        return int(self.item["metadata"]["resourceVersion"])


class Watch:
    """Follows one collection for the length of a `with` block, through restarts of the API server.

    `listeners` hear of each change on the watch's thread, so they must not block.
    """

    def __init__(self, api: KubeApi, path: str, kind: str) -> None:
        self._api, self._path, self._kind = api, path, kind
        self._stopping = threading.Event()
        self._version: str | None = None
        self.changes: list[Change] = []
        self.latest: dict[str, Json] = {}  # by UID
        self.listeners: list[Callable[[Change], None]] = []

    def __enter__(self) -> Self:
        self._list()
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()

    def items(self) -> list[Json]:
        return list(self.latest.values())

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._follow() if self._version else self._list()
            except (OSError, http.client.HTTPException, HttpError, json.JSONDecodeError):
                time.sleep(0.2)

    def _list(self) -> None:
        listed = self._api.call("GET", self._path)
        version, found = listed["metadata"]["resourceVersion"], {uid_of(item): item for item in listed["items"]}
        for uid in self.latest.keys() - found.keys():
            item = self.latest[uid]
            self._see({**item, "metadata": {**item["metadata"], "resourceVersion": version}}, gone=True, listed=True)
        for uid, item in found.items():
            if item["metadata"]["resourceVersion"] != self.latest.get(uid, {}).get("metadata", {}).get(
                "resourceVersion"
            ):
                self._see(item, gone=False, listed=True)
        self._version = version

    def _follow(self) -> None:
        for event in self._api.stream(f"{self._path}?watch=true&timeoutSeconds=30&resourceVersion={self._version}"):
            if self._stopping.is_set() or event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                self._version = None
                return
            self._see(event["object"], gone=event["type"] == "DELETED", listed=False)
            self._version = event["object"]["metadata"]["resourceVersion"]

    def _see(self, item: Json, gone: bool, listed: bool) -> None:
        item["kind"] = self._kind
        item["metadata"].pop("managedFields", None)
        change = Change(item, gone, time.monotonic(), listed)
        self.changes.append(change)
        if gone:
            self.latest.pop(uid_of(item), None)
        else:
            self.latest[uid_of(item)] = item
        for listener in self.listeners:
            listener(change)


class NodeWatch(Watch):
    def __init__(self, api: KubeApi) -> None:
        super().__init__(api, NODES, "Node")


class PodWatch(Watch):
    def __init__(self, api: KubeApi) -> None:
        super().__init__(api, "/api/v1/pods", "Pod")

    def writes_before_start(self, pod: Json) -> int:
        """By anyone, after its creation and up to its Binding."""
        versions = [change.item for change in self.changes if uid_of(change.item) == uid_of(pod)]
        return next((number for number, item in enumerate(versions) if node_of(item)), len(versions) - 1)

    def removals(self) -> dict[str, Change]:
        """By pod name, the first change that showed it to be on its way out."""
        return {name_of(each.item): each for each in self.changes[::-1] if each.gone or is_terminating(each.item)}
