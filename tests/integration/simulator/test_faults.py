"""Each fault looks the same to a client on a real socket and on the Transport."""

import asyncio
import hashlib

import httpx
import pytest

from engine.simulator.gateway import Gateway
from engine.simulator.server import Server
from engine.simulator.transport import Transport
from tests.support.waiting import until

CONFIG = b'{"_format_version": "3.0", "services": [{"host": "a"}]}'
APPLIED, EMPTY = hashlib.md5(CONFIG).hexdigest(), "0" * 32


@pytest.fixture
def gateway():
    return Gateway()


@pytest.fixture(params=["socket", "transport"])
async def client(request, gateway):
    async with Server(gateway) as server:
        on_socket = request.param == "socket"
        async with httpx.AsyncClient(
            base_url=server.url if on_socket else "http://kong:8001",
            transport=None if on_socket else Transport(gateway),
            trust_env=False,
        ) as client:
            yield client


def push(client, **options):
    return client.post("/config", content=CONFIG, headers={"Content-Type": "text/yaml"}, **options)


@pytest.mark.parametrize(
    ("kind", "error", "left"),
    [
        ("hang", httpx.ReadTimeout, EMPTY),
        ("apply-then-hang", httpx.ReadTimeout, APPLIED),
        ("reset", (httpx.RemoteProtocolError, httpx.ReadError), EMPTY),
        ("apply-then-reset", (httpx.RemoteProtocolError, httpx.ReadError), APPLIED),
    ],
)
async def test_lost_replies(gateway, client, kind, error, left):
    gateway.fail(kind, times=1)
    with pytest.raises(error):
        await push(client, timeout=httpx.Timeout(5, read=0.1 if "hang" in kind else 5))
    assert (await client.get("/status")).json()["configuration_hash"] == left


@pytest.mark.parametrize(
    ("kind", "status", "header", "start"),
    [
        (401, 401, "content-type", "application/json"),
        (413, 413, "content-type", "text/html"),
        (429, 429, "retry-after", "1"),
        (500, 500, "content-type", "application/json"),
        ("html", 200, "content-type", "text/html"),
    ],
)
async def test_wrong_answers_apply_nothing(gateway, client, kind, status, header, start):
    gateway.fail(kind)
    reply = await push(client)
    assert (reply.status_code, gateway.hash) == (status, EMPTY)
    assert reply.headers[header].startswith(start)
    gateway.clear_faults()
    assert (await push(client)).status_code == 201


async def test_redirect(gateway, client):
    gateway.fail("redirect", path="/config", to="/status")
    reply = await client.get("/config")
    assert (reply.status_code, reply.headers["location"]) == (307, "/status")


@pytest.mark.parametrize(("kind", "size"), [("drip", 2), ("endless", 1_000_000)])
async def test_bodies_that_do_not_end(gateway, client, kind, size):
    gateway.fail(kind)
    async with client.stream("GET", "/status") as reply:
        chunks, read = reply.aiter_raw(), 0
        while read < size:
            read += len(await anext(chunks))
        await chunks.aclose()
    assert read < size * 100


async def test_a_fault_counts_only_the_requests_that_it_matches(gateway, client):
    gateway.fail(503, method="GET", path="/serv", after=1, times=2)
    statuses = []
    for _ in range(4):
        assert (await client.get("/routes")).status_code == 200
        assert (await client.post("/services", json={})).status_code == 405
        statuses.append((await client.get("/services")).status_code)
    assert statuses == [200, 503, 503, 200]


def test_a_misspelt_fault_is_refused(gateway):
    with pytest.raises(ValueError, match="unknown fault"):
        gateway.fail("hung")


@pytest.mark.parametrize("slow", ["delay", "load_time"])
async def test_a_slow_push_lands_after_the_client_gave_up(gateway, client, slow):
    setattr(gateway, slow, 0.3)
    with pytest.raises(httpx.ReadTimeout):
        await push(client, timeout=httpx.Timeout(5, read=0.01))
    assert await until(lambda: gateway.hash == APPLIED)


async def test_a_push_during_a_load_is_told_to_wait(gateway, client):
    gateway.load_time = 0.3
    replies = await asyncio.gather(push(client), push(client))
    assert sorted(reply.status_code for reply in replies) == [201, 429]


async def test_a_restart_loses_the_push_in_flight(gateway, client):
    gateway.load_time = 0.3
    pushing = asyncio.create_task(push(client))
    await until(lambda: gateway.writes)
    gateway.restart()
    with pytest.raises(httpx.TransportError):
        await pushing
    assert gateway.hash == EMPTY


async def test_rejecting(gateway, client):
    gateway.rejecting = True
    assert ((await push(client)).status_code, gateway.hash) == (400, EMPTY)


async def test_odd_replies_differ_from_each_other_and_repeat_with_their_seed(gateway, client):
    async def bodies(seed):
        gateway.clear_faults()
        gateway.fail("odd", seed=seed)
        return [(await client.get("/schemas/snis")).content for _ in range(20)]

    usual = (await client.get("/schemas/snis")).content
    odd = await bodies(1)
    assert usual not in odd
    assert len(set(odd)) > 10
    assert await bodies(1) == odd != await bodies(2)


@pytest.mark.parametrize("kind", ["odd-refusal", "echo", "huge"])
async def test_odd_refusals_apply_nothing(gateway, client, kind):
    gateway.fail(kind)
    assert ((await push(client)).status_code, gateway.hash) == (400, EMPTY)


async def test_endless_pages_spoil_only_lists(gateway, client):
    gateway.fail("endless-pages", seconds=0)
    assert len({(await client.get("/routes?size=5")).json()["offset"] for _ in range(3)}) == 3
    assert "server" in (await client.get("/status")).json()


async def test_a_database_outage_loses_an_answer_and_ends_by_itself():
    gateway = Gateway("3.9-postgres")
    gateway.fail("database-outage", method="PUT", times=1, seconds=0.2)
    async with httpx.AsyncClient(base_url="http://kong:8001", transport=Transport(gateway)) as kong:
        assert (await kong.put("/consumers/a", json={})).status_code == 500
        assert not gateway.database_reachable
        await until(lambda: gateway.database_reachable)
        assert (await kong.get("/consumers/a")).status_code == 200
