"""One cluster and one release serve every test in this folder."""

import os

import pytest

from tests.node import previous
from tests.node.cluster import NODE, NodeCluster, obstacle
from tests.node.gpu_node import MANAGED, GpuNode
from tests.node.images import GPUPACK_REPOSITORY, all_images, gpupack_image
from tests.node.release import DRIVER_ENV, Release
from tests.support.objects import INVENTORY, card, inventory
from tests.support.priorities import CLASSES


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    if lacking := obstacle():
        give_up(f"the one-node cluster needs {lacking}")
    with NodeCluster(tmp_path_factory.mktemp("node"), all_images()) as running:
        yield running


@pytest.fixture(scope="package")
def shared_release(cluster):
    return Release(cluster)


@pytest.fixture
def release(cluster, shared_release):
    """The installed chart. The test fails if its accounts were refused anything, and its workloads are removed."""
    if not shared_release.installed:
        shared_release.install()
    yield shared_release
    # pytest shows these only for a test that failed.
    print(cluster.kubectl("get", "pods,events", "--all-namespaces")[-6000:], shared_release.logs()[-12000:])
    cluster.kubectl("delete", "deployments,pods,poddisruptionbudgets", "--all", "--now")
    shared_release.kubectl("delete", "pod", "gpupack-test", "gpupack-test-limit", "--ignore-not-found", "--now")
    if shared_release.installed:
        assert shared_release.forbidden() == []


@pytest.fixture
def previous_release(cluster, shared_release):
    """Installs the previous release. A test names this before the fixtures that would install the current one."""
    if not previous.is_in_clone():
        give_up(f"the upgrade starts from commit {previous.COMMIT}, which this clone lacks")
    tree, repository = previous.built_tree(), f"{GPUPACK_REPOSITORY}-previous"
    # That chart has no agent.env.
    cluster.load(gpupack_image(tree / "build/gpupack", repository, DRIVER_ENV))
    if shared_release.installed:
        shared_release.uninstall()
    shared_release.install(tree / "deploy/chart", {"image.repository": repository})


@pytest.fixture
def node(release):
    result = GpuNode(release)
    yield result
    result.stop()


@pytest.fixture
def opted_out(cluster):
    """Leaves the plain GPU pods of the default namespace to the cluster's own scheduler."""
    cluster.kubectl("label", "namespace", "default", "gpupack.io/enabled=false")
    yield
    cluster.kubectl("label", "namespace", "default", "gpupack.io/enabled-")


@pytest.fixture(scope="package")
def priority_classes(cluster):
    for name, value in CLASSES.items():
        cluster.kubectl("create", "priorityclass", name, f"--value={value}")


@pytest.fixture
def managed_cards(cluster):
    """Makes the node a managed one with two 16Gi cards, and gives their UUIDs."""
    cards = [card(), card()]
    cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}={inventory(cards)}")
    cluster.kubectl("label", "node", NODE, f"{MANAGED}=true")
    yield [each["uuid"] for each in cards]
    cluster.kubectl("label", "node", NODE, f"{MANAGED}-")
    cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}-")
