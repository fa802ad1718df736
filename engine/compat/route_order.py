"""Routes that can take the same request, where the winner is not the one that the config implies.

Only routes with the same kinds of matcher are compared. Otherwise the kinds decide.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from engine.compat import paths, regexes
from engine.compat.problem import Problem, error, warning
from engine.config.model import Config, Entity, canonical_json

# A bound on the work for each path, in a search that only ever yields warnings.
_MOST_RIVALS = 16


class _Path(NamedTuple):
    start: str
    """What every request that it matches starts with."""
    text: str
    route: Entity

    @property
    def is_regex(self) -> bool:
        return self.text.startswith("~")

    @property
    def regex(self) -> regexes.Regex:
        literal = "".join(c if c.isalnum() or not c.isascii() else "\\" + c for c in self.text)
        return regexes.parse(self.text[1:] if self.is_regex else literal)

    @property
    def priority(self) -> float:
        priority = self.route.fields.get("regex_priority")
        return priority if isinstance(priority, int | float) else 0


def texts(value: Any) -> list[str]:
    """The usable part of a list that may be missing or malformed."""
    return [item for item in value if type(item) is str] if type(value) is list else []


def _paths_of(route: Entity) -> Iterator[_Path]:
    for text in texts(route.fields.get("paths")):
        regex = text.startswith("~")
        start = regexes.parse(text[1:]).prefix if regex else text.encode().decode("latin-1")
        yield _Path(start, text, route)


def _headers(route: Entity) -> dict[str, list[str]]:
    headers = route.fields.get("headers")
    items = headers.items() if type(headers) is dict else ()
    return {name.lower(): sorted(v.lower() for v in texts(values)) for name, values in items}


def _rank(route: Entity) -> tuple[object, ...]:
    """What orders routes before their paths do."""
    fields = route.fields
    wildcard = any("*" in host for host in texts(fields.get("hosts")))
    return "hosts" in fields, wildcard, "methods" in fields, "snis" in fields, len(_headers(route))


def _share_requests(a: Entity, b: Entity) -> bool:
    """Paths aside, for routes of one rank."""
    for name in ("methods", "snis"):
        if name in a.fields and set(texts(a.fields[name])).isdisjoint(texts(b.fields.get(name))):
            return False
    ours, theirs = texts(a.fields.get("hosts")), texts(b.fields.get("hosts"))
    if ours and not any(fnmatchcase(x, y) or fnmatchcase(y, x) for x in ours for y in theirs):
        return False
    others = _headers(b)
    return all(
        not set(values).isdisjoint(others[name])
        or any(value.startswith("~*") for value in (*values, *others[name]))
        for name, values in _headers(a).items()
        if name in others
    )


def _longer(ordered: list[_Path], at: int) -> Iterator[_Path]:
    """The paths after one that start with its start."""
    start = ordered[at].start
    for index in range(at + 1, len(ordered)):
        if not ordered[index].start.startswith(start):
            return
        yield ordered[index]


def escaped_path_problems(config: Config) -> Iterator[tuple[Entity, Problem]]:
    """Where 2.8 would choose another route, because it takes an escaped literal for a regex."""
    routes = config.of("routes").values()
    if not any(_is_escaped(p) for route in routes for p in texts(route.fields.get("paths"))):
        return
    for ordered in _grouped(routes, lambda route: [(_rank(route), h) for h in _host_groups(route)]):
        starts = [path.start for path in ordered]
        regex_paths: dict[str, list[_Path]] = {}
        for path in ordered:
            if path.is_regex:
                regex_paths.setdefault(path.start, []).append(path)
        for path in ordered:
            if not _is_escaped(path.text):
                continue
            shorter = (regex_paths.get(path.start[:n], ()) for n in range(len(path.start) + 1))
            first = bisect_left(starts, path.start)
            rivals = (*(p for group in shorter for p in group), *_longer(ordered, first))
            if problem := next(filter(None, (_outranked(path, r) for r in rivals)), None):
                yield path.route, problem


def _is_escaped(path: str) -> bool:
    return not path.startswith("~") and paths.must_be_escaped(path)


def _host_groups(route: Entity) -> list[str]:
    hosts = texts(route.fields.get("hosts"))
    return hosts if hosts and not any("*" in host for host in hosts) else [""]


def _outranked(escaped: _Path, rival: _Path) -> Problem | None:
    """A rival that wins on 3.x must still win on 2.8, where only `regex_priority` can do that."""
    wins = rival.is_regex or len(rival.start) > len(escaped.start)
    if not wins or rival.priority > escaped.priority:
        return None
    same_route = rival.route is escaped.route
    if same_route and escaped.route.fields.get("strip_path") is False:
        return None
    if not _share_requests(escaped.route, rival.route):
        return None
    if rival.is_regex and not escaped.regex.overlaps(rival.regex):
        return None
    text = f"{escaped.text} can only be a regex, and could then take requests for {rival.text},"
    if same_route:
        return error("path-order", "paths", text, "Put the two paths on separate routes.")
    hint = "Give the route with the other path a higher regex_priority."
    return error("path-order", "paths", text, hint)


def tie_problems(config: Config) -> Iterator[tuple[Entity, Problem]]:
    """Routes that match one request with equal priority."""
    told: set[str] = set()
    for ordered in _grouped(config.of("routes").values(), _tie_groups):
        literals = [path for path in ordered if not path.is_regex]
        patterns = [path for path in ordered if path.is_regex]
        for group in (literals, patterns):
            for at, path in enumerate(group[:-1]):
                if not group[at + 1].start.startswith(path.start) or path.route.key in told:
                    continue
                rivals = islice(_longer(group, at), _MOST_RIVALS)
                if rival := next((r for r in rivals if _tied(path, r)), None):
                    told.add(path.route.key)
                    yield path.route, _tie(path, config.label(rival.route))


def _tie_groups(route: Entity) -> list[object]:
    fields = route.fields
    if "headers" not in fields and "hosts" not in fields:
        return [("methods" in fields, "snis" in fields)]
    alike = _rank(route), canonical_json(_headers(route)) if "headers" in fields else ""
    return [(alike, host) for host in texts(fields.get("hosts")) or [""]]


def _tied(a: _Path, b: _Path) -> bool:
    if a.route is b.route or (a.priority != b.priority if a.is_regex else a.text != b.text):
        return False
    if not _share_requests(a.route, b.route):
        return False
    return a.text == b.text or (a.regex.exact and b.regex.exact and a.regex.overlaps(b.regex))


def _tie(path: _Path, rival: str) -> Problem:
    text = f"{path.text} ties with {rival}, so an id or the order of creation picks the winner"
    fix = (
        "Give one a higher regex_priority." if path.is_regex else "Tell them apart, or remove one."
    )
    return warning("route-tie", "paths", text, fix, "")


def _grouped(
    routes: Iterable[Entity], groups_of: Callable[[Entity], Sequence[object]]
) -> Iterator[list[_Path]]:
    groups: dict[object, list[_Path]] = {}
    for route in routes:
        if "paths" in route.fields:
            own = list(_paths_of(route))
            for group in groups_of(route):
                groups.setdefault(group, []).extend(own)
    return (sorted(group, key=itemgetter(0)) for group in groups.values())
