"""Makes a request that meets given conditions, or shows that there is none.

A request here has one value for each header and each query argument.
"""

import ipaddress
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from engine.routing import uri
from engine.routing.regex import syntax
from engine.routing.request import DEFAULT_PORTS, Request
from engine.routing.routers import conditions as c
from engine.routing.routers.conditions import Condition, Group, Predicate, matched
from engine.routing.search import texts
from engine.routing.search.texts import Literal, Undecided

OUTSIDER = "203.0.113.1"
"""An address from the range that is kept for examples."""

_MOST_STEPS = 3000
_MOST_SECONDS = 1.0
_PORT = "port"
_HTTPS = Predicate(c.SCHEME, "==", "https")
_Slots = Mapping[str, frozenset[Literal]]
_Goals = tuple[tuple[Condition, bool], ...]

Obstacle = Callable[[Request], Condition | None]
"""Given a request, names a condition that it meets and must not. None accepts the request."""


def solve(needed: Iterable[Condition], obstacle: Obstacle = lambda _: None) -> Request | None:
    """Raises `Undecided`. Obstacles are asked for one by one, as most never get in the way."""
    start: _Goals = tuple((condition, True) for condition in needed)
    stack: list[tuple[_Goals, _Slots, frozenset[Condition]]] = [(start, {}, frozenset())]
    undecided, deadline = False, time.thread_time() + _MOST_SECONDS
    for _ in range(_MOST_STEPS):
        if time.thread_time() > deadline:
            break
        if not stack:
            if undecided:
                break
            return None
        goals, slots, avoided = stack.pop()
        try:
            if goals:
                ways = _ways(*goals[0], slots)
                stack += reversed([((*more, *goals[1:]), own, avoided) for more, own in ways])
                continue
            request = _request(slots)
            if (found := obstacle(request)) is None:
                return request
            if found in avoided:
                raise Undecided
            stack.append((((found, False),), slots, avoided | {found}))
        except Undecided:
            undecided = True
    raise Undecided


def _ways(condition: Condition, wanted: bool, slots: _Slots) -> Iterator[tuple[_Goals, _Slots]]:
    if isinstance(condition, Group):
        goals = tuple((item, wanted != (condition.op == "not")) for item in condition.items)
        if (condition.op == "or") == wanted:
            yield from (((goal,), slots) for goal in goals)
        else:
            yield goals, slots
    elif condition.field.startswith(c.SEGMENT):
        yield ((_on_the_path(condition), wanted),), slots
    else:
        slot = _slot_of(condition.field)
        literals = slots.get(slot, frozenset()) | {(condition, wanted)}
        if (condition, not wanted) not in literals and _value(slot, literals) is not None:
            more = ((_HTTPS, True),) if slot == c.SNI and wanted else ()
            yield more, {**slots, slot: literals}


def _slot_of(field: str) -> str:
    if field in (c.STATED_PORT, "net.dst.port"):
        return _PORT
    return field.lower().replace("_", "-") if field.startswith(c.HEADER) else field


_ABSENT: Any = object()


def _value(slot: str, literals: frozenset[Literal]) -> Any:
    """None if there is no such value."""
    if slot in (c.PATH, c.HOST, c.METHOD):
        return texts.find(slot.removeprefix("http."), literals)
    needed = any(wanted for _, wanted in literals)
    if slot == c.SNI or slot.startswith((c.HEADER, c.QUERY)):
        return texts.find("host" if slot == c.SNI else "value", literals) if needed else _ABSENT
    stated = sorted({p.value for p, _ in literals}, key=str)
    options: Iterable[Any]
    if slot == c.SCHEME:
        options = DEFAULT_PORTS
    elif slot == _PORT:
        if not needed and all(p.field == c.STATED_PORT for p, _ in literals):
            return _ABSENT
        near = (port + step for step in (0, 1, -1) for port in stated)
        options = (port for port in (8000, *near) if 0 < port < 65536)
    elif slot == c.CLIENT:
        options = addresses(map(ipaddress.ip_network, stated))
    else:
        raise Undecided
    return next((option for option in options if _fits(option, literals)), None)


def _fits(value: Any, literals: Iterable[Literal]) -> bool:
    return all((matched(p, value) is not None) == wanted for p, wanted in literals)


