"""How `gpupack serve` logs in to a real API server, and keeps up with it through faults."""

import json
import shutil
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.fault_proxy import ALWAYS, FaultProxy, answer, answer_bytes, error_event, hang
from tests.support.objects import booked_pod, card, managed_node, pod, share
from tests.support.process import wait_until

POD_LISTS, POD_WATCHES = r"/pods\?limit=\d+&fieldSelector=status(?!.*continue=)", r"/pods\?watch=true"
TOO_LARGE = {"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}


@pytest.fixture
def gpu(api):
    """The one card of the node `n`."""
    only = card()
    api.create(managed_node("n", [only]))
    return only


@pytest.fixture
def resident(api, gpu):
    """A pod that takes the whole card."""
    return api.create(booked_pod("resident", "n", gpu, gpu["memoryMiB"]))


@pytest.fixture
def log_in(control_plane, tmp_path, start_gpupack):
    def start(user=None, cluster=None, **settings):
        kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", user, cluster)
        return start_gpupack("--kubeconfig", kubeconfig, **settings)

    return start


@pytest.fixture
def proxy(control_plane, api, cleanup):
    return cleanup.enter_context(FaultProxy(control_plane))


@pytest.fixture
def through_proxy(proxy, tmp_path, start_gpupack):
    def start(user=None):
        server = start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig", user))
        wait_until(lambda: proxy.seen("GET", POD_WATCHES), "the watch to start")
        return server

    return start


def booked(server):
    return sorted(each["name"] for each in server.bookings())


def wait_booked(server, names):
    wait_until(lambda: booked(server) == names, f"the bookings to be {names}")


def test_token(log_in, resident):
    assert booked(log_in()) == ["resident"]


def test_client_certificate(control_plane, log_in, resident):
    certificate, key = control_plane.issue_certificate("operator", "system:masters")
    assert booked(log_in({"client-certificate": str(certificate), "client-key": str(key)})) == ["resident"]


def test_exec_plugin_runs_once_and_with_no_signal_blocked(control_plane, log_in, resident, tmp_path):
    script = """
import json, os, signal, sys
print(len(signal.pthread_sigmask(signal.SIG_BLOCK, [])), file=open(sys.argv[1], "a"))
print(json.dumps(json.loads(os.environ["KUBERNETES_EXEC_INFO"]) | {"status": {"token": os.environ["TOKEN"]}}))
"""
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": sys.executable,
        "args": ["-c", script, str(tmp_path / "blocked")],
        "env": [{"name": "TOKEN", "value": control_plane.tokens["admin"]}],
    }
    assert booked(log_in({"exec": plugin}, env={"TOKEN": "overridden"})) == ["resident"]
    assert (tmp_path / "blocked").read_text() == "0\n"


def test_in_cluster_credentials(control_plane, start_gpupack, resident, tmp_path):
    shutil.copy(control_plane.ca_file, tmp_path / "ca.crt")
    (tmp_path / "token").write_text(control_plane.tokens["admin"])
    env = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(control_plane.port),
        "GPUPACK_SERVICE_ACCOUNT_DIR": str(tmp_path),
    }
    assert booked(start_gpupack(env=env)) == ["resident"]


def test_a_rotated_token_file_is_picked_up(control_plane, log_in, resident, tmp_path):
    (tmp_path / "token").write_text("expired")
    server = log_in({"tokenFile": "token"}, wait_ready=False)
    assert "401" in wait_until(lambda: server.logged("list failed"), "a refusal")[0]["error"]
    (tmp_path / "new").write_text(control_plane.tokens["admin"])
    (tmp_path / "new").rename(tmp_path / "token")
    server.wait_for(server.is_ready, "the new token to be used")
    assert booked(server) == ["resident"]


def test_a_server_signed_by_another_authority_is_not_trusted(control_plane, log_in):
    other, _ = control_plane.issue_certificate("other")
    server = log_in(cluster={"server": control_plane.url, "certificate-authority": str(other)}, wait_ready=False)
    assert "certificate" in wait_until(lambda: server.logged("list failed"), "a refusal")[0]["error"]
    assert not server.is_ready()


def test_missing_rights_are_logged_in_the_servers_words(control_plane, log_in):
    server = log_in({"token": control_plane.tokens["nobody"]}, wait_ready=False)
    assert 'User "nobody" cannot list' in wait_until(lambda: server.logged("list failed"), "a refusal")[0]["error"]
    assert not server.is_ready()


def test_a_long_list_is_paged_and_starts_over_when_its_token_expires(api, gpu, proxy, through_proxy):
    names = [f"p{number:03}" for number in range(510)]
    api.create_all(booked_pod(name, "n", gpu, 1) for name in names)
    proxy.inject("GET", "continue=", answer(429))
    proxy.inject("GET", "continue=", answer(410))
    assert booked(through_proxy()) == names
    queries = [
        parse_qs(urlsplit(each.path).query) for each in proxy.seen("GET", r"/pods\?limit=500&fieldSelector=status")
    ]
    assert ["continue" in query for query in queries] == [False, True, True, False, True]
    assert not any("resourceVersion" in query for query in queries)


