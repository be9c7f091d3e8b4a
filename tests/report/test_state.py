"""/state for pollers. Every reply that these tests read is held to docs/reference/openapi.yaml."""

import gzip
import json
import random
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlencode, urlsplit

import jsonschema
import pytest
import yaml

from tests.support.client import Client
from tests.support.fault_proxy import FaultProxy, hold_until
from tests.support.objects import (
    EXAMPLE_NODES,
    booked_pod,
    card,
    example_node,
    managed_node,
    mig_card,
    name_of,
    plugin_node,
    pod,
    share,
)
from tests.support.process import ROOT

OPENAPI = yaml.safe_load((ROOT / "docs/reference/openapi.yaml").read_text())
GZIP = {"Accept-Encoding": "gzip"}
V100 = "Tesla-V100-SXM2-16GB"
HOSTILE = '<b a="1">\\\'\n\t\x1b[2J\x7f é'


def decoded(reply):
    return gzip.decompress(reply.body) if reply.headers["Content-Encoding"] == "gzip" else reply.body


def get(client, path, headers=None):
    reply = client.send("GET", path, headers=headers)
    operation = OPENAPI["paths"][urlsplit(path).path]["get"]
    promised = operation["responses"][str(reply.status)]
    assert all(name in reply.headers for name in promised.get("headers", {}))
    if reply.status == 200:
        assert set(parse_qs(urlsplit(path).query)) <= {each["name"] for each in operation.get("parameters", [])}
    if "content" in promised:
        media_type = reply.headers.get_content_type()
        body = json.loads(decoded(reply)) if media_type == "application/json" else reply.body.decode()
        schema = promised["content"][media_type]["schema"] | {"components": OPENAPI["components"]}
        jsonschema.Draft202012Validator(schema).validate(body)
    return reply


def state(client, **query):
    reply = get(client, f"/state?{urlencode(query)}")
    assert reply.status == 200, reply.body
    return reply.json()


def names(shown):
    return [node["name"] for node in shown["nodes"]]


def memory(figures):
    return figures["bookedMemoryMiB"], figures["freeMemoryMiB"], figures["strandedMemoryMiB"]


def within(namespace, item):
    item["metadata"]["namespace"] = namespace
    return item


@pytest.fixture
def stranger(cleanup):
    """stranger(gpupack) is a caller of the status listener who has no token."""

    def connect(gpupack):
        client = Client(gpupack.status_port)
        cleanup.callback(client.close)
        return client

    return connect


def test_every_documented_path_and_every_kind_of_node_match_the_openapi_file(serve):
    nodes = [example_node(path.stem) for path in EXAMPLE_NODES.glob("*.json")] + [managed_node("m", [mig_card()])]
    gpupack = serve(nodes)
    for number, limits in enumerate([share("8Gi"), {"nvidia.com/gpu": 1}, {"nvidia.com/gpu": 1}]):
        assert gpupack.schedule(pod(f"p{number}", limits), [name_of(node) for node in nodes])
    assert {get(gpupack.http, path).status for path in OPENAPI["paths"]} == {200}
    summary = state(gpupack.http)["summary"]
    assert summary["leading"] is True
    assert memory(summary) == tuple(map(sum, zip(*map(memory, summary["models"]), strict=True)))
    assert sum(each["memoryMiB"] for each in summary["namespaces"]) == summary["bookedMemoryMiB"]


def test_filters_pick_nodes_and_leave_the_summary_whole(serve):
    a10 = card(model="NVIDIA-A10")
    nodes = [managed_node("east-1", [a10]), managed_node("east-2", [card(model="NVIDIA-A100")]), plugin_node("west")]
    waiting = [within("red", pod("r", share("1Gi"))), pod("d", share("1Gi"))]
    http = serve([*nodes, within("red", booked_pod("p", "east-1", a10, 1024)), *waiting]).http
    assert names(state(http, node="ast-")) == ["east-1", "east-2"]
    assert names(state(http, model="a10,v100")) == ["east-1", "west"]
    assert names(state(http, model="a100", node="west")) == []
    red = state(http, namespace="red")
    assert (names(red), [each["name"] for each in red["pending"]]) == (["east-1"], ["r"])
    assert state(http, summary="true") == {"summary": red["summary"]} == {"summary": state(http)["summary"]}


