"""The cluster's node with fake GPUs: their driver, the device plugin, NVIDIA's labels, and so the chart's agent."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tests.fakes.device_plugin import DevicePlugin, offers
from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.release import Release
from tests.node.workloads import is_alive
from tests.support.agent import REPORT, Machine
from tests.support.client import Json
from tests.support.objects import INVENTORY, name_of
from tests.support.process import wait_until

PLUGIN_DIRECTORY = "/var/lib/kubelet/device-plugins"
HOLDERS = "--selector=internal.gpupack.io/holder"
MANAGED = "gpupack.io/managed"


class GpuNode:
    def __init__(self, release: Release) -> None:
        self.release, self.cluster = release, release.cluster
        self.machine = Machine(release.driver, [])
        # The UUIDs that the plugin gives out only when it has no others.
        self.given_last: set[str] = set()
        self._plugins: list[DevicePlugin] = []
        self._replicas = 1
        self._labels = {"nvidia.com/gpu.present": "true"}

    def start(self, cards: Sequence[Json], replicas: int = 1, labels: Mapping[str, str] | None = None) -> None:
        """Returns when gpupack knows the cards from the agent, and their resources from the kubelet."""
        self.machine.gpus = list(cards)
        self.machine.save()
        self._replicas = replicas
        self._labels |= labels or {}
        offered = {} if MANAGED in self._labels else self.start_plugin()
        self.label()
        expected = [each["uuid"] for each in cards], offered
        wait_until(lambda: (self._known_cards(), self.allocatable()) == expected, "the node's GPUs", TIMEOUT_S)

    def stop(self) -> None:
        self.cluster.kubectl("delete", "deployments,pods", "--all", "--now")
        self.cluster.kubectl("label", "node", NODE, *(f"{key}-" for key in self._labels))
        try:
            if self.release.installed:
                wait_until(lambda: not self.holders(), "gpupack to delete its holders", TIMEOUT_S)
        finally:
            self._remove_gpus()

    def label(self) -> None:
        self.cluster.kubectl("label", "node", NODE, *(f"{key}={value}" for key, value in self._labels.items()))

    def start_plugin(self) -> dict[str, int]:
        """Gives how many devices of each resource it offers."""
        sockets, offered = self.cluster.path_on_node(PLUGIN_DIRECTORY), offers(self.machine.path, self._replicas)
        for resource in offered:
            self._plugins.append(DevicePlugin(sockets, self.machine.path, resource, self._replicas, self.given_last))
        return {resource: len(ids) for resource, ids in offered.items()}

    def stop_plugin(self) -> None:
        while self._plugins:
            self._plugins.pop().stop()

    @contextmanager
    def kubelet_stopped(self, *options: str) -> Iterator[None]:
        """Afterwards the kubelet starts with `options`. The plugin is left stopped."""
        self.cluster.stop_kubelet()
        self.stop_plugin()
        try:
            yield
        finally:
            self.cluster.start_kubelet(*options)

    def state(self) -> Json:
        """This node in /state. Pods' names take a token, which the API server's proxy would not pass on."""
        url = f"http://{self.release.pods()[0]['status']['podIP']}:8080/state"
        reply = self.cluster.run("busybox", "wget", "-qO-", "--header=Authorization: Bearer admin", url)
        return next(iter(json.loads(reply.stdout)["nodes"]), {"gpus": [], "resources": []})

    def allocatable(self) -> dict[str, int]:
        return {each["name"]: each["allocatable"] for each in self.state()["resources"] if each["allocatable"]}

    def holders(self) -> list[Json]:
        return self.cluster.get("pods", "--all-namespaces", HOLDERS)["items"]

    def running_holders(self) -> list[Json]:
        """The holders, once all have started."""
        self.cluster.wait("condition=Ready", "pods", "--all-namespaces", HOLDERS)
        return self.holders()

    def held_cards(self) -> dict[str, str | None]:
        """Each holder's card, by the kubelet's own record. One that has none, or is ending, has None."""
        holders = self.holders()
        checkpoint = self.cluster.path_on_node(f"{PLUGIN_DIRECTORY}/kubelet_internal_checkpoint")
        entries = json.loads(checkpoint.read_text())["Data"]["PodDeviceEntries"] or []
        # The IDs are grouped by NUMA node, where -1 stands for none.
        cards = {each["PodUID"]: each["DeviceIDs"]["-1"][0] for each in entries}
        return {name_of(each): cards.get(each["metadata"]["uid"]) if is_alive(each) else None for each in holders}

    def wait_held(self, uuids: Collection[str], lost: Collection[str] = ()) -> None:
        """Returns when each of these cards has a holder, and there is no other holder and none named in `lost`."""

        def settled() -> bool:
            held = self.held_cards()
            return Counter(held.values()) == Counter(set(uuids)) and held.keys().isdisjoint(lost)

        wait_until(settled, f"holders on exactly {uuids}", TIMEOUT_S)

    def raise_xid(self, uuid: str, xid: int) -> None:
        """Returns when /state gives that Xid as the reason why the card is unhealthy."""
        next(each for each in self.machine.gpus if each["uuid"] == uuid)["xids"] = [xid]
        self.machine.save()

        def faults() -> Json:
            return {gpu["uuid"]: gpu["reason"] for gpu in self.state()["gpus"] if not gpu["healthy"]}

        wait_until(lambda: faults() == {uuid: f"Xid {xid}"}, "/state to say why the card failed", TIMEOUT_S)

    def driver_is_in_use(self) -> bool:
        """Whether any process on the node has the driver's library loaded."""
        return bool(self.cluster.run("sh", "-c", "grep -ls libnvidia-ml /proc/[0-9]*/maps", check=False).stdout)

    def evict(self, pod: Json) -> str:
        """Asks as a drain does. Gives the refusal, or ''."""
        metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
        path = "/api/v1/namespaces/{namespace}/pods/{name}/eviction".format(**metadata)
        body = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata})
        return self.cluster.run("kubectl", "create", "--raw", path, "--filename=-", stdin=body, check=False).stderr

    def _remove_gpus(self) -> None:
        self.cluster.kubectl("delete", "pods", "--all-namespaces", HOLDERS, "--now")
        wait_until(lambda: not self.release.pods("agent"), "the agent to end", TIMEOUT_S)
        # The kubelet would keep the capacity of a plugin that just stopped for five minutes.
        self.machine.gpus = []
        self.machine.save()
        wait_until(lambda: not self._has_gpu_capacity(), "the plugin to withdraw its devices", TIMEOUT_S)
        self.stop_plugin()
        self.cluster.kubectl("annotate", "node", NODE, f"{INVENTORY}-", f"{REPORT}-")

    def _known_cards(self) -> list[str]:
        return [gpu["uuid"] for gpu in self.state()["gpus"]]

    def _has_gpu_capacity(self) -> bool:
        capacity = self.cluster.get("node", NODE)["status"]["capacity"]
        return any(amount != "0" for name, amount in capacity.items() if name.startswith("nvidia.com/"))
