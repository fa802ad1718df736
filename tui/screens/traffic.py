"""Real requests, route by route: how many, how many fail, who answers, and how fast."""

from collections.abc import Callable, Mapping

from textual.app import ComposeResult
from textual.binding import Binding

from engine.config.edit import EnableMetrics
from engine.errors import KongtuiError
from engine.sync.figures import latency, per_second, share, unrouted
from engine.sync.views import RouteTraffic, TrafficView
from engine.sync.words import count
from tui import words
from tui.keys import key, keymap
from tui.screens.edit import EditScreen
from tui.screens.explain import ExplainScreen
from tui.screens.page import FleetPage
from tui.text import Line, Span, Tone, join, matches, wrap
from tui.widgets import gateway_cells as cells
from tui.widgets.charts import traffic_charts
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table, TitleClicked
from tui.widgets.traffic_cells import failures

_SORTS: dict[str, Callable[[RouteTraffic], float]] = {
    "REQ/S": lambda route: route.rate,
    "5XX": lambda route: route.rate_of(500),
    "4XX": lambda route: route.rate_of(400),
    "MEAN": lambda route: route.mean_ms or 0,
}
_MOST_REASONS = 2


def _tone(status: int) -> Tone:
    return "bad" if status >= 500 else "warn" if status >= 400 else ""


def _statuses(rates: Mapping[int, float], of: float) -> Line:
    most = sorted((code for code in rates if rates[code] > 1e-9), key=lambda code: -rates[code])
    return join(([(str(c), _tone(c)), (f" {share(rates[c], of)}", "dim")] for c in most), "  ")


def _by_kong(route: RouteTraffic) -> Line:
    return [("?", "dim")] if route.by_kong is None else _statuses(route.by_kong, route.rate)


def _detail(route: RouteTraffic) -> list[Line]:
    own, untold = route.by_kong or {}, route.untold
    backend = {c: rate - own.get(c, 0) - untold.get(c, 0) for c, rate in route.statuses.items()}
    lines: list[Line] = [
        [(f"{who:<14}", "dim"), *(_statuses(rates, route.rate) or [("none", "dim")])]
        for who, rates in (("from backend", backend), ("from Kong", own))
        if route.by_kong is not None
    ]
    if untold:
        note: Span = ("  Kong 2.8 does not say who answered", "dim")
        lines.append([(f"{'from either':<14}", "dim"), *_statuses(untold, route.rate), note])
    return lines


def _notes(view: TrafficView) -> list[Line]:
    lines: list[Line] = [
        words.said(("?", "warn"), f"Not measured: {words.some(names)}. {why}", "")
        for why, names in list(view.reasons.items())[:_MOST_REASONS]
    ]
    if view.partial:
        lines.append(words.said(("?", "warn"), view.partial, ""))
    if view.metrics_off:
        lines.append([("  m", "key"), (" shows the edit that turns the metrics on", "")])
    return lines


