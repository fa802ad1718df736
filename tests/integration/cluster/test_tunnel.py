import asyncio
import hashlib
import random
import socket
import ssl

import httpx
import pytest
import trustme

from engine.errors import Refused
from tests.integration.cluster.helpers import (
    client_for,
    fetch,
    only_fleet,
    only_target,
    raw_server,
    serving,
    unverified,
)
from tests.support.kube import rule
from tests.support.waiting import until

REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def server_tls(ca, *, mutual=False):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("localhost").configure_cert(tls)
    if mutual:
        ca.configure_trust(tls)
        tls.verify_mode = ssl.CERT_REQUIRED
    return tls


async def test_each_port_of_each_pod_over_kept_connections(kube, connect):
    async with serving("one") as one, serving("two") as two, serving("proxy") as proxy:
        kube.add_gateway(admin=one, proxy=proxy)
        kube.add_gateway(admin=two)
        first, second = only_fleet(await connect(kube.role_token("watch"), read_only=True)).targets
        assert (first.tunnelled, await fetch(second)) == (True, "two")
        async with client_for(first, read_only=True) as client:
            for _ in range(3):
                assert (await client.get("/")).text == "one"
                assert (await client.get(first.proxy_url)).text == "proxy"
            with pytest.raises(Refused):
                await client.post("/config")
    assert [port for _, _, port in kube.kubelet.opened] == [8001, 8001, 8000]


@pytest.mark.parametrize("tls", [False, True])
async def test_large_bodies_arrive_whole_both_ways(kube, connect, tls):
    body = random.Random(1).randbytes(3_000_000)
    async with serving(tls=server_tls(trustme.CA()) if tls else None) as port:
        kube.add_gateway(admin=port, tls=tls)
        async with client_for(only_target(await connect())) as client:
            assert (await client.post("/", content=body)).text == hashlib.md5(body).hexdigest()
            assert (await client.get("/?bytes=3000000")).content == bytes(3_000_000)


async def test_certificates_are_checked_both_ways(kube, connect):
    ca = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    ca.issue_cert("client.test").configure_cert(tls)
    async with serving(tls=server_tls(ca, mutual=True)) as port:
        kube.add_gateway(admin=port, tls=True)
        target = only_target(await connect())
        with pytest.raises(httpx.ConnectError, match="certificate is not trusted"):
            await fetch(target, tls)
        ca.configure_trust(tls)
        assert await fetch(target, tls) == "kong"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_a_missing_client_certificate_is_named(kube, connect, version):
    def refuse(listener):  # asyncio's TLS server hangs up without sending its alert.
        connection = server_tls(trustme.CA(), mutual=True).wrap_socket(
            listener.accept()[0], server_side=True, do_handshake_on_connect=False
        )
        with pytest.raises(ssl.SSLError):
            connection.do_handshake()
        return connection

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        kube.add_gateway(admin=listener.getsockname()[1], tls=True)
        target = only_target(await connect())
        refusing = asyncio.create_task(asyncio.to_thread(refuse, listener))
        tls = unverified()
        tls.maximum_version = version
        with pytest.raises(httpx.TransportError, match="--kong-admin-tls-secret"):
            await fetch(target, tls)
        (await refusing).close()


@pytest.mark.parametrize(("tls", "port"), [(False, 8001), (True, 8444)])
async def test_a_closed_port_is_named(kube, connect, tls, port):
    kube.add_gateway(tls=tls)
    async with client_for(only_target(await connect())) as client:
        for body in (b"", bytes(2_000_000)):
            with pytest.raises(httpx.ConnectError, match=f"Nothing listens on port {port}"):
                await client.post("/", content=body)


async def test_a_forbidden_port_forward_names_the_rule(kube, connect):
    kube.add_gateway()
    target = only_target(await connect(kube.token(rule("pods", "list watch"))))
    with pytest.raises(httpx.ConnectError, match=r"\[pods/portforward\], verbs: \[get, create\]"):
        await fetch(target)


async def test_a_pod_that_is_gone_is_named(kube, connect):
    pod = kube.add_gateway()
    target = only_target(await connect())
    kube.remove_pod(pod)
    with pytest.raises(httpx.ConnectError, match=f'"{pod}" not found'):
        await fetch(target)


async def test_a_silent_gateway_times_out_and_its_tunnel_closes(kube, connect):
    closed = asyncio.Event()

    async def silent(reader, writer):
        await reader.read()
        closed.set()

    async with raw_server(silent) as port:
        kube.add_gateway(admin=port)
        target = only_target(await connect())
        async with client_for(target, timeout=httpx.Timeout(10, read=0.1)) as client:
            with pytest.raises(httpx.ReadTimeout):
                await client.get("/")
            await until(closed.is_set)


async def test_a_late_close_repeats_a_get_and_never_a_post(kube, connect):
    methods = []

    async def answers_once(reader, writer):
        for reply in (REPLY, b""):
            methods.append((await reader.readuntil(b"\r\n\r\n")).split()[0])
            writer.write(reply)

    async with raw_server(answers_once) as port:
        kube.add_gateway(admin=port)
        async with client_for(only_target(await connect())) as client:
            assert [(await client.get("/")).text for _ in range(2)] == ["ok", "ok"]
            with pytest.raises(httpx.RemoteProtocolError):
                await client.post("/")
    assert methods == [b"GET", b"GET", b"GET", b"POST"]


async def test_a_connection_that_the_pod_closed_is_not_used_again(kube, connect):
    async def answers_and_leaves(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(REPLY)

    async with raw_server(answers_and_leaves) as port:
        kube.add_gateway(admin=port)
        async with client_for(only_target(await connect())) as client:
            stream = (await client.post("/")).extensions["network_stream"]
            await until(lambda: stream.get_extra_info("is_readable"))
            assert (await client.post("/")).text == "ok"
