"""`make gpu-test` over the fake driver: it passes when all is well, and fails for each fault that it should find."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.card import Card
from tests.gpu.child.ways import WAYS
from tests.gpu.children import Worker
from tests.gpu.report import Failed
from tests.support.agent import Machine
from tests.support.gpupack import gpupack_binary
from tests.support.process import ROOT

STAND_INS = Path(__file__).parent / "stand_ins"
LIMITER = gpupack_binary().parent / "libgpupack-limit.so"
CARD = {"uuid": "GPU-0a1b2c3d-0000-4000-8000-000000000001", "model": "Tesla T4", "memoryMiB": 15360}
MIG_CARD = {
    "uuid": "GPU-0a1b2c3d-0000-4000-8000-000000000002",
    "model": "NVIDIA A100-SXM4-40GB",
    "memoryMiB": 40960,
    "slices": [{"uuid": "MIG-0a1b2c3d-0000-4000-8000-000000000003", "profile": "3g.20gb", "memoryMiB": 19968}],
}


class Outcome:
    def __init__(self, result):
        self.status, self.text = result.returncode, result.stdout + result.stderr
        print(self.text)
        self.lines = [(line[:8].strip(), *line[8:].split(": ", 1)) for line in self.text.splitlines() if ": " in line]

    def named(self, wanted):
        return {name: detail for verdict, name, detail in self.lines if verdict == wanted}

    def failed(self):
        assert self.status == 1
        return self.named("FAILED")


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path, [CARD, MIG_CARD])
    machine.save(driver="580.65.06")
    machine.env["FAKE_CUDA_CARDS"] = f"{CARD['uuid']}:{CARD['memoryMiB']}"
    machine.env["FAKE_CUDA_STATE"] = str(tmp_path / "cuda")
    machine.env["CUDA_VISIBLE_DEVICES"] = "0"
    machine.env["PATH"] = f"{STAND_INS}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    machine.env["PYTHONPATH"] = str(STAND_INS)
    return machine


@pytest.fixture
def run(machine):
    def run(only, *options, program=None, limiter=LIMITER, **env):
        # -S hides any real framework.
        command = [sys.executable, "-S", "-m", "tests.gpu", "--only", only, *options]
        command += ["--program", program or gpupack_binary(), "--limiter", limiter]
        return Outcome(execute(command, ROOT, {**machine.env, **env}))

    return run


def execute(command, directory, env):
    env = {**os.environ, **env}
    return subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True, timeout=100, check=False)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def limiter_without(hook, tmp_path):
    """A copy of the limiter that knows one function by a wrong name."""
    library, name = LIMITER.read_bytes(), hook.encode() + b"\0"
    assert name in library
    path = tmp_path / LIMITER.name
    path.write_bytes(library.replace(name, b"xx" + name[2:]))
    return path


def test_it_passes_when_all_is_well(run):
    outcome = run("")
    assert outcome.status == 0
    assert {name.split(",")[0] for name in outcome.named("not run")} == {"PyTorch", "JAX"}
    assert {f"limit, {way}" for way in WAYS} | {"kill -9", "CuPy, neighbours"} < set(outcome.named("passed"))
    assert outcome.named("passed")["agent, MIG"] == "the same slices, 1 in all"


def test_a_card_that_is_mostly_in_use_gets_a_small_share(machine, run, monkeypatch):
    monkeypatch.chdir(ROOT)
    with Worker(machine.env) as other:
        other.ask("begin", "plain")
        assert other.ask("fill", 13000, 1)["blocks"] == 1
        outcome = run("^neighbours|^kill|^share|^CuPy$")
    assert outcome.status == 0
    assert outcome.named("noted")["card"].endswith("2200 of 15360 MiB free; a share is 576")
    assert list(outcome.named("not run")) == ["CuPy"]


def test_a_card_with_no_room_fails(run):
    assert "too little" in run("^neighbours", FAKE_CUDA_CARDS=f"{CARD['uuid']}:1024").failed()["limiter"]


def test_no_gpu_fails(run):
    assert "none found" in run("", CUDA_VISIBLE_DEVICES="").failed()["GPU"]


def test_a_run_of_no_check_fails(run):
    assert run("no such check").failed() == {}


def test_a_missing_limiter_fails(run, tmp_path):
    assert "is missing" in run("limit", limiter=tmp_path / "absent.so").failed()["limiter"]


def test_a_limiter_that_does_not_load_fails_every_check(run, tmp_path):
    (tmp_path / "empty.so").touch()
    outcome = run("address|share|limit|kill|^neighbours", limiter=tmp_path / "empty.so")
    assert len(outcome.failed()) == len(WAYS) + 6
    assert outcome.named("passed") == {}


@pytest.mark.parametrize(
    ("hook", "check", "words"),
    [
        ("cuArrayCreate_v2", "limit, 2D array", "was never refused"),
        ("cuArrayDestroy", "limit, 2D array", "after freeing it all"),
        ("cuMemAllocAsync_ptsz", "address matching", "miss their hook"),
        ("nvmlDeviceGetMemoryInfo_v2", "share in NVML", "gives 15360 MiB"),
    ],
)
def test_a_limiter_that_lacks_a_hook_fails(run, tmp_path, hook, check, words):
    outcome = run(f"^({check}|limit, managed)$", limiter=limiter_without(hook, tmp_path))
    assert words in outcome.failed()[check]
    assert list(outcome.named("passed")) == ["limit, managed"]


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        ("s/000000000002/000000000009/", "UUIDs"),
        ("s/Tesla-T4/Tesla-V100/", "models"),
        ("s/15360/15000/", "memory"),
        ("s/3g.20gb/4g.20gb/", "MIG"),
        ("s/580.65.06/570.1/", "driver"),
    ],
)
def test_an_agent_whose_figures_differ_fails(run, tmp_path, edit, check):
    program = script(tmp_path / "gpupack", f'"{gpupack_binary()}" "$@" | sed {edit}')
    assert list(run("agent", program=program).failed()) == [f"agent, {check}"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [("wrong result", "came out wrong"), ("wrong error", "RuntimeError"), ("crash", "died"), ("hang", "no answer")],
)
def test_a_framework_that_misbehaves_under_the_limiter_fails(run, fault, words):
    assert words in run("^CuPy$", "--seconds", "3" if fault == "hang" else "60", FAKE_CUPY_FAULT=fault).failed()["CuPy"]


def test_memory_that_only_the_driver_sees_fails(run, tmp_path):
    outcome = run("^CuPy$", limiter=limiter_without("cuMemAllocManaged", tmp_path), FAKE_CUPY_FAULT="managed workspace")
    assert "passed the limit" in outcome.failed()["CuPy"]


def test_a_check_is_tried_again_only_if_another_program_moved(machine, monkeypatch):
    monkeypatch.chdir(ROOT)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    tries = []

    def check():
        tries.append(other.ask("release"))
        raise Failed

    with Worker({}) as witness, Worker({}) as other:
        other.ask("begin", "plain")
        other.ask("fill", 1024, 1)
        with pytest.raises(Failed):
            Card(witness, LIMITER).undisturbed(check)
    assert len(tries) == 2


def test_a_framework_that_never_works_is_not_run(run):
    outcome = run("^CuPy$|^neighbours", FAKE_CUPY_FAULT="broken")
    assert outcome.status == 0
    assert "no CUDA runtime" in outcome.named("not run")["CuPy"]


def test_a_copy_that_lacks_a_library_builds_nothing_and_tests_the_limiter(machine, tmp_path):
    tree = tmp_path / "tree"
    (tree / "build").mkdir(parents=True)
    shutil.copy(LIMITER, tree / "build")
    program = gpupack_binary().read_bytes()
    (tree / "build/gpupack").write_bytes(program.replace(b"libjansson.so", b"libmissing.so"))
    (tree / "build/gpupack").chmod(0o755)
    # The sources are copied last, so they look newer.
    for folder in ("base", "limiter"):
        shutil.copytree(ROOT / folder, tree / folder, copy_function=shutil.copy)
    for path in ROOT.iterdir():
        if not (tree / path.name).exists() and path.name != "scripts":
            (tree / path.name).symlink_to(path)
    command = [
        "make",
        "--no-print-directory",
        "gpu-test",
        f"PYTHON={sys.executable}",
        "GPU_TEST_ARGS=--only 'agent|pitched'",
    ]
    outcome = Outcome(execute(command, tree, {**machine.env, "MAKEFLAGS": "", "BUILD": "build"}))
    assert outcome.status == 0
    assert "libmissing.so" in outcome.named("not run")["agent"]
    assert "make gpu-test-libs" in outcome.named("not run")["agent"]
    assert list(outcome.named("passed")) == ["limit, pitched"]
    assert sorted(path.name for path in (tree / "build").iterdir()) == ["gpupack", LIMITER.name]
