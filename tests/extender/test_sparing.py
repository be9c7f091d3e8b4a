"""Nobody is evicted for a pod that would not then run there."""

from tests.support.fault_proxy import ALWAYS, answer
from tests.support.lending import lending_node
from tests.support.objects import (
    RESERVED,
    annotation_of,
    labelled,
    managed_node,
    name_of,
    node_of,
    plugin_node,
    pod,
    share,
    whole,
)
from tests.support.priorities import plugin_pod, ranked, sharer, two_cards
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]

LONGER_THAN_A_RETRY_S = 12


def test_nobody_is_evicted_for_a_pod_that_may_not_or_cannot_gain(api, cluster):
    node, pods = two_cards(("a1", "low", 0, 8), ("a2", "low", 0, 4), ("a3", "middle", 0, 4), ("b1", "middle", 1, 16))
    cluster.add([node], pods)
    cluster.start()
    waiting = [
        ranked("polite", pod("never", share("8Gi"))),
        ranked("low", pod("equal", share("8Gi"))),
        ranked("middle", pod("hopeless", share("16Gi"))),
        ranked("top", pod("elsewhere", share("8Gi"), nodeSelector={"no": "node"})),
    ]
    for each in api.create_all(waiting):
        api.wait_refused(each)
    assert cluster.removed_after_a_while() == set()


def test_nobody_is_evicted_for_a_pod_with_a_mistyped_claim(api, cluster):
    node = lending_node("shared")
    cluster.add([node, plugin_node("idle")], [sharer(f"s{i}", "low", node, 0, 4) for i in range(2)])
    cluster.start()
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "mistyped"}}
    api.wait_refused(api.create(ranked("high", pod("urgent", whole(), volumes=[volume]))), "mistyped")
    assert cluster.removed_after_a_while() == set()


def test_nobody_is_evicted_for_a_pod_of_another_scheduler(api, cluster):
    node = lending_node("a")
    cluster.add([node], [sharer("s", "low", node)])
    cluster.start()
    foreign = api.create(ranked("high", pod("foreign", whole(), schedulerName="another")))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    api.patch(foreign, {"status": {"conditions": [refused]}}, "status")
    assert cluster.removed_after_a_while() == set()


def test_pod_that_needs_its_only_possible_victim_beside_it_evicts_nobody(api, cluster):
    managed, lending = managed_node("managed"), lending_node("lending")
    cluster.add([managed, lending], [sharer(f"on-{name_of(node)}", "low", node) for node in (managed, lending)])
    cluster.start()
    for friend, limits in [("on-managed", share("8Gi")), ("on-lending", whole())]:
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"name": friend}}}
        affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        api.wait_refused(api.create(ranked("high", pod(f"needs-{friend}", limits, affinity=affinity))))
    assert cluster.removed_after_a_while() == set()


def test_plugin_pod_is_not_evicted_for_a_fraction_whose_holder_would_be_refused(api, cluster):
    node = lending_node("a")
    cluster.add([node], [plugin_pod("whole", "low", node)])
    proxy, kubeconfig = cluster.proxy()
    quota = proxy.inject("POST", "/namespaces/kube-system/pods", answer(403, message="exceeded quota"), ALWAYS)
    cluster.start(kubeconfig=kubeconfig)
    api.create(ranked("high", pod("urgent", share("8Gi"))))
    wait_until(lambda: quota.hits, "a holder to be refused")
    assert cluster.removed_after_a_while() == set()


def in_pool(pool, name):
    return labelled(managed_node(name), pool=pool)


def test_pool_that_replaces_the_selected_one_is_left_alone(api, cluster):
    """Each of three nodes leaves its pool for pool b in its own way, while a budget keeps an urgent pod waiting."""
    old = [in_pool(f"a{i}", name) for i, name in enumerate(["same-name", "other-name", "relabelled"])]
    guarded = cluster.add(old, [sharer(f"on-{name_of(node)}", "low", node) for node in old])
    cluster.protect(guarded, 0)
    cluster.start()
    urgent = api.create_all(
        ranked("high", pod(f"urgent-{i}", share("16Gi"), nodeSelector={"pool": f"a{i}"})) for i in range(3)
    )
    for each in urgent:
        api.wait_event(each, "PreemptionBlocked")

    api.patch(old[2], {"metadata": {"labels": {"pool": "b"}}})
    for node, resident, new_name in [(old[0], guarded[0], "same-name"), (old[1], guarded[1], "new-name")]:
        api.delete(node)
        api.delete(resident)
        new = in_pool("b", new_name)
        cluster.add([new], [sharer(f"new-on-{new_name}", "low", new)])
    cluster.lift_budgets()
    assert cluster.removed_after_a_while(LONGER_THAN_A_RETRY_S) == {"on-same-name", "on-other-name"}
    assert [annotation_of(api.get(each), RESERVED) for each in urgent] == [None] * 3


def test_room_that_was_reserved_on_a_node_is_not_kept_on_its_replacement(api, cluster):
    old = in_pool("a", "n")
    (victim,) = cluster.add([old], [sharer("victim", "low", old)])
    cluster.kubelets["n"].ends_pods = False
    cluster.start()
    urgent = api.create(ranked("high", pod("urgent", share("16Gi"), nodeSelector={"pool": "a"})))
    wait_until(cluster.removed, "an eviction")
    api.delete(old)
    api.delete(victim)
    cluster.add([in_pool("b", "n")])
    cluster.run(ranked("low", pod("native", share("16Gi"))))
    assert cluster.removed_after_a_while() == {"victim"}
    assert not node_of(api.get(urgent))
