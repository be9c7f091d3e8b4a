"""Claims, plain pods and fractions together, with both schedulers, where DRA serves nvidia.com/gpu as from 1.36."""

import pytest

from tests.extender.webhook.conftest import refusal, scheduler_of, submit, typed
from tests.support import dra
from tests.support.admission import created, url_of
from tests.support.audit import uuids_of
from tests.support.control_plane import ControlPlane, missing_programs
from tests.support.kube_api import scheduling_failure
from tests.support.objects import (
    card,
    cards_of,
    managed_node,
    name_of,
    node,
    node_of,
    owned_by,
    plugin_node,
    share,
    whole,
)
from tests.support.process import Process, find_program, wait_until
from tests.support.scheduler import Scheduler

GATES = ["--feature-gates=DRAExtendedResource=true"]
NODES = 50  # of each kind, with two cards each


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    if missing := missing_programs():
        pytest.skip(f"needs {', '.join(missing)}")
    with ControlPlane(tmp_path_factory.mktemp("dra"), GATES) as running:
        yield running


@pytest.fixture
def schedulers(control_plane, api, start_replica, port, tmp_path, cleanup):
    cleanup.enter_context(created(api, dra.device_class(extendedResourceName="nvidia.com/gpu")))
    gpupack = start_replica(at=port)
    cleanup.enter_context(Scheduler(tmp_path, control_plane.kubeconfig, gpupack.port, options=GATES))
    options = [f"--kubeconfig={control_plane.kubeconfig}", "--secure-port=0", "--leader-elect=false", *GATES]
    cleanup.enter_context(
        Process([find_program("kube-scheduler"), *options, "--kube-api-qps=500"], tmp_path / "default.log")
    )
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "the webhook to answer")
    wait_until(lambda: scheduler_of(api, typed(whole(), schedulerName="gpupack")) != "gpupack", "the class to be seen")
    return gpupack


def post(api, item):
    return api.call("POST", url_of(item).rpartition("/")[0], item)


def wait_bound(api, count):
    def waiting():
        return [each for each in api.pods() if not node_of(each)]

    try:
        wait_until(lambda: len(api.pods()) - len(waiting()) >= count, f"{count} pods to be bound", 120)
    except TimeoutError as error:
        error.add_note("\n".join(f"{name_of(each)}: {scheduling_failure(each)}" for each in waiting()[:5]))
        raise


def test_pods_that_waited_for_gpupack_before_the_driver_came_are_replaced_or_told(
    control_plane, api, webhook, tmp_path, cleanup
):
    cleanup.enter_context(Scheduler(tmp_path, control_plane.kubeconfig, webhook.port, options=GATES))
    api.create(node("late"))
    wait_until(lambda: scheduler_of(api, typed(whole(), namespace="opted-in")) == "gpupack", "the webhook to answer")
    wants = [typed(whole(), each, "opted-in") for each in (None, None, {"gpupack.io/models": "H100"})]
    replaced, told, constrained = (
        submit(api, each) for each in (owned_by("app", wants[0]), wants[1], owned_by("app", wants[2]))
    )
    for each in (dra.device_class(extendedResourceName="nvidia.com/gpu"), dra.resource_slice("late", [card()])):
        cleanup.enter_context(created(api, each))
    for each in (replaced, told):
        api.wait_event(each, "MissedWebhook")
    assert set(map(name_of, api.pods())) == {name_of(told), name_of(constrained)}
    assert "MissedWebhook" not in api.event_reasons(constrained)


def test_no_card_is_given_twice_and_no_pod_waits_that_the_default_scheduler_could_place(api, schedulers, cleanup):
    cleanup.callback(api.call, "DELETE", f"{dra.DRA}/v1/resourceslices")
    cleanup.callback(api.call, "DELETE", f"{dra.DRA}/v1/namespaces/default/resourceclaims")
    # Half of the driver's nodes have also been labelled managed, by mistake.
    served = [managed_node(f"dra-{n}", 2) for n in range(NODES)]
    managed = [managed_node(f"managed-{n}", 2) for n in range(NODES)]
    api.create_all([each if n % 2 else node(name_of(each)) for n, each in enumerate(served)])
    api.create_all([*managed, *(plugin_node(f"plugin-{n}", 2) for n in range(NODES))])
    for each in served:
        post(api, dra.resource_slice(name_of(each), cards_of(each)))

    def modes():
        return [card["mode"] for each in schedulers.state()["nodes"] for card in each["gpus"]]

    wait_until(lambda: modes().count("dra") == 2 * NODES, "the driver's cards")

    # The claims are split between the schedulers, and there are more fractions than the managed nodes hold.
    for n in range(NODES):
        post(api, dra.claim(f"claim-{n}"))
    claiming = [
        dra.claiming_pod(f"claim-{n}", schedulerName=("gpupack", "default-scheduler")[n % 2]) for n in range(NODES)
    ]
    api.create_all(claiming)
    fractions = [submit(api, typed(share("10Gi"))) for _ in range(2 * NODES + 3)]
    wait_bound(api, 3 * NODES)
    # These fill every card that is left, however they ask.
    ways = [typed(whole()), typed(whole(), schedulerName="gpupack"), typed(whole(), namespace="opted-in")]
    plain = [submit(api, ways[n % 3]) for n in range(3 * NODES)]
    wait_bound(api, 6 * NODES)

    pods = {name_of(each): each for each in api.pods()}
    assert all(node_of(pods[name_of(each)]) for each in [*claiming, *plain])
    shared = [uuid for each in fractions if node_of(pods[name_of(each)]) for uuid in uuids_of(pods[name_of(each)])]
    assert sorted(shared) == sorted(card["uuid"] for each in managed for card in cards_of(each))
    claims = api.call("GET", f"{dra.DRA}/v1/resourceclaims")["items"]
    results = [
        (result["pool"], result["device"], user["name"])
        for each in claims
        if "allocation" in each["status"]
        for result in each["status"]["allocation"]["devices"]["results"]
        for user in each["status"]["reservedFor"]
    ]
    assert len({each[:2] for each in results}) == len(results) == 2 * NODES

    def shown():
        return sorted(
            (each["node"], f"gpu-{each['gpu']['index']}", each["name"])
            for each in schedulers.bookings()
            if each["gpu"]["mode"] == "dra"
        )

    wait_until(lambda: shown() == sorted(results), "/state to show each claim's pod on its card")
    (left_over, *_) = (each for each in pods.values() if not node_of(each))
    api.wait_refused(left_over, "served through DRA")
