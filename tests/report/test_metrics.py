"""/metrics, and the queries in deploy/monitoring, as Prometheus's own programs read them."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from tests.report.test_agent_facts import holder, with_agent
from tests.report.test_state import HOSTILE, V100
from tests.support.client import Client
from tests.support.objects import booked_pod, card, managed_node, plugin_node, pod, share
from tests.support.priorities import create_classes, ranked
from tests.support.process import ROOT, Process, find_program, free_ports, wait_until

MONITORING = ROOT / "deploy/monitoring"
GIB = 2**30


def scrape(gpupack):
    """Each sample by its name and labels, as written. Needs promtool to have nothing to say."""
    text = gpupack.http.send("GET", "/metrics").body
    command = [find_program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=text, capture_output=True, timeout=60)
    assert (checked.returncode, checked.stderr) == (0, b"")
    samples = (line.rpartition(" ") for line in text.decode().split("\n") if line.startswith("gpupack_"))
    return {name.removeprefix("gpupack_"): float(value) for name, _, value in samples}


@pytest.fixture
def troubled(serve):
    """Has something for every alert but the one about leaders."""
    shared, lent = card(model=HOSTILE), card()
    greedy = booked_pod("secret", "b", shared, 9 * 1024)
    usage = {greedy["metadata"]["uid"]: {shared["uuid"]: 12000}}
    items = [
        with_agent(plugin_node("a"), [lent], {"holder": [lent]}),
        with_agent(managed_node("b"), [shared, card(model=HOSTILE, healthy=False)], usage=usage),
        holder("holder"),
        booked_pod("sharer", "a", lent, 12 * 1024),
        greedy,
        pod("waiting", share("10Gi")),
    ]
    return serve(items, "--status-listen", "127.0.0.1:0")


def test_gauges_describe_the_cluster_and_name_no_pod(troubled):
    samples = scrape(troubled)
    model = f'{{model="{V100}"}}'
    amounts = [samples[f"{kind}_memory_bytes{model}"] / GIB for kind in ("capacity", "booked", "free", "stranded")]
    assert amounts == [16, 12, 0, 4]
    assert [samples[name + model] for name in ("gpus", "borrowed_gpus", "unhealthy_gpus")] == [1, 1, 0]
    assert [samples[f'pods{{state="{state}"}}'] for state in ("pending", "held", "bound")] == [1, 0, 2]
    assert (samples["leading"], samples["nodes"], samples["overusing_pods"]) == (1, 2, 1)
    assert not re.search("secret|default", "".join(samples))


def test_the_manual_lists_every_metric(troubled):
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    names = {re.sub(r"(_bucket|_sum|_count)?(\{.*)?$", "", name) for name in scrape(troubled)}
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_verbs_and_failed_binds_are_counted(serve):
    gpupack = serve([managed_node("a"), managed_node("b")])
    assert gpupack.schedule(pod("p", share("1Gi")), ["a", "b"])
    assert gpupack.bind(pod("unknown"), "a")
    samples = scrape(gpupack)
    for verb, count in {"filter": 1, "prioritize": 1, "bind": 2, "preempt": 0}.items():
        buckets = [value for name, value in samples.items() if f'_bucket{{verb="{verb}"' in name]
        assert buckets == sorted(buckets)
        assert buckets[-1] == samples[f'request_duration_seconds_count{{verb="{verb}"}}'] == count
        assert (samples[f'request_duration_seconds_sum{{verb="{verb}"}}'] > 0) == (count > 0)
    assert samples["bind_failures_total"] == 1


def test_nominations_are_counted_as_used_or_late(api, connect):
    api.create_all([managed_node("a"), managed_node("b")])
    first, *rest = (api.create(pod(f"p{number}", share("1Gi"))) for number in range(4))
    gpupack = connect("--hold-seconds", 60)
    gpupack.filter(first, ["a", "b"])
    wait_until(lambda: gpupack.state()["summary"]["heldPods"] == 4, "the plan")
    for item, nodes in zip(rest, (["a"], ["a"], ["a", "b"]), strict=True):
        gpupack.filter(item, nodes)
    samples = scrape(gpupack)
    assert [samples[f'nominations_total{{outcome="{outcome}"}}'] for outcome in ("used", "late")] == [2, 1]


def test_evictions_are_counted(api, connect):
    device = card()
    create_classes(api)
    api.create(managed_node("a", [device]))
    api.create(ranked("low", booked_pod("victim", "a", device, 16384)))
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    gpupack = connect()
    assert scrape(gpupack)["evictions_total"] == 0
    gpupack.filter(urgent, ["a"])
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    api.patch(urgent, {"status": {"conditions": [refused]}}, "status")
    wait_until(lambda: gpupack.logged("pod evicted"), "the eviction")
    assert scrape(gpupack)["evictions_total"] == 1


@pytest.fixture
def query(troubled, tmp_path, cleanup):
    """query(expression) asks a Prometheus that scrapes the status listener and has loaded the alerts."""
    config = {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [
            {"job_name": "gpupack", "static_configs": [{"targets": [f"127.0.0.1:{troubled.status_port}"]}]}
        ],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    (port,) = free_ports(1)
    command = [
        find_program("prometheus"),
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/samples",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    prometheus = cleanup.enter_context(Process(command, tmp_path / "prometheus.log"))
    client = Client(port)
    cleanup.callback(client.close)
    prometheus.wait_for(lambda: client.send("GET", "/-/ready").status == 200, "Prometheus to be ready")
    return lambda expression: client.call("GET", "/api/v1/query?" + urlencode({"query": expression}))["data"]["result"]


def test_every_panel_and_alert_works_in_prometheus(troubled, query):
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    alerts = {rule["alert"]: rule["expr"] for rule in group["rules"]}
    wait_until(lambda: query("gpupack_leading"), "the first scrape", 60)
    assert query(alerts["GpupackBindsFail"]) == []
    assert troubled.bind(pod("unknown"), "a")
    wait_until(lambda: query(alerts["GpupackBindsFail"]), "the failed bind to be scraped")
    assert [name for name, expression in alerts.items() if not query(expression)] == ["GpupackHasNoLeader"]

    for panel in json.loads((MONITORING / "grafana.json").read_text())["panels"]:
        for target in panel["targets"]:
            series = query(target["expr"].replace("$__rate_interval", "1m"))
            assert any(each["value"][1] != "NaN" for each in series), target["expr"]
            assert set(re.findall(r"\{\{(\w+)}}", target["legendFormat"])) <= series[0]["metric"].keys()
    assert {each["metric"]["model"] for each in query("gpupack_gpus")} == {HOSTILE, V100}

    troubled.stop()
    wait_until(lambda: query(alerts["GpupackHasNoLeader"]), "the alert that nobody leads")
