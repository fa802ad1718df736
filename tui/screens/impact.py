"""Every effect of a change, each with the way of its example request before and after."""

from textual.app import ComposeResult

from engine.routing import journey, summary
from engine.routing.effects import Effect, Impact
from tui import journeys, words
from tui.keys import key, keymap
from tui.screens.page import SIDE_KEYS, FleetPage
from tui.text import Line, matches, plain, wrap
from tui.widgets.changes import SIDEWAYS_KEYS
from tui.widgets.rows import Rows

IMPACT_KEY = key("enter", "impact", "explain", "List every effect on requests, and explain each.")


async def show_impact(page: FleetPage, impact: Impact) -> None:
    if impact.effects:
        await page.app.push_screen(ImpactScreen(impact))
    else:
        page.app.tell("There is no effect on requests to explain.")


class ImpactScreen(FleetPage):
    TITLE = "Impact"
    BINDINGS = keymap(*SIDE_KEYS, *SIDEWAYS_KEYS)

    def __init__(self, impact: Impact) -> None:
        super().__init__()
        self._impact = impact
        self._filtered_by: str | None = None
        self.main = self._effects = Rows[Effect](self._line, id)
        self.side = self._ways = Rows[Line](lambda line: line)

    def body(self) -> ComposeResult:
        yield self._effects
        yield self._ways

    def _line(self, effect: Effect) -> Line:
        width = self.size.width
        return journeys.row_line(summary.row(self._impact, effect), (width // 3, width // 7))

    def draw(self) -> None:
        effects, query = self._impact.effects, self.wanted_text
        if query != self._filtered_by:
            self._filtered_by = query
            kept = [e for e in effects if not query or matches(query, plain(self._line(e)))]
            self._effects.show(kept, words.empty("No effect matches the filter."))
        self._effects.styles.max_height = len(effects) + 1
        self._effects.name_as(f"Impact on requests: {summary.tally(self._impact)}")
        effect = self._effects.current
        self._ways.name_as("The example, before and after")
        self._ways.show(self._details(effect) if effect else [])

    def _details(self, effect: Effect) -> list[Line]:
        hide, width = effect.hiding(self._impact.hide), self.size.width - 4
        where = f"  on {words.some(effect.gateways)}" if effect.gateways else ""
        lines = wrap([(hide(str(effect.request)), "bold"), (where, "dim")], width)
        if len(effect.consumers) > 1:
            lines += wrap([(f"The same for {hide(words.some(effect.consumers, 8))}", "dim")], width)
        for title, answer in (("Before", effect.before), ("After", effect.after)):
            stops = journey.stops(effect.request, answer)
            placed = ((stop, _place(stop) if title == "After" else "") for stop in stops)
            lines += [[], [(title, "bold")], *journeys.stop_lines(placed, hide, width)]
        return lines

    def copied(self) -> str:
        return "\n".join(map(plain, self._ways.items))


def _place(stop: journey.Stop) -> str:
    origin = stop.entity.origin if stop.entity else None
    return f"{origin.file}:{origin.line_of(None)}" if origin else ""
