"""The state of the gateway under the cursor, and its cause."""

from collections.abc import Sequence

from engine.sync.views import GatewayView, Snapshot
from tui import words
from tui.text import Line, plain, spread, width_of, wrap
from tui.widgets import gateway_cells as cells
from tui.widgets.charts import charts
from tui.widgets.prose import Prose

MOST_LINES = 4
"""A pane with more room than this gives the rest to charts."""


def _findings(gateway: GatewayView, snapshot: Snapshot, most: int) -> list[Line]:
    lines: list[Line] = []
    for finding in snapshot.findings if gateway.errors or gateway.warnings else ():
        if finding.severity != "note" and gateway.name in (finding.gateways or [gateway.name]):
            lines.append(words.finding_line(finding))
            if len(lines) == most:
                break
    return lines


def explain(gateway: GatewayView, snapshot: Snapshot, findings: int = 1) -> list[Line]:
    """The cause of its state, and what to do about it."""
    lines: list[Line] = []
    if gateway.waiting:
        return words.loading("Waiting for its first answer")
    if gateway.problem:
        grave = "bad" in (cells.HEALTH[gateway.health][0][1], cells.SYNC[gateway.sync][0])
        lines.append(words.said(words.LEVELS["error" if grave else "warning"], gateway.problem, ""))
        lines += [[(f"  {gateway.hint}", "dim")]] if gateway.hint else []
    elif gateway.well and not gateway.stale:
        running = f" on r{gateway.revision}" if gateway.revision else ""
        lines.append(words.said(("●", "good"), f"Healthy and in sync{running}", ""))
    if gateway.pause:
        paused = f"Paused {words.pause_text(gateway.pause, snapshot.time)}"
        lines.append(words.said(("‖", "warn"), paused, ""))
    return lines + _findings(gateway, snapshot, findings)


class Selection(Prose):
    def draw(self, gateways: Sequence[GatewayView], snapshot: Snapshot, keys: Line) -> None:
        """All gateways of a group are in the same state, so only the first is described."""
        self.name_as(words.some([gateway.name for gateway in gateways], 2))
        if not gateways:
            self.show([])
            return
        width, height = self.app.size.width - 2, min(self.size.height, MOST_LINES)
        room = width - width_of(keys) - 2
        lines = [part for line in explain(gateways[0], snapshot) for part in wrap(line, room)]
        if len(lines) > height > 0:
            cut: Line = [(" …", "dim")] if plain(lines[height]).startswith(" ") else []
            lines[height - 1 :] = [[*lines[height - 1], *cut]]
        lines = [spread(line, [] if i else keys, width) for i, line in enumerate(lines)]
        if self.size.height > MOST_LINES and len(gateways) == 1:
            lines += [[]] * (MOST_LINES - len(lines))
            lines += charts(gateways[0], snapshot, width, self.size.height - MOST_LINES - 3)
        self.show(lines)
