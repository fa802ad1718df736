"""Whole configs, as DB-less Kong reads them and writes them back."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import yaml

from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.config.model import derive_id
from engine.simulator import enterprise
from engine.simulator.dialect import ENDPOINT_KEYS, Dialect, expired, hash_secrets, with_tildes
from engine.simulator.store import CHILDREN, Store
from engine.simulator.walker import Node, chance, merged, nested, new_id
from engine.simulator.wire import Problems, Refusal, Row, listed, lua, padded, unexpected

NO_HASH = "0" * 32
# The fields that Kong makes an id of, where that is not the name. With none, the id is random.
_ID_FIELDS = {
    "plugins": ("name", "route", "service", "consumer"),
    MEMBERSHIPS: ("consumer_group", "consumer"),
    "targets": ("upstream", "target"),
    "acls": ("consumer", "group"),
    "basicauth_credentials": ("username",),
    "hmacauth_credentials": ("username",),
    "vaults": ("prefix",),
    "keys": ("kid", "set"),
    "keyauth_credentials": (),
    "jwt_secrets": (),
    "oauth2_credentials": (),
}
_NOTES = {"_comment": {"type": "string"}, "_ignore": {"type": "array"}}
_ANY_ID = {"id": "00000000-0000-0000-0000-000000000000"}
_SHARED_FROM = 16_000
"""A smaller body is read again by each gateway if it has random ids or secrets."""


class _Loader(yaml.CSafeLoader):
    pass


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# To Kong, dates and `=` are text, and `1e3` is a number.
_Loader.yaml_implicit_resolvers = _Dumper.yaml_implicit_resolvers = {
    first: [rule for rule in rules if not rule[0].endswith((":timestamp", ":value"))]
    for first, rules in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
for _yaml in (_Loader, _Dumper):
    yaml.resolver.BaseResolver.add_implicit_resolver.__func__(  # type: ignore[attr-defined]
        _yaml, "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+[eE][-+]?\d+$"), list("-+0123456789")
    )
_Dumper.add_representer(type(None), lambda d, _: d.represent_scalar("tag:yaml.org,2002:null", "~"))
_Dumper.add_representer(dict, lambda d, v: d.represent_dict(v) if v else d.represent_list([]))


@dataclass(frozen=True)
class Loaded:
    store: Store
    hash: str
    echo: bytes
    """The body of the 201: every entity, with passwords as they were sent."""


_loaded: WeakValueDictionary[tuple[Dialect, str], Loaded] = WeakValueDictionary()


def invalid(problems: Problems, **details: Any) -> Refusal:
    fields = padded(problems)
    message, name = (
        f"declarative config is invalid: {lua(fields)}",
        "invalid declarative configuration",
    )
    return Refusal(400, message, code=14, name=name, fields=fields, **details)


def load_text(dialect: Dialect, body: bytes, *, flatten: bool = False) -> Loaded:
    digest = hashlib.md5(body).hexdigest()
    if (loaded := _loaded.get((dialect, digest))) is None:
        before = chance.getstate()
        loaded = _Reading(dialect, flatten).load(_parse(body), digest)
        if len(body) >= _SHARED_FROM or chance.getstate() == before:
            _loaded[dialect, digest] = loaded
    return loaded


def load_table(dialect: Dialect, document: Row, *, flatten: bool) -> Loaded:
    """Kong hashes a parsed config together with its timestamps, so nobody can predict it."""
    return _Reading(dialect, flatten).load(document, chance.randbytes(16).hex())


def _parse(body: bytes) -> Row:
    problem = "expected an object"
    try:
        document = msgspec.json.decode(body)
    except ValueError:
        try:
            document = next(yaml.load_all(body, _Loader), None)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            where = f"{mark.line + 1}:{mark.column + 1}: " if mark else ""
            document, problem = None, f"{where}{error.problem}"
        except (yaml.YAMLError, ValueError):
            document = None
    if not isinstance(document, dict):
        raise invalid({"error": f"failed parsing declarative configuration: {problem}"})
    return document


def export(dialect: Dialect, store: Store) -> str:
    document: Row = {"_transform": False}
    document["_format_version"] = "3.0" if dialect.release >= (3, 0) else "2.1"
    for entity_type, table in store.tables.items():
        for row in table.values():
            if expired(row):
                continue
            ids = {f: row[f]["id"] for f in KINDS[entity_type].references if row.get(f)}
            document.setdefault(entity_type, []).append(dialect.shown(entity_type, row) | ids)
    if store.tables["partials"]:
        enterprise.links_moved_out(document)
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Item(NamedTuple):
    type: str
    path: tuple[str | int, ...]
    written: Row
    fields: Row
    """What was written, with an id and a parent, and without the entities nested in it."""


class _Reading:
    """One attempt to load a config."""

    def __init__(self, dialect: Dialect, flatten: bool) -> None:
        self.dialect = dialect
        self.modern = dialect.release >= (3, 0)
        self.flatten = flatten and self.modern
        self.items: list[_Item] = []
        self.problems: Problems = {}
        self.partials: dict[str, Row] = {}
        self.faulty: list[tuple[_Item, Problems]] = []

    def load(self, document: Row, digest: str) -> Loaded:
        versions = ["1.1", "2.1", "3.0"] if self.modern else ["1.1", "2.1"]
        header = {
            "_format_version": {"type": "string", "required": True, "one_of": versions},
            "_transform": {"type": "boolean", "default": True},
            "workspaces": {"type": "array"},
        }
        if "partials" in self.dialect.entities:
            document = enterprise.links_moved_in(document)
        rest = {k: v for k, v in document.items() if k not in self.dialect.entities}
        meta, self.problems = Node({"fields": [header, _NOTES]}).walk(rest)
        for entity_type in self.dialect.entities:
            self._collect(entity_type, document.get(entity_type), (entity_type,), {})
        migrate = self.modern and meta["_format_version"] != "3.0"
        rows = [self._judge(item, migrate) for item in self.items]
        self._stop_if_bad()
        self._link(rows)
        store = Store()
        for item, row in zip(self.items, rows, strict=True):
            self._add(store, item, row)
        self._stop_if_bad()
        tables = {t: table for t, table in store.tables.items() if table}
        echo = msgspec.json.encode(tables if self.dialect.release >= (3, 5) else _no_nulls(tables))
        if meta["_transform"]:
            for item, row in zip(self.items, rows, strict=True):
                hash_secrets(self.dialect, item.type, row)
        return Loaded(store, NO_HASH if self.modern and not rows else digest, echo)

    def _collect(self, entity_type: str, items: Any, path: tuple[Any, ...], parent: Row) -> None:
        if items in (None, {}):
            return
        if not isinstance(items, list):
            self.problems = merged(self.problems, nested(path, "expected an array"))
            return
        inner = {t: f for t, f in CHILDREN[entity_type].items() if t in self.dialect.entities}
        for at, written in enumerate(items):
            if not isinstance(written, dict):
                raise unexpected()
            fields = {k: v for k, v in written.items() if k not in inner and k not in _NOTES}
            fields |= parent
            if "id" not in fields:
                fields["id"] = self._make_id(entity_type, fields)
            self.items.append(_Item(entity_type, (*path, at), written, fields))
            for child, field in inner.items():
                if child in written:
                    link = {field: str(fields["id"])}
                    self._collect(child, written[child], (*path, at, child), link)

    def _make_id(self, entity_type: str, fields: Row) -> str:
        name = fields.get(ENDPOINT_KEYS.get(entity_type, ""))
        if not self.modern and isinstance(name, str) and entity_type not in ("acls", "plugins"):
            scope = f":{fields.get('upstream')}" if entity_type == "targets" else ""
            return derive_id(entity_type, name + scope)
        if names := _ID_FIELDS.get(entity_type):
            parts = [part for name in names if isinstance(part := fields.get(name, ""), str)]
            workspace = ["*"] if self.modern else []
            return derive_id(entity_type, ":".join([entity_type, *workspace, *parts]))
        return derive_id(entity_type, name) if names is None and isinstance(name, str) else new_id()

    def _judge(self, item: _Item, migrate: bool) -> Row:
        fields = with_tildes(item.fields) if migrate and item.type == "routes" else item.fields
        # References by name are looked up later.
        names = {f: fields[f] for f in KINDS[item.type].references if type(fields.get(f)) is str}
        stand_ins: Row = dict.fromkeys(names, _ANY_ID)
        if item.type == "plugins":
            # Kong lets a plugin be nested even under a parent that its schema forbids.
            stand_ins |= dict.fromkeys(names.keys() - item.written.keys())
        fields = self.dialect.with_partials(item.type, fields, self.partials)
        row, problems = self.dialect.judge(item.type, fields | stand_ins)
        if item.type == "partials":
            self.partials[row["id"]] = row
        if not self.modern:
            given = [f for f in KINDS[item.type].references if type(fields.get(f)) is dict]
            problems = dict.fromkeys(given, "expected a string") | problems
        if problems:
            self.faulty.append((item, problems))
        if item.type == "certificates" and self.dialect.release < (3, 8):
            row.pop("snis", None)
        if "ttl" in row and (not row["ttl"] or self.dialect.release < (3, 7)):
            del row["ttl"]
        return row | names

    def _link(self, rows: list[Row]) -> None:
        ids = {}
        for item, row in zip(self.items, rows, strict=True):
            link = {"id": row["id"]}
            ids[item.type, row["id"]] = ids[item.type, row.get(KINDS[item.type].name or "")] = link
        for item, row in zip(self.items, rows, strict=True):
            for field, parent in KINDS[item.type].references.items():
                if given := row.get(field):
                    key = given if isinstance(given, str) else given["id"]
                    row[field] = ids.get((parent, key))
                    if row[field] is None:
                        at = row.get(ENDPOINT_KEYS.get(item.type, ""), row["id"])
                        if at is None:  # Kong crashes as it tries to name the entity.
                            raise unexpected()
                        text = f"invalid reference '{field}: {key}' (no such entry in '{parent}')"
                        self.problems.setdefault(item.type, {}).setdefault(at, []).append(text)
        if self.problems and self.flatten:
            raise invalid({}, flattened_errors={})
        self._stop_if_bad()

    def _add(self, store: Store, item: _Item, row: Row) -> None:
        twin = store.tables[item.type].get(row["id"])
        clash = store.clash(item.type, row)
        if self.modern and (twin or (clash and len(clash[0]) == 1)):
            key = ENDPOINT_KEYS.get(item.type, "")
            if twin:
                key = key if row.get(key) and twin.get(key) == row[key] else "id"
            elif clash:
                key = clash[0][0]
            what = f"{'primary key' if key == 'id' else key} set to '{row[key]}'"
            text = f"uniqueness violation: '{item.type}' entity with {what} already declared"
            self.faulty.append((item, {"@entity": [text]}))
        store.put(item.type, row)
        if (
            item.type == "snis"
            and item.path[0] == "certificates"
            and self.dialect.release >= (3, 8)
        ):
            # Kong also leaves it in the certificate, so the export has it twice and is refused.
            certificate = store.tables["certificates"][row["certificate"]["id"]]
            certificate["snis"] = [*(certificate["snis"] or ()), row]

    def _stop_if_bad(self) -> None:
        if not self.problems and not self.faulty:
            return
        if self.flatten:
            flat = [_flattened(item, problems) for item, problems in self.faulty]
            raise invalid(self.problems, flattened_errors=flat or {})
        for item, problems in self.faulty:
            place = self.problems
            for step in item.path:
                place = place.setdefault(step, {})
            place |= problems
        raise invalid(self.problems)


def _no_nulls(record: Row) -> Row:
    return {k: _no_nulls(v) if type(v) is dict else v for k, v in record.items() if v is not None}


def _flattened(item: _Item, problems: Problems) -> Row:
    entity = {k: v for k, v in item.written.items() if k not in CHILDREN[item.type]}
    errors = [
        {"type": "field", "field": path, "message": text}
        if path
        else {"type": "entity", "message": text}
        for path, text in listed(problems)
    ]
    told = {f"entity_{k}": entity[k] for k in ("id", "name", "tags") if entity.get(k)}
    return {"entity_type": item.type.removesuffix("s"), "entity": entity, "errors": errors, **told}
