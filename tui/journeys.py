"""A request's way through Kong, and the impact of a change, as lines of text."""

from collections.abc import Iterable, Iterator

from engine.routing import summary
from engine.routing.effects import SEVERE, Impact
from engine.routing.journey import Stop
from engine.routing.request import Hide
from tui import words
from tui.text import Line, Tone, fit, spread, width_of, wrap

_LABEL = 13
_MOST_ROWS = 8
_TONES: dict[str, Tone] = {"backend": "good", "answer": "warn", "route": "bold", "near miss": "dim"}


def stop_lines(stops: Iterable[tuple[Stop, object]], hide: Hide, width: int) -> Iterator[Line]:
    """Each stop is given with the place where its entity is defined."""
    rows = [(stop.label, hide(stop.name), hide(stop.detail), hide(str(at))) for stop, at in stops]
    names = [len(name) for label, name, detail, _ in rows if detail and label != "backend"]
    column = min(28, max(names, default=0))
    for label, name, detail, place in rows:
        doubt = label == "not certain"
        line: Line = [
            (f"  {label:<{_LABEL - 2}}  ", "warn" if doubt else "dim"),
            (f"{name:<{column}}  " if name and detail else name, _TONES.get(label, "")),
            (detail, "warn" if doubt else "dim" if label == "near miss" else ""),
        ]
        if place and width_of(line) + len(place) + 2 <= width:
            yield spread(
                line, [(place, "info")], min(width, max(100, width_of(line) + len(place) + 2))
            )
        else:
            yield from wrap([*line, (f"  {place}" if place else "", "info")], width, _LABEL + 2)


def kind_tone(kind: str) -> Tone:
    return "bad" if kind in SEVERE else "good" if kind == "added" else "warn"


def row_line(row: summary.Row, columns: tuple[int, int], where: str = "") -> Line:
    severe = row.kind in SEVERE
    return [
        (f"{row.label:<12}", "bad-badge" if row.kind == "exposed" else kind_tone(row.kind)),
        ("  ", ""),
        *fit([(row.request, "bold" if severe else "")], max(columns[0], len(row.request))),
        (f"  {row.before:<{columns[1]}}", ""),
        ("  →  ", "dim"),
        (row.after, kind_tone(row.kind) if severe else ""),
        ("  " + ", ".join(filter(None, (row.note, where))), "dim"),
    ]


def exposure_line(row: summary.Row) -> Line:
    note = f" ({row.note})" if row.note else ""
    text = f"{row.request} got {row.before}, and will reach {row.after}{note}"
    return words.said(words.LEVELS["error"], text)


def impact_lines(impact: Impact, width: int, *, with_key: bool) -> list[Line]:
    """For the top of a plan or a diff. A row that is too long goes on in the next line."""
    rows, left_out = summary.rows(impact, _MOST_ROWS)
    title = summary.tally(impact) or ("none" if impact.complete else "not known")
    more: Line = [("  enter", "key"), (" explain", "")] if rows and with_key else []
    lines: list[Line] = [[("Impact on requests: ", "bold"), (title, ""), *more]]
    requests = max((len(row.request) for row in rows if len(row.request) <= width // 3), default=0)
    befores = max((len(row.before) for row in rows if len(row.before) <= width // 5), default=0)
    alike = len({effect.gateways for effect in impact.effects}) < 2
    for row in rows:
        where = "" if alike else f"on {words.some(row.effect.gateways, 2)}"
        lines += wrap(row_line(row, (requests, befores), where), width, 14)
    lines += words.empty(f"  and {left_out:,} more") if left_out else []
    for gap in impact.gaps[:3]:
        lines += wrap(
            words.said(words.LEVELS["warning"], f"Not complete. {impact.hide(gap)}."), width
        )
    return lines
