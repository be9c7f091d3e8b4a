"""`helm upgrade` from the previous release's chart and program to the current ones."""

from tests.fakes.device_plugin import GPU
from tests.node.pods import disturbed, living, run
from tests.support.objects import card, name_of, share


def test_an_upgrade_leaves_sharers_and_their_holders_alone(cluster, previous_release, node, release):
    cards = [card() for _ in range(4)]
    node.start(cards)
    seen = run(cluster, {"old-whole": {GPU: 1}})
    seen |= run(cluster, {"large": share("14Gi"), "small": share("10Gi")})
    assert cluster.get("pod", "old-whole")["spec"]["schedulerName"] == "default-scheduler"
    before = (*living(cluster).values(), *node.running_holders())
    replaced = [f"pod/{name_of(pod)}" for pod in release.pods() + release.pods("agent")]

    release.upgrade({})
    cluster.wait("delete", f"--namespace={release.namespace}", *replaced)
    assert run(cluster, {"joiner": share("4Gi")})["joiner"] == seen["small"]
    free = {each["uuid"] for each in cards} - set.union(*seen.values())
    assert run(cluster, {"new-whole": {GPU: 1}})["new-whole"] == free
    assert cluster.get("pod", "new-whole")["spec"]["schedulerName"] == "gpupack"
    assert len(node.holders()) == 2
    assert disturbed(cluster, *before) == []
