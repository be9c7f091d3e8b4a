"""Replicas on a real API server: who leads, and what becomes of an earlier leader's Bindings."""

import itertools
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.audit import audit
from tests.support.fault_proxy import ALWAYS, FaultProxy, LateRequest, answer, drop_reply, hang, hold_until
from tests.support.gpupack import extender_args
from tests.support.kube_api import LEASES
from tests.support.objects import booked_pod, card, managed_node, name_of, pod, share
from tests.support.process import wait_until
from tests.support.scheduler import Scheduler

TERM = "internal.gpupack.io/term"
FULL_LISTS = r"/pods\?limit=\d+&fieldSelector=status"
BESIDE_SCHEDULER = ("--scheduler-lease", "kube-system/gpupack-scheduler")
MAX_API_CALLS = 32


@pytest.fixture
def node(api):
    return api.create(managed_node("n"))


@pytest.fixture
def proxy(control_plane, api, cleanup):
    return cleanup.enter_context(FaultProxy(control_plane))


@pytest.fixture
def proxied(proxy, tmp_path, start_gpupack):
    kubeconfig = proxy.write_kubeconfig(tmp_path / "kubeconfig")
    return lambda *options, **settings: start_gpupack("--kubeconfig", kubeconfig, *options, **settings)


def lease(api, name="gpupack"):
    return api.call("GET", f"{LEASES}/{name}")["spec"]


def write_lease(api, name, holder, duration_s=3600):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": duration_s}
    body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec}
    path = f"{LEASES}/{name}?fieldManager=test&force=true"
    api.call("PATCH", path, body, {"Content-Type": "application/apply-patch+yaml"})


def wait_leading(gpupack, terms=1):
    wait_until(lambda: len(gpupack.logged("leading")) == terms and gpupack.is_ready(), f"term {terms} to begin")


def term_on(api, item):
    return api.get(item)["metadata"].get("annotations", {}).get(TERM)


def test_standby_shows_live_state_refuses_verbs_and_takes_over_on_sigterm(api, node, connect):
    leader, standby = connect(), connect()
    assert lease(api)["holderIdentity"].startswith(f"{socket.gethostname()}:{leader.port}_")
    first, second = (api.create(pod(name, share("8Gi"))) for name in ("first", "second"))
    assert leader.schedule(first, ["n"]) == "n"
    wait_until(lambda: [each["name"] for each in standby.bookings()] == ["first"], "the standby to see the pod")
    refusal = standby.http.send("POST", "/filter", extender_args(second, ["n"]))
    assert "does not lead" in refusal.json()["Error"]

    leader.stop()
    assert f":{leader.port}_" not in lease(api)["holderIdentity"]
    wait_leading(standby)
    assert standby.schedule(second, ["n"]) == "n"
    assert lease(api)["leaseTransitions"] == 1


def test_lone_restart_does_not_wait_for_its_predecessors_lease(api, node, connect):
    first = connect()
    first.kill()
    write_lease(api, "gpupack", lease(api)["holderIdentity"])
    assert connect(port=first.port).schedule(api.create(pod("p", share("1Gi"))), ["n"]) == "n"


def test_expiry_ignores_the_holders_clock_and_deleting_the_lease_frees_nothing(api, proxy, proxied):
    spec = {"holderIdentity": "other:1_a", "leaseDurationSeconds": 3600, "renewTime": "2001-01-01T00:00:00.000000Z"}
    api.call("POST", LEASES, {"metadata": {"name": "gpupack"}, "spec": spec})
    standby = proxied()
    api.call("DELETE", f"{LEASES}/gpupack")
    rounds = len(proxy.seen("GET", "/leases/"))
    wait_until(lambda: len(proxy.seen("GET", "/leases/")) >= rounds + 2, "a whole round")
    assert not proxy.seen("PUT", "/leases") + proxy.seen("POST", "/leases")
    assert standby.is_ready()


@pytest.mark.parametrize("fate", ["paused", "stopped", "restarted"])
def test_earlier_leaders_delayed_binding_does_not_land(api, node, proxy, proxied, connect, cleanup, fate):
    old = proxied()
    cleanup.callback(old.popen.send_signal, signal.SIGCONT)
    late, winner = (api.create(pod(name, share("16Gi"))) for name in ("late", "winner"))
    binding = LateRequest()
    rule = proxy.inject("POST", "/binding", binding)
    with ThreadPoolExecutor(1) as pool:
        old.filter(late, ["n"])
        attempt = pool.submit(old.bind, late, "n")
        wait_until(lambda: rule.hits, "the Binding to be sent")
        {"paused": lambda: old.popen.send_signal(signal.SIGSTOP), "stopped": old.stop, "restarted": old.kill}[fate]()
        try:
            new = connect(port=old.port if fate == "restarted" else 0)
            wait_leading(new)
            assert new.schedule(winner, ["n"]) == "n"
            assert binding.deliver() == 409
        finally:
            old.popen.send_signal(signal.SIGCONT)
    if fate == "paused":
        assert attempt.result()
        assert "lead" in old.bind(late, "n")
        assert len(proxy.seen("POST", "/binding")) == 1
    assert "nodeName" not in api.get(late)["spec"]


