"""Fills in defaults and validates a value by a Kong schema, with Kong's messages.

It shares no code with kongtui's own checks, so that it can catch their mistakes.
"""

import random
import string
import time
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from engine.config.schema import RawSchema
from engine.simulator.rules import COUNTS, RULES, UUID, quoted
from engine.simulator.wire import Problems, Row

chance = random.Random()
"""The source of every generated id and secret. Seed it to repeat a run."""

MISSING = "required field missing"
# Enterprise's Redis settings: `host:port` under the old name, and records under the new.
_ADDRESSES = {"cluster_addresses": "ip", "sentinel_addresses": "host"}
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "a string"),
    "integer": ((int,), "an integer"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "a boolean"),
    "array": ((list,), "an array"),
    "set": ((list,), "a set"),
    "map": ((dict,), "a map"),
    "record": ((dict,), "a record"),
}


def new_id() -> str:
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))


def new_secret() -> str:
    return "".join(chance.choices(string.ascii_letters + string.digits, k=32))


class Node:
    """One field of a schema. `walk` gives the value as Kong stores it, and what is wrong."""

    def __init__(self, rules: RawSchema) -> None:
        self.rules = rules
        self.type = rules.get("type", "record")
        self.fields = _named(rules.get("fields"))
        self.shorthands = _named(rules.get("shorthand_fields"))
        parts = rules.keys() & {"elements", "keys", "values"}
        self._parts = {part: Node({**rules[part], "required": True}) for part in parts}
        implied = {"len_min": 1, **rules} if self.type == "string" else rules
        self._rules = [(rule, implied[name]) for name, rule in RULES.items() if name in implied]
        self._auto = [(name, f) for name, f in self.fields.items() if f.rules.get("auto")]
        self._variants = {
            name: Node({**own, "type": "record", "fields": [*rules["fields"], *own["fields"]]})
            for name, own in (rules.get("subschema_definitions") or {}).items()
        }
        old = self.shorthands.items()
        self._moved = {name: paths for name, f in old if (paths := _moved_to(f.rules))}

    @cached_property
    def _defaults(self) -> Row:
        return {k: f.rules.get("default") for k, f in self.fields.items()}

    @cached_property
    def _needed(self) -> list[str]:
        """Fields whose absence is an error, or stands for a record of defaults."""
        return [
            name
            for name, f in self.fields.items()
            if f.rules.get("required")
            and not f.rules.get("auto")
            and (f.type == "record" or self._defaults[name] is None)
        ]

    def walk(self, value: Any) -> tuple[Any, Any]:
        if value is None:
            return None, self.rules.get("required") and MISSING
        if self.type == "foreign":
            if "eq" in self.rules:
                return value, "value must be null"
            known = isinstance(value, dict) and isinstance(value.get("id"), str)
            if known and UUID.match(value["id"]):
                return {"id": value["id"]}, None
            return value, {"id": "expected a valid UUID" if known else "missing primary key"}
        if self.type not in _TYPES:
            return value, None
        types, words = _TYPES[self.type]
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) not in types:
            # Lua has one empty table, for lists and maps alike.
            if value not in ([], {}) or types[0] not in (list, dict):
                return value, f"expected {words}"
            value = types[0]()
        if self.type == "record":
            kind = str(value.get(self.rules.get("subschema_key")))
            return self._variants.get(kind, self)._record(value)
        if self._parts:
            value, problems = self._members(value)
            if problems:
                return value, problems
        if not (self.rules.get("referenceable") and is_vault_reference(value)):
            for rule, argument in self._rules:
                if problem := rule(value, argument):
                    return value, problem
        return value, None

    def _members(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, list):
            if self.type == "set":
                value = list({repr(item): item for item in value}.values())
            walked = list(map(self._parts["elements"].walk, value))
            return [v for v, _ in walked], {i: p for i, (_, p) in enumerate(walked) if p}
        filled = {}
        for key, inner in value.items():
            filled[key], problem = self._parts["values"].walk(inner)
            if problem := self._parts["keys"].walk(key)[1] or problem:
                return value, problem
        return filled, None

    def _record(self, given: Row) -> tuple[Row, Problems]:
        problems: Problems = {}
        if self.shorthands:
            given = self._expand(given, problems)
        row = self._defaults.copy()
        for name, value in given.items():
            if field := self.fields.get(name):
                row[name], problem = field.walk(value)
                if problem:
                    problems[name] = problem
            else:
                problems[str(name)] = "unknown field"
        for name, field in self._auto:
            if field.rules.get("timestamp"):
                now = round(time.time(), 3) if field.type == "number" else int(time.time())
                row[name] = now if name == "updated_at" else row[name] or now
            elif name not in given:
                row[name] = new_id() if field.rules.get("uuid") else new_secret()
        for name in self._needed:
            if name not in given:
                field = self.fields[name]
                fillable = field.type == "record" and not field.rules.get("abstract")
                row[name], problem = field.walk(row[name] or ({} if fillable else None))
                if problem:
                    problems[name] = problem
        for check in self.rules.get("entity_checks") or ():
            for message in self._check(check, row, problems):
                problems.setdefault("@entity", []).append(message)
        return row, problems

    def _expand(self, given: Row, problems: Problems) -> Row:
        """Moves what is given under a shorthand to the fields that it stands for."""
        row = {k: v for k, v in given.items() if k not in self.shorthands}
        for name in given.keys() & self.shorthands.keys():
            field = self.shorthands[name]
            value, problem = field.walk(given[name])
            if problem := problem or self._mismatch(name, value, given):
                problems[name] = problem
            elif name in self._moved:
                for path in self._moved[name]:
                    if dig(given, path) is None or "translate_backwards" in field.rules:
                        row = merged(row, nested(path, _as_new(name, value)))
            elif "func" in field.rules and value is not None:
                row |= field.rules["func"](value)
        return row

    def _mismatch(self, name: str, value: Any, given: Row) -> str | None:
        if value is None or "translate_backwards" in self.shorthands[name].rules:
            return None
        for path in self._moved.get(name, ()):
            if (new := _as_old(name, dig(given, path))) and new != value:
                return (
                    "both deprecated and new field are used but their values mismatch: "
                    f"{name} = {value} vs {'.'.join(path)} = {new}"
                )
        return None

    def patched(self, old: Row, changes: Row) -> Row:
        """A PATCH merges records. It replaces everything else, maps too."""
        problems: Problems = {}
        row = old | self._expand(changes, problems)
        for name, field in self.fields.items():
            if field.fields and isinstance(row.get(name), dict) and old.get(name):
                row[name] = field.patched(old[name], row[name])
        return old | changes if problems else row

    def shown(self, row: Any) -> Any:
        """A stored value as the Admin API gives it, with the old spellings next to the new."""
        if isinstance(row, list):
            return list(map(self._parts["elements"].shown, row))
        inner = {k: self.fields[k].shown(row[k]) for k in self._showing_more if row.get(k)}
        echoes = {name: _as_old(name, dig(row, paths[0])) for name, paths in self._moved.items()}
        return row | inner | echoes

    @cached_property
    def _showing_more(self) -> list[str]:
        records = {name: f._parts.get("elements", f) for name, f in self.fields.items()}
        return [name for name, f in records.items() if f._moved or f._showing_more]

    def _check(self, check: Row, row: Row, problems: Problems) -> Iterator[str]:
        ((kind, rule),) = check.items()
        if kind in COUNTS and not problems.keys() & rule:
            fails, message = COUNTS[kind]
            if fails(sum(_filled(dig(row, name.split("."))) for name in rule), len(rule)):
                yield f"{message}: {quoted(rule)}"
        elif kind == "distinct":
            values = [value for name in rule if (value := dig(row, name.split(".")))]
            if any(values.count(value) > 1 for value in values):
                yield f"values of these fields must be distinct: {quoted(rule)}"
        elif kind.startswith("conditional") and rule["if_field"] not in problems:
            if self._judge(row, rule["if_field"], rule["if_match"]):
                return
            if names := rule.get("then_at_least_one_of"):
                if not any(_filled(dig(row, name.split("."))) for name in names):
                    message = rule.get("then_err", COUNTS["at_least_one_of"][1] + ": %s")
                    yield message.replace("%s", quoted(names))
            elif problem := self._judge(row, rule["then_field"], rule["then_match"]):
                problems |= merged(problems, nested(rule["then_field"].split("."), problem))
                usual = f"failed conditional validation given value of field '{rule['if_field']}'"
                yield rule.get("then_err", usual)

    def _judge(self, row: Row, name: str, match: Row) -> Any:
        """What is wrong with a field, by one half of a conditional check."""
        value = dig(row, name.split("."))
        if value is None:
            return (match.get("required") or match.get("eq") is not None) and MISSING
        pairs = [(v, match["elements"]) for v in value] if "elements" in match else [(value, match)]
        try:
            found = (RULES[k](v, m[k]) for v, m in pairs for k in m if k in RULES)
            return next(filter(None, found), None)
        except TypeError:
            return "expected another type"


def _named(fields: list[Row] | None) -> dict[str, Node]:
    return {name: Node(rules) for item in fields or () for name, rules in item.items()}


def _moved_to(rules: RawSchema) -> list[list[str]]:
    replaced = [item["path"] for item in rules.get("deprecation", {}).get("replaced_with", ())]
    return replaced or ([rules["translate_backwards"]] if "translate_backwards" in rules else [])


def _as_new(shorthand: str, value: Any) -> Any:
    if shorthand not in _ADDRESSES or value is None:
        return value
    parts = (address.rpartition(":") for address in value)
    return [{_ADDRESSES[shorthand]: h, "port": int(p) if p.isdecimal() else p} for h, _, p in parts]


def _as_old(shorthand: str, value: Any) -> Any:
    if shorthand not in _ADDRESSES or value is None:
        return value
    return [f"{node.get(_ADDRESSES[shorthand])}:{node.get('port')}" for node in value]


def _filled(value: Any) -> bool:
    return value not in (None, "", [], {})


def is_vault_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("{vault://") and value.endswith("}")


def dig(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def nested(path: Any, value: Any) -> Any:
    return {path[0]: nested(path[1:], value)} if path else value


def merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return new