class TrafficScreen(FleetPage):
    TITLE = "Traffic"
    BINDINGS = keymap(
        key("enter", "open", "explain", "Explain a request for this route.", show=True),
        key(
            "v",
            "scope",
            "one gateway or all",
            "Show the selected gateway, or the fleet.",
            show=True,
        ),
        key("n", "step(1)", "next gateway", "Show the next gateway.", show=True),
        key("N", "step(-1)", "previous gateway", "Show the previous gateway."),
        key("o", "sort", "sort", "Sort by rate, 5xx, 4xx or latency.", show=True),
        key("m", "metrics", "turn metrics on", "Plan the edit that turns Kong's metrics on."),
    )

    def __init__(self, gateway: str | None = None) -> None:
        """It opens on the fleet. `gateway` is the one that `v` shows."""
        super().__init__()
        self._gateway, self._alone = gateway, False
        self._view: TrafficView | KongtuiError | None = None
        self._asked_at = 0.0
        self._listed: tuple[object, ...] = ()
        self._head = Prose(id="traffic-head", classes="pane")
        self._foot = Prose(classes="pane")
        self._foot.styles.height = 4
        self.main = self._table = Table[RouteTraffic](lambda route: route.route)
        self._table.sorted_by = "REQ/S", True
        self._table.columns = [
            Column("ROUTE", lambda r: [(r.route, "")], least=14),
            Column("SERVICE", lambda r: cells.known(r.service, "dim"), least=10, spare=3),
            Column("REQ/S", lambda r: [(f"{per_second(r.rate):>6}", "")]),
            Column("4XX", lambda r: failures(r.rate_of(400), r.rate, "warn")),
            Column("5XX", lambda r: failures(r.rate_of(500), r.rate, "bad")),
            Column("MEAN", lambda r: cells.known(latency(r)[0]), spare=1),
            Column("95%", lambda r: cells.known(latency(r)[1]), spare=2),
            Column("ANSWERED BY KONG", _by_kong, least=16, prose=True),
        ]

    def body(self) -> ComposeResult:
        yield self._head
        yield self._table
        yield self._foot

    def _ask(self) -> None:
        name, self._asked_at = self._gateway if self._alone else None, self.snapshot.time

        def keep(view: TrafficView | KongtuiError) -> None:
            self._view, self._asked_at = view, self.snapshot.time

        self.fetch("traffic", lambda: self.app.link.ask(lambda e: e.traffic.watch(name)), keep)

    def draw(self) -> None:
        busy = any(w.group == "traffic" and not w.is_finished for w in self.workers)
        if self._asked_at != self.snapshot.time and not busy:
            self._ask()
        view = self._view
        if not isinstance(view, TrafficView):
            self._head.name_as("Traffic")
            self._head.show(words.failure(view) if view else words.loading("Reading the counters"))
            self._table.show(())
            self._foot.display, self._listed = False, ()
            return
        self._draw_head(view)
        order = self._table.sorted_by
        if self._listed != (listed := (id(view), order, self.wanted_text)):
            self._listed = listed
            found = [r for r in view.routes if matches(self.wanted_text, f"{r.route} {r.service}")]
            found.sort(key=_SORTS[order[0] if order else "REQ/S"], reverse=True)
            self._table.name_as(
                f"Routes with requests: {len(view.routes):,}" if view.measured else "Routes"
            )
            notice = (
                "No route matches the filter." if view.routes else "No request matched a route."
            )
            self._table.show(
                found, words.empty(notice if view.measured else "Traffic is not known.")
            )
        route = self._table.current
        self._foot.display = route is not None
        if route:
            self._foot.name_as(route.route)
            self._foot.show(_detail(route))

    def _draw_head(self, view: TrafficView) -> None:
        width, everyone = self.size.width - 2, len(view.measured) + len(view.unmeasured)
        part = f"{len(view.measured):,} of " * bool(view.unmeasured) + count(everyone, "gateway")
        period = f" · last {view.seconds:.0f} s" if view.measured else ""
        self._head.name_as(f"Traffic · {view.name if self._alone else part}{period}")
        lines = traffic_charts(view, self.snapshot, width, 1 if self.size.height < 32 else 3)
        if view.measured:
            label: Line = [(f"{'no route':<13}", "dim")]
            if view.unrouted is None:
                lines.append([*label, ("not known, as not every route is counted", "dim")])
            else:
                lines.append([*label, (unrouted(view), ""), ("  an estimate", "dim")])
        self._head.show([*lines, *(part for line in _notes(view) for part in wrap(line, width))])

    def why_not(self, action: str) -> str | None:
        if action == "open" and not self._table.current:
            return "No route is selected."
        if action.startswith(("scope", "step")) and not self._names():
            return "No gateway serves traffic."
        if action == "metrics":
            if not (isinstance(self._view, TrafficView) and self._view.metrics_off):
                return "The Prometheus plugin needs no change."
            return self.snapshot.write_refusal
        return None

    def offers(self, binding: Binding) -> bool:
        return not self.why_not("metrics") if binding.action == "metrics" else binding.show

    def copied(self) -> str:
        return self._table.current.route if self._table.current else ""

    def _names(self) -> list[str]:
        return sorted(g.name for g in self.snapshot.gateways if g.role != "control_plane")

    def _show(self, gateway: str | None, *, alone: bool) -> None:
        self._gateway, self._alone, self._view = gateway, alone, None
        self._ask()
        self.update()

    async def action_open(self) -> None:
        if route := self._table.current:
            await self.app.push_screen(ExplainScreen(route=route.route))

    async def action_metrics(self) -> None:
        await self.app.push_screen(EditScreen(EnableMetrics()))

    def action_scope(self) -> None:
        names = self._names()
        self._show(self._gateway if self._gateway in names else names[0], alone=not self._alone)

    def action_step(self, step: int) -> None:
        names = self._names()
        at = names.index(self._gateway) if self._gateway in names else 0
        self._show(names[(at + step * self._alone) % len(names)], alone=True)

    def action_sort(self) -> None:
        titles = [*_SORTS, "REQ/S"]
        now = self._table.sorted_by
        self._sort_by(titles[titles.index(now[0]) + 1] if now else "REQ/S")

    def on_title_clicked(self, event: TitleClicked) -> None:
        if event.title in _SORTS:
            self._sort_by(event.title)

    def _sort_by(self, title: str) -> None:
        self._table.sorted_by = title, True
        self._table.rewind()
        self.update()
