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
from typing import NamedTuple

from tests.soak import faults, guarded, workload
from tests.soak.auditor import Verdict, judge
from tests.soak.faults import Fault
from tests.soak.pair import SCHEDULER_LEASE, Pair
from tests.soak.room import stuck_pods
from tests.support.audit import uuids_of
from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.fault_proxy import FaultProxy
from tests.support.history import NodeWatch, PodWatch
from tests.support.kube_api import LEASES, scheduling_failure
from tests.support.kubelets import Kubelets
from tests.support.lending import is_holder, key_of
from tests.support.objects import has_ended, is_healthy, is_terminating, name_of, node_of, pod, uid_of, whole
from tests.support.priorities import create_classes
from tests.support.process import wait_until

PODS_PER_FAULT = 100
FAULTS_PER_LOST_HOLDER = 3
FAULTS_PER_STANDSTILL = 10
TAKER = "taker"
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


class Footprint(NamedTuple):
    heap_kib: int
    connections: int  # to the API server: the most that have been open so far


@dataclass
class Findings:
    pods_created: int = 0
    pods_bound: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    audit: Verdict = field(default_factory=Verdict)
    stuck: list[str] = field(default_factory=list)
    leaked: list[str] = field(default_factory=list)
    # From each end of a leader to the Binding of a pod that was created after it, by kind of fault.
    resumed_s: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # The last leader's, after each batch since it began to lead.
    footprints: list[Footprint] = field(default_factory=list)


