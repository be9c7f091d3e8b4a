"""The steps of the GPU Operator's driver upgrade, with its default settings."""

from concurrent.futures import ThreadPoolExecutor

from tests.node.cluster import NODE, TIMEOUT_S
from tests.node.gpu_node import GpuNode
from tests.support.client import Json
from tests.support.process import wait_until

STATE = "nvidia.com/gpu-driver-upgrade-state"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
TOOLKIT = "nvidia.com/gpu.deploy.container-toolkit"


def is_gpu_pod(pod: Json) -> bool:
    """It goes by the names of resources, and reads neither amounts nor init containers."""
    lists = [each["resources"].get(kind, {}) for each in pod["spec"]["containers"] for kind in ("limits", "requests")]
    named = any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for each in lists for name in each)
    return named and pod["status"]["phase"] in ("Pending", "Running")


class Operator:
    def __init__(self, node: GpuNode) -> None:
        self._node, self._cluster = node, node.cluster

    def cordon(self) -> None:
        self._label(**{STATE: "cordon-required"})
        self._cluster.kubectl("cordon", NODE)

    def evict_gpu_pods(self) -> None:
        """Returns when they have gone. Any refusal but 429 fails the upgrade, as does a pod with no controller."""
        self._label(**{STATE: "pod-deletion-required"})
        pods = list(filter(is_gpu_pod, self._pods()))
        if not all(
            any(owner.get("controller") for owner in each["metadata"].get("ownerReferences", [])) for each in pods
        ):
            raise RuntimeError("a GPU pod has no controller")
        with ThreadPoolExecutor(len(pods)) as pool:
            list(pool.map(self._evict, pods))
        uids = {each["metadata"]["uid"] for each in pods}
        wait_until(
            lambda: uids.isdisjoint(each["metadata"]["uid"] for each in self._pods()), "GPU pods to go", TIMEOUT_S
        )

    def pause_its_parts(self, has_plugin: bool) -> None:
        self._label(**{STATE: "pod-restart-required"})
        self._label(**dict.fromkeys([TOOLKIT, PLUGIN][: 1 + has_plugin], "paused-for-driver-upgrade"))
        self._node.stop_plugin()

    def resume_its_parts(self, has_plugin: bool) -> None:
        """The old driver is gone by then, and the new one is not loaded yet."""
        self._label(**dict.fromkeys([TOOLKIT, PLUGIN][: 1 + has_plugin], "true"))

    def validate(self, has_plugin: bool) -> None:
        self._label(**{STATE: "validation-required"})
        if has_plugin:
            self._node.start_plugin()

    def uncordon(self) -> None:
        self._label(**{STATE: "uncordon-required"})
        self._cluster.kubectl("uncordon", NODE)
        self._label(**{STATE: "upgrade-done"})

    def leave(self) -> None:
        self._cluster.kubectl("uncordon", NODE)
        self._cluster.kubectl("label", "node", NODE, *(f"{key}-" for key in (STATE, PLUGIN, TOOLKIT)))

    def _label(self, **labels: str) -> None:
        self._cluster.kubectl("label", "--overwrite", "node", NODE, *(f"{key}={labels[key]}" for key in labels))

    def _pods(self) -> list[Json]:
        return self._cluster.get("pods", "--all-namespaces", f"--field-selector=spec.nodeName={NODE}")["items"]

    def _evict(self, pod: Json) -> None:
        def done() -> bool:
            refusal = self._node.evict(pod)
            if refusal and not any(reason in refusal for reason in ("(TooManyRequests)", "(NotFound)")):
                raise RuntimeError(refusal)
            return "(TooManyRequests)" not in refusal

        wait_until(done, "an eviction to be allowed", TIMEOUT_S)
