"""Options, start-up, logs and shutdown."""

import json
import re
import signal
import socket
import subprocess

import pytest
import yaml

from tests.support.gpupack import gpupack_binary
from tests.support.objects import INVENTORY, cluster_file, managed_node, plugin_node, pod, share

SERVE = ("serve", "--listen", "127.0.0.1:0")


def run(*arguments):
    # An empty environment keeps gpupack from finding a cluster of the person who runs the tests.
    env = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99"}
    return subprocess.run([gpupack_binary(), *arguments], capture_output=True, text=True, timeout=30, env=env)


def test_version_is_printed():
    result = run("--version")
    assert result.returncode == 0
    assert re.match(r"gpupack \d+\.\d+\.\d+", result.stdout)


def test_help_names_the_commands():
    result = run("--help")
    assert result.returncode == 0
    assert "serve" in result.stdout


def test_serve_help_names_its_options():
    result = run("serve", "--help")
    assert result.returncode == 0
    for option in ("listen", "kubeconfig", "cluster", "policy", "hold-seconds", "device-prefix", "log-level"):
        assert f"--{option}" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((), "serve"),
        (("dance",), "dance"),
        ((*SERVE, "--colour"), "--colour"),
        ((*SERVE, "stray"), "stray"),
        ((*SERVE, "--cluster"), "--cluster"),
        ((*SERVE, "--policy", "worst-fit"), "--policy"),
        ((*SERVE, "--hold-seconds", "soon"), "--hold-seconds"),
        ((*SERVE, "--hold-seconds", "-1"), "--hold-seconds"),
        ((*SERVE, "--log-level", "loud"), "--log-level"),
        ((*SERVE, "--lease", "gpupack"), "--lease"),
        ((*SERVE, "--lease", "a/.."), "--lease"),
        ((*SERVE, "--scheduler-lease", "a/b?c"), "--scheduler-lease"),
        ((*SERVE, "--scheduler-lease", "kube-system/gpupack"), "different Leases"),
        ((*SERVE, "--host", "two words"), "--host"),
        ((*SERVE, "--cluster", "a", "--kubeconfig", "b"), "--kubeconfig"),
        (("serve", "--listen", "127.0.0.1:70000"), "--listen"),
        (("serve", "--listen", "127.0.0.1"), "--listen"),
    ],
)
def test_usage_error_exits_2_and_names_the_mistake(arguments, named):
    result = run(*arguments)
    assert result.returncode == 2
    assert named in result.stderr


@pytest.mark.parametrize("option", ["--cluster", "--kubeconfig"])
def test_missing_file_is_named(tmp_path, option):
    result = run(*SERVE, option, tmp_path / "absent.yaml")
    assert result.returncode == 1
    assert "absent.yaml" in result.stderr
    assert "No such file" in result.stderr


def test_outside_a_cluster_it_says_which_option_is_needed():
    result = run(*SERVE)
    assert result.returncode == 1
    assert "--kubeconfig" in result.stderr


@pytest.mark.parametrize(
    "text", ["", '{"kind": "List", "items": [', "items: [a\n  b: }", "42", '{"kind": "List", "items": 7}', "\0\1\2"]
)
def test_malformed_cluster_file_stops_start_up(tmp_path, text):
    path = tmp_path / "broken.yaml"
    path.write_text(text)
    result = run(*SERVE, "--cluster", path)
    assert result.returncode == 1
    assert "broken.yaml" in result.stderr


def test_taken_port_is_reported(tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps(cluster_file([managed_node("a")])))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run("serve", "--listen", address, "--cluster", path)
    assert result.returncode == 1
    assert address in result.stderr
    assert "in use" in result.stderr


def test_yaml_and_json_cluster_files_read_alike(tmp_path, serve, start_gpupack):
    items = [managed_node("a"), plugin_node("b", 2, 4), pod("p", {"nvidia.com/gpu": 1}, nodeName="b")]
    path = tmp_path / "cluster.yaml"
    path.write_text(yaml.safe_dump(cluster_file(items)))
    state = start_gpupack("--cluster", path).state()
    assert (state["summary"]["gpus"], state["summary"]["pods"]) == (3, 1)
    assert state == serve(items).state()


def test_bad_nodes_and_pods_in_a_cluster_file_close_only_their_own_nodes(serve):
    bad_inventory = managed_node("bad-inventory")
    bad_inventory["metadata"]["annotations"][INVENTORY] = '{"version": 1, "gpus": [{"uuid": 7}]}'
    bad_label = plugin_node("bad-label")
    bad_label["metadata"]["labels"]["nvidia.com/gpu.count"] = "several"
    bad_pod = pod("bad-pod", share("lots"), nodeName="bad-tenant")
    gpupack = serve([bad_inventory, bad_label, managed_node("bad-tenant"), bad_pod, managed_node("good")])

    warnings = {node["name"]: " ".join(node["warnings"]) for node in gpupack.state()["nodes"]}
    assert INVENTORY in warnings["bad-inventory"]
    assert "nvidia.com/gpu.count" in warnings["bad-label"]
    assert "bad-pod" in warnings["bad-tenant"]
    assert warnings["good"] == ""
    assert gpupack.filter(pod("p", share("1Gi")), list(warnings))["NodeNames"] == ["good"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_ends_it_cleanly_with_a_hold_and_a_connection_open(serve, number):
    gpupack = serve([managed_node("a")])
    gpupack.filter(pod("p", share("1Gi")), ["a"])
    gpupack.popen.send_signal(number)
    assert gpupack.popen.wait(20) == 0


def test_every_log_line_is_json_whatever_a_pod_is_called(serve):
    name = 'two\nlines "quoted" %s%n \\ é'
    gpupack = serve([managed_node("a")], "--log-level", "debug")
    gpupack.schedule(pod(name, share("1Gi")), ["a"])
    gpupack.http.send("POST", "/filter", b"\xff\n{")
    gpupack.stop()

    lines = [json.loads(line) for line in gpupack.output().splitlines()]
    assert all(line["msg"] for line in lines)
    assert any(name in str(value) for line in lines for value in line.values())
