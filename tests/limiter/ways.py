"""Each way to take device memory, through ctypes. Run as a program, it evaluates each line of its input.

A way takes a size in MiB, which 16 divides. It gives a function that frees the memory, or raises MemoryError.
"""

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable
from ctypes import byref, c_uint64
from typing import Any

MIB = 1 << 20
DEVICE, HOST, PINNED, MANAGED, FLOAT, SPARSE, LAYERED = 1, 2, 1, 2, 0x20, 0x40, 0x01
Free = Callable[[], object]
held: list[Free] = []
driver = functools.cache(lambda: ctypes.CDLL("libcuda.so.1"))


def cu(name: str, *arguments: Any) -> None:
    code = getattr(driver(), name)(*(c_uint64(each) if isinstance(each, int) else each for each in arguments))
    if code:
        raise MemoryError if code == 2 else RuntimeError(f"{name} gave {code}")


def get(name: str, *arguments: Any) -> int:
    """For a call whose first parameter is its result."""
    result = c_uint64()
    cu(name, byref(result), *arguments)
    return result.value


def packed(layout: str, *fields: object) -> ctypes.Array:
    return ctypes.create_string_buffer(struct.pack(layout, *fields), 1024)


def use(device: int = 0, retain: str = "cuDevicePrimaryCtxRetain") -> None:
    cu("cuInit", 0)
    cu("cuCtxSetCurrent", get(retain, device))


def info(name: str = "cuMemGetInfo_v2") -> tuple[float, float]:
    """Free and total MiB."""
    total = c_uint64()
    return get(name, byref(total)) / MIB, total.value / MIB


def true_mib(device: int = 0) -> float:
    driver().fake_cuda_used.restype = c_uint64
    return driver().fake_cuda_used(device) / MIB


def made(create: str, destroy: str, *arguments: Any) -> Free:
    return functools.partial(cu, destroy, get(create, *arguments))


def place(device: int = 0, kind: int = DEVICE, allocation: int = PINNED) -> ctypes.Array:
    return packed("IIIi", allocation, 0, kind, device)


