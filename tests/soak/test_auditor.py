"""The soak's auditor: the soak trusts its silence, so it must speak up for each kind of bad history."""

import copy

import pytest

from tests.soak.auditor import IN_FLIGHT_S, OWN_GRACE_S, judge
from tests.soak.room import stuck_pods
from tests.support.history import Change
from tests.support.lending import REPORT, holder, key_of, lending_node, report, settle
from tests.support.objects import RESERVED, budget_over, cards_of, managed_node, pod, share, whole
from tests.support.priorities import plugin_pod, ranked, sharer


class Story:
    """A history that is written step by step. The node `n` has one card."""

    def __init__(self, make_node):
        self.node, self.changes, self.now_s = make_node("n"), [], 0
        self.write(self.node)

    def write(self, item, gone=False, listed=False, status=None, **metadata):
        item["metadata"] |= {"resourceVersion": str(len(self.changes)), **metadata}
        item["status"] = item.get("status", {}) | (status or {})
        self.changes.append(Change(copy.deepcopy(item), gone, self.now_s, listed))
        return item

    def run(self, item):
        return self.write(self.write(item), status={"phase": "Running"})

    def remove(self, item, grace_s=30):
        self.write(item, deletionTimestamp="2030-01-01T00:00:00Z", deletionGracePeriodSeconds=grace_s)
        self.write(item, gone=True)

    def give_card(self, item):
        self.node["metadata"]["annotations"][REPORT] = report({key_of(item): [cards_of(self.node)[0]["uuid"]]})
        self.write(self.node)
        return item

    def faults(self, *budgets):
        return judge(self.changes, budgets).faults()


def preemptor(rank="high", size="8Gi", node="n", **spec):
    return ranked(rank, pod("urgent", share(size), {RESERVED: node}, **spec))


def crowded():
    """A story of a card that a low and a high pod fill, and the low one."""
    story = Story(managed_node)
    story.run(sharer("high", "high", story.node, 0, 8))
    return story, story.run(sharer("victim", "low", story.node, 0, 8))


def test_eviction_for_a_higher_pod_that_then_fits_is_accepted_and_counted():
    story, victim = crowded()
    story.write(preemptor())
    story.remove(victim)
    assert story.faults() == []
    assert judge(story.changes).seen["preemptions"] == 1


def test_workload_may_remove_its_own_pods():
    story, victim = crowded()
    story.remove(victim, OWN_GRACE_S)
    assert story.faults() == []


NO_REASON = {
    "nobody waits": pod("idle"),
    "equal priority": preemptor("low"),
    "may not preempt": preemptor(preemptionPolicy="Never"),
    "too large even so": preemptor(size="9Gi"),
    "selects other nodes": preemptor(nodeSelector={"pool": "a"}),
    "reserved elsewhere": preemptor(node="other"),
    "wants a plugin's GPU": ranked("high", pod("urgent", whole(), {RESERVED: "n"})),
}


@pytest.mark.parametrize("waiting", NO_REASON.values(), ids=NO_REASON)
def test_eviction_that_helps_no_higher_pod_is_reported(waiting):
    story, victim = crowded()
    story.write(waiting)
    story.remove(victim)
    [fault] = story.faults()
    assert "victim was removed" in fault


def test_deletion_with_no_grace_is_reported_too():
    story, victim = crowded()
    story.write(victim, gone=True)
    assert len(story.faults()) == 1


@pytest.mark.parametrize(("delay_s", "count"), [(1, 0), (IN_FLIGHT_S + 1, 1)])
def test_preemptor_that_has_gone_excuses_only_an_eviction_in_flight(delay_s, count):
    story, victim = crowded()
    story.write(story.write(preemptor()), gone=True)
    story.now_s += delay_s
    story.remove(victim)
    assert len(story.faults()) == count


@pytest.mark.parametrize(("min_available", "faults"), [(1, ["b has 0 pods left after victim"]), (0, [])])
def test_eviction_past_a_budget_is_reported(min_available, faults):
    story, victim = crowded()
    story.write(preemptor())
    story.remove(victim)
    assert story.faults(budget_over("b", [victim], min_available)) == faults


def test_overbooked_card_is_reported():
    story, _ = crowded()
    story.run(sharer("extra", "low", story.node, 0, 1))
    [fault] = story.faults()
    assert "take 17408" in fault


def lent():
    """A story of a borrowed card, its holder and its sharer."""
    story = Story(lending_node)
    return story, story.give_card(story.run(holder("n"))), story.run(sharer("s", "low", story.node, 0, 4))


def foreign_pod():
    return pod("foreign", whole(), nodeName="n", schedulerName="another")


@pytest.mark.parametrize(("taken", "count"), [(True, 0), (False, 1)])
def test_sharer_of_a_lost_holder_may_be_deleted_only_once_another_pod_has_the_card(taken, count):
    story, its_holder, resident = lent()
    story.remove(its_holder, OWN_GRACE_S)
    story.give_card(story.run(foreign_pod()) if taken else foreign_pod())
    story.remove(resident)
    assert len(judge(story.changes).needless_removals) == count


@pytest.mark.parametrize(("delay_s", "count"), [(1, 0), (IN_FLIGHT_S + 1, 1)])
def test_new_sharer_on_a_plugin_pods_card_is_reported_unless_its_binding_was_in_flight(delay_s, count):
    story, its_holder, _ = lent()
    story.remove(its_holder, OWN_GRACE_S)
    story.give_card(story.run(foreign_pod()))
    story.now_s += delay_s
    story.run(sharer("new", "low", story.node, 0, 4))
    assert story.faults() == ["new was bound to a card that no holder has"] * count


def test_card_that_is_given_back_under_its_sharer_is_reported():
    story, its_holder, _ = lent()
    story.remove(its_holder)
    assert story.faults() == ["the card of s was given back to the plugin"]


def test_plugin_pod_that_is_bound_beside_sharers_of_the_only_card_is_reported():
    story, _, _ = lent()
    story.write(story.write(plugin_pod("whole", "low", story.node)), status={"phase": "Failed"})
    assert story.faults() == ["n: 2 of 1 cards are taken", "n: the kubelet had no GPU for whole"]


WAITING = {
    "has room": (ranked("low", pod("p", share("4Gi"))), False, True),
    "has none": (ranked("low", pod("p", share("5Gi"))), False, False),
    "could preempt": (ranked("high", pod("p", share("5Gi"))), False, True),
    "could take the card back": (ranked("high", pod("p", whole())), False, True),
    "could not take it back": (ranked("low", pod("p", whole())), False, False),
    "meets a budget": (ranked("high", pod("p", share("5Gi"))), True, False),
    "selects other nodes": (ranked("high", pod("p", share("4Gi"), nodeSelector={"pool": "a"})), False, False),
}


@pytest.mark.parametrize(("waiting", "guarded", "stuck"), WAITING.values(), ids=WAITING)
def test_waiting_pod_is_stuck_if_it_could_run(waiting, guarded, stuck):
    node = lending_node("n")
    resident = sharer("s", "low", node, 0, 12)
    pods = [resident, waiting, *settle(node, [resident])]
    assert stuck_pods([node], pods, [budget_over("b", [resident], 1)] * guarded) == ["p could run on n"] * stuck
