"""From files, or from a gateway's tables, to a canonical config.

Files take two steps. `parse` needs no schema, and says which ones `build` will want.
"""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from engine.config import checks, draft
from engine.config.draft import MAX_BYTES, Draft, SourceFile, Unreadable
from engine.config.finding import Finding, worst_first
from engine.config.flatten import PARAMETERS, Flattener
from engine.config.header import Header
from engine.config.kinds import KINDS, kind_of
from engine.config.link import Linker
from engine.config.model import DEFAULT_OWNER, Config, Fields
from engine.config.origin import Text
from engine.config.rows import Row, holds_hash, tidy
from engine.config.shapes import UNKNOWN, Shapes
from engine.config.template import Lines
from engine.config.tree import Map, Seq, TreeReader
from engine.config.values import canonical

__all__ = [
    "MAX_BYTES",
    "Draft",
    "Loaded",
    "SourceFile",
    "Unreadable",
    "build",
    "from_tables",
    "parse",
    "parse_export",
]

_MANY_OBJECTS = 50_000


@dataclass(frozen=True)
class Loaded:
    config: Config
    """With errors among the findings it is incomplete. It may be checked, but never sent."""
    findings: tuple[Finding, ...]


@contextmanager
def _without_gc() -> Iterator[None]:
    """Loading makes many objects and no cycles. Each collection would stall every thread."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            # Makes them old at once. Otherwise each of three generations would walk them all.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@_without_gc()
def parse(files: Sequence[SourceFile], env: Mapping[str, str]) -> Draft:
    """Raises `Unreadable` with every problem that stops the files from being read as config."""
    return draft.parse(files, env)


@_without_gc()
def build(draft: Draft, shapes: Shapes, workspace: str | None = None) -> Loaded:
    header = Header(draft.documents, workspace)
    flat = Flattener(header, shapes, draft.from_env)
    suspects: list[Row] = []
    for reading in header.readings:
        count = len(flat.rows)
        flat.read(reading)
        if reading.document.has_braces:
            suspects += flat.rows[count:]
    flat.add_members()
    linker = Linker(flat.rows, by_name=True)
    without_id = [row for row in linker.tables["consumers"] if "id" not in row.fields]
    linker.link()
    config = Config(linker.entities(), owner=header.owner, from_env=flat.from_env)
    remarks = [
        *flat.remarks,
        *checks.references(linker, header.elsewhere),
        *checks.duplicates(linker, config),
        *checks.passwords(linker.tables["basicauth_credentials"], {r.key for r in without_id}),
        *checks.placeholders(suspects),
    ]
    findings = [remark.finding(config) for remark in remarks]
    return Loaded(config, worst_first([*header.findings, *flat.findings, *findings]))


@_without_gc()
def from_tables(
    tables: Mapping[str, Sequence[Fields]],
    shapes: Shapes,
    *,
    legacy_paths: bool,
    owner: tuple[str, ...] = DEFAULT_OWNER,
) -> Config:
    """What a gateway runs. A reference to a row that is not given stays an id."""
    rows = [
        _gateway_row(entity_type, raw, shapes, legacy_paths)
        for entity_type, table in tables.items()
        if entity_type not in ("workspaces", PARAMETERS)
        for raw in table
    ]
    linker = Linker(rows, by_name=False)
    linker.link()
    return Config(linker.entities(), owner=owner)


def _gateway_row(entity_type: str, raw: Fields, shapes: Shapes, legacy_paths: bool) -> Row:
    shape = shapes.of(entity_type, raw.get("name"))
    fields = tidy(entity_type, raw, shape, [], legacy_paths=legacy_paths)
    if entity_type in KINDS:
        references = list(kind_of(entity_type).references)
    else:
        references = [name for name, field in shape.fields.items() if field.type == "foreign"]
    for name in references:
        if isinstance(value := fields.get(name), dict):
            fields[name] = value.get("id")
        if name in fields and fields[name] is None:
            del fields[name]
    if fields.get("config") == {} and entity_type == "plugins":
        del fields["config"]
    return Row(entity_type, fields, holds_hash(entity_type, fields))


@_without_gc()
def parse_export(text: str) -> dict[str, list[Fields]]:
    """The tables in the YAML of `GET /config`."""
    documents, problems = TreeReader().read(text)
    if problems:
        raise Unreadable(map(Text("GET /config", Lines()).finding, problems))
    root: Any = documents[0][1] if documents else None
    return {
        name: [canonical(row, UNKNOWN, []) for row in rows if isinstance(row, Map)]
        for name, rows in (root.items() if isinstance(root, Map) else ())
        if isinstance(rows, Seq) and not name.startswith("_")
    }
