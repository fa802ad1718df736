"""What Kong does to an entity in code, so that no schema shows it."""

from collections.abc import Callable, Mapping
from typing import Any

from engine.compat.defaults import rounded
from engine.compat.lineage import Path
from engine.compat.problem import Problem, error, rewritten, warning
from engine.compat.profile import Build
from engine.config import paths
from engine.config.kinds import LONGEST_TTL, OPEN_SOURCE
from engine.config.model import Entity, Fields

Quirk = Callable[[Fields, list[Problem]], Fields]

# In the year 4147. A later `ttl` is a mistake, such as a time in milliseconds.
_LATEST = 2**36

# How a plugin or type behaves on a gateway that lacks a field, where no shipped default says so.
BEFORE: Mapping[str, Mapping[Path, Any]] = {
    "routes": {("priority",): 0},
    "prometheus": {
        ("config", f"{name}_metrics"): True
        for name in ("bandwidth", "latency", "status_code", "upstream_health")
    },
    "session": {
        ("config", "absolute_timeout"): 0,
        ("config", "idling_timeout"): 0,
        ("config", "read_body_for_logout"): True,
    },
}


def is_legacy(build: Build) -> bool:
    return build.release < (3, 0)


def proxies_without_database(build: Build) -> bool:
    """A control plane has a database, but its config runs on data planes, which do not."""
    return build.dbless or build.role == "control_plane"


def hidden_fields(build: Build, entity_type: str) -> tuple[str, ...]:
    if entity_type == "plugins" and build.enterprise and build.release >= (3, 10):
        return ("partials",)
    return ("ttl",) if entity_type == "keyauth_credentials" else ()


def ends_at(entity: Entity) -> float | None:
    """When a key expires, if its `ttl` says so."""
    ttl = entity.fields.get("ttl") if entity.type == "keyauth_credentials" else None
    return ttl if isinstance(ttl, int | float) and LONGEST_TTL < ttl < _LATEST else None


def settler(build: Build, entity_type: str, plugin: str | None) -> Quirk | None:
    """Brings an entity to the form in which this build would report it."""
    if entity_type == "routes" and is_legacy(build):
        return _legacy_paths
    if entity_type == "keyauth_credentials":
        return _ignored_ttl if build.dbless and build.release < (3, 5) else _ttl(build)
    if plugin == "session" and not is_legacy(build):
        return _session if build.release >= (3, 2) else _no_idle_time
    if plugin == "http-log":
        return _log_headers(build)
    if entity_type not in OPEN_SOURCE:
        return _numbers
    return {"upstreams": _balancer, "vaults": _vault}.get(entity_type)


def speller(
    build: Build, entity_type: str, plugin: str | None
) -> Callable[[Fields], Fields] | None:
    """Spells a settled entity's values for this build."""
    if not is_legacy(build):
        return None
    if entity_type == "routes":
        return lambda route: with_paths(route, paths.to_legacy)
    return _listed_headers if plugin == "http-log" else None


def with_paths(route: Fields, change: Callable[[str], str]) -> Fields:
    given = route.get("paths")
    if not isinstance(given, list):
        return route
    changed = [change(path) if isinstance(path, str) else path for path in given]
    return route if changed == given else {**route, "paths": changed}


def _without(fields: Fields, name: str) -> Fields:
    return {k: v for k, v in fields.items() if k != name} if name in fields else fields


_RESPELLED = rewritten("paths", "are written without ~, and escaped where they must be,")


def _legacy_paths(route: Fields, problems: list[Problem]) -> Fields:
    spelled = with_paths(route, paths.to_legacy)
    if spelled is not route:
        problems.append(_RESPELLED)
    settled = with_paths(spelled, paths.from_legacy)
    return route if settled == route else settled


def _numbers(fields: Fields, _: list[Problem]) -> Fields:
    short: Fields = rounded(fields)
    return short


