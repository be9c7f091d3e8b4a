"""The cluster's node with fake GPUs: their driver, the device plugin, NVIDIA's labels, and so the chart's agent."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.fakes.device_plugin import DevicePlugin, offers
from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.release import NAMESPACE, Release
from tests.support.agent import REPORT, Machine
from tests.support.client import Json
from tests.support.objects import INVENTORY
from tests.support.process import wait_until


class GpuNode:
    def __init__(self, release: Release) -> None:
        self.release, self.cluster = release, release.cluster
        self.machine = Machine(release.driver, [])
        self._state_url = f"http://{release.pods()[0]['status']['podIP']}:8080/state"
        self._plugins: list[DevicePlugin] = []
        self._labels = {"nvidia.com/gpu.present": "true"}

    def start(self, cards: Sequence[Json], replicas: int = 1, labels: Mapping[str, str] | None = None) -> None:
        """Returns when gpupack knows the cards from the agent, and their resources from the kubelet."""
        self.machine.gpus = list(cards)
        self.machine.save()
        offered = offers(self.machine.path, replicas)
        sockets = Path(f"/proc/{self.cluster.popen.pid}/root/var/lib/kubelet/device-plugins")
        for resource in offered:
            self._plugins.append(DevicePlugin(sockets, self.machine.path, resource, replicas))
        self._labels |= labels or {}
        self.cluster.kubectl("label", "node", NODE, *(f"{key}={value}" for key, value in self._labels.items()))
        expected = [each["uuid"] for each in cards], {resource: len(ids) for resource, ids in offered.items()}
        wait_until(lambda: (self._known_cards(), self.allocatable()) == expected, "the node's GPUs", TIMEOUT_S)

    def stop(self) -> None:
        self.cluster.kubectl("delete", "pods", "--all", "--now")
        self.cluster.kubectl("label", "node", NODE, *(f"{key}-" for key in self._labels))
        if self.release.installed:
            wait_until(lambda: not self.holders(), "gpupack to delete its holders", TIMEOUT_S)
        wait_until(lambda: not self.release.pods("agent"), "the agent to end", TIMEOUT_S)
        for plugin in self._plugins:
            plugin.stop()
        self.cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}-", f"{REPORT}-")

    def state(self) -> Json:
        """This node in /state. Pods' names take a token, which the API server's proxy would not pass on."""
        reply = self.cluster.run("busybox", "wget", "-qO-", "--header=Authorization: Bearer admin", self._state_url)
        return next(iter(json.loads(reply.stdout)["nodes"]), {"gpus": [], "resources": []})

    def allocatable(self) -> dict[str, int]:
        return {each["name"]: each["allocatable"] for each in self.state()["resources"] if each["allocatable"]}

    def holders(self) -> list[Json]:
        return self.cluster.get("pods", f"--namespace={NAMESPACE}", "--selector=internal.gpupack.io/holder")["items"]

    def raise_xid(self, uuid: str, xid: int) -> None:
        """Returns when /state gives that Xid as the reason why the card is unhealthy."""
        next(each for each in self.machine.gpus if each["uuid"] == uuid)["xids"] = [xid]
        self.machine.save()

        def faults() -> Json:
            return {gpu["uuid"]: gpu["reason"] for gpu in self.state()["gpus"] if not gpu["healthy"]}

        wait_until(lambda: faults() == {uuid: f"Xid {xid}"}, "/state to say why the card failed", TIMEOUT_S)

    def evict(self, pod: Json) -> str:
        """Asks as a drain does. Gives the refusal, or ''."""
        metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
        path = "/api/v1/namespaces/{namespace}/pods/{name}/eviction".format(**metadata)
        body = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
        return self.cluster.run("kubectl", "create", "--raw", path, "--filename=-", stdin=body, check=False).stderr

    def _known_cards(self) -> list[str]:
        """Leaves out those guessed from the capacity that the kubelet keeps for an earlier test's resources."""
        return [gpu["uuid"] for gpu in self.state()["gpus"] if gpu["uuid"]]
