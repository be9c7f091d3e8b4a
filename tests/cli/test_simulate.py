"""gpupack simulate: figures that can be worked out by hand, its files, and its agreement with serve."""

import json
import shlex
import statistics
import subprocess
from xml.etree import ElementTree

import pytest

from bench import replay
from tests.cli.test_command_line import run
from tests.support.gpupack import gpupack_binary
from tests.support.process import ROOT

SAMPLE = ("--nodes", ROOT / "tests/traces/nodes.csv", "--pods", ROOT / "tests/traces/pods.csv")
WORKLOADS = ["llm", "notebooks", "mig"]
POLICIES = ["pack", "best-fit", "spread", "stock"]


def simulate(*options):
    result = run("simulate", "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def means(report, figure, load):
    return {each["policy"]: each[figure]["mean"] for each in report["results"] if each["loadPercent"] == load}


@pytest.fixture
def trace(tmp_path):
    """trace(nodes, pods) writes those rows, and gives the options that read them."""

    def write(nodes, pods, name="pods.csv"):
        (tmp_path / "nodes.csv").write_text("\n".join(["cpu_milli,memory_mib,gpu,model", *nodes]))
        (tmp_path / name).write_text("\n".join(["cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec", *pods]))
        return "--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / name

    return write


def test_no_arguments_compare_every_policy_at_two_loads():
    result = run("simulate")
    assert result.returncode == 0
    rows = [line.split()[:2] for line in result.stdout.splitlines()[4:] if line]
    assert rows == [[load, policy] for load in ("100%", "130%") for policy in POLICIES]


def test_stock_takes_a_card_for_each_fraction_and_is_credited_with_the_fraction(trace):
    report = simulate(*trace(["64000,65536,5,T4"] * 2, ["100,100,1,300,"]), "--load", "30,130")
    assert means(report, "allocatedPercent", 30) == dict.fromkeys(POLICIES, 30)
    assert means(report, "allocatedPercent", 130) == dict.fromkeys(POLICIES, 90) | {"stock": 30}
    assert means(report, "droppedPods", 130) == dict.fromkeys(POLICIES, 44 - 30) | {"stock": 44 - 10}
    assert means(report, "multiGpuAdmittedPercent", 130) == dict.fromkeys(POLICIES)


def test_stock_spreads_single_cards_and_so_shuts_out_pairs(trace):
    report = simulate(*trace(["8000,8000,2,T4"] * 50, ["1000,1000,1,1000,"] * 8 + ["2000,2000,2,1000,"]), "--load=95")
    admitted = means(report, "multiGpuAdmittedPercent", 95)
    assert admitted["best-fit"] == 100
    assert admitted["stock"] < 75


@pytest.mark.parametrize(
    ("pod", "percent"),
    [("100,100,1,1000,A100|V100", 25), ("100,100,1,1000,A10", 0), ("4000,100,1,1000,", 50), ("100,8000,1,1000,", 25)],
)
def test_models_cpu_and_memory_limit_what_is_placed(trace, pod, percent):
    report = simulate(*trace(["8000,8000,6,T4", "8000,8000,2,A100"], [pod]))
    assert means(report, "allocatedPercent", 130) == dict.fromkeys(POLICIES, percent)


def test_invalid_pods_are_named_dropped_and_counted(trace):
    result = run("simulate", "--json", *trace(["8000,8000,4,T4"], ["100,100,200,1000,"]))
    assert "pods.csv: line 2: " in result.stderr
    report = json.loads(result.stdout)
    assert means(report, "invalidPods", 130) == means(report, "droppedPods", 130) == dict.fromkeys(POLICIES, 1)
    assert means(report, "multiGpuAdmittedPercent", 130) == dict.fromkeys(POLICIES, 0)


def test_pods_that_fit_no_empty_node_are_counted_and_the_first_is_named(trace):
    fitting = ["100,100,4,1000,", "200,100,4,1000,T4"]
    misfits = ["100,100,1,500,B200", "100,100,16,1000,", "100,100,16,1000,", "9000,100,0,0,"]
    result = run("simulate", *trace(["8000,8000,4,T4"], fitting + misfits))
    assert result.returncode == 0
    assert "pods.csv: 4 of 6 pods fit no node even when it is empty" in result.stderr
    assert "the first is on line 4\n" in result.stderr
    assert "gpupack:" not in run("simulate", *trace(["8000,8000,4,T4"], fitting)).stderr


@pytest.mark.parametrize(
    ("option", "path"),
    [("--svg", "nodes.csv"), ("--svg", "pods.json"), ("--svg", "link.svg"), ("--export", ".")],
)
def test_outputs_never_overwrite_a_trace(trace, tmp_path, option, path):
    options = trace(["8000,8000,4,T4"], ["100,100,1,300,"], "pods.json")
    (tmp_path / "link.svg").symlink_to("nodes.csv")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    result = run("simulate", *options, option, tmp_path / path)
    assert result.returncode == 1
    assert "it is an input trace" in result.stderr
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


@pytest.mark.parametrize("path", ["missing/chart.svg", "."])
def test_an_unwritable_chart_is_refused_before_anything_is_run_or_written(tmp_path, path):
    result = run("simulate", *SAMPLE, "--export", tmp_path / "export", "--svg", tmp_path / path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot write" in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_chart_may_go_in_a_new_export_directory(tmp_path):
    simulate(*SAMPLE, "--seeds=1", "--export", tmp_path / "new", "--svg", tmp_path / "new/chart.svg")
    assert {each.name for each in (tmp_path / "new").iterdir()} == {"chart.svg", "cluster.json", "pods.json"}


@pytest.mark.parametrize(
    ("column", "typed", "status", "message"),
    [
        *(
            ("gpu_spec", typed, 1, f'line 1: column "{typed}" looks like a misspelling of "gpu_spec"')
            for typed in ("gpu_specs", "gpuspec", "GPU-Spec", "gpu_sepc", "gpu__spec")
        ),
        ("model", "models", 1, 'misspelling of "model"'),
        ("gpu_spec", "qos", 0, 'pods.csv: there is no column "gpu_spec"'),
    ],
)
def test_model_constraints_are_never_lost_silently(trace, column, typed, status, message):
    options = trace(["8000,8000,4,T4"], ["100,100,1,300,T4"])
    for path in options[1::2]:
        path.write_text(path.read_text().replace(column, typed))
    result = run("simulate", *options)
    assert result.returncode == status
    assert message in result.stderr


def test_the_manuals_examples_run_after_make(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/gpupack").symlink_to(ROOT / gpupack_binary())
    examples = (ROOT / "docs/reference/simulate.md").read_text().split("```")[1].removeprefix("sh\n")
    for line in examples.splitlines():
        quick = [*shlex.split(line, comments=True), "--seeds=1", "--policy=best-fit"]
        subprocess.run(quick, cwd=tmp_path, check=True)
    assert (tmp_path / "curves.svg").exists()


def test_every_row_arrives_once_in_random_order_before_any_is_drawn_again(trace, tmp_path):
    rows = [f"{cpu},100,1,100," for cpu in range(1, 21)]
    export = replay.simulate(tmp_path / "export", "pack", trace(["64000,65536,4,T4"], rows))
    cpus = [int(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"].rstrip("m")) for pod in export.pods]
    assert len(cpus) == 52
    assert cpus[:20] != sorted(cpus[:20]) == list(range(1, 21))


@pytest.mark.parametrize("mode", [(), ("--departures",)])
def test_a_run_depends_on_its_seed_and_not_on_the_other_runs(mode):
    together = simulate(*SAMPLE, *mode, "--seeds=3", "--policy=best-fit,pack", "--load=110,80")["results"]
    alone = simulate(*SAMPLE, *mode, "--seed=3", "--seeds=1", "--policy=pack", "--load=80")["results"]
    assert together[0]["pods"] == together[1]["pods"]
    figure = together[1]["allocatedPercent"]
    assert figure["bySeed"][2:] == alone[0]["allocatedPercent"]["bySeed"]
    assert figure["mean"] == pytest.approx(statistics.mean(figure["bySeed"]))
    assert figure["deviation"] == pytest.approx(statistics.stdev(figure["bySeed"]))
    assert figure["deviation"] > 0


def test_departures_turn_away_what_erlangs_loss_formula_predicts(trace):
    cards, load, blocked = 20, 90, 1
    offered = cards * load / 100
    for servers in range(1, cards + 1):
        blocked = offered * blocked / (servers + offered * blocked)
    options = trace(["64000,65536,4,T4"] * 5, ["100,100,1,1000,"])
    # One seed's figures deviate by 0.9, so the mean of 50 is good to 0.4 at three standard errors.
    report = simulate(*options, "--departures", "--policy=best-fit", f"--load={load}", "--seeds=50")
    assert means(report, "turnedAwayPercent", load)["best-fit"] == pytest.approx(100 * blocked, abs=0.4)
    assert means(report, "allocatedPercent", load)["best-fit"] == pytest.approx(load * (1 - blocked), abs=0.4)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_generated_pods_all_fit_at_low_load_and_never_exceed_capacity(workload):
    report = simulate("--workload", workload, "--policy=best-fit", "--load=20,300", "--seeds=3")
    assert means(report, "droppedPods", 20) == {"best-fit": 0}
    assert 80 < means(report, "allocatedPercent", 300)["best-fit"] <= 100


def test_size_keeps_a_traces_mix_of_nodes(trace):
    options = trace(["8000,8000,1,T4"] * 10 + ["8000,8000,8,A100"] * 10, ["100,100,1,1000,"])
    assert [simulate(*options, "--seeds=1", f"--size={size}")["cards"] for size in (4, 40)] == [18, 180]


def test_svg_has_a_curve_for_each_policy_in_each_panel_and_keeps_names_as_text(trace, tmp_path):
    simulate(*trace(["8000,8000,4,T4"], ["100,100,1,300,"], '<b>&"\x01.csv'), "--svg", tmp_path / "chart.svg")
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    texts = [each.text for each in chart.findall(".//{*}text")]
    assert texts[0].startswith('<b>&"?.csv')
    assert texts[1:5] == POLICIES
    whole, zoom = chart.findall(".//{*}svg")
    assert len(zoom) == len(POLICIES)
    heights = [1 - float(curve.get("d").rpartition(",")[2]) / float(whole.get("height")) for curve in whole]
    assert heights == pytest.approx([0.9, 0.9, 0.9, 0.3])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--workload=cats",), 2, 'llm, notebooks or mig, not "cats"'),
        (("--policy=pack,fgd",), 2, 'not "fgd"'),
        (("--policy=pack,pack",), 2, "pack twice"),
        (("--load=100,",), 2, "--load must be a number"),
        (("--load=" + ",".join(map(str, range(1, 18))),), 2, "at most 16"),
        (("--seeds=2.5",), 2, "--seeds must be a whole number"),
        (("--policy=pack", "--policy", "stock"), 2, "--policy is given twice"),
        (("--json", "--json"), 2, "--json is given twice"),
        (("--size=0",), 2, "--size must be"),
        (SAMPLE[:2], 2, "both --nodes and --pods"),
        ((*SAMPLE, "--workload=llm"), 2, "not both"),
        (("--departures", "--svg=unwritten.svg"), 2, "do not go with --departures"),
        (("--nodes", SAMPLE[3], "--pods", SAMPLE[1]), 1, "pods.csv: line 1: no column"),
        ((*SAMPLE[:3], "missing.csv"), 1, "missing.csv"),
        ((*SAMPLE, "--size=20000", "--load=1000", "--departures"), 1, "lower --size or --load"),
        ((*SAMPLE, "--svg", SAMPLE[1] / "chart.svg"), 1, "cannot write"),
        ((*SAMPLE, "--export", SAMPLE[1]), 1, "cannot write"),
    ],
)
def test_mistakes_are_explained(options, status, message):
    result = run("simulate", *options)
    assert result.returncode == status
    assert message in result.stderr


@pytest.mark.parametrize("policy", ["pack", "best-fit"])
@pytest.mark.parametrize("source", [(*SAMPLE, "--size=25"), *(("--workload", each, "--size=20") for each in WORKLOADS)])
def test_http_places_just_what_the_simulation_does(tmp_path, source, policy):
    export = replay.simulate(tmp_path, policy, source)
    outcome = replay.through_http(export)
    assert outcome.dropped_pods == export.simulated.dropped_pods > 0
    assert outcome.allocated_percent == pytest.approx(export.simulated.allocated_percent, abs=1e-6)


@pytest.mark.usefixtures("api")
def test_real_scheduler_allocates_nearly_what_the_simulation_does(tmp_path, control_plane):
    export = replay.simulate(tmp_path, "pack", ("--workload=llm", "--size=20"))
    outcome = replay.through_scheduler(export, control_plane)
    assert outcome.dropped_pods > 0
    assert outcome.allocated_percent == pytest.approx(export.simulated.allocated_percent, abs=0.3)
