"""Holders where CPU and memory are rationed: by the namespace's rules, or by a kubelet that is short of memory."""

from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.pods import disturbed, run
from tests.node.workloads import plain_pod, pod_spec, printer
from tests.support.objects import card, share
from tests.support.process import wait_until

QUOTA = {"hard": {"requests.cpu": "8", "limits.cpu": "8", "requests.memory": "8Gi", "limits.memory": "8Gi"}}
MINIMUM = {"cpu": "100m", "memory": "64Mi"}

# Any machine is below this threshold. The kubelet evicts one pod at a time, and allows each its own grace period.
ALWAYS_SHORT_OF_MEMORY = (
    "--eviction-soft=memory.available<1Pi",
    "--eviction-soft-grace-period=memory.available=0s",
    "--eviction-max-pod-grace-period=3600",
)


def impose(release, cleanup, kind, spec):
    metadata = {"name": "rules", "namespace": release.namespace}
    release.cluster.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
    cleanup.callback(release.kubectl, "delete", kind, "rules")


def test_a_holder_starts_under_a_quota_on_cpu_and_memory(cluster, node, release, cleanup):
    node.start([card()])
    impose(release, cleanup, "ResourceQuota", QUOTA)
    # A quota binds only once its controller has counted what is in use.
    cluster.wait("jsonpath={.status.used}", f"--namespace={release.namespace}", "resourcequota/rules")
    run(cluster, {"sharer": share("1Gi")})
    assert len(node.running_holders()) == 1


def test_a_holder_takes_the_minimum_of_a_limit_range(cluster, node, release, cleanup):
    node.start([card()])
    impose(release, cleanup, "LimitRange", {"limits": [{"type": "Container", "min": MINIMUM}]})
    run(cluster, {"sharer": share("1Gi")})
    (holder,) = node.running_holders()
    assert holder["spec"]["containers"][0]["resources"]["requests"].items() >= MINIMUM.items()
    # Its usual, smaller size was tried first.
    assert release.forbidden() == [f"create /api/v1/namespaces/{release.namespace}/pods"]


def test_a_kubelet_that_is_short_of_memory_evicts_other_pods_before_a_holder(cluster, node, release, cleanup):
    node.start([card()])
    # The kubelet takes the pods that are over their requests first, and then the rest from the lowest priority up.
    cluster.kubectl("create", "priorityclass", "lowest", "--value=-10")
    cleanup.callback(cluster.kubectl, "delete", "priorityclass", "lowest")
    greedy = printer("main") | {"resources": {"requests": {"memory": "1Ki"}}}
    # This one ignores SIGTERM, which holds the kubelet up once it has come that far.
    modest = printer("main", {"memory": "64Mi"}) | {"command": ["sleep", "86400"]}
    cluster.create(
        plain_pod("greedy", pod_spec(greedy)),
        plain_pod("modest", pod_spec(modest, priorityClassName="lowest", terminationGracePeriodSeconds=3600)),
    )
    run(cluster, {"sharer": share("1Gi") | {"memory": "64Mi"}})
    cluster.wait("condition=Ready", "pod/greedy", "pod/modest")
    kept = (*node.running_holders(), cluster.get("pod", "sharer"))
    first, last = (cluster.get("pod", name) for name in ("greedy", "modest"))

    def restart_kubelet(*options):
        with node.kubelet_stopped(*options):
            pass
        node.start_plugin()

    cleanup.callback(release.wait_for_webhook)
    cleanup.callback(cluster.wait, "condition=MemoryPressure=false", f"node/{NODE}")
    cleanup.callback(restart_kubelet)
    restart_kubelet(*ALWAYS_SHORT_OF_MEMORY)
    wait_until(lambda: "Evicted" in cluster.event_reasons(last), "the kubelet to reach the modest pod", TIMEOUT_S)
    assert "Evicted" in cluster.event_reasons(first)
    assert disturbed(cluster, *kept) == []
