"""Urgent pods get room on a real device, through /preempt and through gpupack's own evictions."""

import time

import pytest

from tests.support.audit import audit
from tests.support.client import HttpError
from tests.support.objects import booked_pod, card, managed_node, name_of, plugin_node, pod, share
from tests.support.priorities import create_classes, ranked
from tests.support.process import wait_until

RESERVED = "internal.gpupack.io/reserved"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
MERGE = {"Content-Type": "application/merge-patch+json"}


def two_cards(*tenants):
    """A node of two 16Gi cards, and pods given as (name, rank, card, GiB)."""
    cards = [card(), card()]
    pods = [ranked(rank, booked_pod(name, "a", cards[on], gib * 1024)) for name, rank, on, gib in tenants]
    return managed_node("a", cards), pods


def preempt(gpupack, preemptor, proposal, whole_pods=False):
    wrap = (lambda item: item) if whole_pods else (lambda item: {"UID": item["metadata"]["uid"]})
    victims = {
        node: {"Pods": pods and [wrap(each) for each in pods], "NumPDBViolations": 0} for node, pods in proposal.items()
    }
    body = {"Pod": preemptor, "NodeNameToVictims": None, "NodeNameToMetaVictims": None}
    body["NodeNameToVictims" if whole_pods else "NodeNameToMetaVictims"] = victims
    answer = gpupack.http.call("POST", "/preempt", body)["NodeNameToMetaVictims"]
    return {node: [each["UID"] for each in chosen["Pods"]] for node, chosen in answer.items()}


def uids(*pods):
    return [each["metadata"]["uid"] for each in pods]


@pytest.mark.parametrize("whole_pods", [False, True])
def test_proposal_that_frees_half_on_each_card_is_amended(serve, whole_pods):
    node, pods = two_cards(
        ("a1", "low", 0, 4), ("a2", "middle", 0, 4), ("a3", "top", 0, 8), ("b1", "low", 1, 4), ("b2", "top", 1, 12)
    )
    answer = preempt(
        serve([node, *pods]), ranked("high", pod("urgent", share("8Gi"))), {"a": [pods[0], pods[3]]}, whole_pods
    )
    assert answer == {"a": uids(pods[1], pods[0], pods[3])}


def test_node_where_no_victims_would_do_is_dropped(serve):
    node, pods = two_cards(("a1", "low", 0, 4), ("a2", "high", 0, 12), ("b1", "low", 1, 4), ("b2", "top", 1, 12))
    urgent = ranked("high", pod("urgent", share("8Gi")))
    assert preempt(serve([node, *pods]), urgent, {"a": [pods[0], pods[2]], "unknown": [pods[0]]}) == {}


@pytest.mark.parametrize("nobody", [None, []])
def test_empty_proposal_is_filled_with_the_fewest_and_lowest(serve, nobody):
    node, pods = two_cards(
        *[(f"a{i}", "low", 0, 2) for i in range(8)], ("b1", "low", 1, 8), ("b2", "low", 1, 2), ("b3", "middle", 1, 6)
    )
    urgent = ranked("high", pod("urgent", share("8Gi")))
    assert preempt(serve([node, *pods]), urgent, {"a": nobody}) == {"a": uids(pods[8])}


def test_pod_of_several_cards_clears_the_least_crowded(serve):
    cards = [card() for _ in range(4)]
    counts = [3, 1, 2, 1]
    pods = [ranked("low", booked_pod(f"p{i}-{j}", "a", cards[i], 1024)) for i in range(4) for j in range(counts[i])]
    answer = preempt(serve([managed_node("a", cards), *pods]), ranked("high", pod("urgent", share(gpus=2))), {"a": []})
    assert sorted(answer["a"]) == sorted(uids(pods[3], pods[6]))


def test_malformed_proposal_names_the_field(serve):
    gpupack = serve([managed_node("a")])
    with pytest.raises(HttpError, match="NodeNameToMetaVictims"):
        gpupack.http.call("POST", "/preempt", {"Pod": pod("p"), "NodeNameToMetaVictims": {"a": {"Pods": [{}]}}})


@pytest.fixture
def cluster(api, connect, start_scheduler):
    """cluster(node, pods) runs those pods, so that an eviction leaves them terminating, and starts both programs."""
    create_classes(api)

    def start(node, pods):
        api.create(node)
        for each in pods:
            running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            api.patch(api.create(each), {"status": running}, "status")
        gpupack = connect()
        start_scheduler(gpupack)
        return gpupack

    yield start
    api.call("DELETE", BUDGETS)


def leaving(api):
    return {name_of(each) for each in api.pods() if "deletionTimestamp" in each["metadata"]}


def finish_leaving(api):
    for each in api.pods():
        if "deletionTimestamp" in each["metadata"]:
            api.delete(each)


def protect(api, names, allowed):
    selector = {"matchExpressions": [{"key": "name", "operator": "In", "values": names}]}
    api.call(
        "POST", BUDGETS, {"metadata": {"name": "budget"}, "spec": {"selector": selector, "maxUnavailable": allowed}}
    )
    healthy = {"currentHealthy": len(names), "desiredHealthy": len(names) - allowed, "expectedPods": len(names)}
    api.call(
        "PATCH",
        f"{BUDGETS}/budget/status",
        {"status": {"observedGeneration": 1, "disruptionsAllowed": allowed, **healthy}},
        MERGE,
    )


def reasons(api, item):
    found = api.call("GET", f"/api/v1/events?fieldSelector=involvedObject.uid={item['metadata']['uid']}")["items"]
    return {event["reason"] for event in found}


FULL = [("a1", "low", 0, 8), ("a2", "low", 0, 4), ("a3", "middle", 0, 4), ("b1", "middle", 1, 16)]


