"""The Ingress Controller that manages the fleet, and what it could not apply."""

from collections.abc import Sequence

from textual.app import ComposeResult

from engine.errors import KongtuiError
from engine.fleet import Controller, ControllerEvent
from tui import words
from tui.keys import key, keymap
from tui.screens.dialogs import Prompt, TypedConfirm
from tui.screens.operations import READ_ONLY, OperatingPage
from tui.text import Line, matches
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

REREAD_SECONDS = 15


def _state(controller: Controller | None) -> list[Line]:
    if controller is None:
        return words.empty("No controller manages this fleet now.")
    if controller.paused_by:
        state = words.said(("‖", "warn"), f"paused by {controller.paused_by}; targets are frozen")
    elif controller.running:
        state = words.said(("●", "info"), "running; it overwrites any other write")
    else:
        state = words.said(("○", "warn"), "not running")
    return [[(controller.name, "bold"), (f" ({controller.kind})  ", "dim"), *state]]


class ControllerScreen(OperatingPage):
    TITLE = "Controller"
    BINDINGS = keymap(
        key("s", "stop", "pause controller", "Scale the controller to zero.", show=True),
        key("u", "resume", "resume", "Start the controller again, and end a pause.", show=True),
    )

    def __init__(self) -> None:
        super().__init__()
        self._events: Sequence[ControllerEvent] = ()
        self._notice = words.loading("Reading the controller's Events")
        self._head = Prose(id="summary", classes="pane")
        self.main = self._table = Table[ControllerEvent](lambda e: (e.object, e.message))
        self._table.columns = [
            Column("TIME", lambda e: [(words.clock(e.time), "dim")]),
            Column("OBJECT", lambda e: [(e.object, "bold")], least=24),
            Column("REASON", lambda e: [(e.reason, "bad")], spare=1),
            Column("MESSAGE", lambda e: [(e.message, "")], least=30, prose=True),
        ]
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._head
        yield self._table
        yield self._detail

    def on_mount(self) -> None:
        self._read()
        self.set_interval(REREAD_SECONDS, self._read)

    def _read(self) -> None:
        def done(events: Sequence[ControllerEvent] | KongtuiError) -> None:
            if isinstance(events, KongtuiError):
                self._events, self._notice = (), words.failure(events)
            else:
                self._events, self._notice = events, words.empty("No failures to show.")

        link = self.app.link
        self.fetch("events", lambda: link.ask(lambda e: e.inspector.controller_events()), done)

    def draw(self) -> None:
        self._head.name_as("Controller")
        self._head.show(_state(self.snapshot.fleet.controller))
        shown = [e for e in self._events if matches(self.wanted_text, f"{e.object} {e.message}")]
        self._table.name_as("What it could not apply")
        self._table.show(shown, self._notice)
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
        # The engine has loaded this module by now; the first frame must not.
        from engine.sync.engine import CONTROLLER_WARNING

        app, fleet = self.app, self.snapshot.fleet
        asked: Line = [(f"Pause the controller of {words.fleet_name(fleet)}?", "bold")]

        async def stop(reason: str) -> str:
            await app.link.ask(lambda engine: engine.pause_controller(reason))
            return "The controller is paused."

        def confirm(reason: str | None) -> None:
            if reason is not None:
                warning = words.said(words.LEVELS["warning"], CONTROLLER_WARNING)
                typed = TypedConfirm("Pause the controller", fleet.name, asked, warning)
                app.push_screen(typed, lambda yes: app.attempt(stop(reason)) if yes else None)

        why: Line = [("Why? The next person on call will read this.", "")]
        await app.push_screen(Prompt("Pause the controller", asked, why), confirm)
