"""A schema's rules across fields, which Kong calls entity checks, compiled to functions."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from engine.compat.defaults import OMIT, default_of, field_at, is_empty
from engine.compat.problem import Problem, error, listed
from engine.compat.values import Check, compile_value, invalid, is_vault_reference, shown
from engine.config.model import Fields
from engine.config.schema import Field

Run = Callable[[Fields], Problem | None]
_RULE = "field-combination"


class Rule(NamedTuple):
    reads: frozenset[str]
    """The record's own fields that the outcome depends on."""
    run: Run


def compile_rules(record: Field) -> Iterator[Rule]:
    """Rules written in Lua are not in the schema, and are left to the gateway."""
    for check in record.rules.get("entity_checks") or ():
        for kind, arg in check.items():
            names = _names(arg)
            if not all(field_at(record, tuple(name.split("."))) for name in names):
                continue
            if kind == "conditional":
                run = _conditional(record, arg)
            elif kind == "conditional_at_least_one_of":
                run = _conditional_one_of(record, arg)
            elif kind == "mutually_exclusive_sets":
                run = _exclusive_sets(record, arg)
            elif kind == "distinct":
                run = _distinct(record, names)
            elif kind in _COUNTS:
                run = _counted(record, kind, names)
            else:
                continue
            yield Rule(frozenset(name.partition(".")[0] for name in names), run)


def _names(arg: Any) -> list[str]:
    if not isinstance(arg, Mapping):
        return list(arg)
    lists = ("then_at_least_one_of", "else_then_at_least_one_of", "set1", "set2")
    single = [arg[part] for part in ("if_field", "then_field") if part in arg]
    return single + [name for part in lists for name in arg.get(part, ())]


def _getter(record: Field, name: str) -> Callable[[Fields], Any]:
    """Reads a dotted field as Kong would have filled it. OMIT if a record around it is null."""
    steps, field = [], record
    for step in name.split("."):
        field = field.fields[step]
        steps.append((step, "made up" if field.rules.get("auto") else default_of(field)))

    def get(value: Any) -> Any:
        for step, default in steps:
            if type(value) is not dict:
                return OMIT
            value = value.get(step, default)
        return value

    return get


def _given(record: Field, names: list[str]) -> Callable[[Fields], list[str]]:
    getters = [(name, _getter(record, name)) for name in names]
    return lambda fields: [
        name for name, get in getters if (value := get(fields)) is not OMIT and not is_empty(value)
    ]


def _matcher(record: Field, name: str, match: Mapping[str, Any]) -> Check:
    base = field_at(record, tuple(name.split(".")))
    assert base
    field = Field({**base.rules, **match})
    if "elements" not in match or not field.elements:
        return compile_value(field, refuse=_not_among)
    each = compile_value(field.elements, refuse=_not_among)
    return compile_value(field, lambda items: [p for item in items for p in each(item)])


def _not_among(_: Any, choices: list[Any]) -> Problem:
    return invalid(f"must be {listed(choices, 'or')}" if choices else "cannot be set")


def _condition(record: Field, name: str, match: Mapping[str, Any]) -> Callable[[Fields], str]:
    """Gives the words for the condition if it holds."""
    get, fails = _getter(record, name), _matcher(record, name, match)
    field = field_at(record, tuple(name.split(".")))
    # Free text may be a secret.
    quotable = field and (field.type != "string" or "one_of" in field.rules)

    def holds(fields: Fields) -> str:
        value = get(fields)
        if value is OMIT or fails(value) or is_vault_reference(value):
            return ""
        if value is None or not quotable:
            return f"with this {name}"
        return f"when {name} is {listed(value) if value and type(value) is list else shown(value)}"

    return holds


def _conditional(record: Field, arg: Mapping[str, Any]) -> Run:
    name = arg["then_field"]
    holds = _condition(record, arg["if_field"], arg["if_match"])
    get, fails = _getter(record, name), _matcher(record, name, arg["then_match"])

    def run(fields: Fields) -> Problem | None:
        value = get(fields)
        problems = fails(None if value is OMIT else value)
        if problems and problems[0].rule != "wrong-type" and (when := holds(fields)):
            verb = "Set" if problems[0].rule == "missing-field" else "Correct"
            hint = f"{verb} {name}, or change {arg['if_field']}."
            return error(_RULE, name, f"{problems[0].text} {when}", hint)
        return None

    return run


def _conditional_one_of(record: Field, arg: Mapping[str, Any]) -> Run:
    branches = [
        (_condition(record, arg["if_field"], arg[match]), _given(record, arg[names]), arg[names])
        for match, names in (
            ("if_match", "then_at_least_one_of"),
            ("else_match", "else_then_at_least_one_of"),
        )
        if match in arg
    ]

    def run(fields: Fields) -> Problem | None:
        for holds, given, names in branches:
            if when := holds(fields):
                text = f"needs {listed(names, 'or')} {when}"
                return None if given(fields) else error(_RULE, "", text, "Add it.")
        return None

    return run


def _exclusive_sets(record: Field, arg: Mapping[str, Any]) -> Run:
    first, second = _given(record, arg["set1"]), _given(record, arg["set2"])

    def run(fields: Fields) -> Problem | None:
        if (a := first(fields)) and (b := second(fields)):
            return error(_RULE, b[0], f"cannot be set together with {listed(a)}", "Remove one.")
        return None

    return run


def _distinct(record: Field, names: list[str]) -> Run:
    given = _given(record, names)
    getters = {name: _getter(record, name) for name in names}
    problem = error(_RULE, "", f"needs different values for {listed(names)}", "Change one.")

    def run(fields: Fields) -> Problem | None:
        values = [repr(getters[name](fields)) for name in given(fields)]
        return problem if len(set(values)) < len(values) else None

    return run


# For each kind: whether none, more than one, and some but not all of the fields may be set.
_COUNTS = {
    "at_least_one_of": (False, True, True),
    "only_one_of": (False, False, True),
    "mutually_exclusive": (True, False, True),
    "mutually_required": (True, True, False),
}


def _counted(record: Field, kind: str, names: list[str]) -> Run:
    none_ok, many_ok, some_ok = _COUNTS[kind]
    given = _given(record, names)
    getters = [_getter(record, name) for name in names]

    def run(fields: Fields) -> Problem | None:
        have = given(fields)
        if not have:
            text = f"needs {listed(names, 'or')}"
            return None if none_ok else error(_RULE, "", text, "Set one of them.")
        if len(have) > 1 and not many_ok:
            text, hint = f"cannot be set together with {listed(have[1:])}", "Keep only one."
        elif len(have) < len(names) and not some_ok:
            text, hint = f"also needs {listed(n for n in names if n not in have)}", "Set them all."
        else:
            return None
        # Kong cannot see what a vault holds, and skips the rule.
        unseen = any(is_vault_reference(get(fields)) for get in getters)
        return None if unseen else error(_RULE, have[0], text, hint)

    return run
