"""The rules that a Kong schema can state, each with Kong's message for a value that breaks it."""

import re
import string
from collections.abc import Callable
from functools import cache
from typing import Any

from engine.simulator.wire import Row

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z", re.IGNORECASE)
_LUA_CLASSES = {"a": "A-Za-z", "d": "0-9", "l": "a-z", "u": "A-Z", "w": "A-Za-z0-9", "s": r"\s"}
_LUA_CLASSES |= {"x": "0-9A-Fa-f", "p": re.escape(string.punctuation)}


@cache
def _lua_pattern(pattern: str) -> re.Pattern[str]:
    out, in_set, repeatable = "", False, False
    for token in re.findall(r"%.|.", pattern):
        repeats = token in "*+-?" and not in_set
        if repeats and not repeatable:  # With nothing to repeat, Lua takes it as itself.
            out, repeatable = out + re.escape(token), True
            continue
        repeatable = not repeats and token not in "^()"
        if len(token) == 2:
            members = _LUA_CLASSES.get(token[1], re.escape(token[1]))
            out += members if in_set else f"[{members}]"
        elif token in "\\{}|&":
            out += "\\" + token
        else:
            in_set = token == "[" or (in_set and token != "]")
            out += "*?" if token == "-" and not in_set else token
    return re.compile(out, re.DOTALL)


def _matches(value: str, pattern: str) -> bool:
    return bool(_lua_pattern(pattern).search(value))


def _each_pattern(value: str, rules: list[Row], *, wanted: bool) -> str | None:
    broken = any(_matches(value, rule["pattern"]) != wanted for rule in rules)
    return f"invalid value: {value}" if broken else None


def _exclusive(value: list[str], subsets: list[list[str]]) -> str | None:
    used = [f"({quoted(subset)})" for subset in subsets if set(subset) & set(value)]
    return f"these sets are mutually exclusive: {', '.join(used)}" if len(used) > 1 else None


def _words(values: list[Any]) -> str:
    return ", ".join(map(str, values))


def quoted(names: Any) -> str:
    return ", ".join(f"'{name}'" for name in names)


# Rule -> (value, the rule's argument) -> a message, or something false.
RULES: dict[str, Callable[[Any, Any], Any]] = {
    "eq": lambda v, a: v != a and f"value must be {'null' if a is None else a}",
    "gt": lambda v, a: v <= a and f"value must be greater than {a}",
    "between": lambda v, a: not a[0] <= v <= a[1] and f"value should be between {a[0]} and {a[1]}",
    "len_eq": lambda v, a: len(v) != a and f"length must be {a}",
    "len_min": lambda v, a: len(v) < a and f"length must be at least {a}",
    "len_max": lambda v, a: len(v) > a and f"length must be at most {a}",
    "one_of": lambda v, a: v not in a and f"expected one of: {_words(a)}",
    "not_one_of": lambda v, a: v in a and f"must not be one of: {_words(a)}",
    "contains": lambda v, a: a not in v and f"expected to contain: {a}",
    "starts_with": lambda v, a: not v.startswith(a) and f"should start with: {a}",
    "match": lambda v, a: not _matches(v, a) and f"invalid value: {v}",
    "match_all": lambda v, a: _each_pattern(v, a, wanted=True),
    "match_none": lambda v, a: _each_pattern(v, a, wanted=False),
    "match_any": lambda v, a: (
        not any(_matches(v, p) for p in a["patterns"]) and a.get("err", f"invalid value: {v}")
    ),
    "uuid": lambda v, a: a and not UUID.match(v) and "expected a valid UUID",
    "mutually_exclusive_subsets": _exclusive,
    "custom_validator": lambda v, a: a(v),
}
# Check -> (how many of its fields are set, how many it has) -> whether it fails; and its message.
COUNTS: dict[str, tuple[Callable[[int, int], bool], str]] = {
    "at_least_one_of": (lambda n, _: n < 1, "at least one of these fields must be non-empty"),
    "only_one_of": (lambda n, _: n != 1, "exactly one of these fields must be non-empty"),
    "mutually_required": (lambda n, of: 0 < n < of, "all or none of these fields must be set"),
    "mutually_exclusive": (lambda n, _: n > 1, "only one or none of these fields must be set"),
}
