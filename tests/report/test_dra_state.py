"""The cards of NVIDIA's DRA driver and their pods, as a saved cluster shows them."""

from tests.support import dra
from tests.support.lending import lending_node
from tests.support.objects import booked_pod, card, cards_of, managed_node, mig_card, node, pod, share, whole


def allocated(name, device, *pod_names):
    results = [{"request": "gpu", "driver": dra.DRIVER, "pool": "a", "device": device}]
    users = [{"resource": "pods", "name": each, "uid": each} for each in pod_names]
    return dra.claim(name) | {"status": {"allocation": {"devices": {"results": results}}, "reservedFor": users}}


def cards_shown(gpupack):
    (state,) = gpupack.state()["nodes"]
    return [
        (each["uuid"], each["mode"], [(pod["name"], pod["slice"]) for pod in each["pods"]]) for each in state["gpus"]
    ]


def test_cards_slices_and_their_pods_are_shown_in_any_order_of_objects(serve):
    cards = [card(), card(), mig_card()]
    pods = [dra.claiming_pod(name, nodeName="a") for name in ("one", "two", "sliced")]
    # As where DRA serves nvidia.com/gpu.
    pods.append(pod("plain", whole(), nodeName="a"))
    claims = [
        allocated("x", "gpu-0", "one", "two"),
        allocated("y", "gpu-2-mig-3", "sliced"),
        allocated("z", "gpu-1", "plain"),
    ]
    items = [node("a"), dra.resource_slice("a", cards), *claims, *pods]
    on_cards = [[("one", None), ("two", None)], [("plain", None)], [("sliced", 3)]]
    for order in (items, items[::-1]):
        gpupack = serve(order)
        assert [(uuid, mode, sorted(on)) for uuid, mode, on in cards_shown(gpupack)] == [
            (each["uuid"], "dra", on) for each, on in zip(cards, on_cards, strict=True)
        ]
        state = gpupack.state()
        assert (state["summary"]["pods"], state["summary"]["freeMemoryMiB"]) == (4, 0)
        assert state["summary"]["bookedMemoryMiB"] == 2 * 16384 + 40320
        assert state["nodes"][0]["warnings"] == []


def test_the_beta_form_of_a_slice_is_read(serve):
    listed = dra.resource_slice("a", cards := [card()])
    listed["spec"]["devices"] = [{"name": each.pop("name"), "basic": each} for each in listed["spec"]["devices"]]
    assert cards_shown(serve([node("a"), listed])) == [(cards[0]["uuid"], "dra", [])]


def test_a_card_that_is_listed_several_ways_is_one_card(serve):
    uuid = "GPU-1"
    listed = dra.resource_slice("a", [])
    listed["spec"]["devices"] = [
        dra.device("gpu-0", 81559, type="gpu", uuid=uuid),
        dra.device("gpu-vfio-0", 81559, type="vfio", uuid=uuid),
        *(dra.device(f"possible-{n}", 9984, type="mig", profile="1g.10gb", parentUUID=uuid) for n in range(7)),
    ]
    items = [node("a"), listed, dra.claiming_pod("p", nodeName="a")]
    assert cards_shown(serve([*items, allocated("x", "gpu-vfio-0", "p")])) == [(uuid, "dra", [("p", None)])]
    assert cards_shown(serve([*items, allocated("x", "possible-5", "p")])) == [(uuid, "dra", [("p", 0)])]


def test_nothing_is_handed_out_while_a_slice_or_a_claim_is_there(serve):
    for served, warning in (
        (managed_node("a", 2), "labelled gpupack.io/managed"),
        (lending_node("a", 2), "both serve"),
    ):
        for sign in (dra.resource_slice("a", cards_of(served)), allocated("x", "gpu-0")):
            gpupack = serve([served, sign])
            for each in (pod("share", share("1Gi")), pod("whole", whole()), dra.claiming_pod("claim")):
                assert "DRA" in gpupack.filter(each, ["a"])["FailedAndUnresolvableNodes"]["a"]
            assert gpupack.schedule(dra.claiming_pod("default", schedulerName="default-scheduler"), ["a"]) == "a"
            assert warning in gpupack.state()["nodes"][0]["warnings"][0]


def test_other_drivers_close_nothing_and_a_fraction_under_dra_is_warned_of(serve):
    served = managed_node("a")
    other = dra.resource_slice("a", cards_of(served), "compute-domain.nvidia.com")
    assert serve([served, other]).schedule(pod("share", share("1Gi")), ["a"]) == "a"
    items = [served, dra.resource_slice("a", cards_of(served)), booked_pod("old", "a", *cards_of(served), 1024)]
    assert "can give away cards" in serve(items).state()["nodes"][0]["warnings"][1]
