"""A card fails on a node that lends, and the device plugin goes on offering it."""

import json

import pytest

from tests.support.audit import uuids_of
from tests.support.lending import key_of, lending_node, reported_on
from tests.support.objects import INVENTORY, booked_pod, cards_of, managed_node, pod, share, whole
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]


def set_health(api, gpupack, uuid, healthy):
    (node,) = api.nodes()
    cards = [
        each | {"healthy": healthy, "reason": "Xid 79"} if each["uuid"] == uuid else each for each in cards_of(node)
    ]
    api.patch(node, {"metadata": {"annotations": {INVENTORY: json.dumps({"version": 1, "gpus": cards})}}})
    wait_until(lambda: all(each["healthy"] for each in gpupack.state()["nodes"][0]["gpus"]) == healthy, "the news")


def told(api, item):
    selector = f"reason=GPUUnhealthy,involvedObject.uid={item['metadata']['uid']}"
    return [each["message"] for each in api.call("GET", f"/api/v1/events?fieldSelector={selector}")["items"]]


@pytest.fixture
def gpupack(cluster):
    cluster.add([lending_node("a", 3)])
    return cluster.start()


def given_to(cluster, item):
    return set(cluster.kubelets["a"].given[key_of(item)])


def test_a_failed_card_that_sharers_have_leaves_the_rest_open_and_stays_held(api, cluster, gpupack):
    (sharer,) = cluster.run(pod("sharer", share("1Gi")))
    (failed,) = uuids_of(sharer)
    set_health(api, gpupack, failed, False)
    assert failed not in uuids_of(*cluster.run(pod("next", share("1Gi"))))

    api.delete(sharer)
    assert cluster.removed_after_a_while() == {"sharer"}
    assert failed not in given_to(cluster, *cluster.run(pod("whole", whole())))
    assert len(cluster.holders()) == 2

    api.patch(api.nodes()[0], {"spec": {"unschedulable": True}})
    wait_until(lambda: len(cluster.holders()) == 1, "the failed card to be let go for a drain")


def test_a_failed_card_closes_the_plugins_resource_only_while_no_pod_has_it(api, cluster, gpupack):
    (first,) = cluster.run(pod("first", whole()))
    wait_until(lambda: reported_on(api.nodes()[0]), "the agent's report")
    set_health(api, gpupack, *given_to(cluster, first), False)
    cluster.run(pod("second", whole()))

    # The kubelet frees the card before the pod is gone, and before the agent says so.
    cluster.kubelets["a"].ends_pods = False
    api.delete(first, 60)
    api.wait_refused(api.create(pod("third", whole())), "unhealthy")


def test_a_fraction_borrows_past_a_free_failed_card_that_stops_whole_gpu_pods(api, cluster, gpupack):
    failed = cluster.kubelets["a"].card_order[0]
    set_health(api, gpupack, failed, False)
    waiting = api.create(pod("whole", whole()))
    api.wait_refused(waiting, "unhealthy")
    assert failed not in uuids_of(*cluster.run(pod("sharer", share("1Gi"))))
    # The first holder got the failed card and keeps it, so the plugin has only a good one left.
    assert failed not in given_to(cluster, *cluster.wait_running([waiting]))


def test_the_node_and_the_cards_pods_are_told_once_of_each_failure(api, cluster):
    node = managed_node("events", 2)
    failing, sound = cards_of(node)
    on_it, beside = cluster.add(
        [node], [booked_pod("on-it", "events", failing, 1), booked_pod("beside", "events", sound, 1)]
    )
    gpupack, the_node = cluster.start(), {"metadata": {"uid": "events"}}
    for count in (1, 2):
        set_health(api, gpupack, failing["uuid"], False)
        api.patch(node, {"metadata": {"labels": {"round": str(count)}}})
        wait_until(lambda count=count: len(told(api, on_it)) == count, "the pod's event")
        set_health(api, gpupack, failing["uuid"], True)
    assert [failing["uuid"] in each and "Xid 79" in each for each in told(api, the_node) + told(api, on_it)] == [
        True
    ] * 4
    assert told(api, beside) == []


def test_a_plugin_pod_is_told_too_but_no_holder(api, cluster, gpupack):
    sharer, plain = cluster.run(pod("sharer", share("1Gi")), pod("whole", whole()))
    wait_until(lambda: len(reported_on(api.nodes()[0])) == 2, "the agent's report")
    for uuid in uuids_of(sharer) | given_to(cluster, plain):
        set_health(api, gpupack, uuid, False)
    wait_until(lambda: told(api, sharer) and told(api, plain), "both events")
    assert told(api, *cluster.holders()) == []
