"""Every upstream target, with its health on each gateway."""

import time
from functools import partial

from textual.app import ComposeResult

from engine.sync.views import TargetState, TargetView
from engine.sync.words import count
from tui import words
from tui.keys import keymap
from tui.screens.edit import TARGET_KEYS, EditingPage, Selected
from tui.text import Line, Span, join, matches, plain
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

STATES: dict[TargetState, tuple[Span, str]] = {
    "unhealthy": (("✗", "bad"), "Its health checks fail, so it gets no requests."),
    "dns-error": (("✗", "bad"), "Its name cannot be resolved."),
    "degraded": (("▲", "warn"), "Some of its addresses fail their health checks."),
    "unknown": (("?", "warn"), "The gateway has not reported its health."),
    "drained": (("○", "info"), "Its weight is 0, so it gets no requests."),
    "unchecked": (
        ("·", "dim"),
        "Its upstream has no health checks, so it gets requests even if it is down.",
    ),
    "healthy": (("●", "good"), "It passes its health checks."),
}


def _health(view: TargetView) -> Line:
    alike = len(view.states) == 1
    return join(
        (
            words.said(sign, state if alike else f"{state} on {view.on(state)} of {view.total}")
            for state, (sign, _) in STATES.items()
            if state in view.states
        ),
        "  ",
    )


def _in_full(view: TargetView) -> list[Line]:
    return [
        [
            *words.said(sign, state),
            (f" on {words.some(view.states[state], 6)}", ""),
            (f"  {meaning}", "dim"),
        ]
        for state, (sign, meaning) in STATES.items()
        if state in view.states
    ]


def _override(edited: dict[str, str], view: TargetView) -> Line:
    return [(edited[view.reference], "warn")] if view.reference in edited else []


class TargetsScreen(EditingPage):
    TITLE = "Upstream targets"
    BINDINGS = keymap(*TARGET_KEYS)

    def __init__(self) -> None:
        super().__init__()
        self.main = self._table = Table[TargetView](lambda view: view.reference)
        self._detail = Prose(id="detail", classes="pane")
        self._listed: tuple[tuple[TargetView, ...], str] | None = None
        self._shown: list[TargetView] = []
        self._asked = 0.0

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def draw(self) -> None:
        targets, query = self.snapshot.targets, self.wanted_text
        if time.monotonic() - self._asked > 0.5:
            self._asked = time.monotonic()
            self.app.attempt(self.app.link.call(lambda engine: engine.outlook.watch()))
        edited = {o.reference: f"{o.who} {o.why}" for o in self.snapshot.overrides}
        self._table.columns = [
            Column("TARGET", lambda v: [(v.target, "bold")], least=21),
            Column("UPSTREAM", lambda v: [(v.upstream, "")], least=16),
            Column("WEIGHT", lambda v: [(f"{v.weight:>6}", "")]),
            Column("HEALTH", _health, least=22),
            Column(
                "OVERRIDE", partial(_override, edited), least=12, spare=1, optional=True, prose=True
            ),
        ]
        if not self._listed or self._listed[0] is not targets or self._listed[1] != query:
            self._listed = targets, query
            self._shown = [
                v
                for v in targets
                if matches(query, f"{v.target} {v.upstream} {' '.join(v.states)}")
            ]
        notice = "Nothing matches." if targets else "No gateway reports an upstream target."
        self._table.show(self._shown, words.empty(notice))
        self._table.name_as(f"Upstream targets · {count(len(self._shown), 'target')} · worst first")
        view = self._table.current
        self._detail.name_as(f"{view.target} of {view.upstream}" if view else "")
        self._detail.show(_in_full(view) if view else [])

    def selected(self) -> Selected | None:
        view = self._table.current
        return Selected("targets", view.reference, not view.weight) if view else None

    def copied(self) -> str:
        view = self._table.current
        return "\n".join([view.target, *map(plain, _in_full(view))]) if view else ""
