"""A stand-in kubelet: it answers port-forwards by dialling loopback ports."""

import asyncio
import logging
import ssl
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from websockets import ConnectionClosed
from websockets.asyncio.server import serve

_QUIET = logging.Logger("kubelet", logging.CRITICAL)


class Kubelet:
    """Runs in a thread of its own, so it serves blocking tests and subprocesses too."""

    def __init__(self, certificate):
        self.routes = {}
        """(namespace, pod) -> {the pod's port: a loopback port}. Other ports are closed."""
        self.opened = []
        """(namespace, pod, port) for each port-forward so far."""
        self._sockets = {}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(tls)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._call(self._listen(tls))
        self.port = self._server.sockets[0].getsockname()[1]

    def remove(self, namespace, pod):
        """Close a pod's ports, and cut the connections to them."""
        self.routes.pop((namespace, pod), None)
        self._call(self._cut((namespace, pod)))

    def close(self):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _listen(self, tls):
        return await serve(
            self._forward,
            "127.0.0.1",
            0,
            ssl=tls,
            subprotocols=["v4.channel.k8s.io"],
            compression=None,
            ping_interval=None,
            close_timeout=1,
            backlog=1024,
            logger=_QUIET,
        )

    async def _cut(self, pod):
        for socket, owner in list(self._sockets.items()):
            if owner == pod:
                socket.transport.abort()

    async def _stop(self):
        self._server.close()
        await self._server.wait_closed()

    async def _forward(self, socket):
        url = urlsplit(socket.request.path)
        pod = tuple(url.path.split("/")[2:4])
        port = int(parse_qs(url.query)["port"][0])
        self.opened.append((*pod, port))
        self._sockets[socket] = pod
        try:
            for channel in (b"\x00", b"\x01"):
                await socket.send(channel + port.to_bytes(2, "little"))
            try:
                local = self.routes[pod][port]
                reader, writer = await asyncio.open_connection("127.0.0.1", local)
            except (KeyError, OSError):
                said = f"error forwarding port {port} to pod {pod[1]}: connect: connection refused"
                await socket.send(b"\x01" + said.encode())
            else:
                await _relay(socket, reader, writer)
        except ConnectionClosed:
            pass
        finally:
            del self._sockets[socket]


async def _relay(socket, reader, writer):
    async def inward():
        with suppress(ConnectionClosed, OSError):
            async for message in socket:
                writer.write(message[1:])
                await writer.drain()
        writer.close()

    task = asyncio.create_task(inward())
    try:
        with suppress(OSError):
            while data := await reader.read(32 * 1024):
                await socket.send(b"\x00" + data)
    finally:
        task.cancel()
        writer.close()
