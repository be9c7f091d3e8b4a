"""A real etcd and kube-apiserver on loopback. There is no kubelet and no controller manager."""

import json
import secrets
import ssl
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tests.support.client import Json
from tests.support.kube_api import KubeApi
from tests.support.process import Process, find_program, free_ports


def missing_programs() -> list[str]:
    programs = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "openssl")
    return [name for name in programs if not find_program(name)]


def kubeconfig_of(cluster: Json, user: Json) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }


class ControlPlane:
    """Runs for the length of a `with` block, keeping its files in `directory`.

    `api` and `kubeconfig` act as the administrator. Each name in `tokens` is a user; but for `admin` they may do
    nothing until RBAC says so. `ca_file` signs the server's certificate and those from `issue_certificate`.
    """

    def __init__(self, directory: Path, options: Sequence[str] = ()) -> None:
        self.directory, self._options = directory, options
        self.port, self._etcd_port, self._etcd_peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "gpupack", "nobody")}
        self.ca_file, self._ca_key = self._make_certificate("ca", "/CN=test-ca")
        self._serving_files = self.issue_certificate("kube-apiserver")
        self.tls = ssl.create_default_context(cafile=self.ca_file)
        self.api = KubeApi(self.port, self.tls, {"Authorization": f"Bearer {self.tokens['admin']}"})
        self.kubeconfig = self.write_kubeconfig(directory / "kubeconfig")
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as running:
            running.callback(self._start_etcd().kill)
            self.start_api_server()
            running.callback(self.stop_api_server)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def issue_certificate(self, user: str, group: str = "testers") -> tuple[Path, Path]:
        """The certificate and key of a user, which also serve for a server on 127.0.0.1."""
        return self._make_certificate(
            user,
            f"/O={group}/CN={user}",
            *("-CA", self.ca_file, "-CAkey", self._ca_key),
            *("-addext", "basicConstraints=critical,CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"),
        )

    def write_kubeconfig(self, path: Path, user: Json | None = None, cluster: Json | None = None) -> Path:
        """By default the administrator's, for this server. `user` and `cluster` replace those entries."""
        cluster = cluster or {"server": self.url, "certificate-authority": str(self.ca_file)}
        path.write_text(json.dumps(kubeconfig_of(cluster, user or {"token": self.tokens["admin"]})))
        return path

    def start_api_server(self) -> None:
        """Always on the same port and data, so it also undoes stop_api_server."""
        certificate, key = self._serving_files
        token_file = self.directory / "tokens.csv"
        groups = {"admin": "system:masters"}
        token_file.write_text(
            "".join(f"{token},{user},{user},{groups.get(user, 'testers')}\n" for user, token in self.tokens.items())
        )
        command = [
            find_program("kube-apiserver"),
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={token_file}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=192.0.2.0/24",
            # These wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--delete-collection-workers=8",
            *self._options,
        ]
        self.api_server = Process(command, self.directory / "kube-apiserver.log")
        self.api_server.wait_for(self._is_ready, "the API server to be ready")

    def stop_api_server(self) -> None:
        """Abruptly: a graceful stop would wait a minute for open watches."""
        self.api.close()
        self.api_server.kill()

    def _is_ready(self) -> bool:
        return all(self.api.send("GET", path).status == 200 for path in ("/readyz", "/api/v1/namespaces/default"))

    def _start_etcd(self) -> Process:
        client_url, peer_url = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._etcd_peer_port))
        command = [
            find_program("etcd"),
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
        ]
        return Process(command, self.directory / "etcd.log")

    def _make_certificate(self, name: str, subject: str, *options: object) -> tuple[Path, Path]:
        certificate, key = self.directory / f"{name}.crt", self.directory / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        command += ["-days", "7", "-subj", subject, "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key
