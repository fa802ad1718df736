"""`FIELD=VALUE`, as `kongtui set` takes it."""

from collections.abc import Sequence
from typing import Any

from engine.config.model import Fields
from engine.config.patch import Path, with_values
from engine.config.shapes import Shape
from engine.config.tree import TreeReader
from engine.errors import BadInput

_EXAMPLE = "Write FIELD=VALUE, such as `weight=0` or `config.minute=100`."


def assigned(fields: Fields, assignments: Sequence[str], shape: Shape) -> Fields:
    """The fields with these values in them. They are not canonical yet."""
    for number, assignment in enumerate(assignments, 1):
        field, equals, text = assignment.partition("=")
        if not equals or not all(field.split(".")):
            # The message does not quote it. It may be a secret that was typed without its field.
            raise BadInput(f"Argument {number} after the entity is not FIELD=VALUE.", _EXAMPLE)
        path = field_path(field, shape)
        fields = _put(fields, path, _value(field, text, _shape_at(shape, path)))
    return fields


def field_path(field: str, shape: Shape) -> Path:
    """An old spelling, such as `config.redis_host`, gives the path that it stands for."""
    path: list[str] = []
    for name in field.strip().replace("[", ".").replace("]", "").split("."):
        steps = shape.moves.get(name, (name,))
        path += steps
        shape = _shape_at(shape, steps)
    return tuple(path)


def _shape_at(shape: Shape, path: Path) -> Shape:
    for name in path:
        shape = shape.elements if shape.type in ("array", "set") else shape.child(name)
    return shape


def _value(field: str, text: str, shape: Shape) -> Any:
    is_text = shape.type == "string" or field == "url"
    # YAML would cut `Back at 5 # sorry`, fold a PEM's lines, and take `{vault://a}` for a mapping.
    if is_text and text.strip() not in ("", "~", "null") and text[0] not in "\"'":
        return text
    documents, problems = TreeReader().read(text)
    if problems or len(documents) > 1:
        why = problems[0].message if problems else "It has several documents."
        raise BadInput(
            f"The value of {field} is not YAML. {why}", "If it is text, put it in quotes."
        )
    return documents[0][1] if documents else None


def _put(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    name, rest = path[0], path[1:]
    if not isinstance(value, list):
        record = value if isinstance(value, dict) else {}
        return with_values(record, {(name,): _put(record.get(name), rest, new)})
    if not (name.isascii() and name.isdecimal() and int(name) < len(value)):
        hint = "Items count from 0. To add or remove one, give the whole list: `paths=[/a, /b]`."
        raise BadInput(f"The list has no item `{name}`.", hint)
    return [_put(item, rest, new) if i == int(name) else item for i, item in enumerate(value)]