def _balancer(upstream: Fields, problems: list[Problem]) -> Fields:
    """Kong makes `algorithm` and `hash_on` agree, by changing one of them."""
    upstream = _numbers(upstream, problems)
    algorithm, hash_on = upstream.get("algorithm"), upstream.get("hash_on")
    if algorithm is None:
        upstream = _without(upstream, "algorithm")
    if hash_on in (None, "none"):
        if algorithm == "consistent-hashing":
            text = "is consistent-hashing with nothing to hash on, so Kong uses round-robin"
            problems.append(warning("no-effect", "algorithm", text, "Set hash_on.", ""))
            upstream = _without(upstream, "algorithm")
        return _without(upstream, "hash_on")
    if algorithm in ("least-connections", "latency"):
        text = f"has no effect with the {algorithm} algorithm"
        problems.append(warning("no-effect", "hash_on", text, "Remove one of the two.", ""))
        return _without(upstream, "hash_on")
    if algorithm in (None, "round-robin"):
        return {**upstream, "algorithm": "consistent-hashing"}
    return upstream


def _vault(vault: Fields, _: list[Problem]) -> Fields:
    """Each backend has a schema of its own, which a profile may lack."""
    config = vault.get("config")
    if not isinstance(config, dict) or None not in config.values():
        return vault
    return {**vault, "config": {name: v for name, v in config.items() if v is not None}}


def _ignored_ttl(key: Fields, problems: list[Problem]) -> Fields:
    if key.get("ttl"):
        hint = "Remove the key when it should end, or use Kong 3.5 or later."
        problems.append(warning("key-ttl", "ttl", "is ignored, so the key never expires,", hint))
    return _without(key, "ttl")


def _ttl(build: Build) -> Quirk:
    hint = "Give the time at which it ends, in seconds since 1970."

    def settle(key: Fields, problems: list[Problem]) -> Fields:
        ttl = key.get("ttl")
        if not ttl:
            return _without(key, "ttl")
        if type(ttl) not in (int, float) or not 0 < ttl < _LATEST:
            problems.append(error("key-ttl", "ttl", "must be a number of seconds", hint))
        elif ttl <= LONGEST_TTL and build.dbless:
            text = "is read as a time long past, so the key never works,"
            problems.append(error("key-ttl", "ttl", text, hint))
        elif ttl <= LONGEST_TTL:
            problems.append(
                warning(
                    "key-ttl",
                    "ttl",
                    "is a lifetime, so a push after it has run out creates the key again",
                    hint,
                )
            )
        return key

    return settle


def _no_idle_time(plugin: Fields, _: list[Problem]) -> Fields:
    """The old field turns the timeout off with null, and the new one with 0."""
    config = plugin.get("config")
    if isinstance(config, dict) and config.get("cookie_idletime", 0) is None:
        return {**plugin, "config": {"idling_timeout": 0, **config}}
    return plugin


def _session(plugin: Fields, problems: list[Problem]) -> Fields:
    plugin = _no_idle_time(plugin, problems)
    config = plugin.get("config")
    if not isinstance(config, dict) or config.get("cookie_samesite") != "off":
        return plugin
    text, hint = "is off, but the cookie gets SameSite=Lax", "Write Lax, Strict or None."
    problems.append(warning("no-effect", "config.cookie_samesite", text, hint))
    return {**plugin, "config": {**config, "cookie_samesite": "Lax"}}


def _with_headers(plugin: Fields, change: Callable[[Any], Any]) -> Fields:
    config = plugin.get("config")
    if not isinstance(config, dict) or not isinstance(config.get("headers"), dict):
        return plugin
    headers = {name: change(value) for name, value in config["headers"].items()}
    same = headers == config["headers"]
    return plugin if same else {**plugin, "config": {**config, "headers": headers}}


def _listed_headers(plugin: Fields) -> Fields:
    return _with_headers(plugin, lambda v: [v] if isinstance(v, str) else v)


def _log_headers(build: Build) -> Quirk:
    """2.8 takes a list of values for each header, and 3.x one value."""

    def settle(plugin: Fields, problems: list[Problem]) -> Fields:
        single = _with_headers(plugin, lambda v: v[0] if isinstance(v, list) and len(v) == 1 else v)
        if (_listed_headers(single) if is_legacy(build) else single) != plugin:
            form = "lists" if is_legacy(build) else "single values"
            problems.append(rewritten("config.headers", f"are sent as {form}"))
        return single

    return settle
