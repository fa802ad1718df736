"""Traffic and its gate on real gateways, which are wiped. See test_real_kong.py."""

import asyncio
import os
import random
import socket
import time
from collections import Counter
from contextlib import contextmanager

import aiohttp
import pytest
from aiohttp import web
from anyio.from_thread import start_blocking_portal

from tests.external.test_real_kong import kongs, kongtui, pytestmark, three
from tests.support.configs import save
from tests.support.load import counted
from tests.support.waiting import wait_until

__all__ = ["kongs", "kongtui", "pytestmark", "three"]
GOOD_PUSHES = int(os.environ.get("KONGTUI_TEST_GOOD_PUSHES", 20))
RATE = 20


class Shop:
    """A backend that fails 1 request in 100, and clients that send RATE a second to each path."""

    def __init__(self, portal):
        self._portal, self._chance = portal, random.Random(0)
        self.answers = []

    async def serve(self):
        async def answer(request):
            return web.Response(status=500 if self._chance.random() < 0.01 else 200)

        self.runner = web.ServerRunner(web.Server(answer, access_log=None))
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        self.port = self.runner.addresses[0][1]

    def config(self, **changes):
        config = counted(**{"orders": self.port} | changes)
        config["services"][1]["port"] = self.port
        return config

    async def _client(self, session, kong, path):
        due = time.monotonic()
        while True:
            async with session.get(kong.proxy + path) as reply:
                self.answers.append((time.monotonic(), kong.url, path, reply.status))
            due += 1 / RATE
            await asyncio.sleep(due - time.monotonic())

    async def _clients(self, gateways, paths):
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(self._client(session, k, p) for k in gateways for p in paths))

    @contextmanager
    def load(self, gateways, paths=("/orders", "/cart")):
        wait_until(lambda: all(kong.get("/cart") == 200 for kong in gateways))
        clients = self._portal.start_task_soon(self._clients, gateways, paths)
        try:
            yield
            assert not clients.done(), clients.exception()
        finally:
            clients.cancel()


@pytest.fixture
def shop():
    with start_blocking_portal() as portal:
        shop = Shop(portal)
        portal.call(shop.serve)
        yield shop
        portal.call(shop.runner.cleanup)


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def push(kongtui, tmp_path):
    def push(config, *options, code=0):
        file = save(tmp_path / "kong.yaml", config)
        return kongtui.json("push", "-f", file, "--yes", *options, code=code)

    return push


def test_a_closed_port_is_stopped_at_the_canary(push, three, shop, closed_port):
    push(shop.config())
    loads = [kong.loads() for kong in three]
    with shop.load(three):
        result = push(shop.config(orders=closed_port), "--traffic-gate", code=1)
        wait_until(lambda: [kong.get("/orders") for kong in three] == [200] * 3)
    assert [(s["stage"], s["verdict"]) for s in result.json["traffic"]] == [("canary", "failed")]
    assert result.all_of("result") == ["rolled-back", "skipped", "skipped"]
    assert sum(kong.loads() == before for kong, before in zip(three, loads, strict=True)) == 2
    failed = [(moment, url) for moment, url, _, status in shop.answers if status == 502]
    assert len({url for _, url in failed}) == 1
    print(f"{len(failed)} requests failed, for {failed[-1][0] - failed[0][0]:.1f} s")


def test_good_pushes_all_land(push, three, shop):
    push(shop.config())
    verdicts = Counter()
    with shop.load(three):
        for number in range(GOOD_PUSHES):
            result = push(shop.config(read_timeout=1000 + number), "--traffic-gate", "--bake", "3s")
            verdicts.update(stage["verdict"] for stage in result.json["traffic"])
    assert verdicts == {"passed": 3 * GOOD_PUSHES}


def test_every_version_and_dbmode(kongtui, push, kongs, shop, closed_port):
    """Each gateway is a fleet of its own, so it is compared with its past."""
    for kong in {(kong.version, kong.dbless): kong for kong in kongs}.values():
        kongtui.at(kong.url)
        push(shop.config())
        with shop.load([kong], ("/orders", "/cart", "/nowhere")):
            (found,) = kongtui.json("traffic", "--window", "3s").json["gateways"]
            rates = {route["route"]: route["rate"] for route in found["routes"]}
            assert rates == pytest.approx({"orders": RATE, "cart": RATE}, rel=0.25)
            assert found["unrouted"] == pytest.approx(RATE, rel=0.25)
            for signal, change in {
                "5xx": {"orders": closed_port},
                "no route": {"path": "/x"},
            }.items():
                result = push(shop.config(**change), "--traffic-gate", "--bake", "4s", code=1)
                (route,) = result.json["traffic"][0]["routes"]
                assert (route["route"], route["signal"]) == ("orders", signal)
                wait_until(lambda kong=kong: kong.get("/orders") == 200)
            push(shop.config(path="/x"), "--traffic-gate", "--bake", "3s", "--expect", "unrouted")
