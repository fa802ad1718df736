"""Turning rows into a config quickly, when nearly the same rows have been turned into one before.

A push converts a database's rows several times: as read, as planned and as read back. They differ
only in what is written, so only those rows need the work again.
"""

from collections.abc import Callable, Iterable
from copy import copy

from engine.config.kinds import KINDS, OPEN_SOURCE
from engine.config.link import identity_key
from engine.config.model import Config, Entity
from engine.kong.database.layout import Ref, State, parent_id
from engine.kong.tables import Tables

FEW = 0.25
"""With a larger share of changed rows, converting all of them is as quick."""


def patched(
    config: Config, old: Tables, new: Tables, convert: Callable[[Tables], Config]
) -> Config | None:
    """What `convert(new)` gives, from the `config` that `convert(old)` gave.

    Each row must refer only to rows beside it. None if a change may reach further than its own
    row: with a rename, with rows that differ only by id, and with Enterprise's types.
    """
    if sum(map(len, old.values())) != len(config):
        return None
    if any(rows and t not in OPEN_SOURCE for tables in (old, new) for t, rows in tables.items()):
        return None
    was, now = _by_id(old), _by_id(new)
    gone, come = _changed(was, now), _changed(now, was)
    if not gone and not come:
        return copy(config)
    if max(len(gone), len(come)) > FEW * len(config):
        return None
    before, after = convert(_with_parents(gone, was)), convert(_with_parents(come, now))
    types = {*before.tables, *after.tables}
    if _has_twins(after) or _has_twins(e for t in types for e in config.of(t).values()):
        return None
    leaving = {(e.type, e.id): e.key for e in before if (e.type, e.id) in gone}
    coming = {(e.type, e.id): e for e in after if (e.type, e.id) in come}
    if (len(leaving), len(coming)) != (len(gone), len(come)):
        return None
    removed = {(entity_type, key) for (entity_type, _), key in leaving.items()}
    for ref, entity in coming.items():
        taken = entity.key in config.of(entity.type) and (entity.type, entity.key) not in removed
        if taken or leaving.get(ref, entity.key) != entity.key:
            return None
    kept = (entity for entity in config if (entity.type, entity.key) not in removed)
    return config.with_entities([*kept, *coming.values()])


def _by_id(tables: Tables) -> State:
    return {t: {row["id"]: row for row in tables.get(t, ())} for t in OPEN_SOURCE}


def _changed(state: State, other: State) -> set[Ref]:
    """A `ttl` counts from the time of the read, so such a row always counts as changed."""
    return {
        (entity_type, row_id)
        for entity_type, table in state.items()
        for row_id, row in table.items()
        if row.get("ttl") or ((same := other[entity_type].get(row_id)) is not row and same != row)
    }


def _with_parents(refs: set[Ref], state: State) -> Tables:
    found, queue = set(refs), list(refs)
    while queue:
        entity_type, row_id = queue.pop()
        for name, parent_type in KINDS[entity_type].references.items():
            parent = parent_id(state[entity_type][row_id], name)
            if parent and (parent_type, parent) not in found:
                found.add((parent_type, parent))
                queue.append((parent_type, parent))
    tables: Tables = {}
    for entity_type, row_id in sorted(found):
        tables.setdefault(entity_type, []).append(state[entity_type][row_id])
    return tables


def _has_twins(entities: Iterable[Entity]) -> bool:
    """An entity with a twin has another key than it would have alone."""
    for entity in entities:
        name = entity.fields.get(KINDS[entity.type].name or "")
        if entity.key != (name or identity_key(entity.type, entity.fields)):
            return True
    return False
