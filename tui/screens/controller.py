"""The Ingress Controller that manages the fleet: its health, and what it could not apply."""

from textual.app import ComposeResult

from engine.errors import KongtuiError
from engine.fleet import ControllerEvent, ControllerState
from engine.sync.views import Snapshot
from tui import words
from tui.keys import key, keymap
from tui.screens.dialogs import Prompt, TypedConfirm
from tui.screens.operations import READ_ONLY, OperatingPage
from tui.text import Line, Span, matches
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

_SIGNS: dict[ControllerState, Span] = {
    "healthy": ("●", "good"),
    "degraded": ("▲", "warn"),
    "failing": ("✗", "bad"),
    "down": ("✗", "bad"),
    "stopped": ("‖", "warn"),
    "unknown": ("?", "warn"),
}


def _state(snapshot: Snapshot) -> list[Line]:
    controller, health = snapshot.fleet.controller, snapshot.controller_health
    if controller is None:
        return words.empty("No controller manages this fleet now.")
    if health is None:
        return words.loading(f"Reading the health of {controller.name}")
    since = f" since {words.clock(health.since)}" if health.since else ""
    state = words.said(_SIGNS[health.state], health.state + since)
    lines: list[Line] = [[(controller.name, "bold"), (f" ({controller.kind})  ", "dim"), *state]]
    problem = health.problem or "At its next change, it overwrites anything that others wrote"
    lines.append([(f"{problem[0].upper()}{problem[1:]}.", "")])
    if controller.paused_by and not controller.running:
        lines.append([("Upstream targets are frozen until you resume.", "warn")])
    return lines + (words.empty(health.hint) if health.hint else [])


def _when(event: ControllerEvent) -> Line:
    if event.live:
        return words.said(words.LEVELS["error"], f"since {words.clock(event.since)}")
    return [(f"ended, last seen {words.clock(event.time)}", "dim")]


class ControllerScreen(OperatingPage):
    TITLE = "Controller"
    BINDINGS = keymap(
        key("s", "stop", "pause controller", "Scale the controller to zero.", show=True),
        key("u", "resume", "resume", "Start the controller again, and end a pause.", show=True),
    )

    def __init__(self) -> None:
        super().__init__()
        self._head = Prose(id="summary", classes="pane")
        self.main = self._table = Table[ControllerEvent](lambda e: (e.reason, e.object, e.message))
        self._table.columns = [
            Column("WHEN", _when),
            Column("OBJECT", lambda e: [(e.object, "bold" if e.live else "dim")], least=24),
            Column("REASON", lambda e: [(e.reason, "dim")], spare=1),
            Column("MESSAGE", lambda e: [(e.message, "")], least=30, prose=True),
        ]
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._head
        yield self._table
        yield self._detail

    def draw(self) -> None:
        health = self.snapshot.controller_health
        self._head.name_as("Controller")
        self._head.show(_state(self.snapshot))
        events = health.events if health else ()
        shown = [e for e in events if matches(self.wanted_text, f"{e.object} {e.message}")]
        self._table.name_as("What it could not apply")
        self._table.show(shown, words.empty("No failures to show."))
        event = self._table.current
        self._detail.name_as(f"{event.object} · {event.reason}" if event else "")
        self._detail.show([[(event.message, "")]] if event else [])

    def why_not(self, action: str) -> str | None:
        controller = self.snapshot.fleet.controller
        if action != "stop":
            return super().why_not(action)
        if self.snapshot.mode == "read-only":
            return READ_ONLY
        if controller is None or controller.paused_by:
            return "There is no running controller to pause."
        if controller.kind != "deployment":
            return f"This {controller.kind} controller has no Deployment of its own to scale."
        return None

    def copied(self) -> str:
        event = self._table.current
        return f"{event.object}: {event.message}" if event else ""

    async def action_stop(self) -> None:
        app, fleet = self.app, self.snapshot.fleet
        asked: Line = [(f"Pause the controller of {words.fleet_name(fleet)}?", "bold")]

        async def stop(reason: str) -> str:
            await app.link.ask(lambda engine: engine.pause_controller(reason))
            return "The controller is paused."

        def ask(warnings: list[str] | KongtuiError) -> None:
            if isinstance(warnings, KongtuiError):
                app.tell(warnings.message, warnings.hint, severity="error")
                return
            lines = [words.said(words.LEVELS["warning"], warning) for warning in warnings]

            def confirm(reason: str | None) -> None:
                if reason is not None:
                    typed = TypedConfirm("Pause the controller", fleet.name, asked, *lines)
                    app.push_screen(typed, lambda yes: app.attempt(stop(reason)) if yes else None)

            why: Line = [("Why? The next person on call will read this.", "")]
            app.push_screen(Prompt("Pause the controller", asked, why), confirm)

        self.fetch("stop", lambda: app.link.ask(lambda engine: engine.controller_warnings()), ask)
