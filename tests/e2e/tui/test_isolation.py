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
