"""A database as a whole: our entities, and those of others, which are shown and never written."""

from collections.abc import Iterable
from dataclasses import dataclass

from engine.compat.profile import Profile
from engine.compat.render import read_back
from engine.config.model import DEFAULT_OWNER, Config, Entity
from engine.config.shapes import Shapes
from engine.config.values import texts
from engine.kong.tables import Tables

OURS = "kongtui"
_CONTROLLER_TAG = "managed-by-ingress-controller"


@dataclass(frozen=True)
class Other:
    """An entity that is not ours. Its name and owner are masked."""

    type: str
    name: str
    owner: str


def whole_config(tables: Tables, profile: Profile, shapes: Shapes, now: float) -> Config:
    """Every row, with all its tags. It has no owner, so it cannot be synced."""
    return read_back(tables, profile, shapes, owner=(), now=now)


def is_owned(entity: Entity, owner: Iterable[str]) -> bool:
    """For an entity of a whole config."""
    return set(texts(entity.fields.get("tags"))).issuperset(owner)


def not_owned(whole: Config, owner: tuple[str, ...]) -> list[Entity]:
    return [entity for entity in whole if not is_owned(entity, owner)]


def owner_of(entity: Entity, owner: tuple[str, ...]) -> str:
    """Who an entity of a whole config belongs to. Kong records nothing but its tags."""
    tags = texts(entity.fields.get("tags"))
    if is_owned(entity, owner):
        return OURS
    if _CONTROLLER_TAG in tags:
        return "Ingress Controller"
    if is_owned(entity, DEFAULT_OWNER):
        return "another kongtui"
    return f"tagged {', '.join(tags)}" if tags else "untagged"
