"""NVML through ctypes. A device is named by CUDA's UUID, which has no prefix."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_uint, c_uint64, c_void_p
from typing import Any

from tests.gpu.child.cuda import MIB

MOST_PROCESSES = 1024


class NvmlError(Exception):
    pass


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    if code := nvml.nvmlInit_v2():
        raise NvmlError(f"nvmlInit_v2 gave error {code}")
    return nvml


def call(name: str, *arguments: Any) -> None:
    if code := library()[name](*arguments):
        raise NvmlError(f"{name} gave error {code}")


def open_device(uuid: str) -> c_void_p:
    handle = c_void_p()
    for prefix in ("GPU-", "MIG-", ""):
        if library().nvmlDeviceGetHandleByUUID(f"{prefix}{uuid}".encode(), byref(handle)) == 0:
            return handle
    raise NvmlError(f"no device has the UUID {uuid}")


def nvml_memory(uuid: str) -> dict[str, dict[str, int]]:
    """The answer of each form of the call that this driver has."""
    old = (c_uint64 * 3)()  # total, free, used
    call("nvmlDeviceGetMemoryInfo", open_device(uuid), old)
    answers = {"nvmlDeviceGetMemoryInfo": {"total": old[0] // MIB, "free": old[1] // MIB}}
    if hasattr(library(), "nvmlDeviceGetMemoryInfo_v2"):
        new = (c_uint64 * 5)()  # version, total, reserved, free, used
        new[0] = 2 << 24 | ctypes.sizeof(new)
        call("nvmlDeviceGetMemoryInfo_v2", open_device(uuid), new)
        answers["nvmlDeviceGetMemoryInfo_v2"] = {"total": new[1] // MIB, "free": new[3] // MIB}
    return answers


def nvml_pids(uuid: str) -> list[int]:
    version = ctypes.create_string_buffer(80)
    call("nvmlSystemGetDriverVersion", version, len(version))
    # A process is six words, with its ID first. Early releases of driver 535 added two.
    words = 8 if [535] <= [int(part) for part in version.value.split(b".")] < [535, 104] else 6
    count, processes = c_uint(MOST_PROCESSES), (c_uint * (words * MOST_PROCESSES))()
    name = "nvmlDeviceGetComputeRunningProcesses"
    call(name + ("_v3" if hasattr(library(), name + "_v3") else "_v2"), open_device(uuid), byref(count), processes)
    return processes[: count.value * words : words]
