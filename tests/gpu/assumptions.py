"""What the limiter takes for granted about a driver. If one of these is wrong, it explains the failures after it."""

from __future__ import annotations

from tests.gpu.card import SLACK, Card
from tests.gpu.children import ChildError, Worker
from tests.gpu.report import NotRun, expect

HOOKED = (
    "cuGetProcAddress",
    "cuMemAlloc",
    "cuMemAllocPitch",
    "cuMemAllocManaged",
    "cuMemAllocAsync",
    "cuMemAllocFromPoolAsync",
    "cuMemFree",
    "cuMemCreate",
    "cuMemUnmap",
    "cuArrayCreate",
    "cuArray3DCreate",
    "cuMipmappedArrayCreate",
    "cuCtxCreate",
    "cuDevicePrimaryCtxRetain",
    "cuMemGetInfo",
    "cuDeviceTotalMem",
)


def address_matching(card: Card) -> str:
    """The limiter knows a function that cuGetProcAddress gives by its being one of the driver's exports."""
    if card.facts["version"] < 11030:
        raise NotRun("the driver is older than cuGetProcAddress")
    real = {asked: found for asked, found in card.witness.ask("look_ups", HOOKED).items() if found}
    expect(real, "cuGetProcAddress finds nothing")
    hidden = [asked for asked, found in real.items() if not found["export"]]
    expect(not hidden, f"{len(hidden)} of {len(real)} look-ups give no exported function: {', '.join(hidden)}")
    with card.limited() as worker:
        given = worker.ask("look_ups", HOOKED)
        hooks = worker.ask("exports", [found["export"] for found in real.values()])
    wrong = [
        asked
        for asked, found in real.items()
        if given[asked] != hooks[found["export"]] or given[asked]["file"] != str(card.limiter)
    ]
    expect(not wrong, f"{len(wrong)} of {len(real)} look-ups miss their hook: {', '.join(wrong)}")
    return f"all {len(real)} look-ups give an export, and under the limiter its hook"


def process_ids(card: Card) -> str:
    """Either answer is right. Where they are not ours, the agent needs the host's process IDs."""
    try:
        before = card.witness.ask("nvml_pids", card.facts["uuid"])
        with Worker({}) as worker:
            worker.ask("memory")
            after = card.witness.ask("nvml_pids", card.facts["uuid"])
    except ChildError as error:
        raise NotRun(error) from None
    if worker.process.pid in after:
        return "are ours"
    return f"are not ours: for process {worker.process.pid} it added {sorted(set(after) - set(before)) or 'none'}"


def context_size(card: Card) -> str:
    if not card.sees_share:
        raise NotRun("CUDA does not report the share")
    with card.limited() as worker:
        seen = worker.ask("memory")
        taken = card.taken()
    charged = seen["total"] - seen["free"]
    figures = f"takes {taken} MiB, and is charged {charged}"
    expect(taken <= charged + SLACK, figures)
    return figures
