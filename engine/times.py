"""Times as people type them."""

import re
from datetime import datetime, time, timedelta

from engine.errors import BadInput

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d")


def duration(text: str) -> float | None:
    """The seconds in `1h30m`, or None if the text is no duration."""
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))


def moment(given: str, now: float) -> float:
    """`2h` is that long ago, and `02:14` the last such time. With no zone, the time is local."""
    when = _parse(given, now)
    if when > now:
        raise BadInput(f"{given!r} is in the future.", f"The time here is {clock(now)}.")
    return when


def _parse(given: str, now: float) -> float:
    text = given.strip()
    if (ago := duration(text.lower().removesuffix("ago").strip())) is not None:
        return max(now - ago, 0)
    try:
        if found := _TIME_OF_DAY.match(text):
            of_day = time.fromisoformat(text.zfill(len(text) + 5 - len(found[0])))
            day = datetime.combine(datetime.fromtimestamp(now, of_day.tzinfo), of_day)
            return (day - timedelta(days=day.timestamp() > now)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        hint = "Write 2h for two hours ago, 02:14, or 2026-03-01T02:14 with an optional zone."
        raise BadInput(f"{given!r} is not a time.", hint) from None


def clock(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")
