"""The console: a stack of screens, and the newest snapshot for them to draw."""

import asyncio
import gc
import os
import signal
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rich.console import Console, RenderableType
from textual.actions import ActionParseResult
from textual.await_complete import AwaitComplete
from textual.dom import DOMNode
from textual.widget import Widget

from engine.errors import KongtuiError
from engine.options import Options
from engine.sync.views import Snapshot
from engine.text import printable
from tui import themes, words
from tui.base_app import BaseApp, Destination
from tui.keys import DemoAction
from tui.palette import Actions
from tui.screens.dialogs import Confirm
from tui.screens.fleet import FleetScreen
from tui.screens.help import Help
from tui.screens.opening import OpeningScreen
from tui.screens.page import Page

REFRESH_SECONDS = 0.25
_SCREENS_TO_COLLECT = 4


class KongtuiApp(BaseApp, inherit_bindings=False):
    TITLE = "kongtui"
    CSS_PATH = "console.tcss"
    COMMANDS = {Actions}  # noqa: RUF012
    NOTIFICATION_TIMEOUT = 4

    def __init__(self, options: Options, demo: Sequence[DemoAction] = ()) -> None:
        super().__init__(options, demo)
        self.opening = OpeningScreen()
        self._cursor_moved = False
        self._closed_screens = 0
        # Textual's report of a crash prints local variables, and those hold unmasked configs.
        self.error_console = Console(quiet=True)
        self.trace = ""
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        chosen = themes.LIGHT if os.environ.get("KONGTUI_THEME") == "light" else themes.DARK
        self.theme = "ansi-dark" if self.no_color else chosen.name
        self.set_class(bool(demo), "demo", update=False)
        for index, action in enumerate(demo):
            self.bind(action.key, f"demo({index})")

    def get_default_screen(self) -> OpeningScreen:
        return self.opening

    def on_mount(self) -> None:
        self.run_worker(self._follow())
        if not self.is_headless:
            # Leave the terminal as it was found, and release the write lock.
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)

    async def on_unmount(self) -> None:
        await asyncio.to_thread(self.link.close)

    def on_moved(self) -> None:
        self._cursor_moved = True

    async def _follow(self) -> None:
        while True:
            # A snapshot's cost grows with the fleet, so a large one is read less often.
            size = len(self.snapshot.gateways) if self.snapshot else 0
            period, self._cursor_moved = min(max(REFRESH_SECONDS, size / 1000), 1), False
            await asyncio.sleep(period)
            if self._cursor_moved:
                await asyncio.sleep(period)  # A redraw would delay the next key.
            elif self._closed_screens >= _SCREENS_TO_COLLECT:
                # A closed screen's widgets refer to each other. Only a full collection frees them,
                # and it stalls the screen, so it runs here and not whenever Python likes.
                self._closed_screens = 0
                gc.collect()
            if shown := self.snapshot:
                reading = asyncio.ensure_future(self.link.snapshot())
                # Drawing goes on while the engine is silent, so that the header can say so.
                while not (await asyncio.wait([reading], timeout=1))[0]:
                    self._redraw()
                with suppress(KongtuiError):
                    fresh = reading.result()
                    if self.snapshot is shown:
                        self.snapshot = fresh
                self._redraw()

    def _redraw(self) -> None:
        page = next((s for s in reversed(self.screen_stack) if isinstance(s, Page)), None)
        if page and page.is_mounted:
            page.update()

    async def show_fleet(self, snapshot: Snapshot) -> None:
        self.unwind(1)
        self.snapshot = snapshot
        await self.push_screen(FleetScreen())

    def pop_screen(self) -> AwaitComplete:
        self._closed_screens += 1
        widgets, closing = self.screen.walk_children(Widget, with_self=True), super().pop_screen()
        for widget in widgets:
            widget.refresh()  # Drops its drawn lines, which a cache in Textual would keep for long.
        return closing

    def leave_for(self, destination: Destination) -> None:
        self.unwind(1)
        self.snapshot = None
        self.opening.go(destination)

    async def offer_fleets(self) -> None:
        await self.opening.offer_choices()

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Keys, clicks and the palette all come through here, so each refusal says why."""
        page = default_namespace
        if (
            isinstance(page, Page)
            and isinstance(action, str)
            and page.focused is None
            and (reason := page.why_not(action))
        ):
            self.tell(reason, severity="warning")
            return True
        return await super().run_action(action, default_namespace, namespaces)

    async def action_help(self) -> None:
        if isinstance(self.screen, Page):
            await self.push_screen(Help(self.screen))

    def action_toggle_dark(self) -> None:
        if not self.no_color:
            self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    async def action_quit(self) -> None:
        if not (self.snapshot and self.rolling_out):
            self.exit()
            return
        question = Confirm(
            "Quit during a rollout?",
            [(f"A rollout to {words.fleet_name(self.snapshot.fleet)} is under way.", "bold")],
            [("Quitting stops it now. The gateways may be left with different configs.", "")],
        )
        await self.push_screen(question, lambda yes: self.exit() if yes else None)

    def bell(self) -> None:
        """Textual calls this or `panic` while it handles a crash, so the trace can be kept."""
        self._keep_trace()
        super().bell()

    def panic(self, *renderables: RenderableType) -> None:
        self._keep_trace()
        super().panic(*renderables)

    def _keep_trace(self) -> None:
        if sys.exception() and not self.trace:
            self.trace = "\n".join(map(printable, traceback.format_exc().splitlines()))


def run_console(options: Options, demo: Sequence[DemoAction] = ()) -> None:
    """Run until the operator quits. Raises the error if the first fleet cannot be opened."""
    # The screen's thread asks for the GIL only after this long with no thread switch. A busy
    # engine releases and retakes it at every socket call, so a longer wait would never end.
    sys.setswitchinterval(0.0001)
    app = KongtuiApp(options, demo)
    if error := app.run():
        raise error
    if app.return_code:
        print(app.trace, file=sys.stderr)
        raise KongtuiError("The console crashed. This is a bug in kongtui.", "The trace is above.")
