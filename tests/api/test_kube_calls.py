"""The contract of kube_call, and each way of logging in, through a driver and the real API server."""

import base64
import json
import select
import socket
import subprocess
import threading
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from tests.support.fault_proxy import ALWAYS, FaultProxy, answer, answer_bytes, drop_reply, hang, hold_until
from tests.support.gpupack import gpupack_binary
from tests.support.kube_api import path_of, pods_path
from tests.support.objects import pod
from tests.support.process import free_ports, wait_until

NOT_SENT, NO_REPLY = -1, -2
EXEC_V1 = "client.authentication.k8s.io/v1"


class Caller:
    def __init__(self, kubeconfig, max_calls):
        command = [gpupack_binary().parent / "tests/drivers/kube_call", kubeconfig, str(max_calls)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def begin(self, method, path, body=None, timeout_ms=20000):
        request = {"method": method, "path": path, "body": body, "timeout_ms": timeout_ms}
        print(json.dumps(request), file=self.process.stdin, flush=True)

    def result(self):
        return json.loads(self.process.stdout.readline())

    def call(self, *request, **settings):
        self.begin(*request, **settings)
        return self.result()

    def who(self, **settings):
        """The user that the server sees, or the error."""
        result = self.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, **settings)
        return result["reply"]["status"]["userInfo"]["username"] if result["reply"] else result["error"]

    def close(self):
        self.process.stdin.close()
        assert self.process.wait(20) == 0
        self.process.stdout.close()


@pytest.fixture
def log_in(control_plane, tmp_path, cleanup):
    def start(user=None, cluster=None):
        kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", user, cluster)
        return cleanup.enter_context(closing(Caller(kubeconfig, 2)))

    return start


@pytest.fixture
def proxy(control_plane, api, cleanup):
    return cleanup.enter_context(FaultProxy(control_plane))


@pytest.fixture
def caller(control_plane, proxy, log_in):
    """At most two calls at once, through the proxy."""
    return log_in(cluster={"server": proxy.url, "certificate-authority": str(control_plane.ca_file)})


