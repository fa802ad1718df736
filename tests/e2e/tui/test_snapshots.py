"""Whole screens at 80x24, as text. After a deliberate change: pytest --snapshot-update."""

import re

from tests.e2e.tui.driver import GOOD, WRONG, console, running


def steady(text):
    """Without what differs from run to run, and with every column where it was."""
    text = re.sub(r"127\.0\.0\.1:\d{5}", "127.0.0.1:PORT_", text)
    return re.sub(r"\d\d:\d\d:\d\d", "HH:MM:SS", text)


async def test_the_main_screens(folder, snapshot):
    fleet = running(GOOD), running(GOOD), running(GOOD)
    async with console(folder, *fleet, source=WRONG, size=(80, 24)) as ui:
        await ui.see("3 in sync", "last valid r1", "p push", "Healthy and in sync on r1")
        await ui.see("saved as r1", "The source")
        await ui.press("v", "v", "v")  # Back to no grouping, with the columns measured again.
        await ui.see("3 healthy, 3 in sync")
        assert steady(ui.text) == snapshot(name="fleet")
        await ui.press("p")
        await ui.see("y yes", "+ paths")
        assert steady(ui.text) == snapshot(name="plan")
        await ui.press("escape", "?")
        await ui.see("Plan a push")
        assert steady(ui.text) == snapshot(name="help")
