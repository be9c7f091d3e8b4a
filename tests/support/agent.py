"""`gpupack agent` on a machine whose driver and kubelet are fakes."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from tests.support.client import Json
from tests.support.gpupack import SANITIZER_OPTIONS, gpupack_binary
from tests.support.process import Process

REPORT = "internal.gpupack.io/report"


class Machine:
    """The files behind the fake NVML, and a /proc. Change `gpus`, then call save()."""

    def __init__(self, directory: Path, gpus: Sequence[Json]) -> None:
        self.gpus = list(gpus)
        self.path = directory / "nvml.json"
        self.proc = directory / "proc"
        self.env = {
            **SANITIZER_OPTIONS,
            "FAKE_NVML": str(self.path),
            "LD_LIBRARY_PATH": str(gpupack_binary().parent / "fakes"),
        }
        self.save()
        self.boot("b007-1")

    def save(self, **more: object) -> None:
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"gpus": self.gpus, **more}))
        draft.replace(self.path)

    def write_proc(self, name: str, text: str) -> None:
        (self.proc / name).parent.mkdir(parents=True, exist_ok=True)
        (self.proc / name).write_text(text)

    def boot(self, boot_id: str) -> None:
        self.write_proc("sys/kernel/random/boot_id", f"{boot_id}\n")

    def load_module(self, version: str = "580.65.06") -> None:
        self.write_proc("driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {version}\n")

    def driver_is_held(self) -> bool:
        return Path(f"{self.path}.open").exists()


def field(number: int, *parts: bytes | str) -> bytes:
    """A length-delimited protobuf field, written by hand so that the agent's own schema is not its judge."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    head, length = bytearray([number << 3 | 2]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


class PodResources:
    """The kubelet's List. `pods` maps a name in `default` to each resource's device IDs; `reply` overrides it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pods: Mapping[str, Mapping[str, Sequence[str]]] = {}
        self.reply: bytes | grpc.StatusCode | None = None
        self.calls = 0
        self.start()

    def start(self) -> None:
        methods = {"List": grpc.unary_unary_rpc_method_handler(self.answer)}
        handler = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        self.server = grpc.server(ThreadPoolExecutor(1), [handler])
        self.server.add_insecure_port(f"unix:{self.path}")
        self.server.start()

    def stop(self) -> None:
        self.server.stop(0).wait()

    def answer(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        self.calls += 1
        if isinstance(self.reply, grpc.StatusCode):
            context.abort(self.reply, "injected")
        if self.reply is not None:
            return self.reply
        pods = [
            field(1, field(1, name), field(2, "default"), field(3, field(1, "main"), *self.devices(held)))
            for name, held in self.pods.items()
        ]
        # The real order varies too.
        return b"".join(pods if self.calls % 2 else reversed(pods))

    @staticmethod
    def devices(held: Mapping[str, Sequence[str]]) -> list[bytes]:
        return [field(2, field(1, resource), field(2, each)) for resource, ids in held.items() for each in ids]


class Agent(Process):
    def __init__(self, log_path: Path, machine: Machine, node: str, kubeconfig: Path, socket: Path) -> None:
        options = ["--kubeconfig", kubeconfig, "--pod-resources", socket, "--proc", machine.proc]
        super().__init__([gpupack_binary(), "agent", *options], log_path, {**machine.env, "NODE_NAME": node})

    def stop(self) -> None:
        """Raises unless SIGTERM ends it cleanly."""
        if self.popen.returncode is None:
            super().stop()
            if self.popen.returncode != 0:
                raise RuntimeError(f"the agent exited with status {self.popen.returncode}:\n{self.output()[-8000:]}")

    def writes(self) -> int:
        return self.output().count("annotation written")
