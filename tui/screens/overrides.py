"""The edits that override the source, each with the change to make in the source."""

from functools import partial

from textual.app import ComposeResult

from engine.sync.views import OverrideView
from engine.sync.words import count, settings
from tui import words
from tui.keys import keymap
from tui.screens.edit import OVERRIDE_KEYS, EditingPage, Selected
from tui.screens.page import SIDE_KEYS
from tui.text import Line, matches
from tui.widgets.rows import Rows
from tui.widgets.table import Column, Table


def _since(now: float, view: OverrideView) -> Line:
    return [(f"{words.span_of(now - view.time)} ago", "")]


def override_lines(view: OverrideView) -> list[Line]:
    where, *change = view.carry_back()
    made = f"Override by {view.who}, since {words.clock(view.time)}"
    lines: list[Line] = [[(f"  {line}", "info")] for line in change]
    return [
        words.said(words.LEVELS["warning"], made + (f": {view.why}" if view.why else ""), ""),
        [(where, "bold")],
        *lines,
    ]


class OverridesScreen(EditingPage):
    TITLE = "Overrides"
    BINDINGS = keymap(*OVERRIDE_KEYS, *SIDE_KEYS)

    def __init__(self) -> None:
        super().__init__()
        self.main = self._table = Table[OverrideView](lambda view: (view.reference, view.time))
        self.side = self._detail = Rows[Line](lambda line: line)

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def draw(self) -> None:
        snapshot = self.snapshot
        self._table.columns = [
            Column("ENTITY", lambda v: [(v.label, "bold")], least=24),
            Column("CHANGE", lambda v: [("added" if v.adds else settings(v.fields), "")], least=12),
            Column("SINCE", partial(_since, snapshot.time)),
            Column("WHO", lambda v: [(v.who, "")], least=10, spare=1),
            Column("WHY", lambda v: [(v.why, "dim")], least=12, spare=2, prose=True),
        ]
        shown = [
            view
            for view in snapshot.overrides
            if matches(self.wanted_text, f"{view.label} {view.who} {view.why}")
        ]
        none = "There are no overrides. An edit in the config browser makes one."
        self._table.show(shown, words.empty("Nothing matches." if snapshot.overrides else none))
        self._table.name_as(f"{count(len(shown), 'override')} of the source")
        view = self._table.current
        self._detail.name_as(view.label if view else "")
        self._detail.show(override_lines(view) if view else [], [])

    def selected(self) -> Selected | None:
        view = self._table.current
        return Selected(view.type, view.reference) if view else None

    def copied(self) -> str:
        return "\n".join(self._table.current.carry_back()[1:]) if self._table.current else ""
