"""The scheduler leaves all of nvidia.com to gpupack, so names that it knows nothing about are counted too."""

import pytest

from tests.support.audit import audit
from tests.support.kube_api import scheduling_failure
from tests.support.objects import managed_node, name_of, node, node_of, pod, share
from tests.support.priorities import ranked
from tests.support.process import wait_until

pytest_plugins = ["tests.support.cluster"]


@pytest.mark.parametrize(
    ("make_node", "resource", "beside"),
    [(node, "nvidia.com/gpu-20gb", {}), (managed_node, "nvidia.com/hostdev", share("1Gi"))],
    ids=["renamed", "beside-a-fraction"],
)
def test_resource_is_counted_never_overbooked_and_preempted(api, cluster, make_node, resource, beside):
    has, lacks = make_node("has"), make_node("lacks")
    for amounts in ("capacity", "allocatable"):
        has["status"][amounts][resource] = "3"
    cluster.add([has, lacks])
    cluster.start()
    cluster.run(ranked("middle", pod("stays", {resource: 1, **beside})))
    api.create_all(ranked("low", pod(f"low-{i}", {resource: 1, **beside})) for i in range(6))
    wait_until(lambda: all(node_of(each) or scheduling_failure(each) for each in api.pods()), "a verdict on each")
    placed = {name_of(each): node_of(each) for each in api.pods() if node_of(each)}
    assert list(placed.values()) == ["has"] * 3

    cluster.run(ranked("high", pod("urgent", {resource: 2, **beside})))
    assert cluster.removed() == placed.keys() - {"stays"}
    assert audit(api.nodes(), api.pods()) == []
