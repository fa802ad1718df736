"""The overview of all fleets, and finding things in history."""

import time
from dataclasses import replace

from engine.options import KnownFleet
from engine.simulator.gateway import Gateway
from tests.e2e.tui.driver import GOOD, WRONG, console, driving, options_for, running
from tests.support.gateways import simulated


def with_fleets(folder, named, **changes):
    def entry(name, server):
        options = replace(options_for(folder, [server]), fleet=None, name=name)
        return KnownFleet(name, lambda: options, urls=(server.url,))

    known = tuple(entry(name, server) for name, server in named.items())
    return replace(options_for(folder, **changes), known=known)


async def test_a_slow_fleet_delays_no_other_and_enter_opens_one(folder, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(folder / "none"))
    slow = running(GOOD)
    slow.delay = 600
    async with simulated(running(GOOD), slow, Gateway("3.9")) as servers:
        named = dict(zip(("alpha", "slow", "zulu"), servers, strict=True))
        async with driving(with_fleets(folder, named)) as ui:
            await ui.see("1 error, 1 reading, 1 ok", "it has no config")
            rows = [line.strip("▌│ ").split()[0] for line in ui.lines if "/1" in line]
            assert rows == ["zulu", "slow", "alpha"]
            await ui.press("G", "enter")
            await ui.see("kongtui alpha", "1 healthy, 1 in sync")
            await ui.press("f")
            await ui.see("settings zulu")
            await ui.press("escape", "F")
            await ui.see("All fleets", "1 error")
        slow.delay = 0
    assert [len(server.gateway.writes) for server in servers] == [0, 0, 0]


async def test_only_the_first_fleet_gets_the_source(folder):
    async with simulated(Gateway("3.9"), Gateway("3.9")) as (home, other):
        options = with_fleets(folder, {"other": other}, servers=[home], source=GOOD, sync=True)
        async with driving(options) as ui:
            await ui.see("AUTO-SYNC", "1 in sync", "last valid r1")
            await ui.press("F")
            await ui.see("1 error, 1 ok")
            await ui.press("enter")
            await ui.see("kongtui other", "MANUAL")
            await ui.press("F")
            await ui.see("1 error, 1 ok")
            await ui.press("G", "enter")
            await ui.see("kongtui shop", "AUTO-SYNC")
        assert not other.gateway.writes


async def test_history_and_events_are_filtered_by_entity_and_by_time(folder):
    async with console(folder, Gateway("3.9"), source=GOOD, sync=True, size=(170, 36)) as ui:
        (folder / "kong.yaml").write_text(WRONG)
        await ui.see("last valid r2")
        await ui.press("h")
        await ui.see("~route orders (paths)", "unrouted")
        await ui.press("/", *"mobile", "enter")
        await ui.lose("~route orders (paths)")
        await ui.see("r1 ")
        hour = time.localtime().tm_hour
        around, later = (f"{(hour + n) % 24}:00-{(hour + n + 2) % 24}:59" for n in (-1, 3))
        await ui.press("escape", "/", *later, "enter")
        await ui.see("No revision matches.")
        await ui.press("escape", "/", *around, "enter")
        await ui.see("~route orders (paths)")
        await ui.press("escape", "escape", "e", "/", *"mobile", "enter")
        await ui.see("r1 landed")
        assert "r2 landed" not in ui.text
