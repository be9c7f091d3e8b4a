"""A sharer outlives its card's holder for as long as no other pod has that card."""

from tests.fakes.device_plugin import GPU
from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.gpu_node import HOLDERS, MANAGED
from tests.node.images import PAUSE, shell_image
from tests.node.pods import create, disturbed, have_restarted, living, run, seen_by
from tests.node.workloads import deployment, pod_spec, printer, recorded_card
from tests.support.objects import card, name_of, share
from tests.support.process import Process, wait_until


def start_sharers(cluster, node, **labels):
    """Two sharers with a card each, of four. A new holder is given the other two first.

    A plain pod waits for all four, which the plugin has to give whenever there is no holder.
    """
    node.start([card() for _ in range(4)], labels=labels)
    run(cluster, {"first": share("10Gi"), "second": share("10Gi")})
    sharers = list(living(cluster).values())
    node.given_last.update(cards_of(*sharers))
    create(cluster, {"rival": {GPU: 4}})
    cluster.wait("condition=PodScheduled=false", "pod/rival")
    return sharers


def cards_of(*sharers):
    return {recorded_card(pod, "main") for pod in sharers}


def check_node_serves_both_kinds(cluster, node, *sharers):
    """A plain pod gets all the cards but the sharers', and a fraction then joins one of them."""
    shared = cards_of(*sharers)
    others = {each["uuid"] for each in node.machine.gpus} - shared
    assert run(cluster, {"rest": {GPU: len(others)}})["rest"] == others
    assert run(cluster, {"joiner": share("1Gi")})["joiner"] <= shared
    assert "nodeName" not in cluster.get("pod", "rival")["spec"]


def test_sharers_run_on_when_gpupack_moves_to_another_namespace(cluster, node, release):
    first, second = start_sharers(cluster, node)
    held, old_namespace = node.held_cards(), release.namespace
    assert release.forbidden() == []
    release.uninstall()
    release.install()

    # An old holder stays for as long as its sharer does.
    cluster.kubectl("delete", "pod", "first", "--now")
    node.wait_held(cards_of(second))
    assert node.held_cards().items() < held.items()
    assert disturbed(cluster, second) == []

    node.given_last.difference_update(cards_of(first))
    cluster.kubectl("delete", "namespace", old_namespace, "--wait=false")
    node.wait_held(cards_of(second), lost=held)
    check_node_serves_both_kinds(cluster, node, second)
    assert disturbed(cluster, second) == []


def test_sharers_run_on_when_their_node_is_deleted_and_registers_again(cluster, node, release):
    sharers = start_sharers(cluster, node)
    held = node.held_cards()
    with node.kubelet_stopped():
        cluster.kubectl("delete", "node", NODE)
        wait_until(lambda: set(node.held_cards().values()) <= {None}, "the Node's holders to be collected", TIMEOUT_S)
    cluster.wait("create", f"node/{NODE}")
    node.label()
    node.start_plugin()

    node.wait_held(cards_of(*sharers), lost=held)
    release.wait_for_webhook()
    check_node_serves_both_kinds(cluster, node, *sharers)
    assert disturbed(cluster, *sharers) == []


def test_sharers_run_on_when_a_managed_node_is_handed_back_to_the_plugin(cluster, node):
    sharers = start_sharers(cluster, node, **{MANAGED: "true"})
    assert node.holders() == []
    cluster.kubectl("label", "node", NODE, f"{MANAGED}-")
    node.start_plugin()

    node.wait_held(cards_of(*sharers))
    check_node_serves_both_kinds(cluster, node, *sharers)
    assert disturbed(cluster, *sharers) == []


def test_bare_sharers_come_back_on_their_cards_after_a_reboot(cluster, node, release):
    sharers = start_sharers(cluster, node)
    held, replicas = node.held_cards(), release.pods()
    with node.kubelet_stopped():
        cluster.kill_containers()
    # With no plugin yet, the kubelet fails the holders. It is gpupack that deletes them, so it is at work again.
    wait_until(lambda: node.held_cards().keys().isdisjoint(held), "the failed holders to be deleted", TIMEOUT_S)
    node.start_plugin()

    node.wait_held(cards_of(*sharers))
    wait_until(lambda: have_restarted(cluster, *sharers, *replicas), "the same pods to run again", TIMEOUT_S)
    release.wait_for_webhook()
    check_node_serves_both_kinds(cluster, node, *sharers)
    assert seen_by(cluster, "first", "second") == {name_of(pod): cards_of(pod) for pod in sharers}
    for pod in sharers:
        assert name_of(pod) in living(cluster) and "CardLost" not in cluster.event_reasons(pod)


def test_only_the_sharers_of_a_card_that_another_pod_has_got_are_deleted(cluster, node, release):
    robbed, spared = start_sharers(cluster, node)
    node.given_last.difference_update(cards_of(robbed))
    with release.down():
        release.kubectl("delete", "pods", HOLDERS)
        assert run(cluster, {"taker": {GPU: 3}})["taker"] > cards_of(robbed)
        taker = cluster.get("pod", "taker")
        assert taker["spec"]["schedulerName"] == "default-scheduler"

    cluster.wait("delete", f"pod/{name_of(robbed)}")
    wait_until(lambda: "CardLost" in cluster.event_reasons(robbed), "the Event that says why", TIMEOUT_S)
    node.wait_held(cards_of(spared))
    assert disturbed(cluster, spared, taker) == []


def test_a_drain_keeps_an_unstarted_holder_and_leaves_the_sharer_to_its_own_budget(cluster, node, cleanup):
    cluster.unload(PAUSE)
    cleanup.callback(cluster.load, shell_image(PAUSE))
    node.start([card() for _ in range(3)])
    cluster.create(deployment("guarded", 1, pod_spec(printer("main", share("1Gi")))))
    cluster.kubectl("create", "poddisruptionbudget", "guarded", "--selector=app=guarded", "--min-available=1")
    cluster.wait("jsonpath={.status.currentHealthy}=1", "poddisruptionbudget/guarded")
    (sharer,), held = living(cluster).values(), node.held_cards()
    assert [each["status"]["phase"] for each in node.holders()] == ["Pending"]

    cleanup.callback(cluster.kubectl, "uncordon", NODE)
    # gpupack itself has no other node to go to.
    options = ("--pod-selector=app.kubernetes.io/name!=gpupack", f"--timeout={TIMEOUT_S}s")
    with Process(cluster.on_node("kubectl", "drain", NODE, *options), cluster.directory / "drain.log") as drain:
        drain.wait_for(lambda: "disruption budget" in drain.output(), "the budget to refuse the drain")
        drain.wait_for(lambda: "keeps a GPU" in drain.output(), "gpupack to keep the holder")
        assert (disturbed(cluster, sharer), node.held_cards()) == ([], held)

        cluster.kubectl("delete", "poddisruptionbudget", "guarded")
        assert drain.popen.wait(TIMEOUT_S) == 0
    assert disturbed(cluster, sharer) == [name_of(sharer)]
