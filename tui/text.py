"""Text on its way to the terminal.

Screens describe what they show as lines of (text, tone) pairs. Such text is never parsed as
markup, and all of it passes through `printable` when it is drawn.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

from rich.cells import cell_len, chop_cells, set_cell_size
from textual.content import Content

from engine.text import printable

Tone = Literal[
    "", "dim", "bold", "good", "warn", "bad", "info", "key",
    "badge", "good-badge", "warn-badge", "bad-badge", "info-badge",
]  # fmt: skip
Span = tuple[str, Tone]
Line = Sequence[Span]

STYLES: dict[Tone, str] = {
    "": "",
    "dim": "$foreground-muted",
    "bold": "bold",
    "good": "$text-success",
    "warn": "$text-warning",
    "bad": "$text-error",
    "info": "$text-primary",
    "key": "bold $text-accent",
    "badge": "bold reverse $foreground",
    "good-badge": "bold reverse $text-success",
    "warn-badge": "bold reverse $text-warning",
    "bad-badge": "bold reverse $text-error",
    "info-badge": "bold reverse $text-primary",
}
LONGEST = 4000
"""No more of one span is drawn, so that a huge value costs no more than a long one."""


def content(*lines: Line) -> Content:
    """For Textual's own widgets, which would take a `str` as markup."""
    return Content("\n").join(
        Content.assemble(*((printable(text[:LONGEST]), STYLES[tone]) for text, tone in line))
        for line in lines
    )


def plain(line: Line) -> str:
    return "".join(text for text, _ in line)


@lru_cache(4096)
def _cells(text: str) -> int:
    return cell_len(printable(text))


def width_of(line: Line) -> int:
    return sum([_cells(text[:LONGEST]) for text, _ in line])


def fit(line: Line, width: int, keep: Literal["start", "end"] = "start") -> list[Span]:
    """Pad or shorten a line to exactly `width` cells."""
    room = width - width_of(line)
    if room >= 0:
        return [*line, (" " * room, "")]
    if width <= 0:
        return []
    step = 1 if keep == "start" else -1
    kept: list[Span] = []
    room = width - 1
    for text, tone in line[::step]:
        shown = printable(text[:LONGEST])
        if cell_len(shown) > room:
            kept.append(((set_cell_size(shown[::step], room) + "…")[::step], tone))
            break
        kept.append((shown, tone))
        room -= cell_len(shown)
    return kept[::step]


def wrap(line: Line, width: int, indent: int = 2) -> list[Line]:
    """Break a line between words. The lines after the first are indented."""
    lines: list[list[Span]] = [[]]
    room = max(1, width - indent)
    used = -indent
    for text, tone in line:
        for word in re.findall(r" *[^ ]+| +", printable(text[:LONGEST])):
            for piece in chop_cells(word, room):
                if used + cell_len(piece) > room:
                    lines.append([(" " * indent, "")])
                    piece, used = piece.lstrip(), 0
                lines[-1].append((piece, tone))
                used += cell_len(piece)
    return list(lines)


def spread(left: Line, right: Line, width: int) -> list[Span]:
    """One line with `right` at its right edge. `left` is shortened to fit."""
    if not right:
        return fit(left, width)
    return [*fit(left, width - width_of(right) - 2), ("  ", ""), *right]


def join(parts: Iterable[Line], gap: str = "   ") -> list[Span]:
    """The parts that are not empty, with a gap between them."""
    line: list[Span] = []
    for part in filter(None, parts):
        line += [(gap, "dim"), *part] if line else part
    return line


def matches(query: str, text: str) -> bool:
    """Every word must be in the text. A word that starts with `!` must not be."""
    text = text.lower()
    return all(
        word[1:] not in text if word[0] == "!" else word in text
        for word in query.lower().split()
        if word != "!"
    )
