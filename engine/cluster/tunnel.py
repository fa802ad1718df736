"""An httpx transport that reaches a pod's ports by port-forward. One websocket per connection."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import httpcore
import httpx
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream
from websockets import ConnectionClosed, InvalidStatus, Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from engine.cluster.api import MANAGER, Api, ApiError
from engine.cluster.credentials import Login
from engine.cluster.resources import Resource
from engine.errors import KongtuiError
from engine.http import KEEP_ALIVE, seconds_in

_LOG = logging.Logger(__name__, logging.CRITICAL)  # Its debug lines would hold tokens and configs.
_DATA = b"\x00"
_FRAME = 256 * 1024
_CERTIFICATE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "DECRYPT_ERROR")


async def forward(api: Api, namespace: str, pod: str, port: int) -> ClientConnection:
    """Open a port-forward. This is a GET, so it is allowed when read-only."""
    resource = Resource("pods", namespace, pod, "portforward")
    url = f"ws{api.context.server.removeprefix('http')}{resource.path}?ports={port}"

    async def attempt(login: Login) -> ClientConnection:
        try:
            return await connect(
                url,
                subprotocols=[Subprotocol("v4.channel.k8s.io")],
                additional_headers=login.headers,
                user_agent_header=MANAGER,
                ssl=login.tls if url.startswith("wss") else None,
                proxy=api.proxy,
                open_timeout=api.timeout,
                compression=None,
                ping_interval=None,
                logger=_LOG,
            )
        except InvalidStatus as error:
            status, body = error.response.status_code, bytes(error.response.body)
            refusal = api.refusal(status, body, "get", resource)
            refusal.retry_after = seconds_in(error.response.headers.get("Retry-After"))
            raise refusal from None
        except (OSError, WebSocketException) as error:
            raise api.unreachable(error) from error

    try:
        return await api.signed_in(attempt)
    except ApiError as error:
        if error.status not in (401, 403, 429):
            error.hint = f"See `kubectl describe pod -n {namespace} {pod}`."
        raise


class Tunnel(httpx.AsyncBaseTransport):
    """Goes to the port that a request's URL names, whatever its host."""

    def __init__(self, api: Api, namespace: str, pod: str, tls: ssl.SSLContext) -> None:
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls,
            network_backend=_Backend(api, namespace, pod),
            max_connections=32,
            keepalive_expiry=KEEP_ALIVE,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        inner = httpcore.Request(
            request.method,
            httpcore.URL(
                scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
            ),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        reused = any(connection.is_idle() for connection in self._pool.connections)
        with _as_httpx():
            try:
                reply = await self._pool.handle_async_request(inner)
            except (httpcore.ReadError, httpcore.RemoteProtocolError):
                # A node can report a second late that the pod closed a kept connection.
                if not (reused and request.method == "GET"):
                    raise
                reply = await self._pool.handle_async_request(inner)
        return httpx.Response(
            reply.status, headers=reply.headers, stream=_Body(reply), extensions=reply.extensions
        )

    async def aclose(self) -> None:
        await self._pool.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, reply: httpcore.Response) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        assert isinstance(self._reply.stream, AsyncIterable)
        with _as_httpx():
            async for chunk in self._reply.stream:
                yield chunk

    async def aclose(self) -> None:
        await self._reply.aclose()


class _Backend(httpcore.AsyncNetworkBackend):
    def __init__(self, api: Api, namespace: str, pod: str) -> None:
        self._route = api, namespace, pod

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            async with asyncio.timeout(timeout):
                pipe = _Pipe(await forward(*self._route, port), port)
        except TimeoutError:
            message = "The port-forward did not open in time. Check the API server and the node."
            raise httpcore.ConnectTimeout(message) from None
        except KongtuiError as error:
            raise httpcore.ConnectError(f"{error.message} {error.hint}") from error
        return _Stream(pipe, pipe)


