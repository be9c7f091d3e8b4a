import itertools
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.agent.host import Host
from tests.support.agent import Agent, Machine, PodResources
from tests.support.control_plane import ControlPlane
from tests.support.kube_api import KubeApi
from tests.support.objects import card, mig_card


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine(tmp_path, [card(minor=1), card(minor=0), mig_card()])


@pytest.fixture
def kubelet(tmp_path_factory: pytest.TempPathFactory, cleanup: ExitStack) -> PodResources:
    server = PodResources(tmp_path_factory.mktemp("k") / "kubelet.sock")
    cleanup.callback(server.stop)
    return server


@pytest.fixture
def host(
    api: KubeApi,
    control_plane: ControlPlane,
    machine: Machine,
    kubelet: PodResources,
    tmp_path: Path,
    cleanup: ExitStack,
) -> Host:
    numbers = itertools.count()

    def start() -> Agent:
        log = tmp_path / f"agent-{next(numbers)}.log"
        return cleanup.enter_context(Agent(log, machine, "gpu", control_plane.kubeconfig, kubelet.path))

    return Host(api, kubelet, start)