@pytest.mark.parametrize(
    "fault",
    [error_event(410), answer(410), answer(504, **TOO_LARGE), answer_bytes(200, b'{"type":"DELE\n')],
    ids=["410 in a 200", "410", "version too large", "garbled event"],
)
def test_a_relist_frees_the_card_of_a_pod_deleted_unseen(api, resident, proxy, through_proxy, fault):
    server = through_proxy()
    waiting = api.create(pod("waiting", share("1Gi")))
    assert not server.filter(waiting, ["n"]).get("NodeNames")
    proxy.watches_flow.clear()
    api.delete(resident)
    assert booked(server) == ["resident"]
    proxy.inject("GET", POD_WATCHES, fault)
    proxy.cut_watches()
    wait_until(lambda: booked(server) == [] and server.is_ready(), "the relist")
    assert server.schedule(waiting, ["n"]) == "n"


def test_a_cut_or_throttled_watch_resumes_without_a_list(api, gpu, resident, proxy, through_proxy):
    proxy.watch_piece_bytes = 7
    server = through_proxy()
    lists = len(proxy.seen("GET", POD_LISTS))
    api.delete(resident)
    wait_booked(server, [])
    throttled = proxy.inject("GET", POD_WATCHES, answer(429, retry_after_s=1))
    proxy.cut_watches()
    api.create(booked_pod("newcomer", "n", gpu, 1024))
    wait_booked(server, ["newcomer"])
    assert throttled.hits == 1
    assert len(proxy.seen("GET", POD_LISTS)) == lists
    first, *_, last = (parse_qs(urlsplit(each.path).query) for each in proxy.seen("GET", POD_WATCHES))
    assert last["resourceVersion"] != first["resourceVersion"]


def test_a_watch_resumes_from_a_bookmark(api, gpu, proxy, through_proxy):
    version = api.patch(api.nodes()[0], {"metadata": {"labels": {"a": "b"}}})["metadata"]["resourceVersion"]
    stale = {"metadata": {"resourceVersion": "1"}, "items": []}
    bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}}
    proxy.inject("GET", POD_LISTS, answer_bytes(200, json.dumps(stale).encode()))
    proxy.inject("GET", POD_WATCHES, answer_bytes(200, json.dumps(bookmark).encode() + b"\n"))
    through_proxy()
    wait_until(lambda: len(proxy.seen("GET", POD_WATCHES)) > 1, "the next watch")
    assert parse_qs(proxy.seen("GET", POD_WATCHES)[1].path)["resourceVersion"] == [version]


def test_a_reply_that_is_no_list_is_not_taken_for_an_empty_one(resident, proxy, through_proxy):
    proxy.inject("GET", POD_LISTS, answer_bytes(200, b'{"metadata": {"resourceVersion": "1"}}'))
    server = through_proxy()
    assert booked(server) == ["resident"]
    assert "items: missing" in server.logged("list failed")[0]["error"]


def test_a_deeply_nested_pod_stops_neither_list_nor_watch(api, gpu, log_in):
    def create_deep(name):
        created = api.create(booked_pod(name, "n", gpu, 1024))
        fields = json.loads('{"f:a":' * 300 + "{}" + "}" * 300)
        entry = {
            "manager": "m",
            "operation": "Update",
            "apiVersion": "v1",
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        }
        patched = api.patch(created, {"metadata": {"managedFields": [entry]}})
        assert patched["metadata"]["managedFields"][0]["fieldsV1"] == fields

    create_deep("listed")
    server = log_in()
    create_deep("watched")
    api.create(booked_pod("next", "n", gpu, 1024))
    wait_booked(server, ["listed", "next", "watched"])
    assert not server.logged("watch failed")


def test_a_throttled_binding_is_sent_again(api, gpu, proxy, through_proxy):
    server = through_proxy()
    waiting = api.create(pod("waiting", share("1Gi")))
    proxy.inject("POST", "/binding", answer(429, retry_after_s=1))
    assert server.schedule(waiting, ["n"]) == "n"
    assert len(proxy.seen("POST", "/binding")) == 2
    assert api.get(waiting)["spec"]["nodeName"] == "n"


def test_sigterm_ends_a_list_that_hangs(proxy, tmp_path, start_gpupack):
    rule = proxy.inject("GET", "limit=", hang, ALWAYS)
    server = start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig"), wait_ready=False)
    wait_until(lambda: rule.hits, "a list")
    server.stop()
    assert server.popen.returncode == 0
