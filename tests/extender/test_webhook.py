"""The webhook and the chart's admission objects, through a real API server and under the chart's service account."""

import base64
import copy
import json
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support import objects
from tests.support.admission import (
    CONFIGURATIONS,
    NAMESPACE,
    chart_objects,
    created,
    make_namespace,
    sidecar_injector,
    url_of,
)
from tests.support.client import Client, HttpError
from tests.support.fault_proxy import ALWAYS, FaultProxy, answer, answer_bytes
from tests.support.gpupack import gpupack_binary
from tests.support.kube_api import KubeApi, pods_path
from tests.support.objects import ALLOCATION, share
from tests.support.process import find_program, free_ports, wait_until

CONFIGURATION = f"{CONFIGURATIONS}/gpupack"
SECRET = f"/api/v1/namespaces/{NAMESPACE}/secrets/gpupack-webhook"
MERGE = {"Content-Type": "application/merge-patch+json"}
PLUGIN_GPU = {"nvidia.com/gpu": 1}
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
VOID = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
ROUTING = "routing of plain GPU pods"
DRA = "/apis/resource.k8s.io"
DRA_FOUND = "the cluster has NVIDIA's DRA driver"


def typed(limits=None, annotations=None, namespace="default", labels=None, **spec):
    """A pod as a user writes it: no scheduler, no variables and, as from a Deployment, no name."""
    metadata = {"generateName": "new-", "namespace": namespace, "annotations": annotations, "labels": labels}
    main = {"name": "main", "image": "workload", "resources": {"limits": limits}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [main], **spec}}


def submit(api, pod, query=""):
    return api.call("POST", pods_path(pod["metadata"]["namespace"]) + query, pod)


def refusal(api, pod):
    """Why a dry run fails, or ''."""
    reply = api.send("POST", pods_path(pod["metadata"]["namespace"]) + "?dryRun=All", pod)
    return reply.json()["message"] if reply.status >= 300 else ""


def scheduler_of(api, pod):
    return submit(api, pod, "?dryRun=All")["spec"]["schedulerName"]


def await_routing(api, server, scheduler, reason):
    """Waits until a plain pod goes to that scheduler, and the log's last word gives the reason."""

    def holds():
        chosen, logged = scheduler_of(api, typed(PLUGIN_GPU)), server.logged(ROUTING)
        return chosen == scheduler and logged and reason in logged[-1]["reason"]

    wait_until(holds, f"plain pods to go to {scheduler}, since {reason}")


def dra_object(kind, name, **spec):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def resource_slice(driver):
    pool = {"name": "pool", "generation": 1, "resourceSliceCount": 1}
    return dra_object("ResourceSlice", f"slice.{driver}", driver=driver, nodeName="gpu", pool=pool)


def sources(container):
    return [(each["name"], each["valueFrom"]["fieldRef"]["fieldPath"]) for each in container["env"][:3]]


def wiring(name):
    return [
        ("NVIDIA_VISIBLE_DEVICES", f"metadata.annotations['devices.gpupack.io/{name}']"),
        ("GPUPACK_MEMORY_MIB", f"metadata.annotations['memory-mib.gpupack.io/{name}']"),
        ("GPUPACK_MEMORY_FRACTION", f"metadata.annotations['memory-fraction.gpupack.io/{name}']"),
    ]


def runtime_class(name, **more):
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    return {**head, "metadata": {"name": name}, "handler": name, **more}


def bundles(api):
    webhooks = api.call("GET", CONFIGURATION)["webhooks"]
    return {base64.b64decode(each["clientConfig"].get("caBundle", "")).decode() for each in webhooks}


def is_trusted(server, authorities, host="127.0.0.1"):
    """Whether a new connection accepts the replica's certificate."""
    port = int(server.logged("listening for admission")[0]["address"].rpartition(":")[2])
    tls = ssl.create_default_context(cadata=authorities)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in Go, key identifiers are optional
    try:
        with socket.create_connection(("127.0.0.1", port)) as plain, tls.wrap_socket(plain, server_hostname=host):
            return True
    except ssl.SSLError:
        return False


