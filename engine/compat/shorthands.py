"""Shorthands: old field names that Kong takes, does not store, and gives back on every read.

One that only renames a field is in `lineage.py`, as it is also spelled back for older gateways.
This module folds the others, such as Enterprise's `redis.timeout`, which stands for three fields.
"""

from collections.abc import Callable, Container
from functools import lru_cache
from typing import Any

from engine.compat.defaults import OMIT, field_at, value_at
from engine.compat.lineage import Path, same_form
from engine.compat.problem import Problem, error, listed, rewritten
from engine.compat.renames import has_room, with_value
from engine.config.model import Fields
from engine.config.schema import Field
from engine.config.values import equal

Visit = Callable[[Field, Path, Fields], Fields]

# Lists of `host:port` that became lists of records. Only Kong's code says so.
_ADDRESS_LISTS = {"cluster_addresses": "ip", "sentinel_addresses": "host"}


def without_echoes(schema: Field | None, row: Fields) -> Fields:
    """A row without the old names that Kong adds on reads, and may refuse on writes.

    A row that Kong gave has every field. So a shorthand in any other row stays.
    """

    def strip(record: Field, _: Path, value: Fields) -> Fields:
        is_whole = value.keys() >= record.fields.keys()
        echoes = record.shorthands.keys() - record.fields.keys() if is_whole else ()
        return {k: v for k, v in value.items() if k not in echoes} if echoes else value

    stripped: Fields = _each_record(schema, (), row, strip) if schema else row
    return stripped


def folded(
    schema: Field | None, fields: Fields, renamed: Container[Path], problems: list[Problem]
) -> Fields:
    """Fields with each shorthand replaced by the fields that it stands for, where that is known."""

    def fold(record: Field, at: Path, value: Fields) -> Fields:
        for name in record.shorthands:
            if name in value and name not in record.fields and (*at, name) not in renamed:
                value = _fold(record, at, name, value, problems)
        return value

    result: Fields = _each_record(schema, (), fields, fold) if schema else fields
    return result


def _fold(record: Field, at: Path, name: str, value: Fields, problems: list[Problem]) -> Fields:
    targets = record.shorthands[name].stands_for
    if not targets or not all(has_room(value, path) for path in targets):
        return value
    rest = {key: item for key, item in value.items() if key != name}
    if value[name] is None:
        return rest
    given = [value_at(value, path, None) for path in targets]
    meant = [_converted(record, name, path, value[name]) for path in targets]
    # A dump has every new field, and the first one's value again under the old name.
    if None not in given and (meant[0] is OMIT or equal(given[0], meant[0])):
        return rest
    if any(item is OMIT for item in meant):
        return value  # Only the gateway can expand it.
    here = ".".join((*at, name))
    for path, own, item in zip(targets, given, meant, strict=True):
        if own is None:
            rest = with_value(rest, path, item)
        elif not equal(own, item):
            text = f"sets {'.'.join((*at, *path))}, which is also given and differs"
            problems.append(error("field-combination", here, text, "Keep only the new fields.", ""))
    problems.append(rewritten(here, f"is sent as {listed('.'.join(path) for path in targets)}"))
    return rest


def _converted(record: Field, name: str, path: Path, value: Any) -> Any:
    """A shorthand's value as one of its fields holds it, or OMIT if that is not known."""
    target = field_at(record, path)
    if target is None:
        return OMIT
    if same_form(target, record.shorthands[name]):
        return value
    if name == "consumer_claim" and isinstance(value, list):  # Each claim became a path.
        return [[claim] for claim in value]
    host = _ADDRESS_LISTS.get(name)
    if not (target.elements and host in target.elements.fields and isinstance(value, list)):
        return OMIT
    parts = [str(address).rpartition(":") for address in value]
    if not all(where and port.isascii() and port.isdecimal() for where, _, port in parts):
        return OMIT
    return [{host: where, "port": int(port)} for where, _, port in parts]


def _each_record(field: Field, at: Path, value: Any, visit: Visit) -> Any:
    """Visits the records that have shorthands. Gives its input if no visit changes anything."""
    if not _has_shorthands(field):
        return value
    if field.elements and isinstance(value, list):
        items = [_each_record(field.elements, at, item, visit) for item in value]
        return value if items == value else items
    if not isinstance(value, dict):
        return value
    field = field.variant(value)
    if field.shorthands:
        value = visit(field, at, value)
    changed = {
        name: new
        for name, item in value.items()
        if isinstance(item, dict | list)
        and (child := field.values or field.fields.get(name))
        and (new := _each_record(child, (*at, name), item, visit)) is not item
    }
    return value | changed if changed else value


@lru_cache(maxsize=8192)
def _has_shorthands(field: Field) -> bool:
    members = [*field.fields.values(), *field.variants.values(), field.elements, field.values]
    return bool(field.shorthands) or any(_has_shorthands(m) for m in members if m)