class Soak:
    def __init__(self, control_plane: ControlPlane, directory: Path, seed: int, running: ExitStack) -> None:
        self.api = control_plane.api
        create_classes(self.api)
        stopping = threading.Event()
        self.workload = workload.Workload(self.api, seed, stopping)
        self.nodes, self.pods = running.enter_context(NodeWatch(self.api)), running.enter_context(PodWatch(self.api))
        self.kubelets = running.enter_context(Kubelets(self.api))
        for node in self.api.create_all(workload.nodes()):
            self.kubelets.add(node)
        self.pods.listeners += [self.kubelets.see, self.workload.see]
        self.proxy = running.enter_context(FaultProxy(control_plane))
        proxied = self.proxy.write_kubeconfig(directory / "proxied-kubeconfig")
        self.pairs = []
        for host in ("left", "right"):
            self.pairs.append(Pair(host, directory, control_plane.kubeconfig, proxied))
            running.callback(self.pairs[-1].stop)
        pool = running.enter_context(ThreadPoolExecutor(2))
        running.callback(stopping.set)
        self._jobs = [pool.submit(self.workload.create), pool.submit(self.workload.reap), self.kubelets.job]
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
        bound_at = self.workload.bound_at
        return self.wait_for(lambda: min((bound_at[n] for n in names if n in bound_at), default=0), "binding to resume")

    def undergo(self, fault: Fault) -> None:
        """Strikes while the first part of a batch is being bound, and recovers on the rest."""
        self.bind_new_pods(PODS_PER_FAULT // 2)
        if self.findings.faults.total() % FAULTS_PER_LOST_HOLDER == FAULTS_PER_LOST_HOLDER - 1:
            for holder in self._holders_in_use()[:1]:
                self.workload.end(holder)
        leader = self.leader()
        with faults.late_bindings(self.proxy) if fault.ends_leader else nullcontext():
            struck_at = time.monotonic()
            with fault.strike(leader, self.proxy):
                resumed_at = self.bind_new_pods(PODS_PER_FAULT // 2)
        self.findings.faults[fault.name] += 1
        if fault.ends_leader:
            self.findings.resumed_s[fault.name].append(resumed_at - struck_at)
        self._wait_for_a_short_queue()
        self._measure_memory()

    def wait_for_guarded_pods(self) -> None:
        """They are the lowest, so they get no room while other pods wait."""

        def running() -> int:
            return sum(guarded.is_guarded(each) and is_healthy(each) for each in self.pods.items())

        self.wait_for(lambda: running() == guarded.REPLICAS, "the guarded pods to run")

    def stand_still(self) -> None:
        """Fills the cluster with pods that stay, since pods that leave would hide one that is stuck.

        The second half of the batch gets in only by preemption. In between, one card is lost for a moment, and one
        for good.
        """
        self.wait_for_guarded_pods()
        self.workload.standing_still = True
        self._settle(PODS_PER_FAULT // 2)
        by_node = {node_of(holder): holder for holder in self._holders_in_use()}
        for lose, holder in zip((self._give_card_away, self.workload.end), by_node.values(), strict=False):
            lose(holder)
        self._settle(PODS_PER_FAULT // 2)
        self.workload.standing_still = False
        self._end_pods(lambda each: name_of(each) == TAKER)
        self._wait_for_a_short_queue()

    def _settle(self, count: int) -> None:
        """Allows more pods, and waits until each that could run does."""
        self.workload.allowed += count
        last = self.workload.name(self.workload.allowed - 1)
        self.wait_for(lambda: any(name_of(each.item) == last for each in reversed(self.pods.changes)), "the pods")

        def stuck() -> list[str]:
            time.sleep(0.5)  # the search is dear
            # gpupack evicts nobody for a new card where the kubelet has lately turned a holder away.
            doubted = {
                node_of(each.item) for each in self.pods.changes if is_holder(each.item) and has_ended(each.item)
            }
            nodes = [node for node in self.nodes.items() if name_of(node) not in doubted]
            return stuck_pods(nodes, self.pods.items(), [guarded.BUDGET])

        try:
            self.wait_for(lambda: not stuck(), "every pod that could run to be bound")
        except TimeoutError:
            self.findings.stuck += stuck()

    def _sharers_of(self, holder: Json) -> list[Json]:
        cards = set(self.kubelets[node_of(holder)].given.get(key_of(holder), []))
        return [each for each in self.pods.items() if uuids_of(each) & cards and not is_terminating(each)]

    def _holders_in_use(self) -> list[Json]:
        return [each for each in self.pods.items() if is_holder(each) and node_of(each) and self._sharers_of(each)]

    def _give_card_away(self, holder: Json) -> None:
        """Ends the holder, and has the plugin give its card to a pod of another scheduler."""
        kubelet, sharers = self.kubelets[node_of(holder)], self._sharers_of(holder)
        cards = kubelet.given.get(key_of(holder), [])
        kubelet.card_order = sorted(kubelet.card_order, key=lambda uuid: uuid not in cards)
        # The kubelet learns of both at once, so that no new holder can come between them.
        kubelet.paused = True
        self.api.create(pod(TAKER, whole(), nodeName=node_of(holder), schedulerName="another"))
        self.workload.end(holder)
        self.wait_for(lambda: is_terminating(kubelet.pods[uid_of(holder)]), "the kubelet to hear of it")
        kubelet.paused = False
        self.wait_for(lambda: not self.pods.latest.keys() & map(uid_of, sharers), "its sharers to be deleted")

    def _end_pods(self, is_chosen: Callable[[Json], bool]) -> None:
        for each in filter(is_chosen, self.api.pods()):
            self.workload.end(each)

    def _wait_for_a_short_queue(self) -> None:
        self.wait_for(
            lambda: self.workload.allowed - len(self.workload.bound_at) <= MOST_PODS_WAITING, "the queue to shorten"
        )

    def _measure_memory(self) -> None:
        leader = self.leader()
        if leader.gpupack is not self._measured:
            self._measured, self.findings.footprints = leader.gpupack, []
        most = max([len(self.proxy.open_sockets), *(each.connections for each in self.findings.footprints)])
        self.findings.footprints.append(Footprint(leader.heap_kib(), most))

    def _leftovers(self) -> list[str]:
        """What either replica holds for pods that no longer exist."""
        existing = set(map(uid_of, self.api.pods()))
        found = []
        for pair in self.pairs:
            found += [f"{pair.host}: {each['name']}" for each in pair.gpupack.bookings() if each["uid"] not in existing]
            state = pair.gpupack.state()
            counts = {key: state["summary"][key] for key in ("pods", "heldPods", "bookedMemoryMiB")}
            if not existing and any(counts.values()):
                found.append(f"{pair.host}: {counts}")
        return found

    def finish(self) -> Findings:
        self._end_pods(guarded.is_guarded)
        with suppress(TimeoutError):
            self.wait_for(lambda: self.workload.deleted == self.workload.allowed, "every pod to come and go")
        with suppress(TimeoutError):
            self.wait_for(lambda: not self.pods.latest and not self._leftovers(), "every booking and loan to end")
        self.findings.stuck += [f"{name_of(each)}: {scheduling_failure(each)}" for each in self.api.pods()]
        self.findings.leaked = self._leftovers()
        self.findings.audit = judge([*self.nodes.changes, *self.pods.changes], [guarded.BUDGET])
        self.findings.pods_created, self.findings.pods_bound = self.workload.created, len(self.workload.bound_at)
        return self.findings


def run_soak(control_plane: ControlPlane, directory: Path, plan: Sequence[Fault], seed: int) -> Findings:
    """Needs a cluster with no nodes or pods. Prints a line for each fault."""
    started_at = time.monotonic()
    with ExitStack() as running:
        soak = Soak(control_plane, directory, seed, running)
        with guarded.guarded_service(control_plane, directory):
            soak.wait_for_guarded_pods()
            for number, fault in enumerate(plan, 1):
                print(
                    f"{time.monotonic() - started_at:4.0f} s  fault {number} of {len(plan)}: {fault.name}", flush=True
                )
                soak.undergo(fault)
                if number % FAULTS_PER_STANDSTILL == 0 or number == len(plan):
                    soak.stand_still()
        return soak.finish()
