"""The most common rules that bundled plugins keep in code. The live check finds the rest."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations
from typing import Any

from engine.compat import names
from engine.compat.defaults import value_at
from engine.compat.dialect import Dialect
from engine.compat.problem import Problem, error, listed, warning
from engine.compat.profile import Build
from engine.compat.quirks import proxies_without_database
from engine.compat.values import is_vault_reference
from engine.config.model import Fields
from engine.routing.regex import syntax

_PERIODS = ("second", "minute", "hour", "day", "month", "year")
_FLOWS = tuple(
    f"enable_{flow}"
    for flow in ("authorization_code", "client_credentials", "implicit_grant", "password_grant")
)
_LEAST_SYNC_RATE = 0.02
_HOST = names.host(port=False)


def _origin(text: str) -> str:
    if text == "*" or not syntax.parse(text).broken:
        return ""
    return "is neither * nor a valid regex (write a wildcard as .*)"


def _header_first(text: str) -> str:
    fault = names.header(text.partition(":")[0])
    return fault and f"has a header name that {fault}"


def _two_headers(text: str) -> str:
    new_name = text.partition(":")[2].lstrip(":")
    return _header_first(text) or (_header_first(new_name) if new_name else _pair(text))


def _pair(text: str) -> str:
    return "" if re.match(r"[^:]+:+[^:]", text) else "must have the form name:value"


_TEXTS: Mapping[str, Mapping[str, names.Fault]] = {
    "cors": {"origins": _origin},
    "datadog": {"host": _HOST},
    "http-log": {"http_endpoint": names.url, "headers": names.header},
    "ip-restriction": {"allow": names.network, "deny": names.network},
    "key-auth": {"key_names": names.header},
    "ldap-auth": {"ldap_host": _HOST},
    "loggly": {"host": _HOST},
    "opentelemetry": {"traces_endpoint": names.url, "logs_endpoint": names.url},
    "rate-limiting": {"header_name": names.header, "path": names.url_path, "redis.host": _HOST},
    "redirect": {"location": names.url},
    "request-termination": {"trigger": names.header},
    "request-transformer": {
        **{
            f"{action}.{part}": _pair
            for action in ("add", "append", "rename", "replace")
            for part in ("body", "querystring")
        },
        **{f"{action}.headers": _header_first for action in ("add", "append", "remove", "replace")},
        "rename.headers": _two_headers,
    },
    "response-ratelimiting": {"redis.host": _HOST},
    "response-transformer": {"rename.headers": _two_headers},
    "statsd": {"host": _HOST},
    "tcp-log": {"host": _HOST},
    "udp-log": {"host": _HOST},
    "zipkin": {"http_endpoint": names.url},
}
_HOLD_NO_SECRET = ("cors", "ip-restriction")


def plugin_problems(name: str, config: Any, dialect: Dialect) -> list[Problem]:
    """For a settled config, which holds nothing that is at its default."""
    if not isinstance(config, dict):
        return []
    problems = list(_RULES[name](config, dialect.build)) if name in _RULES else []
    for path, fault in _TEXTS.get(name, {}).items():
        steps = tuple(path.split("."))
        value = value_at(config, steps, None)
        if value and dialect.takes_vault_references(("config", *steps)):
            items = value if isinstance(value, list | dict) else [value]
            value = [item for item in items if not is_vault_reference(item)]
        problems += names.text_problems(path, value, fault, quote=name in _HOLD_NO_SECRET)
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
    elif isinstance(rate := config.get("sync_rate"), int | float) and rate < _LEAST_SYNC_RATE:
        text, hint = f"must be at least {_LEAST_SYNC_RATE}", "Use -1 to sync on every request."
        yield error("invalid-value", "sync_rate", text, hint)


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
