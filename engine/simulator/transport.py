"""A simulated gateway behind httpx with no sockets, for loops that run on virtual time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import TypeVar

import httpx

from engine.simulator.gateway import Gateway
from engine.simulator.node import PORTS, TLS_PROXY_PORT
from engine.simulator.wire import Api, Reply

_APIS: dict[int, Api] = {TLS_PROXY_PORT: "proxy", **{port: api for api, port in PORTS.items()}}
T = TypeVar("T")


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.down = False

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = b"".join([chunk async for chunk in request.stream])  # type: ignore[union-attr]
        # A socket lets other tasks run, however quick the answer.
        await asyncio.sleep(0)
        api = _APIS.get(request.url.port or 0)
        if self.down or api is None or not self.gateway.serves(api):
            raise httpx.ConnectError("All connection attempts failed", request=request)
        target = request.extensions.get("target", request.url.raw_path).decode()
        secure = request.url.port == TLS_PROXY_PORT
        sni = request.extensions.get("sni_hostname", "") if secure else None
        work = self.gateway.handle(api, request.method, target, request.headers, body, sni)
        reply = await self.read(work, request)
        return httpx.Response(
            reply.status, headers=reply.headers, stream=_Body(self, request, reply)
        )

    async def read(self, work: Awaitable[T], request: httpx.Request) -> T:
        """Wait for bytes from the gateway, and fail as a socket would."""
        try:
            async with asyncio.timeout(request.extensions.get("timeout", {}).get("read")):
                result = await work
        except TimeoutError:
            raise httpx.ReadTimeout("", request=request) from None
        except ConnectionResetError:
            message = "peer closed connection without sending complete message body"
            raise httpx.RemoteProtocolError(message, request=request) from None
        if self.down:
            raise httpx.ReadError("", request=request)
        return result


class _Body(httpx.AsyncByteStream):
    def __init__(self, transport: Transport, request: httpx.Request, reply: Reply) -> None:
        self._transport, self._request, self._reply = transport, request, reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = self._reply.chunks()
        while (chunk := await self._transport.read(anext(chunks, None), self._request)) is not None:
            yield chunk
