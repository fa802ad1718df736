"""Gives each wanted entity the id that it will have, and finds clashes with other owners."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from engine.compat.quirks import ends_at
from engine.compat.render import Rendered
from engine.config.kinds import KINDS, kind_of
from engine.config.link import identity_key
from engine.config.model import Config, Entity
from engine.config.partials import links_of, named_in
from engine.config.rows import ALL_TAGS
from engine.kong.database.hashes import hash_in
from engine.kong.database.layout import (
    Group,
    Layout,
    State,
    Table,
    ids_from,
    values_of,
)
from engine.kong.tables import Row, has_tags


@dataclass(slots=True)
class Match:
    entity: Entity
    row: Row
    """In the gateway's spelling, with ids for references."""
    id: str = ""


@dataclass(frozen=True)
class Clash:
    entity: Entity
    theirs: Row
    fields: Group
    adoptable: bool
    """False if theirs is a different entity, which taking over would delete."""


class Matcher:
    def __init__(
        self, rendered: Rendered, live: State, owned: Config, layout: Layout, now: float
    ) -> None:
        self._wanted = rendered.settled
        self._live = live
        self._owned = owned
        self._layout = layout
        self._ids: dict[str, dict[str, str]] = {}
        self._elsewhere = cache(self._index_others)
        self._other_names = cache(self._index_other_names)
        self.matches: dict[str, dict[str, Match]] = {}
        """Type -> id -> match."""
        self.clashes: list[Clash] = []
        self.dangling: list[tuple[Entity, str, str, str]] = []
        """Entities with a reference to nothing, each with the field, the type and the name."""
        for entity_type in layout.types:
            entities = self._wanted.of(entity_type).values()
            # Kong hides a key that has expired, so it would be written again and again.
            alive = (e for e in entities if (end := ends_at(e)) is None or end > now)
            self._match(entity_type, [Match(e, rendered.row(e)) for e in alive])

    def _match(self, entity_type: str, matches: list[Match]) -> None:
        for name, parent_type in self._layout.references[entity_type].items():
            for match in matches:
                if match.row.get(name) is not None:
                    found = self._resolve(match, name, match.row[name], parent_type)
                    match.row[name] = {"id": found}
        for match in matches if entity_type == "plugins" else ():
            if links := links_of(match.row):
                match.row["partials"] = [self._partial(match, link) for link in links]
        table = self._live[entity_type]
        groups = self._layout.unique[entity_type] if matches else ()
        holders = {group: _holders(table, group) for group in groups}
        taken = self.matches[entity_type] = {}

        def offer(match: Match, row_id: str | None) -> None:
            if row_id and not match.id and row_id not in taken:
                match.id, taken[row_id] = row_id, match

        salted = self._salted() if entity_type == "consumers" else ()
        for match in matches:
            if self._states_id(match.entity, table) or match.entity.key in salted:
                offer(match, match.entity.id.lower())
        for group in groups[:1] if entity_type == "plugins" else groups:
            for match in matches:
                if not match.id:
                    offer(match, holders[group].get(values_of(match.row, group)))
        # A plugin elsewhere is another plugin: moving it would leave its routes open.
        if entity_type != "plugins":
            for match in matches:
                if not match.id and (same := self._owned.of(entity_type).get(match.entity.key)):
                    offer(match, same.id)
        for match in matches:
            if match.id:
                continue
            spares = ids_from(entity_type, self._layout.first_id(match.entity))
            while not match.id:
                held = table.get(spare := next(spares))
                if held is None or (entity_type != "plugins" and self._layout.owns(held)):
                    offer(match, spare)
        self._ids[entity_type] = {match.entity.key: match.id for match in matches}
        if not all(map(self._layout.owns, table.values())):
            self._find_clashes(matches, table, holders)

    def _states_id(self, entity: Entity, table: Table) -> bool:
        """Whether the config states its id. Nameless twins do so with their keys."""
        if entity.fields.get("id"):
            return True
        if entity.named or entity.key not in table or self._layout.owns(table[entity.key]):
            return False
        return entity.key != identity_key(entity.type, entity.fields)

    def _salted(self) -> set[object]:
        """The consumers whose ids are part of a password's hash.

        A hash that the database has already was made with the id that its consumer has there.
        """
        credentials = self._wanted.of("basicauth_credentials").values()
        rows = self._live["basicauth_credentials"].values()
        stored = {found.text for row in rows if (found := hash_in("basicauth_credentials", row))}
        return {
            entity.fields.get("consumer")
            for entity in credentials
            if entity.hashed and str(entity.fields.get("password")) not in stored
        }

    def _find_clashes(
        self, matches: Iterable[Match], table: Table, holders: Mapping[Group, Mapping[object, str]]
    ) -> None:
        for match in matches:
            met: dict[str | None, Group] = {}
            for group, by_value in holders.items():
                met.setdefault(by_value.get(values_of(match.row, group)), group)
            met.setdefault(match.id, ("id",))
            for row_id, group in met.items():
                if row_id in table and not self._may_write(table[row_id], match):
                    same = row_id in self.matches[match.entity.type] or group == next(iter(holders))
                    self.clashes.append(Clash(match.entity, table[row_id], group, same))

    def _may_write(self, row: Row, match: Match) -> bool:
        """A CA that the same owner has in another workspace is shared, and not taken over."""
        shared = row["id"] == match.id and has_tags({"tags": row.get(ALL_TAGS)}, self._layout.owner)
        return shared or self._layout.owns(row)

    def _partial(self, match: Match, link: Row) -> Row:
        found = {"id": self._resolve(match, "partials", named_in(link), "partials")}
        return found | {"path": link["path"]} if "path" in link else found

    def _resolve(self, match: Match, name: str, given: object, parent_type: str) -> str:
        key = str(given.get("id") or given.get("name") if isinstance(given, dict) else given)
        found = (
            self._ids.get(parent_type, {}).get(key)
            or self._other_names(parent_type).get(key)
            or self._elsewhere(parent_type).get(key)
        )
        if not found:
            self.dangling.append((match.entity, name, parent_type, key))
        return found or key

    def _index_other_names(self, entity_type: str) -> dict[str, str]:
        """The loader links only the types that it knows, so others may use an id or a name."""
        found = {}
        for match in self.matches.get(entity_type, {}).values():
            found[match.entity.id] = match.id
            if entity_type not in KINDS and "name" in match.row:
                found[match.row["name"]] = match.id
        return found

    def _index_others(self, entity_type: str) -> dict[str, str]:
        """Others' entities by name and by id. Ours that are not in the config will be deleted."""
        name = kind_of(entity_type).name or "name"
        rows = [r for r in self._live.get(entity_type, {}).values() if not self._layout.owns(r)]
        return {r[name]: r["id"] for r in rows if r.get(name)} | {r["id"]: r["id"] for r in rows}


def _holders(table: Table, group: Group) -> dict[object, str]:
    return {values: i for i, row in table.items() if (values := values_of(row, group))}
