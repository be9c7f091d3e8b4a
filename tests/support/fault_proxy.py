"""A TLS proxy in front of the real API server, which injects faults into the requests that a test picks.

with FaultProxy(control_plane) as proxy:
    proxy.inject("POST", "/binding", drop_reply)
    start_gpupack("--kubeconfig", proxy.write_kubeconfig(tmp_path / "kubeconfig"))
"""

import http.client
import json
import math
import re
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple

from tests.support.client import Json
from tests.support.control_plane import ControlPlane
from tests.support.server import LoopbackServer

ALWAYS = math.inf
Fault = Callable[["Exchange"], None]


class Request(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    client_port: int


@dataclass
class Rule:
    method: str
    pattern: str
    fault: Fault
    times: float
    hits: int = 0

    def lift(self) -> None:
        self.times = 0


def status_of(code: int, **fields: object) -> Json:
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "injected", **fields}


def answer(code: int, retry_after_s: int | None = None, **status_fields: object) -> Fault:
    """Refuses the request, which the server never sees."""
    return answer_bytes(code, json.dumps(status_of(code, **status_fields)).encode(), retry_after_s)


def answer_bytes(code: int, body: bytes, retry_after_s: int | None = None) -> Fault:
    return lambda exchange: exchange.reply(code, body, retry_after_s)


def error_event(code: int, **status_fields: object) -> Fault:
    """Ends a watch as the server does when the version is too old: with a Status inside a 200."""
    return answer_bytes(200, json.dumps({"type": "ERROR", "object": status_of(code, **status_fields)}).encode() + b"\n")


def drop_request(exchange: "Exchange") -> None:
    exchange.hang_up()


def drop_reply(exchange: "Exchange") -> None:
    """The server acts, but the client hears nothing and loses its connection."""
    with closing(exchange.send_upstream()) as upstream:
        upstream.getresponse().read()
    exchange.hang_up()


def hang(exchange: "Exchange") -> None:
    exchange.server.closed.wait()


def silent_watch(exchange: "Exchange") -> None:
    """Accepts a watch, and never sends an event."""
    exchange.begin_events()
    hang(exchange)


def hold_until(released: threading.Event) -> Fault:
    """Forwards the request once the test says so, even if the client has given up by then."""

    def fault(exchange: Exchange) -> None:
        while not exchange.server.closed.is_set():
            if released.wait(0.05):
                return exchange.forward()

    return fault


class LateRequest:
    """Keeps one request until `deliver`, as a slow network might. The client waits, unless told to hang up on it."""

    def __init__(self, hang_up: bool = False) -> None:
        self._hang_up = hang_up
        self._released, self._answered = threading.Event(), threading.Event()
        self._status = 0

    def __call__(self, exchange: "Exchange") -> None:
        exchange.hang_up()
        if self._hang_up:
            socket.socket.shutdown(exchange.connection, socket.SHUT_RDWR)
        while not self._released.wait(0.05):
            if exchange.server.closed.is_set():
                return
        with closing(exchange.send_upstream()) as upstream:
            self._status = upstream.getresponse().status
        self._answered.set()

    def deliver(self) -> int:
        """The server's status, which the client never hears."""
        self._released.set()
        if not self._answered.wait(30):
            raise TimeoutError("no request was kept, or the server did not answer it")
        return self._status


class Exchange(BaseHTTPRequestHandler):
    """One client connection, and the request that it is on."""

    server: "FaultProxy"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Either side may vanish at any time. That is passed on, by closing the connection.
        with self.server.lock:
            self.server.open_sockets[self.connection] = False
        with suppress(OSError, http.client.HTTPException):
            super().handle()
        with self.server.lock:
            del self.server.open_sockets[self.connection]

    def dispatch(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.choose(Request(self.command, self.path, self.headers, self.body, self.client_address[1]))(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch

    def log_message(self, *_: object) -> None:
        pass

    def hang_up(self) -> None:
        self.close_connection = True

    def reply(self, code: int, body: bytes, retry_after_s: object = None) -> None:
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after_s is not None:
            self.send_header("Retry-After", str(retry_after_s))
        self.end_headers()
        self.wfile.write(body)

    def send_upstream(self) -> http.client.HTTPSConnection:
        target = self.server.control_plane
        upstream = http.client.HTTPSConnection("127.0.0.1", target.port, context=target.tls)
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers}
        upstream.request(self.command, self.path, self.body or None, headers)
        return upstream

    def forward(self) -> None:
        watching = self.server.open_sockets[self.connection] = "watch=true" in self.path
        with closing(self.send_upstream()) as upstream:
            response = upstream.getresponse()
            if watching and response.status == 200:
                self.relay_events(response)
            else:
                self.reply(response.status, response.read(), response.headers["Retry-After"])

    def begin_events(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def relay_events(self, response: http.client.HTTPResponse) -> None:
        self.begin_events()
        while piece := response.read1(self.server.watch_piece_bytes):
            self.server.watches_flow.wait()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.server.watches_flow.wait()
        self.wfile.write(b"0\r\n\r\n")


class FaultProxy(LoopbackServer):
    """Serves for the length of a `with` block. Tokens pass through it; client certificates do not.

    Clear `watches_flow` to hold back all events, and set it to deliver them.
    """

    request_queue_size = 128

    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__(Exchange)
        self.control_plane = control_plane
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.watch_piece_bytes = 1 << 16
        self.watches_flow = threading.Event()
        self.watches_flow.set()
        self.closed = threading.Event()
        self.lock = threading.Lock()
        self.open_sockets: dict[socket.socket, bool] = {}  # true for a watch
        self._rules: list[Rule] = []
        self._requests: list[Request] = []
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*control_plane.issue_certificate("fault-proxy"))
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.closed.set()
        self.cut_connections()
        self.watches_flow.set()

    def write_kubeconfig(self, path: Path, user: Json | None = None) -> Path:
        cluster = {"server": self.url, "certificate-authority": str(self.control_plane.ca_file)}
        return self.control_plane.write_kubeconfig(path, user, cluster)

    def inject(self, method: str, pattern: str, fault: Fault, times: float = 1) -> Rule:
        """For the next requests whose path and query hold the regular expression. The oldest rule wins."""
        rule = Rule(method, pattern, fault, times)
        self._rules.append(rule)
        return rule

    def seen(self, method: str, pattern: str) -> list[Request]:
        """The requests so far, whatever became of them."""
        return [each for each in self._requests if each.method == method and re.search(pattern, each.path)]

    def cut_watches(self) -> None:
        self.cut_connections(only_watches=True)

    def cut_connections(self, only_watches: bool = False) -> None:
        with self.lock:
            for connection, is_watch in self.open_sockets.items():
                if is_watch or not only_watches:
                    # SSLSocket's own shutdown would pull the TLS state from under the thread that serves it.
                    with suppress(OSError):
                        socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def choose(self, request: Request) -> Fault:
        with self.lock:
            self._requests.append(request)
            for rule in self._rules:
                if rule.hits < rule.times and rule.method == request.method and re.search(rule.pattern, request.path):
                    rule.hits += 1
                    return rule.fault
        return Exchange.forward
