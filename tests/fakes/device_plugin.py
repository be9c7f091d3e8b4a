"""A stand-in for NVIDIA's device plugin, which serves the fake NVML's cards to a real kubelet."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from tests.support.agent import field

GPU = "nvidia.com/gpu"


def fields(message: bytes) -> Iterator[bytes]:
    """The values in a protobuf message that has only one repeated, length-delimited field."""
    rest = iter(message)
    for _tag in rest:
        length = 0
        for position, byte in enumerate(rest):
            length |= (byte & 127) << 7 * position
            if byte < 128:
                break
        yield bytes(next(rest) for _ in range(length))


def offers(nvml_file: Path, replicas: int) -> dict[str, dict[str, bool]]:
    """Whether each device ID of each resource is healthy, under the mixed MIG strategy."""
    result = defaultdict(dict)
    for card in json.loads(nvml_file.read_text())["gpus"]:
        ids = defaultdict(list)
        for device in card.get("slices", [card]):
            resource = f"nvidia.com/mig-{device['profile']}" if "profile" in device else GPU
            ids[resource] += [f"{device['uuid']}::{n}" for n in range(replicas)] if replicas > 1 else [device["uuid"]]
        for resource, (first, *others) in ids.items():
            # As in NVIDIA's plugin, an Xid withdraws only one of a card's IDs, and the kubelet may give out the rest.
            result[resource] |= {first: not card.get("xids"), **dict.fromkeys(others, True)}
    return result


class DevicePlugin:
    """Serves one resource. It states no preference, so no one can predict which device the kubelet picks."""

    def __init__(self, kubelet_directory: Path, nvml_file: Path, resource: str, replicas: int) -> None:
        self._devices = lambda: offers(nvml_file, replicas)[resource]
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        endpoint = f"{resource.partition('/')[2]}.sock"
        self._server = grpc.server(ThreadPoolExecutor(4), [handler])
        self._server.add_insecure_port(f"unix:{kubelet_directory / endpoint}")
        self._server.start()
        options = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix:{kubelet_directory / 'kubelet.sock'}", options) as channel:
            register = channel.unary_unary("/v1beta1.Registration/Register")
            register(field(1, "v1beta1") + field(2, endpoint) + field(3, resource), timeout=60)

    def stop(self) -> None:
        self._server.stop(0).wait()

    def _list_and_watch(self, _request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        sent = None
        while context.is_active():
            if (devices := self._devices()) != sent:
                sent = devices
                yield b"".join(
                    field(1, field(1, each), field(2, "Healthy" if healthy else "Unhealthy"))
                    for each, healthy in devices.items()
                )
            time.sleep(0.2)

    @staticmethod
    def _allocate(request: bytes, _context: grpc.ServicerContext) -> bytes:
        reply = b""
        for container in fields(request):
            uuids = sorted({each.decode().partition("::")[0] for each in fields(container)})
            reply += field(1, field(1, field(1, "NVIDIA_VISIBLE_DEVICES"), field(2, ",".join(uuids))))
        return reply
