"""Kong's entity types, and how they refer to each other.

Fields and their rules come from schemas. This table has only what schemas do not say, or what
must be known before any schema has been read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

LONGEST_TTL = 100_000_000
"""Kong's limit on a lifetime in seconds. A larger `ttl` can only be a time since the epoch."""


@dataclass(frozen=True)
class Kind:
    singular: str
    name: str | None = None
    """The field that other entities refer to it by, and that Kong derives its id from."""
    identity: tuple[str, ...] = ()
    """The fields that identify it when it has no name."""
    unique: tuple[tuple[str, ...], ...] = ()
    """Groups of fields whose values no two entities may share."""
    references: Mapping[str, str] = field(default_factory=dict)
    """Field -> the type that it refers to."""
    enterprise: bool = False
    """Only Kong Enterprise has it."""


def _credential(singular: str, *identity: str) -> Kind:
    return Kind(singular, None, identity, (identity,), {"consumer": "consumers"})


_NAME = (("name",),)
_SCOPE = {"service": "services", "route": "routes"}
_CLIENT_CERTIFICATE = {"client_certificate": "certificates"}
_MEMBER = {"consumer": "consumers", "consumer_group": "consumer_groups"}
_MTLS = ("consumer", "subject_name", "ca_certificate")
ROUTE_MATCHERS = ("hosts", "paths", "methods", "headers", "snis", "sources", "destinations")

MEMBERSHIPS = "consumer_group_consumers"
"""Each row puts one consumer in one group. It has no id and no tags."""

PLUGIN_DEFINITIONS = ("cloned_plugins", "custom_plugins")
"""Enterprise's tables of plugins that a config itself installs, each under its `name`."""

# In dependency order: a type refers only to types above it.
KINDS: Mapping[str, Kind] = {
    "vaults": Kind("vault", "prefix", (), (("prefix",),)),
    "ca_certificates": Kind("ca_certificate", None, ("cert",), (("cert",),)),
    "certificates": Kind("certificate", None, ("cert",)),
    "snis": Kind("sni", "name", (), _NAME, {"certificate": "certificates"}),
    "key_sets": Kind("key_set", "name", (), _NAME),
    "keys": Kind("key", "name", ("set", "kid"), (*_NAME, ("set", "kid")), {"set": "key_sets"}),
    "consumers": Kind("consumer", "username", ("custom_id",), (("username",), ("custom_id",))),
    "keyauth_credentials": _credential("key-auth", "key"),
    "basicauth_credentials": _credential("basic-auth", "username"),
    "hmacauth_credentials": _credential("hmac-auth", "username"),
    "jwt_secrets": _credential("jwt", "key"),
    "oauth2_credentials": _credential("oauth2", "client_id"),
    "acls": _credential("acl", "consumer", "group"),
    "mtls_auth_credentials": Kind(
        "mtls-auth",
        None,
        _MTLS,
        (_MTLS,),
        {"consumer": "consumers", "ca_certificate": "ca_certificates"},
        enterprise=True,
    ),
    "consumer_groups": Kind("consumer_group", "name", (), _NAME, enterprise=True),
    MEMBERSHIPS: Kind("member", None, (*_MEMBER,), ((*_MEMBER,),), _MEMBER, enterprise=True),
    "partials": Kind("partial", "name", ("id", "type"), _NAME, enterprise=True),
    "upstreams": Kind("upstream", "name", (), _NAME, _CLIENT_CERTIFICATE),
    "targets": Kind(
        "target",
        None,
        ("upstream", "target"),
        (("upstream", "target"),),
        {"upstream": "upstreams"},
    ),
    "services": Kind(
        "service", "name", ("protocol", "host", "port", "path"), _NAME, _CLIENT_CERTIFICATE
    ),
    "routes": Kind(
        "route", "name", ("service", *ROUTE_MATCHERS, "expression"), _NAME, {"service": "services"}
    ),
    "plugins": Kind(
        "plugin",
        None,
        ("name", "service", "route", "consumer", "consumer_group"),
        (("name", "service", "route", "consumer", "consumer_group"), ("instance_name",)),
        {**_SCOPE, **_MEMBER},
    ),
    "filter_chains": Kind(
        "filter_chain", "name", ("service", "route"), (*_NAME, ("service",), ("route",)), _SCOPE
    ),
}

OPEN_SOURCE = tuple(name for name, kind in KINDS.items() if not kind.enterprise)
"""The types that every edition has, in dependency order."""

CHILDREN: Mapping[str, Mapping[str, str]] = {
    parent: {
        child: name
        for child, kind in KINDS.items()
        for name, target in kind.references.items()
        if target == parent
    }
    for parent in KINDS
}
"""Type -> the types that can be written inside it, each with the field that points back."""


def kind_of(entity_type: str) -> Kind:
    """Other types, such as custom plugins' tables, have no known name or references."""
    return KINDS.get(entity_type) or Kind(entity_type)


def is_grpc(route: Mapping[str, object]) -> bool:
    protocols = route.get("protocols")
    return isinstance(protocols, list) and ("grpc" in protocols or "grpcs" in protocols)
