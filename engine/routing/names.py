"""How entities are named, and how they name each other."""

from engine.config.model import Entity


def name_or_id(entity: Entity) -> str:
    return entity.key if entity.named else entity.id


def reference(entity: Entity, field: str) -> str | None:
    """The key of the entity that a field names. A config with errors can hold any value there."""
    value = entity.fields.get(field)
    return str(value) if value else None
