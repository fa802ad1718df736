"""Interactive rollback: the revisions, each beside its diff against what runs now."""

from collections import Counter
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Container

from engine.history.held import held_summary
from engine.history.ledger import Event, Outcome, Revision
from engine.history.timeline import parent_of, reverts_by_revision
from engine.routing.effects import SEVERE
from engine.sync.words import count, gap_before, story
from tui import words
from tui.keys import key, keymap
from tui.screens.browser import BrowserScreen
from tui.screens.diff import show_comparison
from tui.screens.operations import OperatingPage
from tui.screens.page import SIDE_KEYS
from tui.screens.plan import RevertScreen
from tui.screens.search import Search
from tui.text import Line, Span, Tone, join
from tui.widgets.changes import Changes
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

_OUTCOMES: dict[Outcome, Span] = {
    "valid": ("✓", "good"),
    "rejected": ("✗", "bad"),
    "reverted": ("↩", "warn"),
    "observed": ("○", "info"),
}


def _searchable(r: Revision) -> str:
    commit = f"{r.commit} {r.commit.id} {r.commit.author}" if r.commit else ""
    facts = [f"r{r.number}", r.outcome, r.origin, r.author, r.message, r.worst, commit]
    return " ".join([*facts, *story(r)])


def _summary(revision: Revision) -> Line:
    gap: Line = [("▲ gap, then", "warn")] if revision.gap else []
    worst: Line = [(revision.worst, "bad")] if revision.worst in SEVERE else []
    text = "; ".join(filter(None, [revision.message, *story(revision)])) or revision.origin
    return join([gap, worst, [(text, "dim" if revision.series else "")]], " ")


def _about(revision: Revision, reverts: Sequence[Event]) -> list[Line]:
    facts = f"{revision.origin}, {count(revision.entities, 'entity', 'entities')}"
    lines: list[Line] = [[(f"{facts}, by {revision.by} at {words.clock(revision.time)}", "dim")]]
    lines += [[(f"restored at {words.clock(e.time)} by {e.who}", "warn")] for e in reverts]
    if commit := revision.commit:
        lines.append([("commit ", "dim"), (str(commit), ""), (f" by {commit.author}", "dim")])
    lines += [[(revision.message, "")]] if revision.message else []
    if revision.held:
        held = held_summary(revision.held, revision.held_count)
        lines.append(words.said(words.LEVELS["warning"], f"Held back: {held}"))
    lines += [[(line, "")] for line in story(revision)]
    if revision.worst:
        tone: Tone = "bad" if revision.worst in SEVERE else ""
        lines.append([("worst impact ", "dim"), (revision.worst, tone)])
    if revision.gap:
        lines.append(words.said(words.LEVELS["warning"], f"Gap: {gap_before(revision)}."))
    return lines + (
        [words.said(words.LEVELS["error"], revision.problem)] if revision.problem else []
    )


