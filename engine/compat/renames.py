"""Moving values between a field's old path and its new one, without changing the input."""

from collections.abc import Mapping
from typing import Any

from engine.compat.defaults import OMIT, is_empty, value_at
from engine.compat.lineage import Path
from engine.config.model import Fields
from engine.config.values import equal


def moved(fields: Fields, moves: Mapping[Path, Path]) -> Fields:
    """Where both paths hold values and they differ, both stay."""
    for source, target in moves.items():
        value = value_at(fields, source)
        if value is OMIT or not has_room(fields, target):
            continue
        present = value_at(fields, target)
        if present is OMIT or (is_empty(present) and not is_empty(value)):
            fields = without_value(with_value(fields, target, value), source)
        elif is_empty(value) or equal(value, present):
            fields = without_value(fields, source)
    return fields


def has_room(fields: Fields, path: Path) -> bool:
    around = (value_at(fields, path[:depth], None) for depth in range(1, len(path)))
    return all(value is None or isinstance(value, dict) for value in around)


def with_value(fields: Fields, path: Path, value: Any) -> Fields:
    name, rest = path[0], path[1:]
    return {**fields, name: with_value(fields.get(name) or {}, rest, value) if rest else value}


def without_value(fields: Fields, path: Path) -> Fields:
    """A record that this leaves empty goes too."""
    name, rest = path[0], path[1:]
    if rest and (inner := without_value(fields[name], rest)):
        return {**fields, name: inner}
    return {key: value for key, value in fields.items() if key != name}
