"""One line for each check. A check returns its figures if it passed, and otherwise raises."""

from __future__ import annotations

import re
from collections import Counter
from typing import Callable

MOST_CHARACTERS = 400


class Failed(Exception):
    pass


class NotRun(Exception):
    pass


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


class Report:
    def __init__(self, only: re.Pattern[str]) -> None:
        self.only = only
        self.counts: Counter[str] = Counter()

    def say(self, verdict: str, name: str, detail: object) -> None:
        self.counts[verdict] += 1
        print(f"{verdict:8}{name}: {' '.join(str(detail).split())[:MOST_CHARACTERS]}", flush=True)

    def check(self, name: str, check: Callable[[], str], success: str = "passed") -> None:
        if not self.only.search(name):
            return
        try:
            self.say(success, name, check())
        except NotRun as why:
            self.say("not run", name, why)
        except Failed as why:
            self.say("FAILED", name, why)

    def finish(self) -> int:
        """The exit status. A run in which nothing passed has shown nothing."""
        print(f"{self.counts['passed']} passed, {self.counts['FAILED']} failed, {self.counts['not run']} not run")
        return 1 if self.counts["FAILED"] or not self.counts["passed"] else 0
