"""Runs the agent for the tests in this folder."""

import json
import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tests.support.agent import REPORT, Agent, Machine, PodResources
from tests.support.client import Json
from tests.support.gpupack import gpupack_binary
from tests.support.kube_api import KubeApi
from tests.support.objects import INVENTORY, node

GPU = "nvidia.com/gpu"


class Host:
    """A Node and its agent."""

    def __init__(self, api: KubeApi, kubelet: PodResources, start: Callable[[], Agent]) -> None:
        self.api, self.kubelet, self.start_agent = api, kubelet, start
        self.node = api.create(node("gpu"))

    def start(self) -> None:
        self.agent = self.start_agent()
        self.wait(lambda: "kubelet" in self.agent.output() and self.annotation(INVENTORY))

    def start_until(self, words: str) -> None:
        self.agent = self.start_agent()
        self.wait(lambda: words in self.agent.output())

    def restart(self) -> None:
        self.agent.stop()
        self.start()
        self.settle()

    def expect_restart(self, reason: str) -> None:
        """Waits until the agent asks for a new container."""
        assert self.agent.popen.wait(30) == 0, self.agent.output()
        last = json.loads(self.agent.output().splitlines()[-1])
        assert "new container" in str(last)
        assert reason in last["reason"]

    def has_library(self) -> bool:
        return "libnvidia-ml" in Path(f"/proc/{self.agent.popen.pid}/maps").read_text()

    def wait(self, probe: Callable[[], Any]) -> Any:
        return self.agent.wait_for(probe, "the agent", 30)

    def settle(self) -> None:
        """Waits until the agent has acted on all that was so before this call."""
        calls = self.kubelet.calls
        self.wait(lambda: self.kubelet.calls >= calls + 3)

    def annotation(self, key: str) -> Json:
        return json.loads(self.api.get(self.node)["metadata"].get("annotations", {}).get(key, "null"))

    def change(self, **metadata: object) -> None:
        self.api.patch(self.node, {"metadata": metadata})

    def held(self) -> Json:
        return {pod["name"]: pod["devices"] for pod in self.annotation(REPORT)["pods"]}

    def reasons(self) -> list[str | None]:
        gpus = self.annotation(INVENTORY)["gpus"]
        assert all(gpu["healthy"] == ("reason" not in gpu) for gpu in gpus)
        return [gpu.get("reason") for gpu in gpus]


def run_agent(env: Mapping[str, str], *options: str | Path) -> subprocess.CompletedProcess[str]:
    command = [gpupack_binary(), "agent", *options]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=30, check=False)


def printed(machine: Machine, key: str = "gpus", **driver: object) -> list[Json]:
    machine.save(**driver)
    result = run_agent(machine.env, "--print", "--proc", machine.proc)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)[key]


def fail_second_card(host: Host, machine: Machine) -> None:
    machine.gpus[0].setdefault("xids", []).extend([13, 31, 43, 45, 68, 109])
    machine.gpus[1].setdefault("xids", []).extend([79, 48])
    machine.save()
    host.wait(lambda: any(host.reasons()))
    assert host.reasons() == [None, "Xid 79", None]