@pytest.fixture
def plugin(tmp_path):
    """plugin(script, **status) gives a user whose exec plugin runs the script, counts the run and prints the status."""

    def write(script="", **status):
        (tmp_path / "credential").write_text(
            json.dumps({"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status})
        )
        program = tmp_path / "plugin"
        program.write_text(f'#!/bin/sh\ncd "$1"\n{script}\nprintf x >>runs\ncat "$FILE"\n')
        program.chmod(0o755)
        settings = {"args": [str(tmp_path)], "env": [{"name": "FILE", "value": "credential"}]}
        return {"exec": {"apiVersion": EXEC_V1, "command": "./plugin", "interactiveMode": "Never", **settings}}

    return write


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_every_method_shares_one_connection(proxy, caller):
    large = pod("large", annotations={"filler": "x" * 200_000})
    assert caller.call("POST", pods_path(), large)["status"] == 201
    patched = caller.call("PATCH", path_of(large), {"metadata": {"labels": {"a": "b"}}})
    assert patched["reply"]["metadata"]["labels"] == {"a": "b"}
    assert caller.call("DELETE", path_of(large))["status"] == 200
    assert caller.call("GET", path_of(large)) == {
        "status": 404,
        "reply": None,
        "error": 'HTTP 404: pods "large" not found',
    }
    requests = [each for method in ("POST", "PATCH", "DELETE", "GET") for each in proxy.seen(method, "pods")]
    assert len({each.client_port for each in requests}) == 1
    assert [bool(each.body) for each in requests] == [True, True, False, False]


def test_a_write_whose_reply_is_lost_is_not_sent_again(api, proxy, caller):
    assert caller.who() == "admin"
    proxy.inject("POST", "pods", drop_reply)
    assert caller.call("POST", pods_path(), pod("once"))["status"] == NO_REPLY
    assert len(proxy.seen("POST", "pods")) == len(api.pods()) == 1
    assert caller.who() == "admin"


def test_a_read_whose_reply_is_lost_is_sent_again(proxy, caller):
    assert caller.who() == "admin"
    proxy.inject("GET", "version", drop_reply)
    assert caller.call("GET", "/version")["status"] == 200


def test_a_connection_closed_while_idle_leaves_no_write_in_doubt(proxy, caller):
    def reply_then_say_goodbye(exchange):
        exchange.forward()
        idle.wait()
        exchange.connection.setblocking(False)
        try:
            exchange.connection.unwrap()
        finally:
            said.set()

    idle, said = threading.Event(), threading.Event()
    proxy.inject("GET", "version", reply_then_say_goodbye)
    assert caller.call("GET", "/version")["status"] == 200
    idle.set()
    assert said.wait(20)
    wait_until(lambda: not proxy.open_sockets, "the connection to close")
    assert caller.who() == "admin"


def test_a_refused_connection_is_not_sent(log_in):
    caller = log_in(cluster={"server": f"https://127.0.0.1:{free_ports(1)[0]}"})
    assert caller.call("POST", pods_path(), {})["status"] == NOT_SENT


def test_silence_and_nonsense_are_no_reply(proxy, caller):
    assert caller.who() == "admin"
    proxy.inject("POST", "pods", hang)
    proxy.inject("POST", "pods", answer_bytes(200, b"<html>"))
    assert caller.call("POST", pods_path(), {}, timeout_ms=300) == {
        "status": NO_REPLY,
        "reply": None,
        "error": "timed out",
    }
    assert caller.call("POST", pods_path(), {})["status"] == NO_REPLY


@pytest.mark.parametrize(("retry_after_s", "status", "sends"), [(1, 201, 2), (30, 429, 1), (None, 429, 1)])
def test_429_is_retried_only_as_asked_and_within_the_deadline(proxy, caller, retry_after_s, status, sends):
    proxy.inject("POST", "pods", answer(429, retry_after_s))
    assert caller.call("POST", pods_path(), pod("throttled"))["status"] == status
    assert len(proxy.seen("POST", "pods")) == sends


def test_calls_past_the_cap_wait_their_turn(proxy, caller):
    released = threading.Event()
    rule = proxy.inject("GET", "version", hold_until(released), ALWAYS)
    for _ in range(10):
        caller.begin("GET", "/version")
    wait_until(lambda: rule.hits == 2, "two calls to arrive")
    assert caller.call("GET", "/version", timeout_ms=200)["status"] == NOT_SENT
    assert rule.hits == 2
    released.set()
    assert [caller.result()["status"] for _ in range(10)] == [200] * 10


def test_stopping_ends_running_and_waiting_calls(proxy, caller):
    rule = proxy.inject("POST", "pods", hang, ALWAYS)
    for _ in range(3):
        caller.begin("POST", pods_path(), {}, timeout_ms=600_000)
    wait_until(lambda: rule.hits == 2, "two calls to arrive")
    caller.process.stdin.close()
    assert sorted(caller.result()["status"] for _ in range(3)) == [NO_REPLY, NO_REPLY, NOT_SENT]


def test_a_rejected_token_is_tried_only_twice(proxy, caller):
    rule = proxy.inject("GET", "version", answer(401), ALWAYS)
    assert caller.call("GET", "/version")["status"] == 401
    assert rule.hits == 2


def test_a_token_file_is_reread_after_a_401(control_plane, proxy, log_in, tmp_path):
    (tmp_path / "token").write_text(control_plane.tokens["nobody"] + "\n")
    caller = log_in({"tokenFile": "token"}, {"server": proxy.url, "insecure-skip-tls-verify": True})
    assert caller.who() == "nobody"
    (tmp_path / "token").write_text(control_plane.tokens["admin"])
    assert caller.who() == "nobody"
    proxy.inject("POST", "reviews", answer(401))
    assert caller.who() == "admin"


def test_a_token_cannot_add_a_header(log_in):
    assert "control character" in log_in({"token": "a\r\nImpersonate-User: b"}).who()


def test_client_certificates_from_files_and_data(control_plane, log_in):
    certificate, key = control_plane.issue_certificate("holder")
    assert log_in({"client-certificate": str(certificate), "client-key": str(key)}).who() == "holder"
    user = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    cluster = {"server": control_plane.url, "certificate-authority-data": encoded(control_plane.ca_file)}
    assert log_in(user, cluster).who() == "holder"


def test_tls_server_name_is_what_the_certificate_must_show(control_plane, log_in):
    cluster = {"server": f"https://localhost:{control_plane.port}", "certificate-authority": str(control_plane.ca_file)}
    assert "does not match" in log_in(cluster=cluster).who()
    assert log_in(cluster=cluster | {"tls-server-name": "127.0.0.1"}).who() == "admin"


def test_proxy_url_tunnels_the_connection(control_plane, log_in):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        cluster = {"server": control_plane.url, "certificate-authority": str(control_plane.ca_file)}
        caller = log_in(cluster=cluster | {"proxy-url": f"http://127.0.0.1:{listener.getsockname()[1]}"})
        caller.begin("GET", "/version")
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", control_plane.port)) as far:
            assert near.recv(4096).startswith(b"CONNECT 127.0.0.1:%d " % control_plane.port)
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while caller.process.stdout not in (ready := select.select([near, far, caller.process.stdout], [], [])[0]):
                (far if ready[0] is near else near).sendall(ready[0].recv(65536))
    assert caller.result()["status"] == 200


@pytest.mark.parametrize(("hours_left", "runs"), [(None, "x"), (1, "x"), (-1, "xx")])
def test_a_plugin_is_run_again_only_once_its_token_expires(control_plane, log_in, plugin, tmp_path, hours_left, runs):
    zone = timezone(timedelta(hours=-5 * (hours_left or 0)))
    expiry = hours_left and (datetime.now(zone) + timedelta(hours=hours_left)).isoformat()
    caller = log_in(plugin(token=control_plane.tokens["admin"], expirationTimestamp=expiry))
    assert [caller.who(), caller.who()] == ["admin", "admin"]
    assert (tmp_path / "runs").read_text() == runs


def test_a_plugin_is_run_again_after_a_401(control_plane, log_in, plugin):
    caller = log_in(plugin(token="revoked"))
    assert caller.who() == "HTTP 401: Unauthorized"
    plugin(token=control_plane.tokens["admin"])
    assert caller.who() == "admin"


def test_a_new_certificate_from_a_plugin_takes_over(control_plane, log_in, plugin):
    def issue(name):
        certificate, key = (path.read_text() for path in control_plane.issue_certificate(name))
        return plugin(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp="2000-01-01T00:00:00Z")

    caller = log_in(issue("first"))
    assert caller.who() == "first"
    issue("second")
    assert caller.who() == "second"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo log in first >&2; exit 3", "exit status 3: log in first"),
        ("echo hello", "did not print an ExecCredential"),
        ("head -c 2000000 /dev/zero; sleep 60", "printed more than 1 MiB"),
        ("", "status: needs a token"),
    ],
)
def test_a_failing_plugin_is_explained(log_in, plugin, script, cause):
    assert cause in log_in(plugin(script)).who()


def test_a_slow_plugin_outlives_the_call_that_started_it(control_plane, log_in, plugin, tmp_path):
    caller = log_in(plugin("until [ -e go ]; do sleep 0.05; done", token=control_plane.tokens["admin"]))
    assert caller.who(timeout_ms=100) == "timed out waiting for credentials"
    (tmp_path / "go").touch()
    assert caller.who() == "admin"
    assert (tmp_path / "runs").read_text() == "x"


def test_stopping_ends_a_stuck_plugin(log_in, plugin, tmp_path):
    caller = log_in(plugin("touch started; sleep 600"))
    caller.begin("GET", "/version", timeout_ms=600_000)
    wait_until((tmp_path / "started").exists, "the plugin to start")
    caller.process.stdin.close()
    assert "shutting down" in caller.result()["error"]
