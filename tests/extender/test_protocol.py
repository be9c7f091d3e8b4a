"""The extender's verbs as kube-scheduler sees them, on a cluster file."""

import json

import pytest

from tests.support.gpupack import extender_args, refusals
from tests.support.objects import booked_pod, card, managed_node, name_of, node, pod, share

HALF_FULL, FULL = card(), card()
NODES = [
    managed_node("empty"),
    managed_node("half-full", [HALF_FULL]),
    managed_node("full", [FULL]),
    managed_node("small", [card(2048)]),
    node("no-gpus"),
]
NAMES = [name_of(each) for each in NODES]
CLUSTER = [*NODES, booked_pod("half", "half-full", HALF_FULL, 8192), booked_pod("all", "full", FULL, 16384)]
both_forms = pytest.mark.parametrize("offer", [NAMES, NODES], ids=["names", "whole nodes"])


@pytest.fixture
def gpupack(serve):
    return serve(CLUSTER, "--policy", "best-fit", "--hold-seconds", 60)


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probes_answer(gpupack, path):
    assert gpupack.http.send("GET", path).status == 200


def test_filter_returns_the_names_that_fit_and_no_reasons(gpupack):
    filtered = gpupack.filter(pod("p", share("4Gi")), [*NAMES, "unknown"])
    assert sorted(filtered["NodeNames"]) == ["empty", "half-full"]
    assert not filtered.get("Error")
    assert refusals(filtered) == {}


def test_filter_echoes_whole_nodes_when_sent_them(gpupack):
    filtered = gpupack.filter(pod("p", share("4Gi")), NODES)
    assert sorted(filtered["Nodes"]["items"], key=name_of) == NODES[:2]


def test_filter_passes_only_nodes_that_were_offered(gpupack):
    assert gpupack.filter(pod("p", share("4Gi")), ["empty"])["NodeNames"] == ["empty"]
    assert not gpupack.filter(pod("q", share("4Gi")), []).get("NodeNames")


@both_forms
def test_refusal_leaves_the_scheduler_no_node_to_try_preemption_on(gpupack, offer):
    filtered = gpupack.filter(pod("p", share("12Gi")), offer[1:])
    assert not filtered.get("NodeNames")
    assert not (filtered.get("Nodes") or {}).get("items")
    assert filtered["FailedNodes"] == {}
    reasons = filtered["FailedAndUnresolvableNodes"]
    assert set(reasons) == {"half-full", "full", "small", "no-gpus"}
    # The scheduler groups equal reasons, and uses them as a printf format.
    assert reasons["half-full"] == reasons["full"] != reasons["small"]
    assert "%" not in "".join(refusals(filtered).values())


def test_pod_without_gpus_passes_everywhere_and_binds(gpupack):
    plain = pod("p", {"cpu": 1})
    assert sorted(gpupack.filter(plain, NAMES)["NodeNames"]) == sorted(NAMES)
    assert gpupack.bind(plain, "full") == ""
    assert gpupack.node_state("full")["freeCpuMilli"] == 63000


@both_forms
def test_prioritize_gives_ten_to_the_tightest_fit_alone(gpupack, offer):
    scores = gpupack.prioritize(pod("p", share("4Gi")), offer[:2])
    assert scores.pop("half-full") == 10
    assert all(type(score) is int and 0 <= score < 10 for score in scores.values())


def test_prioritize_picks_one_best_among_equal_nodes(serve):
    names = ["a", "b", "c"]
    scores = serve(map(managed_node, names)).prioritize(pod("p", share("4Gi")), names)
    assert list(scores.values()).count(10) == 1


def test_spread_policy_prefers_the_emptier_node(serve):
    assert serve(CLUSTER, "--policy", "spread").schedule(pod("p", share("4Gi")), NAMES) == "empty"


def test_names_are_read_from_any_valid_json(gpupack):
    item = json.dumps(pod("p", share("4Gi"), {"decoy": '"NodeNames": ["full"]'}))
    body = f'{{ "NodeNames" : [\n"half\\u002dfull" ,\t"a\\"]b" ], "Later": {{"NodeNames": ["empty"]}}, "Pod": {item} }}'
    assert gpupack.http.call("POST", "/filter", body.encode())["NodeNames"] == ["half-full"]


