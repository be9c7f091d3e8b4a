"""A stand-in for NVIDIA's device plugin, which serves the fake NVML's cards to a real kubelet."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from tests.support.agent import field

GPU = "nvidia.com/gpu"
LENGTH_DELIMITED = 2
# DevicePluginOptions with its second field, get_preferred_allocation_available, set.
STATES_PREFERENCES = bytes([2 << 3, 1])


def fields(message: bytes, number: int = 1) -> Iterator[bytes | int]:
    """The values of one field in a protobuf message whose fields are all whole numbers or length-delimited."""
    rest = iter(message)
    for tag in rest:
        value = 0
        for position, byte in enumerate(rest):
            value |= (byte & 127) << 7 * position
            if byte < 128:
                break
        if tag & 7 == LENGTH_DELIMITED:
            value = bytes(next(rest) for _ in range(value))
        if tag >> 3 == number:
            yield value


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
    """Serves one resource. No one can predict which device it prefers, except that those in `last` go last."""

    def __init__(
        self, kubelet_directory: Path, nvml_file: Path, resource: str, replicas: int, last: Container[str]
    ) -> None:
        self._last = last
        self._devices = lambda: offers(nvml_file, replicas)[resource]
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: STATES_PREFERENCES),
            "GetPreferredAllocation": grpc.unary_unary_rpc_method_handler(self._prefer),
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

    def _prefer(self, request: bytes, _context: grpc.ServicerContext) -> bytes:
        reply = b""
        for container in fields(request):
            available = sorted(fields(container), key=lambda each: (each.decode() in self._last, random.random()))
            (count,) = fields(container, 3)
            reply += field(1, *(field(1, each) for each in available[:count]))
        return reply

    @staticmethod
    def _allocate(request: bytes, _context: grpc.ServicerContext) -> bytes:
        reply = b""
        for container in fields(request):
            uuids = sorted({each.decode().partition("::")[0] for each in fields(container)})
            reply += field(1, field(1, field(1, "NVIDIA_VISIBLE_DEVICES"), field(2, ",".join(uuids))))
        return reply
