"""gpupack simulate --cluster FILE -f FILE."""

import json

import pytest

from tests.support.commands import HOSTILE, HOSTILE_AS_TEXT, run, save
from tests.support.objects import booked_pod, card, example_node, managed_node, mig_card, plugin_node, pod, share
from tests.support.process import ROOT

NO_FIT = 3
H100 = (81559, "NVIDIA-H100-80GB-HBM3")
ISOLATED = {"gpupack.io/isolation": "hardware"}


def workload(kind, template, **spec):
    return {"kind": kind, "metadata": {"name": "w"}, "spec": {"template": template, **spec}}


@pytest.fixture
def attempt(tmp_path):
    def call(cluster, manifests, *options):
        files = save(tmp_path / "saved.json", cluster), save(tmp_path / "job.json", manifests)
        return run("simulate", "--cluster", files[0], "-f", files[1], *options)

    return call


@pytest.fixture
def outcome(attempt):
    """The last workload of the report."""

    def call(cluster, *manifests):
        done = attempt(cluster, manifests, "--json")
        report = json.loads(done.stdout)
        assert done.returncode == (0 if report["fits"] else NO_FIT)
        return report["workloads"][-1]

    return call


def filled(name, *used_gib):
    """A node of 16Gi cards, and pods of those sizes on each."""
    cards = [card() for _ in used_gib]
    pods = [
        booked_pod(f"{name}-{i}-{j}", name, cards[i], size * 1024)
        for i, sizes in enumerate(used_gib)
        for j, size in enumerate(sizes)
    ]
    return [managed_node(name, cards), *pods]


@pytest.mark.parametrize(
    ("kind", "spec", "wanted", "placed"),
    [
        ("Deployment", {"replicas": 5}, 5, 4),
        ("Deployment", {"replicas": 0}, 0, 0),
        ("StatefulSet", {}, 1, 1),
        ("Job", {"parallelism": 3}, 3, 3),
        ("Job", {"parallelism": 9, "completions": 2}, 2, 2),
    ],
)
def test_every_replica_is_placed_until_the_room_is_gone(outcome, kind, spec, wanted, placed):
    result = outcome([managed_node("a", 2)], workload(kind, pod("p", share("8Gi")), **spec))
    assert (result["replicas"], len(result["placements"])) == (wanted, placed)
    assert (result["misfit"] is None) == (wanted == placed)


def test_earlier_workloads_take_room_from_later_ones(outcome):
    result = outcome([managed_node("a")], pod("p", share("10Gi")), pod("p", share("10Gi")))
    assert result["misfit"]["nearestMiss"] == "needs 10Gi on one card; the most free is 6Gi, on a card 0"


