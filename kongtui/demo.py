"""The real engine and console on a simulated fleet, with mishaps to try."""

import asyncio
import math
import random
import resource
import signal
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, chdir, contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from engine.errors import BadInput
from engine.options import AdminOptions, ClusterOptions, Options, RolloutOptions
from engine.simulator.gateway import Database, Gateway
from engine.simulator.proxy import DEAD_PORT
from engine.simulator.server import Server
from engine.simulator.wire import Row
from tui.keys import DemoAction
from tui.loop_thread import LoopThread

PROFILES = ("3.9", "3.4", "3.9-postgres", "3.9", "2.8")
MOST_DATABASE_NODES = 3
DOWN_SECONDS = 3
BAKE_SECONDS = 2.0
POLLS_A_SECOND = 300
REQUESTS_EACH = 150
REQUESTS_IN_ALL = 1000
"""A second, for one gateway and for the fleet."""
API_KEY = "demo-mobile-key"
CLIENTS = {
    ("/orders", API_KEY): 40,
    ("/orders", "an-expired-key"): 1,
    ("/orders/42/status", ""): 12,
    ("/catalog", ""): 30,
    ("/checkout", ""): 15,
    ("/favicon.ico", ""): 2,
}
"""A path and a key, and their share of the requests."""
MILLISECONDS = {"orders": 35, "catalog": 8, "checkout": 140}
SICK_TARGET = "orders-b.shop.svc:8080"
CONFIG = f"""\
_format_version: "3.0"
services:
  - name: orders
    url: http://orders-pool/v1
    routes:
      - name: orders
        paths: [/orders]
        plugins:
          - name: key-auth
            config:
              key_names: [apikey]
      - name: order-status
        paths: ['~/orders/\\d+/status$']
        methods: [GET]
    plugins:
      - name: rate-limiting
        config:
          minute: 600
          policy: local
  - name: catalog
    url: http://catalog.shop.svc:8080
    routes:
      - name: catalog
        paths: [/catalog]
    plugins:
      - name: proxy-cache
        config:
          strategy: memory
  - name: checkout
    url: http://checkout.shop.svc:8080
    routes:
      - name: checkout
        paths: [/checkout]
        path_handling: v1
plugins:
  - name: prometheus
    config:
      status_code_metrics: true
      latency_metrics: true
      bandwidth_metrics: true
      upstream_health_metrics: true
upstreams:
  - name: orders-pool
    targets:
      - target: orders-a.shop.svc:8080
      - target: orders-b.shop.svc:8080
consumers:
  - username: mobile-app
    keyauth_credentials:
      - key: {API_KEY}
  - username: partner-acme
    keyauth_credentials:
      - key: demo-partner-key
"""
BROAD_ROUTE = """\
      - name: exports
        paths: ['~/[a-z]+/export$']
      - name: checkout
        paths: [/checkout]"""
BY_HAND = {
    "catalog.shop.svc:8080": "catalog-old.shop.svc:8081",
    "paths: [/catalog]": "paths: [/catalog]\n      - {name: debug, paths: [/debug]}",
    "      - target: orders-b.shop.svc:8080\n": "",
    "demo-partner-key": "demo-leaked-key",
}


def _gateways(count: int) -> Iterator[Gateway]:
    database, nodes = Database(), 0
    for profile in islice(cycle(PROFILES), count):
        if profile.endswith("-postgres") and nodes < MOST_DATABASE_NODES:
            nodes += 1
            yield Gateway(profile, database=database)
        else:
            gateway = Gateway(profile.removesuffix("-postgres"))
            gateway.load_time = 0.3
            yield gateway


async def _traffic(gateways: list[Gateway]) -> None:
    """Clients come in waves. Each request meets the gateway's real config."""
    chance, owed = random.Random(0), [0.0] * len(gateways)
    usual = min(REQUESTS_EACH, REQUESTS_IN_ALL / len(gateways))
    tick = max(0.1, len(gateways) / 1000)
    while True:
        for index, gateway in enumerate(gateways):
            owed[index] += usual * tick * (1 + 0.3 * math.sin(time.time() / 3 + index))
            requests, owed[index] = divmod(owed[index], 1)
            for path, key in chance.choices(list(CLIENTS), list(CLIENTS.values()), k=int(requests)):
                await gateway.handle("proxy", "GET", path, {"apikey": key})
        await asyncio.sleep(tick)


def _backends(gateway: Gateway, down: set[str]) -> Callable[[Row], tuple[int, int]]:
    """Each fails now and then. A target that is `down` always does, until it is drained."""
    chance = random.Random(gateway.hostname)

    def answer(service: Row) -> tuple[int, int]:
        targets = [t["target"] for t in gateway.tables["targets"].values() if t["weight"]]
        if service["host"] == "orders-pool" and targets and chance.choice(targets) in down:
            return 502, 2
        usual = MILLISECONDS.get(service["name"], 20)
        return 500 if chance.random() < 0.003 else 200, round(usual * chance.lognormvariate(0, 0.5))

    return answer


@asynccontextmanager
async def _fleet(count: int, down: set[str]) -> AsyncIterator[list[Server]]:
    # Each gateway has three listeners, and both ends of the console's connection are here too.
    needed, allowed = 6 * count + 100, resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if needed > allowed != resource.RLIM_INFINITY:
        message = f"{count} gateways need {needed} open files, and only {allowed} are allowed."
        raise BadInput(message, "Ask for fewer gateways, or raise `ulimit -n`.")
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(Server(g)) for g in _gateways(count)]
        for server in servers:
            server.gateway.backend = _backends(server.gateway, down)
        traffic = asyncio.create_task(_traffic([server.gateway for server in servers]))
        stack.callback(traffic.cancel)
        yield servers


