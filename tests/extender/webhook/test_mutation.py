"""What the webhook and the admission policy do to a pod."""

import pytest

from tests.extender.webhook.conftest import one_of, refusal, runtime_class, scheduler_of, sources, submit, typed, wiring
from tests.support import objects
from tests.support.admission import (
    NAMESPACE,
    created,
    make_namespace,
    sidecar_injector,
    url_of,
)
from tests.support.client import HttpError
from tests.support.kube_api import KubeApi, path_of
from tests.support.objects import ALLOCATION, share
from tests.support.process import wait_until

MERGE = {"Content-Type": "application/merge-patch+json"}
PLUGIN_GPU = {"nvidia.com/gpu": 1}
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
VOID = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]


def test_a_pod_that_only_adds_a_limit_is_wired_and_bound(api, webhook, start_scheduler):
    card = objects.card()
    node = objects.managed_node("gpu", [card])
    node["spec"]["taints"] = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    api.create(node)
    start_scheduler(webhook)
    pod = typed(share("8Gi"), initContainers=[{"name": "fetch", "image": "tool"}])
    own = {"name": "FLAG", "value": "--share=$(GPUPACK_MEMORY_FRACTION)"}
    pod["spec"]["containers"][0]["env"] = [own, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]

    bound = api.wait_bound(submit(api, pod), 90)

    spec, main = bound["spec"], bound["spec"]["containers"][0]
    assert (spec["schedulerName"], spec["runtimeClassName"]) == ("gpupack", "nvidia")
    assert (sources(main), main["env"][3:-1]) == (wiring("main"), [own])
    assert spec["initContainers"][1]["env"] == VOID
    assert bound["metadata"]["annotations"]["devices.gpupack.io/main"] == f"runtime.nvidia.com/gpu={card['uuid']}"
    assert not [key for key in bound["metadata"]["annotations"] if "cdi" in key]


def test_bad_requests_are_refused_with_the_fix(api, webhook):
    cases = {
        "did you mean 8000Mi?": typed(share(8000)),
        "lower it or raise gpupack.io/gpus": typed(share(compute=150)),
        '"false" is not "on" or "off"': typed(share("1Gi"), {"gpupack.io/limiter": "false"}),
        "keep one kind": typed({**share("1Gi"), **PLUGIN_GPU}),
        "unknown resource; use gpupack.io/memory": typed({"gpupack.io/cores": 1}),
        'remove it, or set it to "gpupack"': typed(share("1Gi"), schedulerName="volcano"),
        "choose the node with a nodeSelector": typed(share("1Gi"), nodeName="gpu"),
        '"<b>\\"é" is not pack or spread': typed(PLUGIN_GPU, {"gpupack.io/policy": '<b>\\"é'}, nodeName="gpu"),
    }
    for fix, pod in cases.items():
        assert fix in refusal(api, pod)


def test_the_holder_label_counts_only_in_gpupacks_namespace(api, webhook):
    label, note = {"internal.gpupack.io/holder": "true"}, {"gpupack.io/policy": "pack"}
    assert submit(api, typed(PLUGIN_GPU, note, NAMESPACE, label))["metadata"]["labels"] == label
    assert "labels" not in submit(api, typed(PLUGIN_GPU, note, "default", label))["metadata"]


def test_a_copy_of_a_running_pod_gets_a_card_of_its_own(api, start_replica, port):
    cards = {name: objects.card() for name in ("first", "second")}
    api.create_all(objects.managed_node(name, [card]) for name, card in cards.items())
    server = start_replica("--cdi-annotations", "--device-prefix=nvidia.com/gpu=", "--runtime-class=", at=port)
    pod = submit(api, typed(share("12Gi"), {"note": "kept"}))
    assert server.schedule(pod, ["first"]) == "first"
    running = api.get(pod)
    running["metadata"]["name"] = "copy"

    duplicate = api.create(running)

    assert duplicate["metadata"]["annotations"] == {"note": "kept", "gpupack.io/limiter": "on"}
    assert duplicate["spec"] == pod["spec"] and "runtimeClassName" not in pod["spec"]
    assert server.schedule(duplicate, list(cards)) == "second"
    written = api.get(duplicate)["metadata"]["annotations"]
    for name in ("main", "gpupack-check"):
        assert written[f"nvidia.cdi.k8s.io/container.{name}"] == f"nvidia.com/gpu={cards['second']['uuid']}"


