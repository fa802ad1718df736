"""Every fleet at once, worst first."""

import asyncio
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from engine.options import Options
from engine.sync.fleet_row import COLUMNS, FleetRow, Level
from engine.sync.words import count
from tui import words
from tui.keys import key, keymap
from tui.loop_thread import LoopThread
from tui.screens.page import Page
from tui.text import Line, Span, matches
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

if TYPE_CHECKING:
    from engine.sync.overview import Overview

REFRESH_SECONDS = 0.5
_STATES: dict[Level, tuple[Span, str]] = {
    "error": (words.LEVELS["error"], "error"),
    "warning": (words.LEVELS["warning"], "warning"),
    "waiting": (("◌", "info"), "reading"),
    "well": (("✓", "good"), "ok"),
}
_SPARE = {"GATEWAYS": 2, "VERSIONS": 1}


def _cell(title: str, row: FleetRow) -> Line:
    text = row.cells[title]
    some, _, every = text.partition("/")
    odd = text != "no" if title == "PAUSED" else every and some != every
    return [(text, "warn" if odd and row.level != "waiting" else "")] if text else []


def _about(row: FleetRow) -> list[Line]:
    if row.error:
        return words.failure(row.error)
    alerts = row.snapshot.alerts[:3] if row.snapshot else ()
    lines: list[Line] = [words.said(words.LEVELS[alert.level], alert.text, "") for alert in alerts]
    if row.snapshot:  # A narrow screen has no room for these columns.
        facts = [count(len(row.snapshot.gateways), "gateway"), row.cells["VERSIONS"]]
        lines.append([(" on Kong ".join(filter(None, facts)), "dim")])
    if revision := row.revision:
        facts = [f"r{revision.number}", words.clock(revision.time), str(revision.commit or "")]
        lines.append([("  ".join(filter(None, [*facts, revision.summary])), "dim")])
    return lines


class OverviewScreen(Page):
    TITLE = "All fleets"
    BINDINGS = keymap(key("enter", "open", "open", "Open the fleet.", show=True))

    def __init__(self) -> None:
        super().__init__()
        self._rows = [FleetRow(known) for known in self.app.options.known]
        self.main = self._table = Table[FleetRow](lambda row: row.name)
        self._table.columns = [
            Column("FLEET", lambda row: [(row.name, "bold")], least=20, keep="end"),
            Column("STATE", lambda row: words.said(*_STATES[row.level])),
            *(
                Column(t, partial(_cell, t), spare=_SPARE.get(t, 0), optional=t == "COMMIT")
                for t in COLUMNS
            ),
            Column("PROBLEM", lambda row: [(row.problem, "")], least=12, prose=True),
        ]
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    def _options(self) -> Options:
        """The context of the open fleet is looked at too, unless the settings name that fleet."""
        options, fleet = self.app.options, self.app.snapshot and self.app.snapshot.fleet
        if not fleet or any(known.name == fleet.label for known in options.known):
            return options
        contexts = ",".join(filter(None, (options.cluster.context, fleet.context)))
        return replace(options, cluster=replace(options.cluster, context=contexts or None))

    async def _follow(self) -> None:
        """On a thread of its own, so that many fleets do not slow the one that is open."""
        thread = LoopThread("overview")
        try:
            overview = await thread.run(_load(self._options()))
            watching = thread.submit(overview.watch())
            while not watching.done():
                self._rows = await thread.run(_rows_of(overview))
                self.update()
                await asyncio.sleep(REFRESH_SECONDS)
            watching.result()
        finally:
            await asyncio.to_thread(thread.stop)

    def draw(self) -> None:
        query = self.wanted_text
        shown = [r for r in self._rows if not query or matches(query, _searchable(r))]
        counts = Counter(_STATES[row.level][1] for row in self._rows)
        tally = ", ".join(f"{number} {state}" for state, number in counts.items())
        self._table.name_as(f"All fleets · {tally or 'looking'} · worst first")
        notice = words.empty("No fleet matches.") if self._rows else words.loading("Looking")
        self._table.show(shown, notice)
        row = self._table.current
        self._detail.name_as(row.name if row else "")
        self._detail.show(_about(row) if row else [])

    def why_not(self, action: str) -> str | None:
        if action == "open" and not self._table.current:
            return "No fleet is selected."
        if action == "open" and self.app.rolling_out:
            return "A rollout is under way."
        return super().why_not(action)

    def copied(self) -> str:
        return _searchable(self._table.current) if self._table.current else ""

    def action_open(self) -> None:
        if row := self._table.current:
            self.app.leave_for(row.place)


async def _load(options: Options) -> "Overview":
    from engine.sync.overview import Overview  # Slow, and the first frame must not wait for it.

    return Overview(options)


async def _rows_of(overview: "Overview") -> list[FleetRow]:
    return overview.rows()


def _searchable(row: FleetRow) -> str:
    return " ".join([row.name, _STATES[row.level][1], *row.cells.values(), row.problem])
