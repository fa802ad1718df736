"""Kinds of request that share a route and can still have different fates."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

from engine.config.model import Entity
from engine.routing.plugins import behaviours, name_of, settings_of
from engine.routing.routers import conditions as c
from engine.routing.routers.conditions import Condition, Predicate
from engine.routing.routers.entries import Entry

Situation = tuple[Condition, ...]

_MOST_PREDICATES = 8
_OPTIONS = Predicate(c.METHOD, "==", "OPTIONS")
_HTTP, _HTTPS = (Predicate(c.SCHEME, "==", scheme) for scheme in ("http", "https"))


def _header(name: str, value: str) -> Predicate:
    return Predicate(c.HEADER + name, "==", value)


def has_header(name: str) -> Predicate:
    return Predicate(c.HEADER + name, "!=", "")


def of_fates(protocols: Sequence[Sequence[str]], plugins: Sequence[Entity]) -> list[Situation]:
    """Requests that these protocols and plugins treat differently. The most usual is first."""
    schemes: list[Situation] = [()]
    if any({"http", "grpc"}.isdisjoint(each) for each in protocols):
        schemes = [(_HTTPS,), (_HTTP,)]
    elif not all({"http", "https"}.issubset(behaviours.protocols(p)) for p in plugins):
        schemes = [(_HTTP,), (_HTTPS,)]
    if any("grpc" in each or "grpcs" in each for each in protocols):
        grpc = _header("content-type", "application/grpc")
        schemes = [(*scheme, grpc) for scheme in schemes] + schemes
    if any(settings_of(plugin).get("require_content_length") for plugin in plugins):
        schemes = [(*scheme, _header("content-length", "0")) for scheme in schemes] + schemes
    methods: list[Situation] = [()]
    if any(settings_of(plugin).get("run_on_preflight") is False for plugin in plugins):
        methods = [(c.negated(_OPTIONS),), (_OPTIONS,)]
    if any(name_of(plugin) == "cors" for plugin in plugins):
        asks = _header("access-control-request-method", "GET")
        methods.append((_OPTIONS, _header("origin", "https://any.example"), asks))
    ends = [plugin for plugin in plugins if name_of(plugin) == "request-termination"]
    names = sorted({str(name) for plugin in ends if (name := settings_of(plugin).get("trigger"))})
    triggers: list[Situation] = [(), *((has_header(name),) for name in names)]
    return [(*a, *b, *scheme) for a, b, scheme in product(triggers, methods, schemes)]


def of_paths(path: str) -> Iterator[Situation]:
    """Paths like this one, whose ends are joined to a service's path in other ways."""
    stem = path.removesuffix("/")
    for start in dict.fromkeys((f"{stem}/x", f"{path}x", f"{path}1", path + path[-1], f"{stem}/1")):
        yield (Predicate(c.PATH, "^=", start),)
    yield (Predicate(c.PATH, "=^", "/"),)
    yield (c.negated(Predicate(c.PATH, "=^", "/")),)


def of_branches(*entries: Entry) -> Iterator[Situation]:
    """In an expression, what is stripped depends on which of its predicates pass."""
    found = [p for e in entries if e.is_expression for p in c.predicates(e.condition)]
    sides = [
        side for p in list(dict.fromkeys(found))[:_MOST_PREDICATES] for side in (p, c.negated(p))
    ]
    yield from ((side,) for side in sides)
    yield from combinations(sides, 2)
