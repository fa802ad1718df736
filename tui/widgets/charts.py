"""Small charts in block characters. They start at zero, so that noise looks like noise."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from itertools import zip_longest
from operator import attrgetter
from typing import Literal

from engine.sync.figures import per_second
from engine.sync.views import GatewayView, Snapshot, TrafficView
from tui import words
from tui.text import Line, Span, Tone, fit

_BLOCKS = " ▁▂▃▄▅▆▇█"
_WRITES = ("push", "revert", "refill", "edit")
_MEASURES = {"requests/s": "rate", "connections": "connections", "memory MiB": "memory"}
_LEAST_SCALE = 10
LABEL = 13
SPARK = 10
_Row = tuple[str, Sequence[float], Tone]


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
    columns = zip_longest(*map(reversed, live))  # From the newest sample back.
    totals = [sum(map(attrgetter(field), filter(None, column))) for column in columns][::-1]
    return [(_bars(totals)[0].rjust(SPARK), "info"), (f" {words.amount(totals[-1]):>4}", "")]


def charts(gateway: GatewayView, snapshot: Snapshot, width: int, height: int) -> list[Line]:
    """Its traffic, `height` lines high, then its connections and memory, with pushes marked."""
    samples = gateway.samples
    if not samples:
        return words.empty("No readings of its traffic yet.")
    times = [sample.time for sample in samples]
    rows: list[_Row] = [
        (name, [getattr(sample, field) for sample in samples], "info")
        for name, field in _MEASURES.items()
    ]
    return _over_time(times, rows, _pushes(snapshot, [gateway.name]), width, height)


def traffic_charts(view: TrafficView, snapshot: Snapshot, width: int, height: int) -> list[Line]:
    if not view.history:
        return []
    times, rates, errors = zip(*view.history, strict=True)
    rows: list[_Row] = [("requests/s", rates, "info"), ("5xx/s", errors, "bad")]
    return _over_time(times, rows, _pushes(snapshot, view.measured), width, height)


def _pushes(snapshot: Snapshot, gateways: Collection[str]) -> list[tuple[float, str]]:
    """Oldest first. A rollout is marked where it began, and again if it was rolled back."""
    names, marks, begun = set(gateways), [], None
    for event in reversed(snapshot.events):
        if event.action not in _WRITES or names.isdisjoint(event.gateways):
            continue
        write = event.action, event.revision
        if event.outcome == "started" or (event.outcome == "done" and write != begun):
            marks.append((event.time, f"▲r{event.revision}"))
        elif event.outcome == "rejected":
            marks.append((event.time, f"↩r{event.revision}"))
        begun = write if event.outcome == "started" else None
    return marks


def _over_time(
    times: Sequence[float],
    rows: Sequence[_Row],
    pushes: Sequence[tuple[float, str]],
    width: int,
    height: int,
) -> list[Line]:
    """The first row is `height` lines high."""
    room = max(1, width - LABEL - 18)
    step = max(1, room // 60)
    shown = room // step
    times, marks = times[-shown:], ""
    for moment, mark in pushes:
        if moment >= times[0]:
            column = step * min(bisect_left(times, moment), len(times) - 1)
            # A rollback comes so soon after its push that the two marks would overlap.
            marks = marks.ljust(column)[: None if mark[0] == "↩" else column] + mark
    lines: list[Line] = []
    for name, values, tone in rows:
        values = values[-shown:]
        *upper, base = _bars([v for v in values for _ in range(step)], height if not lines else 1)
        lines += [[(" " * LABEL, ""), (row, tone)] for row in upper]
        amount = words.amount if max(values) >= _LEAST_SCALE or tone == "info" else per_second
        latest: Span = (f" {amount(values[-1])}", "bold")
        peak: Span = (f"  max {amount(max(values))}", "dim")
        bars: Span = (base, tone if any(values) else "dim")
        lines.append([*fit([(name, "dim")], LABEL), bars, latest, peak])
    since: Span = (f" since {words.clock(times[0])}", "dim")
    marked: Span = (marks.ljust(step * len(times)), "key")
    return [*lines, [*fit([("pushes", "dim")], LABEL), marked, since]]
