"""A rollout: its stages, each gateway's progress, and the keys that steer it."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal

from textual.app import ComposeResult
from textual.binding import Binding

from engine.config.finding import errors
from engine.errors import KongtuiError
from engine.history.ledger import Event, Intent
from engine.sync.views import Delivery, GatewayView, RolloutView, Snapshot, StageTraffic
from tui import words
from tui.keys import key, keymap
from tui.screens.dialogs import Confirm
from tui.screens.page import FleetPage
from tui.text import Line, Span, Tone, join, matches
from tui.widgets import gateway_cells as cells
from tui.widgets.charts import trend
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table
from tui.widgets.traffic_cells import error_share

if TYPE_CHECKING:
    from engine.sync.engine import Engine

# In the order in which they are listed: trouble first, then what is moving.
_STATES: dict[str, Span] = {
    "rejected": ("✗", "bad"),
    "failed": ("✗", "bad"),
    "sending": ("→", "info"),
    "probing": ("◌", "info"),
    "rolled-back": ("↩", "warn"),
    "skipped": ("○", "warn"),
    "applied": ("✓", "good"),
    "waiting": ("·", "dim"),
    "unchanged": ("=", "dim"),
}
_ORDER = {state: place for place, state in enumerate(_STATES)}
_OPEN = ("waiting", "sending", "probing")
_VERDICTS: dict[str | None, Span] = {
    "passed": ("✓", "good"),
    "inconclusive": ("?", "warn"),
    None: ("◌", "info"),
}
SHOWN_STAGES = 4


def _bar(done: int, total: int, width: int, tone: Tone = "info") -> Line:
    filled = width * done // total if total else width
    return [("━" * filled, tone), ("┄" * (width - filled), "dim")]


def _progress(delivery: Delivery) -> Line:
    if not delivery.total:
        return []
    tally = f" {delivery.done:,}/{delivery.total:,}"
    return [*_bar(delivery.done, delivery.total, 10), (tally, "")]


def _phase(rollout: RolloutView, now: float) -> Line:
    if rollout.phase == "done":
        return words.said(("✓", "good") if rollout.ok else ("✗", "bad"), rollout.summary)
    if rollout.phase == "held":
        return words.said(("‖", "warn"), "Held. Nothing more is sent until you promote or abort.")
    if rollout.phase == "rolling-back":
        return words.said(("↩", "warn"), "Rolling back")
    if rollout.phase == "baking":
        left = words.span_of((rollout.bake_until or now) - now + 1)
        return words.said(("◌", "info"), f"Baking for another {left}")
    return words.said(("◌", "info"), rollout.phase.capitalize())


def _stages(rollout: RolloutView) -> Line:
    troubled = {d.stage for d in rollout.deliveries if _STATES[d.state][1] == "bad"}
    undone = {d.stage for d in rollout.deliveries if d.state == "rolled-back"}
    parts: list[Line] = []
    for index, title in enumerate(rollout.stages):
        running = index == len(rollout.stages) - 1 and rollout.phase in ("sending", "verifying")
        state = "failed" if index in troubled else "rolled-back" if index in undone else "applied"
        parts.append(words.said(_STATES["sending" if running else state], title))
    if len(parts) > SHOWN_STAGES:
        parts[:-SHOWN_STAGES] = [[(f"{len(parts) - SHOWN_STAGES} before", "dim")]]
    if waiting := sum(d.state == "waiting" and d.stage is None for d in rollout.deliveries):
        parts.append([(f"{waiting:,} to come", "dim")])
    return join(parts, "  ›  ")  # noqa: RUF001


def _traffic(rollout: RolloutView) -> list[Line]:
    """A stage that failed is left out, as the summary names it."""
    return [
        words.said(_VERDICTS[s.verdict], f"Traffic, {s.stage}: {_verdict_text(s)}", "")
        for s in rollout.traffic[-SHOWN_STAGES:]
        if s.verdict != "failed"
    ]


def _verdict_text(stage: StageTraffic) -> str:
    return f"inconclusive, {stage.message}" if stage.verdict == "inconclusive" else stage.message


def _seen_from_here(other: Intent, snapshot: Snapshot) -> RolloutView:
    """Another process's rollout, judged by the revision that each gateway runs."""
    deliveries = tuple(
        Delivery(g.name, "applied" if g.revision == other.revision else "waiting", "")
        for g in snapshot.gateways
    )
    return RolloutView("push", other.revision, (), "sending", None, deliveries)


