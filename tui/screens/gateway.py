"""One gateway: its details, its charts, and what has happened to it."""

from textual.app import ComposeResult

from engine.sync.views import GatewayView
from tui import words
from tui.keys import key, keymap
from tui.screens.browser import BrowserScreen
from tui.screens.diff import DiffScreen
from tui.screens.operations import OperatingPage, write_keys
from tui.text import Line, Span, fit, join, matches, plain, wrap
from tui.widgets import gateway_cells as cells
from tui.widgets.charts import charts
from tui.widgets.rows import Rows
from tui.widgets.selection import explain

MOST_FINDINGS = 20


def _facts(g: GatewayView, now: float) -> list[tuple[str, Line]]:
    computed: Line = [("computed by kongtui", "dim")] if g.hash_computed else []
    facts: list[tuple[str, Line]] = [
        ("health", cells.health(g, now)),
        ("sync", cells.sync(g)),
        ("version", cells.known(" ".join(filter(None, [g.version, g.edition])))),
        ("dbmode", cells.known(g.dbmode)),
        ("role", cells.known(g.role)),
        ("router", cells.known(g.router_flavor)),
        ("revision", cells.revision(g)),
        ("answered", cells.known(f"{words.span_of(now - g.seen)} ago" if g.seen else None)),
        ("writes", [(f"{g.pushes} by this console" if g.writable else "not written to", "")]),
    ]
    if g.sync_status:
        facts.append(("data plane", [(g.sync_status, "")]))
    if pod := g.pod:
        facts += [
            ("node", cells.known(pod.node)),
            ("restarts", [(str(pod.restarts), "warn" if pod.restarts else "")]),
            ("age", [(words.span_of(now - pod.created), "")]),
            ("image", cells.known(pod.image)),
        ]
    return [*facts, ("hash", join([cells.known(g.config_hash), computed], "  "))]


def _grid(facts: list[tuple[str, Line]], width: int) -> list[Line]:
    """Facts side by side. A long one takes the room of two."""
    cell, lines = 36, list[list[Span]]([[]])
    for name, value in facts:
        line = [*fit([(name, "dim")], 11), *value]
        size = min(width, cell * (len(plain(line)) // cell + 1))
        if len(plain(lines[-1])) + size > width:
            lines.append([])
        lines[-1] += fit(line, size)
    return list(lines)


class GatewayScreen(OperatingPage):
    TITLE = "Gateway"
    BINDINGS = keymap(
        *write_keys("this gateway"),
        key("d", "diff", "diff", "Compare it with its peers or the source.", show=True),
        key("b", "browse", "browse", "Look through its config.", show=True),
    )

    def __init__(self, name: str) -> None:
        super().__init__()
        self._gateway = name
        self.main = self._list = Rows[Line](lambda line: line)

    def body(self) -> ComposeResult:
        yield self._list

    def targets(self) -> tuple[str, ...]:
        return (self._gateway,)

    def draw(self) -> None:
        snapshot, width = self.snapshot, self.size.width - 4
        self._list.name_as(self._gateway)
        gateway = next((g for g in snapshot.gateways if g.name == self._gateway), None)
        if gateway is None:
            self._list.show((), words.empty("This gateway has left the fleet."))
            return
        events = [event for event in snapshot.events if self._gateway in event.gateways]
        height = max(1, (self.size.height - 16) // 5)
        lines: list[Line] = [
            *(p for line in explain(gateway, snapshot, MOST_FINDINGS) for p in wrap(line, width)),
            [],
            *_grid(_facts(gateway, snapshot.time), width),
            [],
            *charts(gateway, snapshot, width, height),
            [],
            *map(words.event_line, events),
        ]
        shown = [line for line in lines if matches(self.wanted_text, plain(line))]
        self._list.show(shown, words.empty("No line matches the filter."))

    def copied(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self._list.items)

    async def action_diff(self) -> None:
        await self.app.push_screen(DiffScreen(self._gateway))

    async def action_browse(self) -> None:
        await self.app.push_screen(BrowserScreen(self._gateway))