@pytest.mark.parametrize(("limit", "sizes"), [(5, [5, 5, 2]), (6, [6, 6]), (99, [12])])
def test_pages_cover_each_node_once_in_name_order(serve, limit, sizes):
    http = serve([managed_node(f"n{number}") for number in reversed(range(12))]).http
    pages = [state(http, limit=limit)]
    while token := pages[-1]["continue"]:
        pages.append(state(http, limit=limit, **{"continue": token}))
    assert [len(page["nodes"]) for page in pages] == sizes
    assert [name for page in pages for name in names(page)] == [f"n{number}" for number in range(12)]
    assert ["pending" in page for page in pages] == [True] + [False] * (len(pages) - 1)


def test_bad_parameters_are_named(serve):
    http = serve([managed_node("a")]).http
    bad = ["limit=0", "limit=-1", "limit=1x", "limit=" + "9" * 30, "summary=yes", "summary", "nodes=a", "node=a&node=b"]
    for query in bad:
        reply = get(http, f"/state?{query}")
        assert reply.status == 400
        assert f'"{query.partition("=")[0]}"' in reply.json()["Error"]
    assert [get(http, f"/state?{query}").status for query in ("node=a%00b", "%ff%22=1")] == [400, 400]


def test_the_etag_holds_until_something_that_shows_changes(serve):
    gpupack = serve([managed_node("a"), managed_node("b")])
    small, huge = pod("small", share("1Gi")), pod("huge", share("1Ti"))
    changes = [
        lambda: gpupack.filter(small, ["a"]),
        lambda: gpupack.bind(small, "a"),
        lambda: gpupack.filter(huge, ["a"]),
        lambda: gpupack.http.call("DELETE", f"/pods/{small['metadata']['uid']}"),
    ]
    for change in changes:
        known = {"If-None-Match": get(gpupack.http, "/state").headers["ETag"]}
        for headers in known, known | GZIP:
            reply = get(gpupack.http, "/state", headers)
            assert (reply.status, reply.body) == (304, b"")
        assert get(gpupack.http, "/state?node=b", known).status == 200
        change()
        assert get(gpupack.http, "/state", known).status == 200


def test_gzip_is_sent_only_when_accepted_and_holds_the_same_text(serve):
    http = serve([managed_node(f"n{number}", 8) for number in range(1100)]).http
    for path in "/state", "/state?summary=true", "/state?node=none", "/state?limit=1&continue=n5":
        plain, packed = http.send("GET", path), http.send("GET", path, headers={"Accept-Encoding": "br, gzip;q=0.5"})
        assert gzip.decompress(packed.body) == plain.body
    assert len(http.send("GET", "/state", headers=GZIP).body) < len(http.send("GET", "/state").body) / 3
    assert "Content-Encoding" not in get(http, "/state?limit=1", {"Accept-Encoding": "gzip;q=0, br"}).headers


@pytest.mark.parametrize(("node_count", "cookie_bytes"), [(8200, 0), (5000, 30000), (50000, 30000)])
def test_a_large_cluster_is_sent_whole_in_every_form(serve, tmp_path, cleanup, node_count, cookie_bytes):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=status -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    nodes = [f"n{number}" for number in range(node_count)]
    options = "--status-listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key
    gpupack = serve([managed_node(name) for name in nodes], *options)
    anonymous = Client(gpupack.status_port, ssl.create_default_context(cafile=certificate))
    cleanup.callback(anonymous.close)
    cookie = {"Cookie": "a=" + "x" * cookie_bytes} if cookie_bytes else {}

    for client in gpupack.http, anonymous:
        for headers in cookie, cookie | GZIP:
            whole = client.send("GET", "/state", headers=headers)
            assert names(json.loads(decoded(whole))) == nodes
            head = client.send("HEAD", "/state", headers=headers)
            assert (head.status, int(head.headers["Content-Length"])) == (200, len(whole.body))
            assert (
                client.send("GET", "/state", headers=headers | {"If-None-Match": whole.headers["ETag"]}).status == 304
            )


