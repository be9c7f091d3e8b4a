"""/preempt, where kube-scheduler proposes victims and gpupack amends them."""

import pytest

from tests.support.client import HttpError
from tests.support.objects import booked_pod, card, managed_node, pod, share
from tests.support.priorities import ranked, two_cards


def uids(*pods):
    return [each["metadata"]["uid"] for each in pods]


@pytest.mark.parametrize("whole_pods", [False, True])
def test_proposal_that_frees_half_on_each_card_is_amended(serve, whole_pods):
    node, pods = two_cards(
        ("a1", "low", 0, 4), ("a2", "middle", 0, 4), ("a3", "top", 0, 8), ("b1", "low", 1, 4), ("b2", "top", 1, 12)
    )
    answer = serve([node, *pods]).preempt(
        ranked("high", pod("urgent", share("8Gi"))), {"a": [pods[0], pods[3]]}, whole_pods
    )
    assert answer == {"a": uids(pods[1], pods[0], pods[3])}


def test_node_where_no_victims_would_do_is_dropped(serve):
    node, pods = two_cards(("a1", "low", 0, 4), ("a2", "high", 0, 12), ("b1", "low", 1, 4), ("b2", "top", 1, 12))
    urgent = ranked("high", pod("urgent", share("8Gi")))
    assert serve([node, *pods]).preempt(urgent, {"a": [pods[0], pods[2]], "unknown": [pods[0]]}) == {}


@pytest.mark.parametrize("nobody", [None, []])
def test_empty_proposal_is_filled_with_the_fewest_and_lowest(serve, nobody):
    node, pods = two_cards(
        *[(f"a{i}", "low", 0, 2) for i in range(8)], ("b1", "low", 1, 8), ("b2", "low", 1, 2), ("b3", "middle", 1, 6)
    )
    urgent = ranked("high", pod("urgent", share("8Gi")))
    assert serve([node, *pods]).preempt(urgent, {"a": nobody}) == {"a": uids(pods[8])}


def test_pod_of_several_cards_clears_the_least_crowded(serve):
    cards = [card() for _ in range(4)]
    counts = [3, 1, 2, 1]
    pods = [ranked("low", booked_pod(f"p{i}-{j}", "a", cards[i], 1024)) for i in range(4) for j in range(counts[i])]
    answer = serve([managed_node("a", cards), *pods]).preempt(ranked("high", pod("urgent", share(gpus=2))), {"a": []})
    assert sorted(answer["a"]) == sorted(uids(pods[3], pods[6]))


def test_malformed_proposal_names_the_field(serve):
    gpupack = serve([managed_node("a")])
    with pytest.raises(HttpError, match="NodeNameToMetaVictims"):
        gpupack.http.call("POST", "/preempt", {"Pod": pod("p"), "NodeNameToMetaVictims": {"a": {"Pods": [{}]}}})
