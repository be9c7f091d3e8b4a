"""The chart's objects for the Prometheus Operator, and its alerts on healthy clusters."""

import json
import subprocess

import pytest
import yaml

from tests.support.admission import NAMESPACE, created, make_namespace, url_of
from tests.support.chart import containers, only, render
from tests.support.objects import booked_pod, card, managed_node, node, plugin_node, pod, share
from tests.support.process import ROOT, find_program, wait_until

pytestmark = pytest.mark.usefixtures("helm")

ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
BOTH = {"monitoring": {"podMonitor": True, "prometheusRule": True, "labels": {"release": "prometheus"}}}
TEXT = {"type": "string"}
MAP = {"type": "object", "additionalProperties": TEXT}


def record(**properties):
    return {"type": "object", "properties": properties}


def records(**properties):
    return {"type": "array", "items": record(**properties)}


# Stand-ins for the Prometheus Operator's definitions, with the fields that the chart may use.
SPECS = {
    "PodMonitor": record(selector=record(matchLabels=MAP), podMetricsEndpoints=records(port=TEXT, path=TEXT)),
    "PrometheusRule": record(
        groups=records(name=TEXT, rules=records(alert=TEXT, expr=TEXT, labels=MAP, annotations=MAP, **{"for": TEXT}))
    ),
}


@pytest.mark.parametrize("kind", SPECS)
def test_the_api_server_accepts_it_and_it_is_off_by_default(api, cleanup, kind):
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": record(spec=SPECS[kind])}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }
    make_namespace(api, NAMESPACE)
    cleanup.enter_context(created(api, definition))
    item = only(render(BOTH), kind)
    path = url_of(item).rpartition("/")[0]
    wait_until(lambda: api.send("GET", path).status == 200, "the kind to be served")
    accepted = api.call("POST", f"{path}?dryRun=All&fieldValidation=Strict", item)
    assert accepted["metadata"]["labels"]["release"] == "prometheus"
    assert kind not in [each["kind"] for each in render()]


def test_the_monitor_scrapes_the_status_port_and_the_rules_are_the_alerts_file():
    items = render(BOTH)
    monitor = only(items, "PodMonitor")["spec"]
    assert monitor["selector"] == only(items, "Deployment")["spec"]["selector"]
    ports = {each["name"]: each["containerPort"] for each in containers(items)["gpupack"]["ports"]}
    (endpoint,) = monitor["podMetricsEndpoints"]
    assert f"--status-listen=0.0.0.0:{ports[endpoint['port']]}" in containers(items)["gpupack"]["args"]
    assert only(items, "PrometheusRule")["spec"] == yaml.safe_load(ALERTS.read_text())


GPU = card()
HEALTHY = {
    "no GPUs": [node("a")],
    "no GPUs yet, and a queue": [node("a"), pod("waits", share("1Gi"))],
    "idle": [managed_node("a"), plugin_node("b")],
    "stranded, and no queue": [managed_node("a", [GPU]), booked_pod("runs", "a", GPU, 12 * 1024)],
    "full, and a queue": [
        managed_node("a", [GPU]),
        booked_pod("runs", "a", GPU, 16 * 1024),
        pod("waits", share("1Gi")),
    ],
}


@pytest.mark.parametrize("cluster", HEALTHY)
def test_no_alert_fires_on_a_healthy_cluster(serve, tmp_path, cluster):
    """Three hours of gpupack's own samples, from a leader that once failed a bind and from a standby."""
    gpupack = serve(HEALTHY[cluster])
    assert gpupack.bind(pod("unknown"), "a")
    series = []
    for line in gpupack.http.send("GET", "/metrics").body.decode().splitlines():
        if line.startswith("gpupack_"):
            sample, _, value = line.rpartition(" ")
            name, _, labels = sample.removesuffix("}").partition("{")
            for instance in ("leader", "standby"):
                shown = 0 if (name, instance) == ("gpupack_leading", "standby") else value
                series.append(
                    {"series": f'{name}{{job="a",instance="{instance}",{labels}}}', "values": f"0 {shown}x180"}
                )
    checks = [
        {"expr": "ALERTS", "eval_time": "3h", "exp_samples": []},
        {"expr": "count(gpupack_leading)", "eval_time": "3h", "exp_samples": [{"labels": "{}", "value": 2}]},
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    command = [find_program("promtool"), "test", "rules", tmp_path / "test.yaml"]
    done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
