"""What Kong Enterprise adds to the open-source schemas, for when its own are not at hand.

The facts come from Kong's published Admin API and plugin references.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from engine.compat.profile import Build, Release, release_of
from engine.config.kinds import MEMBERSHIPS, kind_of
from engine.config.schema import RawSchema, Schemas

NEWEST = (3, 15)
STAND_IN = "stand_in"
"""Marks a schema that is borrowed from open-source Kong, and so may lack fields."""

Rules = dict[str, Any]

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "elements": _TEXT}
_ID = {"type": "string", "uuid": True, "auto": True}
_TIME = {"type": "integer", "timestamp": True, "auto": True}
_TAGS = {**_TEXTS, "type": "set"}
_COMMON: Rules = {"id": _ID, "created_at": _TIME, "updated_at": _TIME, "tags": _TAGS}

PARTIAL_TYPES = ("redis-ce", "redis-ee", "embeddings", "model", "vectordb")
SECURE_BY_DEFAULT = ("hide_credentials", "ssl_verify", "https_verify", "verify_ldap_host")
"""Plugin fields that are off by default before 3.14, and on from then."""
HMAC_ALGORITHMS = ["hmac-sha224", "hmac-sha256", "hmac-sha384", "hmac-sha512"]


def record(**fields: RawSchema) -> Rules:
    return {"type": "record", "fields": [{name: rules} for name, rules in fields.items()]}


def _foreign(reference: str, *, required: bool = False) -> Rules:
    return {"type": "foreign", "reference": reference, "on_delete": "cascade", "required": required}


_PHASES = record(access=_TEXTS)
# The first release that has it, and the entity type -> its fields.
_ADDED: tuple[tuple[Release, str, Mapping[str, RawSchema]], ...] = (
    ((2, 8), "consumer_groups", {**_COMMON, "name": {**_TEXT, "required": True, "unique": True}}),
    (
        (2, 8),
        MEMBERSHIPS,
        {
            "consumer": _foreign("consumers", required=True),
            "consumer_group": _foreign("consumer_groups", required=True),
        },
    ),
    (
        (2, 8),
        "mtls_auth_credentials",
        {
            **_COMMON,
            "consumer": _foreign("consumers", required=True),
            "subject_name": {**_TEXT, "required": True},
            "ca_certificate": _foreign("ca_certificates"),
        },
    ),
    ((3, 0), "plugins", {"ordering": record(before=_PHASES, after=_PHASES)}),
    ((3, 4), "plugins", {"consumer_group": _foreign("consumer_groups")}),
    (
        (3, 10),
        "partials",
        {
            **_COMMON,
            "name": {**_TEXT, "unique": True},
            "type": {**_TEXT, "required": True},
            "config": {"type": "record", "abstract": True},
        },
    ),
    ((3, 10), "services", {"tls_sans": record(dnsnames=_TEXTS, uris=_TEXTS)}),
    ((3, 10), "keys", {"x5t": _TEXT}),
    ((3, 12), "targets", {"failover": {"type": "boolean", "default": False}}),
    ((3, 14), "plugins", {"condition": _TEXT}),
)
_REDIS_PARTIALS = {
    "acme": "config.storage_config.redis",
    "rate-limiting": "config.redis",
    "response-ratelimiting": "config.redis",
}


_VAULT_DEFAULTS: Mapping[str, Mapping[str, object]] = {
    "aws": {"role_session_name": "KongVault"},
    "azure": {"type": "secrets"},
    "hcv": {
        "protocol": "http",
        "host": "127.0.0.1",
        "port": 8200,
        "mount": "secret",
        "kv": "v1",
        "auth_method": "token",
        "kube_auth_path": "kubernetes",
        "approle_auth_path": "approle",
        "approle_response_wrapping": False,
    },
}


def vault_defaults() -> Rules:
    """Variants for a gateway that serves no schema for each vault. They refuse nothing."""
    configs = {
        name: record(**{field: {"type": "json", "default": value} for field, value in own.items()})
        for name, own in _VAULT_DEFAULTS.items()
    }
    variants = {name: record(config=own | {"abstract": True}) for name, own in configs.items()}
    return {"subschema_key": "name", "subschema_definitions": variants}


@cache
def plugins() -> Mapping[str, tuple[Release, int]]:
    """The plugins that only Enterprise has, each with its first release and its priority."""
    text = (files(__package__) / "profiles" / "enterprise-plugins.json").read_text()
    return {name: (release_of(p["since"]), p["priority"]) for name, p in json.loads(text).items()}


def advice(build: Build, entity_type: str, field: str | None = None) -> str:
    """What to do about a type or a field that this build lacks, if Enterprise has it."""
    if (entity_type, field) == ("plugins", "partials"):
        entity_type, field = "partials", None
    if field is None and not kind_of(entity_type).enterprise:
        return ""
    having = (since for since, t, fields in _ADDED if t == entity_type and field in (None, *fields))
    return _needs(build, next(having, None))


def comes_later(build: Build, plugin: str) -> bool:
    return build.enterprise and plugin in plugins() and plugins()[plugin][0] > build.release


def plugin_advice(build: Build, name: str) -> str:
    return _needs(build, plugins()[name][0]) if name in plugins() else ""


def _needs(build: Build, since: Release | None) -> str:
    if since and since > build.release:
        return "Remove it, or use Kong Enterprise {}.{} or later.".format(*since)
    return "Remove it, or use Kong Enterprise." if since and not build.enterprise else ""


def extended(schemas: Schemas, release: Release) -> Schemas:
    """Open-source schemas, with the additions and the defaults of an Enterprise release."""
    entities = {name: dict(schema) for name, schema in schemas.entities.items()}
    for since, entity_type, fields in _ADDED:
        if since <= release:
            schema = entities.setdefault(entity_type, {"fields": [], "entity_checks": []})
            schema["fields"] = [*schema["fields"], *record(**fields)["fields"]]
    if release >= (3, 11):  # It dropped WebAssembly.
        entities.pop("filter_chains", None)

    def amend(schema: RawSchema, owner: str) -> Rules:
        changed = _each_field(schema, lambda name, rules: _change(release, owner, name, rules))
        if release >= (3, 10) and owner in _REDIS_PARTIALS:
            changed["supported_partials"] = {"redis-ce": [_REDIS_PARTIALS[owner]]}
        return changed | {STAND_IN: True}

    return Schemas(
        {name: amend(schema, name) for name, schema in entities.items()},
        {name: amend(schema, name) for name, schema in schemas.plugins.items()},
    )


def _each_field(rules: RawSchema, change: Callable[[str, RawSchema], Rules]) -> Rules:
    if "fields" not in rules:
        return dict(rules)
    named = ((name, own) for item in rules["fields"] for name, own in item.items())
    fields = [{name: _each_field(own, change) | change(name, own)} for name, own in named]
    return {**rules, "fields": fields}


def _change(release: Release, owner: str, name: str, rules: RawSchema) -> Rules:
    """The rules of one field that differ in this release."""
    change: Rules = {}
    if release >= (3, 0) and (owner, name) == ("services", "protocol"):
        change["one_of"] = [*rules["one_of"], "ws", "wss"]
    elif release >= (3, 0) and name == "protocols" and "one_of" in rules["elements"]:
        change["elements"] = _also(rules["elements"], "ws", "wss")
    elif release >= (3, 10) and owner in _REDIS_PARTIALS and name in ("host", "port"):
        change["referenceable"] = True
    elif release >= (3, 13) and name == "max_request_body_size" and owner.startswith("ai-"):
        change["default"] = 1048576
    elif release >= (3, 10) and name == "max_tokens":
        change["default"] = None
    elif release >= (3, 14) and name in SECURE_BY_DEFAULT:
        change["default"] = True
    elif release >= (3, 14) and (owner, name) == ("hmac-auth", "algorithms"):
        change = {"default": HMAC_ALGORITHMS, "elements": _also(rules["elements"], "hmac-sha224")}
    if release >= (3, 14) and (owner, name) == ("routes", "protocols"):
        change["default"] = ["https"]
    return change


def _also(rules: RawSchema, *choices: str) -> Rules:
    return {**rules, "one_of": [*rules["one_of"], *choices]}
