"""The limiter loads beside any C library, and a program that does not use CUDA notices nothing."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.limiter.harness import BUILD, LIMITER, NVIDIA, build, need
from tests.support.process import ROOT

OLD_GLIBC = NVIDIA / "x86_64-conda-linux-gnu/sysroot"


def check_stands_alone(library):
    described = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", library], text=True)
    assert re.findall(r"NEEDED.*|GLOBAL +\w+ +UND.*|TLS.*|@GLIBC", described) == []
    assert library.stat().st_size < 100 * 1024


def make(folder, compiler, *targets):
    command = ["make", "--old-file=needs-build", f"BUILD={folder}", f"CC={' '.join(compiler)}"]
    subprocess.run([*command, *(folder / each for each in targets)], cwd=ROOT, check=True, capture_output=True)


def check_on(machine, folder, compiler, runner=(), limiter=LIMITER, fakes=BUILD / "fakes"):
    """Runs the bystander with and without the limiter, and then a program that uses CUDA."""
    bystander = build(folder / "bystander", "bystander.c", f"-Wl,-rpath,{folder}", compiler=compiler)
    build(folder / "libbeside.so", "beside.c", "-shared", "-fPIC", compiler=compiler)
    host = build(folder / "host", "host.c", compiler=compiler)
    finder = build(folder / "finder.so", "finder.c", "-shared", "-fPIC", fakes / "libcuda.so.1", compiler=compiler)
    # QEMU would otherwise be the one to get the preload.
    preload = {"LD_PRELOAD": None, "QEMU_SET_ENV": f"LD_PRELOAD={limiter}"} if limiter != LIMITER else {}
    plain = machine.run(*runner, bystander, LD_PRELOAD=None)
    assert machine.run(*runner, bystander, **preload) == plain
    ways = ["direct", "handle", "default", "new-lookup"]
    assert machine.run(*runner, host, finder, "local", *ways, LD_LIBRARY_PATH=fakes, **preload).split() == ["1024"] * 4


def test_it_needs_no_library_and_is_small():
    check_stands_alone(LIMITER)


def test_this_machines_glibc(machine, tmp_path):
    check_on(machine, tmp_path, ["cc"])


def test_glibc_2_28(machine, tmp_path):
    libraries = OLD_GLIBC / "lib64"
    need((libraries / "libc-2.28.so").exists(), "conda-forge's sysroot 2.28")
    compiler = ["cc", f"--sysroot={OLD_GLIBC}", f"-B{OLD_GLIBC}/usr/lib64", f"-L{libraries}", "-idirafter/usr/include"]
    compiler += ["-idirafter/usr/include/x86_64-linux-gnu"]
    make(tmp_path, compiler, "fakes/libcuda.so.1")
    runner = [libraries / "ld-2.28.so", "--library-path", f"{libraries}:{tmp_path}/fakes"]
    check_on(machine, tmp_path, compiler, runner, fakes=tmp_path / "fakes")


def test_musl(machine, tmp_path):
    need(shutil.which("musl-gcc"), "musl-tools")
    make(tmp_path, ["musl-gcc"], "fakes/libcuda.so.1")
    check_on(machine, tmp_path, ["musl-gcc"], fakes=tmp_path / "fakes")


def test_arm64(machine, tmp_path):
    root, compiler = Path("/usr/aarch64-linux-gnu"), ["aarch64-linux-gnu-gcc"]
    need((root / "include/errno.h").exists() and shutil.which("qemu-aarch64"), "`make needs-arm64`")
    make(tmp_path, compiler, LIMITER.name, "fakes/libcuda.so.1")
    check_stands_alone(tmp_path / LIMITER.name)
    check_on(machine, tmp_path, compiler, ["qemu-aarch64", "-L", root], tmp_path / LIMITER.name, tmp_path / "fakes")


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_with_a_sanitizer_starts(machine, tmp_path, sanitizer):
    host = build(tmp_path / "host", "host.c", "-rdynamic", f"-fsanitize={sanitizer}")
    library = build(tmp_path / "stand_in.so", "stand_in.c", "-shared", "-fPIC")
    assert machine.run(host, library, "local", "any", ASAN_OPTIONS="detect_leaks=0") == "1024"
