"""Which plain GPU pods the webhook sends to gpupack."""

import json

import pytest

from tests.extender.webhook.conftest import refusal, scheduler_of, sources, submit, typed, wiring
from tests.support import dra, objects
from tests.support.admission import (
    NAMESPACE,
    created,
)
from tests.support.dra import DRA, dra_object
from tests.support.fault_proxy import ALWAYS, FaultProxy, answer, answer_bytes, silent_watch
from tests.support.objects import ALLOCATION, share
from tests.support.process import wait_until

PLUGIN_GPU = {"nvidia.com/gpu": 1}
TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
ROUTING = "routing of plain GPU pods"
DRA_FOUND = "the cluster has NVIDIA's DRA driver"


def await_routing(api, server, scheduler, reason):
    """Waits until a plain pod goes to that scheduler, and the log's last word gives the reason."""

    def holds():
        chosen, logged = scheduler_of(api, typed(PLUGIN_GPU)), server.logged(ROUTING)
        return chosen == scheduler and logged and reason in logged[-1]["reason"]

    wait_until(holds, f"plain pods to go to {scheduler}, since {reason}")


def resource_slice(driver):
    return dra.resource_slice("gpu", [objects.card()], driver)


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
    assert (
        scheduler_of(api, typed(PLUGIN_GPU, {"gpupack.io/isolation": "hardware"}, resourceClaims=claims)) == "gpupack"
    )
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

    # The cluster is upgraded, and gets the driver.
    absent.lift()
    with created(api, resource_slice(dra.DRIVER)):
        await_routing(api, server, "default-scheduler", DRA_FOUND)


@pytest.mark.parametrize("kind", ["resourceslices", "resourceclaims"])
def test_nothing_is_placed_until_the_cards_of_dra_are_known(start_proxied, kind):
    server, (refused,) = start_proxied({f"/{kind}": answer(403)}, wait_ready=False)
    wait_until(lambda: server.logged("pods listed") and server.logged("nodes listed") and refused.hits > 1, "the rest")
    assert not server.is_ready()
    assert kind in server.logged("list failed")[0]["path"]
    refused.lift()
    wait_until(server.is_ready, "gpupack to be ready")


def test_a_beta_class_that_serves_the_plugins_resource_is_nvidias_driver(api, start_proxied):
    def serves(body):
        return answer_bytes(200, json.dumps(body).encode())

    classes = {"items": [dra_object("DeviceClass", "any", extendedResourceName="nvidia.com/gpu")]}
    group = {"preferredVersion": {"version": "v1beta1"}}
    empty = {"metadata": {"resourceVersion": "1"}, "items": []}
    beta = {"deviceclasses": serves(classes), "resource.*watch=": silent_watch, "resource": serves(empty)}
    server, _ = start_proxied({rf"{DRA}(\?|$)": serves(group)} | {f"{DRA}/v1beta1/{key}": beta[key] for key in beta})
    await_routing(api, server, "default-scheduler", DRA_FOUND)


def test_plain_pods_are_left_alone_while_dra_cannot_be_read(api, start_proxied):
    server, _ = start_proxied({"/deviceclasses": answer(403)})
    await_routing(api, server, "default-scheduler", "cannot tell")
    assert "/deviceclasses" in server.logged("cannot look for NVIDIA's DRA driver")[0]["error"]


def test_plain_pods_are_left_alone_until_the_nodes_are_read(api, start_proxied):
    server, (no_nodes,) = start_proxied({"/api/v1/nodes": answer(503)}, wait_ready=False)
    wait_until(lambda: not refusal(api, typed(share("1Gi"))) and server.logged("webhook certificate made"), "an answer")
    assert scheduler_of(api, typed(PLUGIN_GPU)) == "default-scheduler"
    no_nodes.lift()
    await_routing(api, server, "gpupack", "every GPU")
