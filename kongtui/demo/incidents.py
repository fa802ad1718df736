"""What the demo's number keys do to the simulated fleet."""

import asyncio
from collections.abc import Callable, Coroutine
from itertools import cycle
from pathlib import Path
from typing import Any

from engine.simulator.proxy import DEAD_PORT
from engine.simulator.server import Server
from kongtui.demo.shop import CONFIG, SICK_TARGET
from tui.keys import DemoAction
from tui.loop_thread import LoopThread

DOWN_SECONDS = 3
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


class Incidents:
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
