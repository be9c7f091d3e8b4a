"""What nvidia-smi says. It is only ever asked, and never told to set anything."""

from __future__ import annotations

import re
import shutil
from typing import Mapping, Sequence

from tests.gpu.children import output_of
from tests.gpu.report import NotRun, expect


def run(option: Sequence[str], settings: Mapping[str, str]) -> list[str]:
    if not shutil.which("nvidia-smi"):
        raise NotRun("nvidia-smi is not in PATH")
    return output_of(["nvidia-smi", *option], settings).splitlines()


def query(fields: Sequence[str], settings: Mapping[str, str]) -> dict[str, list[str]]:
    """Each card's values, by its UUID."""
    lines = run([f"--query-gpu=uuid,{','.join(fields)}", "--format=csv,noheader,nounits"], settings)
    rows = [[value.strip() for value in line.split(",")] for line in lines if line.strip()]
    expect(all(len(row) == len(fields) + 1 for row in rows), f"cannot read nvidia-smi's answer: {lines}")
    return {row[0]: row[1:] for row in rows}


def slices() -> dict[str, dict[str, str]]:
    """The profile of each MIG slice, by its card's UUID and then its own."""
    cards: dict[str, dict[str, str]] = {}
    card: dict[str, str] = {}
    for line in run(["-L"], {}):
        if match := re.match(r"GPU \d+: .*\(UUID: (\S+)\)", line):
            card = cards[match[1]] = {}
        elif match := re.match(r"\s+MIG (\S+) .*\(UUID: (\S+)\)", line):
            card[match[2]] = match[1]
    return cards
