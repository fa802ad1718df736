"""What one build of Kong accepts: a shipped profile, plus what its schemas leave out."""

import base64
import copy
import hashlib
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from engine.compat.shipped import named, shipped, with_expressions
from engine.config.kinds import KINDS
from engine.config.schema import RawSchema
from engine.simulator import enterprise, validators
from engine.simulator.walker import Node, chance
from engine.simulator.wire import Problems, Row, schema_violation

# Type -> the field that stands for its id in a URL or a reference.
ENDPOINT_KEYS = {t: kind.name for t, kind in KINDS.items() if kind.name} | {
    "plugins": "instance_name",
    "targets": "target",
    "acls": "group",
    "keyauth_credentials": "key",
    "jwt_secrets": "key",
    "basicauth_credentials": "username",
    "hmacauth_credentials": "username",
    "oauth2_credentials": "client_id",
}
_HIDDEN_ID = {"type": "string", "uuid": True, "auto": True}
_GRPC = (["grpc"], ["grpcs"], ["grpc", "grpcs"], ["grpcs", "grpc"])
_CHECKED_AS_LATER = ("acl", "ip-restriction", "rate-limiting", "response-ratelimiting")
# Old names of plugin settings that schemas list without saying what they became.
_RENAMED = {
    "whitelist": "allow",
    "blacklist": "deny",
    "endpoint": "traces_endpoint",
    "cookie_lifetime": "rolling_timeout",
    "cookie_idletime": "idling_timeout",
    "cookie_discard": "stale_ttl",
    "cookie_samesite": "cookie_same_site",
    "cookie_httponly": "cookie_http_only",
    "cookie_persistent": "remember",
}


class Dialect:
    """Immutable, and shared by all gateways of one build."""

    def __init__(self, profile: str, flavor: str | None, custom: Mapping[str, RawSchema]) -> None:
        if not (found := named(profile)):
            raise ValueError(f"{profile} is no release of Kong")
        found = enterprise.as_served(found) if found.build.enterprise else found
        build, schemas = found.build, found.schemas
        self.build = replace(
            build,
            router_flavor=flavor or build.router_flavor,
            plugins=tuple((dict.fromkeys(custom, 1000) | dict(build.plugins)).items()),
        )
        self.release = build.release
        self.plugins = {**schemas.plugins, **custom}
        self.vaults = {"env": enterprise.ENV_VAULT} | (
            enterprise.VAULTS if build.enterprise else {}
        )
        self.variants: Mapping[str, Mapping[str, RawSchema]] = {
            "plugins": self.plugins,
            "vaults": self.vaults,
            "partials": enterprise.PARTIALS if "partials" in schemas.entities else {},
        }
        """The types whose config has a schema for each `name` or, for a partial, `type`."""
        self.entities = {t: schemas.entities[t] for t in KINDS if t in schemas.entities}
        if flavor == "expressions":
            self.entities["routes"] = with_expressions(self.entities["routes"], self.release)
        self._nodes: dict[tuple[str, str | None], Node] = {}

    def node(self, entity_type: str, row: Row) -> Node:
        name = str(row.get("type" if entity_type == "partials" else "name"))
        known = name in self.variants.get(entity_type, ())
        key = entity_type, name if known else None
        if key not in self._nodes:
            own = self.variants[entity_type][name] if known else {}
            if known and self.release < (3, 0) and name in _CHECKED_AS_LATER:
                own = _with_checks(own, shipped("3.4").schemas.plugins[name])
            self._nodes[key] = Node(self._whole_schema(entity_type, own))
        return self._nodes[key]

    def _whole_schema(self, entity_type: str, own: RawSchema) -> Row:
        base = self.entities[entity_type]
        if self.release < (3, 0):
            base = _with_checks(base, shipped("3.4").schemas.entities[entity_type])
        items = copy.deepcopy([*base["fields"], *own.get("fields", ())])
        fields = {name: rules for item in items for name, rules in item.items()}
        checks = [*(base.get("entity_checks") or ()), *(own.get("entity_checks") or ())]
        shorthands = []
        fields["id"] = fields.get("id", _HIDDEN_ID) | {"required": True}
        modern = self.release >= (3, 0)
        validating = {
            "tags": partial(validators.tag, spaces=modern),
            "paths": partial(validators.route_path, tilde=modern),
            "host": validators.host,
            "hosts": validators.route_host,
            "target": validators.target,
            "cert": validators.certificate,
        }
        match entity_type:
            case "services":
                shorthands = [{"url": {"type": "string", "func": validators.url_fields}}]
                validating["name"] = validators.name
            case "routes":
                validating["name"] = validators.name
                if modern and "paths" in fields:
                    start = "should start with: / (fixed path) or ~/ (regex path)"
                    fields["paths"]["elements"]["match_any"]["err"] = start
            case "upstreams":
                validating["name"] = validators.upstream_name
            case "certificates":
                validating["key"] = validators.private_key
                fields["snis"] = {"type": "array", "elements": {"type": "string"}}
            case "keyauth_credentials":
                fields["ttl"] = {"type": "number", "between": [0, 2**53]}
            case "vaults":
                fields["name"]["one_of"] = list(self.vaults)
            case "plugins":
                fields["config"]["required"] = bool(own)
                if "partials" in self.entities:
                    fields["partials"] = {"type": "json"}
                validating["instance_name"] = validators.name
                for item in fields["config"].get("shorthand_fields", ()):
                    for old in item.keys() & _RENAMED.keys():
                        item[old]["func"] = partial(_renamed, old)
        for name in validating.keys() & fields.keys():
            fields[name].get("elements", fields[name])["custom_validator"] = validating[name]
        return {"fields": [fields], "entity_checks": checks, "shorthand_fields": shorthands}

    def judge(self, entity_type: str, given: Row) -> tuple[Row, Problems]:
        """The row that Kong would store, and why it would not."""
        name = given.get("name")
        if entity_type == "plugins" and isinstance(name, str) and name not in self.plugins:
            advice = "add it to the 'plugins' configuration property"
            return given, {"name": f"plugin '{name}' not enabled; {advice}"}
        if entity_type == "routes" and given.get("protocols") in _GRPC:
            given = {"strip_path": False} | given
        if entity_type == "upstreams":
            given = balanced(given)
        row, problems = self.node(entity_type, given).walk(given)
        if not problems and (problem := self._finish(entity_type, row)):
            problems = {"@entity": [problem]}
        return row, problems

    def with_partials(self, entity_type: str, row: Row, partials: Mapping[str, Row]) -> Row:
        if entity_type != "plugins" or not row.get("partials") or "partials" not in self.entities:
            return row
        try:
            return enterprise.with_partials(row, self.plugins[row["name"]], partials)
        except LookupError:
            raise schema_violation({"partials": "no such partial for this plugin"}) from None

    def _finish(self, entity_type: str, row: Row) -> str | None:
        match entity_type:
            case "plugins" if row["name"] == "oauth2":
                return validators.oauth2_grants(row["config"])
            case "routes":
                return validators.route(row, self.build.router_flavor)
            case "upstreams":
                row |= balanced(row)  # Kong does it again as it reads, now with the defaults.
            case "certificates":
                return validators.key_pair(row)
            case "ca_certificates":
                row["cert_digest"] = validators.digest(row["cert"])
                return validators.authority(row)
        return None

    def shown(self, entity_type: str, row: Row) -> Row:
        if entity_type in ("plugins", "partials"):
            return dict(self.node(entity_type, row).shown(row))
        if row.get("ttl"):
            return row | {"ttl": max(0, int(row["ttl"] - time.time()))}
        return row


