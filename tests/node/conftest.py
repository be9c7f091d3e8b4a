"""One cluster and one release serve every test in this folder."""

import os

import pytest

from tests.node.cluster import NODE, NodeCluster, obstacle
from tests.node.images import all_images
from tests.node.release import NAMESPACE, Release
from tests.support.objects import INVENTORY, card, inventory


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    if lacking := obstacle():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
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
    cluster.kubectl("delete", "deployments,pods", "--all", "--now")
    cluster.kubectl("delete", "pod", "gpupack-test", f"--namespace={NAMESPACE}", "--ignore-not-found", "--now")
    if shared_release.installed:
        assert shared_release.forbidden() == []


@pytest.fixture
def managed_cards(cluster):
    """Makes the node a managed one with two 16Gi cards, and gives their UUIDs."""
    cards = [card(), card()]
    cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}={inventory(cards)}")
    cluster.kubectl("label", "node", NODE, "gpupack.io/managed=true")
    yield [each["uuid"] for each in cards]
    cluster.kubectl("label", "node", NODE, "gpupack.io/managed-")
    cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}-")
