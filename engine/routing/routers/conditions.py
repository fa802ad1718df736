"""What a route asks of a request, in the terms of Kong's expression language."""

import ipaddress
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from engine.routing import uri
from engine.routing.regex import running
from engine.routing.request import Request, split_port

PATH, HOST, METHOD = "http.path", "http.host", "http.method"
SCHEME, SNI, CLIENT = "net.protocol", "tls.sni", "net.src.ip"
HEADER, QUERY, SEGMENT = "http.headers.", "http.queries.", "http.path.segments."
STATED_PORT = "host.port"
"""The port in the Host header. Unlike `net.dst.port`, it is absent if the header has none."""


class Predicate(NamedTuple):
    field: str
    op: str
    """One of Kong's operators, or the traditional router's `pcre` (anywhere) and `^pcre`."""
    value: Any
    lower: bool = False
    any: bool = False
    """One of several values is enough. Otherwise all of them must pass."""


class Group(NamedTuple):
    op: Literal["and", "or", "not"]
    items: tuple["Condition", ...]


Condition = Predicate | Group


def all_of(items: Iterable[Condition]) -> Condition:
    given = tuple(items)
    return given[0] if len(given) == 1 else Group("and", given)


def any_of(items: Iterable[Condition]) -> Condition:
    given = tuple(items)
    return given[0] if len(given) == 1 else Group("or", given)


def negated(item: Condition) -> Condition:
    return Group("not", (item,))


def predicates(condition: Condition) -> Iterator[Predicate]:
    if isinstance(condition, Predicate):
        yield condition
    else:
        for item in condition.items:
            yield from predicates(item)


_COMPARE: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "^=": str.startswith,
    "=^": str.endswith,
    "contains": operator.contains,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "in": lambda address, network: address in network,
    "not in": lambda address, network: address not in network,
    "pcre": lambda text, pattern: running.pcre_finds(pattern, text),
}


def matched(predicate: Predicate, value: Any) -> int | None:
    """None if the value fails the test. If it passes: the octets that `strip_path` takes, or -1."""
    op, wanted = predicate.op, predicate.value
    if predicate.lower:
        value = uri.lower(value)
    if op == "~":
        return running.rust_length(wanted, value)
    if op == "^pcre":
        return running.pcre_length(wanted, value)
    if not _COMPARE[op](value, wanted):
        return None
    return len(wanted) if predicate.field == PATH and op in ("==", "^=", "=^") else -1


def segment_values(name: str, path: str) -> tuple[Any, ...]:
    """For `http.path.segments.NAME`."""
    segments = path[1:].removesuffix("/").split("/") if path != "/" else []
    if name == "len":
        return (len(segments),)
    first, _, last = name.partition("_")
    if not first.isdecimal() or (last and (not last.isdecimal() or int(last) <= int(first))):
        return ()
    end = int(last or first)
    return ("/".join(segments[int(first) : end + 1]),) if end < len(segments) else ()


class Facts:
    """A request, as conditions see it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.host, self.port = split_port(request.host)
        port, sni = () if self.port is None else (self.port,), request.sni
        self._values: dict[str, tuple[Any, ...] | None] = {
            PATH: (request.path,),
            HOST: (self.host,),
            METHOD: (request.method,),
            SCHEME: (request.scheme,),
            SNI: (sni,) if sni else (),
            STATED_PORT: port,
            "net.dst.port": port or None,
            CLIENT: (ipaddress.ip_address(request.ip),) if request.ip else None,
        }
        self.stripped: int | None = None
        """What the last predicate on the path matched, even in a branch that then failed."""
        self.unknown = ""
        """What the last condition that could not be judged depends on."""

    def _of(self, field: str) -> tuple[Any, ...] | None:
        if field in self._values:
            return self._values[field]
        if field.startswith(HEADER):
            return self.request.header(field.removeprefix(HEADER))
        if field.startswith(QUERY):
            values = self.request.arguments.get(field.removeprefix(QUERY), ())
            return tuple(value or "" for value in values)
        if field.startswith(SEGMENT):
            return segment_values(field.removeprefix(SEGMENT), self.request.path)
        return None

    def meet(self, condition: Condition) -> bool | None:
        """None if that cannot be known."""
        if isinstance(condition, Predicate):
            return self._passes(condition)
        if condition.op == "not":
            inner = self.meet(condition.items[0])
            return None if inner is None else not inner
        decisive = condition.op == "or"
        result: bool | None = not decisive
        for item in condition.items:
            met = self.meet(item)
            if met is decisive:
                return met
            if met is None:
                result = None
        return result

    def _passes(self, predicate: Predicate) -> bool | None:
        values = self._of(predicate.field)
        if values is None:
            self.unknown = _UNKNOWN.get(predicate.field, predicate.field)
            return None
        for value in values:
            try:
                length = matched(predicate, value)
            except running.Unknown:
                self.unknown = f"the regex {uri.readable(predicate.value)}, which cannot be judged"
                return None
            if length is not None and length >= 0 and predicate.field == PATH:
                self.stripped = length
            if (length is not None) == predicate.any:
                return predicate.any
        return bool(values) and not predicate.any


_UNKNOWN = {
    CLIENT: "the client's address",
    "net.src.port": "the client's port",
    "net.dst.ip": "the gateway's address",
    "net.dst.port": "the port that Kong listens on, as the URL has none",
}
