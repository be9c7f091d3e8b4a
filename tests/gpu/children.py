"""Child processes, each with a time limit."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any, Mapping, Sequence

from tests.gpu.report import Failed

# The caller's own settings would change what a check means.
DROPPED_VARIABLES = (
    "GPUPACK_",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "XLA_PYTHON_CLIENT_",
    "XLA_CLIENT_",
    "CUPY_GPU_MEMORY_LIMIT",
)
SECONDS_TO_DIE = 30


class ChildError(Failed):
    """The child raised an error, died or hung."""


class Child:
    """A process in a group of its own, which ends with the `with` block."""

    seconds: float = 120  # for each answer

    def __init__(self, command: Sequence[str], settings: Mapping[str, str]) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(DROPPED_VARIABLES)}
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                command,
                env={**inherited, **settings},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.errors,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise ChildError(f"cannot start {command[0]}: {error.strerror}") from None

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for file in (self.process.stdin, self.process.stdout, self.errors):
            file.close()

    def kill(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            # A process that is stuck in the driver cannot be ended.
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(SECONDS_TO_DIE)

    def last_words(self) -> str:
        self.errors.seek(0)
        return " ".join(self.errors.read().decode(errors="replace").strip().splitlines()[-2:])


class Worker(Child):
    """Runs the functions of tests/gpu/child."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__([sys.executable, "-m", "tests.gpu.child"], settings)

    def ask(self, function: str, *arguments: object) -> Any:
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
        line = b""
        while not line.endswith(b"\n"):
            if not select.select([self.process.stdout], [], [], self.seconds)[0]:
                self.kill()
                raise ChildError(f"no answer to {function} in {self.seconds:g} s")
            part = self.process.stdout.read(1 << 16)
            if not part:
                self.kill()
                raise ChildError(f"died in {function} with status {self.process.returncode}: {self.last_words()}")
            line += part
        answer = json.loads(line)
        if "error" in answer:
            raise ChildError(answer["error"])
        return answer["value"]


def output_of(command: Sequence[str], settings: Mapping[str, str]) -> str:
    with Child(command, settings) as child:
        try:
            output = child.process.communicate(timeout=child.seconds)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise ChildError(f"{command[0]} did not end in {child.seconds:g} s") from None
        if child.process.returncode:
            raise ChildError(f"{command[0]} exited with {child.process.returncode}: {child.last_words() or output}")
        return output