def test_a_sidecar_injected_later_sees_no_gpu(api, control_plane, webhook):
    def injected():
        spec = submit(api, typed(share("1Gi"), labels={"inject": "yes"}), "?dryRun=All")["spec"]
        return len(spec["containers"]) == 2 and spec

    with sidecar_injector(control_plane):
        spec = wait_until(injected, "the injector to be called")
    proxy, main = spec["containers"]
    assert (proxy["env"], sources(main), len(main["env"])) == (VOID, wiring("main"), 4)
    assert spec["tolerations"].count(TOLERATION) == 1


def test_the_settings_apply_and_the_runtime_class_brings_its_overhead(api, start_replica, port, cleanup):
    more = {"overhead": {"podFixed": {"cpu": "250m"}}, "scheduling": {"nodeSelector": {"runtime": "heavy"}}}
    cleanup.enter_context(created(api, runtime_class("heavy", **more)))
    start_replica("--runtime-class=heavy", "--scheduler-name=packer", "--tolerations=a.io/b,c", at=port)

    spec = submit(api, typed(share("1Gi")))["spec"]
    assert (spec["schedulerName"], spec["runtimeClassName"]) == ("packer", "heavy")
    assert (spec["overhead"], spec["nodeSelector"]) == ({"cpu": "250m"}, {"runtime": "heavy"})
    assert [each["key"] for each in spec["tolerations"] if each["effect"] == "NoSchedule"] == ["a.io/b", "c"]
    own = submit(api, typed(share("1Gi"), runtimeClassName="nvidia"))["spec"]
    assert own["runtimeClassName"] == "nvidia" and "overhead" not in own


def test_whole_cards_count_against_a_compute_quota(api, webhook, cleanup):
    make_namespace(api, "capped")
    key = "requests.gpupack.io/compute"
    metadata = {"name": "gpus", "namespace": "capped"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {key: "250"}}}
    cleanup.enter_context(created(api, quota))
    api.call("PATCH", f"{url_of(quota)}/status", {"status": {"hard": {key: "250"}, "used": {key: "0"}}}, MERGE)
    wait_until(lambda: "exceeded quota" in refusal(api, typed(share(gpus=3), namespace="capped")), "the quota")

    resources = submit(api, typed(share(gpus=2), namespace="capped"))["spec"]["containers"][0]["resources"]

    assert (
        resources["limits"] == resources["requests"] == share(compute="200", gpus="2") | {"nvidia.com/gpu.gpupack": "0"}
    )
    wait_until(lambda: "exceeded quota" in refusal(api, typed(share(gpus=1), namespace="capped")), "its use")


def test_while_gpupack_is_down_only_pods_with_its_resources_are_refused(api, start_replica, port):
    start_replica(at=port).stop()

    in_init = typed(initContainers=[objects.container("warm", share("1Gi"))])
    for pod in (typed(share("1Gi")), typed(share(gpus=1), nodeName="gpu"), in_init):
        with pytest.raises(HttpError, match="failed calling webhook"):
            submit(api, pod)
    assert api.pods() == []
    for pod in (typed(), typed(namespace="opted-in"), typed(PLUGIN_GPU), typed(PLUGIN_GPU, namespace="opted-in")):
        assert submit(api, pod)["spec"]["schedulerName"] == "default-scheduler"

    start_replica(at=port)
    assert sources(submit(api, typed(share("1Gi")))["spec"]["containers"][0]) == wiring("main")