class _Mishaps:
    """Each does only what a colleague or a cluster might, and leaves the rest to the engine."""

    def __init__(self, servers: list[Server], source: Path, down: set[str]) -> None:
        self._down = down
        self._source = source
        self._dbless = cycle(server for server in servers if not server.gateway.database)
        self._text = CONFIG
        self._limit = 600
        self._restarts: set[asyncio.Task[None]] = set()

    def actions(self, thread: LoopThread) -> list[DemoAction]:
        def action(
            key: str, label: str, tooltip: str, mishap: Callable[[], Coroutine[Any, Any, str]]
        ) -> DemoAction:
            return DemoAction(key, label, tooltip, lambda: thread.run(mishap()))

        return [
            action("1", "typo", "Break the source with a typo.", self.typo),
            action("2", "bad change", "Make a wrong change that Kong accepts.", self.wrong),
            action("3", "conflict", "Use a field that older versions lack.", self.conflict),
            action("4", "restart", "Restart a gateway, which loses its config.", self.restart),
            action("5", "drift", "Change a gateway behind kongtui's back.", self.drift),
            action("6", "good change", "Mend the source, with a sound change.", self.good),
            action("7", "dead port", "Point a service at a closed port.", self.dead_port),
            action("8", "backend", "Make a backend fail, or recover.", self.backend),
            action("9", "open a route", "Add a route that gets around key-auth.", self.expose),
        ]

    def _edit(self, old: str = "", new: str = "") -> None:
        # Every edit is new content, as the engine does not send reverted content again by itself.
        self._limit += 100
        text = self._text.replace("minute: 600", f"minute: {self._limit}")
        self._source.write_text(text.replace(old, new))

    async def typo(self) -> str:
        self._edit("key_names:", "key_nmaes:")
        return "kong.yaml now has a typo. No gateway gets it. 6 mends the file."

    async def wrong(self) -> str:
        self._edit("paths: [/orders]", "paths: [/odrers]")
        return "/orders is now /odrers. Kong accepts that. R shows what the traffic gate says."

    async def expose(self) -> str:
        self._edit("      - name: checkout\n        paths: [/checkout]", BROAD_ROUTE)
        return "A new route also takes /orders/export, with no key. Kong accepts that. p shows it."

    async def dead_port(self) -> str:
        self._edit("checkout.shop.svc:8080", f"checkout.shop.svc:{DEAD_PORT}")
        return "checkout now points at a closed port. R shows what the traffic gate says."

    async def backend(self) -> str:
        self._down ^= {SICK_TARGET}
        if self._down:
            return f"{SICK_TARGET} now fails, with no change of config. t shows the traffic."
        return f"{SICK_TARGET} has recovered."

    async def conflict(self) -> str:
        self._edit("key_names: [apikey]", "key_names: [apikey]\n              realm: shop")
        return "key-auth now has a realm, which Kong 3.4 and 2.8 lack. c shows the conflict."

    async def good(self) -> str:
        self._text = CONFIG.replace("        path_handling: v1\n", "")
        self._edit()
        return f"kong.yaml is sound, with a rate limit of {self._limit}. R shows the rollout."

    async def restart(self) -> str:
        server = next(self._dbless)

        async def come_back() -> None:
            await asyncio.sleep(DOWN_SECONDS)
            server.gateway.restart()
            await server.start()

        await server.stop()
        task = asyncio.create_task(come_back())
        self._restarts.add(task)
        task.add_done_callback(self._restarts.discard)
        return f"{server.name} is restarting. It comes back empty in {DOWN_SECONDS} s."

    async def drift(self) -> str:
        # The oldest version would not read this file as it is.
        server = next(s for s in self._dbless if s.gateway.profile != "2.8")
        text = self._text.replace("minute: 600", f"minute: {self._limit}")
        for old, new in BY_HAND.items():
            text = text.replace(old, new)
        server.gateway.load(text.encode())
        return f"Someone changed {server.name} by hand. d shows it; p mends it."


@contextmanager
def demo_fleet(count: int, options: Options) -> Iterator[tuple[Options, list[DemoAction]]]:
    """A running fleet, the options that reach it, and the demo's keys."""
    thread, stack, down = LoopThread("simulator"), AsyncExitStack(), set[str]()

    # Working in the folder lets findings say `kong.yaml`, not a long temporary path.
    with tempfile.TemporaryDirectory(prefix="kongtui-demo-") as folder, chdir(folder):
        try:
            servers = thread.submit(stack.enter_async_context(_fleet(count, down))).result()
            source = Path(folder, "kong.yaml")
            source.write_text(CONFIG)
            gated = RolloutOptions(bake=BAKE_SECONDS, traffic_gate=True)
            rollout = gated if count <= 50 else RolloutOptions(wave=250)
            reaching = replace(
                options,
                state_dir=Path(folder, "state"),
                state="local",
                urls=tuple(server.url for server in servers),
                admin=AdminOptions(),
                cluster=ClusterOptions(),
                rollout=replace(rollout, deny=("exposed",)),
                sources=(source.name,),
                fleet="demo",
                interval=max(options.interval, count / POLLS_A_SECOND),
                sync=not options.read_only,
            )
            yield reaching, _Mishaps(servers, source, down).actions(thread)
        finally:
            thread.submit(stack.aclose()).result()
            thread.stop()


async def _serve(count: int) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with _fleet(count, set()) as servers:
        print(",".join(server.url for server in servers), flush=True)
        await stopping.wait()


def run_demo(gateways: int, serve: bool, options: Options) -> None:
    if serve:
        asyncio.run(_serve(gateways))
        return
    from tui.app import run_console  # Serving needs no screen.

    with demo_fleet(gateways, options) as (reaching, actions):
        run_console(reaching, actions)
