"""The real console on the real engine, worked by keys and read off the screen."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace

from textual import events
from textual.keys import _character_to_key

from engine.options import Options
from engine.simulator.gateway import Gateway
from tests.support.gateways import simulated
from tests.support.waiting import until
from tui.app import KongtuiApp

GOOD = """\
_format_version: "3.0"
services:
  - name: orders
    url: http://orders.internal:8080
    routes:
      - name: orders
        paths: [/orders]
        plugins:
          - name: key-auth
            config:
              key_names: [apikey]
consumers:
  - username: mobile
    keyauth_credentials:
      - key: mobile-key-0123
"""
WRONG = GOOD.replace("[/orders]", "[/odrers]")
WITH_REALM = GOOD.replace("[apikey]", "[apikey]\n              realm: shop")


def running(config, profile="3.9"):
    gateway = Gateway(profile)
    gateway.load(config.encode())
    return gateway


def paths(server):
    return [path for route in server.gateway.tables["routes"].values() for path in route["paths"]]


def options_for(folder, servers=(), source=None, **changes):
    if source is not None:
        (folder / "kong.yaml").write_text(source)
    options = Options(
        state_dir=folder / "state",
        urls=tuple(server.url for server in servers),
        sources=() if source is None else ("kong.yaml",),
        fleet="shop" if servers else None,
        interval=0.2,
    )
    return replace(options, **changes)


class Driver:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.servers = []

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def line_with(self, text):
        return next((line for line in self.lines if text in line), "")

    def row(self, server):
        """A gateway's line in a table."""
        return next((line for line in self.lines if line.lstrip("▌✔ ").startswith(server.name)), "")

    async def press(self, *keys):
        """As `Pilot.press`, which also waits for an idle process: this one is always polling."""
        for key in keys:
            character = key if len(key) == 1 else " " if key == "space" else None
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, character))
            await self.pilot.pause(0)

    async def wait(self, condition, timeout=20):
        try:
            return await until(condition, timeout)
        except AssertionError:
            raise AssertionError(f"it never happened; the screen is:\n{self.text}") from None

    async def see(self, *texts):
        """Wait until all are on screen. A text may have been wrapped."""
        await self.wait(lambda: all(text in " ".join(self.text.split()) for text in texts))
        # A diff comes in batches, and a test must not read on while only its heading is there.
        await self.wait(lambda: all(w.is_finished for w in self.app.workers if w.group == "diff"))

    async def lose(self, text):
        await self.wait(lambda: text not in self.text)

    async def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text) + 1, y), times=times)

    async def home(self):
        while len(self.app.screen_stack) > 2:
            await self.press("escape")

    async def confirm(self):
        """Say yes to the plan that is opening, and wait for the rollout to end."""
        await self.see("y yes")
        await self.press("y")
        await self.see("enter fleet")
        await self.press("enter")

    async def polls(self, count=3):
        """Let the engine look at every gateway a few more times."""
        for _ in range(count):
            now = time.time()
            await self.wait(
                lambda now=now: all((g.seen or 0) > now for g in self.app.snapshot.gateways)
            )


@asynccontextmanager
async def driving(options, demo=(), size=(120, 36)):
    async with KongtuiApp(options, demo).run_test(size=size, notifications=True) as pilot:
        yield Driver(pilot)


@asynccontextmanager
async def console(folder, *gateways, source=None, size=(120, 36), **changes):
    """With `sync`, it starts once the source is on every gateway."""
    async with (
        simulated(*gateways) as servers,
        driving(options_for(folder, servers, source, **changes), size=size) as ui,
    ):
        ui.servers = servers
        await ui.see("GATEWAY")
        if changes.get("sync"):
            await ui.see(f"{len(servers)} healthy, {len(servers)} in sync", "last valid r")
            await ui.wait(lambda: not ui.app.rolling_out)
        yield ui
