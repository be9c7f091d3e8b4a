"""The chart, installed on the one-node cluster."""

import json
import shutil
import subprocess

from tests.node.cluster import TIMEOUT_S, NodeCluster
from tests.node.images import BUSYBOX, GPUPACK_REPOSITORY, SCHEDULER_REPOSITORY
from tests.support.chart import CHART, set_options
from tests.support.client import Json
from tests.support.gpupack import gpupack_binary
from tests.support.process import wait_until

# Not the name in the docs, which a template might have taken for granted.
NAMESPACE = "sharing"
IMAGES = {
    "image.repository": GPUPACK_REPOSITORY,
    "scheduler.image.repository": SCHEDULER_REPOSITORY,
    "borrowing.holderImage": BUSYBOX,
}


class Release:
    def __init__(self, cluster: NodeCluster) -> None:
        self.cluster = cluster
        self.installed = False
        self._requests_before = 0
        cluster.kubectl("create", "namespace", NAMESPACE)
        self.driver = shutil.copytree(gpupack_binary().parent / "fakes", cluster.directory / "driver")

    def helm(self, verb: str, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        options = (f"--namespace={NAMESPACE}", f"--timeout={TIMEOUT_S}s")
        return self.cluster.run("helm", verb, "gpupack", *arguments, *options, check=check)

    def install(self) -> None:
        self._requests_before = len(self.cluster.requests_by(NAMESPACE))
        self._apply("install", {})
        self.installed = True
        # Helm waits for the pods, but the webhook is reached through the Service's endpoints.
        ready = "jsonpath={.endpoints[0].conditions.ready}=true"
        self.cluster.wait(ready, "endpointslices", f"--namespace={NAMESPACE}", "--all")

    def upgrade(self, values: Json) -> None:
        """Keys are dotted paths. Whatever is left out returns to its default."""
        self._apply("upgrade", values)

    def uninstall(self) -> None:
        self.installed = False
        self.helm("uninstall")
        wait_until(lambda: not self.pods(), "gpupack's pods to end", TIMEOUT_S)

    def pods(self, component: str = "scheduler") -> list[Json]:
        selector = f"--selector=app.kubernetes.io/component={component}"
        return self.cluster.get("pods", f"--namespace={NAMESPACE}", selector)["items"]

    def state(self) -> Json:
        path = f"/api/v1/namespaces/{NAMESPACE}/services/gpupack:status/proxy/state"
        return json.loads(self.cluster.kubectl("get", "--raw", path))

    def logs(self) -> str:
        options = ("--selector=app.kubernetes.io/name=gpupack", "--all-containers", "--prefix", "--tail=-1")
        return self.cluster.run("kubectl", "logs", f"--namespace={NAMESPACE}", *options, check=False).stdout

    def requests(self) -> list[Json]:
        """Audit records since the install. Unlike the logs, they cover the pods that are gone."""
        return self.cluster.requests_by(NAMESPACE)[self._requests_before :]

    def forbidden(self) -> list[str]:
        return [
            f"{each['verb']} {each['requestURI']}" for each in self.requests() if each["responseStatus"]["code"] == 403
        ]

    def _apply(self, verb: str, values: Json) -> None:
        self.helm(verb, CHART, "--wait", *set_options(IMAGES | {"agent.driverLibraries": str(self.driver)} | values))