def small(mib: int) -> Free:
    frees = []
    try:
        for _ in range(mib * 4):
            frees.append(made("cuMemAlloc_v2", "cuMemFree_v2", MIB // 4))
    except MemoryError:
        held.extend(frees)
        raise
    return lambda: [free() for free in frees]


def pitched(mib: int, suffix: str = "_v2") -> Free:
    return made(f"cuMemAllocPitch{suffix}", f"cuMemFree{suffix}", byref(c_uint64()), 513, mib * 1024, 4)


def in_stream(mib: int, suffix: str = "", pool: int = 0, stream: int = 0) -> Free:
    name, source = ("cuMemAllocFromPoolAsync", [pool]) if pool else ("cuMemAllocAsync", [])
    return functools.partial(cu, f"cuMemFreeAsync{suffix}", get(name + suffix, mib * MIB, *source, stream), stream)


@functools.cache
def new_pool(*location: int) -> int:
    return get("cuMemPoolCreate", place(*location))


def destroyed_pool(mib: int) -> Free:
    pool = get("cuMemPoolCreate", place())
    try:
        return in_stream(mib, pool=pool)
    finally:
        cu("cuMemPoolDestroy", pool)


def keep_in_pool() -> None:
    cu("cuMemPoolSetAttribute", get("cuDeviceGetDefaultMemPool", 0), 4, byref(c_uint64(2**64 - 1)))


def mapped(mib: int, gap: int = 0) -> Free:
    """Two pieces whose handles are gone, unmapped by one call."""
    half = mib * MIB // 2
    start = get("cuMemAddressReserve", 2 * half + gap, 0, 0, 0)
    for address in (start, start + half + gap):
        try:
            handle = get("cuMemCreate", half, place(), 0)
        except MemoryError:
            if address != start:
                cu("cuMemUnmap", start, half)
            raise
        cu("cuMemMap", address, half, 0, handle, 0)
        cu("cuMemRelease", handle)
    return functools.partial(cu, "cuMemUnmap", start, 2 * half + gap)


def retained(mib: int) -> Free:
    start, handle = get("cuMemAddressReserve", mib * MIB, 0, 0, 0), get("cuMemCreate", mib * MIB, place(), 0)
    cu("cuMemMap", start, mib * MIB, 0, handle, 0)
    cu("cuMemRelease", handle)
    free = made("cuMemRetainAllocationHandle", "cuMemRelease", start + 5)
    cu("cuMemUnmap", start, mib * MIB)
    return free


def tiled(mib: int, suffix: str = "", unmap: bool = False) -> Free:
    handle = get("cuMemCreate", mib * MIB, place(), 0)
    array = get("cuArray3DCreate_v2", packed("QQQIII", 2**16, 2**16, 0, FLOAT, 4, SPARSE))

    def change(operation: int) -> None:
        cu(f"cuMemMapArrayAsync{suffix}", packed("IQI36xIIQ", 0, array, 0, operation, 0, handle), 1, 0)

    change(1)
    cu("cuMemRelease", handle)
    return (lambda: change(2)) if unmap else (lambda: cu("cuArrayDestroy", array))


def capture(*sizes_mib: int, keep: bool = False) -> tuple[int, int]:
    """A graph that allocates and frees each size in turn, and its last address."""
    stream, graph, address = get("cuStreamCreate", 0), c_uint64(), 0
    cu("cuStreamBeginCapture_v2", stream, 0)
    for mib in sizes_mib:
        address = get("cuMemAllocAsync", mib * MIB, stream)
        if not keep:
            cu("cuMemFreeAsync", address, stream)
    cu("cuStreamEndCapture", stream, byref(graph))
    return graph.value, address


def launched(graph: int, address: int, how: str = "WithFlags", launch: str = "cuGraphLaunch", flags: int = 0) -> Free:
    options = [packed("Q", flags)] if "Params" in how else [0, 0, 0]
    executable = get(f"cuGraphInstantiate{how}", graph, *options)
    cu(launch, executable, 0)
    cu(launch.replace("Upload", "Launch"), executable, 0)
    cu("cuGraphExecDestroy", executable)
    return functools.partial(cu, "cuMemFree_v2", address)


def graph_node(mib: int, as_child: bool = False) -> Free:
    graph, parent = get("cuGraphCreate", 0), get("cuGraphCreate", 0)
    node = packed("IIIi88xQ", PINNED, 0, DEVICE, 0, mib * MIB)
    get("cuGraphAddMemAllocNode", graph, 0, 0, node)
    get("cuGraphAddChildGraphNode", parent, 0, 0, graph)
    return launched(parent if as_child else graph, struct.unpack_from("Q", node, 112)[0])


def updated_graph(mib: int, suffix: str) -> Free:
    executable = get("cuGraphInstantiateWithFlags", capture(2, keep=True)[0], 0)
    graph, address = capture(mib, keep=True)
    cu(f"cuGraphExecUpdate{suffix}", executable, graph, 0, 0)
    cu("cuGraphLaunch", executable, 0)
    return functools.partial(cu, "cuMemFree_v2", address)


def context(mib: int, suffix: str, *options: int, end: str = "cuCtxDestroy_v2", limit: int | None = None) -> Free:
    """With a block or a raised limit in it, which must end with it."""
    handle = get(f"cuCtxCreate{suffix}", *options, 0, 0)
    rest = (mib - 80) * MIB
    try:
        get("cuCtxAttach", 0)
        cu("cuCtxDetach", handle)
        if limit is None:
            get("cuMemAlloc_v2", rest // 2)
            get("cuArrayCreate_v2", packed("QQII", 1024, rest // 4 // 4096, FLOAT, 1))
            get("cuModuleLoadData", cubin(rest // 4))
        else:
            cu("cuCtxSetLimit", limit, rest + 8 * MIB if limit else 1024 + rest // (40 * 1024))
    except MemoryError:
        cu(end, handle)
        raise
    get("cuCtxPopCurrent_v2")
    return functools.partial(cu, end, handle)


def cubin(size: int) -> bytes:
    names = b"\0.nv.global\0.nv.shared.kernel\0"
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 2, 190, 1, 0, 0, 64, 0, 64, 0, 0, 64, 3, 0)
    sections = [(0, 3, 0, 0, 256, len(names)), (1, 8, 3, 0, 0, size), (12, 8, 3, 0, 0, 64 * MIB)]
    return header + b"".join(struct.pack("<IIQQQQ24x", *section) for section in sections) + names


def cubin_file(mib: int) -> bytes:
    descriptor = os.memfd_create("cubin")
    os.write(descriptor, cubin(mib * MIB))
    return f"/proc/self/fd/{descriptor}".encode()


def array(name: str, layout: str, *shape: int) -> Free:
    return made(name, "cuArrayDestroy", packed(layout, *shape))


def mipmap(mib: int) -> Free:
    """Each layer has 1 MiB, and then a quarter of that."""
    shape = packed("QQQIII", 512, 512, mib * 4 // 5, FLOAT, 1, LAYERED)
    return made("cuMipmappedArrayCreate", "cuMipmappedArrayDestroy", shape, 2)


def captured(mib: int, **options: Any) -> Free:
    return launched(*capture(mib, keep=True), **options)


WAYS: dict[str, Callable[[int], Free]] = {
    "plain": lambda mib: made("cuMemAlloc_v2", "cuMemFree_v2", mib * MIB),
    "plain, rounded up": lambda mib: made("cuMemAlloc_v2", "cuMemFree_v2", (mib - 2) * MIB + 1),
    "plain, 32-bit": lambda mib: made("cuMemAlloc", "cuMemFree", mib * MIB),
    "plain, freed in a stream": lambda mib: functools.partial(cu, "cuMemFreeAsync", get("cuMemAlloc_v2", mib * MIB), 0),
    "small": small,
    "pitched": pitched,
    "pitched, 32-bit": lambda mib: pitched(mib, ""),
    "managed": lambda mib: made("cuMemAllocManaged", "cuMemFree_v2", mib * MIB, 1),
    "stream": in_stream,
    "stream, per thread": lambda mib: in_stream(mib, "_ptsz"),
    "stream, freed at once": lambda mib: made("cuMemAllocAsync", "cuMemFree_v2", mib * MIB, 0),
    "pool": lambda mib: in_stream(mib, pool=new_pool()),
    "pool, per thread": lambda mib: in_stream(mib, "_ptsz", new_pool()),
    "pool, managed": lambda mib: in_stream(mib, pool=new_pool(0, 0, MANAGED)),
    "pool, destroyed": destroyed_pool,
    "virtual": lambda mib: made("cuMemCreate", "cuMemRelease", mib * MIB, place(), 0),
    "virtual, mapped": mapped,
    "virtual, with a gap": lambda mib: mapped(mib, 2 * MIB),
    "virtual, retained": retained,
    "virtual, in an array": tiled,
    "virtual, unmapped from an array": lambda mib: tiled(mib, "_ptsz", unmap=True),
    "array": lambda mib: array("cuArrayCreate_v2", "QQII", 1024, mib * 64, FLOAT, 4),
    "array, 32-bit": lambda mib: array("cuArrayCreate", "IIII", 1024, mib * 512, 0x10, 1),
    "array, 3D": lambda mib: array("cuArray3DCreate_v2", "QQQIII", 1024, 512, mib, 1, 2, 0),
    "array, 3D, 32-bit": lambda mib: array("cuArray3DCreate", "6I", 512, 512, mib, FLOAT, 1, 0),
    "array, mipmapped": mipmap,
    "graph node": graph_node,
    "graph, child": lambda mib: graph_node(mib, as_child=True),
    "graph, captured": captured,
    "graph, oldest form": lambda mib: captured(mib, how="", launch="cuGraphLaunch_ptsz"),
    "graph, uploaded": lambda mib: captured(mib, how="_v2", launch="cuGraphUpload"),
    "graph, uploaded per thread": lambda mib: captured(mib, how="WithParams", launch="cuGraphUpload_ptsz"),
    "graph, uploaded at once": lambda mib: captured(mib, how="WithParams", flags=2),
    "graph, uploaded at once per thread": lambda mib: captured(mib, how="WithParams_ptsz", flags=2),
    "graph, updated": lambda mib: updated_graph(mib, "_v2"),
    "graph, updated the old way": lambda mib: updated_graph(mib, ""),
    "context, oldest form": lambda mib: context(mib, "", end="cuCtxDestroy"),
    "context, detached": lambda mib: context(mib, "_v2", end="cuCtxDetach"),
    "context, with stacks": lambda mib: context(mib, "_v3", 0, 0, limit=0),
    "context, with a heap": lambda mib: context(mib, "_v4", 0, limit=2),
    "module": lambda mib: made("cuModuleLoadData", "cuModuleUnload", cubin(mib * MIB)),
    "module, with options": lambda mib: made("cuModuleLoadDataEx", "cuModuleUnload", cubin(mib * MIB), 0, 0, 0),
    "module, from a file": lambda mib: made("cuModuleLoad", "cuModuleUnload", cubin_file(mib)),
    "library": lambda mib: made("cuLibraryLoadData", "cuLibraryUnload", cubin(mib * MIB), *[0] * 6),
    "library, from a file": lambda mib: made("cuLibraryLoadFromFile", "cuLibraryUnload", cubin_file(mib), *[0] * 6),
}


def take(mib: int, way: str = "plain") -> bool:
    try:
        held.append(WAYS[way](mib))
    except MemoryError:
        return False
    return True


def free_all() -> None:
    while held:
        held.pop()()


if __name__ == "__main__":
    for line in sys.stdin:
        print(repr(eval(line)), flush=True)
