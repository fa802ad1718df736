"""A database as rows by type and id, and the constraints between them."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from engine.compat.defaults import default_of
from engine.compat.payload import references_of
from engine.compat.profile import Profile
from engine.compat.quirks import is_legacy
from engine.config.kinds import KINDS, kind_of
from engine.config.model import Entity, canonical_json, derive_id
from engine.config.partials import links_of
from engine.config.values import texts
from engine.kong.tables import Row, has_tags

Table = dict[str, Row]
State = dict[str, Table]
"""Type -> id -> row, as the Admin API spells it. States share rows, so none is changed in place."""
Ref = tuple[str, str]
"""A row's type and id."""
Group = tuple[str, ...]

GUARDS = ("plugins", "filter_chains")
PLACE: Group = KINDS["plugins"].identity
"""No two plugins have the same name and scope."""


class Layout:
    """How the types of one gateway depend on each other, and what in them must be unique."""

    def __init__(
        self,
        profile: Profile,
        types: Iterable[str],
        owner: tuple[str, ...],
        workspace: str | None,
        read_at: float,
    ) -> None:
        self.read_at = read_at
        """A key's `ttl` in a row is the seconds that were left then."""
        self.workspace = workspace
        self.schemas = profile.schemas
        self.legacy_paths = is_legacy(profile.build)
        self.owner = owner
        every = [*KINDS, *sorted(set(types) - KINDS.keys())]
        self.references = {t: references_of(profile, t) for t in every}
        self.unique = {t: self._unique(t) for t in every}
        self.types = self._in_order(every)

    def _unique(self, entity_type: str) -> tuple[Group, ...]:
        schema = self.schemas.of(entity_type)
        marked = [(n,) for n, f in schema.fields.items() if f.rules.get("unique")] if schema else []
        groups = dict.fromkeys([*kind_of(entity_type).unique, *marked])
        return tuple(group for group in groups if group != ("cert_digest",))

    def _in_order(self, types: list[str]) -> tuple[str, ...]:
        """Each type after those that it refers to. Known types keep their own order."""
        needs = {t: set(self.references[t].values()).intersection(types) - {t} for t in types}
        for earlier, later in pairwise(KINDS):
            needs[later].add(earlier)
        try:
            return tuple(TopologicalSorter({t: sorted(needs[t]) for t in types}).static_order())
        except CycleError:
            return tuple(types)  # No order suits every config then, and Kong will say so.

    def first_id(self, entity: Entity) -> str:
        """Workspaces share one table, so equal names in two of them must not give one id."""
        own = entity.id.lower()
        return derive_id(entity.type, f"{self.workspace}/{own}") if self.workspace else own

    def owns(self, row: Row) -> bool:
        return has_tags(row, self.owner)

    def tagged(self, row: Row) -> Row:
        return row if self.owns(row) else {**row, "tags": with_owner(row.get("tags"), self.owner)}

    def parents(self, entity_type: str, row: Row) -> Iterator[Ref]:
        for name, parent_type in self.references[entity_type].items():
            if parent := parent_id(row, name):
                yield parent_type, parent
        # These are plain lists of ids in the schemas, but Kong depends on them all the same.
        holder = row.get("config") if entity_type == "plugins" else row
        if isinstance(holder, dict):
            for authority in holder.get("ca_certificates") or ():
                yield "ca_certificates", str(authority)
        for link in links_of(row) if entity_type == "plugins" else ():
            yield "partials", str(link.get("id"))

    def default(self, entity_type: str, row: Row, name: str) -> Any:
        schema = self.schemas.of(entity_type, row.get("name"))
        return default_of(schema.fields[name]) if schema and name in schema.fields else None

    def protocols(self, entity_type: str, row: Row) -> set[str]:
        listed = row.get("protocols") or self.default(entity_type, row, "protocols")
        return set(texts(listed) or ("http", "https"))


def with_owner(tags: Iterable[str] | None, owner: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys([*(tags or ()), *owner]))


def parent_id(row: Row, name: str) -> str | None:
    parent = row.get(name)
    return parent.get("id") if isinstance(parent, dict) else None


def values_of(row: Row, group: Group) -> tuple[Any, ...] | None:
    """What a row claims in a group of fields, or None if it claims nothing."""
    if group == ("cert",):
        return ("".join(str(row.get("cert")).split()),)  # Kong goes by the digest, not the text.
    values = tuple([_plain(row.get(name)) for name in group])
    return None if values.count(None) == len(values) else values


def _plain(value: Any) -> Any:
    if isinstance(value, dict) and "id" in value:
        return value["id"]
    return canonical_json(value) if isinstance(value, dict | list) else value


def ids_from(entity_type: str, first: str) -> Iterator[str]:
    """An id, then others to fall back on. Always the same ones, so a later plan finds them."""
    while True:
        yield first
        first = derive_id(entity_type, f"after {first}")
