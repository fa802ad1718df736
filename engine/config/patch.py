"""Changes to single entities, and the result of applying them to a config."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from engine.config.hashes import HASHED_FIELD
from engine.config.kinds import CHILDREN, KINDS, kind_of
from engine.config.link import identity_key
from engine.config.model import Config, Entity, Fields
from engine.config.values import equal

Path = tuple[str, ...]
Address = tuple[str, str]
"""An entity's type and key."""
Settle = Callable[[Entity], Fields]
"""Gives an entity's fields without those that have their default value."""

ABSENT: Any = object()
"""The value of a field that is not there."""
SAME = "the source says the same"


@dataclass(frozen=True)
class Patch:
    type: str
    key: str
    """The entity's key in the config under the patch."""
    values: Mapping[Path, Any]
    adds: bool = False
    """The config under the patch has no such entity, so `values` is all of it."""


@dataclass(frozen=True)
class Patched:
    config: Config
    results: tuple[Patch | str, ...]
    """For each patch: the part of it that changed something, or why none did."""
    moved: Mapping[Address, str]
    """The new key of each entity whose key changed, such as a target with a new address."""

    def key_below(self, entity_type: str, key: str) -> str:
        """The key that one of its entities has in the config under the patches."""
        moves = self.moved.items()
        return next((old for (t, old), new in moves if (t, new) == (entity_type, key)), key)


def value_at(fields: Any, path: Path) -> Any:
    for name in path:
        if not isinstance(fields, Mapping) or name not in fields:
            return ABSENT
        fields = fields[name]
    return fields


def with_values(fields: Fields, values: Mapping[Path, Any]) -> Fields:
    for path, value in values.items():
        fields = _with_value(fields, path, value)
    return fields


def _with_value(fields: Fields, path: Path, value: Any) -> Fields:
    name = path[0]
    if len(path) > 1:
        if value is ABSENT and value_at(fields, path) is ABSENT:
            return fields
        inner = fields.get(name)
        value = _with_value(inner if isinstance(inner, dict) else {}, path[1:], value) or ABSENT
    if value is ABSENT:
        return {other: item for other, item in fields.items() if other != name}
    return fields | {name: value}


def differences(old: Fields, new: Fields) -> dict[Path, Any]:
    """The values that turn `old` into `new`. A list counts as one value."""
    return dict(_differences((), old, new))


def _differences(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any]]:
    a: Any = {} if old is ABSENT else old
    b: Any = {} if new is ABSENT else new
    if isinstance(a, dict) and isinstance(b, dict) and (a or b):
        for name in sorted(a.keys() | b.keys()):
            yield from _differences((*path, name), a.get(name, ABSENT), b.get(name, ABSENT))
    elif not equal(old, new):
        yield path, new


def lay(base: Config, patches: Iterable[Patch], settle: Settle) -> Patched:
    """Applies the patches in order. A value that the base has already is dropped from its patch."""
    changed: dict[Address, Entity] = {}
    results: list[Patch | str] = []
    for patch in patches:
        address = patch.type, patch.key
        entity = changed.get(address) or base.of(patch.type).get(patch.key)
        result = _needed(patch, entity, settle)
        if isinstance(result, Patch):
            new = _patched(entity or Entity(patch.type, patch.key, {}), result)
            result = _obstacle(base, entity, new, result) or result
            if isinstance(result, Patch):
                changed[address] = new
        results.append(result)
    if not changed:
        return Patched(base, tuple(results), {})
    entities, moved = _relinked(base, changed)
    return Patched(base.with_entities(entities), tuple(results), moved)


def _needed(patch: Patch, entity: Entity | None, settle: Settle) -> Patch | str:
    if entity is None:
        return patch if patch.adds else "its entity is gone"
    now = settle(entity)
    if equal(now, settle(_patched(entity, patch))):
        return SAME
    # One value at a time, so that each field follows the source again once the source agrees.
    values = {
        path: value
        for path, value in patch.values.items()
        if not equal(now, settle(replace(entity, fields=with_values(entity.fields, {path: value}))))
    }
    return Patch(patch.type, patch.key, values or patch.values)


def _patched(entity: Entity, patch: Patch) -> Entity:
    hashed = entity.hashed and (HASHED_FIELD.get(entity.type),) not in patch.values
    return replace(entity, fields=with_values(entity.fields, patch.values), hashed=hashed)


def _obstacle(base: Config, old: Entity | None, new: Entity, patch: Patch) -> str | None:
    for name, target in kind_of(new.type).references.items():
        key = patch.values.get((name,))
        if isinstance(key, str) and key not in base.of(target):
            return f"its {kind_of(target).singular} is gone"
    key = _key_after(old, new) if old else new.key
    if key != new.key and key in base.of(new.type):
        return f"such a {kind_of(new.type).singular} exists already"
    return None


def _key_after(old: Entity, new: Entity) -> str:
    """An entity with no name has a key that is made from its fields."""
    if new.named:
        return new.key
    key = identity_key(new.type, new.fields)
    return new.key if key == identity_key(old.type, old.fields) else key


def _relinked(
    base: Config, changed: Mapping[Address, Entity]
) -> tuple[list[Entity], dict[Address, str]]:
    """All entities, where those that refer to an entity with a new key follow it."""
    tables = {entity_type: dict(table) for entity_type, table in base.tables.items()}
    for (entity_type, key), entity in changed.items():
        tables.setdefault(entity_type, {})[key] = entity
    entities: list[Entity] = []
    moved: dict[Address, str] = {}
    for entity_type in dict.fromkeys([*KINDS, *tables]):
        references = kind_of(entity_type).references
        for key, entity in tables.get(entity_type, {}).items():
            old = base.of(entity_type).get(key, entity)
            for name, target in references.items() if moved else ():
                if parent := moved.get((target, str(entity.fields.get(name)))):
                    entity = replace(entity, fields=entity.fields | {name: parent})
            if entity is not old and (new_key := _key_after(old, entity)) != key:
                moved[entity_type, key] = new_key
                # Others may know it by its id, which would change with its key.
                kept_id = {"id": old.id} if CHILDREN.get(entity_type) else {}
                entity = replace(entity, key=new_key, fields=entity.fields | kept_id)
            entities.append(entity)
    return entities, moved
