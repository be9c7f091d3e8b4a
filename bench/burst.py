"""Times a real kube-scheduler binding pods through gpupack, in turn with a do-nothing extender.

Run it from the repository's root, after `make bench-quick` has built the programs:
    python3 -m bench.burst --nodes 200 --pods 200
"""

import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPSConnection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench.cluster import CARDS, HOST, Cluster, busy_cluster, unlike_requests
from bench.options import count, make_parser, parse_with_kubernetes
from tests.support.audit import audit, uuids_of
from tests.support.client import HttpError, Json
from tests.support.control_plane import ControlPlane
from tests.support.gpupack import Gpupack, gpupack_binary
from tests.support.kube_api import pods_path
from tests.support.objects import Limits, name_of, pod, share
from tests.support.process import Process, free_ports
from tests.support.scheduler import Scheduler

NAMESPACE = "burst"
PODS = pods_path(NAMESPACE)
LIKE_REQUEST = {**share("6Gi", 20), **HOST}
METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
CREATING_THREADS = 4
STALL_S = 120


class Contender(NamedTuple):
    name: str
    options: tuple[str, ...] | None  # of `gpupack serve`; None for the do-nothing extender


FLOOR = Contender("do-nothing extender", None)
CONTENDERS = [FLOOR, Contender("gpupack --shortlist", ("--shortlist",)), Contender("gpupack", ())]
ONE_AT_A_TIME = Contender("gpupack --plan-ahead 0", ("--plan-ahead", "0"))


class Tightness(NamedTuple):
    cards_touched: int
    nodes_touched: int
    empty_cards_left: int


class Result(NamedTuple):
    pods_per_s: float
    tightness: Tightness | None  # the do-nothing extender gives no cards


def measured_pod(name: str, limits: Limits) -> Json:
    item = pod(name, limits)
    item["metadata"] = {"name": name, "namespace": NAMESPACE}
    return item


def cards_used(pods: Sequence[Json]) -> set[str]:
    return {uuid for item in pods for uuid in uuids_of(item)}


def judge(cluster: Cluster, placed: Sequence[Json]) -> Tightness:
    """Exits if any node that the pods went to is overbooked."""
    touched = {item["spec"]["nodeName"] for item in placed}
    everyone = [*cluster.pods, *placed]
    if faults := audit([node for node in cluster.nodes if name_of(node) in touched], everyone):
        sys.exit("overbooked:\n" + "\n".join(faults))
    return Tightness(len(cards_used(placed)), len(touched), CARDS * len(cluster.nodes) - len(cards_used(everyone)))


@dataclass(frozen=True)
class Rig:
    plane: ControlPlane
    cluster: Cluster
    order: str

    def create(self, body: bytes) -> None:
        reply = self.plane.api.send("POST", PODS, body, METADATA_ONLY)
        if reply.status != 201:
            raise HttpError(f"POST {PODS}", reply)

    def version(self) -> str:
        return self.plane.api.call("GET", f"{PODS}?limit=1")["metadata"]["resourceVersion"]

    def bind_events(self, version: str) -> Iterator[bytes]:
        """A pod enters this watch when it is bound, so each costs the client one short line."""
        headers = {"Authorization": f"Bearer {self.plane.tokens['admin']}", **METADATA_ONLY}
        with closing(HTTPSConnection("127.0.0.1", self.plane.port, timeout=STALL_S, context=self.plane.tls)) as link:
            while True:  # a busy server ends watches that fall behind
                path = f"{PODS}?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName%21%3D"
                link.request("GET", path, headers=headers)
                events, line = link.getresponse(), b""
                for line in events:
                    if events.status != 200 or line.startswith(b'{"type":"ERROR"'):
                        sys.exit(f"the watch failed: {line.decode()}")
                    if line.startswith(b'{"type":"ADDED"'):
                        yield line
                if line:
                    version = json.loads(line)["object"]["metadata"]["resourceVersion"]

    def bind_times(self, version: str, expected: int) -> list[float]:
        try:
            with closing(self.bind_events(version)) as events:
                return [time.monotonic() for _ in islice(events, expected)]
        except TimeoutError:
            sys.exit(f"no pod was bound for {STALL_S} s; give more --nodes or fewer --pods")

    def start_extender(self, contender: Contender, port: int) -> Process:
        log_path = self.plane.directory / "extender.log"
        if contender.options is not None:
            return Gpupack(log_path, "--kubeconfig", self.plane.kubeconfig, *contender.options, port=port)
        floor = Process([gpupack_binary().with_name("gpupack-floor"), port], log_path)
        floor.wait_for(lambda: "listening" in floor.output(), "the do-nothing extender to listen")
        return floor

    def start_scheduler(self, contender: Contender, port: int) -> Scheduler:
        # With no bind verb the scheduler binds by itself, which is the do-nothing extender's best case.
        return Scheduler(self.plane.directory, self.plane.kubeconfig, port, extender_binds=contender is not FLOOR)

    def warm_up(self) -> None:
        """Once this pod is bound, the scheduler has read the cluster and every deletion before it."""
        api = self.plane.api
        api.delete(api.wait_bound(api.create(pod("warm-up", share("100Mi"))), STALL_S))

    def time_created(self, bodies: Sequence[bytes]) -> float:
        self.warm_up()
        version = self.version()
        with ThreadPoolExecutor(CREATING_THREADS) as pool:
            started = time.monotonic()
            created = pool.map(self.create, bodies)
            try:
                return len(bodies) / (self.bind_times(version, len(bodies))[-1] - started)
            finally:
                list(created)  # raises if a pod was refused

    def time_queued(self, bodies: Sequence[bytes], contender: Contender, port: int) -> float:
        with ThreadPoolExecutor(CREATING_THREADS) as pool:
            list(pool.map(self.create, bodies))
        version = self.version()
        with self.start_scheduler(contender, port):
            times = self.bind_times(version, len(bodies))
        return (len(times) - 1) / (times[-1] - times[0])

    def run(self, contender: Contender, workloads: dict[str, list[bytes]]) -> dict[str, Result]:
        """Leaves the cluster as it found it."""
        (port,) = free_ports(1)
        results = {}
        with ExitStack() as running:
            running.enter_context(self.start_extender(contender, port))
            if self.order == "created":
                running.enter_context(self.start_scheduler(contender, port))
            for kind, bodies in workloads.items():
                rate = (
                    self.time_created(bodies) if self.order == "created" else self.time_queued(bodies, contender, port)
                )
                print(f"  {kind} pods, {contender.name}: {rate:.0f} a second", file=sys.stderr)
                placed = self.plane.api.call("GET", PODS)["items"]
                results[kind] = Result(rate, None if contender is FLOOR else judge(self.cluster, placed))
                self.plane.api.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
        return results


