"""A lost holder is not yet a lost card: sharers are deleted only when another pod really has it."""

import pytest

from tests.support.audit import uuids_of
from tests.support.fault_proxy import ALWAYS, silent_watch
from tests.support.lending import REPORT, is_holder, key_of, lending_node, report, reported_on
from tests.support.objects import cards_of, has_ended, managed_node, name_of, node_of, pod, share, whole
from tests.support.priorities import plugin_pod, sharer
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]


def wait_held(cluster, resident, not_by=()):
    """Waits until node `a` has a single holder, and the report gives it the resident's card."""

    def held():
        assert name_of(resident) not in cluster.removed()
        given = reported_on(cluster.api.get(cluster.kubelets["a"].node))
        holders = [each for each in cluster.holders() if name_of(each) not in map(name_of, not_by)]
        return [set(given.get(key_of(each), ())) for each in holders] == [uuids_of(resident)]

    wait_until(held, "the card to be borrowed again")


def fail(api, holder):
    api.patch(holder, {"status": {"phase": "Failed"}}, "status")


def delete(api, holder):
    api.delete(holder)


@pytest.mark.parametrize("lose", [fail, delete])
def test_card_is_borrowed_again_though_the_plugin_offers_it_last(api, cluster, lose):
    node = lending_node("a", 4)
    (resident,) = cluster.add([node], [sharer("s", "low", node, 0, 4)])
    cluster.start()
    (holder,) = cluster.holders()
    lose(api, holder)
    wait_held(cluster, resident, not_by=[holder])
    assert uuids_of(*cluster.run(pod("next", share("4Gi")))) == uuids_of(resident)
    cluster.run(pod("whole", whole(3)))
    assert cluster.removed() == set()
    wait_until(lambda: len(cluster.holders()) == 1, "the lost holder to be swept away")


def test_sharers_go_only_when_a_living_pod_has_their_card(api, cluster):
    node = lending_node("a", 3)
    loser, _ = cluster.add([node], [sharer("loser", "low", node, 2, 4), sharer("neighbour", "low", node, 0, 4)])
    kubelet = cluster.kubelets["a"]
    kubelet.rejects_holders = True
    cluster.start()
    for each in cluster.holders():
        api.delete(each)
    wait_until(lambda: any(is_holder(each.item) and has_ended(each.item) for each in cluster.pods.changes), "a new try")
    waiting = api.create_all([pod("whole", whole()), pod("fraction", share("4Gi"))])
    for each in waiting:
        api.wait_refused(each)

    kubelet.agent_runs = False
    api.patch(node, {"metadata": {"annotations": {REPORT: report({("default", "long-gone"): [*uuids_of(loser)]})}}})
    assert cluster.removed_after_a_while() == set()

    kubelet.agent_runs = True
    (taker,) = cluster.run(pod("taker", whole(), nodeName="a", schedulerName="another"))
    assert set(kubelet.given[key_of(taker)]) == uuids_of(loser)
    api.wait_event(loser, "CardLost")
    assert cluster.removed_after_a_while() == {"loser"}
    assert [node_of(api.get(each)) for each in waiting] == [None, None]


def test_standby_with_a_stalled_node_watch_takes_over_and_keeps_the_sharers(api, cluster, start_gpupack):
    node = lending_node("a", 2)
    (earlier,) = cluster.add([node], [plugin_pod("plain", "low", node)])
    kubelet = cluster.kubelets["a"]
    kubelet.card_order.reverse()
    leader = cluster.start()
    proxy, kubeconfig = cluster.proxy()
    proxy.inject("GET", r"/nodes\?watch=true", silent_watch, ALWAYS)
    standby = start_gpupack("--kubeconfig", kubeconfig)

    # The report that the standby is left with gives the sharer's card to a name that is alive on the node.
    api.delete(earlier)
    (resident,) = cluster.run(pod("s", share("4Gi")))
    assert uuids_of(resident) == set(reported_on(node)[key_of(earlier)])
    cluster.run(pod("plain", whole()))
    cluster.scheduler.kill()
    leader.stop()
    wait_until(lambda: standby.logged("leading"), "the standby to lead")
    assert cluster.removed_after_a_while() == {"plain"}
    assert standby.schedule(api.create(pod("next", share("4Gi"))), ["a"]) == "a"
    assert len(cluster.holders()) == 1


def test_sharers_outlive_a_reinstall_in_another_namespace(api, cluster, connect):
    for namespace in ("first-install", "second-install"):
        api.ensure_namespace(namespace)
    cluster.add([lending_node("a", 2)])
    first = cluster.start("--holder-namespace", "first-install")
    (resident,) = cluster.run(pod("s", share("4Gi")))
    first.stop()
    connect("--holder-namespace", "second-install", port=first.port)
    assert cluster.removed_after_a_while() == set()
    assert uuids_of(*cluster.run(pod("next", share("4Gi")))) != uuids_of(resident)
    assert sorted(key_of(each)[0] for each in cluster.holders()) == ["first-install", "second-install"]
    api.delete(resident)
    wait_until(lambda: [key_of(each)[0] for each in cluster.holders()] == ["second-install"], "the old holder to go")
    assert cluster.removed() == {"s"}


def test_sharers_outlive_their_node_being_deleted_and_registered_again(api, cluster):
    node = lending_node("a", 2)
    cluster.add([node])
    cluster.start()
    (resident,) = cluster.run(pod("s", share("4Gi")))
    (holder,) = cluster.holders()
    kubelet = cluster.kubelets["a"]
    kubelet.card_order.reverse()
    api.delete(node)
    kubelet.register(api.create(node))
    # The garbage collector does this, since the holder's owner is gone.
    api.delete(holder, 1)
    wait_held(cluster, resident, not_by=[holder])
    assert cluster.removed_after_a_while() == set()


def test_sharers_outlive_their_managed_node_being_handed_back_to_the_plugin(api, cluster):
    node = managed_node("a", 2)
    (resident,) = cluster.add([node], [sharer("s", "low", node, 0, 4)])
    cluster.start()
    lending = lending_node("a", cards_of(node))
    api.patch(node, {"status": lending["status"]}, "status")
    labels = {**lending["metadata"]["labels"], "gpupack.io/managed": None}
    cluster.kubelets["a"].register(api.patch(node, {"metadata": {**lending["metadata"], "labels": labels}}))
    plain = api.create(pod("whole", whole()))
    wait_held(cluster, resident)
    cluster.wait_running([plain])
    assert cluster.removed_after_a_while() == set()
