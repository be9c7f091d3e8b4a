"""gpupack status and gpupack explain."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.client import Client
from tests.support.commands import HOSTILE, HOSTILE_AS_TEXT, run, save
from tests.support.control_plane import kubeconfig_of
from tests.support.gpupack import gpupack_binary
from tests.support.objects import booked_pod, card, managed_node, node, plugin_node, pod, share

STATUS = ("--status-listen", "127.0.0.1:0")


def refused(item, message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return item | {"status": {"conditions": [condition]}}


def busy_cluster():
    """Four 40Gi cards with 4, 10, 2 and 18Gi free, and two nodes of other kinds."""
    cards = [card(40960) for _ in range(4)]
    pods = [booked_pod(f"user-{i}", "gpu-7", cards[i], (40 - free) * 1024) for i, free in enumerate([4, 10, 2, 18])]
    return [managed_node("gpu-7", cards), plugin_node("whole", cards=2), node("cpu"), *pods]


def url_of(server):
    return f"http://127.0.0.1:{server.port}"


@pytest.fixture
def explain(tmp_path):
    def ask(items, *options):
        done = run("explain", "--cluster", save(tmp_path / "saved.json", items), *options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return ask


@pytest.mark.parametrize(
    ("limits", "miss"),
    [
        (share("24Gi"), "needs 24Gi on one card; the most free is 18Gi, on gpu-7 card 3"),
        (share("18433Mi"), "needs 18433Mi on one card; the most free is 18432Mi, on gpu-7 card 3"),
        (share("90Gi"), "needs 90Gi on one card; the most free is 18Gi, on gpu-7 card 3"),
        (share(compute=50), "needs 50% compute on one card; the nearest has 18Gi and 100% free, on gpu-7 card 3"),
        (share("24Gi", gpus=3), "needs 3 cards with room on one node; the most is 2, on gpu-7"),
        ({"nvidia.com/gpu": 3}, "needs 3 of nvidia.com/gpu on one node; the most free is 2, on whole"),
    ],
)
def test_a_pending_pod_is_told_its_nearest_miss(explain, limits, miss):
    verdict = json.loads(explain([*busy_cluster(), pod("big", limits)], "big", "--json"))
    assert (verdict["state"], verdict["nearestMiss"]) == ("pending", miss)
    assert sum(each["nodes"] for each in verdict["reasons"]) == 3


def test_a_pod_short_of_cpu_is_told_so(explain):
    items = [managed_node("a"), pod("hog", {"cpu": 60}, nodeName="a"), pod("p", {**share("1Gi"), "cpu": 8})]
    assert "needs 8 CPUs; a has the GPU room, but only 4 free" in explain(items, "p")


def test_a_bound_pod_is_shown_with_its_device(explain):
    text = explain(busy_cluster(), "user-3")
    assert "default/user-3 is bound on gpu-7" in text
    assert "22Gi of card 3 (Tesla-V100-SXM2-16GB)" in text


def test_with_room_it_says_so_and_quotes_the_scheduler(explain):
    text = explain([*busy_cluster(), refused(pod("small", share("1Gi")), "unbound volume")], "small")
    assert "gpupack has room for it on 1 node" in text
    assert "kube-scheduler says: unbound volume" in text


def test_a_saved_cluster_shows_what_a_selector_rules_out(explain):
    text = explain([*busy_cluster(), pod("p", share("1Gi"), nodeSelector={"zone": "b"})], "p")
    assert "3      ruled out by a node selector" in text


def test_an_invalid_pod_is_told_the_fix(explain):
    assert "8000Mi" in explain([*busy_cluster(), pod("p", share(8000))], "p")


def test_explaining_changes_nothing(serve):
    server = serve([*busy_cluster(), pod("small", share("1Gi"))])
    before = server.state()
    assert "has room" in run("explain", "small", "--server", url_of(server)).stdout
    assert server.state() == before


def test_a_pod_in_another_namespace_is_not_found(serve):
    done = run("explain", "user-0", "-n", "a&b=c", "--server", url_of(serve(busy_cluster())))
    assert (done.returncode, done.stdout) == (1, "")
    assert 'no unfinished pod "user-0" in namespace "a&b=c"; -n chooses' in done.stderr


def test_the_status_port_explains_only_by_uid_and_names_no_pod(serve, cleanup):
    items = busy_cluster()
    client = Client(serve(items, *STATUS).status_port)
    cleanup.callback(client.close)
    for query in ("namespace=default&name=user-3", "uid=default/user-3", ""):
        assert client.send("GET", f"/explain?{query}").status == 400
    verdict = client.call("GET", f"/explain?uid={items[-1]['metadata']['uid']}")
    assert verdict["node"] == "gpu-7"
    assert "user-" not in json.dumps(verdict)


def test_status_is_the_same_from_a_server_and_a_file(serve, tmp_path):
    items = busy_cluster()
    server = serve(items)
    text = run("status", "--server", url_of(server)).stdout
    assert ["gpu-7", "4", "fractional", "160Gi", "34Gi", "ready"] in [line.split() for line in text.splitlines()]
    assert "126Gi booked" in text
    assert run("status", "--cluster", save(tmp_path / "saved.json", items)).stdout == text
    assert json.loads(run("status", "--server", url_of(server), "--json").stdout) == server.state()


def test_names_and_reasons_show_as_text(explain, tmp_path):
    items = [managed_node(HOSTILE), refused(pod(HOSTILE, share("24Gi")), HOSTILE)]
    assert explain(items, HOSTILE).count(HOSTILE_AS_TEXT) == 3
    assert json.loads(explain(items, HOSTILE, "--json"))["schedulerMessage"] == HOSTILE
    saved = tmp_path / "saved.json"
    assert HOSTILE_AS_TEXT in run("status", "--cluster", saved).stdout
    assert json.loads(run("status", "--cluster", saved, "--json").stdout)["nodes"][0]["name"] == HOSTILE
    assert HOSTILE_AS_TEXT in run("explain", "--cluster", saved, "-n", HOSTILE, "p").stderr


def test_two_sources_are_refused(tmp_path):
    done = run("status", "--cluster", tmp_path / "a", "--kubeconfig", tmp_path / "b")
    assert done.returncode == 2
    assert "only one of" in done.stderr


def test_a_live_server_quotes_the_scheduler(api, connect):
    api.create(managed_node("a"))
    waiting = api.create(pod("small", share("1Gi")))
    api.patch(waiting, {"status": refused(waiting, "unbound volume")["status"]}, "status")
    assert "kube-scheduler says: unbound volume" in run("explain", "small", "--server", url_of(connect())).stdout


def test_the_users_own_rights_decide(api, control_plane, tmp_path):
    api.create(pod("p", share("1Gi")))
    assert "is gpupack installed" in run("explain", "p", "--kubeconfig", control_plane.kubeconfig).stderr
    assert "-n chooses the namespace" in run("explain", "absent", "--kubeconfig", control_plane.kubeconfig).stderr
    certificate, key = control_plane.issue_certificate("nobody")
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    nobody = control_plane.write_kubeconfig(tmp_path / "kubeconfig", user)
    assert "forbidden" in run("explain", "p", "--kubeconfig", nobody).stderr
    assert "see --gpupack-namespace" in run("status", "--kubeconfig", nobody).stderr


def replica(name, namespace="gpus"):
    ports = [{"name": "status", "containerPort": 8080}]
    return {"metadata": {"name": name, "namespace": namespace}, "spec": {"containers": [{"ports": ports}]}}


@pytest.fixture
def plugin(serve, cleanup, tmp_path):
    """Runs kubectl-gpupack through a stand-in for the API server, since the real one will not proxy to loopback."""
    waiting = pod("big", share("24Gi"))
    waiting["metadata"]["namespace"] = "team"
    picky = refused(pod("picky", share("24Gi"), nodeSelector={"zone": "b"}), "no node matches the selector")
    finished = pod("done", share("1Gi"), nodeName="gpu-7") | {"status": {"phase": "Succeeded"}}
    pods = {f"/api/v1/namespaces/team/pods/{each['metadata']['name']}": each for each in (waiting, picky, finished)}
    leader = Client(serve([*busy_cluster(), *pods.values()], *STATUS).status_port)
    cleanup.callback(leader.close)
    replicas = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            target, _, rest = self.path.partition("/proxy")
            if target == "/api/v1/namespaces/gpus/pods/leader:8080":
                answer = leader.call("GET", rest)
            elif rest:
                answer = {"summary": {"leading": False}}
            else:
                answer = pods.get(target, {"items": replicas})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    proxy = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    cleanup.callback(proxy.shutdown)
    config = kubeconfig_of({"server": f"http://127.0.0.1:{proxy.server_port}"}, {})
    config["contexts"][0]["context"]["namespace"] = "team"
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(json.dumps(config))
    link = tmp_path / "kubectl-gpupack"
    link.symlink_to(gpupack_binary())

    def call(found, *arguments):
        replicas[:] = found
        return run(*arguments, program=link, env={"HOME": str(tmp_path), "KUBECONFIG": ""})

    return call


def test_the_plugin_asks_the_leader_in_the_kubeconfigs_namespace(plugin):
    found = [replica("follower"), replica("leader"), replica("another")]
    assert "team/big is pending: needs 24Gi on one card" in plugin(found, "explain", "big").stdout
    text = plugin(found, "status").stdout
    assert "gpu-7" in text
    assert "big" not in text
    assert "user-" not in plugin(found, "status", "--json").stdout


def test_the_plugin_does_not_guess_between_namespaces(plugin):
    done = plugin([replica("lookalike", "team"), replica("leader")], "status")
    assert done.returncode == 1
    assert "choose with --gpupack-namespace" in done.stderr


def test_status_says_why_a_name_or_a_reason_is_missing(plugin, tmp_path):
    hidden = plugin([replica("leader")], "status").stdout
    assert "(hidden)  not asked of gpupack" in hidden
    assert "Names are hidden" in hidden
    named = run("status", "--cluster", save(tmp_path / "saved.json", [node("a"), pod("p", share("1Gi"))])).stdout
    assert "try explain" in named
    assert "hidden" not in named


def test_a_pod_on_an_unhealthy_card_is_told_the_fault(explain):
    cards = [card(), card(healthy=False, reason="Xid 79")]
    items = [managed_node("a", cards), *(booked_pod(f"p{i}", "a", cards[i], 1024) for i in range(2))]
    assert "unhealthy" not in explain(items, "p0")
    assert "card 1 is unhealthy: Xid 79" in explain(items, "p1")


def test_a_finished_pod_is_said_to_have_finished(plugin, explain):
    assert "team/done is finished: its phase is Succeeded" in plugin([replica("leader")], "explain", "done").stdout
    assert "is finished: its phase is Failed" in explain([node("a"), pod("p") | {"status": {"phase": "Failed"}}], "p")


def test_the_scheduler_speaks_first_if_gpupack_was_not_asked(plugin):
    lines = plugin([replica("leader")], "explain", "picky").stdout.splitlines()
    assert lines[0] == "team/picky is pending, and kube-scheduler says: no node matches the selector"
    assert "needs 24Gi on one card" in lines[2]


def test_a_pod_that_gpupack_refused_counts_as_asked(serve, cleanup):
    big = pod("big", share("24Gi"))
    server = serve([*busy_cluster(), big])
    client = Client(server.port)
    cleanup.callback(client.close)
    client.call("POST", "/filter", {"Pod": big, "NodeNames": ["gpu-7"]})
    assert json.loads(run("explain", "big", "--json", "--server", url_of(server)).stdout)["asked"] is True


def test_json_may_be_asked_for_as_of_kubectl(explain):
    items = busy_cluster()
    for option in (["-o", "json"], ["-ojson"], ["-o=json"]):
        assert explain(items, *option, "user-3") == explain(items, "user-3", "--json")
    for option in (["-o", "yaml"], ["-o"]):
        done = run("status", *option)
        assert (done.returncode, done.stderr) == (2, "gpupack: -o takes only json\n")
