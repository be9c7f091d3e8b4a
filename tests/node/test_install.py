"""The chart on a real kubelet: from `helm install` to a container that knows its card, and back."""

from tests.node.images import BUSYBOX
from tests.node.workloads import deployment, plain_pod, pod_spec, printer, recorded_card, running_as
from tests.support.objects import name_of, share

PREFIX = "runtime.nvidia.com/gpu="


def start_sharer(cluster, name):
    cluster.create(plain_pod(name, pod_spec(printer("main", share("1Gi")))))
    cluster.wait("condition=Ready", f"pod/{name}")
    return cluster.get("pod", name)


def test_a_deployment_that_only_adds_a_limit_starts_with_its_cards(cluster, managed_cards, release):
    sidecar = printer("sidecar") | {"restartPolicy": "Always"}
    spec = pod_spec(printer("big", share("10Gi")), printer("small", share("2Gi")), initContainers=[sidecar])
    cluster.create(deployment("app", 2, spec))
    cluster.wait("jsonpath={.status.readyReplicas}=2", "deployment/app")

    pods = cluster.get("pods")["items"]
    assert {recorded_card(pod, "big") for pod in pods} == set(managed_cards)
    for pod in pods:
        for container in ("big", "small"):
            assert cluster.first_line(name_of(pod), container) == PREFIX + recorded_card(pod, container)
        assert cluster.first_line(name_of(pod), "sidecar") == "void"
    assert release.state()["summary"]["bookedMemoryMiB"] == 2 * 12 * 1024

    binders = {each["user"]["username"] for each in release.requests() if "/binding" in each["requestURI"]}
    assert binders == {f"system:serviceaccount:{release.namespace}:gpupack"}
    restarts = [status["restartCount"] for pod in release.pods() for status in pod["status"]["containerStatuses"]]
    assert restarts == [0] * 4
    logs = release.logs()
    assert "pod bound" in logs and "acquired lease" in logs.lower()
    assert "forbidden" not in logs.lower()


def test_equal_pods_that_start_in_reverse_order_each_see_their_own_card(cluster, managed_cards, release, tmp_path):
    gate = {
        "name": "gate",
        "image": BUSYBOX,
        "command": ["sh", "-c", 'until [ -e "/gates/$HOSTNAME" ]; do sleep 0.2; done'],
        "volumeMounts": [{"name": "gates", "mountPath": "/gates"}],
    }
    volume = {"name": "gates", "hostPath": {"path": str(tmp_path)}}
    spec = pod_spec(printer("main", share("10Gi")), initContainers=[gate], volumes=[volume])
    for name in ("first", "second"):
        cluster.create(plain_pod(name, spec))
        cluster.wait("condition=PodScheduled", f"pod/{name}")

    (tmp_path / "second").touch()
    cluster.wait("condition=Ready", "pod/second")
    assert cluster.get("pod", "first")["status"]["phase"] == "Pending"
    (tmp_path / "first").touch()
    cluster.wait("condition=Ready", "pod/first")

    recorded = {name: recorded_card(cluster.get("pod", name), "main") for name in ("first", "second")}
    assert set(recorded.values()) == set(managed_cards)
    for name, uuid in recorded.items():
        assert cluster.first_line(name, "main") == PREFIX + uuid


def test_an_urgent_pod_preempts_with_the_permissions_of_the_chart(cluster, managed_cards, release):
    cluster.create(plain_pod("idle", pod_spec(printer("main", share(gpus=2)))))
    cluster.wait("condition=Ready", "pod/idle")
    spec = pod_spec(printer("main", share("1Gi")), priorityClassName="system-cluster-critical")
    cluster.create(plain_pod("urgent", spec))
    cluster.wait("condition=Ready", "pod/urgent")
    assert [name_of(pod) for pod in cluster.get("pods")["items"]] == ["urgent"]


def test_upgrade_and_uninstall_disturb_no_pod_and_block_no_new_one(cluster, managed_cards, release):
    def trust():
        webhooks = cluster.get("mutatingwebhookconfiguration", "gpupack")["webhooks"]
        secret = cluster.get("secret", "gpupack-webhook", f"--namespace={release.namespace}")
        return [webhook["clientConfig"]["caBundle"] for webhook in webhooks], secret["data"]

    before, trust_before = running_as(start_sharer(cluster, "old")), trust()
    replaced = [f"pod/{name_of(pod)}" for pod in release.pods()]

    release.upgrade({"devices.prefix": ""})
    cluster.wait("delete", f"--namespace={release.namespace}", *replaced)
    assert trust() == trust_before
    new = start_sharer(cluster, "new")
    assert cluster.first_line("new", "main") == recorded_card(new, "main")
    assert release.state()["summary"]["bookedMemoryMiB"] == 2 * 1024
    assert running_as(cluster.get("pod", "old")) == before
    assert release.forbidden() == []

    release.uninstall()
    kinds = "mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,flowschemas"
    kinds += ",priorityclasses,poddisruptionbudgets,daemonsets"
    kinds += ",clusterroles,clusterrolebindings,roles,rolebindings,secrets,configmaps,serviceaccounts,services,pods"
    left = cluster.kubectl("get", kinds, "--all-namespaces", "--output=name").split()
    # The pods that stay mount it.
    assert {each for each in left if "gpupack" in each} == {"configmap/gpupack-limiter"}
    cluster.create(plain_pod("plain", pod_spec(printer("main"))))
    cluster.wait("condition=Ready", "pod/plain")
    # Admitted, but left pending: the cluster's own scheduler knows no node with that resource.
    cluster.create(plain_pod("orphan", pod_spec(printer("main", share("1Gi")))))
    cluster.wait("condition=PodScheduled=false", "pod/orphan")
    assert running_as(cluster.get("pod", "old")) == before
