"""Values in their canonical form, as far as their shapes tell."""

import re
from collections.abc import Mapping
from typing import Any

from engine.config.model import Fields, canonical_json
from engine.config.scalars import BOOLEANS, Bare, whole
from engine.config.shapes import Shape

Clashes = list[tuple[str, str]]
"""A shorthand and the field that it stands for, where both are given and they differ."""

_DECIMAL = re.compile(r"[+-]?[0-9]{1,30}(\.[0-9]{1,30})?")


def canonical(value: Any, shape: Shape, clashes: Clashes) -> Any:
    """A new, plain value. What does not fit its shape is kept, for a gateway's schema to judge."""
    form, wanted = type(value), shape.type
    if form is str:
        return value if wanted == "string" else _from_text(value, wanted)
    if form is Bare:
        return value.text if wanted == "string" else value.value
    # Lua has one empty table, so Kong takes, and gives, either of `{}` and `[]` for both.
    if isinstance(value, dict):
        if not value and wanted in ("array", "set"):
            return []
        return _record(value, shape, clashes)
    if isinstance(value, list):
        if not value and wanted in ("record", "map"):
            return {}
        elements = shape.elements
        items = [canonical(item, elements, clashes) for item in value]
        return as_set(items) if wanted == "set" and len(items) > 1 else items
    return whole(value) if form is float else value


def _from_text(text: str, wanted: str | None) -> Any:
    if wanted == "boolean":
        return BOOLEANS.get(text, text)
    if wanted in ("integer", "number") and (found := _DECIMAL.fullmatch(text)):
        return whole(float(text)) if found[1] else int(text)
    return text


def _record(value: Mapping[str, Any], shape: Shape, clashes: Clashes) -> Fields:
    known, other = shape.fields, shape.values
    record = {
        name: None if item is None else canonical(item, known.get(name, other), clashes)
        for name, item in value.items()
    }
    for old, path in shape.moves.items():
        if old in record and not _move(record, old, path):
            clashes.append((old, ".".join(path)))
    return record


def _move(record: Fields, old: str, path: tuple[str, ...]) -> bool:
    """As in Kong, the new spelling wins unless it is null. False if the two disagree."""
    value = record.pop(old)
    for name in path[:-1]:
        if record.get(name) is None:
            record[name] = {}
        if not isinstance(record := record[name], dict):
            return False
    if record.get(path[-1]) is None:
        record[path[-1]] = value
    return value is None or record[path[-1]] == value


def as_set(items: list[Any]) -> list[Any]:
    if all(type(item) is str for item in items):
        return sorted(set(items))
    keyed = {canonical_json(without_nulls(item)): item for item in items}
    return [keyed[key] for key in sorted(keyed)]


def without_nulls(value: Any) -> Any:
    """Without the nulls that a gateway fills in, and None if nothing is left."""
    if isinstance(value, dict):
        return {
            name: without_nulls(item) for name, item in value.items() if item is not None
        } or None
    if isinstance(value, list):
        return [without_nulls(item) for item in value] or None
    return value


def merged(own: Fields, base: Mapping[str, Any]) -> Fields:
    """A deep merge, in which `own` wins."""
    result = {**base, **own}
    for name, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            result[name] = merged(value, base[name])
    return result


def texts(value: Any) -> list[str]:
    """The usable part of a list that may be missing or malformed."""
    return [item for item in value if type(item) is str] if type(value) is list else []


def text_of(value: Any) -> str | None:
    """A scalar as it was typed."""
    return value.text if isinstance(value, Bare) else value if isinstance(value, str) else None


def equal(a: Any, b: Any) -> bool:
    """As Lua sees it: 1 is 1.0, but not true."""
    if a != b:
        return False
    if isinstance(a, dict):
        return all(equal(value, b[name]) for name, value in a.items())
    if isinstance(a, list):
        return all(map(equal, a, b))
    return isinstance(a, bool) == isinstance(b, bool)