@pytest.fixture(scope="module")
def chart(control_plane):
    """The chart's objects, of which the account and its rights stay for the whole module."""
    if not find_program("helm"):
        pytest.skip("needs helm")
    items, api = chart_objects(), control_plane.api
    make_namespace(api, NAMESPACE)
    make_namespace(api, "opted-in", {"gpupack.io/enabled": "true"})
    make_namespace(api, "opted-out", {"gpupack.io/enabled": "false"})
    with ExitStack() as stack:
        stack.enter_context(created(api, runtime_class("nvidia")))
        for item in items:
            if item["kind"] == "ServiceAccount" or "Role" in item["kind"]:
                stack.enter_context(created(api, item))
        yield items


@pytest.fixture(scope="module")
def token(control_plane, chart):
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/gpupack/token"
    return control_plane.api.call("POST", path, {"spec": {}})["status"]["token"]


def one_of(chart, kind):
    (item,) = [each for each in chart if each["kind"] == kind]
    return copy.deepcopy(item)


@pytest.fixture
def port(api, chart):
    """Installs the webhook's Secret and configuration, pointed at this port."""
    (number,) = free_ports(1)
    configuration = one_of(chart, "MutatingWebhookConfiguration")
    for webhook in configuration["webhooks"]:
        webhook["clientConfig"] = {"url": f"https://127.0.0.1:{number}{webhook['clientConfig']['service']['path']}"}
    with created(api, one_of(chart, "Secret")), created(api, configuration):
        yield number
    api.send("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/gpupack")
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "the webhook to be forgotten")


@pytest.fixture
def start_replica(control_plane, token, port, tmp_path, start_gpupack):
    """start_replica(*options, at=0, **settings). The API server calls only the one with at=port."""
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", {"token": token})
    fixed = ["--kubeconfig", kubeconfig, "--lease", f"{NAMESPACE}/gpupack", "--webhook-name", "gpupack"]
    fixed += ["--webhook-secret", f"{NAMESPACE}/gpupack-webhook"]
    return lambda *options, at=0, **settings: start_gpupack(
        *fixed, "--webhook-listen", f"127.0.0.1:{at}", *options, **settings
    )


@pytest.fixture
def webhook(start_replica, port):
    return start_replica(at=port)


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
    assert (sources(main), main["env"][3:]) == (wiring("main"), [own])
    assert spec["initContainers"][0]["env"] == VOID
    assert bound["metadata"]["annotations"]["devices.gpupack.io/main"] == f"runtime.nvidia.com/gpu={card['uuid']}"
    assert not [key for key in bound["metadata"]["annotations"] if "cdi" in key]


def test_bad_requests_are_refused_with_the_fix(api, webhook):
    cases = {
        "did you mean 8000Mi?": typed(share(8000)),
        "lower it or raise gpupack.io/gpus": typed(share(compute=150)),
        "keep one kind": typed({**share("1Gi"), **PLUGIN_GPU}),
        "unknown resource; use gpupack.io/memory": typed({"gpupack.io/cores": 1}),
        'remove it, or set it to "gpupack"': typed(share("1Gi"), schedulerName="volcano"),
        "choose the node with a nodeSelector": typed(share("1Gi"), nodeName="gpu"),
        '"<b>\\"é" is not pack or spread': typed(PLUGIN_GPU, {"gpupack.io/policy": '<b>\\"é'}, nodeName="gpu"),
    }
    for fix, pod in cases.items():
        assert fix in refusal(api, pod)


def test_every_kind_of_plugin_pod_is_routed(api, webhook):
    await_routing(api, webhook, "gpupack", "every GPU")
    pods = [typed({f"nvidia.com/{name}": 1}) for name in ("gpu", "gpu.shared", "mig-1g.10gb")]
    pods += [typed(initContainers=[objects.container("warm", PLUGIN_GPU)]), typed(PLUGIN_GPU, namespace="opted-in")]
    for pod in pods:
        spec = submit(api, pod)["spec"]
        assert spec["schedulerName"] == "gpupack" and TOLERATION in spec["tolerations"]
        assert "runtimeClassName" not in spec and "env" not in spec["containers"][0]


