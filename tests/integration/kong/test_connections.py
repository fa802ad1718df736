import asyncio
import ssl
from contextlib import asynccontextmanager, closing, suppress

import psutil
import pytest
import trustme

from engine import http
from engine.errors import Refused
from engine.fleet import Target
from engine.kong.admin import Admin
from engine.kong.failures import GatewayError
from engine.options import AdminOptions
from engine.simulator.gateway import Gateway
from engine.simulator.server import Server
from tests.support.configs import port_of
from tests.support.gateways import simulated


async def test_connections_are_reused_and_those_of_a_burst_are_let_go(monkeypatch):
    async with simulated("3.9") as (server,):
        admin = Admin(Target("kong", server.url), AdminOptions(), read_only=True, timeout=10)

        def connections():
            ours = psutil.Process().net_connections()
            return {c.laddr.port for c in ours if c.raddr and c.raddr.port == port_of(server.url)}

        await asyncio.gather(*(admin.get("/status") for _ in range(5)))
        burst = connections()
        await asyncio.gather(*(admin.get("/status") for _ in range(5)))
        assert len(burst) == 5
        assert connections() == burst

        monkeypatch.setattr(http, "KEEP_ALIVE", 0)
        await admin.get("/status")
        assert len(connections()) == 1

        await admin.close()
        with pytest.raises(GatewayError, match="left the fleet"):
            await admin.get("/status")
        assert not connections()


OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: 2\r\n\r\n{}"


@asynccontextmanager
async def scripted(answer, *, hang_up=False, piece=None, login="", **options):
    """An Admin on a server that gives these bytes to each request, and what each connection got."""
    connections = []

    async def serve(reader, writer):
        connections.append(requests := [])
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while not (hang_up and requests):
                requests.append(await reader.readuntil(b"\r\n\r\n"))
                for start in range(0, len(answer), piece or len(answer)):
                    writer.write(answer[start : start + (piece or len(answer))])
                    await writer.drain()
                    await asyncio.sleep(0)

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        url = f"http://{login}127.0.0.1:{server.sockets[0].getsockname()[1]}/a b"
        read_only = options.pop("read_only", False)
        admin = Admin(Target("kong", url), AdminOptions(**options), read_only=read_only, timeout=5)
        try:
            yield admin, connections
        finally:
            await admin.close()


@pytest.mark.parametrize("piece", [1, None])
@pytest.mark.parametrize(
    ("answer", "hang_up", "opened"),
    [
        (WHOLE, False, 1),
        (WHOLE, True, 2),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", False, 1),
        (b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + WHOLE, False, 1),
        (OK + b"Connection: close\r\nContent-Length: 2\r\n\r\n{}", False, 2),
        (b"HTTP/1.0 200 OK\r\n\r\n{}", True, 2),
    ],
    ids=["sized", "closed after", "chunked", "interim", "says close", "until closed"],
)
async def test_each_way_to_end_a_reply(answer, hang_up, opened, piece):
    async with scripted(answer, hang_up=hang_up, piece=piece) as (admin, connections):
        assert [await admin.get("/status") for _ in range(2)] == [{}, {}]
        assert (len(connections), admin.answered) == (opened, 2)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (OK + b"Content-Length: 9\r\n\r\n{}", "before the answer was complete"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n", "before the answer was complete"),
        (OK + b"Content-Le", "before the answer was complete"),
        (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
        (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", "not HTTP"),
        (OK + b"A: b\r\n" * 100_000, "headers are too long"),
        (OK + b"\r\n" + bytes(5 << 20), "over 4 MB"),
    ],
    ids=["short", "short chunks", "short head", "ssh", "upgrade", "long head", "long body"],
)
async def test_a_reply_that_is_cut_or_too_long_is_never_taken_for_whole(answer, said):
    async with scripted(answer, hang_up=True) as (admin, _):
        with pytest.raises(GatewayError, match=said):
            await admin.get("/status")


async def test_an_answer_that_nobody_asked_for_is_not_given_to_the_next_request():
    async with scripted(WHOLE + OK + b'Content-Length: 7\r\n\r\n{"a"') as (admin, connections):
        assert [await admin.get("/status") for _ in range(2)] == [{}, {}]
        assert len(connections) == 2


async def test_a_late_answer_is_not_given_to_the_next_request():
    async with simulated("3.9") as (server,):
        admin = Admin(Target("kong", server.url), AdminOptions(), read_only=True, timeout=10)
        server.gateway.delay = 0.2
        with pytest.raises(GatewayError, match="no answer"):
            await admin.get("/status", timeout=0.05)
        assert "version" in await admin.get("/")
        await admin.close()


async def test_both_carriers_send_the_same_address_and_credentials():
    options = {"login": "ann:p%40ss@", "token": "t", "headers": (("X-Team", "é"),)}
    async with scripted(WHOLE, hang_up=True, **options) as (admin, connections):
        await admin.get("/routes", {"tags": "a&b c"})
        await admin.post_config(b"", timeout=5)
    (lean,), (through_httpx,) = connections
    assert lean.startswith(b"GET /a%20b/routes?tags=a%26b+c HTTP/1.1\r\n")
    assert through_httpx.startswith(b"POST /a%20b/config?check_hash=1 HTTP/1.1\r\n")
    headers = set(lean.split(b"\r\n")[1:])
    assert {b"Authorization: Basic YW5uOnBAc3M=", "X-Team: é".encode()} <= headers
    assert headers <= set(through_httpx.split(b"\r\n"))


async def test_read_only_and_line_breaks_stop_a_request_before_it_connects():
    async with scripted(WHOLE, read_only=True, token="a\r\nX-B: c") as (admin, connections):
        with pytest.raises(Refused):
            await admin.request("DELETE", "/routes/a")
        with pytest.raises(Refused):
            await admin.post_config(b"{}", timeout=5)
        with pytest.raises(GatewayError, match="control character"):
            await admin.get("/status")
    assert connections == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, None),
        ({"ca_cert": None, "skip_verify": True}, None),
        ({"ca_cert": None}, "tls"),
        ({"server_name": "other.example"}, "tls"),
        ({"server_name": None}, "tls"),
        ({"client_cert": None}, "unauthorized|broken"),  # asyncio's server may send no alert.
    ],
)
async def test_both_carriers_check_certificates(change, cause):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("kong.example").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ours = authority.issue_cert("kongtui")
    options = {
        "ca_cert": authority.cert_pem.bytes().decode(),
        "server_name": "kong.example",
        "client_cert": ours.cert_chain_pems[0].bytes().decode(),
        "client_key": ours.private_key_pem.bytes().decode(),
    }
    async with Server(Gateway(), tls=tls) as server:
        target = Target("kong", server.url)
        admin = Admin(target, AdminOptions(**options | change), read_only=False, timeout=10)
        requests = admin.request("GET", "/status"), admin.post_config(b"{}", timeout=10)
        outcomes = await asyncio.gather(*requests, return_exceptions=True)
        await admin.close()
    for outcome in outcomes:
        assert outcome.cause in cause if cause else outcome.status in (200, 400)
