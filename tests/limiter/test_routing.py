"""However a program finds the driver's functions, it gets the limiter's, in the variant that it would have had."""

import json
import re
import subprocess
import sys

import pytest

from tests.limiter.harness import FAKES, LIMITER, NVIDIA, ROOM_MIB, SHARE_MIB, build, need
from tests.support.process import ROOT

REAL_DRIVER = NVIDIA / "cuda-compat/libcuda.so.1"
FAKE_DRIVER = FAKES / "libcuda.so.1"
STUB = NVIDIA / "targets/x86_64-linux/lib/stubs/libcuda.so"


def exports(library):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" T (cu[A-Z]\w*)", lines))


def test_our_declarations_match_nvidias_headers():
    folders = [*NVIDIA.glob("targets/*/include"), *ROOT.glob(".tools/targets/*/include")]
    need(len(folders) == 2, "conda-forge's CUDA and NVML headers")
    includes = [f"-isystem{folder}" for folder in folders]
    command = ["cc", "-std=gnu11", "-fsyntax-only", "-I.", *includes, "tests/limiter/cuda_check.h"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_every_look_up_in_the_real_driver_gives_the_same_variant(machine):
    need(REAL_DRIVER.exists(), "conda-forge's cuda-compat")
    real, hooks = exports(REAL_DRIVER), exports(LIMITER)
    command = [sys.executable, "-S", "-m", "tests.limiter.routes", *sorted(real)]
    plain = json.loads(machine.run(*command, LD_LIBRARY_PATH=REAL_DRIVER.parent, LD_PRELOAD=None))
    limited = json.loads(machine.run(*command, LD_LIBRARY_PATH=REAL_DRIVER.parent))
    for name, answers in plain.items():
        assert limited[name] == ["*" * (answer.split()[0] in hooks) + answer for answer in answers], name
    assert hooks == {answer.split()[0][1:] for answers in limited.values() for answer in answers if answer[0] == "*"}
    assert [name for name in hooks if name.startswith("cuLaunch")] == []


def test_nvidias_python_packages_meet_the_limit(machine):
    packages = NVIDIA / f"lib/python3.{sys.version_info.minor}/site-packages"
    need((packages / "cuda/bindings").exists(), "conda-forge's cuda-bindings")
    for per_thread in (0, 1):
        output = machine.run(
            *[sys.executable, "-m", "tests.limiter.clients"],
            PYTHONPATH=f"{packages}:{NVIDIA}",
            CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread,
        )
        assert output.splitlines() == [
            " ".join(["CUDA_SUCCESS"] * 3),
            " ".join(["CUDA_ERROR_OUT_OF_MEMORY"] * 3),
            "176 1024 1024",
            "1024 848 176",
            "1024 848 176",
            "1024 0 1024",
        ]


def test_a_process_that_only_watches_sees_its_groups_use(machine):
    need((NVIDIA / "pynvml.py").exists(), "conda-forge's nvidia-ml-py")
    watcher, worker = machine.start(PYTHONPATH=NVIDIA), machine.start()
    watcher("(ml := __import__('pynvml')).nvmlInit()")
    free = "ml.nvmlDeviceGetMemoryInfo(ml.nvmlDeviceGetHandleByIndex(0)).free / MIB"
    assert watcher(free) == SHARE_MIB
    worker("use(), take(512)")
    assert watcher(free) == ROOM_MIB - 512
    worker.kill()
    assert watcher(free) == SHARE_MIB


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finders")
    shared = ["-shared", "-fPIC"]
    build(folder / "host", "host.c", f"-Wl,-rpath,{folder}")
    build(folder / "linked", "host.c", ROOT / "tests/limiter/programs/finder.c", "-rdynamic", FAKE_DRIVER)
    build(folder / "lazy.so", "finder.c", *shared, FAKE_DRIVER, "-Wl,-z,lazy")
    build(folder / "sealed.so", "finder.c", *shared, FAKE_DRIVER, "-fno-plt", "-Wl,-z,now,-z,relro")
    build(folder / "outer.so", "host.c", *shared, "-Wl,--no-as-needed", folder / "sealed.so")
    build(folder / "variables.so", "variables.c", *shared, "-Wl,-z,now,-z,relro")
    build(folder / "stand_in.so", "stand_in.c", *shared)
    return folder


WAYS_TO_FIND = ["direct", "pointer", "handle", "default", "next", "libc", "old-lookup", "new-lookup"]


@pytest.mark.parametrize(
    ("program", "library", "mode"),
    [
        ("linked", "", "local"),
        ("host", "{}/lazy.so", "local"),
        ("host", "{}/sealed.so", "global"),
        ("host", "{}/lazy.so", "deep"),
        ("host", "{}/sealed.so", "deep"),
        ("host", "{}/outer.so", "deep"),
        ("host", "lazy.so", "deep"),
        ("host", "$ORIGIN/sealed.so", "deep"),
    ],
)
def test_each_way_of_finding_a_function_leads_to_the_limit(machine, built, program, library, mode):
    command = [built / program, library.format(built), mode, *WAYS_TO_FIND]
    assert machine.run(*command, LD_PRELOAD=None).split() == ["16384"] * len(WAYS_TO_FIND)
    assert machine.run(*command).split() == ["1024"] * len(WAYS_TO_FIND)


@pytest.mark.parametrize("library", ["variables.so", "stand_in.so"])
def test_a_library_may_use_the_drivers_names_for_its_own_ends(machine, built, library):
    assert machine.run(built / "host", built / library, "global", "any") == "1024"


def test_the_driver_may_be_unloaded_and_a_stub_may_come_first(machine):
    need(STUB.exists(), "conda-forge's cuda-driver-dev")
    load_stub = f"(stub := ctypes.CDLL('{STUB}')).cuMemAlloc_v2(None, 0)"
    for unload in ("None", "__import__('_ctypes').dlclose(stub._handle)"):
        program = machine.start()
        assert program(f"{load_stub}, {unload}") == (34, None)
        program(f"globals().update(driver=functools.cache(lambda: ctypes.CDLL('{FAKE_DRIVER}')))")
        assert program("use(), info(), take(1024)") == (None, (ROOM_MIB, SHARE_MIB), False)
        assert program.kill() == ""


def test_an_unknown_variant_is_let_through_with_one_warning(machine, tmp_path):
    future = build(tmp_path / "libcuda.so.1", "future.c", "-shared", "-fPIC", "-Wl,-Bsymbolic")
    look_up = "cu('cuGetProcAddress', b'cuMemAlloc', byref(found := ctypes.c_void_p()), 99000, 0)"
    for call, name in (
        ("driver().cuMemAlloc_v9()", "cuMemAlloc_v9"),
        (f"{look_up} or ctypes.CFUNCTYPE(ctypes.c_int)(found.value)()", "cuMemAlloc"),
    ):
        program = machine.start(LD_LIBRARY_PATH=future.parent)
        assert [program(call), program(call)] == [9, 9]
        assert program.kill() == f"gpupack: the memory limit does not cover this driver's form of {name}\n"