class HistoryScreen(OperatingPage):
    TITLE = "History"
    BINDINGS = keymap(
        key("enter,r", "open", "revert to this", "Plan a revert to the revision.", show=True),
        key(
            "tab",
            "other_diff",
            "other diff",
            "Diff with what runs now, or with the revision before.",
            show=True,
        ),
        key("b", "browse", "browse", "Look through the revision's config.", show=True),
        *SIDE_KEYS,
    )

    def __init__(self, gateways: tuple[str, ...] = ()) -> None:
        super().__init__()
        self._gateways = gateways
        self._gateways_on: Counter[int | None] = Counter()
        self._against_now = True
        self._compared: object = None
        self._search = Search(self)
        self._summarised: list[int] = []
        self.main = self._table = Table[Revision](lambda revision: revision.number)
        by_object = self.snapshot.fleet.controller is not None
        self._table.columns = [
            Column("REV", lambda r: [(f"r{r.number}", "bold")]),
            Column("OUTCOME", lambda r: words.said(_OUTCOMES[r.outcome], r.outcome)),
            Column("AGE", lambda r: [(words.span_of(self.snapshot.time - r.time), "dim")]),
            Column("NOW", self._use_now),
            Column("ENTITIES", lambda r: [(f"{r.entities:,}", "dim")], spare=1),
            Column("BY", lambda r: [(r.author, "dim")], spare=2),
            Column("ABOUT", _summary, least=48 if by_object else 32, prose=True),
        ]
        self._about = Prose(id="about", classes="pane")
        self.side = self._changes = Changes()

    def body(self) -> ComposeResult:
        with Container(id="split"):
            with Container(id="left"):
                yield self._table
                yield self._about
            yield self._changes

    def _use_now(self, revision: Revision) -> Line:
        running, snapshot = self._gateways_on[revision.number], self.snapshot
        parts: list[Line] = [[(f"● on {running:,}", "good")]] if running else []
        for name, holder in (("wanted", snapshot.wanted), ("last valid", snapshot.last_valid)):
            parts += [[(name, "info")]] if holder and holder.number == revision.number else []
        return join([*parts, [("trial", "warn")] if revision.trial else []], ", ")

    def draw(self) -> None:
        snapshot = self.snapshot
        self._gateways_on = Counter(gateway.revision for gateway in snapshot.gateways)
        self._summarise()
        keeps, reverts = self._search.prepared(), reverts_by_revision(snapshot.events)

        def times(revision: Revision) -> list[float]:
            return [revision.time, *(event.time for event in reverts.get(revision.number, ()))]

        shown = [r for r in snapshot.revisions if keeps(times(r), _searchable(r), r.number)]
        self._table.name_as("History · newest first")
        notice = "No revision matches." if snapshot.revisions else "There are no revisions yet."
        self._table.show(shown, self._search.notice or words.empty(notice))
        revision = self._table.current
        self._about.name_as(f"r{revision.number}" if revision else "")
        self._about.show(_about(revision, reverts.get(revision.number, ())) if revision else [])
        # What runs now is part of the question, so a push from elsewhere asks it again.
        running = {gateway.content for gateway in snapshot.gateways}
        question = revision and revision.number, self._against_now and running
        if question != self._compared:
            self._compared = question
            self._compare(revision)

    def _summarise(self) -> None:
        """A second's worth at a time, newest first. They come back with the next snapshot."""
        missing = [r for r in self.snapshot.revisions if r.digest and not r.summary]
        if missing and [r.number for r in missing] != self._summarised:
            self._summarised, link = [r.number for r in missing], self.app.link
            self.fetch(
                "summaries",
                lambda: link.ask(lambda engine: engine.inspector.changelog.summarised(missing, 1)),
                lambda _: None,
            )

    def _compare(self, revision: Revision | None) -> None:
        self.workers.cancel_group(self, "compare")
        if revision is None or not revision.digest:
            self._changes.name_as("")
            self._changes.say(words.empty("There is no config to compare."))
            return
        number = revision.number
        if self._against_now:
            self._changes.name_as(f"What a revert to r{number} would change")
            show_comparison(self, self._changes, "fleet", str(number))
        elif parent := parent_of(self.snapshot.revisions, revision):
            self._changes.name_as(f"What r{number} changed since r{parent.number}")
            show_comparison(self, self._changes, str(parent.number), str(number))
        else:
            self._changes.name_as(f"What r{number} changed")
            self._changes.say(words.empty("History has no config from before it."))

    def why_not(self, action: str) -> str | None:
        revision = self._table.current
        if action not in ("open", "browse"):
            return None
        if revision is None:
            return "No revision is selected."
        if not revision.digest:
            return f"r{revision.number} could not be read as a config."
        return super().why_not("revert") if action == "open" else None

    def copied(self) -> str:
        return self._changes.text()

    def action_other_diff(self) -> None:
        self._against_now = not self._against_now
        self.update()

    async def action_open(self) -> None:
        if revision := self._table.current:
            await self.app.push_screen(RevertScreen(revision.number, self._gateways))

    async def action_browse(self) -> None:
        if revision := self._table.current:
            await self.app.push_screen(BrowserScreen(str(revision.number)))
