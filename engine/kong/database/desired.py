"""The rows that a database must hold for a config, keeping all that is right already."""

from collections.abc import Iterator
from functools import cache

from engine.compat.defaults import OMIT, value_at
from engine.compat.quirks import ends_at
from engine.compat.renames import with_value
from engine.config.hashes import HASHED_FIELD
from engine.config.kinds import MEMBERSHIPS
from engine.config.model import Config, Entity, Fields
from engine.config.partials import links_of
from engine.config.schema import Field
from engine.config.values import equal
from engine.kong.database.hashes import Hash, Keyring, hash_in, is_hashed
from engine.kong.database.layout import Layout, State, parent_id, values_of, with_owner
from engine.kong.database.matching import Match
from engine.kong.tables import Row

Path = tuple[str, ...]

# Kong reports the seconds left, as of some moment of a read and by its own clock.
_TTL_SLACK = 60


class DesiredRows:
    def __init__(
        self, wanted: Config, live: State, held: Config, layout: Layout, keys: Keyring, now: float
    ) -> None:
        """`held` is the rows of `live` that are owned or being adopted, as a config."""
        self._wanted = wanted
        self._live = live
        self._held = held
        self._layout = layout
        self._keys = keys
        self._now = now
        self._by_id = cache(lambda t: {entity.id: entity for entity in held.of(t).values()})
        self._by_unique = cache(self._index_unique)
        self._generated = cache(self._generated_paths)
        self._apart = cache(lambda t: ("id", "tags", "ttl", "partials", *layout.references[t]))

    def row_for(self, match: Match) -> Row:
        """The live row itself, if it needs no write."""
        entity, row = match.entity, {**match.row, "id": match.id}
        fields = entity.fields
        live = self._live[entity.type].get(match.id)
        if live and entity.type == MEMBERSHIPS:
            return live  # It has nothing but its two ends.
        if paths := self._generated(entity.type, _plugin_name(entity)):
            earlier = self._earlier(entity, row)
            for path in paths:
                kept = value_at(earlier, path, None)
                lost = isinstance(kept, Hash) and not is_hashed(entity.type, row)
                if kept is not None and not lost and value_at(row, path) is OMIT:
                    row, fields = with_value(row, path, kept), with_value(fields, path, kept)
        if is_hashed(entity.type, row):
            self._settle_secret(entity, row, live)
        if "ttl" in row:
            row["ttl"] = self._seconds_left(entity, live)
        if live and self._is_there(entity.type, fields, row, live):
            return live
        # A new ttl counts from now, so it must not be given the old key's age.
        if live and live.get("created_at") and row.get("ttl") in (None, live.get("ttl")):
            row["created_at"] = live["created_at"]  # It breaks ties between routes.
        row["tags"] = with_owner(row.get("tags"), self._layout.owner)
        return row

    def _is_there(self, entity_type: str, fields: Fields, row: Row, live: Row) -> bool:
        held = self._by_id(entity_type).get(row["id"])
        if held is None or {*(row.get("tags") or ()), *self._layout.owner} != {
            *(live["tags"] or ())
        }:
            return False
        for name in self._layout.references[entity_type]:
            if parent_id(row, name) != parent_id(live, name):
                return False
        if not _same_partials(links_of(row), links_of(live)):
            return False
        apart, as_they_are = self._apart(entity_type), ["ttl"]
        if secret := HASHED_FIELD.get(entity_type):
            apart, as_they_are = (*apart, secret), [secret]
        if any(row.get(name) != live.get(name) for name in as_they_are):
            return False
        return equal(*({k: f[k] for k in f if k not in apart} for f in (fields, held.fields)))

    def _generated_paths(self, entity_type: str, plugin: str | None) -> list[Path]:
        schema = self._layout.schemas.of(entity_type, plugin)
        return [path for path in _auto_paths(schema) if path != ("id",)] if schema else []

    def _earlier(self, entity: Entity, row: Row) -> Row | None:
        """The row whose generated secrets are this entity's, also where ids have changed."""
        table, groups = self._live[entity.type], self._layout.unique[entity.type]
        by_value = self._by_unique(entity.type).get(values_of(row, groups[0])) if groups else None
        by_key = self._held.of(entity.type).get(entity.key)
        for held in (self._by_id(entity.type).get(row["id"]), by_value, by_key):
            if held and _plugin_name(held) == _plugin_name(entity):
                return table.get(held.id)
        return None

    def _index_unique(self, entity_type: str) -> dict[object, Entity]:
        table, group = self._live[entity_type], self._layout.unique[entity_type][0]
        held = self._by_id(entity_type).items()
        return {v: e for i, e in held if i in table and (v := values_of(table[i], group))}

    def _settle_secret(self, entity: Entity, row: Row, live: Row | None) -> None:
        """Put the stored hash in `row` if it is right, or else the plain secret if known."""
        name = HASHED_FIELD[entity.type]
        secret, stored = row.get(name), hash_in(entity.type, live)
        consumer = parent_id(row, "consumer") if entity.type == "basicauth_credentials" else None
        if entity.hashed and isinstance(secret, str):
            owner = self._wanted.of("consumers").get(str(entity.fields.get("consumer")))
            secret = Hash(secret, consumer and (owner.id if owner else consumer))
        text = secret.text if isinstance(secret, Hash) else str(secret)
        if stored and Hash(text, consumer) == stored:
            secret = stored  # A dump need not say that it is a hash, nor give its consumer's id.
        if isinstance(secret, Hash) and (secret != stored or secret.consumer != consumer):
            secret = self._keys.recover(entity.type, row, secret) or secret
        if isinstance(secret, str) and stored and stored.matches(secret):
            self._keys.found[stored] = secret
            secret = stored if stored.consumer == consumer else secret
        if secret is not None:
            row[name] = secret

    def _seconds_left(self, entity: Entity, live: Row | None) -> object:
        """A key's `ttl` is an end, or a lifetime that Kong counts from the key's creation."""
        ttl, end = entity.fields["ttl"], ends_at(entity)
        if live and live.get("ttl") is not None and isinstance(ttl, int | float):
            due = end or (live.get("created_at") or 0) + ttl
            if abs(self._now + live["ttl"] - due) < _TTL_SLACK:
                return live["ttl"]
        return round(end - self._now) if end else ttl


def _same_partials(wanted: list[Row], live: list[Row]) -> bool:
    """Kong fills in a link's path. The order counts only where partials add to a list."""
    paths = {link.get("id"): link.get("path") for link in live}
    ours, theirs = (
        [(link.get("id"), str(link.get("path") or paths.get(link.get("id")))) for link in links]
        for links in (wanted, live)
    )
    ordered = any(path.endswith("[]") for _, path in theirs)
    return ours == theirs if ordered else set(ours) == set(theirs)


def _plugin_name(entity: Entity) -> str | None:
    return str(entity.fields.get("name")) if entity.type == "plugins" else None


def _auto_paths(record: Field) -> Iterator[Path]:
    for name, field in record.fields.items():
        if field.rules.get("auto") and field.type == "string":
            yield (name,)
        yield from ((name, *path) for path in _auto_paths(field))
