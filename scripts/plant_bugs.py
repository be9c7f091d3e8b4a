"""Plants one bug at a time in a copy of a source file, and fails unless the simulation catches each.

Usage: plant_bugs.py COMPILE_COMMAND OBJECT_OR_LIBRARY...
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


BUGS = [
    Bug(
        "an unsure Binding is freed",
        "ledger/binding.c",
        "switch (outcome) {",
        "switch (outcome == OUTCOME_UNSURE ? OUTCOME_NEVER : outcome) {",
    ),
    Bug(
        "a stale event that a pod is unbound is believed",
        "ledger/observe.c",
        "entry_seen(ledger, entry);",
        "entry_seen(ledger, entry);"
        "if (!*pod->node_name && entry->state >= POD_BINDING) site_vacated(ledger, entry_unbook(ledger, entry));",
    ),
    Bug(
        "bind does not check again for room",
        "ledger/binding.c",
        "scratch_copy(&trial, node);",
        "scratch_copy(&trial, node); node_clear(&trial.node);",
    ),
    Bug(
        "a bound pod that a list missed is not asked about",
        "ledger/observe.c",
        "if (entry->state == POD_BOUND) {",
        "if (false) {",
    ),
    Bug(
        "a hold that ends wakes nobody",
        "ledger/waiting.c",
        "site_vacated(ledger, entry_unbook(ledger, ledger->held));",
        "{ uint32_t node = entry_unbook(ledger, ledger->held);"
        "if (!ledger->cluster.nodes[node].inventory) site_vacated(ledger, node); }",
    ),
    Bug(
        "a node that returns is taken to be empty",
        "ledger/observe.c",
        "site_recount(ledger, node);",
        "cluster_changed(&ledger->cluster, node);",
    ),
    Bug(
        "a new leader sets no fence",
        "tests/simulation/replica.c",
        "json_array_append(sim->unfenced, pod);",
        "json_object_del(sim->scheduler.parked, uid_of(pod));",
    ),
]


def simulate(bug: Bug, compile_command: list[str], link_inputs: list[str], directory: Path) -> str | None:
    """What the simulation found wrong, if anything."""
    source = Path(bug.file).read_text()
    if source.count(bug.right) != 1:
        sys.exit(f"{bug.file} must hold `{bug.right}` exactly once; update {__file__}")
    copy, program = directory / "planted.c", directory / "simulation"
    copy.write_text(source.replace(bug.right, bug.wrong))
    # Coming first, the copy also keeps its original in the archive from being linked.
    others = [each for each in link_inputs if not each.endswith(bug.file.removesuffix(".c") + ".o")]
    subprocess.run([*compile_command, "-w", "-o", program, copy, *others], check=True)
    run = subprocess.run([program], capture_output=True, text=True)
    finding = re.search(r"seed \d+, step .*", run.stdout + run.stderr)
    return finding and finding[0]


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as directory:
        for bug in BUGS:
            finding = simulate(bug, shlex.split(sys.argv[1]), sys.argv[2:], Path(directory))
            print(f"CAUGHT  {bug.name}: {finding}" if finding else f"MISSED  {bug.name}", flush=True)
            missed += not finding
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
