"""What the listeners do past each limit in docs/reference/limits.md."""

import contextlib
import http.client
import json
import resource
import select
import socket

import pytest

from tests.support.objects import managed_node, pod, share
from tests.support.process import wait_until

MIB = 1 << 20
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def server(serve):
    return serve([managed_node("gpu")], "--status-listen", "127.0.0.1:0")


@pytest.fixture
def dial(server, cleanup):
    """dial(port, data) opens a connection and sends that."""

    def connect(port, data=b""):
        connection = cleanup.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
        connection.sendall(data)
        return connection

    return connect


def post(*headers):
    return "\r\n".join(["POST /filter HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def reply_on(connection):
    """The status, and any Error."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        body = reply.read()
    return reply.status, json.loads(body).get("Error") if body.startswith(b"{") else None


def has_ended(connection):
    return bool(select.select([connection], [], [], 0)[0])


def test_a_body_that_is_declared_too_large_is_refused_unread(server, dial):
    for port, size, limit in ((server.port, 256 * MIB, "256 MiB"), (server.status_port, 4096, "4 KiB")):
        connection = dial(port, post(f"Content-Length: {size + 1}"))
        assert reply_on(connection) == (413, f"the body is above the limit of {limit}")


@pytest.mark.parametrize(("chunks", "status"), [(4, 404), (5, 413)])
def test_chunks_count_towards_the_limit(server, dial, chunks, status):
    body = (b"400\r\n" + b" " * 1024 + b"\r\n") * chunks + b"0\r\n\r\n"
    assert reply_on(dial(server.status_port, post("Transfer-Encoding: chunked") + body))[0] == status


def test_large_headers_are_refused(server, dial):
    assert reply_on(dial(server.port, post("Padding: " + "x" * 30000)))[0] == 200
    refused = reply_on(dial(server.port, post("Padding: " + "x" * 33000)))
    assert refused == (431, "the headers are above the limit of 32 KiB")


def test_a_crowded_query_is_refused(server, dial):
    def reply_to(count):
        return reply_on(dial(server.status_port, HEALTH.replace(b"z", b"z?" + b"&".join([b"a"] * count), 1)))

    assert reply_to(100) == (200, None)
    for count in 101, 2500, 15000:
        assert reply_to(count) == (414, "the query's parameters are above the limit of 100")


def test_the_most_fields_and_bytes_leave_room_for_a_body_and_the_reply(server, dial):
    cookies = "Cookie: " + "; ".join(f"c{number}=" + "x" * 153 for number in range(200))
    head = post(cookies, *["a: b"] * 97, f"Content-Length: {MIB}")
    head = head.replace(b"/filter", b"/filter?" + b"&" * 99, 1)
    assert 32000 < len(head) <= 32768
    assert reply_on(dial(server.port, head + b" " * MIB))[0] == 200


@pytest.mark.parametrize(("opening", "field"), [(b"", b"a: b\r\n"), (b"Cookie: ", b"a=b; ")])
def test_no_number_of_headers_or_cookies_harms_the_server(server, dial, opening, field):
    def status_with(count):
        with contextlib.suppress(ConnectionError):  # the few counts that leave no room for the reply's headers
            connection = dial(
                server.status_port, b"GET /state HTTP/1.1\r\n" + opening + field * count + b"a: b\r\n\r\n"
            )
            with connection, http.client.HTTPResponse(connection) as reply:
                reply.begin()
                return reply.status

    statuses = [status_with(count) for count in range(1500, 2100)]
    assert (statuses[0], statuses[-1]) == (200, 431)
    assert statuses.count(None) < 10
    assert server.is_ready()


def test_deep_nesting_is_refused(server):
    assert "no deeper than 200" in server.http.call("POST", "/filter", b'{"Pod":' + b"[" * 100000)["Error"]


def test_full_buffers_refuse_large_bodies_but_not_small_ones(server, dial):
    hoarders = [dial(server.port, post(f"Content-Length: {256 * MIB}", "Expect: 100-continue")) for _ in range(4)]
    for each in hoarders:
        assert b"100 Continue" in each.recv(100)
    status, error = reply_on(dial(server.port, post(f"Content-Length: {MIB}")))
    assert (status, error) == (503, "the requests and replies under way are above the limit of 1024 MiB")
    assert server.schedule(pod("small", share("1Gi")), ["gpu"]) == "gpu"

    hoarders[0].close()
    asking = post(f"Content-Length: {MIB}", "Expect: 100-continue")
    wait_until(lambda: b"100 Continue" in dial(server.port, asking).recv(100), "the room to come back")


def test_5000_whole_nodes_of_20_kib_fit(server):
    nodes = [{"metadata": {"name": f"n{number}", "annotations": {"a": "x" * 20480}}} for number in range(5000)]
    assert len(server.filter(pod("plain"), nodes)["Nodes"]["items"]) == 5000


def test_strangers_give_way_on_a_full_status_listener(server, dial):
    silent = [dial(server.status_port) for _ in range(128)]
    assert reply_on(dial(server.status_port, HEALTH))[0] == 200
    assert [has_ended(each) for each in silent] == [True] + [False] * 127
    assert server.is_ready()


def test_a_full_verb_listener_keeps_its_callers_and_tells_the_next(server, dial):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for _ in range(2047):  # the fixture has one too
        assert reply_on(dial(server.port, HEALTH))[0] == 200
    assert reply_on(dial(server.port, HEALTH)) == (503, "the open connections are above the limit of 2048")
    assert server.is_ready()


def test_trickling_callers_are_cut_off_while_an_idle_one_lives(server, dial):
    idle = dial(server.port, HEALTH)
    assert reply_on(idle)[0] == 200
    beginnings = (b"GET /", b"GET /healthz HTTP/1.1\r\nSlow: ", post("Content-Length: 4000"))
    slow = [dial(port, start) for port in (server.port, server.status_port) for start in beginnings]

    def trickle():
        for each in slow:
            with contextlib.suppress(OSError):
                each.send(b"x")
        return all(map(has_ended, slow))

    assert not trickle()
    wait_until(trickle, "the slow callers to be cut off")
    idle.sendall(HEALTH)
    assert reply_on(idle)[0] == 200
