"""Traffic in the console."""

import json

from tests.e2e.tui.driver import console, running
from tests.support.load import counted, under_load


def fleet(config, *profiles):
    return [running(json.dumps(config), profile) for profile in profiles]


async def test_the_fleet_shows_errors_and_t_shows_who_answers(folder):
    gateways = fleet(counted(orders=9), "3.9", "3.9")
    async with console(folder, *gateways) as ui, under_load(gateways, ("/orders", "/cart")):
        await ui.see("5XX", "Route orders answers many requests with 5xx", "t traffic")
        await ui.wait(lambda: "50%" in ui.row(ui.servers[0]))
        await ui.press("t")
        await ui.see("Traffic · 2 gateways", "an estimate")
        await ui.press("o")
        await ui.see("from backend none", "from Kong 503 100%")
        await ui.press("v")
        await ui.see("Traffic · 127.0.0.1:", "503 100%")
        await ui.press("enter")
        await ui.see("GET", "/orders", "127.0.0.1:9")


async def test_unknown_is_not_zero_and_one_key_plans_the_edit(folder):
    gateways = fleet(counted(plugin=None), "3.9")
    async with console(folder, *gateways) as ui, under_load(gateways):
        await ui.see("last valid r1")
        assert "%" not in ui.row(ui.servers[0])
        await ui.press("t")
        await ui.see("Not measured", "is not enabled", "Traffic is not known", "turn metrics on")
        await ui.press("m")
        await ui.confirm()
        await ui.press("t")
        await ui.see("Routes with requests: 2")


async def test_the_gate_is_on_where_there_are_metrics_and_can_be_turned_off(folder):
    gateways = fleet(counted(), "3.9", "3.9")
    source = json.dumps(counted(orders=9))
    async with console(folder, *gateways, source=source) as ui, under_load(gateways):
        await ui.see("last valid r1", "0%")
        await ui.press("p")
        await ui.see("y yes", "Traffic gate on", "req/s")
        await ui.press("y")
        await ui.see("route orders answered 100%", "1 rolled-back", "enter fleet")
        await ui.press("enter")
        await ui.see("2 on r1")
        assert "0 in sync" not in ui.text
        await ui.press("p")
        await ui.see("Traffic gate on")
        await ui.press("w")
        await ui.see("Traffic gate off")
        await ui.confirm()
        await ui.see("Errors rose after r3", "r revert")
