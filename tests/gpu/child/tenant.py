"""A program that uses the card, through one of the driver's ways or through a framework."""

from __future__ import annotations

import gc
from contextlib import ExitStack
from typing import Any

from tests.gpu.child import cuda
from tests.gpu.child.frameworks import FRAMEWORKS, Matrix
from tests.gpu.child.ways import WAYS


class Bare:
    def __init__(self, way: str) -> None:
        cuda.enter_context()
        self.take = WAYS[way]

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, cuda.OutOfMemory)


held = ExitStack()
allocator: Any = None


def begin(name: str) -> None:
    global allocator
    allocator = FRAMEWORKS[name].start() if name in FRAMEWORKS else Bare(name)


def fill(block_mib: int, most_blocks: int) -> dict[str, Any]:
    """Takes blocks and keeps them. Any error but the allocator's own for a lack of memory is raised."""
    for blocks in range(most_blocks):
        try:
            allocator.take(block_mib * cuda.MIB, held)
        except Exception as error:
            if not allocator.is_refusal(error):
                raise
            return {"blocks": blocks, "refusal": type(error).__name__}
    return {"blocks": most_blocks, "refusal": None}


def release() -> None:
    held.close()
    gc.collect()


def square(matrix: Matrix) -> Matrix:
    return allocator.square(matrix)
