"""Routes that tie, and routes whose order changes when a path is escaped for Kong 2.8."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter

from engine.compat.overlap import (
    RoutePath,
    headers_of,
    matchers_of,
    paths_of,
    share_requests,
)
from engine.compat.problem import Problem, error, warning
from engine.config import paths
from engine.config.model import Config, Entity, canonical_json
from engine.config.values import texts

# Bounds on the searches that yield only warnings: for each path, and in all.
_MOST_RIVALS = 16
_MOST_PAIRS = 50_000
_MOST_REGEX_PAIRS = 2000


def escaped_path_problems(config: Config) -> Iterator[tuple[Entity, Problem]]:
    """Where 2.8 would choose another route, because it takes an escaped literal for a regex."""
    routes = config.of("routes").values()
    if not any(_is_escaped(p) for route in routes for p in texts(route.fields.get("paths"))):
        return
    for ordered in _grouped(routes, _escape_groups):
        starts = [path.start for path in ordered]
        patterns: dict[str, list[RoutePath]] = {}
        for path in ordered:
            if path.is_regex:
                patterns.setdefault(path.start, []).append(path)
        for path in ordered:
            if _is_escaped(path.text):
                shorter = (patterns.get(path.start[:n], ()) for n in range(len(path.start) + 1))
                rivals = chain(*shorter, _longer(ordered, bisect_left(starts, path.start)))
                if rival := next((r for r in rivals if _loses_its_lead(r, path)), None):
                    yield path.route, _outranks(path, rival)


def _is_escaped(path: str) -> bool:
    return not path.startswith("~") and paths.must_be_escaped(path)


def _escape_groups(route: Entity) -> list[object]:
    matchers = matchers_of(route)
    hosts = texts(route.fields.get("hosts"))
    return [(matchers, host) for host in (hosts if hosts and not matchers.wildcard else [""])]


def _loses_its_lead(rival: RoutePath, escaped: RoutePath) -> bool:
    """A path that wins on 3.x must win on 2.8 too, where only `regex_priority` can make it win."""
    wins = rival.is_regex or len(rival.start) > len(escaped.start)
    if not wins or rival.priority > escaped.priority:
        return False
    if rival.route is escaped.route and escaped.route.fields.get("strip_path") is False:
        return False
    return share_requests(escaped.route, rival.route) and (
        not rival.is_regex or escaped.regex.overlaps(rival.regex)
    )


def _outranks(escaped: RoutePath, rival: RoutePath) -> Problem:
    text = f"{escaped.text} can only be a regex, and could then take requests for {rival.text},"
    hint = "Give the route with the other path a higher regex_priority."
    if rival.route is escaped.route:
        hint = "Put the other path on a route of its own, with a higher regex_priority."
    return error("path-order", "paths", text, hint)


def tie_problems(config: Config) -> Iterator[tuple[Entity, Problem]]:
    """Routes that match one request with equal priority."""
    for path, rival in _meeting(_equal_pairs(config)):
        text = f"{path.text} ties with {config.label(rival.route)}, so either may get a request"
        hint = "Give one a higher regex_priority." if path.is_regex else "Change or remove one."
        if rival.route is path.route:
            text = f"{path.text} ties with {rival.text}, so either may be stripped from a request"
            hint = "Put them on separate routes, with different values of regex_priority."
        yield path.route, warning("route-tie", "paths", text, hint, "")


def _equal_pairs(config: Config) -> Iterator[tuple[RoutePath, RoutePath]]:
    for ordered in _grouped(config.of("routes").values(), _tie_groups):
        for group in ([p for p in ordered if p.is_regex == kind] for kind in (False, True)):
            for at, path in enumerate(group[:-1]):
                if group[at + 1].start.startswith(path.start):
                    for rival in islice(_longer(group, at), _MOST_RIVALS):
                        if _standing(path) == _standing(rival):
                            yield path, rival


def _standing(path: RoutePath) -> object:
    return path.priority if path.is_regex else path.text


def _tie_groups(route: Entity) -> list[object]:
    headers = canonical_json(headers_of(route)) if "headers" in route.fields else ""
    matchers = matchers_of(route)
    return [(matchers, headers, host) for host in texts(route.fields.get("hosts")) or [""]]


def _meeting(
    pairs: Iterable[tuple[RoutePath, RoutePath]],
) -> Iterator[tuple[RoutePath, RoutePath]]:
    """The pairs that share a request, one at most for each first route."""
    told: set[str] = set()
    possible = (
        (a, b)
        for a, b in islice(pairs, _MOST_PAIRS)
        if _choice_matters(a, b) and a.route.key not in told and share_requests(a.route, b.route)
    )
    for a, b in islice(possible, _MOST_REGEX_PAIRS):
        if a.surely_meets(b):
            told.add(a.route.key)
            yield a, b


def _choice_matters(a: RoutePath, b: RoutePath) -> bool:
    """Between two paths of one route, it decides what is stripped."""
    strips = a.route.fields.get("strip_path") is not False
    return a.route is not b.route or (strips and a.text != b.text)


def _longer(ordered: list[RoutePath], at: int) -> Iterator[RoutePath]:
    """The paths after one that start with its start."""
    start = ordered[at].start
    for index in range(at + 1, len(ordered)):
        if not ordered[index].start.startswith(start):
            return
        yield ordered[index]


def _grouped(
    routes: Iterable[Entity], groups_of: Callable[[Entity], Sequence[object]]
) -> Iterator[list[RoutePath]]:
    groups: dict[object, list[RoutePath]] = {}
    for route in routes:
        if "paths" in route.fields:
            own = list(paths_of(route))
            for group in groups_of(route):
                groups.setdefault(group, []).extend(own)
    return (sorted(group, key=itemgetter(0)) for group in groups.values() if len(group) > 1)
