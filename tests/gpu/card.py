"""The card under test: the size of a share on it, and its true use as a process with no limiter sees it."""

from __future__ import annotations

import os
import time
import uuid
from pathlib import Path
from typing import Callable

from tests.gpu.children import Worker
from tests.gpu.report import Failed, expect

# All sizes are in MiB.
BLOCK = 64  # a whole number of the 32 MiB steps in which pools grow
SLACK = 64  # for the driver's page tables and rounding
MOST_SHARE = 4096
LEAST_ROOM = 4 * BLOCK
OVERREACH = 1.5  # shares, after which a greedy process stops by itself
SECONDS_TO_SETTLE = 5
TRIES = 3


class Card:
    def __init__(self, witness: Worker, limiter: Path) -> None:
        self.witness, self.limiter = witness, limiter
        self.facts = witness.ask("describe")
        expect(not self.facts["exclusive"], "its compute mode does not let processes share it")
        self.idle_free = self.free()
        # Two neighbours then fit with room to spare, even if the limiter stops neither.
        self.share = min(MOST_SHARE, int(self.idle_free / (2 * OVERREACH + 0.5)) // BLOCK * BLOCK)
        self.most_blocks = int(self.share * OVERREACH) // BLOCK
        self.need_room(0)
        with Worker({}) as worker:
            worker.ask("memory")
            self.context = self.taken()
        self.settle()
        self.need_room(self.context)
        with self.limited() as worker:
            seen = worker.ask("memory")
        self.settle()
        self.sees_share = seen["total"] == self.share
        self.estimate = seen["total"] - seen["free"] if self.sees_share else self.context
        self.need_room(self.estimate)
        self.room = self.share - self.estimate
        # A low estimate fails one check of its own, and is allowed for in the others.
        self.uncharged = max(0, self.context - self.estimate)

    def need_room(self, context: int) -> None:
        expect(
            self.share >= context + LEAST_ROOM,
            f"{self.idle_free} MiB are free, which is too little. Choose another card with CUDA_VISIBLE_DEVICES",
        )

    def free(self) -> int:
        return self.witness.ask("memory")["free"]

    def taken(self) -> int:
        """By this check's processes, if other programs hold still."""
        return self.idle_free - self.free()

    def variables(self) -> dict[str, str]:
        return {
            "LD_PRELOAD": f"{self.limiter} {os.environ.get('LD_PRELOAD', '')}".strip(),
            "GPUPACK_MEMORY_MIB": str(self.share),
        }

    def new_share(self) -> dict[str, str]:
        """The variables that put several processes under one share, as in a container."""
        return {**self.variables(), "GPUPACK_LIMIT_GROUP": f"gpu-test-{uuid.uuid4().hex}"}

    def limited(self, **settings: str) -> Worker:
        """A process with a share of its own."""
        return Worker({**self.variables(), **settings})

    def settle(self) -> int:
        """Waits for the driver to take back what ended processes had. Gives how far other programs' use has moved."""
        deadline = time.monotonic() + SECONDS_TO_SETTLE
        while self.taken() > SLACK // 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        moved = self.taken()
        self.idle_free -= moved
        return moved

    def undisturbed(self, check: Callable[[], str]) -> str:
        """Runs a check, and again if other programs spoilt its figures."""
        for _ in range(TRIES):
            self.idle_free = self.free()
            try:
                figures, failure = check(), None
            except Failed as error:
                figures, failure = str(error), error
            finally:
                moved = self.settle()
            if abs(moved) <= SLACK // 2:
                break
        else:
            figures += f" (other programs' use moved by {moved} MiB meanwhile)"
        if failure:
            raise Failed(figures)
        return figures