def test_a_plain_pod_that_is_not_routed_is_neither_changed_nor_refused(api, webhook):
    await_routing(api, webhook, "gpupack", "every GPU")
    label = {"internal.gpupack.io/holder": "true"}  # which a routed pod loses
    unreadable = {f"nvidia.com/mig-{size}g.10gb": 1 for size in range(1, 20)}
    assert "kinds of plugin device" in refusal(api, typed(unreadable, namespace="opted-in"))
    for pod in (
        typed(PLUGIN_GPU, labels=label, schedulerName="volcano"),
        typed(PLUGIN_GPU, labels=label, nodeName="gpu"),
        typed(PLUGIN_GPU, labels=label, resourceClaims=[{"name": "nic", "resourceClaimName": "nic"}]),
        typed(PLUGIN_GPU, labels=label, namespace="opted-out"),
        typed({"nvidia.com/gpu": 0}, labels=label),
        typed({"nvidia.com/hostdev": 1}, labels=label),
        typed(unreadable, labels=label),
    ):
        stored = submit(api, pod)
        assert stored["spec"]["schedulerName"] == pod["spec"].get("schedulerName", "default-scheduler")
        assert stored["metadata"]["labels"] == label and TOLERATION not in stored["spec"]["tolerations"]


def test_asking_for_gpupack_beats_the_namespace_but_not_another_way_to_a_node(api, webhook):
    asks = {"gpupack.io/policy": "spread"}
    assert scheduler_of(api, typed(PLUGIN_GPU, asks, "opted-out")) == "gpupack"
    fraction = submit(api, typed(share("1Gi"), namespace="opted-out"))["spec"]
    assert (fraction["schedulerName"], sources(fraction["containers"][0])) == ("gpupack", wiring("main"))
    claims = [{"name": "nic", "resourceClaimName": "nic"}]
    for pod in (
        typed(namespace="opted-in"),
        typed(PLUGIN_GPU, asks, nodeName="gpu"),
        typed(PLUGIN_GPU, asks, "opted-in", resourceClaims=claims),
    ):
        assert scheduler_of(api, pod) == "default-scheduler"
    foreign = submit(api, typed(PLUGIN_GPU, {**asks, ALLOCATION: "{}"}, schedulerName="volcano"))
    assert (foreign["spec"]["schedulerName"], foreign["metadata"]["annotations"]) == ("volcano", asks)


def test_plain_pods_are_opt_in_while_a_node_has_hamis_plugin(api, webhook):
    node = api.create(objects.plugin_node("gpu"))
    await_routing(api, webhook, "gpupack", "every GPU")
    api.patch(node, {"metadata": {"annotations": {"hami.io/node-nvidia-register": "GPU-a,10,16384,100"}}})
    await_routing(api, webhook, "default-scheduler", "HAMi")
    assert TOLERATION not in submit(api, typed(PLUGIN_GPU))["spec"]["tolerations"]
    asking = typed(PLUGIN_GPU, {"gpupack.io/policy": "pack"}), typed(PLUGIN_GPU, namespace="opted-in")
    assert [scheduler_of(api, pod) for pod in (*asking, typed(share("1Gi")))] == ["gpupack"] * 3

    api.patch(node, {"metadata": {"annotations": {"hami.io/node-nvidia-register": None}}})
    await_routing(api, webhook, "gpupack", "every GPU")
    assert [each["scheduler"] for each in webhook.logged(ROUTING)] == ["gpupack", "default", "gpupack"]


def test_plain_pods_are_opt_in_while_nvidias_dra_driver_is_there(api, start_replica, port, cleanup):
    cleanup.enter_context(created(api, dra_object("DeviceClass", "compute-domain-daemon.nvidia.com")))
    cleanup.enter_context(created(api, resource_slice("compute-domain.nvidia.com")))
    with created(api, dra_object("DeviceClass", "gpu.nvidia.com")):
        server = start_replica(at=port)
        await_routing(api, server, "default-scheduler", DRA_FOUND)
    await_routing(api, server, "gpupack", "every GPU")
    cleanup.enter_context(created(api, resource_slice("gpu.nvidia.com")))
    await_routing(api, server, "default-scheduler", DRA_FOUND)
    assert [each["scheduler"] for each in server.logged(ROUTING)] == ["default", "gpupack", "default"]


@pytest.fixture
def start_proxied(control_plane, port, tmp_path, start_gpupack, cleanup):
    """start_proxied(faults) runs a replica whose GETs meet the fault of the pattern that they match."""

    def start(faults, **settings):
        proxy = cleanup.enter_context(FaultProxy(control_plane))
        rules = [proxy.inject("GET", pattern, fault, ALWAYS) for pattern, fault in faults.items()]
        options = ["--kubeconfig", proxy.write_kubeconfig(tmp_path / "proxied"), "--webhook-name", "gpupack"]
        options += ["--webhook-secret", f"{NAMESPACE}/gpupack-webhook", "--webhook-listen", f"127.0.0.1:{port}"]
        return start_gpupack(*options, **settings), rules

    return start


