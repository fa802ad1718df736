"""Gives each row its key, and turns each reference into the key of what it names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from engine.config.kinds import KINDS, MEMBERSHIPS, kind_of
from engine.config.model import Entity, Fields, canonical_json, derive_id
from engine.config.partials import PARTIAL_LINKS, links_of
from engine.config.rows import Row
from engine.config.values import without_nulls

_IDENTITY_DEFAULTS: Mapping[str, Fields] = {"services": {"protocol": "http", "port": 80}}


@dataclass(frozen=True)
class Miss:
    """A reference that names nothing here, or another entity than the one it is written inside."""

    row: Row
    field: str
    given: str
    target: str


def identity_key(entity_type: str, fields: Fields) -> str:
    """The key of a nameless entity whose references are linked. See `_tell_apart` for twins."""
    if entity_type not in KINDS:
        if isinstance(fields.get("id"), str) and "name" not in fields:
            return str(fields["id"])
        return derive_id(entity_type, canonical_json(without_nulls(fields.get("name", fields))))
    defaults = _IDENTITY_DEFAULTS.get(entity_type, {})
    values = {}
    for name in KINDS[entity_type].identity:
        value = fields.get(name, defaults.get(name))
        if type(value) is str:
            value = value.strip() if name == "cert" else value
        elif value is not None:
            value = without_nulls(value)
        if value is not None:
            values[name] = value
    # A credential with no key of its own, for which Kong makes one up.
    if not values and "consumer" in fields:
        values["consumer"] = fields["consumer"]
    return derive_id(entity_type, canonical_json(values))


class Linker:
    def __init__(self, rows: Iterable[Row], *, by_name: bool) -> None:
        self.tables: dict[str, list[Row]] = {entity_type: [] for entity_type in KINDS}
        for row in rows:
            self.tables.setdefault(row.type, []).append(row)
        self.names: dict[str, dict[str, str]] = {entity_type: {} for entity_type in self.tables}
        self.misses: list[Miss] = []
        self.repeats: list[tuple[Row, Row]] = []
        """A plugin that was left out, and the equal one that was kept."""
        self._by_name = by_name
        self._ids: dict[str, dict[str, str]] = {}

    def link(self) -> None:
        """Types come in dependency order, so what a row refers to has its key already."""
        links = self.tables.pop(PARTIAL_LINKS, [])
        for entity_type, rows in self.tables.items():
            for name, target in kind_of(entity_type).references.items():
                self._resolve(rows, name, target)
            if entity_type == MEMBERSHIPS:  # A dump lists each in the consumer and in the group.
                rows[:] = {identity_key(entity_type, row.fields): row for row in rows}.values()
            if entity_type == "plugins" and self._by_name:
                rows[:] = self._without_repeats(rows)
            for row in rows if entity_type not in KINDS else ():
                if row.parent:  # By id, as a gateway reports a reference that we know nothing of.
                    row.fields[kind_of(row.parent.type).singular] = row.parent.entity().id
            self._assign_keys(entity_type, rows)
        for link in links:
            self._move_into_plugin(link)
        for plugin in self.tables["plugins"]:
            if "partials" in plugin.fields:
                self._link_partials(plugin)

    def entities(self) -> Iterator[Entity]:
        return (row.entity() for rows in self.tables.values() for row in rows)

    def ids(self, entity_type: str) -> Mapping[str, str]:
        """Id -> key. Most files use names alone, and never need this."""
        if entity_type not in self._ids:
            rows = self.tables[entity_type]
            self._ids[entity_type] = {row.entity().id.lower(): row.key for row in rows}
        return self._ids[entity_type]

    def _resolve(self, rows: list[Row], name: str, target: str) -> None:
        names = self.names[target] if self._by_name else {}
        for row in rows:
            given = key = row.fields.get(name)
            if given is not None:
                key = names[given] if given in names else self.ids(target).get(given.lower())
            if row.parent and row.parent.type == target:
                if given is not None and key != row.parent.key:
                    self.misses.append(Miss(row, name, given, target))
                row.fields[name] = row.parent.key
            elif key is not None:
                row.fields[name] = key
            elif given is not None:
                self.misses.append(Miss(row, name, given, target))

    def _without_repeats(self, plugins: list[Row]) -> Iterator[Row]:
        """Kong takes a plugin that is written both inside its parent and at the top."""
        places = {row.parent is None for row in plugins}
        first: dict[str, Row] = {}
        for row in plugins:
            kept = first.setdefault(canonical_json(row.fields), row) if len(places) > 1 else row
            if kept.parent is row.parent:
                yield row
            else:
                self.repeats.append((row, kept))

    def _move_into_plugin(self, link: Row) -> None:
        given, partial = (_text_in(link.fields.get(name)) for name in ("plugin", "partial"))
        if not (plugin := self._plugins.get(given)):
            self.misses.append(Miss(link, "plugin", given, "plugins"))
            return
        item = {"id": partial, "path": link.fields.get("path")}
        plugin.fields["partials"] = [*links_of(plugin.fields), item]

    @cached_property
    def _plugins(self) -> Mapping[object, Row]:
        rows = self.tables["plugins"]
        return {row.fields.get("instance_name"): row for row in rows} | {
            row.entity().id: row for row in rows
        }

    def _link_partials(self, plugin: Row) -> None:
        found = [self._partial(plugin, item) for item in links_of(plugin.fields)]
        del plugin.fields["partials"]
        if found:  # An export may give a link twice: in the plugin, and in the table.
            plugin.fields["partials"] = list({canonical_json(i): i for i in found}.values())

    def _partial(self, plugin: Row, item: Fields) -> Fields:
        """One of a plugin's partials, by its name if it has one, and else by its id."""
        given = {field: str(item[field]) for field in ("name", "id") if item.get(field)}
        path = {"path": item["path"]} if item.get("path") else {}
        for text in given.values():
            key = self.names["partials"].get(text) or self.ids("partials").get(text.lower())
            if key:
                return ({"name": key} if key in self.names["partials"] else {"id": text}) | path
        field, text = next(iter(given.items()), ("id", ""))
        self.misses.append(Miss(plugin, "partials", text, "partials"))
        return {field: text, **path}

    def _assign_keys(self, entity_type: str, rows: list[Row]) -> None:
        name = kind_of(entity_type).name
        first: dict[str, Row] = {}
        twins: dict[str, list[Row]] = {}
        for row in rows:
            if name in row.fields:
                value = row.fields[name]
                row.key = value if type(value) is str else canonical_json(value)
                self.names[entity_type][row.key] = row.key
            else:
                row.key = identity_key(entity_type, row.fields)
            if (earlier := first.setdefault(row.key, row)) is not row:
                twins.setdefault(row.key, [earlier]).append(row)
        for group in twins.values():
            self._tell_apart(group, first)
        if entity_type in KINDS:
            for row in rows:
                if "id" in row.fields:
                    derived = derive_id(entity_type, row.key) if name in row.fields else row.key
                    if row.fields["id"] == derived:
                        del row.fields["id"]

    def _tell_apart(self, group: list[Row], taken: dict[str, Row]) -> None:
        """Rows with one key are twins. Each gets its id as its key, stated or made from content."""
        entity_type, shared = group[0].type, group[0].key
        del taken[shared]
        if kind_of(entity_type).name in group[0].fields:
            if not self._by_name:
                derived = derive_id(entity_type, shared)
                group.sort(key=lambda r: (r.fields.get("id") != derived, str(r.fields.get("id"))))
            for number, row in enumerate(group):
                row.key = f"{shared} ({row.fields.get('id', number + 1)})" if number else shared
        else:
            for row in group:
                stated = row.fields.get("id")
                row.key = str(stated) if stated else derive_id(entity_type, self._content(row))
        copies: dict[str, int] = {}
        for row in group:
            if taken.setdefault(row.key, row) is not row:
                copies[row.key] = copies.get(row.key, 0) + 1
                row.key = derive_id(entity_type, f"{row.key} {copies[row.key]}")

    def _content(self, row: Row) -> str:
        """What is written inside a row counts too: two equal services differ by their routes."""
        children = [
            canonical_json([child.type, own])
            if (own := _name_or_id(child))
            else self._content(child)
            for child in self._children.get(row, ())
        ]
        return canonical_json([row.type, row.fields]) + "".join(sorted(children))

    @cached_property
    def _children(self) -> Mapping[Row, list[Row]]:
        children: dict[Row, list[Row]] = {}
        for rows in self.tables.values():
            for row in rows:
                if row.parent:
                    children.setdefault(row.parent, []).append(row)
        return children


def _text_in(reference: object) -> str:
    if isinstance(reference, dict):
        reference = reference.get("id") or reference.get("name")
    return str(reference)


def _name_or_id(row: Row) -> object:
    """A name or id, through which other entities could be attached to it from anywhere."""
    return row.fields.get(kind_of(row.type).name or "id") or row.fields.get("id")