@pytest.mark.parametrize(
    ("limits", "expected", "largest"),
    [
        ([share("4Gi")], (4096, 12288, 0), (12288, 100, 0)),
        ([share("12Gi")], (12288, 0, 4096), (4096, 100, 0)),
        ([share("12Gi"), share("1Gi")], (13312, 3072, 0), (3072, 100, 0)),
        ([share(compute=75)], (12288, 0, 4096), (4096, 25, 0)),
        ([share("1Gi", 50), share("1Gi", 50)], (2048, 0, 14336), (0, 0, 0)),
        ([share("1Gi", 100)], (16384, 0, 0), (0, 0, 0)),
        ([share("1Gi") | {"cpu": 64}], (1024, 0, 15360), (0, 0, 0)),
        ([], (0, 16384, 0), (16384, 100, 1)),
    ],
)
def test_the_summary_tells_free_from_stranded(serve, limits, expected, largest):
    cordoned = managed_node("cordoned", 2)
    cordoned["spec"]["unschedulable"] = True
    gpupack = serve([managed_node("a"), cordoned])
    for number, each in enumerate(limits):
        assert gpupack.schedule(pod(f"p{number}", each), ["a"])
    summary = state(gpupack.http)["summary"]
    (model,) = summary["models"]
    assert (model["model"], model["gpus"], memory(model), memory(summary)) == (V100, 3, expected, expected)
    assert model["largest"] == dict(zip(["memoryMiB", "compute", "gpus"], largest, strict=True))


def test_namespaces_are_charged_in_gpu_memory_whatever_they_asked_for(serve):
    gpupack = serve([plugin_node("whole", 3), plugin_node("shared", 1, 4), managed_node("mig", [mig_card()])])
    for node, limits in ("whole", {"nvidia.com/gpu": 1}), ("shared", {"nvidia.com/gpu": 1}), ("mig", share("30Gi")):
        assert gpupack.schedule(within(node, pod("p", limits)), [node])
    summary = state(gpupack.http)["summary"]
    assert [tuple(each.values()) for each in summary["namespaces"]] == [
        ("mig", 1, 40320),
        ("whole", 1, 16384),
        ("shared", 1, 4096),
    ]
    assert [(each["largest"]["memoryMiB"], each["largest"]["gpus"]) for each in summary["models"]] == [
        (20096, 0),
        (16384, 2),
    ]


def test_pending_pods_have_their_reasons(serve):
    device = card()
    nodes = [managed_node("a", [device]), plugin_node("b"), plugin_node("c")]
    pods = [booked_pod("big", "a", device, 16000), pod("new", share("1Gi")), pod("typo", share(8000)), pod("no-gpu")]
    gpupack = serve(nodes + pods)
    assert not gpupack.schedule(pod("refused", share("1Gi")), ["a", "b", "c"])
    reasons = {each["name"]: each["reason"] for each in state(gpupack.http)["pending"]}
    assert reasons.keys() == {"new", "typo", "refused"}
    assert reasons["new"] is None
    assert "8000Mi" in reasons["typo"]
    assert reasons["refused"].startswith("no GPU has enough room free")


def test_only_the_first_500_pending_pods_are_listed(serve):
    shown = state(serve([managed_node("a"), *(pod(f"p{number}", share("1Gi")) for number in range(501))]).http)
    assert [each["name"] for each in shown["pending"]] == [f"p{number}" for number in range(500)]
    assert shown["summary"]["pendingPods"] == 501


