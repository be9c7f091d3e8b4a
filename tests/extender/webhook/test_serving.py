"""The webhook's listener and its certificates."""

import base64
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.extender.webhook.conftest import one_of, refusal, submit, typed
from tests.support.admission import (
    CONFIGURATIONS,
    NAMESPACE,
)
from tests.support.client import Client
from tests.support.gpupack import gpupack_binary
from tests.support.objects import share
from tests.support.process import wait_until

CONFIGURATION = f"{CONFIGURATIONS}/gpupack"
SECRET = f"/api/v1/namespaces/{NAMESPACE}/secrets/gpupack-webhook"
MERGE = {"Content-Type": "application/merge-patch+json"}


def bundles(api):
    webhooks = api.call("GET", CONFIGURATION)["webhooks"]
    return {base64.b64decode(each["clientConfig"].get("caBundle", "")).decode() for each in webhooks}


def is_trusted(server, authorities, host="127.0.0.1"):
    """Whether a new connection accepts the replica's certificate."""
    port = int(server.logged("listening for admission")[0]["address"].rpartition(":")[2])
    tls = ssl.create_default_context(cadata=authorities)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as in Go, key identifiers are optional
    try:
        with socket.create_connection(("127.0.0.1", port)) as plain, tls.wrap_socket(plain, server_hostname=host):
            return True
    except ssl.SSLError:
        return False


def test_replicas_that_start_together_are_all_trusted(api, start_replica):
    with ThreadPoolExecutor(3) as pool:
        replicas = list(pool.map(lambda _: start_replica(), range(3)))
    (bundle,) = bundles(api)
    assert bundle.count("BEGIN CERTIFICATE") == 1
    assert all(is_trusted(each, bundle) for each in replicas)


def test_a_wiped_bundle_and_secret_heal_with_the_same_authority(api, webhook):
    before, data = bundles(api), api.call("GET", SECRET)["data"]
    configuration = api.call("GET", CONFIGURATION)
    for each in configuration["webhooks"]:
        del each["clientConfig"]["caBundle"]
    api.call("PATCH", SECRET, {"data": None}, MERGE)
    api.call("PUT", CONFIGURATION, configuration)

    wait_until(lambda: bundles(api) == before and api.call("GET", SECRET).get("data") == data, "both to heal")
    wait_until(lambda: not refusal(api, typed(share("1Gi"))), "pods to be admitted")


def test_the_certificate_follows_the_client_config(api, chart, webhook):
    (bundle,) = bundles(api)
    webhooks = one_of(chart, "MutatingWebhookConfiguration")["webhooks"]
    host = "{name}.{namespace}.svc".format(**webhooks[0]["clientConfig"]["service"])
    assert not is_trusted(webhook, bundle, host)
    api.call("PATCH", CONFIGURATION, {"webhooks": webhooks}, MERGE)
    wait_until(lambda: is_trusted(webhook, bundle, host), "a certificate for the Service")
    assert not is_trusted(webhook, bundle)


def store_ageing_authority(api, directory, left_s):
    """`openssl req` counts in days, so `openssl ca` signs it."""
    (directory / "index").touch()
    settings = "database=index\nserial=serial\nnew_certs_dir=.\ndefault_md=sha256\npolicy=names\nx509_extensions=use"
    (directory / "ca.cnf").write_text(
        f"[own]\n{settings}\n[names]\ncommonName=supplied\n[use]\nbasicConstraints=critical,CA:TRUE\n"
    )
    end = time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + left_s))
    for words in (
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=old -keyout ca.key -out ca.csr",
        "ca -batch -notext -config ca.cnf -name own -rand_serial -selfsign -keyfile ca.key -in ca.csr -out ca.crt"
        f" -enddate {end}",
    ):
        subprocess.run(["openssl", *words.split()], cwd=directory, check=True, capture_output=True)
    texts = {name: (directory / name).read_text() for name in ("ca.crt", "ca.key")}
    api.call("PATCH", SECRET, {"stringData": texts}, MERGE)
    return texts["ca.crt"]


def test_renewal_leaves_no_moment_of_distrust(api, start_replica, port, tmp_path):
    old = store_ageing_authority(api, tmp_path, left_s=40)
    replicas = [start_replica(at=port), start_replica()]
    assert all(is_trusted(each, old) for each in replicas)
    new = base64.b64decode(api.call("GET", SECRET)["data"]["ca.crt"]).decode()
    assert new != old

    def all_moved():
        (bundle,) = bundles(api)
        assert all(is_trusted(each, bundle) for each in replicas)
        assert not refusal(api, typed(share("1Gi")))
        return all(is_trusted(each, new) for each in replicas)

    wait_until(all_moved, "both replicas to use the new authority", 60)


def test_an_expired_authority_is_replaced_at_once(api, start_replica, port, tmp_path):
    store_ageing_authority(api, tmp_path, left_s=-60)
    start_replica(at=port)
    assert submit(api, typed(share("1Gi")))["spec"]["schedulerName"] == "gpupack"


def test_an_unusable_secret_is_kept_and_holds_back_readiness(api, control_plane, start_replica):
    junk = api.call("PATCH", SECRET, {"stringData": {"ca.crt": "junk"}}, MERGE)["data"]
    server = start_replica(wait_ready=False)
    complaints = wait_until(lambda: server.logged("cannot keep the webhook trusted"), "a complaint")
    assert "Secret gpupack/gpupack-webhook: ca.crt and ca.key are unusable" in complaints[0]["error"]
    wait_until(lambda: b"does not trust the webhook" in server.http.send("GET", "/readyz").body, "the reason")
    assert not is_trusted(server, control_plane.ca_file.read_text()), "a handshake must fail, and not crash it"
    assert api.call("GET", SECRET)["data"] == junk

    api.call("PATCH", SECRET, {"data": None}, MERGE)
    wait_until(server.is_ready, "gpupack to be ready")


def test_the_listener_serves_nothing_but_admission_and_health(api, webhook, port):
    tls = ssl.create_default_context(cadata=bundles(api).pop())
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    client = Client(port, tls)
    calls = [("GET", "/healthz"), ("GET", "/state"), ("POST", "/bind"), ("GET", "/mutate"), ("POST", "/mutate")]
    calls += [("GET", "/mutate-plain"), ("POST", "/mutate-plain")]
    assert [client.send(method, path).status for method, path in calls] == [200, 404, 404, 405, 400, 405, 400]
    client.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--webhook-listen=127.0.0.1:0", "give all of --webhook-listen"),
        ("--webhook-listen=127.0.0.1:0 --webhook-name=a --webhook-secret=b", "must be NAMESPACE/NAME"),
        ("--tolerations=a,,b", "--tolerations must be taint keys"),
        ("--scheduler-name=", "--scheduler-name must be"),
        ("--runtime-class=A", "--runtime-class must be"),
        ("--cdi-annotations --device-prefix=", "needs a CDI kind"),
    ],
)
def test_bad_options_are_named(options, message):
    result = subprocess.run([gpupack_binary(), "serve", *options.split()], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and message in result.stderr
