"""The engine's values as text on screen. Each state has a word and a sign as well as a colour."""

import time
from collections.abc import Sequence

from engine.config.finding import Finding
from engine.errors import KongtuiError
from engine.fleet import Fleet
from engine.history.ledger import Event, Pause
from tui.text import Line, Span, Tone, join

LEVELS: dict[str, Span] = {
    "error": ("✗", "bad"),
    "warning": ("▲", "warn"),
    "info": ("•", "info"),
    "note": ("•", "dim"),
}
_OUTCOMES: dict[str, Span] = {
    "done": ("✓", "good"),
    "started": ("→", "info"),
    "held": ("▲", "warn"),
    "stopped": ("▲", "warn"),
    "blocked": ("✗", "bad"),
    "failed": ("✗", "bad"),
    "rejected": ("✗", "bad"),
}


def some(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def span_of(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def clock(when: float) -> str:
    """The time of day, with the date unless it is today."""
    local = time.localtime(when)
    return time.strftime("%H:%M:%S" if local[:3] == time.localtime()[:3] else "%b %d %H:%M", local)


def amount(value: float) -> str:
    if value >= 10_000:
        return f"{value / 1000:,.0f}k"
    return f"{value:.0f}"


def fleet_name(fleet: Fleet) -> str:
    """For a question, which must leave no doubt about where the write goes."""
    if fleet.context:
        return f"fleet {fleet.title} in context {fleet.context}"
    return f"fleet {fleet.title}"


def pause_text(pause: Pause, now: float) -> str:
    until = f", until {clock(pause.until)}" if pause.until else ""
    reason = f": {pause.reason}" if pause.reason else ""
    return f"by {pause.who} {span_of(now - pause.time)} ago{until}{reason}"


def said(sign: Span, text: str, tone: Tone | None = None) -> list[Span]:
    return [(f"{sign[0]} ", sign[1]), (text, sign[1] if tone is None else tone)]


def loading(text: str) -> list[Line]:
    return [said(("◌", "info"), f"{text}…")]


def empty(text: str) -> list[Line]:
    return [[(text, "dim")]]


def failure(error: KongtuiError) -> list[Line]:
    first, *rest = error.message.splitlines() or [""]
    lines: list[Line] = [said(LEVELS["error"], first)]
    for line in [*rest, *error.hint.splitlines()]:
        lines.append([(f"  {line}", "")])
    return lines


def subject(finding: Finding) -> str:
    return " ".join(filter(None, [finding.entity, finding.field]))


def finding_line(finding: Finding) -> Line:
    text = " ".join(finding.message.split())
    if finding.entity and finding.entity not in text:
        text = f"{finding.entity}: {text}"
    place: Line = [(finding.place, "info")] if finding.place else []
    return join([said(LEVELS[finding.severity], text, ""), place], "  ")


def outcome_sign(event: Event) -> Span:
    return _OUTCOMES.get(event.outcome, ("•", "dim"))


def event_line(event: Event) -> Line:
    why: Line = [(f"({event.why})", "dim")] if event.why else []
    parts: list[Line] = [[(clock(event.time), "dim")], said(outcome_sign(event), event.text, "")]
    return join([*parts, why], "  ")
