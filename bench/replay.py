"""Checks `gpupack simulate` by sending the same pods through HTTP, and through a real kube-scheduler.

Run it from the repository's root. Options that it does not know go to `gpupack simulate`:
    python3 -m bench.replay --workload llm --size 20
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.support.client import Json
from tests.support.control_plane import ControlPlane, missing_programs
from tests.support.gpupack import Gpupack, gpupack_binary
from tests.support.kube_api import KubeApi, scheduling_failure
from tests.support.objects import name_of
from tests.support.scheduler import Scheduler

DEMAND = "internal.gpupack.io/simulated-demand"
DECISION_TIMEOUT_S = 60


@dataclass(frozen=True)
class Outcome:
    allocated_percent: float
    dropped_pods: int


@dataclass(frozen=True)
class Export:
    directory: Path
    policy: str
    capacity: float
    simulated: Outcome
    nodes: list[Json]
    pods: list[Json]

    def outcome_of(self, placed: Sequence[Json]) -> Outcome:
        demand = sum(float(pod["metadata"]["annotations"][DEMAND]) for pod in placed)
        return Outcome(100 * demand / self.capacity, len(self.pods) - len(placed))


def simulate(directory: Path, policy: str, options: Sequence[object]) -> Export:
    """Runs one seed, and keeps its nodes, its pods and its result at the top load."""
    command = [gpupack_binary(), "simulate", *options, "--policy", policy, "--seeds=1", "--json", "--export", directory]
    report = json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)
    result = report["results"][-1]
    simulated = Outcome(result["allocatedPercent"]["mean"], int(result["droppedPods"]["mean"]))
    nodes, pods = (json.loads((directory / name).read_text())["items"] for name in ("cluster.json", "pods.json"))
    return Export(directory, policy, report["capacity"], simulated, nodes, pods)


def through_http(export: Export) -> Outcome:
    names = [name_of(node) for node in export.nodes]
    pods = [pod | {"metadata": pod["metadata"] | {"uid": name_of(pod)}} for pod in export.pods]
    options = ("--cluster", export.directory / "cluster.json", "--policy", export.policy)
    with Gpupack(export.directory / "http.log", *options) as gpupack:
        return export.outcome_of([pod for pod in pods if gpupack.schedule(pod, names)])


def gets_bound(api: KubeApi, pod: Json) -> bool:
    """Creates the pod, and deletes it again if it is unschedulable. Polls briskly, as the next pod is waiting."""
    seen = api.create(pod)
    deadline = time.monotonic() + DECISION_TIMEOUT_S
    while "nodeName" not in seen["spec"]:
        if "nodes are available" in scheduling_failure(seen):
            api.delete(pod)
            return False
        if time.monotonic() > deadline:
            raise TimeoutError(f"{name_of(pod)} was neither bound nor refused: {scheduling_failure(seen)}")
        time.sleep(0.005)
        seen = api.get(pod)
    return True


def through_scheduler(export: Export, plane: ControlPlane) -> Outcome:
    """The control plane must have no nodes or pods."""
    plane.api.create_all(export.nodes)
    options = ("--kubeconfig", plane.kubeconfig, "--policy", export.policy)
    with (
        Gpupack(export.directory / "extender.log", *options) as gpupack,
        Scheduler(export.directory, plane.kubeconfig, gpupack.port),
    ):
        return export.outcome_of([pod for pod in export.pods if gets_bound(plane.api, pod)])


def show(way: str, outcome: Outcome, export: Export) -> None:
    gap = round(outcome.allocated_percent - export.simulated.allocated_percent, 2) or 0
    figures = f"{outcome.allocated_percent:6.2f}% allocated ({gap:+.2f}), {outcome.dropped_pods} pods dropped"
    print(f"{way:15}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--policy", default="pack", choices=["pack", "best-fit", "spread"])
    parser.add_argument("--only", choices=["http", "scheduler"], help="skip the other way")
    arguments, simulate_options = parser.parse_known_args()
    if arguments.only != "http" and (missing := missing_programs()):
        sys.exit(f"{', '.join(missing)} not found; run `make needs-test`, or pass --only http")
    with tempfile.TemporaryDirectory() as directory:
        try:
            export = simulate(Path(directory), arguments.policy, simulate_options)
        except subprocess.CalledProcessError as error:
            sys.exit(error.returncode)  # gpupack has said why
        print(f"{export.policy}: {len(export.pods)} pods on {len(export.nodes)} nodes")
        show("simulate", export.simulated, export)
        if arguments.only != "scheduler":
            show("HTTP", through_http(export), export)
        if arguments.only != "http":
            with ControlPlane(export.directory) as plane:
                show("kube-scheduler", through_scheduler(export, plane), export)


if __name__ == "__main__":
    main()
