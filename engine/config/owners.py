"""Who owns what in a database. The entities of others are shown, and never written.

A whole config has every row of a database, with all its tags. It has no owner, so it is never sent.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace

from engine.config.k8s import CONTROLLER_TAG
from engine.config.model import DEFAULT_OWNER, Config, Entity
from engine.config.secrets import Masker
from engine.config.values import as_set, texts

OURS = "kongtui"


@dataclass(frozen=True)
class Other:
    """An entity that is not ours. Its name and owner are masked."""

    type: str
    name: str
    owner: str


class Others:
    """The entities of a whole database that a config leaves alone."""

    def __init__(
        self,
        whole: Config,
        owner: tuple[str, ...],
        masker: Masker,
        adopted: Container[tuple[str, str]] = (),
    ) -> None:
        self._whole, self._owner, self._masker = whole, owner, masker
        theirs = (e for e in whole if not is_owned(e, owner) and (e.type, e.id) not in adopted)
        self._entities = sorted(theirs, key=_reach)

    def __len__(self) -> int:
        return len(self._entities)

    def __iter__(self) -> Iterator[Other]:
        """Those that can touch the most requests come first."""
        text = self._masker.text
        for entity in self._entities:
            name, owner = self._whole.name_of(entity), owner_of(entity, self._owner)
            yield Other(entity.type, text(name), text(owner))

    @property
    def owners(self) -> str:
        """Such as `12 untagged; 3 Ingress Controller`."""
        counts = Counter(owner_of(entity, self._owner) for entity in self._entities)
        parts = [f"{number:,} {owner}" for owner, number in counts.most_common(3)]
        return self._masker.text("; ".join(parts + ["and more"] * (len(counts) > 3)))


def _reach(entity: Entity) -> int:
    if entity.type == "plugins":
        return 1 if entity.fields.keys() & {"service", "route", "consumer"} else 0
    return {"routes": 2, "services": 3}.get(entity.type, 4)


def with_tags(ours: Config) -> Config:
    """The whole config of a database in which everything is ours."""
    return Config((tagged(entity, ours.owner) for entity in ours), owner=(), from_env=ours.from_env)


def tagged(entity: Entity, owner: tuple[str, ...]) -> Entity:
    tags = as_set([*texts(entity.fields.get("tags")), *owner])
    return replace(entity, fields=entity.fields | {"tags": tags})


def beside(whole: Config, ours: Config) -> Config:
    """A whole config, with `ours` in place of what was ours in it."""
    theirs = (entity for entity in whole if not is_owned(entity, ours.owner))
    return Config([*theirs, *with_tags(ours)], owner=(), from_env=whole.from_env | ours.from_env)


def our_part(whole: Config, owner: tuple[str, ...]) -> Config:
    """As a source would say it. Only the default owner tag is not written there."""

    def plain(entity: Entity) -> Entity:
        fields = {name: value for name, value in entity.fields.items() if name != "tags"}
        tags = [tag for tag in texts(entity.fields.get("tags")) if (tag,) != DEFAULT_OWNER]
        return replace(entity, fields=fields | {"tags": tags} if tags else fields)

    ours = (entity for entity in whole if is_owned(entity, owner))
    entities = map(plain, ours) if owner == DEFAULT_OWNER else ours
    return Config(entities, owner=owner, from_env=whole.from_env)


def is_owned(entity: Entity, owner: Iterable[str]) -> bool:
    """For an entity of a whole config."""
    return set(texts(entity.fields.get("tags"))).issuperset(owner)


def owner_of(entity: Entity, owner: tuple[str, ...]) -> str:
    """Who an entity of a whole config belongs to. Kong records nothing but its tags."""
    tags = texts(entity.fields.get("tags"))
    if CONTROLLER_TAG in tags:
        return "Ingress Controller"
    if is_owned(entity, owner):
        return OURS
    if is_owned(entity, DEFAULT_OWNER):
        return "another kongtui"
    return f"tagged {', '.join(tags)}" if tags else "untagged"
