"""The program that a fractional pod runs first, over the files that each kind of runtime leaves in a container."""

import platform
import subprocess

import pytest

from tests.support.gpupack import limiter_dir
from tests.support.process import find_program

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
HOST = {"GPU-aa": 0, "GPU-bb": 12}
CDI = "runtime.nvidia.com/gpu="


@pytest.fixture(params=MACHINES)
def check(request):
    program, machine = limiter_dir() / f"check-{request.param}", MACHINES[request.param]
    emulator = [] if machine == platform.machine() else [find_program(f"qemu-{machine}")]
    if not program.exists() or not all(emulator):
        pytest.skip(f"needs a compiler and QEMU for {machine}")
    return [*emulator, program]


@pytest.mark.parametrize(
    ("booked", "devices", "pages", "fault"),
    [
        pytest.param(f"{CDI}GPU-bb", ["nvidiactl", "nvidia12"], HOST, None, id="cdi"),
        pytest.param("GPU-bb", ["nvidia12"], {"GPU-bb": 12}, None, id="legacy"),
        pytest.param("GPU-bb", ["nvidia0", "nvidia12"], HOST, None, id="privileged"),
        pytest.param("MIG-cc", ["nvidia12", "nvidia-caps"], HOST, None, id="mig"),
        pytest.param("GPU-aa", ["nvidia3"], {"GPU-????": 0}, None, id="uuid-hidden"),
        pytest.param("GPU-aaa", ["nvidia3"], HOST, None, id="uuid-begins-alike"),
        pytest.param("GPU-aa", ["nvidia3"], {}, None, id="no-pages"),
        pytest.param("GPU-aa", ["dxg"], {}, None, id="wsl"),
        pytest.param("GPU-aa", ["nvmap", "nvgpu"], {}, None, id="jetson"),
        pytest.param("GPU-aa", None, HOST, None, id="dev-unreadable"),
        pytest.param("", [], HOST, None, id="nothing-booked"),
        pytest.param(f"{CDI}GPU-aa", ["null"], HOST, "no GPU", id="plain-runtime"),
        pytest.param("MIG-cc", ["nvidiactl", "nvidia-uvm", "nvidia-caps"], {}, "no GPU", id="control-files-only"),
        pytest.param("GPU-aa,GPU-bb", ["nvidia0"], {}, "too few GPUs", id="one-of-two"),
        pytest.param(f"{CDI}GPU-bb", ["nvidia0", "nvidia1"], HOST, "another GPU", id="wrong-card"),
        pytest.param("GPU-aa,GPU-bb", ["nvidia1", "nvidia12"], HOST, "another GPU", id="wrong-first-card"),
    ],
)
def test_it_fails_only_when_a_booked_device_is_surely_missing(check, tmp_path, booked, devices, pages, fault):
    if devices is not None:
        (tmp_path / "dev").mkdir()
        for name in devices:
            (tmp_path / "dev" / name).touch()
    for uuid, minor in pages.items():
        folder = tmp_path / f"proc/driver/nvidia/gpus/0000:{minor:02}:00.0"
        folder.mkdir(parents=True)
        (folder / "information").write_text(f"Model: \t\t T4\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n")

    done = subprocess.run([*check, tmp_path], env={"GPUPACK_DEVICES": booked}, capture_output=True, text=True)

    if fault:
        assert done.returncode == 1
        assert f"booked {booked} for this pod, but the container runtime gave it {fault}." in done.stderr
        assert "devices.runtimeClass" in done.stderr
    else:
        assert (done.returncode, done.stderr) == (0, "")
