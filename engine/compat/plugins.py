"""The commonest rules that bundled plugins keep in code. The live check finds the rest."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any

from engine.compat import names
from engine.compat.defaults import value_at
from engine.compat.problem import Problem, error, listed, warning
from engine.compat.profile import Build
from engine.compat.quirks import proxies_without_database
from engine.compat.values import is_vault_reference
from engine.config.model import Fields

_PERIODS = ("second", "minute", "hour", "day", "month", "year")
_FLOWS = tuple(
    f"enable_{flow}"
    for flow in ("authorization_code", "client_credentials", "implicit_grant", "password_grant")
)
_HOST = names.host(port=False)


def _url(text: str) -> str:
    return "" if re.match(r"[A-Za-z0-9][\w+.-]*://[^/]", text) else "is not a full URL"


def _pair(text: str) -> str:
    return "" if re.match(r"[^:]+:+[^:]", text) else "must have the form name:value"


_TEXTS: Mapping[str, Mapping[str, names.Fault]] = {
    "datadog": {"host": _HOST},
    "http-log": {"http_endpoint": _url, "headers": names.header},
    "ip-restriction": {"allow": names.network, "deny": names.network},
    "key-auth": {"key_names": names.header},
    "ldap-auth": {"ldap_host": _HOST},
    "loggly": {"host": _HOST},
    "opentelemetry": {"traces_endpoint": _url, "logs_endpoint": _url},
    "rate-limiting": {"header_name": names.header, "redis.host": _HOST},
    "redirect": {"location": _url},
    "request-transformer": {
        f"{action}.{part}": _pair
        for action in ("add", "append", "rename", "replace")
        for part in ("body", "querystring")
    },
    "response-ratelimiting": {"redis.host": _HOST},
    "statsd": {"host": _HOST},
    "tcp-log": {"host": _HOST},
    "udp-log": {"host": _HOST},
    "zipkin": {"http_endpoint": _url},
}


def plugin_problems(name: str, config: Any, build: Build) -> list[Problem]:
    """For a settled config, which holds nothing that is at its default."""
    if not isinstance(config, dict):
        return []
    problems = list(_RULES[name](config, build)) if name in _RULES else []
    for path, fault in _TEXTS.get(name, {}).items():
        value = value_at(config, tuple(path.split(".")), None)
        if not is_vault_reference(value):
            problems += names.text_problems(path, value, fault, quote=name == "ip-restriction")
    return [problem.under("config") for problem in problems]


def _combination(path: str, text: str, hint: str) -> Problem:
    return error("field-combination", path, text, hint, "")


def _rising(limits: Any) -> Iterator[Problem]:
    given = [(p, n) for p in _PERIODS if type(n := value_at(limits, (p,))) in (int, float)]
    for (short, low), (long, high) in combinations(given, 2):
        if high < low:
            yield _combination(long, f"is lower than the limit for a {short}", "Change one.")


def _rate_limiting(config: Fields, _: Build) -> Iterator[Problem]:
    yield from _rising(config)
    if "sync_rate" in config and config.get("policy") != "redis":
        yield _combination("sync_rate", "needs the redis policy", "Remove it, or use Redis.")


def _response_ratelimiting(config: Fields, _: Build) -> Iterator[Problem]:
    limits = config.get("limits")
    for name, periods in limits.items() if isinstance(limits, dict) else ():
        yield from (problem.under(f"limits.{name}") for problem in _rising(periods))


def _request_termination(config: Fields, _: Build) -> Iterator[Problem]:
    if config.get("content_type") and not config.get("body"):
        yield _combination("content_type", "needs a body", "Add one, or remove content_type.")
    for name in ("message", "echo"):
        if config.get(name) and config.get("body"):
            yield _combination(name, "cannot be set together with a body", "Keep only one.")


def _oauth2(config: Fields, build: Build) -> Iterator[Problem]:
    if not any(map(config.get, _FLOWS)):
        yield _combination("", "enables no flow", f"Set {listed(_FLOWS, 'or')} to true.")
    if proxies_without_database(build):
        text = "cannot store tokens, as the proxy has no database"
        yield warning("needs-database", "", text, "Use a database, or another way to log in.")


_IN_KONG = "storage", "is kong, but the proxy has no database", "Choose another storage."


def _session(config: Fields, build: Build) -> Iterator[Problem]:
    if config.get("storage") == "kong" and proxies_without_database(build):
        yield warning("needs-database", *_IN_KONG)


def _acme(config: Fields, build: Build) -> Iterator[Problem]:
    if config.get("storage") == "kong" and build.dbless and build.role == "traditional":
        yield error("needs-database", *_IN_KONG)


_RULES: Mapping[str, Callable[[Fields, Build], Iterator[Problem]]] = {
    "acme": _acme,
    "oauth2": _oauth2,
    "rate-limiting": _rate_limiting,
    "request-termination": _request_termination,
    "response-ratelimiting": _response_ratelimiting,
    "session": _session,
}
