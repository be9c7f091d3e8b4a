"""A ReplicaSet under a disruption budget, both kept by Kubernetes' own controllers.

Its pods are the cheapest victims. Only preemption ever removes one, so a broken budget is never the workload's doing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.kube_api import budgets_path
from tests.support.objects import budget_over, pod, share
from tests.support.priorities import ranked
from tests.support.process import Process, find_program

NAME = "guarded"
REPLICAS = 4
REPLICA_SETS = "/apis/apps/v1/namespaces/default/replicasets"
TEMPLATE = ranked("scavenger", pod(NAME, share("14Gi"), nodeSelector={"gpupack.io/managed": "true"}))
BUDGET = budget_over(NAME, [TEMPLATE], REPLICAS - 1)


def is_guarded(item: Json) -> bool:
    return item["metadata"].get("labels") == TEMPLATE["metadata"]["labels"]


@contextmanager
def guarded_service(plane: ControlPlane, directory: Path) -> Iterator[None]:
    """Its pods outlive it."""
    labels = TEMPLATE["metadata"]["labels"]
    template = {"metadata": {"labels": labels}, "spec": TEMPLATE["spec"]}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    command = [find_program("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--secure-port=0"]
    command += ["--controllers=replicaset,disruption", "--leader-elect=false"]
    plane.api.call("POST", REPLICA_SETS, {"metadata": {"name": NAME}, "spec": spec})
    plane.api.call("POST", budgets_path(), BUDGET)
    try:
        with Process(command, directory / "kube-controller-manager.log"):
            yield
    finally:
        plane.api.call("DELETE", f"{REPLICA_SETS}/{NAME}")
        plane.api.call("DELETE", f"{budgets_path()}/{NAME}")
