"""Judges a history of pods and nodes, in the API server's own order. It never asks gpupack anything."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tests.soak.room import covers, fits, may_preempt, overbookings, priority_of, unheld_cards
from tests.support.audit import uuids_of
from tests.support.client import Json
from tests.support.history import Change
from tests.support.lending import is_holder, key_of, reported_on
from tests.support.objects import (
    RESERVED,
    annotation_of,
    has_ended,
    is_healthy,
    is_terminating,
    name_of,
    node_of,
    uid_of,
)

# The workload deletes with a grace period that nobody else would choose, which signs the deletion.
OWN_GRACE_S = 7
# A call that is on its way cannot be recalled, so a reason to evict or bind outlives its facts by this long.
IN_FLIGHT_S = 8


@dataclass
class Verdict:
    overbookings: list[str] = field(default_factory=list)
    needless_removals: list[str] = field(default_factory=list)
    broken_budgets: list[str] = field(default_factory=list)
    unheld_cards: list[str] = field(default_factory=list)
    seen: Counter[str] = field(default_factory=Counter)

    def faults(self) -> list[str]:
        return [*self.overbookings, *self.needless_removals, *self.broken_budgets, *self.unheld_cards]


@dataclass
class Reservation:
    pod: Json
    ended_s: float = math.inf


def judge(history: Sequence[Change], budgets: Sequence[Json] = ()) -> Verdict:
    auditor = _Auditor(budgets)
    for change in sorted(history, key=lambda each: each.version):
        auditor.see(change)
    return auditor.verdict


def _is_ours(pod: Json) -> bool:
    return pod["spec"]["schedulerName"] == "gpupack"


class _Auditor:
    def __init__(self, budgets: Sequence[Json]) -> None:
        self.verdict = Verdict()
        self._budgets = budgets
        self._nodes: dict[str, Json] = {}
        self._now_s = 0.0
        # By node, and then by UID
        self._residents: dict[str, dict[str, Json]] = defaultdict(dict)
        self._reservations: dict[str, dict[str, Reservation]] = defaultdict(dict)
        # By UID
        self._created_version: dict[str, int] = {}
        self._bound_version: dict[str, int] = {}
        self._reserved_node: dict[str, str] = {}
        # When a node last lost a holder through no act of gpupack's
        self._holder_lost_s: dict[str, float] = defaultdict(lambda: -math.inf)
        self._card_taken: set[str] = set()  # the UIDs of sharers whose card the plugin has given to another pod

    def see(self, change: Change) -> None:
        self._now_s = change.seen_s
        if change.item["kind"] == "Node":
            self._nodes[name_of(change.item)] = change.item
            self._note_taken_cards(change.item)
            return
        self._created_version.setdefault(uid_of(change.item), change.version)
        self._note_reservation(change)
        if node_of(change.item):
            self._see_resident(change)

    def _see_resident(self, change: Change) -> None:
        pod, uid = change.item, uid_of(change.item)
        node = self._nodes[node_of(pod)]
        residents = self._residents[name_of(node)]
        before = residents.pop(uid, None)
        if not change.gone and not has_ended(pod):
            residents[uid] = pod
        is_new = uid not in self._bound_version
        self._bound_version.setdefault(uid, change.version)
        if change.listed:
            # After a restart of the API server, the changes that led here may be missing.
            self._note_taken_cards(node)
        elif is_new:
            self._judge_binding(pod, node)
        elif before and has_ended(pod):
            self._judge_failure(pod, node)
        elif before and not is_terminating(before) and (change.gone or is_terminating(pod)):
            self._judge_removal(before, node, pod["metadata"].get("deletionGracePeriodSeconds") == OWN_GRACE_S)

    def _on(self, node: Json) -> list[Json]:
        return list(self._residents[name_of(node)].values())

    def _just_lost_a_holder(self, node: Json) -> bool:
        return self._now_s - self._holder_lost_s[name_of(node)] <= IN_FLIGHT_S

    def _note_reservation(self, change: Change) -> None:
        pod, uid = change.item, uid_of(change.item)
        if earlier := self._reserved_node.pop(uid, None):
            self._reservations[earlier][uid].ended_s = self._now_s
        if (node_name := annotation_of(pod, RESERVED)) and not change.gone and not node_of(pod):
            self._reserved_node[uid] = node_name
            self._reservations[node_name][uid] = Reservation(pod)

    def _note_taken_cards(self, node: Json) -> None:
        given = reported_on(node)
        taken = {uuid for each in self._on(node) if not is_holder(each) for uuid in given.get(key_of(each), [])}
        self._card_taken |= {uid_of(each) for each in self._on(node) if uuids_of(each) & taken}

    def _judge_binding(self, pod: Json, node: Json) -> None:
        self.verdict.seen["loans"] += is_holder(pod)
        if not _is_ours(pod):
            return
        self._note_taken_cards(node)
        self.verdict.overbookings += overbookings(node, list(filter(_is_ours, self._on(node))))
        staying = [each for each in self._on(node) if not is_terminating(each)]
        if unheld_cards(pod, node, staying) and not self._just_lost_a_holder(node):
            self.verdict.unheld_cards.append(f"{name_of(pod)} was bound to a card that no holder has")

    def _judge_failure(self, pod: Json, node: Json) -> None:
        if is_holder(pod):
            self._note_lost_holder(pod, node)
        elif _is_ours(pod) and not self._just_lost_a_holder(node):
            self.verdict.overbookings.append(f"{name_of(node)}: the kubelet had no GPU for {name_of(pod)}")

    def _note_lost_holder(self, holder: Json, node: Json) -> None:
        if key_of(holder) in reported_on(node):
            self._holder_lost_s[name_of(node)] = self._now_s
            self.verdict.seen["lost holders"] += 1

    def _judge_removal(self, pod: Json, node: Json, by_workload: bool) -> None:
        if is_holder(pod):
            self._note_lost_holder(pod, node) if by_workload else self._judge_return(pod, node)
        elif by_workload:
            return
        elif uid_of(pod) in self._card_taken:
            self.verdict.seen["lost cards"] += 1
        else:
            self.verdict.seen["preemptions"] += 1
            self._judge_preemption(pod, node)
            self._judge_budgets(pod)

    def _judge_return(self, holder: Json, node: Json) -> None:
        cards = set(reported_on(node).get(key_of(holder), []))
        if sharers := [name_of(each) for each in self._on(node) if uuids_of(each) & cards]:
            self.verdict.unheld_cards.append(f"the card of {', '.join(sharers)} was given back to the plugin")

    def _judge_preemption(self, victim: Json, node: Json) -> None:
        recent = [
            each.pod for each in self._reservations[name_of(node)].values() if self._now_s - each.ended_s <= IN_FLIGHT_S
        ]
        if not any(may_preempt(pod, victim) and fits(pod, node, self._obstacles(pod, node)) for pod in recent):
            self.verdict.needless_removals.append(
                f"{name_of(victim)} was removed from {name_of(node)}, where no pod of higher priority could then run"
            )

    def _obstacles(self, pod: Json, node: Json) -> list[Json]:
        """The residents that it may not evict, less any still higher pod that came later and took its room."""

        def overtook(other: Json) -> bool:
            came_later = self._bound_version[uid_of(other)] > self._created_version[uid_of(pod)]
            return came_later and priority_of(other) > priority_of(pod)

        others = [each for each in self._on(node) if uid_of(each) != uid_of(pod) and not is_terminating(each)]
        return [each for each in others if not may_preempt(pod, each) and not overtook(each)]

    def _judge_budgets(self, victim: Json) -> None:
        for budget in self._budgets:
            if not covers(budget, victim) or not is_healthy(victim):
                continue
            self.verdict.seen["preemptions under a budget"] += 1
            everyone = (each for residents in self._residents.values() for each in residents.values())
            left = sum(covers(budget, each) and is_healthy(each) for each in everyone)
            if left < budget["spec"]["minAvailable"]:
                self.verdict.broken_budgets.append(f"{name_of(budget)} has {left} pods left after {name_of(victim)}")
