"""`gpupack serve` as a child process, and kube-scheduler's side of the extender protocol."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.support.client import Client, Json
from tests.support.process import ROOT, Process

SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=1", "UBSAN_OPTIONS": "print_stacktrace=1"}


def gpupack_binary() -> Path:
    return Path(os.environ.get("GPUPACK", ROOT / "build/gpupack")).resolve()


def limiter_dir() -> Path:
    """What is installed in lib/gpupack."""
    return gpupack_binary().parent / "lib"


def extender_args(pod: Json, nodes: Sequence[str] | Sequence[Json]) -> Json:
    """The body of filter and prioritize: names as with nodeCacheCapable, or else whole nodes."""
    if all(isinstance(node, str) for node in nodes):
        return {"Pod": pod, "Nodes": None, "NodeNames": nodes}
    return {"Pod": pod, "Nodes": {"metadata": {}, "items": nodes}, "NodeNames": None}


def refusals(filtered: Json) -> dict[str, str]:
    """Each refused node's reason, of either kind."""
    return (filtered.get("FailedNodes") or {}) | (filtered.get("FailedAndUnresolvableNodes") or {})


class Gpupack(Process):
    """Listens once constructed, and is synced too unless `wait_ready` is false."""

    def __init__(
        self,
        log_path: Path,
        *options: object,
        port: int = 0,
        wait_ready: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> None:
        command = [gpupack_binary(), "serve", "--listen", f"127.0.0.1:{port}", *options]
        super().__init__(command, log_path, {**SANITIZER_OPTIONS, **(env or {})})
        listening = self.wait_for(lambda: self.logged("listening"), "gpupack to listen", 30)
        self.port = int(listening[0]["address"].rpartition(":")[2])
        self.http = Client(self.port)
        if wait_ready:
            self.wait_for(self.is_ready, "gpupack to be ready", 60)

    def stop(self) -> None:
        """Raises unless SIGTERM ends it cleanly; a crash or a leak does not. Does nothing once stopped or killed."""
        if self.popen.returncode is not None:
            return
        super().stop()
        self.http.close()
        if self.popen.returncode != 0:
            raise RuntimeError(f"gpupack exited with status {self.popen.returncode}:\n{self.output()[-8000:]}")

    def logged(self, message: str) -> list[Json]:
        lines = [json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["msg"] == message]

    @property
    def status_port(self) -> int:
        return int(self.logged("listening for status")[0]["address"].rpartition(":")[2])

    def is_ready(self) -> bool:
        return self.http.send("GET", "/readyz").status == 200

    def state(self) -> Json:
        return self.http.call("GET", "/state")

    def node_state(self, name: str) -> Json | None:
        return next((node for node in self.state()["nodes"] if node["name"] == name), None)

    def bookings(self) -> list[Json]:
        """Every entry of a card's `pods` in /state, with the `node` name and the `gpu` that it is on."""
        return [
            {**pod, "node": node["name"], "gpu": gpu}
            for node in self.state()["nodes"]
            for gpu in node["gpus"]
            for pod in gpu["pods"]
        ]

    def filter(self, pod: Json, nodes: Sequence[str] | Sequence[Json]) -> Json:
        return self.http.call("POST", "/filter", extender_args(pod, nodes))

    def prioritize(self, pod: Json, nodes: Sequence[str] | Sequence[Json]) -> dict[str, int]:
        return {
            each["Host"]: each["Score"] for each in self.http.call("POST", "/prioritize", extender_args(pod, nodes))
        }

    def preempt(
        self, pod: Json, proposal: Mapping[str, Sequence[Json] | None], whole_pods: bool = False
    ) -> dict[str, list[str]]:
        """The UIDs of the victims on each node that gpupack keeps."""
        wrap = (lambda item: item) if whole_pods else (lambda item: {"UID": item["metadata"]["uid"]})
        victims = {
            node: {"Pods": pods and [wrap(each) for each in pods], "NumPDBViolations": 0}
            for node, pods in proposal.items()
        }
        body = {"Pod": pod, "NodeNameToVictims": None, "NodeNameToMetaVictims": None}
        body["NodeNameToVictims" if whole_pods else "NodeNameToMetaVictims"] = victims
        answer = self.http.call("POST", "/preempt", body)["NodeNameToMetaVictims"]
        return {node: [each["UID"] for each in chosen["Pods"]] for node, chosen in answer.items()}

    def bind(self, pod: Json, node: str) -> str:
        """The error, or ''."""
        metadata = pod["metadata"]
        body = {
            "PodName": metadata["name"],
            "PodNamespace": metadata["namespace"],
            "PodUID": metadata["uid"],
            "Node": node,
        }
        return self.http.call("POST", "/bind", body).get("Error", "")

    def schedule(self, pod: Json, nodes: Sequence[str]) -> str | None:
        """Filters, prioritizes and binds as kube-scheduler would. Gives the node, or None if none passes."""
        filtered = self.filter(pod, nodes)
        if filtered.get("Error"):
            raise RuntimeError(f"filter failed: {filtered['Error']}")
        passed = filtered.get("NodeNames")
        if not passed:
            return None
        scores = self.prioritize(pod, passed) if len(passed) > 1 else {}
        best = max(passed, key=lambda name: scores.get(name, 0))
        if error := self.bind(pod, best):
            raise RuntimeError(f"bind to {best} failed: {error}")
        return best
