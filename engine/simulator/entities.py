"""The Admin API's endpoints for single entities and lists of them."""

import base64
import bisect
import time
from collections.abc import Iterable, Mapping
from itertools import islice
from urllib.parse import urlencode

from engine.config.kinds import KINDS
from engine.simulator.dialect import ENDPOINT_KEYS, Dialect, hash_secrets
from engine.simulator.store import CHILDREN, Store
from engine.simulator.walker import UUID, merged
from engine.simulator.wire import (
    Refusal,
    Reply,
    Row,
    json_reply,
    lua,
    not_found,
    schema_violation,
    unexpected,
)

# Type -> its name in a URL, at the top level and under its parent.
_URL_NAMES = {t: (t, t) for t in KINDS} | {
    "keyauth_credentials": ("key-auths", "key-auth"),
    "basicauth_credentials": ("basic-auths", "basic-auth"),
    "hmacauth_credentials": ("hmac-auths", "hmac-auth"),
    "jwt_secrets": ("jwts", "jwt"),
    "oauth2_credentials": ("oauth2", "oauth2"),
    "key_sets": ("key-sets", "key-sets"),
    "filter_chains": ("filter-chains", "filter-chains"),
}
_TOP = {top: t for t, (top, _) in _URL_NAMES.items() if t != "targets"}
_NESTED = {under: t for t, (_, under) in _URL_NAMES.items()}
_VERBS = {"POST": "create", "PUT": "create or update", "PATCH": "update", "DELETE": "remove"}


def page(path: str, query: Mapping[str, str], rows: Iterable[tuple[str, Row]]) -> Row:
    """One page of `rows`, which start after `offset(query)` and come with their sort keys."""
    size = query.get("size", "100")
    if not size.isdecimal() or not 1 <= int(size) <= 1000:
        raise Refusal(
            400, "size must be an integer between 1 and 1000", code=9, name="invalid size"
        )
    found = list(islice(rows, int(size) + 1))
    body: Row = {"data": [row for _, row in found[: int(size)]], "next": None}
    if len(found) > int(size):
        body["offset"] = base64.urlsafe_b64encode(found[-2][0].encode()).decode().rstrip("=")
        body["next"] = f"{path}?{urlencode({**query, 'offset': body['offset']})}"
    return body


def offset(query: Mapping[str, str]) -> str:
    text = query.get("offset", "")
    try:
        return base64.urlsafe_b64decode(text + "==").decode()
    except ValueError:
        raise Refusal(
            400, f"'{text}' is not a valid offset", code=7, name="invalid offset"
        ) from None


