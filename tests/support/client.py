"""JSON over kept-alive HTTP connections."""

import http.client
import json
import select
import ssl
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

Json = dict[str, Any]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class HttpError(Exception):
    def __init__(self, request: str, reply: Reply) -> None:
        super().__init__(f"{request}: {reply.status} {reply.body.decode(errors='replace')}")
        self.status = reply.status


class Client:
    """Talks to one loopback port. Threads may share it."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, headers: Mapping[str, str] | None = None) -> None:
        self.port = port
        self._tls = tls
        self._headers = {"Content-Type": "application/json", **(headers or {})}
        self._idle: deque[http.client.HTTPConnection] = deque()

    def send(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Reply:
        """Sends bytes as they are and anything else as JSON. Any status is a reply."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = self._connection()
        try:
            connection.request(method, path, body, {**self._headers, **(headers or {})})
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    def call(self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> Any:
        """The decoded reply. Raises HttpError unless the status is 2xx."""
        reply = self.send(method, path, body, headers)
        if reply.status >= 300:
            raise HttpError(f"{method} {path}", reply)
        return reply.json()

    def stream(self, path: str) -> Iterator[Json]:
        """The lines of a watch, decoded."""
        with closing(self._connection()) as connection:
            connection.request("GET", path, headers=self._headers)
            yield from map(json.loads, connection.getresponse())

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _connection(self) -> http.client.HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            if self._tls:
                return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self._tls)
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        # An idle socket is readable only if the server hung up. Once closed, the connection reopens itself.
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()
        return connection
