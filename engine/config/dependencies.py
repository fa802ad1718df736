"""Which entities of a config need which others."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from engine.config.kinds import KINDS, kind_of
from engine.config.model import Config, Entity, canonical_json
from engine.config.partials import links_of, named_in
from engine.config.values import texts

Ref = tuple[str, str]
"""An entity's type and key."""

_VAULT = re.compile(r"\{vault://([^/}]+)/")


def ref_of(entity: Entity) -> Ref:
    return entity.type, entity.key


def parents_of(entity: Entity) -> list[Ref]:
    """What its reference fields name, whether or not that exists."""
    references = kind_of(entity.type).references.items()
    return [(to, str(entity.fields[name])) for name, to in references if entity.fields.get(name)]


class Dependencies:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._ids: dict[str, dict[str, str]] = {}

    def get(self, ref: Ref) -> Entity | None:
        return self.config.of(ref[0]).get(ref[1])

    def needs(self, entity: Entity) -> list[Ref]:
        """Its parents and everything else that it uses, if they are in the config."""
        found = (self._find(*ref) for ref in (*parents_of(entity), *self._mentions(entity)))
        return [ref for ref in found if ref]

    def children(self, ref: Ref) -> list[Ref]:
        return self._children.get(ref, [])

    def users(self, ref: Ref) -> list[Ref]:
        """Those that use it with no reference field, as a service uses an upstream."""
        return self._users.get(ref, [])

    @cached_property
    def _children(self) -> dict[Ref, list[Ref]]:
        children = defaultdict(list)
        for entity in self.config:
            for parent in parents_of(entity):
                children[parent].append(ref_of(entity))
        return children

    @cached_property
    def _users(self) -> dict[Ref, list[Ref]]:
        users = defaultdict(list)
        for entity in self.config:
            for used in filter(None, (self._find(*ref) for ref in self._mentions(entity))):
                users[used].append(ref_of(entity))
        return users

    def _mentions(self, entity: Entity) -> Iterator[Ref]:
        fields = entity.fields
        if entity.type == "services":
            yield "upstreams", str(fields.get("host"))
            yield from (("ca_certificates", i) for i in texts(fields.get("ca_certificates")))
        elif entity.type == "plugins":
            yield from (("partials", named_in(link)) for link in links_of(fields))
            if isinstance(own := fields.get("config"), dict):
                yield from (("ca_certificates", i) for i in texts(own.get("ca_certificates")))
                if own.get("anonymous"):
                    yield "consumers", str(own["anonymous"])
        elif entity.type not in KINDS:
            # A custom plugin's credential has its consumer's id.
            yield "consumers", str(fields.get("consumer"))
        if self.config.of("vaults"):
            yield from (("vaults", prefix) for prefix in _VAULT.findall(canonical_json(fields)))

    def _find(self, entity_type: str, name_or_id: str) -> Ref | None:
        table = self.config.of(entity_type)
        if name_or_id in table:
            return entity_type, name_or_id
        if entity_type not in self._ids:
            self._ids[entity_type] = {entity.id.lower(): key for key, entity in table.items()}
        key = self._ids[entity_type].get(name_or_id.lower())
        return (entity_type, key) if key else None
