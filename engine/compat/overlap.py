"""Whether two routes can take the same request."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from engine.config.model import Entity
from engine.config.values import texts
from engine.routing import uri
from engine.routing.regex import syntax

_STREAM = frozenset(("tcp", "tls", "tls_passthrough", "udp"))


class RoutePath(NamedTuple):
    start: str
    """What every request that it matches starts with."""
    text: str
    route: Entity

    @property
    def is_regex(self) -> bool:
        return self.text.startswith("~")

    @property
    def regex(self) -> syntax.Regex:
        return syntax.parse(self.text[1:] if self.is_regex else syntax.escaped(self.text))

    @property
    def priority(self) -> int:
        priority = self.route.fields.get("regex_priority")
        return priority if type(priority) is int else 0

    def surely_meets(self, other: "RoutePath") -> bool:
        """Whether some request's path is known to match both."""
        if not self.is_regex and not other.is_regex:
            return self.start.startswith(other.start) or other.start.startswith(self.start)
        a, b = self.regex, other.regex
        return self.text == other.text or (a.exact and b.exact and a.overlaps(b))


def paths_of(route: Entity) -> Iterator[RoutePath]:
    for text in texts(route.fields.get("paths")):
        regex = text.startswith("~")
        start = syntax.parse(text[1:]).prefix if regex else uri.octets(text)
        yield RoutePath(start, text, route)


def headers_of(route: Entity) -> dict[str, list[str]]:
    headers = route.fields.get("headers")
    items = headers.items() if type(headers) is dict else ()
    return {name.lower(): sorted(v.lower() for v in texts(values)) for name, values in items}


class Matchers(NamedTuple):
    """The kinds of matcher that a route has. They order routes before paths do."""

    hosts: bool
    headers: int
    paths: bool
    methods: bool
    snis: bool
    wildcard: bool


def matchers_of(route: Entity) -> Matchers:
    fields = route.fields
    return Matchers(
        "hosts" in fields,
        len(headers_of(route)) if "headers" in fields else 0,
        "paths" in fields,
        "methods" in fields,
        "snis" in fields,
        "hosts" in fields and "*" in "".join(texts(fields["hosts"])),
    )


def share_requests(a: Entity, b: Entity) -> bool:
    """Paths aside."""
    if _is_stream(a) != _is_stream(b):
        return False
    for name in ("methods", "snis", "hosts"):
        ours, theirs = texts(a.fields.get(name)), texts(b.fields.get(name))
        if ours and theirs and not any(_covers(x, y) for x in ours for y in theirs):
            return False
    others = headers_of(b)
    return all(
        not set(values).isdisjoint(others[name])
        or any(value.startswith("~*") for value in (*values, *others[name]))
        for name, values in headers_of(a).items()
        if name in others
    )


def _is_stream(route: Entity) -> bool:
    """Kong gives these a router and ports of their own."""
    return not _STREAM.isdisjoint(texts(route.fields.get("protocols")))


def _covers(a: str, b: str) -> bool:
    return a == b or ("*" in a and fnmatchcase(b, a)) or ("*" in b and fnmatchcase(a, b))
