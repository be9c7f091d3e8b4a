"""Nodes as real clusters have them, whose labels and resources disagree or come from other schedulers."""

import json

import pytest
import yaml

from tests.support.commands import run
from tests.support.lending import lending_node
from tests.support.objects import EXAMPLE_NODES, INVENTORY, card, managed_node, mig_card, name_of, pod, share
from tests.support.objects import node as plain_node

GPU = "nvidia.com/gpu"
HAMI = "hami.io/node-nvidia-register"
HARDWARE = {"gpupack.io/isolation": "hardware"}
GKE_WITH_NVIDIAS_PLUGIN = {
    "cloud.google.com/gke-accelerator": "nvidia-l4",
    "gke-no-default-nvidia-gpu-device-plugin": "true",
}
ANOTHER_SCHEDULER = "Another scheduler's device plugin"


def odd(stem):
    return yaml.safe_load((EXAMPLE_NODES / f"odd/{stem}.yaml").read_text())


def changed(node, labels=None, resources=None, annotations=None):
    node["metadata"].setdefault("labels", {}).update(labels or {})
    node["metadata"].setdefault("annotations", {}).update(annotations or {})
    for each in ("capacity", "allocatable"):
        node["status"][each].update(resources or {})
    return node


def admitted(serve, node, limits, annotations=None):
    gpupack = serve([node])
    pods = (pod(f"p{number}", limits, annotations) for number in range(100))
    return next(count for count, each in enumerate(pods) if not gpupack.schedule(each, [name_of(node)]))


def shown(serve, node):
    (state,) = serve([node]).state()["nodes"]
    return state


@pytest.mark.parametrize(
    ("stem", "resource", "annotations", "count"),
    [
        ("replicas-label-1-gpu-50", GPU, HARDWARE, 0),
        ("replicas-label-1-gpu-50", GPU, None, 50),
        ("hami-one-card", GPU, HARDWARE, 0),
        ("hami-h100x8-gfd", GPU, None, 0),
        ("vgpu-a100-10c", GPU, HARDWARE, 0),
        ("vgpu-a100-10c", GPU, {"gpupack.io/isolation": "limited"}, 1),
        ("dgx-station-display", GPU, None, 5),
        ("dgx-station-display", GPU, HARDWARE, 0),
        ("t4x4-a100-mig", GPU, None, 4),
        ("t4x4-a100-mig", "nvidia.com/mig-1g.5gb", HARDWARE, 7),
        ("hami-renamed", "nvidia.com/gpu-v100", None, 20),
        ("nos-mps", "nvidia.com/gpu-20gb", None, 1),
        ("nos-mps", "nvidia.com/gpu-20gb", HARDWARE, 0),
        ("a100-mig-stale-whole", GPU, None, 0),
        ("a100-mig-stale-whole", "nvidia.com/mig-2g.20gb", None, 4),
        ("a100x8-stale-profiles", GPU, None, 0),
        ("a100x8-stale-profiles", "nvidia.com/mig-7g.40gb", None, 0),
        ("a100x8-stale-profiles", "nvidia.com/mig-1g.5gb", None, 56),
        ("karpenter-p4d", GPU, {"gpupack.io/models": "A100", "gpupack.io/min-memory": "30Gi"} | HARDWARE, 8),
        ("rtx6000-single-no-product", GPU, HARDWARE, 4),
    ],
)
def test_how_many_pods_a_node_admits(serve, stem, resource, annotations, count):
    assert admitted(serve, odd(stem), {resource: 1}, annotations) == count


@pytest.mark.parametrize(
    ("stem", "cards", "warning"),
    [
        ("hami-h100x8-gfd", [("time-slicing", 81559)] * 8, ANOTHER_SCHEDULER),
        ("hami-one-card", [("time-slicing", 12288)], ANOTHER_SCHEDULER),
        ("volcano-vgpu", [("whole", 81559)] * 8, ANOTHER_SCHEDULER),
        ("a100-mig-stale-whole", [("mig", 81920)] * 2, "left from an earlier one"),
        ("a100x8-stale-profiles", [("mig", 40537)] * 8, "left from an earlier one"),
        ("replicas-label-1-gpu-50", [("time-slicing", 23028)], "taken to be shared"),
        ("rtx6000-single-no-product", [("mig", None)], ""),
        ("hami-renamed", [], "nvidia.com/gpu-v100"),
    ],
)
def test_the_cards_and_the_warning(serve, stem, cards, warning):
    state = shown(serve, odd(stem))
    assert [(each["mode"], each["memoryMiB"]) for each in state["gpus"]] == cards
    assert warning in " ".join(state["warnings"]) if warning else state["warnings"] == []


def test_hami_counts_in_its_json_form_and_not_once_it_has_gone(serve):
    cards = [{"id": f"GPU-{n}", "count": 10, "devmem": 81559, "type": "NVIDIA-H100"} for n in range(8)]
    node = changed(odd("hami-h100x8-gfd"), annotations={HAMI: json.dumps(cards)})
    assert admitted(serve, node, {GPU: 1}) == 0
    assert admitted(serve, changed(node, resources={GPU: "8"}), {GPU: 1}, HARDWARE) == 8


