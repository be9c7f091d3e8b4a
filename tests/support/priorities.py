"""PriorityClasses for tests of preemption."""

from tests.support.client import Json
from tests.support.kube_api import KubeApi
from tests.support.objects import name_of

CLASSES = {"low": 1, "middle": 5, "high": 10, "top": 20, "polite": 10}


def create_classes(api: KubeApi) -> None:
    for name, value in CLASSES.items():
        policy = "Never" if name == "polite" else "PreemptLowerPriority"
        body = {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
        assert api.send("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", body).status in (201, 409)


def ranked(rank: str, item: Json) -> Json:
    item["spec"] |= {"priorityClassName": rank, "priority": CLASSES[rank]}
    item["metadata"]["labels"] = {"name": name_of(item)}
    return item
