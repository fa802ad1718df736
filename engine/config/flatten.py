"""The entities of a source as flat rows, whichever dialect and nesting they were written in."""

import re
from collections.abc import Mapping
from typing import Any

from engine.config.finding import Finding, Severity
from engine.config.header import OWN_BLOCK, Header, Reading
from engine.config.kinds import CHILDREN, KINDS, MEMBERSHIPS, is_grpc, kind_of
from engine.config.model import Fields
from engine.config.origin import Written
from engine.config.remarks import PLACEHOLDER, Remark, placeholder_in
from engine.config.rows import Row, holds_hash, tidy
from engine.config.shapes import Shapes
from engine.config.spelling import URL, url_fields
from engine.config.tree import Map, Seq
from engine.config.typos import did_you_mean
from engine.config.values import Clashes, as_set, merged, text_of

PARAMETERS = "parameters"
"""Kong's own table, which `kong config db_export` includes."""

_NOTHING: tuple[Any, ...] = (None, {})
# decK lists memberships under these keys, and Kong in a table of their own.
_MEMBER_LISTS = {"consumers": "groups", "consumer_groups": "consumers"}
_CONSUMER_NAMES = ("username", "id", "custom_id")
_CONSUMER_KEYS = {*_CONSUMER_NAMES, "tags", "groups", *CHILDREN["consumers"]}
# Stands in for the host of a broken `url`, so that one mistake is one error.
_NO_HOST = "url.invalid"
_REGEX_SIGN = re.compile(r"[\\^$*+?()\[\]{}|]")