def test_status_lists_a_renamed_gpu_and_what_if_judges_no_foreign_one(tmp_path):
    assert "\nhami-renamed " in run("status", "--cluster", EXAMPLE_NODES / "odd/hami-renamed.yaml").stdout
    job = tmp_path / "job.json"
    job.write_text(json.dumps(pod("job", {"volcano.sh/vgpu-number": 1})))
    done = run("simulate", "--cluster", EXAMPLE_NODES / "odd/volcano-vgpu.yaml", "-f", job)
    assert done.returncode != 0
    assert "volcano.sh/vgpu-number: only another scheduler" in done.stderr


@pytest.mark.parametrize(
    ("node", "limits"),
    [
        (changed(odd("hami-renamed"), resources={GPU: "4", "nvidia.com/gpu-v100": "0"}), {GPU: 1}),
        (changed(lending_node("more-seats", 2), resources={GPU: "8"}), {GPU: 1}),
        (lending_node("vgpu", [card(24576, "NVIDIA-A10-24Q")]), share(gpus=1)),
        (changed(odd("karpenter-p4d"), {"node.kubernetes.io/instance-type": "g6f.large"}), {GPU: 1}),
        (changed(lending_node("two-plugins", 2), resources={"volcano.sh/vgpu-number": "20"}), {GPU: 1}),
        (changed(plain_node("gke", resources={GPU: 4}), GKE_WITH_NVIDIAS_PLUGIN), {GPU: 1}),
        (managed_node("vgpu", [card(10240, "GRID-A100-10C")]), share(gpus=1)),
    ],
    ids=[
        "no labels",
        "more seats than the agent has cards",
        "a lent vGPU",
        "part of a card",
        "two plugins",
        "uncounted on GKE",
        "a managed vGPU",
    ],
)
def test_a_card_that_may_be_shared_is_no_hardware_isolation(serve, node, limits):
    assert admitted(serve, node, limits) > 0
    assert admitted(serve, node, limits, HARDWARE) == 0


@pytest.mark.parametrize("resource", ["volcano.sh/vgpu-number", "nvidia.com/gpu-10gb", "aliyun.com/gpu-mem"])
@pytest.mark.parametrize("node", [managed_node("a", [card(), mig_card()]), lending_node("a")], ids=["managed", "lends"])
def test_no_fraction_goes_on_cards_that_another_plugin_serves(serve, node, resource):
    assert admitted(serve, changed(json.loads(json.dumps(node)), resources={resource: "4"}), share("1Gi")) == 0


@pytest.mark.parametrize(
    ("labels", "os_image", "cause"),
    [
        ({"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}, "Container-Optimized OS", "GKE's own device plugin"),
        ({}, "Bottlerocket OS 1.42.0 (aws-k8s-1.33-nvidia)", "Bottlerocket ignores"),
    ],
)
def test_a_node_whose_runtime_ignores_our_variable_takes_only_plugin_pods(serve, labels, os_image, cause):
    node = changed(lending_node("a", 2), labels)
    node["status"]["nodeInfo"] = {"osImage": os_image}
    assert (admitted(serve, node, share("8Gi")), admitted(serve, node, {GPU: 1})) == (0, 2)
    assert cause in shown(serve, node)["warnings"][0]
    assert admitted(serve, changed(node, {"gpupack.io/fractions": "true"}), share("8Gi")) == 4


def test_a_gke_node_with_nvidias_plugin_lends(serve):
    assert admitted(serve, changed(lending_node("a"), GKE_WITH_NVIDIAS_PLUGIN), share("8Gi")) == 2


def test_stale_whole_cards_are_found_on_a_model_that_is_not_in_the_tables(serve):
    node = changed(odd("a100-mig-stale-whole"), {"nvidia.com/gpu.product": "NVIDIA-A800-80GB-PCIe"})
    assert (admitted(serve, node, {GPU: 1}), len(shown(serve, node)["gpus"])) == (0, 2)


def test_the_agents_inventory_settles_what_a_surplus_is(serve):
    node = changed(lending_node("a", 2), resources={GPU: "8", "nvidia.com/mig-1g.5gb": "14"})
    written = node["metadata"]["annotations"]
    written[INVENTORY] = json.dumps(json.loads(written[INVENTORY]) | {"bootID": "1"})
    assert [(each["mode"], each["replicas"]) for each in shown(serve, node)["gpus"]] == [("time-slicing", 4)] * 2
    assert admitted(serve, node, {"nvidia.com/mig-1g.5gb": 1}) == 0


@pytest.mark.parametrize("key", [HAMI, "4pd.io/node-nvidia-register"])
def test_hami_is_found_under_any_name_of_its_resource(serve, key):
    register = "".join(f"GPU-{n},10,16384,100,NVIDIA-Tesla V100,0,true:" for n in range(2))
    node = changed(lending_node("a", 2), resources={"example.com/gpu": "20"}, annotations={key: register})
    assert (admitted(serve, node, share("1Gi")), admitted(serve, node, {GPU: 1}, HARDWARE)) == (0, 0)
