"""The driver's ways to allocate. Each takes about `size` bytes or raises OutOfMemory, and tells `undo` how to free."""

from __future__ import annotations

import ctypes
import functools
from contextlib import ExitStack
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from tests.gpu.child import cuda
from tests.gpu.child.cuda import call, get

PINNED = ON_DEVICE = ATTACH_GLOBAL = 1
READ_WRITE = 3
FORMAT_FLOAT = 0x20
CAPTURE_GLOBAL = 0
ROW_BYTES = 16384
TEXEL_BYTES = 16  # four floats
DEFAULT_STREAM = None


class Properties(ctypes.Structure):
    """CUmemPoolProps. CUmemAllocationProp begins alike and is shorter."""

    _fields_ = (("type", c_int), ("handles", c_int), ("place", c_int), ("device", c_int), ("rest", c_uint64 * 9))


class AllocationNode(ctypes.Structure):
    _fields_ = (
        ("properties", Properties),
        ("access", c_void_p),
        ("access_count", c_size_t),
        ("size", c_size_t),
        ("pointer", c_uint64),
    )


class FlatArray(ctypes.Structure):
    _fields_ = (("width", c_size_t), ("height", c_size_t), ("format", c_int), ("channels", c_uint))


class SolidArray(ctypes.Structure):
    _fields_ = (
        ("width", c_size_t),
        ("height", c_size_t),
        ("depth", c_size_t),
        ("format", c_int),
        ("channels", c_uint),
        ("flags", c_uint),
    )


def on_device() -> Properties:
    return Properties(type=PINNED, place=ON_DEVICE, device=cuda.device())


def new_stream(undo: ExitStack) -> c_void_p:
    stream = get(c_void_p, "cuStreamCreate", 0)
    undo.callback(call, "cuStreamDestroy_v2", stream)
    return stream


def plain(size: int, undo: ExitStack) -> None:
    undo.callback(call, "cuMemFree_v2", get(c_uint64, "cuMemAlloc_v2", c_size_t(size)))


def looked_up(size: int, undo: ExitStack) -> None:
    def call_by_address(name: str, argument: object, *more: object) -> None:
        address = cuda.look_up(name, cuda.FIRST_VERSION_WITH_LOOK_UPS, cuda.LEGACY_STREAM)
        if not address:
            raise cuda.CudaError(f"cuGetProcAddress does not find {name}")
        cuda.check(name, ctypes.CFUNCTYPE(c_int)(address)(argument, *more))

    pointer = c_uint64()
    call_by_address("cuMemAlloc", byref(pointer), c_size_t(size))
    undo.callback(call_by_address, "cuMemFree", pointer)


