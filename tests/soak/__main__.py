"""The full soak. It exits with 1, and keeps its logs, if any promise was broken."""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
from pathlib import Path

from tests.soak.run import PODS_PER_FAULT, Findings, Footprint, full_plan, run_soak
from tests.support.control_plane import ControlPlane

SIGHTS = ("preemptions", "preemptions under a budget", "loans", "lost holders", "lost cards")
MOST_RESUME_S = 20
WARM_UP_BATCHES = 10
LEAST_MEASURED_BATCHES = 25
MOST_GROWTH_KIB = 1024
# Whenever more binds run at once than ever before, up to 32, the pool keeps another connection, and the heap keeps
# the room that the bind's thread used.
CONNECTION_KIB = 200


def judge_memory(footprints: list[Footprint]) -> tuple[bool, str]:
    measured = footprints[WARM_UP_BATCHES:]
    if len(measured) < LEAST_MEASURED_BATCHES:
        return False, f"the last leader lasted only {len(footprints) * PODS_PER_FAULT} pods, too few to judge it"
    first, last = sorted(measured[:5])[2], sorted(measured[-5:])[2]
    opened = last.connections - first.connections
    limit_kib = MOST_GROWTH_KIB + CONNECTION_KIB * opened
    return last.heap_kib - first.heap_kib <= limit_kib, (
        f"one leader's heap went from {first.heap_kib} to {last.heap_kib} KiB over {len(measured) * PODS_PER_FAULT} "
        f"pods, with {opened} more connections (limit +{limit_kib})"
    )


def verdicts(found: Findings) -> list[tuple[bool, str]]:
    def none_of(what: str, cases: list[str]) -> tuple[bool, str]:
        return not cases, "\n        ".join([f"{len(cases)} {what}", *cases[:20]])

    faults = ", ".join(f"{name} ({count})" for name, count in found.faults.most_common())
    seen = found.audit.seen
    return [
        (
            found.pods_bound == found.pods_created,
            f"{found.pods_bound} pods bound through {found.faults.total()} faults: {faults}",
        ),
        (all(seen[kind] for kind in SIGHTS), "it saw " + ", ".join(f"{seen[kind]} {kind}" for kind in SIGHTS)),
        none_of("overbookings", found.audit.overbookings),
        none_of("pods removed without need", found.audit.needless_removals),
        none_of("budgets broken", found.audit.broken_budgets),
        none_of("shared cards left open to the plugin", found.audit.unheld_cards),
        none_of("bookings leaked", found.leaked),
        none_of("pods stuck", found.stuck),
        judge_memory(found.footprints),
        *(
            (
                max(times) <= MOST_RESUME_S,
                f"binding resumed after a {name} in {statistics.median(times):.1f} s (median), "
                f"{max(times):.1f} s at most (limit {MOST_RESUME_S})",
            )
            for name, times in sorted(found.resumed_s.items())
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="orders the faults and draws the pods")
    seed = parser.parse_args().seed
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children are stopped too
    directory = Path(tempfile.mkdtemp(prefix="gpupack-soak-"))
    print(f"Logs are in {directory}")
    with ControlPlane(directory) as control_plane:
        results = verdicts(run_soak(control_plane, directory, full_plan(seed), seed))
    for passed, text in results:
        print("PASS " if passed else "FAIL ", text)
    if not all(passed for passed, _ in results):
        return 1
    shutil.rmtree(directory)
    return 0


if __name__ == "__main__":
    sys.exit(main())
