"""References as a person reads them. Inside a config, they hold keys that only kongtui knows."""

from dataclasses import replace

from engine.config.kinds import kind_of
from engine.config.model import Config, Entity


def target_of(config: Config, entity: Entity, name: str) -> Entity | None:
    """What a reference field names, if that is in the config."""
    return config.of(kind_of(entity.type).references[name]).get(str(entity.fields.get(name)))


def as_written(config: Config, entity: Entity, name: str) -> object:
    """A reference as a file has it: the other entity's name or, if it has none, its id."""
    target = target_of(config, entity, name)
    if target is None:
        return entity.fields.get(name)
    by_name = target.fields.get(kind_of(target.type).name or "") == target.key
    return target.key if by_name else target.id


def readable(config: Config, entity: Entity) -> Entity:
    """A copy to show or to export, with every reference as written."""
    names = kind_of(entity.type).references.keys() & entity.fields.keys()
    return replace(entity, fields=entity.fields | {n: as_written(config, entity, n) for n in names})
