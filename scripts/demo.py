"""`make run`: serves the example cluster and places pods on it through the calls that kube-scheduler would make."""

import argparse
import contextlib
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.support.client import Json
from tests.support.gpupack import Gpupack, refusals
from tests.support.objects import Limits, name_of, pod, share
from tests.support.process import ROOT

CLUSTER = "deploy/examples/cluster.yaml"
ONE_GPU = {"nvidia.com/gpu": 1}
ISOLATION, MODELS = "gpupack.io/isolation", "gpupack.io/models"


def team_pod(namespace: str, name: str, limits: Limits, annotations: Mapping[str, str] | None = None) -> Json:
    item = pod(name, limits, annotations)
    item["metadata"]["namespace"] = namespace
    return item


PODS = [
    team_pod("research", "training", {"nvidia.com/gpu": 4}, {MODELS: "H100"}),
    team_pod("research", "notebook", ONE_GPU, {MODELS: "T4"}),
    team_pod("media", "transcoder", ONE_GPU, {MODELS: "L4"}),
    team_pod("media", "speech", ONE_GPU, {MODELS: "A100", "gpupack.io/min-memory": "8Gi"}),
    team_pod("customers", "tenant-a", ONE_GPU, {MODELS: "A100", ISOLATION: "hardware"}),
    team_pod("customers", "tenant-b", {"nvidia.com/mig-3g.40gb": 1}),
    team_pod("search", "embedder", share("4Gi"), {MODELS: "T4"}),
    team_pod("search", "reranker", share("6Gi", compute=25), {MODELS: "T4"}),
    team_pod("assistant", "chat", share("48Gi")),
    team_pod("customers", "tenant-c", share("8Gi"), {ISOLATION: "hardware"}),
    team_pod("research", "fine-tune", share(gpus=1)),
    team_pod("research", "too-big", share("200Gi")),
]


def describe_request(item: Json) -> str:
    wishes = item["spec"]["containers"][0]["resources"]["limits"] | item["metadata"]["annotations"]
    return " ".join(f"{key.removeprefix('gpupack.io/')}={value}" for key, value in wishes.items())


def describe_device(booking: Json) -> str:
    gpu = booking["gpu"]
    if booking["slice"] is not None:
        return f"MIG {gpu['slices'][booking['slice']]['profile']}"
    if gpu["mode"] in ("time-slicing", "mps"):
        return f"{gpu['mode']} replica"
    return "whole" if gpu["mode"] == "whole" or booking["compute"] == 100 else f"{booking['memoryMiB']} MiB"


def describe_cards(bookings: Sequence[Json]) -> str:
    indexes = ",".join(str(each["gpu"]["index"]) for each in bookings)
    return f"~{indexes}" if any(each["estimated"] for each in bookings) else indexes


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def place_pods(gpupack: Gpupack) -> None:
    names = [node["name"] for node in gpupack.state()["nodes"]]
    print(f"Placing {len(PODS)} pods on the {len(names)} nodes of {CLUSTER}\n")
    rows, refused = [("POD", "ASKS FOR", "NODE", "CARD", "GETS")], []
    for item in PODS:
        if node := gpupack.schedule(item, names):
            bookings = [each for each in gpupack.bookings() if each["uid"] == item["metadata"]["uid"]]
            outcome = (node, describe_cards(bookings), describe_device(bookings[0]))
        else:
            refused.append(item)
            outcome = ("-", "-", "refused")
        rows.append((name_of(item), describe_request(item), *outcome))
    print_table(rows)
    print("\n~ marks a prediction: NVIDIA's device plugin picks the card on that node.")
    print("These pods are made up. On a cluster, each fraction is held to the MiB that it booked.")
    for item in refused:
        print(f"\n{name_of(item)} was refused:")
        for reason, count in Counter(refusals(gpupack.filter(item, names)).values()).most_common():
            print(f"  {count} of {len(names)} nodes: {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8888)
    port = parser.parse_args().port
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        sys.exit(f"Cannot listen on port {port}: {error}\nChoose another, as in: make run PORT=8889")
    with (
        tempfile.TemporaryDirectory() as directory,
        Gpupack(Path(directory, "log"), "--cluster", ROOT / CLUSTER, port=port) as gpupack,
    ):
        place_pods(gpupack)
        if sys.stdin.isatty():
            with contextlib.suppress(KeyboardInterrupt):
                print(f"\nThe dashboard is at http://127.0.0.1:{gpupack.port}/ until you press Ctrl-C.", flush=True)
                status = gpupack.popen.wait()
                sys.exit(f"gpupack exited with status {status}:\n{gpupack.output()}" if status else None)
        else:
            print("\nOn a terminal, this goes on to serve the dashboard.")


if __name__ == "__main__":
    main()
