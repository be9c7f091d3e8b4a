"""Who may call the verbs, and who may see pods' names."""

import json
import shutil
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import Client
from tests.support.gpupack import gpupack_binary
from tests.support.objects import ALLOCATION, booked_pod, card, managed_node, pod, share
from tests.support.process import ROOT

EXAMPLE = ROOT / "deploy/examples/cluster.yaml"
STATUS = ("--status-listen", "127.0.0.1:0")


def certify(folder, name, signer=None, purpose="clientAuth", days=1):
    """A certificate and its key. With no signer it is an authority."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = ["openssl", "req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    request += ["-subj", f"/CN={name}", "-keyout", key]
    if not signer:
        subprocess.run([*request, "-x509", "-out", certificate], check=True, capture_output=True)
        return certificate, key
    request += ["-addext", f"extendedKeyUsage={purpose}", "-addext", "subjectAltName=IP:127.0.0.1"]
    signing = ["openssl", "x509", "-req", "-CA", signer[0], "-CAkey", signer[1], "-copy_extensions", "copy"]
    asked = subprocess.run(request, check=True, capture_output=True).stdout
    subprocess.run([*signing, "-days", str(days), "-out", certificate], input=asked, check=True, capture_output=True)
    return certificate, key


def get(port, path, authority=None, identity=None, headers=None):
    """One request on a new connection."""
    tls = authority and ssl.create_default_context(cafile=authority[0])
    if identity:
        tls.load_cert_chain(*identity)
    client = Client(port, tls)
    try:
        return client.send("GET", path, headers=headers)
    finally:
        client.close()


def state_for(server, token=None):
    return get(server.status_port, "/state", headers=token and {"Authorization": f"Bearer {token}"})


def tenants():
    """A node with a pod that is well, and one whose record is not."""
    device = card()
    broken = booked_pod("secret-broken", "gpu", device, 1024)
    broken["metadata"]["annotations"][ALLOCATION] = "secret-record"
    return [managed_node("gpu", [device]), booked_pod("secret-well", "gpu", device, 1024), broken]


@pytest.fixture
def authority(tmp_path):
    return certify(tmp_path, "authority")


@pytest.fixture
def secured(tmp_path, authority, start_gpupack):
    certificate, key = certify(tmp_path, "server", authority, "serverAuth")
    options = ("--tls-cert", certificate, "--tls-key", key, "--client-ca", authority[0])
    return start_gpupack("--cluster", EXAMPLE, *options, *STATUS, wait_ready=False)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--listen 0.0.0.0:0", "use a loopback address"),
        ("--listen 0.0.0.0:0 --tls-cert c --tls-key k --status-listen 127.0.0.1:0", "--client-ca"),
        ("--client-ca a", "needs --tls-cert"),
        ("--tls-cert c", "both --tls-cert and --tls-key"),
        ("--tls-cert c --tls-key k", "has no use"),
        ("--status-listen 8080", "--status-listen 8080: expected HOST:PORT"),
        ("--listen 127.0.0.1:0 --tls-cert c --tls-key k --client-ca a", "c: No such file"),
    ],
)
def test_unsafe_or_incomplete_options_are_refused(options, complaint, tmp_path):
    command = [gpupack_binary(), "serve", "--cluster", EXAMPLE, *options.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30, cwd=tmp_path, check=False)
    assert result.returncode > 0
    assert complaint in result.stderr


def test_a_certified_caller_may_use_any_host_name_but_not_be_a_web_page(secured, authority, tmp_path):
    identity = certify(tmp_path, "scheduler", authority)
    assert get(secured.port, "/state", authority, identity, {"Host": "gpupack.kube-system.svc"}).status == 200
    assert get(secured.port, "/state", authority, identity, {"Origin": "https://example.com"}).status == 403


def test_the_verbs_take_no_caller_without_a_valid_client_certificate(secured, authority, tmp_path):
    for identity in (
        None,
        certify(tmp_path, "foreign", certify(tmp_path, "other-authority")),
        certify(tmp_path, "expired", authority, days=-1),
        certify(tmp_path, "a-server", authority, "serverAuth"),
    ):
        with pytest.raises(OSError):
            get(secured.port, "/healthz", authority, identity)
    assert get(secured.port, "/healthz", authority, certify(tmp_path, "good", authority)).status == 200


def test_certificates_follow_their_files_and_survive_a_half_done_renewal(secured, authority, tmp_path):
    (tmp_path / "new").mkdir()
    old_authority = (shutil.copy(authority[0], tmp_path / "old.crt"),)
    old_client = certify(tmp_path, "client", authority)
    new_authority = certify(tmp_path / "new", "authority")
    certificate, key = certify(tmp_path / "new", "server", new_authority, "serverAuth")

    shutil.copy(certificate, tmp_path)
    assert get(secured.port, "/healthz", old_authority, old_client).status == 200
    assert secured.logged("keeping the earlier certificates")

    shutil.copy(key, tmp_path)
    shutil.copy(new_authority[0], tmp_path)
    assert get(secured.port, "/healthz", new_authority, certify(tmp_path, "next", new_authority)).status == 200
    assert get(secured.status_port, "/healthz", new_authority).status == 200
    with pytest.raises(OSError):
        get(secured.port, "/healthz", new_authority, old_client)


def test_the_status_listener_only_reads(serve, cleanup):
    status = Client(serve([managed_node("gpu")], *STATUS).status_port)
    cleanup.callback(status.close)
    for verb in ("filter", "prioritize", "bind", "preempt"):
        assert status.send("POST", f"/{verb}", {}).status == 404
    assert "no such endpoint" in status.send("DELETE", "/pods/1").json()["Error"]
    assert status.send("GET", "/readyz", headers={"Host": "gpupack.example"}).status == 200


def test_a_cluster_file_hides_names_and_nothing_else(serve):
    server = serve(tenants(), *STATUS)
    full, hidden = server.state(), state_for(server, "any").json()
    assert "secret-broken" in full["nodes"][0]["warnings"][0]
    assert "secret" not in json.dumps(hidden)
    assert hidden["nodes"][0]["warnings"][0].startswith("a pod may hold any GPU")
    full["nodes"][0]["warnings"] = hidden["nodes"][0]["warnings"]
    full["nodes"][0]["gpus"][0]["pods"][0].update(namespace=None, name=None, uid=None)
    full["summary"]["namespaces"] = []
    assert hidden == full


def test_only_those_who_may_list_all_pods_see_names(api, connect, control_plane):
    api.create_all(tenants())
    server = connect(*STATUS)
    assert state_for(server, control_plane.tokens["admin"]).json() == server.state()
    for token in (None, control_plane.tokens["nobody"]):
        reply = state_for(server, token)
        assert reply.json()["summary"]["pods"] == 2
        assert b"secret" not in reply.body
    for token in ("wrong", "\xff", " "):
        reply = state_for(server, token)
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_a_flood_of_bad_tokens_stops_neither_binds_nor_a_known_reader(api, connect, control_plane):
    api.create(managed_node("gpu"))
    waiting = api.create(pod("waiting", share("1Gi")))
    server = connect(*STATUS)
    assert state_for(server, control_plane.tokens["admin"]).status == 200
    with ThreadPoolExecutor(16) as pool:
        flood = pool.map(lambda number: state_for(server, f"wrong-{number}").status, range(400))
        assert server.schedule(waiting, ["gpu"]) == "gpu"
        assert b"waiting" in state_for(server, control_plane.tokens["admin"]).body
        assert set(flood) == {401, 429}