def addresses(
    networks: Iterable[ipaddress.IPv4Network | ipaddress.IPv6Network],
) -> Iterator[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """Addresses inside, outside and at the edges of these networks: one for each range."""
    given = list(networks)
    yield ipaddress.ip_address(OUTSIDER)
    yield from (network[min(1, network.num_addresses - 1)] for network in given)
    for network in given:
        first, last = network[0], network[-1]
        yield first
        yield from [first - 1] if int(first) else []
        yield from [last + 1] if int(last) + 1 < 2**network.max_prefixlen else []


def _request(slots: _Slots) -> Request:
    def value(slot: str) -> Any:
        return _value(slot, slots.get(slot, frozenset()))

    scheme, name, port, sni = value(c.SCHEME), value(c.HOST), value(_PORT), value(c.SNI)
    on_sni = slots.get(c.SNI, frozenset())
    if scheme == "http" or _fits(name.lower(), on_sni):
        sni = name
    elif sni is _ABSENT:
        sni = texts.find("host", on_sni) or OUTSIDER
    elif _fits(sni, slots.get(c.HOST, ())):
        name = sni
    suffix = "" if port is _ABSENT else f":{port}"
    headers = [("Host", name + suffix)] if sni != name or port == DEFAULT_PORTS[scheme] else []
    arguments = []
    for slot in sorted(slots):
        if slot.startswith((c.HEADER, c.QUERY)) and (text := value(slot)) is not _ABSENT:
            if slot.startswith(c.HEADER):
                headers.append((_header_name(slot, slots[slot]), uri.readable(text)))
            else:
                arguments.append(f"{slot.removeprefix(c.QUERY)}={quote(text, '', 'latin-1')}")
    query = "?" + "&".join(arguments) if arguments else ""
    url = f"{scheme}://{sni}{suffix}{uri.escape(value(c.PATH))}{query}"
    ip = str(value(c.CLIENT)) if c.CLIENT in slots else None
    return Request(value(c.METHOD), url, tuple(headers), ip=ip)


def _header_name(slot: str, literals: frozenset[Literal]) -> str:
    """Kong also finds `x-a` under `x_a`, but not the other way round, nor `x-a_b`."""
    mixed = (p.field for p, wanted in literals if wanted and "-" in p.field and "_" in p.field)
    return min(mixed, default=slot).removeprefix(c.HEADER)


def _on_the_path(predicate: Predicate) -> Condition:
    """A predicate on segments, as regexes on the whole path."""

    def path(pattern: str) -> Predicate:
        return Predicate(c.PATH, "^pcre", "(?i)" * predicate.lower + pattern)

    def at_least(count: int) -> Predicate:
        return path(f"(?:/[^/]+){{{min(count, 60)}}}" if count > 0 else "/")

    name, op, value = predicate.field.removeprefix(c.SEGMENT), predicate.op, predicate.value
    if name == "len":
        reached, passed = at_least(value), at_least(value + 1)
        exactly = c.all_of([reached, c.negated(passed)])
        return {
            ">=": reached,
            ">": passed,
            "<": c.negated(reached),
            "<=": c.negated(passed),
            "==": exactly,
            "!=": c.negated(exactly),
        }[op]
    first, _, last = name.partition("_")
    if not first.isdecimal() or not (last or first).isdecimal() or int(last or first) > 60:
        raise Undecided
    before, exists = f"(?:/[^/]+){{{first}}}/", at_least(int(last or first) + 1)
    slashes = int(last or first) - int(first)
    if op in ("==", "!="):
        fits = value.count("/") == slashes
        equal = path(f"{before}{syntax.escaped(value)}(?:/|$)") if fits else c.any_of([])
        return c.all_of([exists, equal if op == "==" else c.negated(equal)])
    if op == "~":
        starts, ends = value.startswith("^"), value.endswith("$")
        body = f"(?:{value.removeprefix('^').removesuffix('$')})"
    else:
        starts, ends, body = op == "^=", op == "=^", syntax.escaped(value)
    skipped = "" if starts else f"(?:[^/]+/){{0,{slashes}}}[^/]*"
    return c.all_of([exists, path(before + skipped + body + "(?:/|$)" * ends)])
