"""A simulated gateway on loopback sockets."""

import asyncio
import socket
import ssl
import weakref
from contextlib import suppress
from functools import partial
from typing import Literal, Self

from aiohttp import web

from engine.simulator.gateway import PORTS, Gateway
from engine.simulator.wire import Api

_HOST = "127.0.0.1"
_Port = Api | Literal["proxy-tls"]
_server_names: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()


class Server:
    """It holds its ports from the start, so nothing else takes them while it is stopped.

    `tls` is for the Admin API. With `proxy_tls`, the proxy gets a second port, for HTTPS.
    """

    def __init__(
        self,
        gateway: Gateway,
        *,
        tls: ssl.SSLContext | None = None,
        proxy_tls: ssl.SSLContext | None = None,
    ) -> None:
        self.gateway = gateway
        self._tls = {"admin": tls, "proxy-tls": proxy_tls}
        self._sockets: dict[_Port, socket.socket] = {api: _bound(0) for api in PORTS}
        if proxy_tls:
            self._sockets["proxy-tls"] = _bound(0)
            proxy_tls.sni_callback = _note_name
        self._ports = {api: held.getsockname()[1] for api, held in self._sockets.items()}
        self._running: dict[_Port, tuple[asyncio.Server, web.Server]] = {}
        weakref.finalize(self, _close, self._sockets)
        self.name = f"{_HOST}:{self._ports['admin']}"
        self.url = f"{'https' if tls else 'http'}://{self.name}{gateway.prefix}"
        self.status_url = f"http://{_HOST}:{self._ports['status']}"
        self.proxy_url = f"http://{_HOST}:{self._ports['proxy']}"
        gateway.listen = {api: f"{_HOST}:{self._ports[api]}" for api in PORTS}
        gateway.listen_tls = f"{_HOST}:{self._ports['proxy-tls']} ssl" if proxy_tls else None
        gateway.listen["admin"] += " ssl" if tls else ""

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        for port, held in self._sockets.items():
            api: Api = "proxy" if port == "proxy-tls" else port
            if self.gateway.serves(api) and port not in self._running:
                http = web.Server(
                    partial(self._handle, api), handler_cancellation=True, access_log=None
                )
                tls = self._tls.get(port)
                self._running[port] = await loop.create_server(http, sock=held, ssl=tls), http

    async def stop(self) -> None:
        """Refuse new connections and drop the open ones. The gateway keeps its config."""
        running, self._running = self._running, {}
        for api, (listener, _) in running.items():
            listener.close()
            self._sockets[api] = _bound(self._ports[api])
        # A connection that was just accepted takes a few turns of the loop to show up.
        for _ in range(3):
            await asyncio.sleep(0)
        for _, http in running.values():
            for connection in http.connections:
                if connection.transport:
                    connection.transport.abort()
        await asyncio.sleep(0)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def _handle(self, api: Api, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        tls = request.get_extra_info("ssl_object")
        sni = _server_names.get(tls, "") if tls else None
        reply = await self.gateway.handle(
            api, request.method, request.raw_path, request.headers, body, sni
        )
        if reply.delivery == "whole":
            return web.Response(status=reply.status, headers=reply.headers, body=reply.body)
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        response.content_length = len(reply.body) or None
        with suppress(ConnectionError):
            await response.prepare(request)
            async for chunk in reply.chunks():
                await response.write(chunk)
            return response
        if request.transport:
            request.transport.abort()
        return response


def _note_name(connection: object, name: str | None, _: object) -> None:
    _server_names[connection] = name or ""


def _bound(port: int) -> socket.socket:
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind((_HOST, port))
    return held


def _close(sockets: dict[_Port, socket.socket]) -> None:
    for held in sockets.values():
        held.close()
