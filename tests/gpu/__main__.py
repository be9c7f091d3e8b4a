"""Checks the agent and the limiter on this machine's first visible GPU. Run it from the top of the tree."""

from __future__ import annotations

import argparse
import re
import sys
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

from tests.gpu import assumptions, limits
from tests.gpu.card import Card
from tests.gpu.child.frameworks import FRAMEWORKS
from tests.gpu.child.ways import WAYS
from tests.gpu.children import Child, ChildError, Worker
from tests.gpu.inventory import check_inventory
from tests.gpu.report import Failed, Report, expect


def limiter_checks() -> Iterator[tuple[str, Callable[[Card], str]]]:
    yield "address matching", assumptions.address_matching
    yield "a context", assumptions.context_size
    yield "share in CUDA", limits.cuda_reports
    yield "share in NVML", limits.nvml_reports
    yield "share in nvidia-smi", limits.smi_reports
    for way in WAYS:
        yield f"limit, {way}", limits.contexts_stop if way == "contexts" else partial(limits.way_stops, way=way)
    yield "kill -9", limits.kill_gives_back
    yield "neighbours", partial(limits.neighbours, name="plain")
    for name in FRAMEWORKS:
        yield name, partial(limits.framework_stops, name=name)
        yield f"{name}, neighbours", partial(limits.neighbours, name=name)


def check_limiter(report: Report, witness: Worker, limiter: Path) -> None:
    expect(limiter.is_file(), f"{limiter} is missing. Build it with `make`")
    expect(not re.search(r"[ :]", str(limiter)), f"LD_PRELOAD cannot name {limiter}, for its space or colon")
    expect(not Path("/etc/gpupack/limits").exists(), "this container has a share already. Use one with a whole card")
    card = Card(witness, limiter)
    facts = card.facts
    cuda = f"CUDA {facts['version'] // 1000}.{facts['version'] % 1000 // 10}"
    sizes = f"{card.idle_free} of {facts['total']} MiB free; a share is {card.share}"
    report.say("noted", "card", f"{facts['model']}, {cuda}, {sizes}")
    report.check("NVML's process IDs", partial(card.undisturbed, partial(assumptions.process_ids, card)), "noted")
    for name, check in limiter_checks():
        report.check(name, partial(card.undisturbed, partial(check, card)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.gpu", description=__doc__)
    parser.add_argument("--program", type=Path, default="build/gpupack")
    parser.add_argument("--limiter", type=Path, default="build/libgpupack-limit.so")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="the checks to run, by name")
    parser.add_argument("--seconds", type=float, default=Child.seconds, help="how long a child may take to answer")
    options = parser.parse_args()
    Child.seconds = options.seconds

    report = Report(options.only)
    check_inventory(report, options.program.resolve())
    with Worker({}) as witness:
        try:
            witness.ask("describe")
        except ChildError as error:
            report.say("FAILED", "GPU", f"none found: {error}")
            return report.finish()
        try:
            check_limiter(report, witness, options.limiter.resolve())
        except Failed as why:
            report.say("FAILED", "limiter", why)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