def test_leader_that_returns_binds_nothing_until_it_has_listed_afresh(api, node, proxy, proxied, connect):
    first = proxied()
    waiting = api.create(pod("waiting", share("16Gi")))
    first.filter(waiting, ["n"])
    proxy.watches_flow.clear()
    cut_off = proxy.inject("PUT", "/leases/", answer(503), ALWAYS)
    second = connect()
    wait_leading(second)
    assert second.schedule(api.create(pod("winner", share("16Gi"))), ["n"]) == "n"
    released = threading.Event()
    stalled = proxy.inject("GET", FULL_LISTS, hold_until(released), ALWAYS)
    second.stop()
    cut_off.lift()
    wait_until(lambda: stalled.hits, "the new term's list")

    assert "lead" in first.bind(waiting, "n")
    assert not first.is_ready()
    released.set()
    wait_leading(first, 2)
    assert "does not fit" in first.bind(waiting, "n")
    assert not proxy.seen("POST", "/binding")


def test_standby_whose_watches_have_stalled_lists_nodes_before_it_leads(api, node, proxy, proxied, connect):
    first, second = connect(), proxied()
    proxy.watches_flow.clear()
    api.create(managed_node("added"))
    released = threading.Event()
    stalled = proxy.inject("GET", r"/nodes\?limit", hold_until(released), ALWAYS)
    first.stop()
    wait_until(lambda: stalled.hits and len(second.logged("pods listed")) == 2, "the new term's lists")
    assert not second.logged("leading")
    released.set()
    wait_leading(second)
    assert second.schedule(api.create(pod("p", share("1Gi"))), ["added"]) == "added"


def test_list_that_began_before_the_fence_does_not_count(api, node, proxy, proxied, connect):
    fetched, released = threading.Event(), threading.Event()

    def delay_reply(exchange):
        with closing(exchange.send_upstream()) as upstream:
            body = upstream.getresponse().read()
        fetched.set()
        released.wait(60)
        exchange.reply(200, body)

    first = connect()
    proxy.inject("GET", FULL_LISTS, delay_reply)
    proxy.watches_flow.clear()
    second = proxied(wait_ready=False)
    assert fetched.wait(30)
    winner, waiting = (api.create(pod(name, share("16Gi"))) for name in ("winner", "waiting"))
    assert first.schedule(winner, ["n"]) == "n"
    first.stop()
    wait_until(lambda: term_on(api, waiting), "the fence")
    released.set()
    wait_leading(second)
    assert second.schedule(api.get(waiting), ["n"]) is None


def test_outage_stops_binding_and_the_same_term_resumes(api, node, proxy, proxied):
    gpupack = proxied()
    item = api.create(pod("p", share("1Gi")))
    gpupack.filter(item, ["n"])
    outage = proxy.inject("PUT", "/leases/", drop_reply, ALWAYS)
    wait_until(lambda: not gpupack.is_ready(), "the lease to lapse")
    assert "lead" in gpupack.bind(item, "n")
    outage.lift()
    wait_until(gpupack.is_ready, "a renewal")
    assert gpupack.bind(item, "n") == ""
    assert term_on(api, item) is None
    assert len(proxy.seen("GET", FULL_LISTS)) == 1


def test_lease_is_renewed_while_every_other_connection_hangs(api, node, proxy, proxied):
    gpupack = proxied()
    pods = api.create_all(pod(f"p{i}", share("100Mi")) for i in range(MAX_API_CALLS))
    released = threading.Event()
    rule = proxy.inject("POST", "/binding", hold_until(released), ALWAYS)
    with ThreadPoolExecutor(len(pods)) as pool:
        placed = pool.map(lambda item: gpupack.schedule(item, ["n"]), pods)
        wait_until(lambda: rule.hits == MAX_API_CALLS, "the Bindings to be sent")
        before = len(proxy.seen("PUT", "/leases/"))
        wait_until(lambda: len(proxy.seen("PUT", "/leases/")) > before, "a renewal")
        released.set()
        assert list(placed) == ["n"] * len(pods)