class _Pipe(ByteStream):
    """A message's first byte is its channel: data or error. Each opens with the port's number."""

    def __init__(self, socket: ClientConnection, port: int) -> None:
        self._socket = socket
        self._port = port
        self._opened: set[bytes] = set()
        self._unread = b""
        # Always one message ahead, so that the pool can see that the pod has hung up.
        self._next = asyncio.create_task(self._message())

    @property
    def readable(self) -> bool:
        return bool(self._unread) or self._next.done()

    async def _message(self) -> tuple[bytes, bytes]:
        try:
            while True:
                message = await self._socket.recv(decode=False)
                channel = message[:1]
                payload = message[1:] if channel in self._opened else message[3:]
                self._opened.add(channel)
                if payload:
                    return channel, payload
        except ConnectionClosed:
            return _DATA, b""

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if not self._unread:
            channel, payload = await asyncio.shield(self._next)
            if channel != _DATA:
                raise self._failure(payload.decode(errors="replace"))
            if not payload:
                raise anyio.EndOfStream
            self._unread = payload
            self._next = asyncio.create_task(self._message())
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return data

    def _failure(self, said: str) -> Exception:
        if "connection refused" in said.lower():
            message = f"Nothing listens on port {self._port} in the pod."
            return httpcore.ConnectError(f"{message} Kong may be starting or down: see its log.")
        return httpcore.ReadError(f"The port-forward failed: {said}")

    async def send(self, item: bytes) -> None:
        try:
            for start in range(0, len(item), _FRAME):
                await self._socket.send(_DATA + item[start : start + _FRAME])
        except ConnectionClosed:
            raise httpcore.WriteError("The port-forward was closed.") from None

    async def send_eof(self) -> None:
        await self.aclose()  # The protocol cannot close one direction alone.

    async def aclose(self) -> None:
        self._socket.transport.abort()  # A closing handshake would wait for a frozen server.


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, stream: ByteStream, pipe: _Pipe) -> None:
        self._stream = stream
        self._pipe = pipe

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            with _within(timeout, httpcore.ReadTimeout, httpcore.ReadError):
                return await self._stream.receive(max_bytes)
        except anyio.EndOfStream:
            return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if buffer:
            with _within(timeout, httpcore.WriteTimeout, httpcore.WriteError):
                await self._stream.send(buffer)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            with _within(timeout, httpcore.ConnectTimeout, httpcore.ConnectError):
                return _Stream(await self._handshake(ssl_context, server_hostname), self._pipe)
        except BaseException as error:
            await self.aclose()
            if isinstance(error, anyio.EndOfStream):
                message = (
                    "The TLS handshake was cut off. The gateway may want a client certificate."
                )
                raise httpcore.ConnectError(message) from None
            raise

    async def _handshake(self, tls: ssl.SSLContext, name: str | None) -> TLSStream:
        try:
            return await TLSStream.wrap(
                self._pipe,
                server_side=False,
                hostname=name,
                ssl_context=tls,
                standard_compatible=False,
            )
        except httpcore.WriteError:
            await self._pipe.receive()  # Raises the node's reason for closing, if it gave one.
            raise

    async def aclose(self) -> None:
        await self._pipe.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._pipe.readable if info == "is_readable" else None


@contextmanager
def _within(
    timeout: float | None, late: type[Exception], failed: type[Exception]
) -> Iterator[None]:
    try:
        with anyio.fail_after(timeout):
            yield
    except TimeoutError:
        raise late(f"No answer through the port-forward in {timeout:g} s.") from None
    except ssl.SSLError as error:
        raise failed(_explain(error)) from error
    except anyio.BrokenResourceError as error:
        raise failed("The port-forward was closed.") from error


def _explain(error: ssl.SSLError) -> str:
    reason = error.reason or str(error)
    if "ALERT" in reason and any(alert in reason for alert in _CERTIFICATE_ALERTS):
        return (
            f"The gateway wants a client certificate that it trusts ({reason}). "
            "Name the Secret that holds one with --kong-admin-tls-secret."
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The gateway's certificate is not trusted: {error.verify_message}."
    return f"TLS with the gateway failed ({reason}). Check that this port is marked `ssl`."


@contextmanager
def _as_httpx() -> Iterator[None]:
    """httpx has an error of the same name for each of httpcore's."""
    try:
        yield
    except (
        httpcore.NetworkError,
        httpcore.TimeoutException,
        httpcore.ProtocolError,
        httpcore.UnsupportedProtocol,
    ) as error:
        raise getattr(httpx, type(error).__name__)(str(error)) from error
