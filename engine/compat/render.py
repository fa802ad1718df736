"""A config in one profile's own spelling, and the way back."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from engine.compat import linked, quirks
from engine.compat.dialect import Dialects
from engine.compat.payload import STUB_UPSTREAM, build_payload, is_prehashed, references_of
from engine.compat.problem import Collector, Problem, error
from engine.compat.profile import Profile
from engine.compat.route_order import escaped_path_problems
from engine.compat.shorthands import without_echoes
from engine.config import load, paths
from engine.config.finding import Finding, worst_first
from engine.config.kinds import KINDS, OPEN_SOURCE
from engine.config.model import DEFAULT_OWNER, Config, Entity, Fields
from engine.config.partials import links_of, partial_of
from engine.config.shapes import Shapes


class Rendered:
    """One config for one profile. Beyond settling, the work is done when first asked for."""

    def __init__(self, config: Config, profile: Profile) -> None:
        self.profile = profile
        self.dialects = Dialects(profile)
        self._partials = Config(
            replace(partial, fields=self.dialects.of(partial).settle(partial.fields).fields)
            for partial in config.of("partials").values()
        )
        self._collector = Collector(config, profile.build.label)
        self._exact: dict[tuple[str, str], Fields] = {}
        entities = [self._settle(entity) for entity in config]
        unchanged = all(new is old for new, old in zip(entities, config, strict=True))
        self.settled = config if unchanged else config.with_entities(entities)

    def _settle(self, entity: Entity) -> Entity:
        dialect = self.dialects.of(entity)
        fields, exact, problems = dialect.settle(entity.fields)
        if "partials" in fields and entity.type == "plugins":
            problems = list(problems)
            fields = linked.settled(fields, self._partials, dialect.schema, problems)
            exact = linked.settled(exact, self._partials, dialect.schema, [])
        if problems:
            self._collector.add(entity, problems)
        if exact is not fields:
            self._exact[entity.type, entity.key] = exact
        if fields is entity.fields:
            return entity
        return Entity(entity.type, entity.key, fields, entity.hashed, entity.origin)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """What was rewritten, and what cannot be rendered with its meaning kept."""
        collector = Collector(self.settled, self.profile.build.label)
        for entity, problem in self._problems():
            collector.add(entity, [problem])
        return worst_first((*self._collector.findings(), *collector.findings()))

    def _problems(self) -> Iterable[tuple[Entity, Problem]]:
        if quirks.is_legacy(self.profile.build):
            yield from escaped_path_problems(self.settled)
        if self.profile.build.dbless and self.profile.build.role != "data_plane":
            yield from _outside_references(self.settled, self.profile)
            yield from _untransformable(self.settled, self.profile)

    def row(self, entity: Entity) -> Fields:
        """A settled entity as this gateway takes it. References are still keys."""
        fields = entity.fields
        if self._exact and self.settled.of(entity.type).get(entity.key) == entity:
            fields = self._exact.get((entity.type, entity.key), fields)
        dialect = self.dialects.of(entity)
        row = dict(dialect.spell(fields))
        if "partials" in row and entity.type == "plugins":
            row = linked.with_paths(row, self.settled, dialect.schema)
        if "ttl" in row and not self.profile.build.dbless and quirks.ends_at(entity):
            # A database takes the seconds left, so only here does the clock matter.
            row["ttl"] = max(1, round(row["ttl"] - time.time()))
        return row

    @cached_property
    def payload(self) -> bytes:
        """For a DB-less gateway. Each list is in the order of `settled`."""
        return build_payload(self.settled, self.profile, self.row)

    @cached_property
    def hash(self) -> str:
        """What a gateway that runs the payload reports."""
        return hashlib.md5(self.payload, usedforsecurity=False).hexdigest()


def render(config: Config, profile: Profile) -> Rendered:
    return Rendered(config, profile)


def settle(config: Config, profile: Profile) -> Config:
    """The one form shared by all configs that mean the same to a profile, in canonical spelling."""
    return Rendered(config, profile).settled


def read_back(
    tables: Mapping[str, Sequence[Fields]],
    profile: Profile,
    shapes: Shapes,
    *,
    owner: tuple[str, ...] = DEFAULT_OWNER,
    now: float,
) -> Config:
    """The settled config that a gateway's rows stand for. `now` is when they were read."""
    rows = dict(tables)
    for entity_type in rows.keys() - (set(OPEN_SOURCE) - {"plugins"}):
        rows[entity_type] = [
            without_echoes(profile.schemas.of(entity_type, row.get("name")), row)
            for row in rows[entity_type]
        ]
    if quirks.is_legacy(profile.build):
        rows["routes"] = [quirks.with_paths(r, paths.from_legacy) for r in rows.get("routes", ())]
    rows["upstreams"] = [u for u in rows.get("upstreams", ()) if u.get("name") != STUB_UPSTREAM]
    rows["keyauth_credentials"] = [
        {**key, "ttl": int(now + key["ttl"])} if key.get("ttl") else key
        for key in rows.get("keyauth_credentials", ())
    ]
    config = load.from_tables(rows, shapes, legacy_paths=False, owner=owner)
    return settle(config, profile)


def _outside_references(config: Config, profile: Profile) -> Iterable[tuple[Entity, Problem]]:
    hint = "Add it to the config: with no database, a gateway has nothing else."
    for entity_type, table in config.tables.items():
        for name, target_type in references_of(profile, entity_type).items():
            targets = config.of(target_type)
            strays = [
                entity
                for entity in table.values()
                if type(key := entity.fields.get(name)) is str and key not in targets
            ]
            ids = {target.id for target in targets.values()} if strays else set()
            problem = error("outside-reference", name, "must be part of the config", hint)
            yield from ((entity, problem) for entity in strays if entity.fields[name] not in ids)
    for plugin in config.of("plugins").values():
        if not all(partial_of(link, config) for link in links_of(plugin.fields)):
            yield plugin, error("outside-reference", "partials", "must be part of the config", hint)


def _untransformable(config: Config, profile: Profile) -> Iterable[tuple[Entity, Problem]]:
    """One hashed credential stops Kong from hashing any, also in tables that only it knows."""
    unknown = config.tables.keys() - KINDS.keys()
    if not unknown or not is_prehashed(config):
        return
    text = "may need hashing, which Kong skips because other credentials are hashed already,"
    hint = "Give the other credentials' plain secrets, or export this one from Kong as well."
    for entity_type in sorted(unknown):
        schema = profile.schemas.of(entity_type)
        for name, field in schema.fields.items() if schema else ():
            for entity in config.of(entity_type).values() if field.rules.get("encrypted") else ():
                if name in entity.fields and not entity.hashed:
                    yield entity, error("mixed-hashing", name, text, hint)
