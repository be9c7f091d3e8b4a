"""The `cluster` fixture: nodes whose pods start and end, with gpupack and a real kube-scheduler.

A test module asks for it with `pytest_plugins = ["tests.support.cluster"]`.
"""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.fault_proxy import FaultProxy
from tests.support.gpupack import Gpupack
from tests.support.history import Change, NodeWatch, PodWatch
from tests.support.kube_api import KubeApi, budgets_path
from tests.support.kubelets import Kubelets
from tests.support.lending import is_holder, key_of, lends, settle
from tests.support.objects import budget_over, is_healthy, name_of, uid_of
from tests.support.priorities import create_classes
from tests.support.process import wait_until
from tests.support.scheduler import Scheduler

# gpupack acts on a refused pod within milliseconds, and gives a lost card a second.
QUIET_S = 2.5


class Cluster:
    def __init__(
        self, plane: ControlPlane, directory: Path, start_gpupack: Callable[..., Gpupack], running: ExitStack
    ) -> None:
        self.api = plane.api
        self._plane, self._directory, self._start_gpupack, self._running = plane, directory, start_gpupack, running
        self._numbers = itertools.count()
        create_classes(self.api)
        self.budgets: list[Json] = []
        running.callback(self.lift_budgets)
        self.kubelets = running.enter_context(Kubelets(self.api))
        self.nodes, self.pods = running.enter_context(NodeWatch(self.api)), running.enter_context(PodWatch(self.api))
        self.pods.listeners.append(self.kubelets.see)

    def add(self, nodes: Sequence[Json], pods: Sequence[Json] = ()) -> list[Json]:
        """Creates the nodes and their pods, and holders for those that share a lent card. Waits until all run."""
        holders = [each for node in nodes if lends(node) for each in settle(node, pods)]
        for node in self.api.create_all(nodes):
            self.kubelets.add(node)
        holders, created = self.api.create_all(holders), self.api.create_all(pods)
        return self.wait_running([*created, *holders], 120)[: len(pods)]

    def start(self, *options: object, kubeconfig: Path | None = None) -> Gpupack:
        gpupack = self._start_gpupack("--kubeconfig", kubeconfig or self._plane.kubeconfig, *options)
        self.scheduler = self._running.enter_context(Scheduler(self._directory, self._plane.kubeconfig, gpupack.port))
        return gpupack

    def proxy(self) -> tuple[FaultProxy, Path]:
        """A proxy, and a kubeconfig that goes through it."""
        proxy = self._running.enter_context(FaultProxy(self._plane))
        return proxy, proxy.write_kubeconfig(self._directory / "proxied-kubeconfig")

    def run(self, *pods: Json) -> list[Json]:
        """Creates the pods, and gives them once they are bound and running."""
        return self.wait_running(self.api.create_all(pods))

    def wait_running(self, pods: Sequence[Json], timeout_s: float = 30) -> list[Json]:
        def waiting() -> list[Json]:
            seen = self.pods.latest
            return [each for each in pods if not is_healthy(seen.get(uid_of(each), each))]

        try:
            wait_until(lambda: not waiting(), "the pods to run", timeout_s)
        except TimeoutError as error:
            for each in waiting()[:5]:
                error.add_note(f"{name_of(each)}: {self.pods.latest.get(uid_of(each), {}).get('status', 'gone')}")
            raise
        return [self.pods.latest[uid_of(each)] for each in pods]

    def removed(self) -> set[str]:
        """The pods, holders aside, that anyone has evicted or deleted so far."""
        return {name for name, change in self.pods.removals().items() if not is_holder(change.item)}

    def removed_after_a_while(self, wait_s: float = QUIET_S) -> set[str]:
        time.sleep(wait_s)
        return self.removed()

    def holders(self) -> list[Json]:
        return [each for each in self.api.pods() if is_holder(each)]

    def history(self) -> list[Change]:
        return [*self.nodes.changes, *self.pods.changes]

    def protect(self, pods: Sequence[Json], allowed: int) -> None:
        """Puts ranked pods of one namespace under a budget, with the status that its controller would give it."""
        name, path, kept = f"budget-{next(self._numbers)}", budgets_path(key_of(pods[0])[0]), len(pods) - allowed
        budget = self.api.call("POST", path, budget_over(name, pods, kept))
        counts = {"currentHealthy": len(pods), "desiredHealthy": kept, "expectedPods": len(pods)}
        budget["status"] = {"observedGeneration": 1, "disruptionsAllowed": allowed, **counts}
        self.api.call("PUT", f"{path}/{name}/status", budget)
        self.budgets.append(budget)

    def lift_budgets(self) -> None:
        for namespace in {budget["metadata"]["namespace"] for budget in self.budgets}:
            self.api.call("DELETE", budgets_path(namespace))
        self.budgets = []


@pytest.fixture
def cluster(
    control_plane: ControlPlane, api: KubeApi, tmp_path: Path, start_gpupack: Callable[..., Gpupack], cleanup: ExitStack
) -> Cluster:
    return Cluster(control_plane, tmp_path, start_gpupack, cleanup)
