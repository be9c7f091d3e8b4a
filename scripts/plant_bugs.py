"""Plants one bug at a time in a copy of the product, and fails unless the simulation catches each by the right check.

Usage: plant_bugs.py SIMULATION COMPILE_COMMAND OBJECT_OR_LIBRARY...
BUGS=TEXT plants only those whose names hold the text.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.simulation.bugs import BUGS, Bug

LAST_SEED = 1000


def build(bug: Bug, compile_command: list[str], link_inputs: list[str], directory: Path) -> Path:
    sources = {edit.file: Path(edit.file).read_text() for edit in bug.edits}
    for file, right, wrong in bug.edits:
        if sources[file].count(right) != 1:
            sys.exit(f"{file} must hold `{right}` exactly once; update tests/simulation/bugs.py")
        sources[file] = sources[file].replace(right, wrong)
    copies = {directory / f"planted{number}.c": text for number, text in enumerate(sources.values())}
    for copy, text in copies.items():
        copy.write_text(text)
    program = directory / "simulation"
    # Coming first, the copies keep their originals in the archive from being linked.
    subprocess.run([*compile_command, "-w", "-o", program, *copies, *link_inputs], check=True)
    return program


def simulate(program: Path, first_seed: int, last_seed: int) -> re.Match[str] | None:
    settings = {"SEED": str(first_seed), "EPISODES": str(last_seed - first_seed + 1)}
    run = subprocess.run([program], capture_output=True, text=True, env=settings)
    return re.search(r"seed (\d+), .*", run.stdout)


def hunt(planted: Path, sound: Path, message: str) -> str | None:
    """The first finding with that message. A bug may trip another check first, and then the next seed is tried."""
    seed = 0
    while finding := simulate(planted, seed + 1, LAST_SEED):
        seed = int(finding[1])
        if re.search(message, finding[0]):
            if unplanted := simulate(sound, seed, seed):
                sys.exit(f"The simulation fails with no bug planted: {unplanted[0]}")
            return finding[0]
    return None


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as directory:
        for bug in (each for each in BUGS if os.environ.get("BUGS", "") in each.name):
            planted = build(bug, shlex.split(sys.argv[2]), sys.argv[3:], Path(directory))
            finding = hunt(planted, Path(sys.argv[1]), bug.message)
            print(f"CAUGHT  {bug.name}: {finding}" if finding else f"MISSED  {bug.name}", flush=True)
            missed += not finding
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