class Entities:
    """Serves one request."""

    def __init__(self, dialect: Dialect, store: Store, path: str, query: Mapping[str, str]) -> None:
        self.dialect, self.store, self.path, self.query = dialect, store, path, query

    def serve(self, method: str, parts: list[str], body: Row) -> Reply:
        entity_type, rest, parent = _TOP.get(parts[0], ""), parts[1:], {}
        if entity_type not in self.dialect.entities or len(parts) > 4:
            raise not_found()
        if entity_type == "filter_chains":
            raise Refusal(400, "this endpoint is only available when wasm is enabled")
        if len(rest) > 1:
            owner = self._find(entity_type, rest[0], {})
            health = (entity_type, *rest[1:]) == ("upstreams", "health")
            child = "targets" if health else _NESTED.get(rest[1], "")
            if not owner or child not in CHILDREN[entity_type]:
                raise not_found()
            parent = {CHILDREN[entity_type][child]: {"id": owner["id"]}}
            entity_type, rest = child, [] if rest[1:] == ["targets", "all"] else rest[2:]
            if health:
                return self._health(parent)
        if method == "GET" and not rest:
            return json_reply(200, self._list(entity_type, parent))
        if method not in (("GET", "PUT", "PATCH", "DELETE") if rest else ("POST",)):
            raise Refusal(405, "Method not allowed")
        if method != "GET" and self.dialect.build.dbless:
            message = f"cannot {_VERBS[method]} '{entity_type}' entities when not using a database"
            raise Refusal(405, message, code=12, name="operation unsupported")
        if method == "POST":
            return self._create(entity_type, body | parent)
        return self._one(method, entity_type, rest[0], parent, body)

    def _one(self, method: str, entity_type: str, key: str, parent: Row, body: Row) -> Reply:
        old = self._find(entity_type, key, parent)
        if old and any(old[field] != link for field, link in parent.items()):
            raise not_found()
        if not old and (method in ("GET", "PATCH") or entity_type == "targets"):
            raise not_found()
        if method == "DELETE":
            if old:
                self._delete(entity_type, old["id"])
            return Reply(204, {})
        if old and method == "GET":
            row = old
        elif old and (method == "PATCH" or entity_type == "targets"):
            row = self._patch(entity_type, old, body | parent)
        else:
            named = {"id" if UUID.match(key) else ENDPOINT_KEYS.get(entity_type, "id"): key}
            row = self._write(
                entity_type, body | parent | ({"id": old["id"]} if old else {}) | named
            )
        return json_reply(200, self._shown(entity_type, row))

    def _find(self, entity_type: str, key: str, parent: Row) -> Row | None:
        if UUID.match(key):
            return self.store.tables[entity_type].get(key)
        if entity_type not in ENDPOINT_KEYS:
            problems = {"id": "expected a valid UUID"}
            message = f"invalid primary key: '{lua(problems)}'"
            raise Refusal(400, message, code=1, name="invalid primary key", fields=problems)
        scope = {f: link["id"] for f, link in parent.items() if entity_type in ("targets", "acls")}
        columns = (*scope, ENDPOINT_KEYS[entity_type])
        return self.store.find(entity_type, columns, *scope.values(), key)

    def _shown(self, entity_type: str, row: Row) -> Row:
        if entity_type == "certificates":
            snis = self.store.children("snis", "certificate", row["id"]).values()
            return row | {"snis": sorted(sni["name"] for sni in snis)}
        return self.dialect.shown(entity_type, row)

    def _list(self, entity_type: str, parent: Row) -> Row:
        ids = self.store.sorted_ids(entity_type) if not parent else []
        for field, link in parent.items():
            ids = sorted(self.store.children(entity_type, field, link["id"]))
        table, start = self.store.tables[entity_type], bisect.bisect(ids, offset(self.query))
        rows = (table[ids[at]] for at in range(start, len(ids)))
        if tags := self.query.get("tags"):
            rows = (row for row in rows if self._tagged(row, tags))
        shown = ((row["id"], self._shown(entity_type, row)) for row in rows)
        return page(self.path, self.query, shown)

    def _tagged(self, row: Row, tags: str) -> bool:
        if row["tags"] is None and self.dialect.build.dbless and self.dialect.release >= (3, 9):
            raise unexpected()
        own = row["tags"] or ()
        return any(all(tag in own for tag in group.split(",")) for group in tags.split("/"))

    def _health(self, parent: Row) -> Reply:
        body = self._list("targets", parent)
        body["data"] = [row | {"health": "HEALTHCHECKS_OFF"} for row in body["data"]]
        return json_reply(200, body)

    def tags(self, wanted: str | None) -> Reply:
        after = offset(self.query)
        found = {
            key: {"tag": tag, "entity_name": entity_type, "entity_id": row["id"]}
            for entity_type, table in self.store.tables.items()
            for row in table.values()
            for tag in row["tags"] or ()
            if wanted in (None, tag) and (key := f"{row['id']}|{entity_type}|{tag}") > after
        }
        return json_reply(200, page(self.path, self.query, iter(sorted(found.items()))))

    def _create(self, entity_type: str, given: Row) -> Reply:
        if entity_type == "targets" and self.dialect.release < (3, 0):
            parent = {"upstream": given["upstream"]}
            if old := self._find(entity_type, str(given.get("target")), parent):
                return json_reply(200, self._patch(entity_type, old, given))
        if str(given.get("id")) in self.store.tables[entity_type]:
            key = {"id": given["id"]}
            message = f"primary key violation on key '{lua(key)}'"
            raise Refusal(400, message, code=3, name="primary key violation", fields=key)
        return json_reply(201, self._shown(entity_type, self._write(entity_type, given)))

    def _patch(self, entity_type: str, old: Row, changes: Row) -> Row:
        kept = self.dialect.node(entity_type, old.get("name")).without_shorthands(changes)
        given = merged(old | ({"ttl": None} if "ttl" in old else {}), kept) | {"id": old["id"]}
        row = self._write(
            entity_type, given, rehash=bool({"password", "client_secret"} & set(kept))
        )
        if "ttl" in old and "ttl" not in changes:
            row["ttl"] = old["ttl"]
        return row

    def _write(self, entity_type: str, given: Row, *, rehash: bool = True) -> Row:
        references = KINDS[entity_type].references
        for field, parent in references.items():
            link, name = given.get(field), ENDPOINT_KEYS.get(parent)
            if isinstance(link, dict) and "id" not in link and isinstance(link.get(name), str):
                owner = self._find(parent, link[name], {})
                if not owner:
                    raise _dangling(field, link, parent)
                given = given | {field: {"id": owner["id"]}}
        row, problems = self.dialect.judge(entity_type, given)
        if problems:
            raise schema_violation(problems)
        if clash := self.store.clash(entity_type, row):
            key = {column: row.get(column) for column in clash[0]}
            message = f"UNIQUE violation detected on '{lua(key)}'"
            raise Refusal(409, message, code=5, name="unique constraint violation", fields=key)
        for field, parent in references.items():
            if row.get(field) and row[field]["id"] not in self.store.tables[parent]:
                raise _dangling(field, row[field], parent)
        if entity_type == "certificates":
            names = row.pop("snis")
            if "snis" in given:
                self._set_snis(row["id"], names or [])
        if "ttl" in row:
            row["ttl"] = time.time() + row["ttl"] if row["ttl"] else None
        if rehash:
            hash_secrets(entity_type, row)
        self.store.put(entity_type, row)
        return row

    def _set_snis(self, certificate: str, names: list[str]) -> None:
        had = {
            s["name"]: s for s in self.store.children("snis", "certificate", certificate).values()
        }
        for name in names:
            if name not in had and (other := self.store.find("snis", ("name",), name)):
                owner = other["certificate"]["id"]
                text = f"{name} already associated with existing certificate '{owner}'"
                raise schema_violation({"snis": text})
        for name in had.keys() - set(names):
            self.store.remove("snis", had[name]["id"])
        for name in set(names) - had.keys():
            sni = {"name": name, "certificate": {"id": certificate}}
            self.store.put("snis", self.dialect.judge("snis", sni)[0])

    def _delete(self, entity_type: str, row_id: str) -> None:
        found = {
            child: list(self.store.children(child, field, row_id))
            for child, field in CHILDREN[entity_type].items()
        }
        for child in ("routes", "services", "upstreams"):
            if found.get(child):
                message = f"an existing '{child}' entity references this '{entity_type}' entity"
                fields = {"@referenced_by": child}
                raise Refusal(400, message, code=4, name="foreign key violation", fields=fields)
        for child, ids in found.items():
            for child_id in ids:
                self.store.remove(child, child_id)
        self.store.remove(entity_type, row_id)


def _dangling(field: str, link: Row, parent: str) -> Refusal:
    message = f"the foreign key '{lua(link)}' does not reference an existing '{parent}' entity."
    return Refusal(400, message, code=4, name="foreign key violation", fields={field: link})
