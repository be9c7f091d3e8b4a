"""The main job: plain GPU pods and fractions, as users write them, in one priority order through one install."""

from tests.fakes.device_plugin import GPU
from tests.node.pods import FULL, create, disturbed, living, refusal, run, seen_by
from tests.support.objects import card, share

WHOLE = {GPU: 1}


def test_urgent_pods_of_either_kind_preempt_the_cheapest_pods_of_either_kind(cluster, node, priority_classes):
    cards = [card() for _ in range(5)]
    node.start(cards)
    create(cluster, {"low-whole": WHOLE, "low-9": share("9Gi")}, priorityClassName="low")
    create(cluster, {"middle-whole": WHOLE, "middle-10": share("10Gi")}, priorityClassName="middle")
    create(cluster, {"high-14": share("14Gi")}, priorityClassName="high")
    seen = seen_by(cluster, "low-whole", "low-9", "middle-whole", "middle-10", "high-14")
    assert sorted(uuid for uuids in seen.values() for uuid in uuids) == sorted(each["uuid"] for each in cards)
    assert run(cluster, {"low-7": share("7Gi")}, priorityClassName="low")["low-7"] == seen["low-9"]
    assert run(cluster, {"low-6": share("6Gi")}, priorityClassName="low")["low-6"] == seen["middle-10"]

    # These outrank nobody, and wait throughout.
    waiting = {"waiting-whole": WHOLE, "waiting-15": share("15Gi")}
    create(cluster, waiting, priorityClassName="low")
    for name in waiting:
        assert FULL in refusal(cluster, name)
    assert {pod["spec"]["schedulerName"] for pod in living(cluster).values()} == {"gpupack"}

    def preempt(name, limits, priority, *victims):
        """Gives the cards that the pod sees, having checked that these victims went and no other pod was touched."""
        before = {key: pod for key, pod in living(cluster).items() if key not in waiting}
        cards_seen = run(cluster, {name: limits}, priorityClassName=priority)[name]
        assert set(disturbed(cluster, *before.values())) == set(victims)
        for victim in victims:
            assert victim not in living(cluster)
            assert "Preempted" in cluster.event_reasons(before[victim])
        return cards_seen

    # One low pod is cheaper than two.
    assert preempt("high-12", share("12Gi"), "high", "low-whole") == seen["low-whole"]
    # Two low pods are cheaper than one middle pod.
    assert preempt("high-whole", WHOLE, "high", "low-9", "low-7") == seen["low-9"]
    # A fraction takes only the room that it needs.
    assert preempt("middle-5", share("5Gi"), "middle", "low-6") == seen["middle-10"]
    # One middle pod is cheaper than two.
    assert preempt("last-whole", WHOLE, "high", "middle-whole") == seen["middle-whole"]

    node.wait_held(seen["low-whole"] | seen["middle-10"] | seen["high-14"])
    assert {name for name, pod in living(cluster).items() if "nodeName" not in pod["spec"]} == set(waiting)


def test_a_namespace_that_opts_out_keeps_its_plain_pods_with_the_default_scheduler(cluster, node, opted_out):
    cards = [card(), card()]
    node.start(cards)
    seen = run(cluster, {"whole": WHOLE}) | run(cluster, {"fraction": share("1Gi")})
    assert seen["whole"] | seen["fraction"] == {each["uuid"] for each in cards}
    schedulers = {name: pod["spec"]["schedulerName"] for name, pod in living(cluster).items()}
    assert schedulers == {"whole": "default-scheduler", "fraction": "gpupack"}
