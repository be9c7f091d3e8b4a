"""As much of CuPy as `make gpu-test` calls, on the CUDA driver, so that the checks of a framework run without a GPU."""

from __future__ import annotations

import os
from contextlib import ExitStack
from types import SimpleNamespace

from tests.gpu.child import ways
from tests.gpu.child.cuda import OutOfMemory, enter_context

FAULT = os.environ.get("FAKE_CUPY_FAULT")
LIMITED = "GPUPACK_MEMORY_MIB" in os.environ


class OutOfMemoryError(MemoryError):
    pass


class array:
    def __init__(self, rows: list[list[int]], dtype: str) -> None:
        self.rows = rows

    def __matmul__(self, other: array) -> array:
        columns = other.rows if FAULT == "wrong result" else list(zip(*other.rows))
        return array([[sum(a * b for a, b in zip(row, column)) for column in columns] for row in self.rows], "")

    def tolist(self) -> list[list[int]]:
        return self.rows


class ones:
    def __init__(self, size: int, dtype: str) -> None:
        self.undo = ExitStack()
        try:
            ways.plain(size, self.undo)
        except OutOfMemory:
            raise (RuntimeError("unknown error") if FAULT == "wrong error" else OutOfMemoryError()) from None

    def __del__(self) -> None:
        self.undo.close()


cuda = SimpleNamespace(memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError))
if FAULT == "broken":
    raise ImportError("no CUDA runtime")
if FAULT == "crash" and LIMITED:
    os.abort()
if FAULT == "hang" and LIMITED:
    os.read(os.pipe()[0], 1)
enter_context()
if FAULT == "managed workspace":
    ways.managed(512 << 20, ExitStack())
