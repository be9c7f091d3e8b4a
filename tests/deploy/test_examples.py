"""The pods of deploy/examples, on a real API server and kube-scheduler that hold the example cluster."""

import yaml

from tests.support.audit import audit
from tests.support.kube_api import pods_path
from tests.support.objects import container
from tests.support.process import ROOT

EXAMPLES = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "deploy/examples").glob("*.yaml")}
PODS = {name: item for name, item in EXAMPLES.items() if item["kind"] == "Pod"}
RIGHT_NODES = {
    "whole": {"h100-whole"},
    "mig": {"h100-mig-mixed"},
    "time-slicing": {"t4-time-sliced"},
    "mps": {"a100-mps"},
    "fractional": {"t4-managed", "h100-managed"},
    "vllm": {"h100-managed"},
}


def admitted(item):
    """The pod with the two things from the webhook that scheduling needs."""
    (main,) = item["spec"]["containers"]
    wired = container(main["name"], main["resources"]["limits"]) | main
    spec = item["spec"] | {"schedulerName": "gpupack", "containers": [wired]}
    return item | {"metadata": item["metadata"] | {"namespace": "default"}, "spec": spec}


def test_the_api_server_accepts_each_example_as_written(api):
    for name, item in PODS.items():
        reply = api.send("POST", f"{pods_path()}?dryRun=All&fieldValidation=Strict", item)
        assert reply.status == 201, f"{name}: {reply.body}"


def test_each_example_reaches_gpupack_with_no_namespace_label():
    for name, item in PODS.items():
        keys = [*item["metadata"].get("annotations", {}), *item["spec"]["containers"][0]["resources"]["limits"]]
        assert any(key.startswith("gpupack.io/") for key in keys), name


def test_each_example_lands_on_its_kind_of_node(api, connect, start_scheduler):
    assert PODS.keys() == RIGHT_NODES.keys()
    api.create_all(EXAMPLES["cluster"]["items"])
    start_scheduler(connect())

    placed = {name: api.wait_bound(api.create(admitted(item))) for name, item in PODS.items()}

    for name, item in placed.items():
        assert item["spec"]["nodeName"] in RIGHT_NODES[name], name
    assert audit(api.nodes(), api.pods()) == []
    # 24576 MiB of the H100's 81559, or of its 40320 MiB slice.
    fraction = float(placed["vllm"]["metadata"]["annotations"]["memory-fraction.gpupack.io/main"])
    assert any(0 <= 24576 / total_mib - fraction < 0.01 for total_mib in (81559, 40320))