def test_selectors_affinity_and_taints_are_honoured(outcome):
    nodes = [managed_node(name) for name in "abc"]
    nodes[0]["spec"]["taints"] = [{"key": "reserved", "effect": "NoSchedule"}]
    nodes[2]["spec"]["taints"] = [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["b"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    template = pod("p", share(gpus=1), affinity=affinity, tolerations=[])
    assert [each["node"] for each in outcome(nodes, workload("Job", template, parallelism=3))["placements"]] == ["c"]
    for spec in ({"nodeSelector": {"kubernetes.io/hostname": "b"}}, {"nodeName": "b"}):
        assert outcome(nodes, pod("p", share("1Gi"), **spec))["placements"][0]["node"] == "b"


def moves_of(result):
    moves = result["misfit"]["moves"]
    return moves and (moves["node"], [(each["name"], each["to"]) for each in moves["pods"]])


def test_one_move_is_preferred_to_two(outcome):
    cluster = [*filled("a", [3, 3]), *filled("b", [7])]
    assert moves_of(outcome(cluster, pod("p", share("16Gi")))) == ("b", [("b-0-0", "a")])


def test_a_pod_may_move_to_another_card_of_its_node(outcome):
    assert moves_of(outcome(filled("a", [8], [8]), pod("p", share("16Gi")))) == ("a", [("a-0-0", "a")])


def test_moved_pods_must_fit_together(outcome):
    wanted = pod("p", share("16Gi"))
    assert moves_of(outcome([*filled("a", [4, 4]), *filled("b", [10])], wanted)) is None
    roomier = [*filled("a", [4, 4]), *filled("b", [10]), *filled("c", [12])]
    assert moves_of(outcome(roomier, wanted)) == ("a", [("a-0-0", "b"), ("a-0-1", "c")])


@pytest.mark.parametrize(
    "tie",
    [
        {"nodeSelector": {"kubernetes.io/hostname": "a"}},
        {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]},
    ],
)
def test_a_pod_that_is_tied_to_its_node_stays(outcome, tie):
    cluster = [*filled("a", [4]), *filled("b", [4])]
    cluster[1]["spec"] |= tie
    assert moves_of(outcome(cluster, pod("p", share("16Gi")))) == ("b", [("b-0-0", "a")])


def test_plugin_pods_move_too(outcome):
    running = [pod(f"on-{name}", {"nvidia.com/gpu": 1}, nodeName=name) for name in "ab"]
    cluster = [plugin_node("a", 2), plugin_node("b", 2), *running]
    assert moves_of(outcome(cluster, pod("p", {"nvidia.com/gpu": 2}))) == ("a", [("on-a", "b")])


@pytest.mark.parametrize(
    ("memory", "profile", "starts"),
    [("8Gi", "1g.10gb", list(range(7))), ("16Gi", "1g.20gb", [0, 2, 4, 6]), ("30Gi", "3g.40gb", [0, 4])],
)
def test_only_idle_cards_are_cut_and_only_at_legal_starts(outcome, memory, profile, starts):
    cards = [card(*H100), card(*H100)]
    cluster = [managed_node("a", cards), booked_pod("busy", "a", cards[0], 1024)]
    (layout,) = outcome(cluster, workload("Job", pod("p", share(memory), ISOLATED), parallelism=9))["misfit"][
        "migLayouts"
    ]
    assert (layout["cards"], layout["profile"], layout["starts"], layout["pods"]) == ([1], profile, starts, len(starts))
    assert layout["config"].splitlines()[3:] == [
        "    - devices: [0]",
        "      mig-enabled: false",
        "    - devices: [1]",
        "      mig-enabled: true",
        f'      mig-devices: {{"{profile}": {len(starts)}}}',
    ]


def test_slices_that_are_too_small_are_cut_again(outcome):
    result = outcome([managed_node("a", [mig_card()])], pod("p", share("60Gi")))
    assert result["misfit"]["migLayouts"][0]["profile"] == "7g.80gb"


def test_a_plugin_profile_is_suggested_only_where_the_card_has_it(outcome):
    cluster = [example_node("mig-mixed")]
    (layout,) = outcome(cluster, pod("p", {"nvidia.com/mig-4g.40gb": 1}))["misfit"]["migLayouts"]
    assert (layout["profile"], layout["starts"], len(layout["cards"])) == ("4g.40gb", [0], 1)
    assert outcome(cluster, pod("p", {"nvidia.com/mig-1g.12gb": 1}))["misfit"]["migLayouts"] == []


def test_no_layout_is_suggested_for_a_card_without_mig(outcome):
    assert outcome([managed_node("a")], pod("p", share("1Gi"), ISOLATED))["misfit"]["migLayouts"] == []


def test_an_invalid_pod_does_not_fit(outcome):
    assert "8000Mi" in outcome([managed_node("a")], pod("p", share(8000)))["misfit"]["invalid"]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (workload("Job", pod("p"), parallelism=-1), "spec.parallelism"),
        (workload("Job", pod("p"), replicas=2), "counts its pods in spec.parallelism"),
        (workload("Deployment", pod("p"), replicas=10**9), "limit of 100000 pods"),
        (workload("Deployment", {}), "spec.template.spec.containers"),
        (pod("p", nodeSelector={"gpu": True}), "put it in quotes"),
        (workload("Jobs", pod("p")), "(Jobs): kind must be Pod, Deployment"),
        ({"kind": "Service"}, "there is no Pod"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_field(attempt, manifest, message):
    done = attempt([managed_node("a")], [manifest])
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def test_the_table_shows_names_as_text_and_says_what_it_left_out(attempt):
    done = attempt([*filled(HOSTILE, [8], [8])], [pod(HOSTILE, share("16Gi")), {"kind": "Service"}])
    assert done.returncode == NO_FIT
    assert f"default/{HOSTILE_AS_TEXT}-0-0 to {HOSTILE_AS_TEXT}" in done.stdout
    assert "Passed over: Service." in done.stdout
    assert "Not checked: pod affinity" in done.stdout


@pytest.mark.parametrize("name", ["fractional", "mig", "mps", "time-slicing", "vllm", "whole"])
def test_each_example_fits_the_example_cluster(name):
    examples = ROOT / "deploy/examples"
    done = run("simulate", "--cluster", examples / "cluster.yaml", "-f", examples / f"{name}.yaml")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_mistyped_nvidia_resource_is_refused_unless_a_node_offers_it(attempt):
    cluster = [plugin_node("a", 2)]
    typo = pod("p", {"nvidia.com/gpus": 1})
    in_init = pod("p", {"nvidia.com/gpu": 1}, initContainers=[typo["spec"]["containers"][0] | {"name": "first"}])
    for manifest in (typo, workload("Job", in_init)):
        done = attempt(cluster, [manifest])
        assert (done.returncode, done.stdout) == (1, "")
        assert "nvidia.com/gpus: unknown resource" in done.stderr
    assert attempt(cluster, [pod("p", {"nvidia.com/gpu.shared": 0})]).returncode == 0
    cluster[0]["status"]["allocatable"]["nvidia.com/gpus"] = "1"
    assert attempt(cluster, [typo]).returncode == 0


def test_json_may_be_asked_for_as_of_kubectl(attempt):
    assert json.loads(attempt([managed_node("a")], [pod("p", share("1Gi"))], "-o", "json").stdout)["fits"]
