"""Every alert in full, for when the banner has no room."""

from collections.abc import Awaitable, Callable

from textual.app import ComposeResult

from engine.sync.views import Alert, Remedy
from tui import words
from tui.keys import key, keymap
from tui.screens.page import FleetPage
from tui.text import Line, matches, plain
from tui.widgets.banner import alert_line
from tui.widgets.prose import Prose
from tui.widgets.rows import Rows

REMEDIES: dict[Remedy, tuple[str, str]] = {
    "push": ("push", "push"),
    "revert": ("revert", "revert"),
    "resume": ("resume", "resume"),
    "conflicts": ("conflicts", "details"),
    "detail": ("open", "details"),
    "diff": ("diff", "diff"),
    "rollout": ("rollout", "rollout"),
    "traffic": ("traffic", "traffic"),
    "targets": ("upstream_targets", "targets"),
    "certificates": ("certificates", "certificates"),
    "overrides": ("overrides", "overrides"),
    "secret": ("allow", "allow"),
    "controller": ("controller", "controller"),
    "history": ("history", "history"),
    "browse": ("browse", "browse"),
}
"""The fleet screen's action for each, and what the banner calls it."""


class AlertsScreen(FleetPage):
    TITLE = "Alerts"
    BINDINGS = keymap(key("enter", "open", "go", "Do what the alert suggests.", show=True))

    def __init__(self, follow_remedy: Callable[[Alert], Awaitable[None]]) -> None:
        super().__init__()
        self._follow_remedy = follow_remedy
        self.main = self._list = Rows(alert_line, lambda a: (a.level, a.remedy, a.gateway))
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._list
        yield self._detail

    def draw(self) -> None:
        alerts = [a for a in self.snapshot.alerts if matches(self.wanted_text, a.text)]
        self._list.name_as("Alerts")
        self._list.show(alerts, words.empty("No alerts."))
        alert = self._list.current
        lines: list[Line] = [alert_line(alert)] if alert else []
        if alert and alert.remedy:
            lines.append([("enter", "key"), (f" {REMEDIES[alert.remedy][1]}", "")])
        self._detail.show(lines)

    def why_not(self, action: str) -> str | None:
        if action == "open" and not (self._list.current and self._list.current.remedy):
            return "The console has no action for this alert."
        return None

    def copied(self) -> str:
        return plain(alert_line(self._list.current)) if self._list.current else ""

    async def action_open(self) -> None:
        if alert := self._list.current:
            self.app.pop_screen()
            await self._follow_remedy(alert)