def test_a_cluster_without_the_dra_api_has_no_dra_driver(api, start_proxied):
    server, (absent,) = start_proxied({DRA: answer_bytes(404, b"404 page not found\n")})
    await_routing(api, server, "gpupack", "every GPU")
    assert absent.hits


def test_a_beta_class_that_serves_the_plugins_resource_is_nvidias_driver(api, start_proxied):
    def serves(body):
        return answer_bytes(200, json.dumps(body).encode())

    classes = {"items": [dra_object("DeviceClass", "any", extendedResourceName="nvidia.com/gpu")]}
    group = {"preferredVersion": {"version": "v1beta1"}}
    server, _ = start_proxied({rf"{DRA}(\?|$)": serves(group), f"{DRA}/v1beta1/deviceclasses": serves(classes)})
    await_routing(api, server, "default-scheduler", DRA_FOUND)


def test_plain_pods_are_left_alone_while_dra_cannot_be_read(api, start_proxied):
    server, _ = start_proxied({"/resourceslices": answer(403)})
    await_routing(api, server, "default-scheduler", "cannot tell")
    assert "/resourceslices" in server.logged("cannot look for NVIDIA's DRA driver")[0]["error"]


def test_plain_pods_are_left_alone_until_the_nodes_are_read(api, start_proxied):
    server, (no_nodes,) = start_proxied({"/api/v1/nodes": answer(503)}, wait_ready=False)
    wait_until(lambda: not refusal(api, typed(share("1Gi"))) and server.logged("webhook certificate made"), "an answer")
    assert scheduler_of(api, typed(PLUGIN_GPU)) == "default-scheduler"
    no_nodes.lift()
    await_routing(api, server, "gpupack", "every GPU")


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

    assert duplicate["metadata"]["annotations"] == {"note": "kept"}
    assert duplicate["spec"] == pod["spec"] and "runtimeClassName" not in pod["spec"]
    assert server.schedule(duplicate, list(cards)) == "second"
    written = api.get(duplicate)["metadata"]["annotations"]
    assert written["nvidia.cdi.k8s.io/container.main"] == f"nvidia.com/gpu={cards['second']['uuid']}"


def test_a_sidecar_injected_later_sees_no_gpu(api, control_plane, webhook):
    def injected():
        spec = submit(api, typed(share("1Gi"), labels={"inject": "yes"}), "?dryRun=All")["spec"]
        return len(spec["containers"]) == 2 and spec

    with sidecar_injector(control_plane):
        spec = wait_until(injected, "the injector to be called")
    proxy, main = spec["containers"]
    assert (proxy["env"], sources(main), len(main["env"])) == (VOID, wiring("main"), 3)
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

    assert resources["limits"] == resources["requests"] == share(compute="200", gpus="2")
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


def test_replicas_that_start_together_are_all_trusted(api, start_replica):
    with ThreadPoolExecutor(3) as pool:
        replicas = list(pool.map(lambda _: start_replica(), range(3)))
    (bundle,) = bundles(api)
    assert bundle.count("BEGIN CERTIFICATE") == 1
    assert all(is_trusted(each, bundle) for each in replicas)


def test_a_wiped_bundle_and_secret_heal_with_the_same_authority(api, webhook):
    before, data = bundles(api), api.call("GET", SECRET)["data"]
    configuration = api.call("GET", CONFIGURATION)
    for each in configuration["webhooks"]:
        del each["clientConfig"]["caBundle"]
    api.call("PATCH", SECRET, {"data": None}, MERGE)
    api.call("PUT", CONFIGURATION, configuration)

    wait_until(lambda: bundles(api) == before and api.call("GET", SECRET).get("data") == data, "both to heal")
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "pods to be admitted")


def test_the_certificate_follows_the_client_config(api, chart, webhook):
    (bundle,) = bundles(api)
    webhooks = one_of(chart, "MutatingWebhookConfiguration")["webhooks"]
    host = "{name}.{namespace}.svc".format(**webhooks[0]["clientConfig"]["service"])
    assert not is_trusted(webhook, bundle, host)
    api.call("PATCH", CONFIGURATION, {"webhooks": webhooks}, MERGE)
    wait_until(lambda: is_trusted(webhook, bundle, host), "a certificate for the Service")
    assert not is_trusted(webhook, bundle)


