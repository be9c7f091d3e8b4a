"""Usage: python3 -m tests.fuzz.seeds DIRECTORY. Writes each target's first inputs, and a dictionary for all."""

import json
import re
import sys
from pathlib import Path

import yaml

from tests.support import objects
from tests.support.control_plane import kubeconfig_of
from tests.support.gpupack import extender_args
from tests.support.process import ROOT


def samples() -> dict[str, list[object]]:
    device = objects.card()
    managed = objects.managed_node("gpu", [device, objects.mig_card()])
    sidecar = objects.container("side", objects.share("1Gi"), sidecar=True)
    pods = [
        objects.booked_pod("booked", "gpu", device, 1024),
        objects.pod("part", objects.share("8Gi", 50), {"gpupack.io/isolation": "shared"}, initContainers=[sidecar]),
        objects.pod("whole", objects.share(gpus=1), priority=5),
        objects.pod("plugin", {"nvidia.com/gpu": 1, "cpu": "500m"}),
    ]
    examples = [objects.example_node(path.stem) for path in objects.EXAMPLE_NODES.glob("*.json")]
    example_cluster = (ROOT / "deploy/examples/cluster.yaml").read_text()
    names = ["t4-managed", "h100-managed"]
    versioned = {"metadata": {"name": "a", "resourceVersion": "7", "managedFields": [{}]}, "status": {"images": []}}
    events = [{"type": kind, "object": versioned} for kind in ("ADDED", "BOOKMARK", "DELETED")]
    events.append({"type": "ERROR", "object": {"code": 410, "details": {"causes": [{"reason": "Expired"}]}}})
    server = {"server": "https://127.0.0.1:6443", "certificate-authority-data": "YQ==", "tls-server-name": "a"}
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "a", "args": ["b"], "env": []}
    users = [{"token": "a"}, {"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, {"exec": plugin}]

    def every_verb(pod: objects.Json) -> objects.Json:
        """Each verb passes over the others' fields."""
        about = pod["metadata"]
        bind = {"PodName": about["name"], "PodNamespace": "default", "PodUID": about["uid"], "Node": names[0]}
        return extender_args(pod, names) | bind | {"NodeNameToMetaVictims": {names[0]: {"Pods": [{"UID": "1"}]}}}

    def review(pod: objects.Json) -> objects.Json:
        request = {"uid": "1", "operation": "CREATE", "kind": {"kind": "Pod"}, "namespace": "default", "object": pod}
        return {"apiVersion": "admission.k8s.io/v1", "request": request}

    return {
        "json": [versioned, [*names, 'é"\n😀', "a" * 40], [-1.5e30, True, None], '"1.5Gi"', '"12e-3"', '"500m"'],
        "verbs": [
            *map(every_verb, pods),
            *map(review, pods),
            extender_args(pods[1], [objects.node(name) for name in names]),
        ],
        "cluster": [
            example_cluster,
            yaml.safe_dump_all([managed, pods[1]]),
            *(objects.cluster_file([managed, pods[0], pod]) for pod in pods[1:]),
            *(objects.cluster_file([node, pods[3]]) for node in examples),
        ],
        "kubeconfig": [
            "a: &b {c: [1, ~, true]}\nd:\n  <<: *b\n  e: !!str |\n    f\n---\n",
            *(yaml.safe_dump(kubeconfig_of(server, user)) for user in users),
        ],
        "trace": [path.read_text()[:1000].rpartition("\n")[0] for path in (ROOT / "tests/traces").glob("*.csv")],
        "watch": [
            "".join(json.dumps(event) + "\n" for event in events),
            {"metadata": {"resourceVersion": "7", "continue": "a"}, "items": [versioned, versioned]},
        ],
    }


def dictionary() -> str:
    """Every word that the parsers' own code has in quotes."""
    code = "".join(path.read_text() for path in (ROOT / "api").rglob("*.[ch]"))
    words = set(re.findall(r'(?<!#include )"[\w./-]{2,60}"', code, re.ASCII))
    return "\n".join(sorted(words)) + "\n"


def main() -> None:
    root = Path(sys.argv[1])
    for target, inputs in samples().items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(inputs):
            (root / target / f"seed-{number}").write_text(sample if isinstance(sample, str) else json.dumps(sample))
    (root / "dictionary").write_text(dictionary())


if __name__ == "__main__":
    main()
