"""Times how soon an urgent pod has its victims on a full cluster, with a real API server and kube-scheduler.

Run it from the repository's root, after `make`:
    python3 -m bench.preemption --nodes 200
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from bench.options import count, make_parser, parse_with_kubernetes
from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.gpupack import Gpupack
from tests.support.history import PodWatch
from tests.support.kubelets import Kubelets
from tests.support.lending import is_holder, lending_node, lends, settle
from tests.support.objects import (
    Limits,
    is_healthy,
    managed_node,
    name_of,
    node_of,
    plugin_node,
    pod,
    share,
    uid_of,
    whole,
)
from tests.support.priorities import create_classes, plugin_pod, ranked, sharer
from tests.support.process import wait_until
from tests.support.scheduler import Scheduler

CARDS = 4
PATIENCE_S = 120


def shared_card(node: Json, index: int) -> list[Json]:
    return [sharer(f"{name_of(node)}-{index}-{half}", "low", node, index, 8) for half in range(2)]


def plugin_card(node: Json, index: int) -> list[Json]:
    return [plugin_pod(f"{name_of(node)}-{index}", "middle", node)]


class Fleet(NamedTuple):
    kind: str
    make_node: Callable[[str, int], Json]
    cards: Sequence[Callable[[Json, int], list[Json]]]  # what fills each
    requests: dict[str, Limits]


# Each needs a whole card's room, so that no pod finds any that an earlier one left over.
FRACTION, WHOLE = {"fraction": share("12Gi")}, {"whole GPU": whole()}
FLEETS = [
    Fleet("managed", managed_node, [shared_card] * CARDS, FRACTION),
    Fleet("plugin", plugin_node, [plugin_card] * CARDS, WHOLE),
    Fleet("lending", lending_node, [shared_card, plugin_card] * (CARDS // 2), WHOLE | FRACTION),
]


class Sample(NamedTuple):
    evicted_s: float
    victims: int
    writes: int


def preempt_once(plane: ControlPlane, pods: PodWatch, item: Json) -> Sample:
    earlier = pods.removals().keys()
    started_s = time.monotonic()
    urgent = plane.api.create(item)
    wait_until(lambda: node_of(pods.latest.get(uid_of(urgent), urgent)), f"{name_of(item)} to be bound", PATIENCE_S)
    victims = [each for name, each in pods.removals().items() if name not in earlier and not is_holder(each.item)]
    if not victims:
        sys.exit(f"{name_of(item)} was bound to a full cluster, yet nobody was evicted")
    return Sample(max(each.seen_s for each in victims) - started_s, len(victims), pods.writes_before_start(urgent))


def measure(directory: Path, fleet: Fleet, node_count: int, pod_count: int) -> dict[str, list[Sample]]:
    nodes, residents = [fleet.make_node(f"node-{number}", CARDS) for number in range(node_count)], []
    for node in nodes:
        its_pods = [each for index, fill in enumerate(fleet.cards) for each in fill(node, index)]
        residents += its_pods + (settle(node, its_pods) if lends(node) else [])
    with ExitStack() as running:
        plane = running.enter_context(ControlPlane(directory))
        create_classes(plane.api)
        pods, kubelets = running.enter_context(PodWatch(plane.api)), running.enter_context(Kubelets(plane.api))
        pods.listeners.append(kubelets.see)
        for node in plane.api.create_all(nodes):
            kubelets.add(node)
        plane.api.create_all(residents)
        wait_until(
            lambda: sum(map(is_healthy, pods.items())) == len(residents),
            "the residents to run",
            10 * PATIENCE_S,
        )
        gpupack = running.enter_context(Gpupack(directory / "gpupack.log", "--kubeconfig", plane.kubeconfig))
        running.enter_context(Scheduler(directory, plane.kubeconfig, gpupack.port))
        # Once this pod is bound, the scheduler has read the cluster.
        plane.api.wait_bound(plane.api.create(pod("warm-up")), PATIENCE_S)
        return {
            what: [
                preempt_once(plane, pods, ranked("high", pod(f"urgent-{row}-{number}", limits)))
                for number in range(pod_count)
            ]
            for row, (what, limits) in enumerate(fleet.requests.items())
        }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--nodes", type=count, default=1000)
    parser.add_argument("--pods", type=count, default=10, help="urgent pods for each row, one after another")
    parser.add_argument("--only", choices=[fleet.kind for fleet in FLEETS])
    arguments = parse_with_kubernetes(parser, "preemption")
    if arguments.pods > arguments.nodes:
        parser.error("argument --pods: must be at most --nodes")
    print(f"{arguments.nodes:,} full nodes of {CARDS} cards; {arguments.pods} urgent pods for each row\n")
    print(f"{'Urgent pod':32}{'Median s':>10}{'Most s':>8}{'Victims':>9}{'Writes':>8}", flush=True)
    for fleet in FLEETS:
        if arguments.only not in (None, fleet.kind):
            continue
        with tempfile.TemporaryDirectory() as directory:
            rows = measure(Path(directory), fleet, arguments.nodes, arguments.pods)
        for what, samples in rows.items():
            times_s, victims, writes = zip(*samples, strict=True)
            title = f"{what} on {fleet.kind} nodes"
            figures = f"{statistics.median(times_s):10.2f}{max(times_s):8.2f}{max(victims):9}{max(writes):8}"
            print(f"{title:32}{figures}", flush=True)
    print("\nTimes run from the pod's creation to the eviction of its last victim. Victims and writes are the most")
    print("for one pod. Writes are anyone's, up to and including its Binding. The goal is 2 s and 10 writes.")


if __name__ == "__main__":
    main()
