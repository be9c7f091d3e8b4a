"""Pads nodes and pods with what a live cluster adds to them, which is most of what gpupack has to read past."""

from typing import Any

from tests.support.client import Json
from tests.support.objects import example_node, name_of, owned_by

TIME = "2025-01-01T00:00:00Z"
DIGEST = "sha256:" + "5d41402a" * 8
IMAGE = "registry.example.com/platform/inference-server"
NVIDIA_LABELS = example_node("whole")["metadata"]["labels"]
TOKEN_MOUNT = {
    "name": "kube-api-access",
    "readOnly": True,
    "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
}
VOLUMES = [
    {"name": "config", "configMap": {"name": "inference-server-config", "defaultMode": 420}},
    {
        "name": "kube-api-access",
        "projected": {
            "sources": [
                {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            ],
            "defaultMode": 420,
        },
    },
]


def fields_of(value: Any) -> Json:
    """The outline of a value, as managedFields has it."""
    if isinstance(value, dict):
        return {f"f:{key}": fields_of(each) for key, each in value.items()}
    keyed = (
        [(key, each) for each in value for key in ("name", "type") if key in each] if isinstance(value, list) else []
    )
    return {
        f'k:{{"{key}":"{each[key]}"}}': {".": {}, **fields_of(each)} for key, each in keyed if isinstance(each, dict)
    }


def stored(item: Json) -> Json:
    """As an item of a list, which has no kind."""
    owners = {"kube-controller-manager": ("metadata", "spec"), "kubelet": ("status",)}
    common = {"operation": "Update", "apiVersion": "v1", "time": TIME, "fieldsType": "FieldsV1"}
    managed = [
        {"manager": manager, **common, "fieldsV1": fields_of({part: item[part] for part in parts})}
        for manager, parts in owners.items()
    ]
    metadata = item["metadata"] | {"resourceVersion": "1", "creationTimestamp": TIME, "managedFields": managed}
    return {"metadata": metadata, "spec": item["spec"], "status": item["status"]}


def live_node(node: Json) -> Json:
    labels = NVIDIA_LABELS | {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{i}": "true" for i in range(40)}
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": TIME, "lastTransitionTime": TIME}
    status = {
        "conditions": [{"type": kind, "status": state, **times, "reason": "Kubelet"} for kind, state in states.items()],
        "addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "Hostname", "address": name_of(node)}],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.0.4"},
        "images": [{"names": [f"{IMAGE}-{i}@{DIGEST}", f"{IMAGE}-{i}:v1.2.3"], "sizeBytes": 10**9} for i in range(30)],
    }
    metadata = node["metadata"] | {"labels": labels | node["metadata"]["labels"]}
    return stored({"metadata": metadata, "spec": node["spec"], "status": node["status"] | status})


def live_pod(pod: Json, deployment: str) -> Json:
    """A running pod of a Deployment."""
    (main,) = pod["spec"]["containers"]
    main = main | {
        "image": f"{IMAGE}:v1.2.3",
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": main.get("env", []) + [{"name": f"SERVER_SETTING_{i}", "value": f"value-of-{i}"} for i in range(8)],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/server"}, TOKEN_MOUNT],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }
    spec = {"containers": [main], "volumes": VOLUMES, "restartPolicy": "Always", "dnsPolicy": "ClusterFirst"}
    conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    running = {"name": "main", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": TIME}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": TIME} for kind in conditions],
        "hostIP": "192.0.2.1",
        "podIP": "198.51.100.1",
        "startTime": TIME,
        "containerStatuses": [running | {"image": main["image"], "imageID": f"{IMAGE}@{DIGEST}"}],
        "qosClass": "Guaranteed",
    }
    return stored(
        owned_by(deployment, {"metadata": dict(pod["metadata"]), "spec": pod["spec"] | spec, "status": status})
    )