def show(title: str, results: dict[Contender, list[Result]]) -> None:
    floor = statistics.median(each.pods_per_s for each in results[FLOOR])
    print(f"\n{title:24}{'Pods/s':>8}{'Range':>12}{'x floor':>9}{'Cards':>8}{'Nodes':>8}{'Empty cards left':>18}")
    for contender, runs in results.items():
        rates = [each.pods_per_s for each in runs]
        median, spread = statistics.median(rates), f"{min(rates):.0f}-{max(rates):.0f}"
        row = f"{contender.name:24}{median:8.0f}{spread:>12}{median / floor:9.2f}"
        if contender is not FLOOR:
            cards, nodes, empty = map(statistics.median, zip(*(each.tightness for each in runs), strict=True))
            row += f"{cards:8.0f}{nodes:8.0f}{empty:18.0f}"
        print(row)


def compare(rig: Rig, workloads: dict[str, list[bytes]], runs: int) -> None:
    turns = [(contender, workloads) for contender in CONTENDERS] * runs
    if "like" in workloads:
        turns.append((ONE_AT_A_TIME, {"like": workloads["like"]}))
    results = {kind: defaultdict(list) for kind in workloads}
    for contender, its_workloads in turns:
        for kind, result in rig.run(contender, its_workloads).items():
            results[kind][contender].append(result)
    for kind, bodies in workloads.items():
        show(f"{len(bodies):,} {kind} pods", results[kind])
    print(f"\nMedians of {runs}, but one run with --plan-ahead 0. Cards and nodes are those that the pods went to.")
    print("The audit found nothing overbooked.")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--nodes", type=count, default=5000)
    parser.add_argument("--pods", type=count, default=1000, help="in the like burst; the unlike stream has 30%% of it")
    parser.add_argument("--runs", type=count, default=3)
    parser.add_argument("--only", choices=["like", "unlike"])
    parser.add_argument(
        "--order",
        choices=["created", "queued"],
        default="created",
        help="time from first create to last bind on a warm scheduler, or from first bind to last of pods that waited",
    )
    arguments = parse_with_kubernetes(parser, "the bursts")
    if arguments.pods < 10:
        parser.error("argument --pods: must be at least 10")
    requests = {"like": [LIKE_REQUEST] * arguments.pods, "unlike": unlike_requests(arguments.pods * 3 // 10)}
    workloads = {
        kind: [json.dumps(measured_pod(f"{kind}-{i:05}", each)).encode() for i, each in enumerate(limits)]
        for kind, limits in requests.items()
        if arguments.only in (None, kind)
    }
    cluster = busy_cluster(arguments.nodes)
    print(f"{cluster} by {len(cluster.pods):,} pods; order: {arguments.order}", flush=True)
    with tempfile.TemporaryDirectory() as directory, ControlPlane(Path(directory)) as plane:
        plane.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        plane.api.create_all(cluster.nodes + cluster.pods)
        compare(Rig(plane, cluster, arguments.order), workloads, arguments.runs)


if __name__ == "__main__":
    main()
