"""How the limiter reaches a pod: what the webhook adds, what the Binding says, and the namespace's ConfigMap."""

import base64
import copy

import pytest

from tests.extender.webhook.conftest import refusal, submit, typed
from tests.support import objects
from tests.support.admission import created, make_namespace, url_of
from tests.support.gpupack import limiter_dir
from tests.support.objects import name_of, share
from tests.support.process import wait_until

NAME = "gpupack-limiter"
OFF = {"gpupack.io/limiter": "off"}
MERGE = {"Content-Type": "application/merge-patch+json"}


def config_map(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps/{NAME}"


def in_namespace(namespace, kind, spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule", "namespace": namespace}, "spec": spec}


def bound(api, server, pod, node="gpu"):
    """The annotations that the pod has once it is bound."""
    stored = submit(api, pod)
    assert wait_until(lambda: server.schedule(stored, [node]), "room for the pod") == node
    return api.get(stored)["metadata"]["annotations"]


def given(annotations, container="main"):
    return tuple(annotations.get(f"{prefix}.gpupack.io/{container}") for prefix in ("limits", "memory-fraction"))


def test_each_fraction_has_its_own_limit_and_a_fraction_that_is_not_applied_twice(api, webhook):
    cards = [objects.card(memory_mib=40960) for _ in range(2)]
    api.create(objects.managed_node("gpu", cards))
    uuids = [each["uuid"] for each in cards]
    sidecar = objects.container("side", share("256Mi"), sidecar=True)
    pod = typed(share("48Gi", gpus=2), initContainers=[objects.container("warm", share("8Gi")), sidecar])

    written = bound(api, webhook, pod)

    limits, fraction = given(written)
    assert sorted(limits.splitlines()) == sorted(f"{uuid} 24576" for uuid in uuids)
    # 24 GiB, less 512 MiB and 3%.
    assert fraction == "0.9491"
    assert given(written, "warm") in [(f"{uuid} 8192\n", "0.9075") for uuid in uuids]
    assert given(written, "side") in [(f"{uuid} 256\n", "0.5") for uuid in uuids]
    assert len({written[f"container.gpupack.io/{name}"] for name in ("main", "warm", "side")}) == 3
    assert written["devices.gpupack.io/gpupack-check"] == written["devices.gpupack.io/warm"]


def test_pods_without_a_limit_get_their_share_of_the_card_as_the_fraction(api, start_replica, port):
    api.create(objects.managed_node("gpu", [objects.card(), objects.card()]))
    api.create(objects.managed_node("mig", [objects.mig_card()]))
    server = start_replica(at=port)
    own_preload = typed(share("4Gi"), volumes=[{"name": "own", "emptyDir": {}}])
    own_preload["spec"]["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": "/etc/ld.so.preload"}]

    assert given(bound(api, server, typed(share("4Gi"), OFF))) == (None, "0.25")
    assert given(bound(api, server, own_preload)) == (None, "0.25")
    assert given(bound(api, server, typed(share("8Gi", compute=100)))) == (None, "0.5")
    limits, fraction = given(bound(api, server, typed(share("1Gi")), "mig"))
    assert limits == "" and float(fraction) < 0.11
    events = api.call("GET", "/api/v1/namespaces/default/events?fieldSelector=reason=NotLimited")["items"]
    assert ["a mount of its own" in each["message"] for each in events] == [True]


def test_a_pods_own_parts_are_neither_replaced_nor_mounted_over(api, webhook):
    def with_volume(name, path):
        pod = typed(share("4Gi"), volumes=[{"name": name, "emptyDir": {}}])
        pod["spec"]["containers"][0]["volumeMounts"] = [{"name": name, "mountPath": path}]
        return pod

    assert f"rename the volume {NAME}" in refusal(api, with_volume(NAME, "/data"))
    own_check = typed(share("4Gi"), initContainers=[objects.container("gpupack-check")])
    assert "rename the container gpupack-check" in refusal(api, own_check)
    for path, is_limited in {
        "etc": False,
        "//etc/": False,
        "/etc//gpupack/a": False,
        "/etc/a": True,
        "/etcd": True,
    }.items():
        mounts = submit(api, with_volume("own", path))["spec"]["containers"][0]["volumeMounts"]
        assert (NAME in [each["name"] for each in mounts]) == is_limited, path


def test_a_pod_gets_what_it_was_admitted_with_whatever_the_setting_is_later(api, start_replica, port):
    card = objects.card()
    api.create(objects.managed_node("gpu", [card]))
    pods = []
    for options in (["--no-limiter"], [], ["--no-limiter", "--driver-limit"]):
        with start_replica(*options, at=port):
            pods.append(submit(api, typed(share("4Gi"))))
    server = start_replica(at=port)
    for pod in pods:
        wait_until(lambda pod=pod: server.schedule(pod, ["gpu"]), "room for the pod")

    assert ["initContainers" in pod["spec"] for pod in pods] == [False, True, False]
    assert [given(api.get(pod)["metadata"]["annotations"])[1] for pod in pods] == ["0.25", "0.845", "0.845"]
    variables = [{each["name"]: each["valueFrom"] for each in pod["spec"]["containers"][0]["env"]} for pod in pods]
    for name in ("NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"):
        assert [each.get(name) for each in variables] == [None, None, variables[2]["GPUPACK_MEMORY_MIB"]]


def test_the_check_starts_as_its_container_would_and_a_copy_can_drop_all_of_it(api, webhook):
    pod = typed(share("1Gi") | {"cpu": "2", "memory": "1Gi"})
    own = [{"name": "LD_PRELOAD", "value": "mine.so"}, {"name": "NVIDIA_DISABLE_REQUIRE", "value": "1"}]
    pod["spec"]["containers"][0] |= {"env": own, "envFrom": [{"secretRef": {"name": "made-later"}}]}
    plain = copy.deepcopy(pod)
    plain["metadata"]["annotations"] = OFF

    stored, plain = submit(api, pod), submit(api, plain)

    (check,), (main,) = stored["spec"]["initContainers"], stored["spec"]["containers"]
    assert stored["status"]["qosClass"] == plain["status"]["qosClass"] == "Guaranteed"
    assert submit(api, typed(share("1Gi")))["status"]["qosClass"] == "BestEffort"
    assert own[0] in main["env"] and own[1] in check["env"]
    assert (check["image"], check["envFrom"]) == ("workload", [{"secretRef": {"name": "made-later", "optional": True}}])
    assert all("projected" in each for each in stored["spec"]["volumes"])
    duplicate = {"metadata": {"generateName": "copy-", "namespace": "default", "annotations": OFF}}
    assert submit(api, duplicate | {"spec": stored["spec"]})["spec"] == plain["spec"]


def test_a_pod_that_just_fits_its_quota_and_limit_range_still_does(api, webhook, cleanup):
    make_namespace(api, "tight")
    amounts = {"cpu": "2", "memory": "1Gi", "gpupack.io/memory": "2Gi"}
    ranges = [{"type": "Container", "min": amounts, "max": amounts | share("8Gi")}, {"type": "Pod", "max": amounts}]
    cleanup.enter_context(created(api, in_namespace("tight", "LimitRange", {"limits": ranges})))
    hard = {f"requests.{name}": amount for name, amount in amounts.items()}
    quota = cleanup.enter_context(created(api, in_namespace("tight", "ResourceQuota", {"hard": hard})))
    api.call("PATCH", f"{url_of(quota)}/status", {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}, MERGE)
    wait_until(lambda: "minimum" in refusal(api, typed(share("1Gi"), OFF, "tight")), "the LimitRange to apply")
    api.create(objects.managed_node("gpu"))

    written = bound(api, webhook, typed(amounts, namespace="tight"))

    assert "gpupack-check" not in written["gpupack.io/allocation"]
    wait_until(lambda: "exceeded quota" in refusal(api, typed(amounts, OFF, "tight")), "the quota to be full")


def test_the_config_map_is_written_once_and_mended_while_a_pod_needs_it(api, webhook):
    make_namespace(api, "busy")
    api.create(objects.managed_node("gpu"))
    for _ in range(5):
        bound(api, webhook, typed(share("1Gi"), namespace="busy"))
        files = api.call("GET", config_map("busy"))["binaryData"]
    assert len(webhook.logged("limiter delivered")) == 1
    for path in limiter_dir().glob("*-a??64"):
        assert base64.b64decode(files[path.name]) == path.read_bytes()

    def is_whole():
        return api.send("GET", config_map("busy")).json().get("binaryData") == files

    api.call("PATCH", config_map("busy"), {"binaryData": {"ld.so.preload": "b2xk"}}, MERGE)
    wait_until(is_whole, "the older content to be replaced")
    api.call("DELETE", config_map("busy"))
    wait_until(is_whole, "it to be made again")

    api.call("DELETE", "/api/v1/namespaces/busy/pods?gracePeriodSeconds=0")
    wait_until(lambda: not webhook.bookings(), "the pods to go")
    api.call("DELETE", config_map("busy"))
    with pytest.raises(TimeoutError):
        wait_until(is_whole, "it to be made for no pod", 1)


def test_a_pod_is_told_why_the_config_map_cannot_be_made_and_runs_once_it_can(api, webhook, start_scheduler):
    make_namespace(api, "no-maps")
    api.create(objects.managed_node("gpu"))
    start_scheduler(webhook)
    hard = {"configmaps": "0"}
    with created(api, in_namespace("no-maps", "ResourceQuota", {"hard": hard})) as quota:
        api.call("PATCH", f"{url_of(quota)}/status", {"status": {"hard": hard, "used": hard}}, MERGE)
        probe = "/api/v1/namespaces/no-maps/configmaps?dryRun=All", {"metadata": {"name": "a"}}
        wait_until(lambda: api.send("POST", *probe).status == 403, "the quota to apply")
        pod = submit(api, typed(share("1Gi"), namespace="no-maps"))
        (condition,) = wait_until(lambda: api.get(pod)["status"].get("conditions"), "the scheduler's word", 90)
        for part in (f"cannot write the ConfigMap {NAME}", "exceeded quota", 'gpupack.io/limiter: "off"'):
            assert part in condition["message"]
        other = api.wait_bound(submit(api, typed(share("1Gi"), OFF, "no-maps")), 30)
        assert [each["name"] for each in webhook.bookings()] == [name_of(other)]
    api.wait_bound(pod, 60)


def test_the_binding_names_the_nodes_architecture_if_there_are_files_for_it(api, start_replica, port, tmp_path):
    for architecture in ("amd64", "arm64", "s390x"):
        node = objects.managed_node(architecture)
        node["status"]["nodeInfo"] = {"architecture": architecture}
        api.create(node)
    for name in ("libgpupack-limit-amd64", "check-amd64", "libgpupack-limit-arm64", "check-arm64"):
        (tmp_path / name).write_bytes(b"\0")
    server = start_replica(at=port, files=tmp_path)
    for name in ("amd64", "arm64"):
        assert bound(api, server, typed(share("1Gi")), name)["internal.gpupack.io/architecture"] == name
    with pytest.raises(RuntimeError, match="no limiter for s390x nodes"):
        bound(api, server, typed(share("1Gi")), "s390x")
    assert len(server.bookings()) == 2
