"""What screens may ask of the app. It knows no screen, so each screen can import it."""

import os
from collections.abc import Awaitable, Sequence

from textual.app import App
from textual.notifications import SeverityLevel

from engine.errors import KongtuiError
from engine.fleet import Fleet
from engine.options import KnownFleet, Options
from engine.sync.views import Snapshot
from engine.text import printable
from tui.keys import DemoAction
from tui.link import Link

Destination = Fleet | KnownFleet | str | None
"""A fleet, one of the settings file, a context to look in, or None for what the options say."""


class BaseApp(App[KongtuiError | None], inherit_bindings=False):
    def __init__(self, options: Options, demo: Sequence[DemoAction]) -> None:
        # With the terminal's own colours, Textual obeys NO_COLOR fully instead of using greys.
        super().__init__(ansi_color=True if os.environ.get("NO_COLOR") else None)
        self.options = options
        self.demo = demo
        self.link = Link(options)
        self.snapshot: Snapshot | None = None

    async def show_fleet(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    async def offer_fleets(self) -> None:
        raise NotImplementedError

    def leave_for(self, destination: Destination) -> None:
        raise NotImplementedError

    @property
    def rolling_out(self) -> bool:
        rollout = self.snapshot and self.snapshot.rollout
        applying = any(w.group == "apply" and not w.is_finished for w in self.workers)
        return applying or bool(rollout and rollout.phase != "done")

    def unwind(self, depth: int) -> None:
        """Close screens until `depth` are left: 1 is the opening screen, 2 the fleet."""
        while len(self.screen_stack) > depth:
            self.pop_screen()

    def tell(self, *lines: str, severity: SeverityLevel = "information") -> None:
        text = "\n".join(printable(line[:500]) for line in lines if line)
        self.clear_notifications()
        self.notify(text, severity=severity, markup=False, timeout=4 + len(text) / 40)

    def attempt(self, work: Awaitable[str | None]) -> None:
        """Work in the background, and say how it went."""

        async def attempting() -> None:
            try:
                if outcome := await work:
                    self.tell(outcome)
            except KongtuiError as error:
                self.tell(error.message, error.hint, severity="error")

        self.run_worker(attempting())

    def action_demo(self, index: int) -> None:
        self.attempt(self.demo[index].run())
