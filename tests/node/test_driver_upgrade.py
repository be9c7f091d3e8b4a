"""The GPU Operator upgrades the driver of a node that has sharers."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.gpu_node import MANAGED
from tests.node.gpu_operator import Operator
from tests.node.pods import disturbed, living, seen_by
from tests.node.workloads import deployment, pod_spec, printer
from tests.support.objects import INVENTORY, annotation_of, card, name_of, share, whole
from tests.support.process import wait_until

OLD, NEW = "580.65.06", "590.48.01"


def driver_of(cluster):
    return json.loads(annotation_of(cluster.get("node", NODE), INVENTORY)).get("driver")


def agent_restarts(release):
    (agent,) = release.pods("agent")
    return agent["status"]["containerStatuses"][0]["restartCount"]


@pytest.mark.parametrize("has_plugin", [True, False], ids=["lending", "managed"])
def test_the_upgrade_completes_within_budgets_and_fractions_run_again(cluster, node, release, cleanup, has_plugin):
    cards = [card(), card()]
    node.start(cards, labels={} if has_plugin else {MANAGED: "true"})
    assert driver_of(cluster) == OLD
    workloads = {
        "guarded": share("4Gi"),
        "free": share("4Gi"),
        "large": whole() if has_plugin else share(gpus=1),
        "cpu": {},
    }
    cluster.create(*(deployment(name, 1, pod_spec(printer("main", each))) for name, each in workloads.items()))
    cluster.wait("condition=Available", "deployments", "--all")
    cluster.kubectl("create", "poddisruptionbudget", "guarded", "--selector=app=guarded", "--min-available=1")
    cluster.wait("jsonpath={.status.currentHealthy}=1", "poddisruptionbudget/guarded")
    before = {each["metadata"]["labels"]["app"]: each for each in living(cluster).values()}
    holders = node.running_holders() if has_plugin else []

    operator = Operator(node)
    cleanup.callback(operator.leave)
    operator.cordon()
    with ThreadPoolExecutor(1) as pool:
        eviction = pool.submit(operator.evict_gpu_pods)
        try:
            cluster.wait("delete", *(f"pod/{name_of(before[name])}" for name in ("free", "large")))
            assert not wait([eviction], 3).done
            assert disturbed(cluster, before["guarded"], *holders) == []
        finally:
            cluster.kubectl("delete", "poddisruptionbudget", "guarded")
        eviction.result()
    assert disturbed(cluster, *before.values()) == [name_of(before[name]) for name in before if name != "cpu"]

    assert node.driver_is_in_use()
    operator.pause_its_parts(has_plugin)
    wait_until(lambda: not node.driver_is_in_use(), "the agent to let go of the driver", TIMEOUT_S)
    operator.resume_its_parts(has_plugin)
    node.machine.save(driver=NEW)
    operator.validate(has_plugin)
    assert not node.driver_is_in_use()
    operator.uncordon()

    wait_until(lambda: driver_of(cluster) == NEW, "the agent to read the new driver", TIMEOUT_S)
    restarts = wait_until(lambda: agent_restarts(release), "the kubelet to report the restart", TIMEOUT_S)
    assert restarts == 1
    after = {each["metadata"]["labels"]["app"]: name_of(each) for each in living(cluster).values()}
    seen = seen_by(cluster, after["guarded"], after["free"], after["large"])
    assert seen[after["guarded"]] == seen[after["free"]] != seen[after["large"]]
    assert set.union(*seen.values()) == {each["uuid"] for each in cards}
