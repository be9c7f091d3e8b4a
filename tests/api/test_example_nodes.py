"""Each node in tests/nodes, from its labels to /state and to the pods that it admits."""

import pytest

from tests.support.objects import EXAMPLE_NODES, example_node, name_of, pod, share

STEMS = sorted(path.stem for path in EXAMPLE_NODES.glob("*.json"))
# Each card's mode and MiB, in any order. None is what the file does not reveal.
CARDS = {
    "whole": [("whole", 81559)] * 8,
    "time-slicing": [("time-slicing", 15360)] * 4,
    "time-slicing-renamed": [("time-slicing", 15360)] * 2,
    "time-slicing-xid": [("time-slicing", 15360)] * 4,
    "mps": [("mps", 40960)] * 2,
    "mig-mixed": [("mig", 81559)] * 2,
    "mig-mixed-partial": [("whole", 81559)] * 2 + [("mig", 81559)] * 2,
    "mig-mixed-time-slicing": [("time-slicing", 81559), ("mig", 81559)],
    "heterogeneous": [("whole", 40960), ("whole", None), ("whole", None)],
    "plugin-off": [("whole", 40960)] * 4,
}


def cards_of(serve, stem):
    [node] = serve([example_node(stem)]).state()["nodes"]
    return node["gpus"]


@pytest.mark.parametrize("stem", STEMS)
def test_node_admits_exactly_its_allocatable(serve, stem):
    node = example_node(stem)
    gpupack = serve([node])
    allocatable = {key: int(n) for key, n in node["status"]["allocatable"].items() if key.startswith("nvidia.com/")}
    for resource in ("nvidia.com/gpu.shared", "nvidia.com/mig-7g.80gb"):
        allocatable.setdefault(resource, 0)
    for resource, count in allocatable.items():
        outcomes = [gpupack.schedule(pod(f"p{i}", {resource: 1}), [name_of(node)]) for i in range(count + 1)]
        # The kubelet could hand out a replica of the failed card.
        expected = 0 if stem == "time-slicing-xid" else count
        assert outcomes.count(name_of(node)) == expected, resource
    assert gpupack.schedule(pod("fraction", share("1Gi")), [name_of(node)]) is None


@pytest.mark.parametrize(("stem", "expected"), CARDS.items(), ids=CARDS)
def test_state_shows_the_physical_cards(serve, stem, expected):
    cards = cards_of(serve, stem)
    assert sorted(((each["mode"], each["memoryMiB"]) for each in cards), key=str) == sorted(expected, key=str)
    assert all(each["uuid"] is None for each in cards)


@pytest.mark.parametrize(
    ("stem", "profiles"),
    [("mig-single", ["1g.5gb"] * 7), ("mig-mixed", ["1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"])],
)
def test_state_shows_the_slices_of_each_card(serve, stem, profiles):
    assert [sorted(part["profile"] for part in each["slices"]) for each in cards_of(serve, stem)] == [profiles] * 2


def test_slices_with_unknowable_parents_are_marked_as_a_guess(serve):
    slices = [part for each in cards_of(serve, "mig-mixed-partial") for part in each["slices"]]
    assert [part["estimated"] for part in slices] == [True] * 6


def test_gke_cards_are_counted_from_their_clients(serve):
    cards = cards_of(serve, "gke-time-sharing")
    assert [(each["mode"], each["replicas"]) for each in cards] == [("time-slicing", 4)] * 2
    assert all(each["memoryMiB"] is None or each["estimated"] for each in cards)


@pytest.mark.parametrize("stem", ["time-slicing-xid", "mig-single-invalid"])
def test_state_says_why_a_node_is_unusable(serve, stem):
    state = serve([example_node(stem)]).state()
    assert state["nodes"][0]["warnings"]
    assert state["summary"]["freeMemoryMiB"] == 0


def test_card_of_a_plugin_pod_is_marked_as_a_guess(serve):
    gpupack = serve([example_node("whole")])
    gpupack.schedule(pod("p", {"nvidia.com/gpu": 2}), ["gpu-whole"])
    assert [each["estimated"] for each in gpupack.bookings()] == [True, True]


def test_node_in_the_middle_of_a_mig_change_takes_no_pods(serve):
    node = example_node("mig-mixed")
    node["metadata"]["labels"]["nvidia.com/mig.config.state"] = "pending"
    assert serve([node]).schedule(pod("p", {"nvidia.com/mig-1g.10gb": 1}), [name_of(node)]) is None
