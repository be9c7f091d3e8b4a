"""The chart's agent and borrowed cards, beside a device plugin that the real kubelet talks to."""

from datetime import datetime

from tests.fakes.device_plugin import GPU
from tests.node.cluster import TIMEOUT_S
from tests.node.gpu_node import HOLDERS
from tests.node.pods import FULL, create, refusal, run, seen_by
from tests.support.objects import card, mig_card, name_of, plugin_node, share
from tests.support.process import wait_until


def shown_in_state(node, count):
    """The UUIDs that /state gives each pod, once it knows those of `count` pods for a fact."""

    def facts():
        found = {}
        for gpu in node.state()["gpus"]:
            for pod in (each for each in gpu["pods"] if not each["estimated"]):
                device = gpu if pod["slice"] is None else gpu["slices"][pod["slice"]]
                found.setdefault(pod["name"], set()).add(device["uuid"])
        return len(found) == count and found

    return wait_until(facts, "the agent's report to reach /state", TIMEOUT_S)


def seconds_to_bind(cluster, name):
    """By the API server's clock, from the request that made the pod to the reply to its Binding."""
    records = [each for each in cluster.audit() if each["verb"] == "create" and each["objectRef"].get("name") == name]
    made, bound = (
        next(each for each in records if each["objectRef"].get("subresource") == part) for part in (None, "binding")
    )
    start, end = map(datetime.fromisoformat, (made["requestReceivedTimestamp"], bound["stageTimestamp"]))
    return (end - start).total_seconds()


def test_fractions_and_whole_gpus_share_a_node_but_never_a_card(cluster, node, capsys):
    cards = [card() for _ in range(4)]
    node.start(cards)
    # A release that was just installed has yet to elect its leaders, which is not what is measured.
    run(cluster, {"no-gpu": {}}, schedulerName="gpupack")
    seen = run(cluster, {"opener": share("10Gi")})
    with capsys.disabled():
        print(f"\nThe first sharer was bound {seconds_to_bind(cluster, 'opener'):.2f} s after its creation.")

    seen |= run(cluster, {"whole-a": {GPU: 1}, "large": share("14Gi"), "whole-b": {GPU: 1}, "small": share("4Gi")})
    assert seen["small"] == seen["opener"]
    apart = [uuid for name in ("opener", "large", "whole-a", "whole-b") for uuid in seen[name]]
    assert sorted(apart) == sorted(each["uuid"] for each in cards)
    assert shown_in_state(node, 5) == seen

    # Every card is taken, whichever kind of pod asks.
    create(cluster, {"third-whole": {GPU: 1}, "third-large": share("14Gi"), "four": {GPU: 4}})
    assert FULL in refusal(cluster, "third-whole")
    assert FULL in refusal(cluster, "third-large")
    cluster.kubectl("delete", "pods", "--now", "third-whole", "third-large")
    cluster.kubectl("delete", "pods", "--now", "whole-a", "whole-b")
    assert len(node.holders()) == 2
    assert "nodeName" not in cluster.get("pod", "four")["spec"]

    cluster.kubectl("delete", "pods", "--now", "opener", "large", "small")
    assert seen_by(cluster, "four") == {"four": set(apart)}
    assert node.holders() == []


def test_state_shows_each_replica_and_an_xid_closes_the_rest(cluster, node, opted_out):
    cards = [card() for _ in range(3)]
    labels = plugin_node("", 3, 4)["metadata"]["labels"]
    node.start(cards, 4, {key: value for key, value in labels.items() if key.startswith("nvidia.com/")})
    seen = run(cluster, {"a": {GPU: 1}, "b": {GPU: 1}, "c": {GPU: 2}})
    seen |= run(cluster, {"d": {GPU: 1}, "e": {GPU: 1}}, schedulerName="gpupack")
    assert shown_in_state(node, 5) == seen

    # The plugin withdraws one replica of the failed card, so the kubelet could give a new pod any of the other three.
    node.raise_xid(cards[1]["uuid"], 79)
    wait_until(lambda: node.allocatable() == {GPU: 11}, "the plugin to withdraw a replica", TIMEOUT_S)
    create(cluster, {"late": {GPU: 1}}, schedulerName="gpupack")
    assert "unhealthy" in refusal(cluster, "late")


def test_a_sharer_does_not_join_a_borrowed_card_after_an_xid(cluster, node):
    # The failed card's holder still counts against the healthy ones, so the next holder needs a third.
    cards = [card() for _ in range(3)]
    node.start(cards)
    (failed,) = run(cluster, {"before": share("1Gi")})["before"]
    node.raise_xid(failed, 79)
    assert run(cluster, {"after": share("1Gi")})["after"] < {each["uuid"] for each in cards} - {failed}


def test_state_shows_the_very_mig_slice_of_each_pod(cluster, node, opted_out):
    node.start([mig_card(), card(81559, "NVIDIA-H100-80GB-HBM3"), mig_card()], 1, {"nvidia.com/mig.strategy": "mixed"})
    small, large = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
    seen = run(cluster, {"a": {small: 1}, "b": {large: 1}, "whole": {GPU: 1}})
    seen |= run(cluster, {"c": {small: 2}, "d": {large: 1}}, schedulerName="gpupack")
    assert len(set.union(*seen.values())) == 6
    assert shown_in_state(node, 5) == seen


def test_a_holder_outlasts_an_eviction_and_an_uninstall(cluster, node, release):
    node.start([card()])
    run(cluster, {"sharer": share("1Gi")})
    (holder,) = node.running_holders()
    assert "keeps a GPU for the pods that share it" in node.evict(holder)
    # Monitoring would report a budget that is not met.
    budgets = [each["status"] for each in cluster.get("poddisruptionbudgets", "--all-namespaces")["items"]]
    assert [each["currentHealthy"] >= each["desiredHealthy"] for each in budgets] == [True]
    assert (holder["spec"]["priority"], holder["spec"]["preemptionPolicy"]) == (10**9, "Never")

    # Only the agent needs more than the restricted level.
    restrict = ("label", "namespace", release.namespace, "pod-security.kubernetes.io/enforce=restricted", "--overwrite")
    warnings = cluster.run("kubectl", *restrict, "--dry-run=server").stderr.splitlines()[1:]
    assert [line.split(": ")[1] for line in warnings] == [name_of(each) for each in release.pods("agent")]

    assert release.forbidden() == []
    release.uninstall()
    create(cluster, {"whole": {GPU: 1}})
    assert f"Insufficient {GPU}" in refusal(cluster, "whole")
    for pod in (*node.holders(), cluster.get("pod", "sharer")):
        assert (pod["status"]["phase"], pod["metadata"].get("deletionTimestamp")) == ("Running", None)

    cluster.kubectl("delete", "pod", "sharer", "--now")
    cluster.kubectl("delete", "pods", "--all-namespaces", HOLDERS)
    assert seen_by(cluster, "whole") == {"whole": {node.machine.gpus[0]["uuid"]}}
