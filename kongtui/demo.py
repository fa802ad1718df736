"""The real engine and console on a simulated fleet, with incidents to try."""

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
from itertools import cycle
from pathlib import Path
from typing import Any

from engine.errors import BadInput
from engine.fleet import Target
from engine.options import AdminOptions, ClusterOptions, Options, RolloutOptions
from engine.simulator.gateway import Database, Gateway
from engine.simulator.proxy import DEAD_PORT
from engine.simulator.server import Server
from engine.simulator.wire import Row
from tui.keys import DemoAction
from tui.loop_thread import LoopThread

PROFILES = ("3.9", "3.4", "3.9-postgres", "3.9", "2.8")
MOST_DATABASE_NODES = 3
POD_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
"""Those that Kubernetes makes names from."""
DOWN_SECONDS = 3
BAKE_SECONDS = 2.0
POLLS_A_SECOND = 300
REQUESTS_EACH = 150
REQUESTS_IN_ALL = 1000
"""Requests a second, for one gateway and for the whole fleet."""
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


def _pod_names(count: int) -> list[str]:
    """The last part of each pod's name. They are the same in every run, and no two are alike."""
    chance, names = random.Random(0), dict[str, None]()
    while len(names) < count:
        names["".join(chance.choices(POD_LETTERS, k=5))] = None
    return list(names)


def _gateways(count: int) -> Iterator[Gateway]:
    database, nodes = Database(), 0
    for profile, pod in zip(cycle(PROFILES), _pod_names(count)):
        if profile.endswith("-postgres") and nodes < MOST_DATABASE_NODES:
            nodes += 1
            gateway = Gateway(profile, database=database)
        else:
            gateway = Gateway(profile.removesuffix("-postgres"))
            gateway.load_time = 0.3
        replica_set = "".join(random.Random(gateway.profile).choices(POD_LETTERS, k=9))
        gateway.hostname = f"kong-{replica_set}-{pod}"
        yield gateway


async def _traffic(gateways: list[Gateway]) -> None:
    """Clients come in waves. Each request meets the gateway's real config."""
    chance, due = random.Random(0), [0.0] * len(gateways)
    usual = min(REQUESTS_EACH, REQUESTS_IN_ALL / len(gateways))
    tick = max(0.1, len(gateways) / 1000)
    while True:
        for index, gateway in enumerate(gateways):
            due[index] += usual * tick * (1 + 0.3 * math.sin(time.time() / 3 + index))
            requests, due[index] = divmod(due[index], 1)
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
    needed, alldue = 6 * count + 100, resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if needed > alldue != resource.RLIM_INFINITY:
        message = f"{count} gateways need {needed} open files, and only {alldue} are alldue."
        raise BadInput(message, "Ask for fewer gateways, or raise `ulimit -n`.")
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(Server(g)) for g in _gateways(count)]
        for server in servers:
            server.gateway.backend = _backends(server.gateway, down)
        traffic = asyncio.create_task(_traffic([server.gateway for server in servers]))
        stack.callback(traffic.cancel)
        yield servers


class _Incidents:
    """Each one does what a colleague or a cluster might do. The engine reacts as it always does."""

    def __init__(self, servers: list[Server], source: Path, down: set[str]) -> None:
        self._down = down
        self._source = source
        self._dbless = cycle(server for server in servers if not server.gateway.database)
        self._text = CONFIG
        self._limit = 600
        self._restarts: set[asyncio.Task[None]] = set()

    def actions(self, thread: LoopThread) -> list[DemoAction]:
        def action(
            key: str, label: str, tooltip: str, incident: Callable[[], Coroutine[Any, Any, str]]
        ) -> DemoAction:
            return DemoAction(key, label, tooltip, lambda: thread.run(incident()))

        return [
            action("1", "typo", "Break the source with a typo.", self.typo),
            action("2", "bad change", "Make a wrong change that Kong accepts.", self.wrong),
            action("3", "conflict", "Use a field that older versions do not have.", self.conflict),
            action("4", "restart", "Restart a gateway, which loses its config.", self.restart),
            action("5", "drift", "Change a gateway outside kongtui.", self.drift),
            action("6", "good change", "Fix the source, and make a good change.", self.good),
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
        return "kong.yaml now has a typo. No gateway gets it. 6 fixes the file."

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
        return "key-auth now has a realm, which is unknown to Kong 3.4 and 2.8. c shows it."

    async def good(self) -> str:
        self._text = CONFIG.replace("        path_handling: v1\n", "")
        self._edit()
        return f"kong.yaml is correct now, with a rate limit of {self._limit}. R shows the rollout."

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
        return f"{server.gateway.hostname} is restarting. It comes back empty in {DOWN_SECONDS} s."

    async def drift(self) -> str:
        # The oldest version would not read this file as it is.
        server = next(s for s in self._dbless if s.gateway.profile != "2.8")
        text = self._text.replace("minute: 600", f"minute: {self._limit}")
        for old, new in BY_HAND.items():
            text = text.replace(old, new)
        server.gateway.load(text.encode())
        return f"Someone changed {server.gateway.hostname} by hand. d shows the diff. p fixes it."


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
                targets=tuple(Target(server.gateway.hostname, server.url) for server in servers),
                admin=AdminOptions(),
                cluster=ClusterOptions(),
                rollout=replace(rollout, deny=("exposed",)),
                sources=(source.name,),
                fleet="demo",
                interval=max(options.interval, count / POLLS_A_SECOND),
                sync=not options.read_only,
            )
            yield reaching, _Incidents(servers, source, down).actions(thread)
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