def test_replies_let_go_keep_its_connection(gpupack):
    reply = gpupack.http.send("POST", "/filter", extender_args(pod("p", share("4Gi")), NAMES))
    assert reply.headers["Content-Type"].startswith("application/json")
    assert reply.headers["Content-Length"] == str(len(reply.body.rstrip()))
    assert reply.headers.get("Connection", "").lower() != "close"


GOOD_ARGS = extender_args(pod("p", share("4Gi")), NAMES)
NOT_OBJECTS = [b"", b"{", b"[]", b"null", b"\xff\xfe", b"[" * 100_000, b'{"Pod":' * 50_000]
BAD_ARGS = [
    *((body, "") for body in NOT_OBJECTS),
    (json.dumps(GOOD_ARGS).encode()[:-2], ""),
    (json.dumps(GOOD_ARGS).encode() + b"{}", ""),
    (GOOD_ARGS | {"Pod": None}, "Pod"),
    (GOOD_ARGS | {"Pod": "p"}, "Pod"),
    (GOOD_ARGS | {"Pod": {"metadata": {"uid": "u", "namespace": "default"}}}, "name"),
    (GOOD_ARGS | {"NodeNames": None}, "NodeNames"),
    (GOOD_ARGS | {"NodeNames": "empty"}, "NodeNames"),
    (GOOD_ARGS | {"NodeNames": ["empty", 7]}, "NodeNames"),
    (GOOD_ARGS | {"NodeNames": None, "Nodes": {"items": [{}]}}, "Nodes"),
]


def test_malformed_filter_and_prioritize_are_explained_and_change_nothing(gpupack):
    before = gpupack.state()
    for body, field in BAD_ARGS:
        error = gpupack.http.call("POST", "/filter", body).get("Error")
        assert error and field in error, body
        assert gpupack.http.send("POST", "/prioritize", body).status == 400, body
    assert gpupack.state() == before


def test_malformed_bind_names_the_field(gpupack):
    good = {"PodName": "p", "PodNamespace": "default", "PodUID": "u", "Node": "empty"}
    for body in NOT_OBJECTS:
        assert gpupack.http.call("POST", "/bind", body)["Error"]
    for field in good:
        for value in (None, "", 7):
            assert field in gpupack.http.call("POST", "/bind", good | {field: value})["Error"]


def test_bind_refuses_a_pod_that_it_has_never_seen(gpupack):
    before = gpupack.state()
    assert gpupack.bind(pod("stranger", share("1Gi")), "empty")
    assert gpupack.state() == before


@pytest.mark.parametrize("target", ["full", "no-gpus", "unknown"])
def test_bind_checks_the_node_again(gpupack, target):
    item = pod("p", share("4Gi"))
    gpupack.filter(item, NAMES)
    assert gpupack.bind(item, target)
    assert {each["name"] for each in gpupack.bookings() if each["state"] != "held"} == {"half", "all"}


def test_web_pages_cannot_call_the_verbs(gpupack):
    before = gpupack.state()
    for path in ("/filter", "/prioritize", "/bind"):
        assert gpupack.http.send("POST", path, GOOD_ARGS, {"Origin": "http://page.example"}).status == 403
    assert gpupack.state() == before


def test_unknown_path_and_wrong_method_are_refused(gpupack):
    assert gpupack.http.send("GET", "/nothing").status == 404
    assert gpupack.http.send("GET", "/bind").status == 405


def test_state_totals_add_up(gpupack):
    summary = gpupack.state()["summary"]
    assert (summary["nodes"], summary["gpus"], summary["pods"]) == (5, 4, 2)
    assert (summary["memoryMiB"], summary["bookedMemoryMiB"], summary["freeMemoryMiB"]) == (51200, 24576, 26624)
    [gpu] = gpupack.node_state("half-full")["gpus"]
    assert (gpu["uuid"], gpu["mode"], gpu["estimated"]) == (HALF_FULL["uuid"], "fractional", False)
    assert [(each["namespace"], each["name"], each["memoryMiB"]) for each in gpu["pods"]] == [("default", "half", 8192)]
