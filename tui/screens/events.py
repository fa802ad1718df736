"""The event log: every write and pause, with who, when and why."""

from textual.app import ComposeResult

from engine.history.ledger import Event
from tui import words
from tui.keys import keymap
from tui.screens.page import FleetPage
from tui.screens.search import Search
from tui.text import Line, join, plain
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table


def _in_full(event: Event) -> list[Line]:
    facts = {"why": event.why, "by": event.who, "on": words.some(event.gateways, 8)}
    known: list[Line] = [[(f"{n} ", "dim"), (text, "")] for n, text in facts.items() if text]
    return [[(event.text, "")], join(known)]


def _searchable(event: Event) -> str:
    return " ".join(
        [event.who, event.action, event.outcome, event.text, event.why, *event.gateways]
    )


class EventsScreen(FleetPage):
    TITLE = "Events"
    BINDINGS = keymap()

    def __init__(self) -> None:
        super().__init__()
        self.main = self._table = Table[Event](lambda event: (event.time, event.text))
        self._table.columns = [
            Column("TIME", lambda e: [(words.clock(e.time), "dim")]),
            Column("ACTION", lambda e: [(e.action, "")]),
            Column("OUTCOME", lambda e: words.said(words.outcome_sign(e), e.outcome)),
            Column("WHO", lambda e: [(e.who, "dim")], spare=1),
            Column("WHAT", lambda e: [(e.text, "")], least=44, prose=True),
        ]
        self._search = Search(self)
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def draw(self) -> None:
        query = self.wanted_text
        keeps = self._search.prepared()
        events = [e for e in self.snapshot.events if keeps([e.time], _searchable(e), e.revision)]
        self._table.name_as("Events · newest first")
        notice = words.empty("No events match." if query else "No events yet.")
        self._table.show(events, self._search.notice or notice)
        self._detail.show(_in_full(self._table.current) if self._table.current else [])

    def copied(self) -> str:
        return plain(words.event_line(self._table.current)) if self._table.current else ""