def store_ageing_authority(api, directory, left_s):
    """`openssl req` counts in days, so `openssl ca` signs it."""
    (directory / "index").touch()
    settings = "database=index\nserial=serial\nnew_certs_dir=.\ndefault_md=sha256\npolicy=names\nx509_extensions=use"
    (directory / "ca.cnf").write_text(
        f"[own]\n{settings}\n[names]\ncommonName=supplied\n[use]\nbasicConstraints=critical,CA:TRUE\n"
    )
    end = time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + left_s))
    for words in (
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=old -keyout ca.key -out ca.csr",
        "ca -batch -notext -config ca.cnf -name own -rand_serial -selfsign -keyfile ca.key -in ca.csr -out ca.crt"
        f" -enddate {end}",
    ):
        subprocess.run(["openssl", *words.split()], cwd=directory, check=True, capture_output=True)
    texts = {name: (directory / name).read_text() for name in ("ca.crt", "ca.key")}
    api.call("PATCH", SECRET, {"stringData": texts}, MERGE)
    return texts["ca.crt"]


def test_renewal_leaves_no_moment_of_distrust(api, start_replica, port, tmp_path):
    old = store_ageing_authority(api, tmp_path, left_s=40)
    replicas = [start_replica(at=port), start_replica()]
    assert all(is_trusted(each, old) for each in replicas)
    new = base64.b64decode(api.call("GET", SECRET)["data"]["ca.crt"]).decode()
    assert new != old

    def all_moved():
        (bundle,) = bundles(api)
        assert all(is_trusted(each, bundle) for each in replicas)
        assert not refusal(api, typed(share("1Gi")))
        return all(is_trusted(each, new) for each in replicas)

    wait_until(all_moved, "both replicas to use the new authority", 60)


def test_an_expired_authority_is_replaced_at_once(api, start_replica, port, tmp_path):
    store_ageing_authority(api, tmp_path, left_s=-60)
    start_replica(at=port)
    assert submit(api, typed(share("1Gi")))["spec"]["schedulerName"] == "gpupack"


def test_an_unusable_secret_is_kept_and_holds_back_readiness(api, control_plane, start_replica):
    junk = api.call("PATCH", SECRET, {"stringData": {"ca.crt": "junk"}}, MERGE)["data"]
    server = start_replica(wait_ready=False)
    complaints = wait_until(lambda: server.logged("cannot keep the webhook trusted"), "a complaint")
    assert "Secret gpupack/gpupack-webhook: ca.crt and ca.key are unusable" in complaints[0]["error"]
    wait_until(lambda: b"does not trust the webhook" in server.http.send("GET", "/readyz").body, "the reason")
    assert not is_trusted(server, control_plane.ca_file.read_text()), "a handshake must fail, and not crash it"
    assert api.call("GET", SECRET)["data"] == junk

    api.call("PATCH", SECRET, {"data": None}, MERGE)
    wait_until(server.is_ready, "gpupack to be ready")


def test_the_listener_serves_nothing_but_admission_and_health(api, webhook, port):
    tls = ssl.create_default_context(cadata=bundles(api).pop())
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    client = Client(port, tls)
    calls = [("GET", "/healthz"), ("GET", "/state"), ("POST", "/bind"), ("GET", "/mutate"), ("POST", "/mutate")]
    calls += [("GET", "/mutate-plain"), ("POST", "/mutate-plain")]
    assert [client.send(method, path).status for method, path in calls] == [200, 404, 404, 405, 400, 405, 400]
    client.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--webhook-listen=127.0.0.1:0", "give all of --webhook-listen"),
        ("--webhook-listen=127.0.0.1:0 --webhook-name=a --webhook-secret=b", "must be NAMESPACE/NAME"),
        ("--tolerations=a,,b", "--tolerations must be taint keys"),
        ("--scheduler-name=", "--scheduler-name must be"),
        ("--runtime-class=A", "--runtime-class must be"),
        ("--cdi-annotations --device-prefix=", "needs a CDI kind"),
    ],
)
def test_bad_options_are_named(options, message):
    result = subprocess.run([gpupack_binary(), "serve", *options.split()], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and message in result.stderr