def test_lease_call_on_a_silent_connection_is_made_again_on_another(api, proxy, proxied):
    gpupack = proxied()
    proxy.inject("PUT", "/leases/", hang)
    wait_until(lambda: len({each.client_port for each in proxy.seen("PUT", "/leases/")}) == 2, "a new connection")
    wait_leading(gpupack)


def test_fence_changes_each_unbound_gpu_pod_in_every_term_and_no_other(api, proxy, proxied):
    device = card()
    fenced = api.create_all([*(pod(f"p{i}", share("1Gi")) for i in range(20)), pod("plugin", {"nvidia.com/gpu": 1})])
    spared = api.create_all([pod("cpu", {"cpu": 1}), booked_pod("bound", "n", device, 1024)])
    for fault in (answer(500), answer(429), answer(409), drop_reply):
        proxy.inject("PATCH", r"/pods/p\d+$", fault)
    proxy.inject("PATCH", "/status", answer(500), ALWAYS)
    terms = []
    for _ in range(2):
        with proxied():
            [term] = {term_on(api, item) for item in fenced}
            terms.append(term)
    assert None not in terms
    assert terms[0] != terms[1]
    assert [api.get(item) for item in spared] == spared
    assert len(proxy.seen("GET", FULL_LISTS)) == len(terms)


def test_pod_with_no_room_for_another_annotation_is_fenced_all_the_same(api, connect):
    full = api.create(pod("full", share("1Gi"), {"a": "x" * (256 * 1024 - 1)}))
    gpupack = connect()
    assert api.get(full)["metadata"]["resourceVersion"] != full["metadata"]["resourceVersion"]
    assert not gpupack.logged("pod left unfenced")


def test_pod_that_can_never_be_patched_is_outwaited(api, node, proxy, proxied):
    _, other = (api.create(pod(name, share("1Gi"))) for name in ("locked", "other"))
    rule = proxy.inject("PATCH", "/pods/locked", answer(403), ALWAYS)
    gpupack = proxied(wait_ready=False)
    wait_until(lambda: rule.hits > 4, "the patch to be tried again")
    assert not gpupack.is_ready()
    wait_leading(gpupack)
    assert [each["pod"] for each in gpupack.logged("pod left unfenced")] == ["locked"]
    assert gpupack.schedule(other, ["n"]) == "n"


def test_lead_follows_the_schedulers_lease_and_ends_when_that_is_not_renewed(api, connect):
    write_lease(api, "gpupack-scheduler", "pod-10_a")
    short, long = (connect(*BESIDE_SCHEDULER, "--host", host) for host in ("pod-1", "pod-10"))
    wait_leading(long)
    assert not short.logged("lease taken")
    write_lease(api, "gpupack-scheduler", "pod-1_b")
    wait_leading(short)
    write_lease(api, "gpupack-scheduler", "pod-1_b", duration_s=1)
    wait_until(lambda: not lease(api)["holderIdentity"], "the lease to be released")


def test_binding_resumes_after_each_of_three_failovers_of_a_whole_pod(api, control_plane, connect, cleanup, tmp_path):
    if subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, to give each scheduler a host name")
    api.create_all(managed_node(f"n{i}", 8) for i in range(4))
    replicas, numbers = {}, itertools.count()

    def start_replica():
        host = f"replica-{next(numbers)}"
        (tmp_path / host).mkdir()
        gpupack = connect(*BESIDE_SCHEDULER, "--host", host)
        scheduler = Scheduler(tmp_path / host, control_plane.kubeconfig, gpupack.port, leader_elect=True, host=host)
        replicas[host] = gpupack, cleanup.enter_context(scheduler)

    def burst(prefix):
        return api.create_all(pod(f"{prefix}-{i}", share("8Gi")) for i in range(8))

    start_replica()
    for ending in ("kill", "stop", "kill"):
        start_replica()
        api.wait_bound(burst(f"before-{len(replicas)}")[0])
        host = lease(api)["holderIdentity"].partition(":")[0]
        assert lease(api, "gpupack-scheduler")["holderIdentity"].startswith(f"{host}_")
        with ThreadPoolExecutor(1) as pool:
            during = pool.submit(burst, f"during-{len(replicas)}")
            for process in replicas[host]:
                getattr(process, ending)()
        for item in [*during.result(), api.create(pod(f"after-{len(replicas)}", share("8Gi")))]:
            api.wait_bound(item)
    pods = [api.wait_bound(item) for item in api.pods()]
    assert audit(api.nodes(), pods) == []
    last, _ = replicas[lease(api)["holderIdentity"].partition(":")[0]]
    assert sorted(each["name"] for each in last.bookings()) == sorted(map(name_of, pods))
