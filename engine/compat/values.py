"""A schema's rules for single values, compiled to functions. They follow Kong's own validator."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from engine.compat import lua
from engine.compat.problem import Problem, Problems, error, listed
from engine.config.schema import Field
from engine.config.typos import did_you_mean
from engine.config.values import equal
from engine.routing.regex import syntax

Check = Callable[[Any], Problems]
Test = tuple[Callable[[Any], object], Callable[[Any], Problem]]

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_TYPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "string": (lambda v: type(v) is str, "text"),
    "boolean": (lambda v: type(v) is bool, "true or false"),
    "integer": (
        lambda v: type(v) is int or (type(v) is float and v.is_integer()),
        "a whole number",
    ),
    "number": (lambda v: type(v) is int or (type(v) is float and math.isfinite(v)), "a number"),
    "array": (lambda v: type(v) is list, "a list"),
    "set": (lambda v: type(v) is list, "a list"),
    "map": (lambda v: type(v) is dict, "a mapping"),
    "record": (lambda v: type(v) is dict, "a mapping"),
}
_AS_A_LIST = "Put it in [ ], or start each item with `- `."
_AS_A_MAPPING = "Write it as `name: value` lines, with no `- ` before them."
_TYPE_HINTS = {
    "string": "Give one value, and put it in quotes.",
    **dict.fromkeys(("array", "set"), _AS_A_LIST),
    **dict.fromkeys(("map", "record"), _AS_A_MAPPING),
}
# What Kong's commonest patterns ask for.
_PATTERNS = {
    "^%u+$": "must be in capital letters",
    "//": "must not hold //",
    "^/ ^~/": "must start with / or, for a regex, with ~/",
    "^[^*]*%*?[^*]*$": "must not hold more than one *",
    "^%*%. %.%*$ ^[^*]*$": "may hold * only as its first or last label",
    "^[^:]+:.*$": "must have the form name:value",
    "^[Hh][Oo][Ss][Tt]$": "must not name the Host header",
}

REQUIRED = error("missing-field", "", "is required", "Give it a value.")


def is_vault_reference(value: Any) -> bool:
    return type(value) is str and value.startswith("{vault://") and value.endswith("}")


def invalid(text: str, hint: str = "Correct the value.") -> Problem:
    return error("invalid-value", "", text, hint)


def use_one_of(choices: list[Any]) -> str:
    return f"Use {listed(map(shown, choices), 'or')}." if choices else "It has no choices there."


def not_a_choice(value: Any, choices: list[Any]) -> Problem:
    close = did_you_mean(value, map(str, choices)) if isinstance(value, str) else ""
    hint = f"{close} {use_one_of(choices)}".strip()
    return error("unknown-value", "", f"cannot be {shown(value)}", hint)


def shown(value: Any) -> str:
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else text[:77] + "..."


def compile_value(
    field: Field,
    inside: Check | None = None,
    *,
    required: bool = False,
    refuse: Callable[[Any, list[Any]], Problem] = not_a_choice,
    on_reference: Callable[[], Problems] = tuple,
) -> Check:
    """`inside` checks a container's members. The last two word a bad choice and a vault's value."""
    rules = field.rules
    needed = required or rules.get("required") or rules.get("ne", 0) is None
    for_null = (REQUIRED,) if needed or rules.get("eq") is not None else ()
    if rules.get("eq", 0) is None:
        forbidden = (invalid("cannot be set", "Remove it."),)
        return lambda value: for_null if value is None else forbidden
    is_type, type_name = _TYPES.get(field.type, (lambda _: True, ""))
    hint = _TYPE_HINTS.get(field.type, "Correct the value.")
    wrong_type = (error("wrong-type", "", f"must be {type_name}", hint),)
    tests = list(_tests(field, refuse))
    is_text, referenceable = field.type == "string", rules.get("referenceable")

    def check(value: Any) -> Problems:
        if value is None:
            return for_null
        if not is_type(value):
            # Enterprise takes a number from a vault too, such as the port of Redis.
            return () if referenceable and is_vault_reference(value) else wrong_type
        if inside and (problems := inside(value)):
            return problems
        reference = is_text and value[:1] == "{" and is_vault_reference(value)
        for passes, problem in () if reference and referenceable else tests:
            if not passes(value):
                return (problem(value),)
        return on_reference() if reference else ()

    return check


def _tests(field: Field, refuse: Callable[[Any, list[Any]], Problem]) -> Iterator[Test]:
    rules = field.rules
    if (choices := rules.get("one_of")) is not None:
        yield (lambda v: v in choices), lambda v: refuse(v, list(choices))
    if field.type == "string" and "len_min" not in rules:
        yield bool, lambda _: invalid("must not be empty", "Give it a value, or remove it.")
    for passes, text in (*_comparisons(field), *_lengths(field), *_texts(field)):
        yield passes, _always(invalid(text))


def _always(problem: Problem) -> Callable[[Any], Problem]:
    return lambda _: problem


def _comparisons(field: Field) -> Iterator[tuple[Callable[[Any], object], str]]:
    rules = field.rules
    if (wanted := rules.get("eq")) is not None:
        yield (lambda v: equal(v, wanted)), f"must be {shown(wanted)}"
    if (unwanted := rules.get("ne")) is not None:
        yield (lambda v: not equal(v, unwanted)), f"must not be {shown(unwanted)}"
    if banned := rules.get("not_one_of"):
        yield (lambda v: v not in banned), f"must not be {listed(banned, 'or')}"
    if field.type in ("integer", "number"):
        if (floor := rules.get("gt")) is not None:
            yield (lambda v: v > floor), f"must be more than {floor}"
        if "between" in rules:
            low, high = rules["between"]
            yield (lambda v: low <= v <= high), f"must be from {low} to {high}"
    if field.type in ("array", "set"):
        if (member := rules.get("contains")) is not None:
            yield (lambda v: member in v), f"must include {shown(member)}"
        if groups := rules.get("mutually_exclusive_subsets"):
            names = listed(("/".join(map(str, group)) for group in groups), "or")
            text = f"must be from only one of the groups {names}"
            yield (lambda v: sum(any(x in g for x in v) for g in groups) < 2), text


def _lengths(field: Field) -> Iterator[tuple[Callable[[Any], object], str]]:
    if field.type not in ("string", "array", "set", "map"):
        return
    unit = "bytes" if field.type == "string" else "items"
    size = (lambda v: len(v.encode())) if field.type == "string" else len
    if (exact := field.rules.get("len_eq")) is not None:
        yield (
            (lambda v: size(v) == exact),
            f"must have {exact} {unit}" if exact else "must be empty",
        )
    if least := field.rules.get("len_min"):
        text = f"must have at least {least} {unit}" if least > 1 else "must not be empty"
        yield (lambda v: size(v) >= least), text
    if (most := field.rules.get("len_max")) is not None:
        yield (lambda v: size(v) <= most), f"must have at most {most} {unit}"


def _texts(field: Field) -> Iterator[tuple[Callable[[Any], object], str]]:
    rules = field.rules
    if field.type != "string":
        return
    if rules.get("uuid"):
        yield _UUID.fullmatch, "must be a UUID"
    if rules.get("is_regex"):
        yield (lambda v: not syntax.parse(v).broken), "must be a valid regex"
    if start := rules.get("starts_with"):
        yield (lambda v: v.startswith(start)), f"must start with {start}"
    for wanted, one, many in ((True, "match", "match_all"), (False, "not_match", "match_none")):
        for source in (rules.get(one), *(item["pattern"] for item in rules.get(many) or ())):
            if source is not None:
                yield from _matching([source], wanted)
    if "match_any" in rules:
        yield from _matching(rules["match_any"]["patterns"], True)


def _matching(sources: list[str], wanted: bool) -> Iterator[tuple[Callable[[Any], object], str]]:
    patterns = [compiled for source in sources if (compiled := lua.pattern(source))]
    if patterns and len(patterns) == len(sources):
        search = re.compile(b"|".join(pattern.pattern for pattern in patterns)).search
        plain = f"must {'' if wanted else 'not '}match the Lua pattern {listed(sources, 'or')}"
        text = _PATTERNS.get(" ".join(sources), plain)
        yield (lambda v: (search(v.encode()) is not None) == wanted), text
