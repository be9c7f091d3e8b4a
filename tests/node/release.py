"""The chart, installed on the one-node cluster."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.node.cluster import TIMEOUT_S, NodeCluster
from tests.node.images import GPUPACK_REPOSITORY, PAUSE, SCHEDULER_REPOSITORY
from tests.node.workloads import plain_pod, pod_spec, printer
from tests.support.chart import CHART, set_options
from tests.support.client import Json
from tests.support.gpupack import gpupack_binary
from tests.support.objects import share
from tests.support.process import wait_until

IMAGES = {
    "image.repository": GPUPACK_REPOSITORY,
    "scheduler.image.repository": SCHEDULER_REPOSITORY,
    "borrowing.holderImage": PAUSE,
}
# The chart mounts the fake driver's folder there.
DRIVER_ENV = {"FAKE_NVML": "/driver/nvml.json"}


class Release:
    def __init__(self, cluster: NodeCluster) -> None:
        self.cluster = cluster
        self.installed = False
        self.namespace = ""
        self._installs = 0
        self._refusals_told: set[str] = set()
        self.driver = shutil.copytree(gpupack_binary().parent / "fakes", cluster.directory / "driver")

    def helm(self, verb: str, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        options = (f"--namespace={self.namespace}", f"--timeout={TIMEOUT_S}s")
        return self.cluster.run("helm", verb, "gpupack", *arguments, *options, check=check)

    def kubectl(self, *arguments: object) -> str:
        return self.cluster.kubectl(f"--namespace={self.namespace}", *arguments)

    def install(self, chart: Path = CHART, values: Json | None = None) -> None:
        """Each install has a namespace of its own, so it need not wait out the last one's Leases."""
        self._installs += 1
        # Not the name in the docs, which a template might have taken for granted.
        self.namespace = f"sharing-{self._installs}"
        self.cluster.kubectl("create", "namespace", self.namespace)
        self._apply("install", chart, values or {})
        self.installed = True
        # Helm waits for the pods, but the webhook is reached through the Service's endpoints.
        self.wait_for_webhook()

    def wait_for_webhook(self) -> None:
        """Returns when the API server reaches it, as a sharer's dry run shows."""
        probe = json.dumps(plain_pod("probe", pod_spec(printer("main", share("1Gi")))))
        command = ("kubectl", "create", "--dry-run=server", "--output=jsonpath={.spec.schedulerName}", "--filename=-")

        def changed() -> bool:
            return self.cluster.run(*command, stdin=probe, check=False).stdout == "gpupack"

        wait_until(changed, "the webhook to answer", TIMEOUT_S)

    def upgrade(self, values: Json) -> None:
        """Keys are dotted paths. Whatever is left out returns to its default."""
        self._apply("upgrade", CHART, values)

    @contextmanager
    def down(self) -> Iterator[None]:
        """The chart stays installed, with no replica running."""
        replicas = self.kubectl("get", "deployment/gpupack", "--output=jsonpath={.spec.replicas}")
        self.kubectl("scale", "deployment/gpupack", "--replicas=0")
        try:
            wait_until(lambda: not self.pods(), "gpupack's pods to end", TIMEOUT_S)
            yield
        finally:
            self.kubectl("scale", "deployment/gpupack", f"--replicas={replicas}")
            self.wait_for_webhook()

    def uninstall(self) -> None:
        self.installed = False
        self.helm("uninstall")
        wait_until(lambda: not self.pods(), "gpupack's pods to end", TIMEOUT_S)

    def pods(self, component: str = "scheduler") -> list[Json]:
        selector = f"--selector=app.kubernetes.io/component={component}"
        return self.cluster.get("pods", f"--namespace={self.namespace}", selector)["items"]

    def state(self) -> Json:
        path = f"/api/v1/namespaces/{self.namespace}/services/gpupack:status/proxy/state"
        return json.loads(self.cluster.kubectl("get", "--raw", path))

    def logs(self) -> str:
        options = ("--selector=app.kubernetes.io/name=gpupack", "--all-containers", "--prefix", "--tail=-1")
        return self.cluster.run("kubectl", "logs", f"--namespace={self.namespace}", *options, check=False).stdout

    def requests(self) -> list[Json]:
        """Audit records since the install. Unlike the logs, they cover the pods that are gone."""
        return self.cluster.requests_by(self.namespace)

    def forbidden(self) -> list[str]:
        """The requests that were refused since the last call."""
        refused = [each for each in self.requests() if each["responseStatus"]["code"] == 403]
        fresh = [each for each in refused if each["auditID"] not in self._refusals_told]
        self._refusals_told.update(each["auditID"] for each in fresh)
        return [f"{each['verb']} {each['requestURI']}" for each in fresh]

    def _apply(self, verb: str, chart: Path, values: Json) -> None:
        driver = {"agent.driverLibraries": str(self.driver)}
        if chart == CHART:
            driver |= {f"agent.env.{name}": value for name, value in DRIVER_ENV.items()}
        self.helm(verb, chart, "--wait", *set_options(IMAGES | driver | values))
