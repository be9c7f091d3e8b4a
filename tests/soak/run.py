"""One soak: a batch of pods for each fault, and then the verdict."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.soak import faults, workload
from tests.soak.auditor import Auditor
from tests.soak.faults import Fault
from tests.soak.pair import SCHEDULER_LEASE, Pair
from tests.support.control_plane import ControlPlane
from tests.support.fault_proxy import FaultProxy
from tests.support.kube_api import LEASES, scheduling_failure
from tests.support.objects import name_of
from tests.support.process import wait_until

PODS_PER_FAULT = 100
MOST_PODS_WAITING = 80
PATIENCE_S = 60  # well short of the five minutes after which kube-scheduler retries a pod that nobody woke


def full_plan(seed: int) -> list[Fault]:
    """100 faults. The last 40 end no process, so that one leader lives long enough to show a leak."""
    api_faults = itertools.cycle(faults.API_FAULTS)
    harsh = [
        *[faults.KILL_GPUPACK] * 22,
        *[faults.STOP_PAIR] * 8,
        *[faults.KILL_PAIR] * 3,
        *[faults.PAUSE_PAIR] * 2,
        *[faults.PAUSE_GPUPACK] * 2,
        *[faults.RESTART_API_SERVER] * 2,
        *itertools.islice(api_faults, 21),
    ]
    random.Random(seed).shuffle(harsh)
    return [*harsh, *itertools.islice(api_faults, 40)]


@dataclass
class Findings:
    pods_bound: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    overbookings: list[str] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    leaked: list[str] = field(default_factory=list)
    # From each end of a leader to the Binding of a pod that was created after it, by kind of fault.
    resumed_s: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # The last leader's, after each batch since it began to lead.
    heap_kib: list[int] = field(default_factory=list)


class Soak:
    def __init__(self, control_plane: ControlPlane, directory: Path, seed: int, running: ExitStack) -> None:
        self.api = control_plane.api
        self.api.send("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", workload.URGENT)
        self.workload = workload.Workload(self.api, seed)
        self.auditor = Auditor(control_plane, self.api.create_all(workload.nodes()), self.workload.on_bound)
        self.proxy = running.enter_context(FaultProxy(control_plane))
        proxied = self.proxy.write_kubeconfig(directory / "proxied-kubeconfig")
        self.pairs = []
        for host in ("left", "right"):
            self.pairs.append(Pair(host, directory, control_plane.kubeconfig, proxied))
            running.callback(self.pairs[-1].stop)
        pool, stopping = running.enter_context(ThreadPoolExecutor(3)), threading.Event()
        running.callback(stopping.set)
        self._jobs = [
            pool.submit(job, stopping) for job in (self.auditor.run, self.workload.create, self.workload.reap)
        ]
        self.findings = Findings()
        self._measured = None

    def wait_for(self, probe: Callable[[], object], what: str) -> object:
        def tend_and_probe() -> object:
            for pair in self.pairs:
                pair.tend()
            for job in self._jobs:
                if job.done():
                    job.result()
            return probe()

        return wait_until(tend_and_probe, what, PATIENCE_S)

    def leader(self) -> Pair:
        def find() -> Pair | None:
            holder = (
                self.api.send("GET", f"{LEASES}/{SCHEDULER_LEASE}").json().get("spec", {}).get("holderIdentity", "")
            )
            return next((pair for pair in self.pairs if holder.startswith(f"{pair.host}_")), None)

        return self.wait_for(find, "a scheduler to lead")

    def bind_new_pods(self, count: int) -> float:
        """Allows more pods, and gives the time at which the first of them was seen bound."""
        names = [self.workload.name(self.workload.allowed + number) for number in range(count)]
        self.workload.allowed += count
        bound_at = self.auditor.bound_at
        return self.wait_for(lambda: min((bound_at[n] for n in names if n in bound_at), default=0), "binding to resume")

    def undergo(self, fault: Fault) -> None:
        """Strikes while the first part of a batch is being bound, and recovers on the rest."""
        self.bind_new_pods(PODS_PER_FAULT // 2)
        leader = self.leader()
        with faults.late_bindings(self.proxy) if fault.ends_leader else nullcontext():
            struck_at = time.monotonic()
            with fault.strike(leader, self.proxy):
                resumed_at = self.bind_new_pods(PODS_PER_FAULT // 2)
        self.findings.faults[fault.name] += 1
        if fault.ends_leader:
            self.findings.resumed_s[fault.name].append(resumed_at - struck_at)
        self.wait_for(
            lambda: self.workload.allowed - len(self.auditor.bound_at) <= MOST_PODS_WAITING, "the queue to shorten"
        )
        self._measure_memory()

    def _measure_memory(self) -> None:
        leader = self.leader()
        if leader.gpupack is not self._measured:
            self._measured, self.findings.heap_kib = leader.gpupack, []
        self.findings.heap_kib.append(leader.heap_kib())

    def _leftovers(self) -> list[str]:
        """What either replica holds for pods that no longer exist."""
        existing = {pod["metadata"]["uid"] for pod in self.api.pods()}
        found = []
        for pair in self.pairs:
            found += [f"{pair.host}: {each['name']}" for each in pair.gpupack.bookings() if each["uid"] not in existing]
            state = pair.gpupack.state()
            counts = {key: state["summary"][key] for key in ("pods", "heldPods", "bookedMemoryMiB")}
            if not existing and any(counts.values()):
                found.append(f"{pair.host}: {counts}")
        return found

    def finish(self) -> Findings:
        with suppress(TimeoutError):
            self.wait_for(lambda: self.workload.deleted == self.workload.allowed, "every pod to come and go")
        with suppress(TimeoutError):
            self.wait_for(lambda: not self._leftovers(), "every booking to end")
        self.findings.stuck = [f"{name_of(pod)}: {scheduling_failure(pod)}" for pod in self.api.pods()]
        self.findings.leaked = self._leftovers()
        self.findings.overbookings = sorted(self.auditor.faults)
        self.findings.pods_bound = len(self.auditor.bound_at)
        return self.findings


def run_soak(control_plane: ControlPlane, directory: Path, plan: Sequence[Fault], seed: int) -> Findings:
    """Needs a cluster with no nodes or pods. Prints a line for each fault."""
    started_at = time.monotonic()
    with ExitStack() as running:
        soak = Soak(control_plane, directory, seed, running)
        for number, fault in enumerate(plan, 1):
            print(f"{time.monotonic() - started_at:4.0f} s  fault {number} of {len(plan)}: {fault.name}", flush=True)
            soak.undergo(fault)
        return soak.finish()
