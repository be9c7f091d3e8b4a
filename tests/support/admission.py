"""The chart's admission objects on a real API server, and a second webhook that injects sidecars."""

import base64
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.chart import render
from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.kube_api import KubeApi

NAMESPACE = "gpupack"
CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def chart_objects() -> list[Json]:
    """What `helm install` creates, which leaves out the pods of `helm test`."""
    return [each for each in render(namespace=NAMESPACE) if each["kind"] != "Pod"]


def url_of(item: Json) -> str:
    version, kind, metadata = item["apiVersion"], item["kind"].lower(), item["metadata"]
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = kind[:-1] + "ies" if kind.endswith("y") else kind + ("es" if kind.endswith("s") else "s")
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{metadata['name']}"


@contextmanager
def created(api: KubeApi, item: Json) -> Iterator[Json]:
    """An object of any kind, for the length of a `with` block."""
    stored = api.call("POST", url_of(item).rpartition("/")[0], item)
    try:
        yield stored
    finally:
        api.send("DELETE", url_of(item))


def make_namespace(api: KubeApi, name: str, labels: Json | None = None) -> None:
    """It stays, since no controller runs that could finish its deletion."""
    reply = api.send("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels or {}}})
    assert reply.status in (201, 409), reply.body


class _Injector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        patch = [{"op": "add", "path": "/spec/containers/0", "value": {"name": "proxy", "image": "proxy"}}]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


@contextmanager
def sidecar_injector(control_plane: ControlPlane) -> Iterator[None]:
    """Puts a container `proxy` first in pods labelled inject=yes. By its name it runs after gpupack."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*control_plane.issue_certificate("injector"))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Injector) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bundle = base64.b64encode(control_plane.ca_file.read_bytes()).decode()
        webhook = {
            "name": "injector.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {"inject": "yes"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        try:
            with created(control_plane.api, {**head, "metadata": {"name": "zz-injector"}, "webhooks": [webhook]}):
                yield
        finally:
            server.shutdown()