def pitched(size: int, undo: ExitStack) -> None:
    # The driver pads these rows to ROW_BYTES.
    width, height = c_size_t(ROW_BYTES - 16), c_size_t(size // ROW_BYTES)
    undo.callback(call, "cuMemFree_v2", get(c_uint64, "cuMemAllocPitch_v2", byref(c_size_t()), width, height, 4))


def managed(size: int, undo: ExitStack) -> None:
    pointer = get(c_uint64, "cuMemAllocManaged", c_size_t(size), ATTACH_GLOBAL)
    undo.callback(call, "cuMemFree_v2", pointer)
    # It reaches the card only when the card writes to it.
    call("cuMemsetD8_v2", pointer, 1, c_size_t(size))
    call("cuCtxSynchronize")


def stream_ordered(size: int, undo: ExitStack, suffix: str = "") -> None:
    pointer = get(c_uint64, "cuMemAllocAsync" + suffix, c_size_t(size), DEFAULT_STREAM)
    undo.callback(call, "cuStreamSynchronize" + suffix, DEFAULT_STREAM)
    undo.callback(call, "cuMemFreeAsync" + suffix, pointer, DEFAULT_STREAM)
    call("cuStreamSynchronize" + suffix, DEFAULT_STREAM)


def per_thread_stream(size: int, undo: ExitStack) -> None:
    stream_ordered(size, undo, "_ptsz")


@functools.lru_cache(maxsize=None)
def pool_for(undo: ExitStack) -> c_void_p:
    """One for all blocks, since each pool takes much of the address space."""
    pool = get(c_void_p, "cuMemPoolCreate", byref(on_device()))
    undo.callback(call, "cuMemPoolDestroy", pool)
    undo.callback(pool_for.cache_clear)
    return pool


def own_pool(size: int, undo: ExitStack) -> None:
    pointer = get(c_uint64, "cuMemAllocFromPoolAsync", c_size_t(size), pool_for(undo), DEFAULT_STREAM)
    undo.callback(call, "cuStreamSynchronize", DEFAULT_STREAM)
    undo.callback(call, "cuMemFreeAsync", pointer, DEFAULT_STREAM)
    call("cuStreamSynchronize", DEFAULT_STREAM)


def virtual(size: int, undo: ExitStack) -> None:
    """The handle is released at once, so the mapping alone keeps the memory."""
    length, zero = c_size_t(size), c_uint64(0)
    handle = get(c_uint64, "cuMemCreate", length, byref(on_device()), zero)
    address = get(c_uint64, "cuMemAddressReserve", length, zero, zero, zero)
    undo.callback(call, "cuMemAddressFree", address, length)
    call("cuMemMap", address, length, zero, handle, zero)
    undo.callback(call, "cuMemUnmap", address, length)
    call("cuMemSetAccess", address, length, (c_int * 3)(ON_DEVICE, cuda.device(), READ_WRITE), c_size_t(1))
    call("cuMemRelease", handle)


def flat_array(size: int, undo: ExitStack) -> None:
    shape = FlatArray(ROW_BYTES // TEXEL_BYTES, size // ROW_BYTES, FORMAT_FLOAT, 4)
    undo.callback(call, "cuArrayDestroy", get(c_void_p, "cuArrayCreate_v2", byref(shape)))


def solid_shape(size: int) -> SolidArray:
    return SolidArray(256, 256, size // (256 * 256 * TEXEL_BYTES), FORMAT_FLOAT, 4)


def solid_array(size: int, undo: ExitStack) -> None:
    undo.callback(call, "cuArrayDestroy", get(c_void_p, "cuArray3DCreate_v2", byref(solid_shape(size))))


def mipmapped_array(size: int, undo: ExitStack) -> None:
    """The second level adds an eighth."""
    array = get(c_void_p, "cuMipmappedArrayCreate", byref(solid_shape(size)), 2)
    undo.callback(call, "cuMipmappedArrayDestroy", array)


def launch(graph: c_void_p, pointer: c_uint64, undo: ExitStack) -> None:
    """Runs a graph that allocates `pointer`, and leaves that allocated."""
    runnable = get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))
    undo.callback(call, "cuGraphExecDestroy", runnable)
    call("cuGraphLaunch", runnable, DEFAULT_STREAM)
    undo.callback(call, "cuMemFree_v2", pointer)
    call("cuStreamSynchronize", DEFAULT_STREAM)


def built_graph(size: int, undo: ExitStack) -> None:
    undo.callback(call, "cuDeviceGraphMemTrim", cuda.device())
    graph = get(c_void_p, "cuGraphCreate", 0)
    undo.callback(call, "cuGraphDestroy", graph)
    node = AllocationNode(properties=on_device(), size=size)
    get(c_void_p, "cuGraphAddMemAllocNode", graph, None, c_size_t(0), byref(node))
    launch(graph, c_uint64(node.pointer), undo)


def captured_graph(size: int, undo: ExitStack) -> None:
    undo.callback(call, "cuDeviceGraphMemTrim", cuda.device())
    stream, graph = new_stream(undo), c_void_p()
    call("cuStreamBeginCapture_v2", stream, CAPTURE_GLOBAL)
    try:
        pointer = get(c_uint64, "cuMemAllocAsync", c_size_t(size), stream)
    finally:
        call("cuStreamEndCapture", stream, byref(graph))
        undo.callback(call, "cuGraphDestroy", graph)
    launch(graph, pointer, undo)


def context(_size: int, undo: ExitStack) -> None:
    undo.callback(call, "cuCtxDestroy_v2", get(c_void_p, "cuCtxCreate_v2", 0, cuda.device()))
    get(c_void_p, "cuCtxPopCurrent_v2")


WAYS = {
    "plain": plain,
    "plain, by cuGetProcAddress": looked_up,
    "pitched": pitched,
    "managed": managed,
    "default pool": stream_ordered,
    "default pool, per-thread stream": per_thread_stream,
    "own pool": own_pool,
    "virtual memory": virtual,
    "2D array": flat_array,
    "3D array": solid_array,
    "mipmapped array": mipmapped_array,
    "built graph": built_graph,
    "captured graph": captured_graph,
    "contexts": context,
}
