"""The Admin API's endpoints for single entities and lists of them."""

import base64
import bisect
import re
import time
from collections.abc import Iterable, Mapping
from itertools import islice
from urllib.parse import urlencode

from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.simulator.dialect import ENDPOINT_KEYS, Dialect, balanced, expired, hash_secrets
from engine.simulator.rules import UUID, quoted
from engine.simulator.store import CHILDREN, Store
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
_URL_NAMES = {t: (t, t) for t in KINDS if t != MEMBERSHIPS} | {
    "mtls_auth_credentials": ("mtls-auths", "mtls-auth"),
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
_HASHED_TOGETHER = {
    "basicauth_credentials": ("password", "consumer.id"),
    "oauth2_credentials": ("hash_secret", "client_secret"),
}
_VERBS = {"POST": "create", "PUT": "create or update", "PATCH": "update", "DELETE": "remove"}
_LONGEST_TTL = 10**8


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
        body["next"] = f"{path}?{urlencode(sorted({**query, 'offset': body['offset']}.items()))}"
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
            if owner and (entity_type, rest[1]) == ("consumer_groups", "consumers"):
                return self._members(method, owner, rest[2:], body)
            parent_type = KINDS[entity_type].references.get(rest[1])
            if owner and parent_type and owner[rest[1]] and method == "GET":
                return self._one(method, parent_type, owner[rest[1]]["id"], {}, {})
            health = (entity_type, *rest[1:]) == ("upstreams", "health")
            child = "targets" if health else _NESTED.get(rest[1], "")
            if not owner or child not in CHILDREN[entity_type]:
                raise not_found()
            parent = {CHILDREN[entity_type][child]: {"id": owner["id"]}}
            entity_type, rest = child, [] if rest[1:] == ["targets", "all"] else rest[2:]
            if health:
                return self._health(owner, parent)
        if method == "GET" and not rest:
            return json_reply(200, self._list(entity_type, parent))
        if method not in (("GET", "PUT", "PATCH", "DELETE") if rest else ("POST",)):
            raise Refusal(405, "Method not allowed")
        if method != "GET" and self.dialect.build.dbless:
            message = f"cannot {_VERBS[method]} '{entity_type}' entities when not using a database"
            raise Refusal(405, message, code=12, name="operation unsupported")
        if entity_type == "keyauth_credentials" and "ttl" in body:
            _check_ttl(body["ttl"])
        if method == "POST":
            return self._create(entity_type, body | parent)
        return self._one(method, entity_type, rest[0], parent, body)

    def _members(self, method: str, group: Row, rest: list[str], body: Row) -> Reply:
        rows = self.store.children(MEMBERSHIPS, "consumer_group", group["id"]).values()
        members = {row["consumer"]["id"]: row for row in rows}
        if method == "GET" and not rest:
            consumers, after = self.store.tables["consumers"], offset(self.query)
            found = ((i, consumers[i]) for i in sorted(members) if i > after)
            return json_reply(200, page(self.path, self.query, found))
        if method != ("DELETE" if rest else "POST") or self.dialect.build.dbless:
            raise Refusal(405, "Method not allowed")
        consumer = self._find("consumers", rest[0] if rest else str(body.get("consumer")), {})
        if not consumer or (rest and consumer["id"] not in members):
            raise not_found()
        if rest:
            self.store.remove(MEMBERSHIPS, members[consumer["id"]]["id"])
            return Reply(204, {})
        link = {"consumer": {"id": consumer["id"]}, "consumer_group": {"id": group["id"]}}
        self._write(MEMBERSHIPS, link)
        return json_reply(201, {"consumer_group": group, "consumers": [consumer]})

    def _one(self, method: str, entity_type: str, key: str, parent: Row, body: Row) -> Reply:
        old = self._find(entity_type, key, parent)
        upsert = method == "PUT" and entity_type != "targets"
        here = old and all(old[field] == link for field, link in parent.items())
        if not here and not upsert and (parent or method != "DELETE"):
            raise not_found()
        if method == "DELETE":
            if old:
                self._delete(entity_type, old["id"])
            return Reply(204, {})
        if old and method == "GET":
            if entity_type == "consumer_groups":
                return json_reply(200, {"consumer_group": old})
            row = old
        elif old and (method == "PATCH" or entity_type == "targets"):
            row = self._patch(entity_type, old, body, parent)
        else:
            named = {"id" if UUID.match(key) else ENDPOINT_KEYS.get(entity_type, "id"): key}
            row = self._write(
                entity_type, body | parent | ({"id": old["id"]} if old else {}) | named
            )
        return json_reply(200, self._shown(entity_type, row))

    def _find(self, entity_type: str, key: str, parent: Row) -> Row | None:
        row = self._stored(entity_type, key, parent)
        return None if row and expired(row) else row

    def _stored(self, entity_type: str, key: str, parent: Row) -> Row | None:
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
        if entity_type == "targets":
            return row | {"target": _with_port(row["target"])}
        return self.dialect.shown(entity_type, self._with_partials(entity_type, row))

    def _with_partials(self, entity_type: str, row: Row) -> Row:
        whole = self.dialect.with_partials(entity_type, row, self.store.tables["partials"])
        return row if whole is row else self.dialect.judge(entity_type, whole)[0]

    def _list(self, entity_type: str, parent: Row) -> Row:
        ids = self.store.sorted_ids(entity_type) if not parent else []
        for field, link in parent.items():
            ids = sorted(self.store.children(entity_type, field, link["id"]))
        table, start = self.store.tables[entity_type], bisect.bisect(ids, offset(self.query))
        rows = (table[ids[at]] for at in range(start, len(ids)))
        if entity_type == "keyauth_credentials":
            rows = (row for row in rows if not expired(row))
        if tags := self.query.get("tags"):
            if "," in tags and "/" in tags:
                raise Refusal(400, "invalid option (tags: invalid filter syntax)", code=11)
            rows = (row for row in rows if self._tagged(row, tags))
        if entity_type == "consumers" and "custom_id" in self.query:
            rows = (row for row in rows if row["custom_id"] == self.query["custom_id"])
        shown = ((row["id"], self._shown(entity_type, row)) for row in rows)
        return page(self.path, self.query, shown)

    def _tagged(self, row: Row, tags: str) -> bool:
        if row["tags"] is None and self.dialect.build.dbless and self.dialect.release >= (3, 9):
            raise unexpected()
        own = row["tags"] or ()
        return any(all(tag in own for tag in group.split(",")) for group in tags.split("/"))

    def _health(self, upstream: Row, parent: Row) -> Reply:
        body = self._list("targets", parent)
        active, passive = (upstream["healthchecks"][kind] for kind in ("active", "passive"))
        checked = any(active[state]["interval"] for state in ("healthy", "unhealthy")) or any(
            passive["unhealthy"][name] for name in ("tcp_failures", "timeouts", "http_failures")
        )
        for row in body["data"]:
            ip, _, port = row["target"].rpartition(":")
            verdict = "UNHEALTHY" if row["target"] in self.store.failing else "HEALTHY"
            counts = row["weight"] or self.dialect.release < (3, 0)
            health = {"health": verdict if checked and counts else "HEALTHCHECKS_OFF"}
            address = {"ip": ip, "port": int(port), "weight": row["weight"]} | health
            row |= health | {"data": {"host": ip, "port": int(port), "addresses": [address]}}
        return json_reply(200, body)

    def tags(self, wanted: str | None) -> Reply:
        after = offset(self.query)
        found = {
            key: {"tag": tag, "entity_name": entity_type, "entity_id": row["id"]}
            for row_id, entity_type in self.store.first_type.items()
            if (row := self.store.tables[entity_type][row_id]) and not self.dialect.build.dbless
            for tag in row.get("tags") or ()
            if wanted in (None, tag) and (key := f"{row['id']}|{entity_type}|{tag}") > after
        }
        return json_reply(200, page(self.path, self.query, iter(sorted(found.items()))))

    def _create(self, entity_type: str, given: Row) -> Reply:
        if entity_type == "targets" and self.dialect.release < (3, 0):
            parent = {"upstream": given["upstream"]}
            if old := self._find(entity_type, str(given.get("target")), parent):
                return json_reply(200, self._patch(entity_type, old, given, {}))
        if str(given.get("id")) in self.store.tables[entity_type]:
            key = {"id": given["id"]}
            message = f"primary key violation on key '{lua(key)}'"
            raise Refusal(400, message, code=3, name="primary key violation", fields=key)
        return json_reply(201, self._shown(entity_type, self._write(entity_type, given)))

    def _patch(self, entity_type: str, old: Row, changes: Row, parent: Row) -> Row:
        if entity_type == "upstreams":
            changes = balanced(changes)
        if "password" not in changes and changes.get("consumer") == old.get("consumer"):
            changes = {name: value for name, value in changes.items() if name != "consumer"}
        together = _HASHED_TOGETHER.get(entity_type, ())
        given = {name for name in together if name.partition(".")[0] in changes}
        if given and not {name.partition(".")[0] for name in together} <= {*changes, *parent}:
            text = f"all or none of these fields must be set: {quoted(together)}"
            raise schema_violation({"@entity": [text]})
        node = self.dialect.node(entity_type, old)
        row = node.patched(
            old if entity_type == "plugins" else self._shown(entity_type, old), changes
        )
        return self._write(entity_type, row | {"id": old["id"]}, patch=changes)

    def _write(self, entity_type: str, given: Row, *, patch: Row | None = None) -> Row:
        """`given` is the whole row. For a PATCH, `patch` has the fields that it sent."""
        references = KINDS[entity_type].references
        for field, parent in references.items():
            link, name = given.get(field), ENDPOINT_KEYS.get(parent)
            if isinstance(link, dict) and "id" not in link and isinstance(link.get(name), str):
                owner = self._find(parent, link[name], {})
                if not owner:
                    raise _dangling(field, link, parent)
                given = given | {field: {"id": owner["id"]}}
        given = self.dialect.with_partials(entity_type, given, self.store.tables["partials"])
        row, problems = self.dialect.judge(entity_type, given)
        if problems:
            raise schema_violation(problems)
        if entity_type == "targets":
            row["target"] = _with_port(row["target"])
        if entity_type == "plugins" and self._needs_protocol_check(given, patch):
            self._check_protocols(row)
        clash = self.store.clash(entity_type, row)
        if clash and expired(clash[1]) and self.dialect.release >= (3, 0):
            self.store.remove(entity_type, clash[1]["id"])
        elif clash:
            key = {column: row[column] for column in clash[0] if column in row}
            message = f"UNIQUE violation detected on '{lua(key)}'"
            raise Refusal(409, message, code=5, name="unique constraint violation", fields=key)
        for field, parent in references.items():
            if row.get(field) and row[field]["id"] not in self.store.tables[parent]:
                raise _dangling(field, row[field], parent)
        if entity_type == "certificates":
            self._set_snis(row["id"], row.pop("snis") or [])
        if "ttl" in row:
            start = row["created_at"] if patch is None else time.time()
            row["ttl"] = start + row["ttl"] if row["ttl"] else None
        if patch is None or patch.keys() & _HASHED_TOGETHER.get(entity_type, ()):
            hash_secrets(self.dialect, entity_type, row)
        self.store.put(entity_type, row)
        return row

    def _needs_protocol_check(self, plugin: Row, patch: Row | None) -> bool:
        """Kong checks before it fills in defaults. Newer versions skip an unrelated PATCH."""
        if patch is None or self.dialect.release < (3, 5):
            return "protocols" in plugin
        return bool(patch.keys() & {"protocols", "route", "service"})

    def _check_protocols(self, plugin: Row) -> None:
        if link := plugin["route"]:
            route = self.store.tables["routes"].get(link["id"])
            routes, text = [route] if route else [], "the associated route's protocols"
        elif link := plugin["service"]:
            routes = list(self.store.children("routes", "service", link["id"]).values())
            text = "the protocols of at least one route pointing to this Plugin's service"
        else:
            return
        if routes and not any({*plugin["protocols"]} & {*route["protocols"]} for route in routes):
            raise schema_violation({"protocols": f"must match {text}"})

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
        # Kong removes a certificate's SNIs first, even if it then keeps the certificate.
        for sni in found.pop("snis", ()):
            self.store.remove("snis", sni)
        for child in ("routes", "services", "upstreams"):
            if found.get(child):
                message = f"an existing '{child}' entity references this '{entity_type}' entity"
                fields = {"@referenced_by": child}
                raise Refusal(400, message, code=4, name="foreign key violation", fields=fields)
        if entity_type == "ca_certificates" and self.dialect.release >= (3, 5):
            for service in self.store.tables["services"].values():
                if row_id in (service["ca_certificates"] or ()):
                    user = f"services (id = {service['id']})"
                    raise Refusal(400, f"ca certificate {row_id} is still referenced by {user}")
        for plugin in self.store.tables["plugins"].values() if entity_type == "partials" else ():
            if any(link["id"] == row_id for link in plugin["partials"] or ()):
                raise Refusal(403, "Cannot delete a partial that is linked to a plugin")
        for child, ids in found.items():
            for child_id in ids:
                self.store.remove(child, child_id)
        self.store.remove(entity_type, row_id)


def _check_ttl(ttl: object) -> None:
    if not isinstance(ttl, int | float):
        raise unexpected()
    if ttl % 1 or not 0 <= ttl <= _LONGEST_TTL:
        message = f"invalid option (ttl: must be an integer between 0 and {_LONGEST_TTL})"
        raise Refusal(400, message, code=11, name="invalid options")


def _with_port(target: str) -> str:
    return target if re.search(r":\d+$", target) else f"{target}:8000"


def _dangling(field: str, link: Row, parent: str) -> Refusal:
    message = f"the foreign key '{lua(link)}' does not reference an existing '{parent}' entity."
    return Refusal(400, message, code=4, name="foreign key violation", fields={field: link})