def test_only_gpupack_edits_its_annotations_and_other_updates_need_no_gpupack(
    api, control_plane, chart, token, webhook, cleanup
):
    guards = [each for each in chart if each["metadata"]["name"] == "gpupack-annotations"]
    for kind in ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"):
        cleanup.enter_context(created(api, one_of(guards, kind)))
    api.create(objects.managed_node("gpu"))
    pod = submit(api, typed(share("1Gi")))

    def edit(client, key, value, suffix=""):
        return client.send("PATCH", url_of(pod) + suffix, {"metadata": {"annotations": {key: value}}}, MERGE).status

    wait_until(lambda: edit(api, ALLOCATION, "{}", "?dryRun=All") == 403, "the policy to apply")
    assert wait_until(lambda: webhook.schedule(pod, ["gpu"]), "the pod to be bound") == "gpu"
    webhook.stop()

    gpupack = KubeApi(control_plane.port, control_plane.tls, {"Authorization": f"Bearer {token}"})
    cleanup.callback(gpupack.close)
    for suffix in ("", "/status"):
        for prefix in ("devices", "memory-mib", "memory-fraction", "internal"):
            key = f"{prefix}.gpupack.io/main"
            assert edit(gpupack, key, f"ours{suffix}", suffix) == 200
            assert [edit(api, key, value, suffix) for value in ("theirs", None)] == [403, 403]
        assert edit(api, ALLOCATION, None, suffix) == 403
        assert edit(api, "note", f"any{suffix}", suffix) == 200
    assert api.patch(pod, {"status": {"phase": "Running"}}, "status")["status"]["phase"] == "Running"


def variable_of(container):
    return next((each.get("value", "ours") for each in container.get("env", []) if "VISIBLE" in each["name"]), None)


def test_a_container_that_asks_for_no_gpu_sees_none(api, webhook):
    wants_all = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    main = typed(PLUGIN_GPU)["spec"]["containers"][0]
    cases = [
        (typed(share(0)), ["void"]),
        (typed(namespace="opted-in"), ["void"]),
        (typed(namespace="opted-in", containers=[{"name": "c", "image": "c", "env": wants_all}]), ["void"]),
        (typed(namespace="opted-in", containers=[main, {"name": "c", "image": "c"}]), [None, "void"]),
        (typed({"nvidia.com/gpu-20gb": 1}, namespace="opted-in"), [None]),
        (typed(), [None]),
    ]
    wait_until(lambda: scheduler_of(api, typed(PLUGIN_GPU)) == "gpupack", "the webhook to answer")
    assert [list(map(variable_of, submit(api, pod)["spec"]["containers"])) for pod, _ in cases] == [x for _, x in cases]


def test_debug_containers_in_our_pods_see_no_gpu(api, webhook):
    wait_until(lambda: scheduler_of(api, typed(PLUGIN_GPU)) == "gpupack", "the webhook to answer")
    cases = [
        (typed(share("1Gi")), "void"),
        (typed(PLUGIN_GPU), "void"),
        (typed(namespace="opted-in"), "void"),
        (typed(), None),
    ]
    for pod, expected in cases:
        stored = submit(api, pod)
        for name in ("first", "second"):
            debuggers = [*stored["spec"].get("ephemeralContainers", []), {"name": name, "image": "cuda"}]
            stored = api.patch(stored, {"spec": {"ephemeralContainers": debuggers}}, "ephemeralcontainers")
        assert list(map(variable_of, stored["spec"]["ephemeralContainers"])) == [expected] * 2


def test_only_a_holder_is_kept_from_eviction_and_also_while_gpupack_is_down(api, webhook):
    def evict(item):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": item["metadata"]["name"]}}
        return api.send("POST", f"{path_of(item)}/eviction?dryRun=All", body).status

    names = [(NAMESPACE, "gpupack-holder-1"), (NAMESPACE, "other"), ("default", "gpupack-holder-1")]
    pods = [api.create(objects.in_namespace(space, objects.pod(name, nodeName="a"))) for space, name in names]
    wait_until(lambda: list(map(evict, pods)) == [429, 201, 201], "the holder alone to be kept")
    # A drain goes on asking until it hears that the pod has gone.
    ended = api.create(objects.in_namespace(NAMESPACE, objects.pod("gpupack-holder-2", nodeName="a")))
    api.delete(ended, 60)
    assert evict(ended) == 201
    api.delete(ended)
    assert evict(ended) == 404
    webhook.stop()
    assert list(map(evict, pods)) == [500, 201, 201]
