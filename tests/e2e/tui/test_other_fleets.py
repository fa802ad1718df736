"""A source and auto-sync stay with the fleet that they were given for."""

from dataclasses import replace

from engine.options import ClusterOptions, KnownFleet
from tests.e2e.tui.driver import GOOD, WRONG, console, driving, options_for, paths, running
from tests.support.configs import port_of, posts
from tests.support.gateways import simulated


async def switch(ui, name):
    await ui.press("f")
    await ui.see("open now")
    await ui.press(*name, "enter")
    await ui.wait(lambda: ui.app.snapshot and ui.app.snapshot.fleet.name.endswith(name))


async def test_another_fleet_is_only_watched_with_its_own_settings(folder, kube):
    (folder / "shop.yaml").write_text(GOOD)
    async with simulated("3.9", running(WRONG), running(WRONG)) as servers:
        edge, billing, shop = servers
        for name, server in zip(("edge", "billing", "shop"), servers, strict=True):
            kube.add_gateway(name, port_of(server.url))
        plain = options_for(folder, cluster=ClusterOptions(kubeconfig=kube.kubeconfig()))
        own = replace(plain, name="shop-eu", sources=("shop.yaml",), sync=True)
        known = (KnownFleet("shop-eu", lambda: own, workload="shop"),)
        given = options_for(folder, source=GOOD, fleet="edge", sync=True, self_heal=True)
        sent = posts(billing.gateway, shop.gateway)
        async with driving(replace(given, cluster=plain.cluster, known=known)) as ui:
            await ui.wait(lambda: paths(edge) == ["/orders"] and not ui.app.rolling_out)
            for name, source in (("billing", None), ("shop", "shop.yaml")):
                await switch(ui, name)
                await ui.polls(8)
                assert (ui.app.snapshot.mode, ui.app.snapshot.source) == ("manual", source)
            await ui.see(f"shop-eu ({kube.namespace}/shop)")
            await switch(ui, "edge")
            await ui.wait(lambda: ui.app.snapshot.mode == "auto-sync")
        assert posts(billing.gateway, shop.gateway) == sent


async def test_with_several_fleets_the_question_says_what_the_chosen_one_gets(folder, kube):
    kube.add_gateway("edge")
    kube.add_gateway("billing")
    cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
    async with driving(options_for(folder, source=GOOD, sync=True, cluster=cluster)) as ui:
        await ui.see("Which fleet gets auto-sync of kong.yaml?")


async def test_a_push_in_a_freeze_asks_whether_the_pause_ends(folder):
    async with console(folder, "3.9", source=GOOD, sync=True) as ui:
        await ui.press("s")
        await ui.see("holds only for a kongtui that uses this state folder")
        await ui.press(*"freeze", "enter")
        await ui.see("paused by")
        (folder / "kong.yaml").write_text(WRONG)
        await ui.wait(lambda: ui.app.snapshot.next_rollout)
        await ui.press("u")
        await ui.see("rolls out kong.yaml as soon as", "update route orders")
        await ui.press("escape", "p")
        await ui.see("The fleet stays paused")
        await ui.press("u")
        await ui.see("The pause ends")
        await ui.press("u")
        await ui.see("The fleet stays paused")
        await ui.confirm()
        assert (paths(ui.servers[0]), ui.app.snapshot.pause.reason) == (["/odrers"], "freeze")
