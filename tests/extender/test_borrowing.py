"""Cards are borrowed from the device plugin and given back, on a real API server and scheduler."""

import time

import pytest

from tests.soak.auditor import judge
from tests.support.audit import uuids_of
from tests.support.fault_proxy import ALWAYS, LateRequest, hang
from tests.support.lending import is_holder, lending_node
from tests.support.objects import name_of, node_of, pod, share, whole
from tests.support.priorities import plugin_pod
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]

CLOSING = "internal.gpupack.io/closing"


@pytest.fixture
def lend(cluster):
    """lend(cards) starts gpupack on the one node `a`. No sharer may ever be on a card without a holder."""

    def start(count, *options):
        cluster.add([lending_node("a", count)])
        return cluster.start(*options)

    yield start
    assert judge(cluster.history()).unheld_cards == []


def test_burst_of_first_sharers_borrows_no_more_than_it_needs_and_gives_it_back(api, cluster, lend):
    lend(4)
    sharers = cluster.run(*(pod(f"s{i}", share("4Gi")) for i in range(8)))
    assert len(set().union(*map(uuids_of, sharers))) == 2
    (plain,) = cluster.run(pod("whole", whole(2)))
    no_room = api.create(pod("no-room", share("4Gi")))
    api.wait_refused(no_room)
    for each in [no_room, plain, *sharers]:
        api.delete(each)
    cluster.run(pod("all", whole(4)))
    assert cluster.holders() == []


def test_pod_on_two_cards_gets_two_holders(cluster, lend):
    lend(3)
    assert len(uuids_of(*cluster.run(pod("wide", share("8Gi", gpus=2))))) == 2
    assert len(cluster.holders()) == 2


def test_holder_outlives_a_restart_and_a_terminating_sharer(api, cluster, lend, connect):
    gpupack = lend(2)
    (sharer,) = cluster.run(pod("s", share("4Gi")))
    (holder,) = cluster.holders()
    cluster.kubelets["a"].ends_pods = False
    api.delete(sharer, 60)
    gpupack.kill()
    connect(port=gpupack.port)
    time.sleep(3)
    assert uuids_of(*cluster.run(pod("next", share("4Gi")))) == uuids_of(sharer)
    assert list(map(name_of, cluster.holders())) == [name_of(holder)]


def test_closing_holder_takes_no_sharers_and_stays_for_those_it_has(api, cluster, lend):
    gpupack = lend(2)
    (first,) = cluster.run(pod("first", share("4Gi")))
    (holder,) = cluster.holders()
    api.patch(holder, {"metadata": {"annotations": {CLOSING: "true"}}})
    wait_until(lambda: not gpupack.filter(pod("probe", share("8Gi", gpus=2)), ["a"])["NodeNames"], "it to close")
    assert uuids_of(*cluster.run(pod("second", share("16Gi")))) != uuids_of(first)
    assert len(cluster.holders()) == 2
    api.delete(first)
    wait_until(lambda: name_of(holder) not in map(name_of, cluster.holders()), "the holder to go")


def test_no_pod_binds_until_the_agent_reports_the_card(api, cluster, lend):
    lend(2)
    cluster.kubelets["a"].agent_runs = False
    sharer = api.create(pod("s", share("4Gi")))
    wait_until(cluster.holders, "a holder")
    time.sleep(4)
    assert not node_of(api.get(sharer))
    cluster.kubelets["a"].agent_runs = True
    api.wait_bound(sharer)
    assert len(cluster.holders()) == 1


def test_whole_pod_of_another_scheduler_races_a_first_sharer(api, cluster, lend):
    lend(1)
    for attempt in range(4):
        sharer = api.create(pod(f"s{attempt}", share("4Gi")))
        time.sleep(0.02 * attempt)
        rival = api.create(pod(f"w{attempt}", whole(), nodeName="a"))
        time.sleep(0.5)
        api.delete(rival)
        api.wait_bound(sharer)
        api.delete(sharer)
        wait_until(lambda: cluster.holders() == [], "the card to be given back")


def test_borrowing_can_be_turned_off(api, lend):
    lend(2, "--no-borrowing")
    api.wait_refused(api.create(pod("s", share("4Gi"))), "cannot share")


@pytest.mark.parametrize(
    ("count", "quirks"),
    [(2, {"rejects_holders": True, "admission_s": 2}), (5, {"agent_runs": False})],
    ids=["two-reject-holders", "five-dead-agents"],
)
def test_sharer_gets_past_nodes_that_cannot_lend_to_the_one_that_can(api, cluster, count, quirks):
    # Packing prefers the bad nodes, since they are half full.
    bad = [lending_node(f"bad-{number}", 2) for number in range(count)]
    cluster.add([*bad, lending_node("good", 2)], [plugin_pod(f"on-{name_of(node)}", "low", node) for node in bad])
    for node in bad:
        vars(cluster.kubelets[name_of(node)]).update(quirks)
    cluster.start()
    assert node_of(api.wait_bound(api.create(pod("s", share("4Gi"))), 60)) == "good"
    assert {node_of(change.item) for change in cluster.pods.changes if is_holder(change.item)} > {"good"}


def test_other_nodes_lend_and_are_repaid_while_one_holders_patch_hangs(api, cluster):
    cluster.add([lending_node("a"), lending_node("b")])
    proxy, kubeconfig = cluster.proxy()
    cluster.start(kubeconfig=kubeconfig)
    (first,) = cluster.run(pod("first", share("4Gi"), nodeSelector={"kubernetes.io/hostname": "a"}))
    (stuck,) = cluster.holders()
    rule = proxy.inject("PATCH", name_of(stuck), hang, ALWAYS)
    api.delete(first)
    wait_until(lambda: rule.hits, "the holder to be closed")
    (second,) = cluster.run(pod("second", share("4Gi"), nodeSelector={"kubernetes.io/hostname": "b"}))
    api.delete(second)
    wait_until(lambda: list(map(node_of, cluster.holders())) == ["a"], "the other card to be given back")
    rule.lift()
    wait_until(lambda: not cluster.holders(), "both cards to be given back")


@pytest.mark.parametrize("late_call", [r"/kube-system/pods$", r"holder[^/]*/binding"], ids=["creation", "binding"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_holder_that_lands_late_takes_no_card_from_a_whole_gpu_pod(api, cluster, connect, late_call, restarts):
    cluster.add([lending_node("a", 1)])
    proxy, kubeconfig = cluster.proxy()
    gpupack, late = cluster.start(kubeconfig=kubeconfig), LateRequest()
    rule = proxy.inject("POST", late_call, late)
    sharer = api.create(pod("sharer", share("4Gi")))
    wait_until(lambda: rule.hits, "the holder's call")
    if restarts:
        gpupack.kill()
    api.delete(sharer)
    if restarts:
        connect(port=gpupack.port)
    cluster.run(pod("whole", whole()))
    late.deliver()
    wait_until(lambda: not cluster.holders(), "the holder to be deleted")
    assert not any(node_of(change.item) for change in cluster.pods.changes if is_holder(change.item))
