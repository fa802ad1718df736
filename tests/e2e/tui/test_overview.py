"""The overview of all fleets, and finding things in history."""

import socket
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

from engine.options import ClusterOptions, KnownFleet, RolloutOptions
from engine.simulator.gateway import Gateway
from tests.e2e.tui.driver import GOOD, WITH_REALM, WRONG, console, driving, options_for, running
from tests.support.configs import port_of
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
            assert {r.method for server in servers for r in server.gateway.requests} == {"GET"}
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


async def test_a_fleet_of_the_same_context_does_not_get_the_source(folder, kube):
    async with simulated(running(GOOD), Gateway("3.9")) as (edge, billing):
        kube.add_gateway("edge", port_of(edge.url))
        kube.add_gateway("billing", port_of(billing.url))
        cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
        async with driving(options_for(folder, source=GOOD, fleet="edge", cluster=cluster)) as ui:
            await ui.see("source kong.yaml")
            await ui.press("F")
            await ui.see("1 error, 1 ok")
            await ui.press("g", "enter")
            await ui.wait(lambda: ui.app.snapshot and "billing" in ui.app.snapshot.fleet.name)
            assert ui.app.snapshot.source is None
            await ui.see("GATEWAY", "MANUAL")
            await ui.press("F")
            await ui.see("1 error, 1 ok")
            await ui.press("G", "enter")
            await ui.see("source kong.yaml")


async def test_name_lookups_that_hang_delay_no_other_fleet(folder, monkeypatch):
    over, asked, look_up = threading.Event(), set(), socket.getaddrinfo

    def hanging(host, *args, **more):
        if "hangs" not in str(host):
            return look_up(host, *args, **more)
        asked.add(host)
        over.wait(60)
        raise socket.gaierror("no answer")

    monkeypatch.setattr(socket, "getaddrinfo", hanging)
    async with simulated(running(GOOD)) as (server,):
        named = {f"lost-{n}": SimpleNamespace(url=f"http://hangs-{n}.test:8001") for n in range(33)}
        options = with_fleets(folder, named | {"well": server}, all_fleets=True)
        async with driving(options) as ui:
            try:
                await ui.see("1 ok")
                await ui.wait(lambda: len(asked) == len(named))
            finally:
                over.set()


async def test_no_fleet_is_opened_during_a_rollout(folder):
    rollout = RolloutOptions(bake=600)
    async with console(folder, "3.9", "3.9", source=GOOD, rollout=rollout) as ui:
        await ui.press("p")
        await ui.see("y yes")
        await ui.press("y")
        await ui.wait(lambda: ui.app.snapshot.rollout)
        ui.app.unwind(2)
        await ui.press("F")
        await ui.see("All fleets", "/2")
        await ui.press("enter")
        await ui.see("A rollout is under way.")


async def test_history_shows_a_revert_and_compares_with_what_ran_before(folder):
    async with console(folder, Gateway("3.9"), source=GOOD, sync=True) as ui:
        (folder / "kong.yaml").write_text(WRONG)
        await ui.see("last valid r2")
        await ui.wait(lambda: not ui.app.rolling_out)
        await ui.press("r")
        await ui.confirm()
        (folder / "kong.yaml").write_text(WITH_REALM)
        await ui.press("p")
        await ui.confirm()
        await ui.press("h", "tab")
        await ui.see("What r3 changed since r1")
        await ui.press("G")
        await ui.see("restored at")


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