class Flattener:
    def __init__(self, header: Header, shapes: Shapes, from_env: Mapping[str, str]) -> None:
        self.rows: list[Row] = []
        self.findings: list[Finding] = []
        self.remarks: list[Remark] = []
        self.from_env = dict(from_env)
        self._variables = from_env
        self._header, self._shapes = header, shapes
        self._members: list[tuple[Reading, Row, Map]] = []

    def read(self, reading: Reading) -> None:
        self._reading, self._text = reading, reading.document.text
        for entity_type, items, line in reading.document.tables():
            if isinstance(items, Seq) and entity_type == "custom_entities":
                self._custom_entities(items)
            elif isinstance(items, Seq) and entity_type == PARAMETERS:
                message = "`parameters` is ignored: it holds the id of the cluster that wrote it."
                self.findings.append(self._text.at(line, "note", "parameters", message, ""))
            elif isinstance(items, Seq):
                self._table(entity_type, items, None)
            elif items not in _NOTHING:
                self._not_entities(entity_type, line)

    def add_members(self) -> None:
        """Call it last. As in decK, a consumer listed only inside a group is defined there."""
        consumers = (row for row in self.rows if row.type == "consumers" and self._members)
        known = {name: row for row in consumers for name in _names_of(row.fields)}
        for reading, group, node in self._members:
            self._reading, self._text = reading, reading.document.text
            names = _names_of(node)
            consumer = next((known[name] for name in names if name in known), None)
            if not consumer and "consumers" not in self._header.elsewhere:
                consumer = self._entity("consumers", node, None)
                known |= dict.fromkeys(names, consumer)
            fields = {"consumer_group": _group_in(group.fields)}
            if not consumer:
                fields["consumer"] = names[0][1] if names else None
            self._membership(fields, node, consumer)

    def _memberships(self, row: Row, node: Map, key: str) -> None:
        items = node[key]
        if not isinstance(items, Seq):
            return self._not_entities(key, node.line_of(key))
        for item, line in zip(items, items.lines, strict=True):
            if not isinstance(item, Map) or not (_names_of(item) or _group_in(item)):
                field = "name" if key == "groups" else "username"
                message, hint = f"Each of `{key}` needs a name or an id.", f"Write `- {field}: X`."
                self.findings.append(self._text.at(line, "error", "structure", message, hint))
            elif key == "groups":
                self._membership({"consumer_group": _group_in(item)}, item, row)
            else:
                self._members.append((self._reading, row, item))
        return None

    def _membership(self, fields: Fields, node: Map, consumer: Row | None) -> None:
        given = {name: value for name, value in fields.items() if value}
        origin = Written(self._text, node, self._shapes.of(MEMBERSHIPS))
        self.rows.append(Row(MEMBERSHIPS, given, False, origin, consumer))

    def _table(self, entity_type: str, items: Seq, parent: Row | None) -> None:
        for item, line in zip(items, items.lines, strict=True):
            if isinstance(item, Map):
                self._entity(entity_type, item, parent)
            elif entity_type == "snis" and parent and isinstance(item, str):
                # The Admin API lists a certificate's SNIs as bare names.
                node = Map(name=item)
                node.line, node.lines = line, [line]
                self._entity(entity_type, node, parent)
            else:
                self._not_entities(entity_type, line)

    def _custom_entities(self, items: Seq) -> None:
        """decK wraps a row of a plugin's own table in `type` and `fields`."""
        for item, line in zip(items, items.lines, strict=True):
            fields = item.get("fields") if isinstance(item, Map) else None
            if not isinstance(fields, Map) or not isinstance(item.get("type"), str):
                message = "Each of `custom_entities` needs a `type` and `fields`."
                hint = "Give the table's name as `type`, and the row as `fields`."
                self.findings.append(self._text.at(line, "error", "structure", message, hint))
                continue
            self._entity(item["type"], fields, None)
            if item.get("id") is not None:
                self.rows[-1].fields.setdefault("id", text_of(item["id"]))

    def _not_entities(self, name: str, line: int) -> None:
        if name in KINDS or name == "groups":
            rule, message = "structure", f"`{name}` must be a list of entities."
            hint = "Start each entity with `- `, and write its fields as `field: value`."
        else:
            rule, message = "unknown-key", f"`{name}` is neither a setting nor a list of entities."
            hint = did_you_mean(name, [*KINDS, "_format_version", "_info"]) or OWN_BLOCK
        self.findings.append(self._text.at(line, "error", rule, message, hint))

    def _entity(self, entity_type: str, node: Map, parent: Row | None) -> Row:
        header, children = self._header, tuple(CHILDREN.get(entity_type, ()))
        if header.group_overrides and parent and parent.type == "consumer_groups":
            entity_type = "consumer_group_plugins" if entity_type == "plugins" else entity_type
        shape = self._shapes.of(entity_type, node.get("name"))
        if entity_type == "consumers" and not node.keys() <= _CONSUMER_KEYS:
            children = (*children, *(key for key in node if _is_custom_table(key, node[key])))
        row = Row(entity_type, {}, False, Written(self._text, node, shape), parent)
        self.rows.append(row)
        raw = {k: v for k, v in node.items() if k not in children and k[:2] != "x-"}
        members = _MEMBER_LISTS.get(entity_type, "")
        if members and raw.pop(members, None) not in _NOTHING:
            self._memberships(row, node, members)
        if entity_type == "services" and raw.get("url") is not None:
            self._expand_url(row, raw)
        elif entity_type in ("plugins", "consumer_group_plugins"):
            self._plugin(row, raw)
        if entity_type in header.defaults:
            raw = merged(raw, header.defaults[entity_type])
        for name, target in kind_of(entity_type).references.items():
            if raw.get(name) is not None and type(raw[name]) is not str:
                raw[name] = self._reference(row, name, raw[name], kind_of(target).name)
            if name in raw and raw[name] is None:
                del raw[name]
        clashes: Clashes = []
        legacy_paths = bool(self._reading.legacy_paths)
        row.fields = fields = tidy(entity_type, raw, shape, clashes, legacy_paths=legacy_paths)
        for old, new in clashes:
            message = f"`{old}` and `{new}` are one setting, and have different values."
            self._remark("error", "ambiguous", row, f"config.{old}", message, f"Keep only `{new}`.")
        if entity_type == "routes":
            self._route(row, node)
        elif holds_hash(entity_type, fields):
            skips_hash = header.hashed_passwords and entity_type == "basicauth_credentials"
            row.hashed = self._reading.hashed or skips_hash
        has_tags = entity_type != MEMBERSHIPS if entity_type in KINDS else "tags" in shape.fields
        if header.tags and has_tags and isinstance(tags := fields.get("tags", []), list):
            fields["tags"] = as_set([*tags, *header.tags])
        for child in children:
            if child in node:
                if isinstance(node[child], Seq):
                    self._table(child, node[child], row)
                elif node[child] not in _NOTHING:
                    self._not_entities(child, node.line_of(child))
        return row

    def _reference(self, row: Row, name: str, value: Any, name_field: str | None) -> str | None:
        if isinstance(value, Map):
            value = value.get("id") or value.get(name_field or "id") or value.get("name")
        if (text := text_of(value)) is None:
            message = f"`{name}` must be a name, an id, or a mapping that holds one."
            self._remark("error", "reference", row, name, message, f"Write `{name}: NAME`.")
        return text

    def _expand_url(self, row: Row, raw: Fields) -> None:
        written = text_of(raw.pop("url")) or ""
        if not (url := URL.fullmatch(written)):
            if PLACEHOLDER.search(written):
                self.remarks.append(placeholder_in(row, "url"))
            hint = "Write it as `http://host:port/path`."
            self._remark("error", "url", row, "url", "`url` is not a URL.", hint)
            raw.setdefault("host", _NO_HOST)
            return
        parts = url_fields(url)
        if url["login"] or url["rest"]:
            message = "Kong ignores the login, query and anything after `;` or `#` in `url`."
            hint = "Remove it from `url`, and send it with the request-transformer plugin."
            self._remark("warning", "url", row, "url", message, hint)
        if raw.get("path") is not None and "path" not in parts:
            message = "`path` is given, but `url` has no path. Kong drops `path`; decK keeps it."
            self._remark("error", "ambiguous", row, "url", message, "Put the path in `url`.")
        for name, value in parts.items():
            if raw.get(name) is not None and text_of(raw[name]) != str(value):
                message = f"`{name}` is ignored, because `url` sets it to something else."
                self._remark("warning", "url", row, "url", message, "Keep only one of the two.")
        raw.update(parts)
        # What a variable gave must stay masked after the URL is taken apart.
        for value, variable in self._variables.items():
            if (start := url[0].find(value)) >= 0:
                for part in ("host", "ipv6", "path"):
                    overlaps = url.start(part) < start + len(value) and start < url.end(part)
                    if overlaps and value not in url[part]:
                        self.from_env[url[part]] = variable

    def _plugin(self, row: Row, raw: Fields) -> None:
        links = raw.get("partials")
        if links and not (isinstance(links, list) and all(map(_names_a_partial, links))):
            message = "Each of `partials` needs the `name` or the `id` of a partial."
            self._remark("error", "structure", row, "partials", message, "Write `- name: NAME`.")
            del raw["partials"]
        if (chosen := raw.pop("_config", None)) is not None:
            name, configs = text_of(chosen) or "", self._header.plugin_configs
            own = raw.get("config") or {}
            if name not in configs:
                hint = did_you_mean(name, configs) or "Add it to `_plugin_configs`."
                message = f"There is no plugin config `{name}`."
                self._remark("error", "reference", row, "_config", message, hint)
            elif isinstance(own, dict):
                raw["config"] = merged(own, configs[name])
        if raw.get("config") in ({}, []):
            del raw["config"]

    def _route(self, row: Row, node: Map) -> None:
        fields = row.fields
        paths = fields.get("paths")
        # For gRPC, Kong's default is not the one in the schema that it publishes.
        if is_grpc(fields) and "strip_path" not in node:
            fields["strip_path"] = False
        legacy = self._reading.legacy_paths
        if legacy is False or not isinstance(paths, list):
            return
        for index, path in enumerate(map(str, paths)):
            if legacy is None and path[:1] == "/" and _REGEX_SIGN.search(path):
                message = "With no `_format_version`, this path may be a regex or a literal."
                hint = 'Add `_format_version: "3.0"`, where a regex starts with `~`, or "2.1".'
            elif legacy and path.startswith("~~"):
                message = "This regex starts with `~`, but `_format_version` says Kong 2."
                hint = 'Remove the `~`. Or write "3.0", and start every regex path with `~`.'
            else:
                continue
            self._remark("error", "format-version", row, f"paths.{index}", message, hint)

    def _remark(
        self, severity: Severity, rule: str, row: Row, path: str, message: str, hint: str
    ) -> None:
        self.remarks.append(Remark(severity, rule, row, path, message, hint))


def _names_of(consumer: Fields) -> list[tuple[str, str]]:
    return [(name, text) for name in _CONSUMER_NAMES if (text := text_of(consumer.get(name)))]


def _group_in(group: Fields) -> str | None:
    return text_of(group.get("name")) or text_of(group.get("id"))


def _names_a_partial(link: Any) -> bool:
    return isinstance(link, Map) and bool(text_of(link.get("name")) or text_of(link.get("id")))


def _is_custom_table(key: str, value: Any) -> bool:
    """A custom plugin's credentials are written inside a consumer, like the bundled ones."""
    rows = isinstance(value, Seq) and bool(value) and all(isinstance(row, Map) for row in value)
    return (
        rows
        and key not in _CONSUMER_KEYS
        and key not in KINDS
        and key[:1] != "_"
        and key[:2] != "x-"
    )
