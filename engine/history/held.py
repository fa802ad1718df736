"""How to say what isolation holds back."""

from collections.abc import Sequence

from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.history.ledger import Held
from engine.times import clock

_HINT = "Fix the source. Its next push releases what is held."


def held_label(held: Held) -> str:
    return f"{kind_of(held.type).singular} {held.name}"


def held_line(held: Held) -> str:
    """Such as `route cart stays out: it depends on service shop`."""
    return f"{held_label(held)} {_fate(held)}: {held.because}"


def held_names(held: Sequence[Held], total: int) -> str:
    """`held` is the first of `total`."""
    return held_label(held[0]) + (f" and {total - 1:,} more" if total > 1 else "")


def held_summary(held: Sequence[Held], total: int) -> str:
    return f"{held_names(held, total)} ({held[0].because})"


def held_finding(held: Held) -> Finding:
    message = f"Held since {clock(held.since)}. It {_fate(held)}: {held.because}"
    return Finding("error", "held", message, _HINT, entity=held_label(held))


def _fate(held: Held) -> str:
    return "stays as it was" if held.kept == "last-valid" else "stays out"
