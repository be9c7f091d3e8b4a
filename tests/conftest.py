"""Fixtures. Every gpupack that a test starts must exit cleanly on SIGTERM, or the test fails."""

import itertools
import json
import os
from contextlib import ExitStack

import pytest

from tests.support.control_plane import ControlPlane, missing_programs
from tests.support.gpupack import Gpupack
from tests.support.objects import cluster_file
from tests.support.scheduler import Scheduler


def pytest_terminal_summary(terminalreporter):
    if terminalreporter.stats.get("skipped") and (missing := missing_programs()):
        terminalreporter.write_line(
            f"SKIPPED the tests against real Kubernetes, for lack of {', '.join(missing)}.", yellow=True, bold=True
        )


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """etcd and kube-apiserver, started once a run."""
    if missing := missing_programs():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {', '.join(missing)}")
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as running:
        yield running


@pytest.fixture
def api(control_plane):
    """The administrator's client, on a cluster with no pods or nodes."""
    control_plane.api.wipe()
    return control_plane.api


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_gpupack(tmp_path, cleanup):
    """start_gpupack(*options, port=0, wait_ready=True, env=None) runs `gpupack serve`."""
    numbers = itertools.count()

    def start(*options, **settings):
        server = Gpupack(tmp_path / f"gpupack-{next(numbers)}.log", *options, **settings)
        # pytest shows this only for a test that failed.
        cleanup.callback(lambda: print(server.output()[-8000:]))
        return cleanup.enter_context(server)

    return start


@pytest.fixture
def serve(tmp_path, start_gpupack):
    """serve(nodes_and_pods, *options) runs gpupack on a cluster file."""

    def start(items, *options):
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps(cluster_file(items)))
        return start_gpupack("--cluster", path, *options)

    return start


@pytest.fixture
def connect(control_plane, api, start_gpupack):
    """connect(*options, **settings) runs gpupack on the real API server."""
    return lambda *options, **settings: start_gpupack("--kubeconfig", control_plane.kubeconfig, *options, **settings)


@pytest.fixture
def start_scheduler(control_plane, api, tmp_path, cleanup):
    """start_scheduler(gpupack) runs a kube-scheduler that calls it."""
    return lambda gpupack: cleanup.enter_context(Scheduler(tmp_path, control_plane.kubeconfig, gpupack.port))
