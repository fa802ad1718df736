"""Makes the PNGs in this folder by pressing keys in the demo. Needs the DejaVu fonts."""

import asyncio
import os
import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import resvg_py
from textual.pilot import Pilot

from engine.options import Options
from kongtui import process
from kongtui.demo import demo_fleet
from tui.app import KongtuiApp

FOLDER = Path(__file__).resolve().parent
SIZE = (124, 26)


async def see(pilot: Pilot[object], *texts: str) -> None:
    async with asyncio.timeout(60):
        while True:
            shown = pilot.app.export_screenshot(simplify=True).replace("&#160;", " ")
            if all(text in re.sub(r"<[^>]*>", "", shown) for text in texts):
                return
            await pilot.pause(0.1)


async def shoot(pilot: Pilot[object], name: str, *texts: str) -> None:
    await see(pilot, *texts)
    svg = pilot.app.export_screenshot(simplify=True)
    # The SVG names a web font, which a PNG cannot fetch.
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace("arial", "DejaVu Sans")
    (FOLDER / f"{name}.png").write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg)))
    print(f"{name}.png")


async def operate(app: KongtuiApp) -> None:
    async with app.run_test(size=SIZE) as pilot:
        await see(pilot, "7 in sync", "landed")
        await pilot.press("x")
        await see(pilot, "Type or paste")
        await pilot.press(*"shop.example/orders/42/status", "enter")
        await shoot(pilot, "explain", "near miss")

        await pilot.press("escape", "9")
        await see(pilot, "1 exposed")
        app.clear_notifications()
        await pilot.press("p")
        await shoot(pilot, "impact", "EXPOSED", "route exports")

        await pilot.press("escape", "3")
        await see(pilot, "1 error")
        await pilot.press("c")
        await shoot(pilot, "conflicts", "refused", "rewritten")

        await pilot.press("escape", "6")
        await see(pilot, "R rollout")
        await pilot.press("R")
        await shoot(pilot, "rollout", "Baking", "wave 1")
        await see(pilot, "enter fleet")

        await pilot.press("enter", "4")
        await see(pilot, "was empty")
        await pilot.pause(10)  # For the sparklines to leave the restart behind.
        await pilot.press("5")
        await see(pilot, "drifted")
        await pilot.press("d")
        await shoot(pilot, "diff", "route debug")
        await pilot.press("escape", "3")
        await shoot(pilot, "fleet", "1 error", "drifted", "fallback")

        await pilot.press("6")
        await see(pilot, "All is well")
        await pilot.press("h", "j", "j", "j")
        await shoot(pilot, "rollback", "What a revert to", "config.minute")
        await pilot.press("enter")
        await see(pilot, "y yes")
        await pilot.press("y")
        await see(pilot, "enter fleet")
        await pilot.press("enter", "u", "y")
        await see(pilot, "All is well")


async def watch(app: KongtuiApp) -> None:
    async with app.run_test(size=SIZE) as pilot:
        await see(pilot, "7 healthy")
        await pilot.pause(10)  # For the sparklines to fill.
        await app.demo[3].run()
        await shoot(pilot, "watch", "READ-ONLY", "unreachable")


def main() -> None:
    process.prepare()
    os.environ.pop("NO_COLOR", None)
    os.environ["LOGNAME"] = "operator"
    with (
        patch("socket.gethostname", return_value="demo"),
        demo_fleet(7, Options(state_dir=Path(), interval=1)) as (options, actions),
    ):
        asyncio.run(operate(KongtuiApp(options, actions)))
        watching = replace(options, read_only=True, sync=False, sources=())
        asyncio.run(watch(KongtuiApp(watching, actions)))


if __name__ == "__main__":
    main()
