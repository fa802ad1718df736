"""Phrases that many messages share."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.history.ledger import Pause, Revision

if TYPE_CHECKING:
    from engine.config.diff import Change


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str]) -> str:
    """A few gateways by name, or many by their number."""
    return " and ".join(names) if len(names) <= 2 else count(len(names), "gateway")


def settings(fields: Mapping[str, object]) -> str:
    """Such as `weight=0`, as `kongtui set` takes it."""
    return ", ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in fields.items()
    )


def span(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return count(int(seconds // size), unit)
    return count(max(int(seconds), 0), "second")


def cause(findings: Sequence[Finding], *, place: bool = True) -> str:
    """The first finding on one line."""
    first = findings[0]
    text = " ".join(first.message.split())
    if first.entity and first.entity not in text:
        text = f"{first.entity}: {text}"
    if place and first.place:
        text += f" ({first.place})"
    return text + (f", and {len(findings) - 1} more" if len(findings) > 1 else "")


def fields_in(changes: Sequence["Change"]) -> str:
    """Such as `config.minute of plugin rate-limiting (global), and 2 more`."""
    if not changes:
        return "value"
    first = changes[0]
    label = f"{kind_of(first.type).singular} {first.name}"
    paths = [field.path for field in first.fields] if first.action == "update" else []
    text = f"{', '.join(paths[:3])} of {label}" if paths else label
    return text + (f", and {len(changes) - 1} more" if len(changes) > 1 else "")


def paused_by(pause: Pause) -> str:
    return f"paused by {pause.who}" + (f": {pause.reason}" if pause.reason else "")


def story(revision: Revision) -> list[str]:
    """What a revision changed, a fact to a line."""
    if revision.series and revision.origin.startswith(("seen", "others")):
        return [f"r{revision.series} with other upstream targets"]
    back = [f"brings back reverted r{revision.returns}"] if revision.returns else []
    return [*(revision.changes or filter(None, [revision.summary])), *back]


def gap_before(revision: Revision) -> str:
    if revision.gap == "missed":
        return f"a config before r{revision.number} was replaced before kongtui could read it"
    return f"kongtui was not watching before r{revision.number}" if revision.gap else ""


def is_stored(reference: str) -> bool:
    """Whether history alone can say what it stands for: a revision, or a time such as `@02:14`."""
    return reference.startswith("@") or revision_number(reference) is not None


def revision_number(reference: str) -> int | None:
    """`12` and `r12` name a revision."""
    digits = reference.removeprefix("r")
    return int(digits) if digits.isascii() and digits.isdecimal() else None
