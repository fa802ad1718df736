"""Polls, lists and entity writes, on kept connections that httptools reads.

These are nearly all of kongtui's requests, and httpx costs several times more for each. Failures
are raised as httpx's own, so that callers treat both alike.
"""

import asyncio
import re
import time
from asyncio import sslproto
from collections import deque
from ssl import SSLContext
from typing import cast

import httptools
import httpx

from engine import http

_LONGEST_HEAD = 100_000
_FRAMING = (b"content-length", b"content-type", b"transfer-encoding")
_NOT_IN_A_HEADER = re.compile(rb"[\x00\r\n]")
_NOT_IN_A_TARGET = re.compile(r"[^!-~]")

# asyncio gives each TLS connection a buffer of this size. Its own 256 KB is 256 MB for 1,000 pods.
sslproto.SSLProtocol.max_size = 32 << 10


class Connections:
    """To one origin. Each request in flight has a connection to itself."""

    def __init__(
        self, origin: httpx.URL, headers: httpx.Headers, tls: SSLContext, server_name: str | None
    ) -> None:
        secure = origin.scheme == "https"
        self._host = origin.raw_host.decode()
        self._port = origin.port or (443 if secure else 80)
        self._tls = tls if secure else None
        self._server_name = (server_name or self._host) if secure else None
        own = [] if "host" in headers else [(b"Host", origin.netloc)]
        lines = [b"%b: %b" % pair for pair in own + headers.raw if pair[0].lower() not in _FRAMING]
        self._sendable = not any(map(_NOT_IN_A_HEADER.search, lines))
        self._headers = b"\r\n".join(lines)
        self._open: set[_Connection] = set()
        self._idle: deque[tuple[float, _Connection]] = deque()

    async def exchange(
        self, method: str, target: str, media_type: str | None, body: bytes, reply: http.Incoming
    ) -> None:
        if not self._sendable or _NOT_IN_A_TARGET.search(target):
            raise httpx.LocalProtocolError("a header or the path has a control character")
        about = (
            f"Content-Type: {media_type}\r\nContent-Length: {len(body)}\r\n" if media_type else ""
        )
        start = f"{method} {target} HTTP/1.1\r\n{about}".encode()
        connection = self._kept() or await self._connect()
        try:
            await connection.exchange(b"%b%b\r\n\r\n%b" % (start, self._headers, body), reply)
        finally:
            if connection.reusable:
                self._idle.append((time.monotonic(), connection))
            else:
                self._drop(connection)

    async def close(self) -> None:
        self._idle.clear()
        for connection in list(self._open):
            self._drop(connection)
        await asyncio.sleep(0)  # The loop closes the sockets on its next turn.

    def _kept(self) -> "_Connection | None":
        """The one that was used last, so that those from a burst grow old and are closed."""
        oldest = time.monotonic() - http.KEEP_ALIVE
        while self._idle and self._idle[0][0] < oldest:
            self._drop(self._idle.popleft()[1])
        while self._idle:
            _, connection = self._idle.pop()
            if connection.reusable:
                return connection
            self._drop(connection)
        return None

    async def _connect(self) -> "_Connection":
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection,
                self._host,
                self._port,
                ssl=self._tls,
                server_hostname=self._server_name,
            )
        except (OSError, UnicodeError) as error:
            # With no number, it is a list of what each of the host's addresses said.
            said = error.strerror if isinstance(error, OSError) else None
            raise httpx.ConnectError(said or "cannot connect") from error
        self._open.add(connection)
        return connection

    def _drop(self, connection: "_Connection") -> None:
        self._open.discard(connection)
        connection.abort()


class _Connection(asyncio.Protocol):
    """asyncio calls the first three methods, and the parser those that start with `on_`."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._reply: http.Incoming | None = None
        self._headers: dict[str, str] = {}
        self.reusable = True

    def data_received(self, data: bytes) -> None:
        if not self._reply or not self._parser:
            self.abort()  # Nothing was asked, so this would be taken for the next answer.
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._end(httpx.RemoteProtocolError(f"its answer is not HTTP: {error}"))
        if self._reply and not self._reply.status:
            self._head_size += len(data)
            if self._head_size > _LONGEST_HEAD:
                self._end(httpx.RemoteProtocolError("its answer's headers are too long"))

    def connection_lost(self, exc: Exception | None) -> None:
        self.reusable, self._parser = False, None  # The parser and we refer to each other.
        if not self._reply:
            return
        sized = "content-length" in self._headers or "transfer-encoding" in self._headers
        if self._reply.status and not sized and not exc:
            self._end()
            return
        error = httpx.ReadError("the connection closed before the answer was complete")
        error.__cause__ = exc
        self._end(error)

    def on_message_begin(self) -> None:
        self.reusable = False
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code() if self._parser else 0
        if self._reply and status >= 200 and not self._reply.begin(status, self._headers):
            self._end()

    def on_body(self, chunk: bytes) -> None:
        if self._reply and not self._reply.add(chunk):
            self._end()

    def on_message_complete(self) -> None:
        if self._reply and self._reply.status and self._parser:
            # An answer that came before all was sent leaves the rest of the request on the line.
            unsent = self._transport.get_write_buffer_size()
            self.reusable = self._parser.should_keep_alive() and not unsent
            self._end()

    async def exchange(self, request: bytes, reply: http.Incoming) -> None:
        if not self.reusable:
            raise httpx.ReadError("the connection closed at once")
        self._reply, self._head_size, self.reusable = reply, 0, False
        self._headers = {}
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._transport.write(request)
        await self._done

    def abort(self) -> None:
        self.reusable = False
        self._transport.abort()

    def _end(self, error: Exception | None = None) -> None:
        self._reply = None
        if error:
            self.reusable = False
        if self._done.done():
            return
        if error:
            self._done.set_exception(error)
        else:
            self._done.set_result(None)