def _by_another(other: Intent) -> list[Line]:
    text = f"{other.who} is rolling out r{other.revision} from another kongtui."
    hint = "  To stop it from here, go back and pause the fleet, or revert."
    return [words.said(("◌", "info"), text), *words.empty(hint)]


def _last_ended(snapshot: Snapshot) -> Event | None:
    """The newest rollout that has ended, in any process."""
    writes = (e for e in snapshot.events if e.action in ("push", "revert", "edit"))
    return next((e for e in writes if e.revision and e.outcome not in ("started", "held")), None)


class RolloutScreen(FleetPage):
    TITLE = "Rollout"
    BINDINGS = keymap(
        key("h", "steer('hold')", "hold", "Start no further stage until promoted.", show=True),
        key(
            "p",
            "steer('promote')",
            "promote",
            "End a hold or a bake, and start the next stage.",
            show=True,
        ),
        key("a", "steer('abort')", "abort", "Stop, and roll back what was changed.", show=True),
        key("enter", "open", "fleet", "Go back to the fleet. The rollout continues."),
    )

    def __init__(self, start: Callable[["Engine"], Awaitable[RolloutView]] | None = None) -> None:
        """With `start`, it shows that rollout. Without, whichever is the newest."""
        super().__init__()
        self._start = start
        self._gateways: dict[str, GatewayView] = {}
        self._result: RolloutView | KongtuiError | None = None
        self._head = Prose(id="rollout-head", classes="pane")
        self._foot = Prose(id="detail", classes="pane")
        self.main = self._table = Table[Delivery](lambda delivery: delivery.name)
        self._table.name_as("Gateways")
        self._table.columns = [
            Column("GATEWAY", lambda d: [(d.name, "")], least=20, keep="end"),
            Column("STAGE", self._stage_of, spare=1, optional=True),
            Column("STATE", lambda d: words.said(_STATES[d.state], d.state)),
            Column("PROFILE", self._live(lambda g: cells.known(g.profile)), spare=4),
            Column("HEALTH", self._live(cells.health), spare=2),
            Column("5XX", self._live(lambda g: error_share([g])), spare=2, optional=True),
            Column("REQ/S", self._live(lambda g: trend([g], "rate")), spare=3),
            Column("WRITES", _progress, optional=True),
            Column(
                "",
                lambda d: [(d.message, "")] if d.message else [],
                least=20,
                prose=True,
                optional=True,
            ),
        ]

    def body(self) -> ComposeResult:
        yield self._head
        yield self._table
        yield self._foot

    def on_mount(self) -> None:
        if self._start:
            # The app's worker, as leaving this screen must not cancel the rollout.
            self.app.run_worker(self._apply(self._start), group="apply")

    async def _apply(self, start: Callable[["Engine"], Awaitable[RolloutView]]) -> None:
        app = self.app
        try:
            self._result = await app.link.ask(start)
            outcome, ok = [self._result.summary], self._result.ok
        except KongtuiError as error:
            self._result, outcome, ok = error, [error.message, error.hint], False
        if self in app.screen_stack:
            self.update()
        else:
            app.tell(*outcome, severity="information" if ok else "error")

    @property
    def _rollout(self) -> RolloutView | None:
        if self._result:
            return self._result if isinstance(self._result, RolloutView) else None
        if other := self._other:
            return _seen_from_here(other, self.snapshot)
        own = self.snapshot.rollout
        if not own or own.phase != "done":
            return own
        if self._start:  # Until ours begins, the snapshot still holds the one before.
            return None
        last = _last_ended(self.snapshot)
        return None if last and (last.action, last.revision) != (own.kind, own.revision) else own

    @property
    def _other(self) -> Intent | None:
        return None if self._start else self.snapshot.other_rollout

    def _without_rollout(self) -> list[Line]:
        if isinstance(self._result, KongtuiError):
            return words.failure(self._result)
        if self._start:
            return words.loading("Starting")
        if last := _last_ended(self.snapshot):
            text = f"No rollout is under way. The last one was by {last.who}:"
            return [*words.empty(text), words.event_line(last)]
        return words.empty("There has been no rollout yet.")

    def _live(self, cell: Callable[[GatewayView], Line]) -> Callable[[Delivery], Line]:
        """How the gateway is now, which is what a bake is for."""
        return lambda d: cell(self._gateways[d.name]) if d.name in self._gateways else []

    def _stage_of(self, delivery: Delivery) -> Line:
        stages = self._rollout.stages if self._rollout else ()
        known = delivery.stage is not None and delivery.stage < len(stages)
        return [(stages[delivery.stage or 0], "dim")] if known else []

    def draw(self) -> None:
        rollout, other = self._rollout, self._other
        self._table.display = rollout is not None
        if rollout is None:
            self._head.name_as("Rollout")
            self._head.show(self._without_rollout())
            self._foot.display = False
            self._table.show(())
            return
        number = f" r{rollout.revision}" if rollout.revision else ""
        title = "Revert to" if rollout.kind == "revert" else rollout.kind.capitalize()
        self._head.name_as(("Rollout of" if other else title) + number)
        states = Counter[str](d.state for d in rollout.deliveries)
        total = len(rollout.deliveries)
        tone: Tone = "info" if rollout.phase != "done" else "good" if rollout.ok else "bad"
        bar = _bar(total - sum(states[s] for s in _OPEN), total, self.size.width // 4, tone)
        tally: list[Line] = [[(f"{states[s]:,} {s}", _STATES[s][1])] for s in _ORDER if s in states]
        lines = (
            _by_another(other) if other else [_phase(rollout, self.snapshot.time), _stages(rollout)]
        )
        lines.append(join([bar, *tally], "  "))
        lines += map(words.finding_line, errors(rollout.findings)[:3])
        probes = [finding for finding in rollout.findings if finding.rule == "probe-failed-before"]
        lines += [*_traffic(rollout), *map(words.finding_line, probes[:2])]
        self._head.show([line for line in lines if line])
        self._gateways = {gateway.name: gateway for gateway in self.snapshot.gateways}
        shown = [d for d in rollout.deliveries if matches(self.wanted_text, f"{d.name} {d.state}")]
        shown.sort(key=lambda d: (_ORDER[d.state], d.stage or 0))
        self._table.show(shown, words.empty("No gateway to list."))
        self._foot.display = any(delivery.message for delivery in shown)
        if chosen := self._table.current:
            self._foot.name_as(chosen.name)
            self._foot.show([[(chosen.message or chosen.state, "")]])

    def why_not(self, action: str) -> str | None:
        rollout = self._rollout
        if not action.startswith("steer"):
            return super().why_not(action)
        if rollout is None or rollout.phase == "done":
            return "No rollout is under way."
        if self._other:
            return "Only the kongtui that started this rollout can steer it."
        if rollout.phase == "rolling-back":
            return "It is being rolled back already."
        if "hold" in action and rollout.phase == "held":
            return "It is held already."
        if "abort" not in action and rollout.kind == "revert":
            return "A revert has no stages."
        return None

    def offers(self, binding: Binding) -> bool:
        rollout = self._rollout
        over = self._result or (rollout.phase == "done" if rollout else not self._start)
        if binding.action.startswith("steer"):
            return not (over or self._other)
        return binding.show or (binding.action == "open" and bool(over))

    def copied(self) -> str:
        chosen = self._table.current
        return f"{chosen.name} {chosen.state} {chosen.message}".strip() if chosen else ""

    def action_open(self) -> None:
        self.app.unwind(2)

    async def action_steer(self, order: Literal["hold", "promote", "abort"]) -> None:
        app = self.app

        async def steer() -> str | None:
            await app.link.call(lambda engine: engine.steer(order))
            return "It will hold when this stage ends." if order == "hold" else None

        if order == "hold":
            app.attempt(steer())
            return
        effect = {
            "promote": "It goes on to the next stage without waiting.",
            "abort": "A push in stages is rolled back. Any other rollout only stops.",
        }
        asked = f"{order.capitalize()} the rollout to {words.fleet_name(self.snapshot.fleet)}?"
        question = Confirm(order.capitalize(), [(asked, "bold")], [(effect[order], "")])
        await app.push_screen(question, lambda yes: app.attempt(steer()) if yes else None)
