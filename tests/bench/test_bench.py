"""The benchmarks still run, at sizes too small to say anything about speed."""

import re
import subprocess
import sys

import pytest

from bench import burst
from bench.cluster import busy_cluster, resident
from tests.support.audit import audit
from tests.support.objects import cards_of
from tests.support.priorities import MOST_WRITES
from tests.support.process import ROOT


def run_bench(name, options):
    command = [sys.executable, "-m", f"bench.{name}", *options.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_cluster_is_validly_booked_to_about_70_percent():
    cluster = busy_cluster(100)
    assert audit(cluster.nodes, cluster.pods) == []
    assert 65 < cluster.booked_percent < 75
    assert {len(node["metadata"]["name"]) for node in cluster.nodes} == {33}


def test_burst_benchmark_stops_at_an_overbooked_card():
    cluster = busy_cluster(1)
    (node,) = cluster.nodes
    with pytest.raises(SystemExit, match="overbooked"):
        burst.judge(cluster, [resident("extra", node, cards_of(node)[:1], 90)])


@pytest.mark.usefixtures("control_plane")  # only to be skipped along with the other tests that need Kubernetes
@pytest.mark.parametrize(("options", "gpupack_rows"), [("--order created", 5), ("--order queued --only unlike", 2)])
def test_burst_benchmark_reports_every_contender(options, gpupack_rows):
    report = run_bench("burst", f"--nodes 12 --pods 20 --runs 1 {options}")
    assert re.search(r"^do-nothing extender +\d+ +\d+-\d+ +1\.00$", report, re.MULTILINE)
    assert len(re.findall(r"^gpupack.* \d+-\d+ +[\d.]+( +[1-9]\d*){3}$", report, re.MULTILINE)) == gpupack_rows


@pytest.mark.usefixtures("control_plane")
def test_preemption_benchmark_reports_each_kind_of_pod_and_node():
    report = run_bench("preemption", "--nodes 4 --pods 2")
    rows = re.findall(r"^\S.* nodes +[\d.]+ +[\d.]+ +(\d+) +(\d+)$", report, re.MULTILINE)
    assert len(rows) == 4
    assert all(int(victims) > 0 and 0 < int(writes) <= MOST_WRITES for victims, writes in rows)


def test_memory_benchmark_reports_each_size():
    report = run_bench("memory", "--nodes 12 --pods 60 1100 --decisions 10 --runs 1")
    assert re.findall(r"^([\d,]+) pods", report, re.MULTILINE) == ["60", "1,100"]
    assert len(re.findall(r"and a relist +[1-9]", report)) == 2
