"""Holding back an entity from a blocked plan, by keys alone."""

import yaml

from tests.e2e.tui.driver import console
from tests.support.configs import routes_on, save, shop


async def test_a_blocked_plan_offers_to_hold_back_what_has_errors(folder):
    broken = shop("/orders", "/cart")
    broken["services"][0]["routes"][0]["strip_path"] = "maybe"
    async with console(folder, "3.9", source=yaml.safe_dump(shop("/orders")), sync=True) as ui:
        await ui.see("last valid r1")
        save(folder / "kong.yaml", broken)
        await ui.see("r2 is blocked")
        await ui.press("p")
        await ui.see("Blocked by 1 error", "holds back what has errors")
        await ui.press("i")
        await ui.see("route orders stays as it was", "+ route cart", "y yes")
        await ui.confirm()
        await ui.see("Held back for")
        assert routes_on(ui.servers[0].gateway) == ["cart", "orders"]


async def test_the_banner_asks_for_a_push_once_the_held_source_is_fixed(folder):
    broken = shop("/orders", "/cart")
    broken["services"][0]["routes"][1]["strip_path"] = "maybe"
    async with console(folder, "3.9", source=yaml.safe_dump(broken)) as ui:
        await ui.see("The source cannot be pushed")
        await ui.press("p")
        await ui.see("holds back what has errors")
        await ui.press("i")
        await ui.see("route cart stays out", "y yes")
        await ui.confirm()
        await ui.see("Held back for")
        save(folder / "kong.yaml", shop("/orders", "/cart"))
        await ui.see("The source differs from r")