def _renamed(old: str, value: Any) -> Row:
    return {_RENAMED[old]: "Lax" if (old, value) == ("cookie_samesite", "off") else value}


def _with_checks(schema: RawSchema, later: RawSchema) -> RawSchema:
    """Kong 2.8 runs rules across fields, but leaves them out of its schemas."""
    return {**schema, "entity_checks": later["entity_checks"]}


def dialect_of(profile: str, flavor: str | None, custom: Mapping[str, RawSchema]) -> Dialect:
    return _dialect(profile, flavor, json.dumps(dict(custom), sort_keys=True))


@cache
def _dialect(profile: str, flavor: str | None, custom: str) -> Dialect:
    return Dialect(profile, flavor, json.loads(custom))


def with_tildes(route: Row) -> Row:
    """A route written for Kong 2.8, as 3.x reads it."""
    paths = route.get("paths")
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        return route
    marked = [
        f"~{p}" if validators.looks_like_regex(p) else validators.normalized(p) for p in paths
    ]
    return route | {"paths": marked}


def balanced(upstream: Row) -> Row:
    """With `algorithm` and `hash_on` made to agree, as Kong does silently."""
    if upstream.get("algorithm") in ("least-connections", "latency"):
        return upstream | {"hash_on": "none"}
    if hash_on := upstream.get("hash_on"):
        algorithm = "round-robin" if hash_on == "none" else "consistent-hashing"
        return upstream | {"algorithm": algorithm}
    return upstream


def expired(row: Row) -> bool:
    return bool(row.get("ttl") and row["ttl"] < time.time())


def password_hash(password: str, consumer_id: str, *, sha256: bool) -> str:
    algorithm = hashlib.sha256 if sha256 else hashlib.sha1
    return algorithm((password + consumer_id).encode()).hexdigest()


def hash_secrets(dialect: Dialect, entity_type: str, row: Row) -> None:
    if entity_type == "basicauth_credentials":
        row["password"] = password_hash(
            row["password"], row["consumer"]["id"], sha256=dialect.release >= (3, 14)
        )
    elif entity_type == "oauth2_credentials" and row["hash_secret"] and row["client_secret"]:
        salt = chance.randbytes(16)
        key = hashlib.pbkdf2_hmac("sha512", row["client_secret"].encode(), salt, 10000, 32)
        parts = [base64.b64encode(part).decode().rstrip("=") for part in (salt, key)]
        row["client_secret"] = "$".join(["$pbkdf2-sha512$i=10000,l=32", *parts])