def test_the_cache_shows_a_stranger_nothing_that_it_made_for_others(serve, stranger):
    device = card()
    pods = [booked_pod("secret", "a", device, 1024), pod("secret-2", share("1Gi"), {"gpupack.io/policy": "secret"})]
    gpupack = serve(
        [managed_node("a", [device]), *(within("secret", p) for p in pods)], "--status-listen", "127.0.0.1:0"
    )
    outside = stranger(gpupack)
    for headers in {}, GZIP:
        assert b"secret" in decoded(get(gpupack.http, "/state", headers))
        hidden = decoded(get(outside, "/state", headers))
        assert b"secret" not in hidden
        assert len(json.loads(hidden)["pending"]) == len(json.loads(hidden)["nodes"][0]["gpus"][0]["pods"]) == 1
    assert get(outside, "/state?namespace=secret").status == 403


def test_markup_quotes_and_control_characters_stay_text(serve):
    device = card(model=HOSTILE)
    waiting = within(HOSTILE, pod(HOSTILE, share("1Gi"), {"gpupack.io/policy": HOSTILE}))
    bound = within(HOSTILE, booked_pod(HOSTILE + "2", HOSTILE, device, 1024))
    http = serve([managed_node(HOSTILE, [device]), managed_node("z"), bound, waiting]).http
    reply = get(http, "/state?" + urlencode({"namespace": HOSTILE}))
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert min(reply.body) >= ord(" ")
    (node,), (pending,) = reply.json()["nodes"], reply.json()["pending"]
    assert node["name"] == node["gpus"][0]["pods"][0]["namespace"] == pending["name"] == HOSTILE
    assert '<b a="1">' in pending["reason"]
    assert names(state(http, **{"continue": state(http, limit=1)["continue"]})) == ["z"]


def test_pollers_see_whole_replies_and_no_stale_node_while_pods_come_and_go(serve):
    nodes = [f"n{number}" for number in range(6)]
    gpupack = serve([managed_node(name, 2) for name in nodes])
    chance, running = random.Random(1), {}

    def poll(headers):
        for _ in range(40):
            shown = json.loads(decoded(gpupack.http.send("GET", "/state", headers=headers)))
            booked = sum(each["memoryMiB"] for node in shown["nodes"] for gpu in node["gpus"] for each in gpu["pods"])
            assert booked == shown["summary"]["bookedMemoryMiB"]

    with ThreadPoolExecutor() as pool:
        pollers = [pool.submit(poll, headers) for headers in ({}, GZIP)]
        for number in range(60):
            new = pod(f"p{number}", share(f"{chance.randint(1, 12)}Gi"))
            if node := gpupack.schedule(new, nodes):
                running[new["metadata"]["uid"]] = node
            if chance.random() < 0.6:
                leaver = chance.choice(list(running))
                gpupack.http.call("DELETE", f"/pods/{leaver}")
                del running[leaver]
            assert {each["uid"]: each["node"] for each in gpupack.bookings()} == running
        for poller in pollers:
            poller.result()


def test_nodes_that_come_and_go_are_followed(api, connect):
    gpupack = connect()
    for name in "b", "a":
        api.create(managed_node(name))
        gpupack.wait_for(lambda name=name: names(state(gpupack.http)) == [name], f"only {name}", 10)
        api.wipe()
    gpupack.wait_for(lambda: state(gpupack.http)["summary"]["models"] == [], "no nodes", 10)


def test_a_pod_shows_as_bound_before_the_watch_says_so(api, control_plane, start_gpupack, tmp_path, cleanup):
    proxy, released = cleanup.enter_context(FaultProxy(control_plane)), threading.Event()
    api.create(managed_node("a"))
    item = api.create(pod("p", share("1Gi")))
    gpupack = start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig"))
    rule = proxy.inject("POST", "/binding", hold_until(released))
    proxy.watches_flow.clear()
    with ThreadPoolExecutor(1) as pool:
        binding = pool.submit(gpupack.schedule, item, ["a"])
        gpupack.wait_for(lambda: rule.hits, "the Binding to be sent")
        assert [each["state"] for each in gpupack.bookings()] == ["binding"]
        released.set()
        assert binding.result() == "a"
    assert [each["state"] for each in gpupack.bookings()] == ["bound"]
