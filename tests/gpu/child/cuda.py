"""The CUDA driver through ctypes, on the first visible device. The numbers are those of cuda.h."""

from __future__ import annotations

import ctypes
import functools
import os
import uuid
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

MIB = 1 << 20
OUT_OF_MEMORY = 2
ATTRIBUTE_COMPUTE_MODE = 20
UNSHARED_MODES = (2, 3)  # prohibited, and one process at a time
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
FIRST_VERSION_WITH_LOOK_UPS = 11030


class CudaError(Exception):
    pass


class OutOfMemory(CudaError):
    pass


class SymbolInfo(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("base", c_void_p), ("name", c_char_p), ("address", c_void_p))


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    check("cuInit", driver.cuInit(0))
    return driver


def check(name: str, code: int) -> None:
    if code:
        raise (OutOfMemory if code == OUT_OF_MEMORY else CudaError)(f"{name} gave error {code}")


def call(name: str, *arguments: Any) -> None:
    check(name, library()[name](*arguments))


def get(kind: Any, name: str, *arguments: Any) -> Any:
    """Calls a function whose first parameter is its result."""
    result = kind()
    call(name, byref(result), *arguments)
    return result


@functools.lru_cache(maxsize=None)
def device() -> int:
    return get(c_int, "cuDeviceGet", 0).value


@functools.lru_cache(maxsize=None)
def enter_context() -> None:
    call("cuCtxSetCurrent", get(c_void_p, "cuDevicePrimaryCtxRetain", device()))


def describe() -> dict[str, Any]:
    """Makes no context."""
    # Only the newer call tells a MIG slice from its card.
    get_uuid = "cuDeviceGetUuid_v2" if hasattr(library(), "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
    return {
        "model": get(ctypes.c_char * 256, "cuDeviceGetName", 256, device()).value.decode(),
        "uuid": str(uuid.UUID(bytes=get(ctypes.c_char * 16, get_uuid, device()).raw)),
        "version": get(c_int, "cuDriverGetVersion").value,
        "total": get(c_size_t, "cuDeviceTotalMem_v2", device()).value // MIB,
        "exclusive": get(c_int, "cuDeviceGetAttribute", ATTRIBUTE_COMPUTE_MODE, device()).value in UNSHARED_MODES,
    }


def memory() -> dict[str, int]:
    enter_context()
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return {"free": free.value // MIB, "total": total.value // MIB}


def look_up(name: str, version: int, flags: int) -> int | None:
    """A function's address, found as the CUDA runtime finds it."""
    address, arguments = c_void_p(), (version, c_uint64(flags))
    if hasattr(library(), "cuGetProcAddress_v2"):
        library().cuGetProcAddress_v2(name.encode(), byref(address), *arguments, byref(c_int()))
    else:
        library().cuGetProcAddress(name.encode(), byref(address), *arguments)
    return address.value


def place(address: int | None) -> dict[str, Any] | None:
    """The file that has an address, and the name under which it exports it, if it does."""
    if not address:
        return None
    info = SymbolInfo()
    ctypes.CDLL("libdl.so.2").dladdr(c_void_p(address), byref(info))
    return {
        "address": address,
        "file": os.path.realpath(os.fsdecode(info.file)) if info.file else None,
        "export": info.name.decode() if info.address == address else None,
    }


def look_ups(names: list[str]) -> dict[str, Any]:
    """Where each name leads, for the oldest and newest runtimes and for both kinds of default stream."""
    newest = get(c_int, "cuDriverGetVersion").value
    return {
        f"{name} ({version}, flags {flags})": place(look_up(name, version, flags))
        for name in names
        for version in sorted({FIRST_VERSION_WITH_LOOK_UPS, min(12000, newest), newest})
        for flags in (LEGACY_STREAM, PER_THREAD_STREAM)
    }


def exports(names: list[str]) -> dict[str, Any]:
    """Where dlsym() finds each name."""
    return {name: place(ctypes.cast(library()[name], c_void_p).value) for name in names}
