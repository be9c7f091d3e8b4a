"""Runs programs under the limiter, over the fake driver."""

import ast
import json
import os
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support.gpupack import gpupack_binary
from tests.support.process import ROOT

BUILD = gpupack_binary().parent
LIMITER, FAKES = BUILD / "libgpupack-limit.so", BUILD / "fakes"
NVIDIA = ROOT / ".tools/cuda"
UUIDS = [f"GPU-00000000-0000-0000-0000-00000000000{last}" for last in "ab"]
CARD_MIB, SHARE_MIB, CONTEXT_MIB = 16384, 1024, 80
ROOM_MIB = SHARE_MIB - CONTEXT_MIB

Variables = Mapping[str, object]


def need(found: object, what: str) -> None:
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def build(output: Path, source: str, *flags: object, compiler: Sequence[object] = ("cc",)) -> Path:
    """Compiles one of programs/."""
    path = Path(__file__).parent / "programs" / source
    command = [*compiler, "-D_GNU_SOURCE", "-O1", "-pthread", f"-I{ROOT}", "-o", output, path, *flags, "-ldl"]
    subprocess.run(command, check=True)
    return output


class Program:
    """A Python process that evaluates expressions among the names of ways.py."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self.popen = subprocess.Popen(command, env=env, cwd=ROOT, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def __call__(self, expression: str) -> Any:
        print(expression, file=self.popen.stdin, flush=True)
        assert select.select([self.popen.stdout], [], [], 60)[0], f"{expression} hangs"
        answer = self.popen.stdout.readline()
        assert answer, self.kill()
        return ast.literal_eval(answer)

    def kill(self) -> str:
        """Gives what it wrote to standard error."""
        self.popen.kill()
        return "" if self.popen.stderr.closed else self.popen.communicate(timeout=60)[1]


class Machine:
    """Two fake cards. Unless told otherwise, its programs share one limit on each; a variable of None is left out."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        cards = [{"uuid": uuid, "model": "Fake GPU", "memoryMiB": CARD_MIB} for uuid in UUIDS]
        (folder / "nvml.json").write_text(json.dumps({"gpus": cards}))
        self.variables = {
            "PATH": os.environ["PATH"],
            "LD_LIBRARY_PATH": FAKES,
            "LD_PRELOAD": LIMITER,
            "FAKE_CUDA_STATE": folder / "cards",
            "FAKE_NVML": folder / "nvml.json",
            "GPUPACK_MEMORY_MIB": SHARE_MIB,
            "GPUPACK_LIMIT_GROUP": folder,
        }

    def env(self, changes: Variables) -> dict[str, str]:
        return {name: str(value) for name, value in {**self.variables, **changes}.items() if value is not None}

    def start(self, wrapper: Sequence[object] = (), **changes: object) -> Program:
        program = Program([*wrapper, sys.executable, "-S", "-m", "tests.limiter.ways"], self.env(changes))
        self.cleanup.callback(program.kill)
        return program

    def run(self, *command: object, **changes: object) -> str:
        """Gives its output. It must succeed, and say nothing on standard error."""
        words = [str(word) for word in command]
        done = subprocess.run(words, env=self.env(changes), cwd=ROOT, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout.strip()
