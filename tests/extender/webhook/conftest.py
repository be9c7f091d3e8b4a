"""The chart's admission objects on a real API server, with gpupack under the chart's service account."""

import copy
from contextlib import ExitStack

import pytest

from tests.support.admission import (
    NAMESPACE,
    chart_objects,
    created,
    make_namespace,
)
from tests.support.gpupack import limiter_dir
from tests.support.kube_api import pods_path
from tests.support.objects import share
from tests.support.process import find_program, free_ports, wait_until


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


def one_of(chart, kind):
    (item,) = [each for each in chart if each["kind"] == kind]
    return copy.deepcopy(item)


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
    """start_replica(*options, at=0, files=None, **settings). The API server calls only the one with at=port."""
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", {"token": token})
    fixed = ["--kubeconfig", kubeconfig, "--lease", f"{NAMESPACE}/gpupack", "--webhook-name", "gpupack"]
    fixed += ["--webhook-secret", f"{NAMESPACE}/gpupack-webhook"]
    return lambda *options, at=0, files=None, **settings: start_gpupack(
        *fixed, "--webhook-listen", f"127.0.0.1:{at}", "--limiter-dir", files or limiter_dir(), *options, **settings
    )


@pytest.fixture
def webhook(start_replica, port):
    return start_replica(at=port)
