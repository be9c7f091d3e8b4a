"""The faults. Each is a context that strikes on entry, and lifts on exit, once pods are being bound again."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from tests.soak.pair import Pair
from tests.support import fault_proxy
from tests.support.fault_proxy import FaultProxy
from tests.support.process import wait_until

LONGER_THAN_GPUPACKS_LEASE_S = 8
BINDING = ("POST", "/binding")
POD_WATCH = ("GET", r"/pods\?watch=true")
Strike = Callable[[Pair, FaultProxy], AbstractContextManager[None]]


class Fault(NamedTuple):
    name: str
    strike: Strike
    ends_leader: bool = False


@contextmanager
def late_bindings(proxy: FaultProxy) -> Iterator[None]:
    """Catches a few Bindings in flight, and lets them reach the API server only at the end."""
    released = threading.Event()
    rule = proxy.inject(*BINDING, fault_proxy.hold_until(released), 3)
    with suppress(TimeoutError):
        wait_until(lambda: rule.hits, "a Binding", 1)
    rule.lift()
    yield
    released.set()


@contextmanager
def kill_gpupack(leader: Pair, _proxy: FaultProxy) -> Iterator[None]:
    leader.gpupack.kill()
    leader.start_gpupack()
    yield


@contextmanager
def kill_pair(leader: Pair, _proxy: FaultProxy) -> Iterator[None]:
    leader.scheduler.kill()
    leader.gpupack.kill()
    with _down(leader):
        yield


@contextmanager
def stop_pair(leader: Pair, _proxy: FaultProxy) -> Iterator[None]:
    leader.scheduler.stop()
    leader.gpupack.stop()
    with _down(leader):
        yield


@contextmanager
def _down(pair: Pair) -> Iterator[None]:
    pair.down = True
    yield
    pair.start_gpupack()
    pair.start_scheduler()
    pair.down = False


@contextmanager
def pause_pair(leader: Pair, _proxy: FaultProxy) -> Iterator[None]:
    """Until the other pair has taken over."""
    processes = (leader.scheduler.popen, leader.gpupack.popen)
    for each in processes:
        each.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for each in processes:
            each.send_signal(signal.SIGCONT)


@contextmanager
def pause_gpupack(leader: Pair, _proxy: FaultProxy) -> Iterator[None]:
    leader.gpupack.popen.send_signal(signal.SIGSTOP)
    try:
        time.sleep(LONGER_THAN_GPUPACKS_LEASE_S)
    finally:
        leader.gpupack.popen.send_signal(signal.SIGCONT)
    yield


@contextmanager
def restart_api_server(_leader: Pair, proxy: FaultProxy) -> Iterator[None]:
    proxy.control_plane.stop_api_server()
    proxy.control_plane.start_api_server()
    yield


@contextmanager
def stall_watches(_leader: Pair, proxy: FaultProxy) -> Iterator[None]:
    proxy.watches_flow.clear()
    time.sleep(1)
    proxy.watches_flow.set()
    yield


def _injecting(*rules: tuple[str, str, fault_proxy.Fault, int], cut_watches: bool = False) -> Strike:
    @contextmanager
    def strike(_leader: Pair, proxy: FaultProxy) -> Iterator[None]:
        injected = [proxy.inject(*rule) for rule in rules]
        if cut_watches:
            proxy.cut_watches()
        yield
        for rule in injected:
            rule.lift()

    return strike


def _refusing(fault: fault_proxy.Fault) -> Strike:
    return _injecting((*BINDING, fault, 8), ("GET", "/pods/", fault, 3), ("PATCH", "/pods/", fault, 5))


@contextmanager
def hang_bindings(_leader: Pair, proxy: FaultProxy) -> Iterator[None]:
    """For longer than gpupack waits. They arrive afterwards."""
    released = threading.Event()
    rule = proxy.inject(*BINDING, fault_proxy.hold_until(released), 3)
    timer = threading.Timer(6, released.set)
    timer.daemon = True
    timer.start()
    yield
    rule.lift()


KILL_GPUPACK = Fault("kill -9 of gpupack", kill_gpupack, ends_leader=True)
KILL_PAIR = Fault("kill -9 of a pair", kill_pair, ends_leader=True)
STOP_PAIR = Fault("clean failover", stop_pair, ends_leader=True)
PAUSE_PAIR = Fault("pause of a pair", pause_pair, ends_leader=True)
PAUSE_GPUPACK = Fault("pause of gpupack", pause_gpupack)
RESTART_API_SERVER = Fault("API server restart", restart_api_server)
API_FAULTS = [
    Fault("500", _refusing(fault_proxy.answer(500))),
    Fault("429", _refusing(fault_proxy.answer(429, retry_after_s=1))),
    Fault("lost replies", _refusing(fault_proxy.drop_reply)),
    Fault("hung Bindings", hang_bindings),
    Fault("cut watches", _injecting(cut_watches=True)),
    Fault("stalled watches", stall_watches),
    Fault("410", _injecting((*POD_WATCH, fault_proxy.error_event(410), 2), cut_watches=True)),
]
