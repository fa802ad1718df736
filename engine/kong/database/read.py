"""What a database holds: as rows to plan from, and as a config to compare or restore."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from engine.compat.profile import Profile
from engine.compat.render import read_back
from engine.config.kinds import KINDS, kind_of
from engine.config.model import DEFAULT_OWNER, Config
from engine.config.partials import links_of
from engine.config.shapes import Shapes
from engine.kong.admin import Admin
from engine.kong.database.layout import parent_id
from engine.kong.database.patching import patched
from engine.kong.database.workspaces import SHARED_TYPE, seen_from
from engine.kong.tables import Row, Tables, has_tags, read_tables

# A license or a role may forbid these. That matters only to a config that has them.
_OPTIONAL = {"vaults", "keys", "key_sets", *(t for t, kind in KINDS.items() if kind.enterprise)}


@dataclass(frozen=True)
class Converted:
    """Rows of one database, and what `as_config` made of them."""

    tables: Tables = field(repr=False)
    config: Config


@dataclass(frozen=True)
class Live:
    """Every row, whoever owns it."""

    tables: Tables = field(repr=False)
    workspace: str | None = None
    earlier: Converted | None = field(default=None, compare=False)
    """It only saves time."""


async def read_live(admin: Admin, extra_types: Iterable[str] = ()) -> Live:
    return Live(await _read(admin, KINDS, extra_types), admin.workspace)


async def read_again(admin: Admin, tables: Tables, types: Iterable[str]) -> Live:
    """An earlier read, with these types read again."""
    return Live(tables | await _read(admin, (), types), admin.workspace)


async def _read(admin: Admin, usual: Iterable[str], needed: Iterable[str]) -> Tables:
    needed = list(needed)
    optional = _OPTIONAL.difference(needed)
    types = [*usual, *needed]
    tables = await read_tables(admin, types, database=True, may_forbid=optional)
    if SHARED_TYPE in tables:
        tables[SHARED_TYPE] = [seen_from(admin.workspace, row) for row in tables[SHARED_TYPE]]
    return tables


def as_config(
    tables: Tables,
    profile: Profile,
    shapes: Shapes,
    owner: tuple[str, ...],
    now: float,
    earlier: Converted | None = None,
) -> Config:
    """The owned rows, with their ids and hashes, so that syncing it brings them back."""
    return config_of(_owned(tables, owner), tables, profile, shapes, owner, now, earlier)


def _owned(tables: Tables, owner: tuple[str, ...]) -> Tables:
    return {t: [row for row in rows if has_tags(row, owner)] for t, rows in tables.items()}


def config_of(
    chosen: Tables,
    everything: Mapping[str, Iterable[Row]],
    profile: Profile,
    shapes: Shapes,
    owner: tuple[str, ...],
    now: float,
    earlier: Converted | None = None,
) -> Config:
    """Some rows as a config. One that refers to any other row does so by its name, or else id."""
    outside = _outside(chosen)
    if earlier and earlier.config.owner == owner and not outside:
        old = _owned(earlier.tables, owner)

        def convert(rows: Tables) -> Config:
            return config_of(rows, {}, profile, shapes, owner, now)

        if not _outside(old) and (config := patched(earlier.config, old, chosen, convert)):
            return config
    tables = dict(chosen)
    if owner == DEFAULT_OWNER:
        tables = {t: [_untagged(row, owner) for row in rows] for t, rows in chosen.items()}
    others = set()
    for entity_type, ids in outside.items():
        name = kind_of(entity_type).name or ""
        named = [r for r in everything.get(entity_type, ()) if r.get("id") in ids and r.get(name)]
        tables[entity_type] = [*tables.get(entity_type, ()), *named]
        others |= {(entity_type, row[name]) for row in named}
    config = read_back(tables, profile, shapes, owner=owner, now=now)
    if not others:
        return config
    return config.with_entities(e for e in config if (e.type, e.key) not in others)


def _untagged(row: Row, owner: tuple[str, ...]) -> Row:
    return {**row, "tags": [tag for tag in row.get("tags") or () if tag not in owner] or None}


def _outside(tables: Tables) -> dict[str, set[str]]:
    """The ids that rows refer to but that are not among them, by type."""
    referred: dict[str, set[str]] = {}
    for entity_type, rows in tables.items():
        for name, parent_type in kind_of(entity_type).references.items():
            ids = referred.setdefault(parent_type, set())
            ids.update(filter(None, (parent_id(row, name) for row in rows)))
    links = (link for row in tables.get("plugins", ()) for link in links_of(row))
    referred["partials"] = {str(link.get("id")) for link in links}
    for entity_type, ids in referred.items():
        ids.difference_update(row.get("id") for row in tables.get(entity_type, ()))
    return {entity_type: ids for entity_type, ids in referred.items() if ids}
