"""What several gateways' schemas, taken together, say about the form of a value.

This is for reading and masking, not for validating: a shape never refuses anything.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from engine.config.schema import Field, Schemas


class Shape:
    """One field as each gateway describes it. Where they differ, the first one wins.

    A record has the fields of all its variants.
    """

    def __init__(self, versions: Iterable[Field | None]) -> None:
        self._versions = [v for own in versions if own for v in (*own.variants.values(), own)]
        self.type = self._versions[0].type if self._versions else None
        """None if no schema knows the field."""
        self.has_default = any(version.default is not None for version in self._versions)
        self.encrypted = any(version.rules.get("encrypted") for version in self._versions)
        self.referenceable = any(version.rules.get("referenceable") for version in self._versions)

    @cached_property
    def fields(self) -> Mapping[str, "Shape"]:
        """A record's fields and shorthands."""
        named: dict[str, list[Field]] = {}
        for version in self._versions:
            for name, field in (version.fields | version.shorthands).items():
                named.setdefault(name, []).append(field)
        return {name: Shape(versions) for name, versions in named.items()}

    @cached_property
    def elements(self) -> "Shape":
        return Shape(version.elements for version in self._versions) if self.type else UNKNOWN

    @cached_property
    def values(self) -> "Shape":
        return Shape(version.values for version in self._versions) if self.type else UNKNOWN

    def child(self, name: str) -> "Shape":
        return self.fields.get(name) or self.values

    @cached_property
    def moves(self) -> Mapping[str, tuple[str, ...]]:
        """Shorthand -> the path that it stands for, where the value itself stays the same."""
        moves, current = {}, set[str]()
        for version in self._versions:
            current.update(version.fields)
            for name, shorthand in version.shorthands.items():
                if name not in current and (path := _plain_move(version, shorthand)):
                    moves[name] = path
                    current.add(name)
        return moves


UNKNOWN = Shape(())


def _plain_move(record: Field, shorthand: Field) -> tuple[str, ...] | None:
    path = shorthand.replaced_by
    if not path:
        return None
    for name in path:
        if name not in record.fields:
            return None
        record = record.fields[name]
    return path if _form(record) == _form(shorthand) else None


def _form(field: Field) -> tuple[str, str | None]:
    return field.type, field.elements.type if field.elements else None


class Shapes:
    def __init__(self, schemas: Sequence[Schemas]) -> None:
        self._schemas = schemas
        self._shapes: dict[tuple[str, str | None], Shape] = {}

    def of(self, entity_type: str, name: object = None) -> Shape:
        """The shape of an entity. `name` is its name field, which picks a plugin's schema."""
        plugin = name if entity_type == "plugins" and isinstance(name, str) else None
        if (shape := self._shapes.get((entity_type, plugin))) is None:
            knowing = [s for s in self._schemas if plugin in s.plugins] or self._schemas
            shape = Shape(schemas.of(entity_type, plugin) for schemas in knowing)
            self._shapes[entity_type, plugin] = shape
        return shape
