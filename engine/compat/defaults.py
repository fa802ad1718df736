"""How Kong fills in what a config leaves out, and the reverse: leaving out what it would fill."""

from collections.abc import Callable, Mapping
from typing import Any

from engine.config.model import Fields
from engine.config.schema import Field
from engine.config.values import as_set, equal

Prune = Callable[[Any], Any]
OMIT: Any = object()


def default_of(field: Field) -> Any:
    """The value that a field has when it is left out."""
    if field.default is not None:
        return filled(field, field.default)
    if field.type == "record" and field.rules.get("required") and not field.rules.get("abstract"):
        return filled(field, {})
    return None


def filled(field: Field, value: Any) -> Any:
    """A value with its defaults, its sets in order, and `[]` and `{}` told apart by type."""
    if field.type in ("array", "set") and (isinstance(value, list) or value == {}):
        items = [filled(field.elements, item) if field.elements else item for item in value]
        return as_set(items) if field.type == "set" else items
    if field.type in ("map", "record") and (isinstance(value, dict) or value == []):
        given, field = dict(value), field.variant(value)
        if field.values:
            return {key: filled(field.values, item) for key, item in given.items()}
        return given | {
            name: filled(child, given[name]) if name in given else default_of(child)
            for name, child in field.fields.items()
        }
    return value


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def value_at(fields: Any, path: tuple[str, ...], missing: Any = OMIT) -> Any:
    for name in path:
        if not isinstance(fields, Mapping) or name not in fields:
            return missing
        fields = fields[name]
    return fields


def field_at(field: Field | None, path: tuple[str, ...]) -> Field | None:
    for name in path:
        field = field and field.fields.get(name)
    return field


def pruner(record: Field) -> Callable[[Fields], Fields]:
    """A function that drops what Kong would fill in. With nothing to drop, it gives its input."""
    children = {name: _omitter(child) for name, child in record.fields.items()}
    variants = {variant: pruner(variant) for variant in record.variants.values()}

    def prune(fields: Fields) -> Fields:
        if variants and (own := variants.get(record.variant(fields))):
            return own(fields)
        kept = fields
        for name, value in fields.items():
            omit = children.get(name)
            if omit and (pruned := omit(value)) is not value:
                if kept is fields:
                    kept = dict(fields)
                if pruned is OMIT:
                    del kept[name]
                else:
                    kept[name] = pruned
        return kept

    return prune


def _omitter(field: Field) -> Prune:
    default = default_of(field)
    if field.rules.get("auto") and not field.rules.get("uuid"):
        return lambda value: value  # A null stops Kong from making one up.
    if field.type not in ("record", "map", "array", "set"):
        return lambda value: OMIT if value == default and equal(value, default) else value
    inner = _inside(field)
    if default is None:
        return lambda value: OMIT if value is None else inner(value)

    def omit(value: Any) -> Any:
        whole = filled(field, value)
        if equal(whole, default):
            return OMIT
        pruned = inner(value)
        if field.type == "record" and pruned == {}:
            # A record's own default can differ from its fields' defaults. Say how this one does.
            return {name: item for name, item in whole.items() if item != default.get(name)}
        return pruned

    return omit


def _inside(field: Field) -> Prune:
    """Prunes within a value that itself stays."""
    if field.type == "record":
        prune = pruner(field)
        return lambda v: prune(v) if isinstance(v, dict) else {} if v == [] else v
    member = field.elements or field.values
    if member is None:
        return lambda value: value
    flat = member.type not in ("record", "map", "array", "set")
    inner = _inside(member)

    def prune_map(value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value == [] else value
        pruned = value if flat else {key: inner(item) for key, item in value.items()}
        return value if pruned == value else pruned

    def prune_list(value: Any) -> Any:
        if not isinstance(value, list):
            return [] if value == {} else value
        pruned = value if flat else [inner(item) for item in value]
        if field.type == "set" and len(pruned) > 1:
            pruned = as_set(pruned)
        return value if pruned == value else pruned

    return prune_map if field.type == "map" else prune_list


def rounded(value: Any) -> Any:
    """Numbers as Kong reports them, which is to 14 digits. Gives its input if none is longer."""
    if isinstance(value, dict):
        items = {name: rounded(item) for name, item in value.items()}
        return value if all(items[name] is item for name, item in value.items()) else items
    if isinstance(value, list):
        members = [rounded(item) for item in value]
        return value if all(a is b for a, b in zip(members, value, strict=True)) else members
    if isinstance(value, float) or (isinstance(value, int) and 10**14 <= abs(value) < 10**300):
        short = float(f"{value:.14g}")
        return int(short) if short.is_integer() else value if short == value else short
    return value
