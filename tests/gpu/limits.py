"""The limiter, as a program meets it. Sizes are in MiB."""

from __future__ import annotations

import importlib.util
from contextlib import contextmanager
from typing import Iterator

from tests.gpu import smi
from tests.gpu.card import BLOCK, SLACK, Card
from tests.gpu.child.frameworks import FRAMEWORKS
from tests.gpu.children import ChildError, Worker
from tests.gpu.report import NotRun, expect

# A framework also loads kernels and keeps workspaces.
FRAMEWORK_SLACK = 256
# Small whole numbers, whose products are exact at any precision that a card may choose.
MATRIX = [[(3 * row + column * column) % 7 for column in range(32)] for row in range(32)]
SQUARE = [[sum(a * b for a, b in zip(row, column)) for column in zip(*MATRIX)] for row in MATRIX]


def computes(worker: Worker) -> None:
    expect(worker.ask("square", MATRIX) == SQUARE, "a product of matrices came out wrong")


def need_room(card: Card, size: int) -> None:
    if card.room < size:
        raise NotRun(f"it needs {size} MiB beside a context, and a share of this card has {card.room}")


def begin(worker: Worker, name: str) -> None:
    worker.ask("begin", name)
    if name in FRAMEWORKS:
        computes(worker)


def settings_for(name: str) -> dict[str, str]:
    return dict(FRAMEWORKS[name].settings) if name in FRAMEWORKS else {}


@contextmanager
def tenant(card: Card, name: str) -> Iterator[Worker]:
    """A process under a share of its own. An error counts against the limiter only if there is none without it."""
    if name in FRAMEWORKS and not importlib.util.find_spec(FRAMEWORKS[name].module):
        raise NotRun(f"this Python has no {FRAMEWORKS[name].module}")
    if name in FRAMEWORKS and not card.sees_share:
        raise NotRun("CUDA does not report the share, so it might take the whole card")
    if name in FRAMEWORKS:
        need_room(card, 3 * FRAMEWORK_SLACK)
    try:
        with card.limited(**settings_for(name)) as worker:
            begin(worker, name)
            yield worker
    except ChildError:
        try:
            with Worker({**settings_for(name), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}) as control:
                begin(control, name)
                control.ask("fill", BLOCK, 1)
                control.ask("release")
        except ChildError as error:
            raise NotRun(f"it fails without the limiter too: {error}") from None
        raise


def is_stopped(card: Card, worker: Worker, name: str, others: int = 0) -> str:
    """Has a process take all that it can, which must be its share and no more. `others` is what its neighbour has."""
    result = worker.ask("fill", BLOCK, card.most_blocks)
    got, taken = result["blocks"] * BLOCK, card.taken() - others
    figures = f"got {got} MiB of {card.share}, and the driver counts {taken}"
    slack = FRAMEWORK_SLACK if name in FRAMEWORKS else SLACK
    expect(result["refusal"], f"was never refused: {figures}")
    expect(got <= card.share and taken <= card.share + card.uncharged + slack, f"passed the limit: {figures}")
    if name in FRAMEWORKS:
        had, due = got, card.room * FRAMEWORKS[name].part
    else:
        # Padding and mipmaps are in the driver's figure alone.
        had, due = max(got, taken - card.context), card.room
    expect(got > 0 and had >= due - BLOCK - slack, f"was refused early: {figures}")
    return f"{figures}; then {result['refusal']}"


def has_share_back(card: Card, worker: Worker, after: str) -> None:
    worker.ask("begin", "plain")
    got = worker.ask("fill", BLOCK, card.most_blocks)["blocks"] * BLOCK
    expect(card.room - BLOCK - SLACK <= got <= card.room, f"got {got} MiB after {after}, where {card.room} were due")


def way_stops(card: Card, way: str) -> str:
    with tenant(card, way) as worker:
        figures = is_stopped(card, worker, way)
        worker.ask("release")
        has_share_back(card, worker, "freeing it all")
    return figures


