"""Fractions on a real kubelet, over the fake CUDA driver: the limiter, its check, and `helm test`."""

import json

import pytest

from tests.node.images import HONEST_SMI, LEAKY_SMI
from tests.node.pods import OUT_OF_MEMORY, allocate
from tests.node.workloads import plain_pod, pod_spec, printer, recorded_card
from tests.support.objects import card, share

ENFORCE = "pod-security.kubernetes.io/enforce"
# What a context takes of the fake driver's card.
CONTEXT_MIB = 80


@pytest.fixture
def restricted(cluster):
    cluster.kubectl("label", "namespace", "default", f"{ENFORCE}=restricted")
    yield
    cluster.kubectl("label", "namespace", "default", f"{ENFORCE}-")


def test_the_pod_that_overreaches_runs_out_of_memory_and_its_neighbour_gets_its_share(cluster, node, restricted):
    node.start([card(16384)])
    privileged = json.dumps(plain_pod("probe", pod_spec(printer("main"))))
    assert "restricted" in cluster.run("kubectl", "create", "--filename=-", stdin=privileged, check=False).stderr

    greedy = allocate(cluster, "greedy", share("6Gi"), 14000)
    assert (greedy["totalMiB"], greedy["status"]) == (6144, OUT_OF_MEMORY)
    assert greedy["freeMiB"] - 64 < greedy["gotMiB"] <= greedy["freeMiB"] == 6144 - CONTEXT_MIB

    # A container can start after the ConfigMap has been lost and made again.
    cluster.kubectl("delete", "configmap", "gpupack-limiter")
    rest_mib = 9216 - CONTEXT_MIB
    neighbour = allocate(cluster, "neighbour", share("9Gi"), rest_mib)
    assert neighbour == {"totalMiB": 9216, "freeMiB": rest_mib, "gotMiB": rest_mib, "status": 0}
    assert len({recorded_card(cluster.get("pod", name), "main") for name in ("greedy", "neighbour")}) == 1
    # They do fill one card: a pod with no limit finds only the rest.
    last = allocate(cluster, "unlimited", share("256Mi"), 14000, limiter="off")
    assert (last["totalMiB"], last["freeMiB"]) == (16384, 16384 - 9216 - greedy["gotMiB"] - 2 * CONTEXT_MIB)
    # kubectl refuses to drain a pod that has an emptyDir.
    cluster.kubectl("drain", "gpu-a", "--dry-run=client", "--force", "--pod-selector=app=allocator")


def test_a_sharer_that_is_not_given_its_card_fails_and_names_the_setting(cluster, managed_cards, release):
    plain = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    spec = pod_spec(printer("main", share("1Gi")), runtimeClassName="plain", restartPolicy="Never")
    cluster.create(plain)
    # A second apply must find nothing to change in what the webhook added to.
    for _ in range(2):
        cluster.kubectl("apply", "--filename=-", stdin=json.dumps(plain_pod("cardless", spec)))

    cluster.wait("jsonpath={.status.phase}=Failed", "pod/cardless")

    pod = cluster.get("pod", "cardless")
    message = pod["status"]["initContainerStatuses"][0]["state"]["terminated"]["message"]
    assert recorded_card(pod, "main") in message and "set devices.runtimeClass" in message
    assert "containerID" not in pod["status"]["containerStatuses"][0]


def test_helm_test_passes_only_with_exactly_the_card_and_a_limit_that_holds(node, release, cleanup):
    def helm_test():
        done = release.helm("test", "--logs", check=False)
        return done.returncode == 0, done.stdout + done.stderr

    only = card()
    node.start([only])
    release.upgrade({"test.image": HONEST_SMI})
    passed, printed = helm_test()
    assert passed, printed
    assert f"sees exactly its device: {only['uuid']}" in printed
    assert "The limit holds: CUDA reports a card of 2048 MiB" in printed

    (release.driver / "no-preload").touch()
    cleanup.callback((release.driver / "no-preload").unlink)
    passed, printed = helm_test()
    assert not passed
    assert "the limit is absent: the share is 2048 MiB, but CUDA reports a card of 16384 MiB" in printed

    release.kubectl("delete", "pod", "gpupack-test-limit")
    release.upgrade({"test.image": LEAKY_SMI})
    passed, printed = helm_test()
    assert not passed
    assert "GPU-0ther" in printed and "Change devices.prefix" in printed
