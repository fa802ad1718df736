"""What other Kong versions know of an entity type or plugin: its fields, and their old names."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from engine.compat.defaults import field_at
from engine.compat.profile import Profile
from engine.compat.shipped import RELEASES, nearest, shipped
from engine.config.schema import Field

Path = tuple[str, ...]

_MEMCACHED = ("host", "port", "prefix", "socket")
_REDIS = (
    *("host", "port", "prefix", "socket", "username", "password", "server_name", "ssl"),
    *("ssl_verify", "connect_timeout", "read_timeout", "send_timeout", "cluster_nodes"),
    "cluster_max_redirections",
)
_LISTS = {"whitelist": "allow", "blacklist": "deny"}
_SESSION = {
    "session_cookie_httponly": "session_cookie_http_only",
    "session_cookie_idletime": "session_idling_timeout",
    "session_cookie_lifetime": "session_rolling_timeout",
    "session_cookie_samesite": "session_cookie_same_site",
    **{f"session_memcache_{n}": f"session_memcached_{n}" for n in _MEMCACHED},
    **{f"session_redis_{name}": f"redis.{name}" for name in _REDIS},
}
# Old name -> new name in a plugin's config, where Kong maps them in code and not in the schema.
_RENAMED = {
    "acl": _LISTS,
    "ai-semantic-prompt-guard": {"rules.max_request_body_size": "max_request_body_size"},
    "bot-detection": _LISTS,
    "ip-restriction": _LISTS,
    "openid-connect": {
        **_SESSION,
        "authorization_cookie_httponly": "authorization_cookie_http_only",
        "authorization_cookie_lifetime": "authorization_rolling_timeout",
        "authorization_cookie_samesite": "authorization_cookie_same_site",
    },
    "opentelemetry": {
        "endpoint": "traces_endpoint",
        "access_logs_endpoint": "access_logs.endpoint",
    },
    "post-function": {"functions": "access"},
    "pre-function": {"functions": "access"},
    "saml": _SESSION,
    "session": {
        "cookie_discard": "stale_ttl",
        "cookie_httponly": "cookie_http_only",
        "cookie_idletime": "idling_timeout",
        "cookie_lifetime": "rolling_timeout",
        "cookie_persistent": "remember",
        "cookie_samesite": "cookie_same_site",
    },
}


def schema_in(profile: Profile, entity_type: str, plugin: str | None) -> Field | None:
    """None also for a plugin whose own schema the profile lacks."""
    if plugin is not None and plugin not in profile.schemas.plugins:
        return None
    return profile.schemas.of(entity_type, plugin)


def offers(field: Field | None, value: object) -> bool:
    return field is not None and value in (field.elements or field).rules.get("one_of", ())


class Lineage:
    """One entity type or plugin across the shipped profiles and a profile's peers."""

    def __init__(self, profile: Profile, entity_type: str, plugin: str | None) -> None:
        self._profile = profile
        self._what = entity_type, plugin

    @cached_property
    def relatives(self) -> list[tuple[Profile, Field]]:
        """The other profiles that have it, oldest first."""
        suffix = "" if self._profile.build.dbless else "-postgres"
        others = [*(shipped(release + suffix) for release in RELEASES), *self._profile.peers]
        return [
            (other, schema)
            for other in sorted(others, key=lambda other: other.build.release)
            if (schema := schema_in(other, *self._what))
        ]

    def fields_at(self, path: Path) -> list[tuple[Profile, Field]]:
        """The profiles that have a field. A list's or a map's members share its path."""
        found = [(other, _descend(schema, path)) for other, schema in self.relatives]
        return [(other, field) for other, field in found if field]

    def needs_database(self, path: Path, value: object) -> bool:
        """Whether the nearest release offers a choice only when it runs on a database."""
        twins = (nearest(replace(self._profile.build, dbmode=mode)) for mode in ("off", "postgres"))
        without, with_one = (_descend(schema_in(twin, *self._what), path) for twin in twins)
        return offers(with_one, value) and not offers(without, value)

    def advice(self, having: list[Profile]) -> str:
        """Names the nearest release among those that have what this profile lacks."""
        own = self._profile.build.release
        newer = [other for other in having if other.build.release > own]
        if newer:
            return "Remove it, or upgrade these gateways: Kong {}.{} has it.".format(
                *newer[0].build.release
            )
        older = [other for other in having if other.build.release < own]
        if older:
            return "Remove it: Kong dropped it after {}.{}.".format(*older[-1].build.release)
        return "Remove it, or give these gateways the same build as the others." if having else ""

    @cached_property
    def renames(self) -> dict[Path, Path]:
        """Old path -> newest path."""
        plugin = self._what[1]
        if plugin is None:
            return {}
        renames: dict[Path, Path] = {
            ("config", *old.split(".")): ("config", *new.split("."))
            for old, new in _RENAMED.get(plugin, {}).items()
        }
        own = schema_in(self._profile, *self._what)
        for schema in (*(schema for _, schema in self.relatives), own):
            if config := field_at(schema, ("config",)):
                renames.update(_shorthands(config, ("config",)))
        return renames


def _descend(field: Field | None, path: Path) -> Field | None:
    for name in path:
        field = field and (field.elements or field.values or field).fields.get(name)
    return field


def _shorthands(record: Field, at: Path) -> Iterator[tuple[Path, Path]]:
    for name, shorthand in record.shorthands.items():
        # One that fans out, or changes its value's shape, is more than a change of name.
        path = shorthand.replaced_by
        if path and (new := field_at(record, path)) and same_form(new, shorthand):
            yield (*at, name), (*at, *path)
    for name, child in record.fields.items():
        yield from _shorthands(child, (*at, name))


def same_form(one: Field, other: Field) -> bool:
    return _shape(one) == _shape(other)


def _shape(field: Field) -> str:
    own = "number" if field.type == "integer" else field.type
    return f"{own} of {_shape(field.elements)}" if field.elements else own
