"""Compares `gpupack agent --print` with nvidia-smi."""

from __future__ import annotations

import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.gpu import smi
from tests.gpu.children import ChildError, output_of
from tests.gpu.report import Failed, NotRun, Report, expect

LOADER_COMPLAINT = re.compile(r"\S+: cannot open shared object file|version \S+ not found")


def print_inventory(program: Path) -> str:
    command = [str(program), "agent", "--print"]
    # The machine's own libraries get the first try.
    with_copies = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(program.parent / "gpu-test-libs")]))
    for settings in ({}, {"LD_LIBRARY_PATH": with_copies}):
        try:
            return output_of(command, settings)
        except ChildError as error:
            complaint = LOADER_COMPLAINT.search(str(error))
            if not complaint or "libnvidia-ml" in str(error):
                raise
    if "GLIBC_" in complaint[0]:
        raise NotRun(f"{complaint[0]}. Build gpupack on a system that is no newer than this one")
    raise NotRun(f"{complaint[0]}. Run `make gpu-test-libs` where gpupack was built, and copy build/gpu-test-libs too")


def same(ours: object, theirs: object) -> None:
    expect(ours == theirs, f"the agent says {ours}, and nvidia-smi {theirs}")


def spelt_as_label(model: str) -> str:
    return "-".join(re.sub(r"[^\w. -]", "", model).split())


class Comparison:
    def __init__(self, program: Path) -> None:
        self.program = program

    @cached_property
    def inventory(self) -> Any:
        try:
            return json.loads(print_inventory(self.program))
        except ValueError as error:
            raise Failed(f"the agent printed no JSON: {error}") from None

    @cached_property
    def theirs(self) -> dict[str, dict[str, str]]:
        fields = ("name", "memory.total", "mig.mode.current", "driver_version")
        return {uuid: dict(zip(fields, values)) for uuid, values in smi.query(fields, {}).items()}

    def pairs(self) -> list[tuple[Any, dict[str, str]]]:
        pairs = [(card, self.theirs[card["uuid"]]) for card in self.inventory["gpus"] if card["uuid"] in self.theirs]
        if not pairs:
            raise NotRun("no card is in both lists")
        return pairs

    def uuids(self) -> str:
        expect("unread" not in self.inventory, f"the agent cannot read {self.inventory.get('unread')}")
        same(sorted(card["uuid"] for card in self.inventory["gpus"]), sorted(self.theirs))
        return f"the same cards, {len(self.theirs)} in all"

    def models(self) -> str:
        for ours, theirs in self.pairs():
            same(ours["model"], spelt_as_label(theirs["name"]))
        return ", ".join(sorted({ours["model"] for ours, _ in self.pairs()}))

    def memory(self) -> str:
        sizes = [(ours["memoryMiB"], theirs["memory.total"]) for ours, theirs in self.pairs()]
        known = [(ours, int(theirs)) for ours, theirs in sizes if theirs.isdigit()]
        if not known:
            raise NotRun(f"nvidia-smi gives {sizes[0][1]}")
        for ours, theirs in known:
            # The agent rounds down.
            expect(theirs - ours in (0, 1), f"the agent says {ours} MiB, and nvidia-smi {theirs}")
        return ", ".join(f"{size} MiB" for size in sorted({ours for ours, _ in known}))

    def mig(self) -> str:
        listed = smi.slices()
        for ours, theirs in self.pairs():
            slices = {each["uuid"]: each["profile"] for each in ours["slices"]} if "slices" in ours else "off"
            same(slices, listed.get(ours["uuid"]) if theirs["mig.mode.current"] == "Enabled" else "off")
        return f"the same slices, {sum(map(len, listed.values()))} in all" if any(listed.values()) else "no slices"

    def driver(self) -> str:
        for _, theirs in self.pairs():
            same(self.inventory.get("driver"), theirs["driver_version"])
        return self.inventory["driver"]


def check_inventory(report: Report, program: Path) -> None:
    comparison = Comparison(program)
    if report.only.search("agent"):
        try:
            _ = comparison.inventory, comparison.theirs
        except (Failed, NotRun) as why:
            report.say("FAILED" if isinstance(why, Failed) else "not run", "agent", why)
            return
    report.check("agent, UUIDs", comparison.uuids)
    report.check("agent, models", comparison.models)
    report.check("agent, memory", comparison.memory)
    report.check("agent, MIG", comparison.mig)
    report.check("agent, driver", comparison.driver)
