"""PyTorch, JAX and CuPy, each as its users call it. None is imported until it is asked for."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any, Callable, NamedTuple

Matrix = Any  # lists of numbers


class Torch:
    def __init__(self) -> None:
        import torch

        self.torch = torch
        torch.cuda.init()

    def square(self, matrix: Matrix) -> Matrix:
        tensor = self.torch.tensor(matrix, dtype=self.torch.float32, device="cuda")
        return self.run(lambda: tensor @ tensor).tolist()

    def run(self, work: Callable[[], Any]) -> Any:
        return work()

    def take(self, size: int, undo: ExitStack) -> None:
        keep(self.run(lambda: self.torch.ones(size, dtype=self.torch.uint8, device="cuda")), undo)
        self.torch.cuda.synchronize()

    def is_refusal(self, error: Exception) -> bool:
        # The class came with PyTorch 1.13.
        kind = getattr(self.torch.cuda, "OutOfMemoryError", RuntimeError)
        return isinstance(error, kind) and (kind is not RuntimeError or "CUDA out of memory" in str(error))


class TorchExpandable(Torch):
    def __init__(self) -> None:
        super().__init__()
        self.first = self.torch.ones(1, device="cuda")
        if not any(segment.get("is_expandable") for segment in self.torch.cuda.memory_snapshot()):
            raise RuntimeError("PyTorch made no expandable segment")


class TorchAsync(Torch):
    def __init__(self) -> None:
        super().__init__()
        if self.torch.cuda.get_allocator_backend() != "cudaMallocAsync":
            raise RuntimeError("PyTorch did not choose the async allocator")


class TorchGraphs(Torch):
    def square(self, matrix: Matrix) -> Matrix:
        # cuBLAS cannot start during a capture.
        warm_up = self.torch.ones(len(matrix), len(matrix), device="cuda")
        (warm_up @ warm_up).tolist()
        return super().square(matrix)

    def run(self, work: Callable[[], Any]) -> Any:
        """The result lies in the graph's own pool, which lasts for as long as the result does."""
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            result = work()
        graph.replay()
        self.torch.cuda.synchronize()
        return result


class Jax:
    def __init__(self) -> None:
        import jax
        import jax.numpy

        self.numpy = jax.numpy
        # JAX would otherwise fall back to the CPU.
        if jax.default_backend() not in ("gpu", "cuda"):
            raise RuntimeError("JAX has no GPU backend")

    def square(self, matrix: Matrix) -> Matrix:
        array = self.numpy.array(matrix, dtype="float32")
        return (array @ array).tolist()

    def take(self, size: int, undo: ExitStack) -> None:
        keep(self.numpy.ones(size, dtype="uint8").block_until_ready(), undo)

    def is_refusal(self, error: Exception) -> bool:
        # The class differs by version and by code path, and may be ValueError. The status in the text does not.
        return "RESOURCE_EXHAUSTED" in str(error)


class Cupy:
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def square(self, matrix: Matrix) -> Matrix:
        array = self.cupy.array(matrix, dtype="float32")
        return (array @ array).tolist()

    def take(self, size: int, undo: ExitStack) -> None:
        keep(self.cupy.ones(size, dtype="uint8"), undo)

    def is_refusal(self, error: Exception) -> bool:
        return isinstance(error, self.cupy.cuda.memory.OutOfMemoryError)


def keep(array: Any, undo: ExitStack) -> None:
    undo.callback([array].clear)


class Framework(NamedTuple):
    module: str
    start: Callable[[], Any]
    settings: tuple[tuple[str, str], ...] = ()
    part: float = 1.0  # of a card, that it is sure to use


FRAMEWORKS = {
    "PyTorch": Framework("torch", Torch),
    "PyTorch, expandable segments": Framework(
        "torch", TorchExpandable, (("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"),)
    ),
    "PyTorch, async allocator": Framework(
        "torch", TorchAsync, (("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync"),)
    ),
    "PyTorch, CUDA graphs": Framework("torch", TorchGraphs),
    # By default JAX stops at a pool that it sizes from the card's total. Without the pool, the limiter must stop it.
    "JAX": Framework("jax", Jax, part=0.75),
    "JAX, no pool": Framework("jax", Jax, (("XLA_PYTHON_CLIENT_ALLOCATOR", "platform"),), part=0.75),
    "CuPy": Framework("cupy", Cupy),
}