def test_full_gpu_beside_spare_cpu_is_preempted_and_the_room_is_kept(api, cluster):
    cluster(*two_cards(*FULL))
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    assert wait_until(lambda: leaving(api), "an eviction") == {"a1"}
    victim = api.get({"kind": "Pod", "metadata": {"namespace": "default", "name": "a1"}})
    assert api.get(urgent)["metadata"]["annotations"][RESERVED] == "a"
    wait_until(lambda: "Preempted" in reasons(api, victim) and "Preempting" in reasons(api, urgent), "both Events")
    late = api.create(ranked("low", pod("late", share("4Gi"))))
    api.wait_refused(late)
    finish_leaving(api)
    api.wait_bound(urgent, 10)
    assert not leaving(api)
    assert "nodeName" not in api.get(late)["spec"]
    assert audit(api.nodes(), api.pods()) == []


def test_reservation_outlives_a_restart_and_no_one_else_gets_or_adds_to_it(api, cluster, connect):
    gpupack = cluster(*two_cards(*FULL))
    urgent = api.create(ranked("high", pod("urgent", share("8Gi"))))
    wait_until(lambda: leaving(api), "an eviction")
    gpupack.stop()
    finish_leaving(api)
    # The scheduler does not know this one's port, so the other pod is offered first.
    restarted = connect()
    assert not restarted.filter(ranked("middle", pod("other", share("4Gi"))), ["a"])["NodeNames"]
    assert preempt(restarted, api.get(urgent), {"a": []}) == {}
    assert restarted.filter(ranked("top", pod("more-urgent", share("8Gi"))), ["a"])["NodeNames"] == ["a"]


@pytest.mark.parametrize(
    ("rank", "size"), [("polite", "8Gi"), ("low", "8Gi"), ("middle", "16Gi")], ids=["never", "equal", "hopeless"]
)
def test_nobody_is_evicted_for_a_pod_that_may_not_or_cannot_gain(api, cluster, rank, size):
    cluster(*two_cards(*FULL))
    api.wait_refused(api.create(ranked(rank, pod("waiting", share(size)))))
    time.sleep(2)
    assert not leaving(api)


@pytest.mark.parametrize(
    ("names", "allowed", "victims"), [(["a1"], 0, {"b1"}), (["a1", "a2"], 1, {"b1"}), (["a1", "a2"], 2, {"a1", "a2"})]
)
def test_disruption_budgets_send_it_to_other_victims(api, cluster, names, allowed, victims):
    cluster(*two_cards(*FULL))
    protect(api, names, allowed)
    urgent = api.create(ranked("high", pod("urgent", share("12Gi"))))
    wait_until(lambda: "Preempting" in reasons(api, urgent), "the evictions")
    assert leaving(api) == victims


def test_two_urgent_pods_each_get_their_own_victim(api, cluster):
    cluster(*two_cards(("a1", "low", 0, 16), ("b1", "low", 1, 8), ("b2", "low", 1, 8)))
    urgent = [api.create(ranked("high", pod(f"urgent-{i}", share("8Gi")))) for i in range(2)]
    wait_until(lambda: all(RESERVED in api.get(each)["metadata"].get("annotations", {}) for each in urgent), "both")
    assert wait_until(lambda: leaving(api), "an eviction") == {"a1"}
    finish_leaving(api)
    for each in urgent:
        api.wait_bound(each, 10)
    assert not leaving(api)


def test_schedulers_victim_for_cpu_is_joined_by_the_one_on_the_card(api, cluster):
    node, pods = two_cards(("a1", "middle", 0, 16), ("b1", "top", 1, 16))
    cpu = node["status"]["allocatable"]["cpu"]
    cluster(node, [*pods, ranked("low", pod("hog", {"cpu": cpu}, nodeName="a"))])
    urgent = api.create(ranked("high", pod("urgent", {**share("8Gi"), "cpu": 1})))
    wait_until(lambda: leaving(api) == {"hog", "a1"}, "both victims")
    assert RESERVED not in api.get(urgent)["metadata"].get("annotations", {})
    finish_leaving(api)
    api.wait_bound(urgent, 10)


def test_scheduler_preempts_for_a_plugin_gpu_through_the_verb(api, cluster):
    one = {"nvidia.com/gpu": 1}
    cluster(plugin_node("a", 2), [ranked(rank, pod(rank, one, nodeName="a")) for rank in ("low", "middle")])
    urgent = api.create(ranked("high", pod("urgent", one)))
    assert wait_until(lambda: leaving(api), "a victim") == {"low"}
    finish_leaving(api)
    api.wait_bound(urgent, 10)


def test_reservation_whose_victims_never_leave_lapses_and_is_made_again(api, cluster):
    cluster(*two_cards(*FULL))
    api.create(ranked("high", pod("urgent", share("8Gi"), {RESERVED: "a"})))
    assert wait_until(lambda: leaving(api), "an eviction", 40) == {"a1"}


@pytest.mark.parametrize("cpu", [0, 1], ids=["gpu-short", "cpu-short-too"])
def test_pod_is_told_of_a_budget_and_preempts_once_it_lifts(api, cluster, cpu):
    node, pods = two_cards(("a1", "low", 0, 16), ("b1", "top", 1, 16))
    cluster(node, [*pods, ranked("low", pod("hog", {"cpu": node["status"]["allocatable"]["cpu"]}, nodeName="a"))])
    protect(api, ["a1"], 0)
    urgent = api.create(ranked("high", pod("urgent", {**share("8Gi"), "cpu": cpu})))
    wait_until(lambda: "PreemptionBlocked" in reasons(api, urgent), "an Event")
    assert not leaving(api)
    api.call("DELETE", BUDGETS)
    wait_until(lambda: leaving(api) == {"a1", *["hog"] * cpu}, "the evictions")
