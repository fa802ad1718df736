"""What a route may match on, by protocol and by router. Kong's schema for routes shows little."""

from collections.abc import Iterator
from typing import Any

from engine.compat.names import stray_percent
from engine.compat.problem import Problem, error, listed, warning
from engine.compat.profile import Build
from engine.compat.quirks import is_legacy
from engine.compat.values import shown
from engine.config import paths
from engine.config.kinds import is_grpc
from engine.config.model import Fields
from engine.config.values import texts
from engine.routing.regex import syntax

_NETS = ("sources", "destinations")
_HTTP = ("paths", "hosts", "methods", "headers")
_GRPC = ("paths", "hosts", "headers")
_MATCHERS = (*_HTTP, "snis", *_NETS)
# For each protocol: the matchers of which it needs one, and those that it cannot have.
_PROTOCOLS = {
    "https": ((*_HTTP, "snis"), _NETS),
    "http": (_HTTP, _NETS),
    "grpcs": ((*_GRPC, "snis"), ("methods", *_NETS)),
    "grpc": (_GRPC, ("methods", *_NETS)),
    "tls_passthrough": (("snis",), _HTTP),
    **dict.fromkeys(("tcp", "tls", "udp"), ((*_NETS, "snis"), _HTTP)),
}
_REGEX_SIGNS = ("\\", "*", "[", "(", "^", "$", "|", "?", ".+", "{")


def protocols_of(route: Fields) -> list[str]:
    return texts(route["protocols"]) if "protocols" in route else ["http", "https"]


def route_problems(route: Fields, build: Build) -> Iterator[Problem]:
    """For a settled route."""
    traditional = build.router_flavor == "traditional"
    if "expression" in route:
        yield from _expression(route) if build.router_flavor == "expressions" else ()
    else:
        yield from _matchers(route, build)
    if route.get("strip_path") is True and is_grpc(route):
        yield error("route-matchers", "strip_path", "cannot be true for gRPC", "Remove it.", "")
    for path in texts(route.get("paths")):
        yield from _regex(path, build) if path.startswith("~") else _literal(path, build)
    if "headers" in route:
        yield from _headers(route["headers"], traditional)
    if route.get("path_handling") == "v1" and not traditional:
        text = f"v1 is ignored by the {build.router_flavor} router, which joins paths as v0,"
        hint = "Use v0, or set router_flavor=traditional in kong.conf."
        yield warning("no-effect", "path_handling", text, hint)


def _matchers(route: Fields, build: Build) -> Iterator[Problem]:
    protocols = protocols_of(route)
    protocol = next((name for name in _PROTOCOLS if name in protocols), None)
    if protocol is None:
        return
    needed, banned = _PROTOCOLS[protocol]
    if build.router_flavor == "expressions":
        banned = tuple(name for name in banned if name not in _NETS)
        if route.get("priority"):
            yield error("route-matchers", "priority", "needs an expression", "Remove it.", "")
    if route.keys().isdisjoint(needed):
        hint = f"Set {listed(needed, 'or')}."
        yield error("route-matchers", "", "has nothing to match requests on", hint, "")
    for name in banned:
        if name in route:
            text = f"cannot be set for the {protocol} protocol"
            yield error("route-matchers", name, text, "Remove it, or change protocols.", "")


def _expression(route: Fields) -> Iterator[Problem]:
    for name in (*_MATCHERS, "regex_priority"):
        if route.get(name):
            text = "cannot be set together with expression"
            yield error("route-matchers", name, text, "Remove one of the two.", "")


def _literal(path: str, build: Build) -> Iterator[Problem]:
    if why := stray_percent(paths.to_legacy(path) if is_legacy(build) else path):
        yield error("invalid-value", "paths", f"{shown(path)} {why}", "Write a percent as %25.")
    elif not is_legacy(build) and (normal := paths.normalised(path)) != path:
        text = f"{shown(path)} is not in normal form"
        yield error("invalid-value", "paths", text, f"Write it as {normal}")
    if any(sign in path for sign in _REGEX_SIGNS):
        text = f"{shown(path)} looks like a regex, but is matched letter for letter"
        yield warning("suspect-path", "paths", text, "If it is a regex, start it with ~.", "")


def _regex(path: str, build: Build) -> Iterator[Problem]:
    yield from _unreadable("paths", path, path[1:], build.router_flavor == "traditional")
    if is_legacy(build) and (why := stray_percent(paths.to_legacy(path))):
        yield error("invalid-value", "paths", f"{shown(path)} {why}", "Write a percent as %25.")
    elif not is_legacy(build) and "%" in path and paths.decoded(path) != path:
        text = f"{shown(path)} is percent-encoded where requests are decoded, so it cannot match"
        yield warning("suspect-path", "paths", text, "Write the character itself.")


def _headers(headers: Any, traditional: bool) -> Iterator[Problem]:
    for name, values in headers.items() if type(headers) is dict else ():
        if values == []:
            report = warning if traditional else error
            yield report("route-matchers", f"headers.{name}", "has no value to match", "Add one.")
        for value in texts(values):
            if not value.startswith("~*"):
                continue
            if traditional and len(values) > 1:
                text = "has several values, so the traditional router takes ~* letter for letter,"
                yield warning("no-effect", f"headers.{name}", text, "Use one regex with |.")
            else:
                # The later routers lower the case of the regex along with the header's.
                regex = value[2:] if traditional else value[2:].lower()
                yield from _unreadable(f"headers.{name}", "", regex, traditional)


def _unreadable(field: str, quoted: str, text: str, traditional: bool) -> Iterator[Problem]:
    regex = syntax.parse(text)
    what = f"{shown(quoted)} " if quoted else ""
    if regex.broken:
        message = f"{what}is not a valid regex: {regex.broken}"
        yield error("invalid-regex", field, message, "Correct the regex.", "")
    elif regex.pcre_only and not traditional:
        hint = "Write it without that, or set router_flavor=traditional in kong.conf."
        yield error("regex-feature", field, f"{what}uses {regex.pcre_only}, unknown", hint, "to")
