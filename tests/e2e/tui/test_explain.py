"""Explaining a request in the console, and the impact at the top of a plan."""

from tests.e2e.tui.driver import GOOD, console, running

OPEN = GOOD[: GOOD.index("        plugins:")] + GOOD[GOOD.index("consumers:") :]


async def test_x_shows_the_way_and_which_gateway_differs(folder):
    fleet = running(GOOD), running(GOOD), running(OPEN)
    async with console(folder, *fleet, source=GOOD, read_only=True) as ui:
        await ui.see("3 healthy")
        await ui.press("x")
        await ui.see("Type or paste")
        await ui.press(*"shop.test/orders/[b]", "enter")
        await ui.see("2 different answers", "401 Unauthorized", "orders.internal:8080/[b]")
        assert "kong.yaml:9" in ui.line_with("key-auth")
        await ui.press("tab")
        await ui.lose("different answers")
        await ui.press("x")
        await ui.see("Type or paste")
        await ui.press("ctrl+u", *"curl -H 'apikey: mobile-key-0123' a.test/orders", "enter")
        await ui.see("consumer mobile")
        await ui.press("x")
        await ui.see("Type or paste")
        assert "mobile-key" not in ui.text
        await ui.press("ctrl+u", *"ftp://a.test", "enter")
        await ui.see("Only http and https")


async def test_an_exposure_is_typed_out_and_explain_offers_its_revert(folder):
    async with console(folder, running(GOOD), source=OPEN) as ui:
        (server,) = ui.servers
        await ui.see("last valid r1")
        await ui.press("p")
        await ui.see("! EXPOSED GET any.example/orders 401 key-auth → orders, no authentication")
        await ui.press("enter")
        await ui.see("Before", "401 Unauthorized", "After", "http://orders.internal:8080/")
        await ui.press("escape", "y")
        await ui.see("Type expose")
        await ui.press("y", "enter")
        await ui.see("That does not match")
        assert len(server.gateway.tables["plugins"]) == 1
        await ui.press("backspace", *"expose", "enter")
        await ui.see("enter fleet")
        await ui.press("enter", "x")
        await ui.see("Type or paste")
        await ui.press(*"a.test/orders", "enter")
        await ui.see("backend")
        await ui.press("h")
        await ui.see("401 key-auth → orders, no authentication", "r revert to r1")
        await ui.press("r")
        await ui.see("! LOCKED-OUT")
        await ui.confirm()
        assert len(server.gateway.tables["plugins"]) == 1
