"""Plays the kubelet, the device plugin and the agent on many nodes, and misbehaves on those that a test picks."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from tests.support.audit import plugin_gpus_of
from tests.support.client import Json
from tests.support.history import Change
from tests.support.kube_api import KubeApi, path_of, persist
from tests.support.lending import REPORT, is_holder, key_of, lends, report, reported_on
from tests.support.objects import annotation_of, cards_of, has_ended, is_terminating, name_of, node_of, uid_of

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
REJECTED = {"phase": "Failed", "reason": "UnexpectedAdmissionError"}
GONE_OR_REPLACED = (404, 409)
Call = Callable[[KubeApi], object]


class Kubelet:
    """One node. It starts the pods that are bound to it, ends those that are deleted, and if it lends, gives out
    cards and reports them. A test may change the public fields at any time.
    """

    def __init__(self, node: Json) -> None:
        self.paused = False
        self.ends_pods = True
        self.rejects_holders = False
        self.admission_s = 0.0  # the other nodes wait too
        self.agent_runs = True
        # The plugin gives the first that are free. gpupack expects the lowest index, so it must heed the report.
        self.card_order = [each["uuid"] for each in reversed(cards_of(node))]
        self.given = reported_on(node)
        self.pods: dict[str, Json] = {}  # by UID, in the order in which they were bound
        self._started: set[str] = set()
        self.register(node)

    def register(self, node: Json) -> None:
        """Tells it of a Node that was made again, or changed."""
        self._reported = annotation_of(node, REPORT)
        self.node = node

    def see(self, change: Change) -> None:
        if change.gone or has_ended(change.item):
            self._started.discard(uid_of(change.item))
            if self.pods.pop(uid_of(change.item), None):
                self.given.pop(key_of(change.item), None)
        else:
            self.pods[uid_of(change.item)] = change.item

    def calls_due(self) -> list[Call]:
        """Takes them as made."""
        if self.paused:
            return []
        calls = []
        for uid, item in list(self.pods.items()):
            if is_terminating(item) and self.ends_pods:
                self.see(Change(item, gone=True))
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                calls.append(lambda api, item=item, options=options: api.call("DELETE", path_of(item), options))
            elif not is_terminating(item) and uid not in self._started:
                self._started.add(uid)
                calls.append(lambda _: time.sleep(self.admission_s))
                change = {"status": RUNNING if self._admit(item) else REJECTED}
                calls.append(lambda api, item=item, change=change: api.patch(item, change, "status"))
        if lends(self.node) and self.agent_runs and self._reported != report(self.given):
            self._reported = report(self.given)
            calls.append(lambda api: api.patch(self.node, {"metadata": {"annotations": {REPORT: self._reported}}}))
        return calls

    def _admit(self, item: Json) -> bool:
        wanted = plugin_gpus_of(item) if lends(self.node) else 0
        if not wanted or key_of(item) in self.given:
            return True
        taken = {uuid for uuids in self.given.values() for uuid in uuids}
        free = [uuid for uuid in self.card_order if uuid not in taken]
        if wanted > len(free) or (self.rejects_holders and is_holder(item)):
            return False
        self.given[key_of(item)] = free[:wanted]
        return True


class Kubelets:
    """Works for the length of a `with` block. `see` is a listener for a watch of the pods."""

    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self._by_name: dict[str, Kubelet] = {}
        self._changes: queue.SimpleQueue[Change] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(5)

    def __enter__(self) -> Self:
        self.job = self._pool.submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        with self._pool:
            self.job.result()

    def __getitem__(self, node_name: str) -> Kubelet:
        return self._by_name[node_name]

    def add(self, node: Json) -> None:
        """Before any pod is bound to it."""
        self._by_name[name_of(node)] = Kubelet(node)

    def see(self, change: Change) -> None:
        self._changes.put(change)

    def _run(self) -> None:
        while not self._stopping.is_set():
            # While no pod changes, all are asked, since a test may have changed one's behaviour.
            due = self._take_changes() or list(self._by_name.values())
            list(self._pool.map(self._call_in_turn, filter(None, [kubelet.calls_due() for kubelet in due])))

    def _take_changes(self) -> set[Kubelet]:
        changed = set()
        with suppress(queue.Empty):
            while True:
                change = self._changes.get(block=not changed, timeout=0.2)
                if kubelet := self._by_name.get(node_of(change.item)):
                    kubelet.see(change)
                    changed.add(kubelet)
        return changed

    def _call_in_turn(self, calls: list[Call]) -> None:
        for call in calls:
            persist(lambda call=call: call(self._api), GONE_OR_REPLACED, self._stopping)
