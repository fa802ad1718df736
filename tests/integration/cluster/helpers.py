"""Small loopback servers to stand behind pods, and ways to reach them."""

import asyncio
import hashlib
import ssl
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from engine.http import new_client


@asynccontextmanager
async def serving(name="kong", tls=None):
    """Yields its port. GET gives `name`, or `?bytes=` zeros; POST gives the body's MD5."""

    async def answer(request):
        if request.method == "POST":
            return web.Response(text=hashlib.md5(await request.content.read()).hexdigest())
        size = int(request.query.get("bytes", 0))
        return web.Response(body=bytes(size) or name.encode())

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@asynccontextmanager
async def raw_server(handle):
    """Yields the port of a server that runs `handle(reader, writer)`, then hangs up."""
    tasks = []

    async def run(reader, writer):
        tasks.append(asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await handle(reader, writer)
        writer.close()

    server = await asyncio.start_server(run, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


def unverified():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    return tls


def client_for(target, tls=None, *, read_only=False, timeout=10):
    tls = tls or unverified()
    transport = target.dial(tls) if target.dial else None
    return new_client(
        read_only=read_only, base_url=target.url, transport=transport, verify=tls, timeout=timeout
    )


async def fetch(target, tls=None):
    async with client_for(target, tls) as client:
        return (await client.get("/")).text


def only_fleet(cluster):
    (fleet,) = cluster.fleets()
    return fleet


def only_target(cluster):
    (target,) = only_fleet(cluster).targets
    return target


def pods_of(fleet):
    return {target.name.partition("/")[2] for target in fleet.targets}
