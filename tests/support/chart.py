"""The Helm chart, rendered without a cluster."""

import json
import subprocess
from collections.abc import Sequence

import yaml

from tests.support.client import Json
from tests.support.process import ROOT, find_program

CHART = ROOT / "deploy/chart"


class ChartError(Exception):
    """Helm's own words."""


def set_options(values: Json) -> list[str]:
    """Keys are dotted paths."""
    return [f"--set-json={key}={json.dumps(value)}" for key, value in values.items()]


def render(
    values: Json | None = None,
    namespace: str = "gpupack",
    kube_version: str = "1.34.3",
    options: Sequence[str] = (),
) -> list[Json]:
    command = [find_program("helm"), "template", "gpupack", CHART, "--namespace", namespace, *options]
    command += ["--kube-version", kube_version, *set_options({"image.repository": "gpupack", **(values or {})})]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        raise ChartError(done.stderr)
    return [item for item in yaml.safe_load_all(done.stdout) if item]


def only(items: Sequence[Json], kind: str, name: str | None = None) -> Json:
    (item,) = (each for each in items if each["kind"] == kind and name in (None, each["metadata"]["name"]))
    return item


def helm_test_pods(items: Sequence[Json]) -> list[Json]:
    return [each for each in items if each["kind"] == "Pod"]


def containers(items: Sequence[Json]) -> dict[str, Json]:
    """Those of the scheduler's pods, by name."""
    return {each["name"]: each for each in only(items, "Deployment")["spec"]["template"]["spec"]["containers"]}
