"""What the simulator adds for Kong Enterprise. It follows Kong's published API, not a gateway."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.compat.enterprise import STAND_IN, record
from engine.compat.profile import Profile
from engine.config.schema import RawSchema, Schemas
from engine.simulator.walker import dig, merged, nested
from engine.simulator.wire import Refusal, Row

_TEXT = {"type": "string"}
_SECRET = {"type": "string", "encrypted": True, "referenceable": True}
_CACHING = {name: {"type": "integer"} for name in ("ttl", "neg_ttl", "resurrect_ttl")}
_LICENSED = ("vaults", "consumer_groups", "partials", "mtls-auths")


def _config(**fields: RawSchema) -> Row:
    return {"fields": [{"config": record(**fields) | {"required": True}}]}


def _usually(value: object) -> Row:
    return {"type": "integer" if type(value) is int else "string", "default": value}


ENV_VAULT = _config(prefix=_TEXT)
VAULTS = {
    "aws": _config(region=_TEXT, role_session_name=_usually("KongVault"), **_CACHING),
    "hcv": _config(
        protocol=_usually("http"),
        host=_usually("127.0.0.1"),
        port=_usually(8200),
        mount=_usually("secret"),
        kv=_usually("v1"),
        auth_method=_usually("token"),
        token=_SECRET,
        approle_role_id=_TEXT,
        approle_secret_id=_SECRET,
        **_CACHING,
    ),
}
_REDIS = {"host": _TEXT, "port": _usually(6379), "database": _usually(0), "password": _SECRET}
PARTIALS = {
    "redis-ce": _config(**_REDIS, timeout=_usually(2000)),
    "redis-ee": _config(**_REDIS, connect_timeout=_usually(2000)),
}


def as_served(profile: Profile) -> Profile:
    """A stand-in profile as a gateway's own: a full version, and only plugins with a schema."""

    def own(schemas: Mapping[str, RawSchema]) -> dict[str, RawSchema]:
        return {n: {k: v for k, v in s.items() if k != STAND_IN} for n, s in schemas.items()}

    schemas = Schemas(own(profile.schemas.entities), own(profile.schemas.plugins))
    plugins = tuple(plugin for plugin in profile.build.plugins if plugin[0] in schemas.plugins)
    version = "{}.{}.0.0".format(*profile.build.release)
    return Profile(replace(profile.build, version=version, plugins=plugins), schemas)


def refuse_unlicensed(method: str, parts: list[str], *, read_only: bool) -> None:
    if parts[0] in _LICENSED or (read_only and method != "GET" and parts != ["config"]):
        raise Refusal(403, "Enterprise license missing or expired")


def with_partials(plugin: Row, schema: RawSchema, partials: Mapping[str, Row]) -> Row:
    """With each partial's config at its path. Raises `LookupError` for an invalid link."""
    links = []
    for link in plugin["partials"]:
        partial = partials[link.get("id")]
        path = link.get("path") or schema["supported_partials"][partial["type"]][0]
        steps = path.split(".")
        plugin = merged(merged(plugin, nested(steps, None)), nested(steps, partial["config"]))
        links.append({"id": partial["id"], "name": partial.get("name"), "path": path})
    return plugin | {"partials": links}


def links_moved_in(document: Row) -> Row:
    """A declarative config, with the rows of `plugins_partials` inside their plugins."""
    links: dict[Any, list[Row]] = {}
    for row in document.get("plugins_partials") or ():
        links.setdefault(row["plugin"], []).append({"id": row["partial"], "path": row.get("path")})
    plugins = [
        plugin | {"partials": links[plugin["id"]]} if dig(plugin, ["id"]) in links else plugin
        for plugin in document.get("plugins") or ()
    ]
    rest = {name: rows for name, rows in document.items() if name != "plugins_partials"}
    return rest | {"plugins": plugins} if links else rest


def links_moved_out(document: Row) -> None:
    for plugin in document.get("plugins", ()):
        for link in plugin.pop("partials", None) or ():
            row = {"plugin": plugin["id"], "partial": link["id"], "path": link["path"]}
            document.setdefault("plugins_partials", []).append(row)
