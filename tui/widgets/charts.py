"""Small charts in block characters. They start at zero, so that noise looks like noise."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from engine.sync.views import GatewayView, Snapshot
from tui import words
from tui.text import Line, Span, fit

_BLOCKS = " ▁▂▃▄▅▆▇█"
_WRITES = ("push", "revert", "refill")
_MEASURES = {"requests/s": "rate", "connections": "connections", "memory MiB": "memory"}
_LEAST_SCALE = 10
LABEL = 13
SPARK = 10


def _bars(values: Sequence[float], height: int = 1) -> list[str]:
    """A column for each value, top line first."""
    top = max([*values, _LEAST_SCALE])
    if min(values, default=0) == top:
        top *= 2  # A steady value is not drawn as if it were at a limit.
    # The top eighth stays free, so that charts on neighbouring lines do not run together.
    levels = [max(1, round(value / top * (height * 8 - 1))) for value in values]
    return [
        "".join(_BLOCKS[max(0, min(8, level - 8 * row))] for level in levels)
        for row in reversed(range(height))
    ]


def trend(gateways: Sequence[GatewayView], field: Literal["rate", "connections", "memory"]) -> Line:
    """A sparkline and the latest value, summed over the gateways whose readings are fresh."""
    live = [g.samples[-SPARK:] for g in gateways if g.samples and not g.stale]
    if not live:
        return []
    totals = [0.0] * max(map(len, live))
    for samples in live:
        for index, sample in enumerate(samples, -len(samples)):
            totals[index] += getattr(sample, field)
    return [(_bars(totals)[0].rjust(SPARK), "info"), (f" {words.amount(totals[-1]):>4}", "")]


def charts(gateway: GatewayView, snapshot: Snapshot, width: int, height: int) -> list[Line]:
    """Its traffic, `height` lines high, then its connections and memory, with pushes marked."""
    samples = gateway.samples
    if not samples:
        return words.empty("No readings of its traffic yet.")
    room = max(1, width - LABEL - 18)
    step = max(1, room // 60)
    samples = samples[-(room // step) :]
    times, marks = [sample.time for sample in samples], ""
    for event in reversed(snapshot.events):
        wrote = event.action in _WRITES and event.outcome == "done"
        if wrote and event.time >= times[0] and gateway.name in event.gateways:
            column = step * min(bisect_left(times, event.time), len(times) - 1)
            marks = marks.ljust(column)[:column] + f"▲r{event.revision}"
    lines: list[Line] = []
    for name, field in _MEASURES.items():
        values = [getattr(sample, field) for sample in samples]
        *upper, base = _bars([v for v in values for _ in range(step)], height if not lines else 1)
        lines += [[(" " * LABEL, ""), (row, "info")] for row in upper]
        latest: Span = (f" {words.amount(values[-1])}", "bold")
        peak: Span = (f"  max {words.amount(max(values))}", "dim")
        lines.append([*fit([(name, "dim")], LABEL), (base, "info"), latest, peak])
    since: Span = (f" since {words.clock(times[0])}", "dim")
    marked: Span = (marks.ljust(step * len(times)), "key")
    return [*lines, [*fit([("pushes", "dim")], LABEL), marked, since]]
