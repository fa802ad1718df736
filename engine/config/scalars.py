"""What unquoted YAML text means to Kong, whose rules are close to YAML 1.1 but have no dates."""

import math
import re
from dataclasses import dataclass

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NUMBER_START = frozenset("0123456789+-._")
_LONGEST_NUMBER = 64
_NUMBER = re.compile(
    r"""[+-]?(?:
        (?P<octal>0_*[0-7][0-7_]*)
      | (?P<decimal>_*[0-9][0-9_]*)
      | (?P<float>_*(?:[0-9][0-9_]*\.?|\._*[0-9])[0-9_]*(?:[eE][+-]?[0-9][0-9_]*)?)
      | (?P<prefixed>0x_*[0-9a-fA-F][0-9a-fA-F_]*|0b_*[01][01_]+)
      | (?P<clock>[0-9]+(?::[0-9]+)+)(?P<fraction>\.[0-9]+)?
    )""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted number or boolean. It keeps its text, for fields that turn out to hold text."""

    text: str
    value: bool | int | float


def read_plain(text: str) -> str | Bare | None:
    if text in _NULLS:
        return None
    if text in BOOLEANS:
        return Bare(text, BOOLEANS[text])
    if text[0] in _NUMBER_START and (value := _number(text)) is not None:
        return Bare(text, value)
    return text


def whole(number: float) -> int | float:
    """Kong has one number type, so 5.0 and 5 must give the same config."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _number(text: str) -> int | float | None:
    found = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not found:
        return None
    digits, sign = text.replace("_", ""), -1 if text[0] == "-" else 1
    if found["float"]:
        # JSON has no infinity, so one that overflows stays text, like `.inf` and `.nan`.
        return whole(float(digits)) if math.isfinite(float(digits)) else None
    if found["clock"]:
        parts = reversed(found["clock"].split(":"))
        total = sum(int(part) * 60**power for power, part in enumerate(parts))
        return sign * whole(total + float(found["fraction"] or 0))
    return int(digits, 8 if found["octal"] else 10 if found["decimal"] else 0)