def contexts_stop(card: Card) -> str:
    with tenant(card, "contexts") as worker:
        result = worker.ask("fill", 0, card.most_blocks * BLOCK // max(card.context, BLOCK))
        count, taken = result["blocks"] + 1, card.taken()
        figures = f"got {count} in {card.share} MiB, and the driver counts {taken}"
        expect(result["refusal"], f"was never refused: {figures}")
        expect(taken <= card.share + count * card.uncharged + SLACK, f"passed the limit: {figures}")
        worker.ask("release")
        has_share_back(card, worker, "destroying them")
    return figures


def framework_stops(card: Card, name: str) -> str:
    with tenant(card, name) as worker:
        figures = is_stopped(card, worker, name)
        worker.ask("release")
        computes(worker)
    return figures


def neighbours(card: Card, name: str) -> str:
    with tenant(card, name) as greedy:
        is_stopped(card, greedy, name)
        kept = card.taken()
        with card.limited(**settings_for(name)) as other:
            begin(other, name)
            figures = is_stopped(card, other, name, kept)
    return f"the greedy one was stopped at {kept} MiB, and the other {figures.partition(';')[0]}"


def kill_gives_back(card: Card) -> str:
    need_room(card, card.estimate + BLOCK)
    share = card.new_share()
    with Worker(share) as survivor, Worker(share) as victim:
        begin(survivor, "plain")
        begin(victim, "plain")
        victim.ask("fill", BLOCK, card.most_blocks)
        extra = survivor.ask("fill", BLOCK, 1)["blocks"]
        expect(not extra, "a process got memory while another of its container had the whole share")
        victim.kill()
        has_share_back(card, survivor, "the kill")
    return "two processes had one share, and the survivor got all of it"


def shows_share(card: Card, source: str, total: int, free: int, due_free: int) -> str:
    figures = f"{total} MiB with {free} free"
    right = total == card.share and abs(free - due_free) <= BLOCK // 4
    expect(right, f"{source} gives {figures}, not {card.share} with {due_free}")
    return figures


@contextmanager
def share_in_use(card: Card) -> Iterator[tuple[Worker, dict[str, str], int]]:
    """A process that holds two blocks, its share's variables, and what should be free."""
    share = card.new_share()
    with Worker(share) as worker:
        begin(worker, "plain")
        worker.ask("fill", BLOCK, 2)
        yield worker, share, card.room - 2 * BLOCK


def cuda_reports(card: Card) -> str:
    with share_in_use(card) as (worker, _, due_free):
        seen = worker.ask("memory")
        figures = shows_share(card, "cuMemGetInfo", seen["total"], seen["free"], due_free)
        total = worker.ask("describe")["total"]
    expect(total == card.share, f"cuDeviceTotalMem gives {total} MiB, not {card.share}")
    return figures


def nvml_reports(card: Card) -> str:
    try:
        card.witness.ask("nvml_memory", card.facts["uuid"])
    except ChildError as error:
        raise NotRun(f"it fails without the limiter too: {error}") from None
    # From a process that never uses CUDA, as a monitor does not.
    with share_in_use(card) as (_, share, due_free), Worker(share) as monitor:
        answers = monitor.ask("nvml_memory", card.facts["uuid"])
    return [shows_share(card, call, seen["total"], seen["free"], due_free) for call, seen in answers.items()][-1]


def smi_reports(card: Card) -> str:
    fields, uuid = ("memory.total", "memory.free"), f"GPU-{card.facts['uuid']}"
    if not smi.query(fields, {}).get(uuid, [""])[0].isdigit():
        raise NotRun("it lists no memory for this device, as with a MIG slice or an integrated GPU")
    with share_in_use(card) as (_, share, due_free):
        values = smi.query(fields, share).get(uuid, [""])
    expect(all(map(str.isdigit, values)), f"under the limiter it gives {values}")
    return shows_share(card, "nvidia-smi", int(values[0]), int(values[1]), due_free)
