"""Kinds of request that share a route and can still have different fates."""

from collections.abc import Iterator, Sequence
from itertools import product

from engine.config.model import Entity
from engine.config.values import texts
from engine.routing import conditions as c
from engine.routing.conditions import Condition, Predicate
from engine.routing.entries import HEADERS, HOSTS, METHODS, PATHS, SNIS, Entry, host_condition
from engine.routing.passage import settings_of
from engine.routing.plugins import name_of
from engine.routing.traditional import TraditionalRouter

Situation = tuple[Condition, ...]

_OPTIONS = Predicate(c.METHOD, "==", "OPTIONS")
_HTTP, _HTTPS = (Predicate(c.SCHEME, "==", scheme) for scheme in ("http", "https"))


def _header(name: str, value: str) -> Predicate:
    return Predicate(c.HEADER + name, "==", value)


def _has_header(name: str) -> Predicate:
    return Predicate(c.HEADER + name, "!=", "")


def of_fates(protocols: Sequence[Sequence[str]], plugins: Sequence[Entity]) -> list[Situation]:
    """The most ordinary first."""
    schemes: list[Situation] = [()]
    if any("https" in each and "http" not in each for each in protocols):
        schemes = [(_HTTPS,), (_HTTP,)]
    if any("grpc" in each or "grpcs" in each for each in protocols):
        grpc = _header("content-type", "application/grpc")
        schemes = [(*scheme, grpc) for scheme in schemes] + schemes
    methods: list[Situation] = [()]
    if any(settings_of(plugin).get("run_on_preflight") is False for plugin in plugins):
        methods = [(c.negated(_OPTIONS),), (_OPTIONS,)]
    if any(name_of(plugin) == "cors" for plugin in plugins):
        asks = _header("access-control-request-method", "GET")
        methods.append((_OPTIONS, _header("origin", "https://any.example"), asks))
    ends = [plugin for plugin in plugins if name_of(plugin) == "request-termination"]
    names = sorted({str(name) for plugin in ends if (name := settings_of(plugin).get("trigger"))})
    triggers: list[Situation] = [(), *((_has_header(name),) for name in names)]
    return [(*a, *b, *scheme) for a, b, scheme in product(triggers, methods, schemes)]


def of_paths(path: str) -> Iterator[Situation]:
    """Paths like this one, whose ends are joined to a service's path in other ways."""
    stem = path.removesuffix("/")
    for start in dict.fromkeys((f"{stem}/x", f"{path}x", f"{path}1", path + path[-1], f"{stem}/1")):
        yield (Predicate(c.PATH, "^=", start),)
    yield (Predicate(c.PATH, "=^", "/"),)
    yield (c.negated(Predicate(c.PATH, "=^", "/")),)


def of_short_lists(entry: Entry, routers: Sequence[TraditionalRouter]) -> Iterator[Situation]:
    """Requests for an entry that lead the traditional router to different short lists."""
    kong = entry.kong
    # A route with SNIs is passed over if the request has the matchers of a later category.
    kinds = HOSTS | HEADERS | PATHS | METHODS if entry.kinds & SNIS else entry.kinds
    others = [e for router in routers for e in router.paths.overlapping(entry.start)]
    known = [(kind, value) for router in routers for kind, value in sorted(router.known)]
    hosts = entry.hosts if entry.exact_hosts else [v for kind, v in known if kind == HOSTS]
    methods = texts(entry.route.fields.get("methods")) or [v for k, v in known if k == METHODS]
    ports = [Predicate(c.STATED_PORT, "==", 8000)]
    options: list[tuple[int, Sequence[Condition]]] = [
        (PATHS, [other.path_predicate for other in others]),
        (HOSTS, [host_condition(host, kong) for host in hosts]),
        (HOSTS, ports),
        (METHODS, [Predicate(c.METHOD, "==", method) for method in methods]),
        (HEADERS, [_has_header(name) for kind, name in known if kind == HEADERS]),
    ]
    choices: list[list[Condition | None]] = [
        [None, *dict.fromkeys(each)] for kind, each in options if kinds & kind
    ]
    for chosen in product(*choices):
        yield tuple(filter(None, chosen))
