"""Child processes, ports and waiting."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")


def find_program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=ROOT / ".tools/bin")


def version_of(program: str | Path) -> str:
    return subprocess.run([program, "--version"], check=True, capture_output=True, text=True).stdout.split()[-1]


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that were free a moment ago."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def wait_until(probe: Callable[[], T], what: str, timeout_s: float = 30) -> T:
    """The first true result of `probe`."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(0.05)
    return result


class Process:
    """A child whose output goes to a file. Leaving a `with` block stops it."""

    def __init__(self, command: Sequence[object], log_path: Path, env: Mapping[str, str] | None = None) -> None:
        words = [str(word) for word in command]
        self.name = Path(words[0]).name
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **(env or {})}
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def output(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for(self, probe: Callable[[], T], what: str, timeout_s: float = 90) -> T:
        """Like wait_until, but retries refused connections. On failure, ends the process and shows its output."""

        def attempt() -> T | None:
            if self.popen.poll() is not None:
                raise RuntimeError(f"exited with status {self.popen.returncode} before {what}")
            try:
                return probe()
            except OSError:
                return None

        try:
            return wait_until(attempt, what, timeout_s)
        except BaseException as error:
            self.kill()
            error.add_note(f"{self.name} wrote:\n{self.output()[-4000:]}")
            raise

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def stop(self) -> None:
        """Sends SIGTERM, and SIGKILL if that is ignored."""
        self.popen.terminate()
        try:
            self.popen.wait(20)
        except subprocess.TimeoutExpired:
            self.kill()
