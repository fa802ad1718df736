"""A route as a router holds it: one entry for each of its paths, each with a rank."""

import re
import uuid
from collections.abc import Iterator
from functools import cached_property, reduce
from operator import or_
from typing import Any

from engine.config import paths
from engine.config.model import Entity
from engine.config.spelling import PLAIN_PATH
from engine.config.values import texts
from engine.routing import uri
from engine.routing.kong import Kong
from engine.routing.names import name_or_id
from engine.routing.regex import syntax
from engine.routing.request import DEFAULT_PORTS, split_port
from engine.routing.routers import conditions as c
from engine.routing.routers import expressions
from engine.routing.routers.conditions import Condition, Group, Predicate, all_of, any_of

MATCHERS = ("hosts", "headers", "paths", "methods", "snis", "sources", "destinations")
HOSTS, HEADERS, PATHS, METHODS, SNIS = 64, 32, 16, 8, 4
"""The kinds of matcher, as bits in the traditional router's order of precedence."""
HTTP_PROTOCOLS = frozenset(("http", "https", "grpc", "grpcs", "ws", "wss"))

_SPLIT_NAMESPACE = uuid.UUID("7f145bf9-0dce-4f91-98eb-debbce4b9f6b")
_LITERAL_START = re.compile(r"\^?((?:[^\\\[(){|*+?.^$](?![*?{]))*)")
_SCHEME_OF = {"grpc": "http", "grpcs": "https", "ws": "http", "wss": "https"}


def protocols_of(route: Entity, kong: Kong) -> tuple[str, ...]:
    return tuple(texts(route.fields.get("protocols"))) or kong.protocols


def regex_start(pattern: str) -> str:
    """Text that every match of an anchored regex starts with."""
    if "|" in pattern and syntax.of_octets(pattern, anchored=True).has_branches:
        return ""
    found = _LITERAL_START.match(pattern)
    return found[1] if found else ""


def _number(value: object) -> int:
    return value if type(value) is int else 0


class Entry:
    """One path of a route. A table can have 100,000, so most of it is worked out on first use."""

    def __init__(self, route: Entity, kong: Kong, position: int = 0, path: str = "") -> None:
        self.route, self.kong, self.position = route, kong, position
        self.path = path
        """As written in the config. Empty if the route has none."""
        self.is_regex, self.text = _as_run(path, kong)
        self.start = regex_start(self.text) if self.is_regex else self.text
        """What the path of every request that it matches starts with."""
        self.hosts = texts(route.fields.get("hosts"))
        self.wildcard = "*" in "".join(self.hosts)
        self.exact_hosts = () if self.wildcard else tuple(split_port(h)[0] for h in self.hosts)
        """If there are any, a request must have one of them."""
        self.is_expression = "expression" in route.fields
        if self.is_expression:
            self.start, self.exact_hosts = _start_of(self.condition), _hosts_of(self.condition)

    @property
    def name(self) -> str:
        return name_or_id(self.route)

    @property
    def written(self) -> str:
        return str(self.route.fields["expression"]) if self.is_expression else self.path

    @cached_property
    def headers(self) -> dict[str, list[str]]:
        given = self.route.fields.get("headers")
        items = given.items() if type(given) is dict else ()
        return {str(name).lower(): texts(values) for name, values in items}

    @cached_property
    def kinds(self) -> int:
        fields = self.route.fields
        return sum(64 >> at for at, name in enumerate(MATCHERS) if fields.get(name))

    @property
    def regex_priority(self) -> int:
        return _number(self.route.fields.get("regex_priority")) if self.is_regex else 0

    @property
    def priority(self) -> int:
        return _number(self.route.fields.get("priority"))

    @cached_property
    def parts(self) -> dict[str, Condition]:
        """Its conditions, by the field of the route that they come from."""
        return {name: part for name, part in self._parts() if part is not None}

    @cached_property
    def condition(self) -> Condition:
        return all_of(self.parts.values())

    def _parts(self) -> Iterator[tuple[str, Condition | None]]:
        fields, kong = self.route.fields, self.kong
        if self.is_expression:
            try:
                yield "expression", expressions.parse(str(fields["expression"]), kong)
            except expressions.Unreadable as why:
                yield "expression", Predicate(f"its expression, and {why}", "==", "")
        if snis := texts(fields.get("snis")):
            plain = Predicate(c.SCHEME, "!=", "https")
            yield "snis", any_of([plain, *(_sni(name, kong) for name in snis)])
        if methods := texts(fields.get("methods")):
            yield "methods", any_of(Predicate(c.METHOD, "==", name) for name in methods)
        if self.hosts:
            yield "hosts", any_of(host_condition(host, kong) for host in self.hosts)
        if self.path:
            yield "paths", self.path_predicate
        for name, values in self.headers.items():
            yield f"headers.{name}", _header(name, values, kong)
        for name, side in (("sources", "net.src"), ("destinations", "net.dst")):
            if fields.get(name) and kong.flavor == "expressions":
                yield name, _networks(side, fields[name], kong)
        if kong.flavor == "expressions":
            protocols = protocols_of(self.route, kong)
            schemes = {_SCHEME_OF.get(name, name) for name in protocols}
            # A route for https alone also takes http, to answer it with 426.
            if len(schemes) == 1 and protocols != ("https",):
                yield "protocols", Predicate(c.SCHEME, "==", schemes.pop())

    @property
    def path_predicate(self) -> Predicate:
        if not self.is_regex:
            return Predicate(c.PATH, "^=", self.text)
        if self.kong.traditional:
            return Predicate(c.PATH, "^pcre", self.text)
        return Predicate(c.PATH, "~", "^" + self.text)

    @cached_property
    def rank(self) -> tuple[int, ...]:
        """The greater wins. Entries of equal rank are tied."""
        if self.kong.traditional:
            return self.kinds.bit_count(), self.kinds, *self.order
        if self.is_expression:
            return (0xFF << 56 | self.priority,)
        return (reduce(or_, self._weights) % 2**64,)

    @cached_property
    def lowest_rank(self) -> tuple[int, ...]:
        """Less than `rank` if a weight overflows, because Kong's result then varies.

        LuaJIT turns a negative weight into 2**63 at first. Once it has compiled that code, which
        takes about 57 routes, it gives `rank`. So one router can hold both results.
        """
        if self.kong.traditional or self.is_expression or min(self._weights) >= 0:
            return self.rank
        kept = () if self.can_freeze_router else (w for w in self._weights if w > 0)
        return (reduce(or_, kept, 2**63),)

    @property
    def can_freeze_router(self) -> bool:
        """Kong holds this rank as a negative number, and may then fail to remove the route.

        That happens if LuaJIT converts the number in one way to add the route, and in the other
        way to remove it. After that, the router takes no change until Kong restarts.
        """
        if self.kong.traditional or self.is_expression or self.exact_hosts or self.is_regex:
            return False
        return self.kinds.bit_count() >= 4

    @property
    def _weights(self) -> tuple[int, ...]:
        """Kong shifts three of these as 32-bit numbers, so they do not land where it documents."""
        return (
            _shifted(self.kinds.bit_count(), 29),
            _shifted(len(self.headers), 20),
            _shifted(self.regex_priority, 19),
            bool(self.exact_hosts) << 60,
            1 << 51 if self.is_regex else len(self.text),
        )

    @property
    def documented_rank(self) -> tuple[int, ...]:
        if self.is_expression:
            return 8, self.priority
        last = self.regex_priority if self.is_regex else len(self.text)
        kinds = self.kinds.bit_count()
        return kinds, bool(self.exact_hosts), len(self.headers), self.is_regex, last

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Where the traditional router sorts it, whatever its kinds of matcher."""
        ported = self.wildcard and any("*" in h and ":" in h for h in self.hosts)
        last = self.regex_priority if self.is_regex else len(self.text)
        return ported, bool(self.exact_hosts), self.is_regex, len(self.headers), last

    @cached_property
    def tie_breaker(self) -> tuple[str, int]:
        """The later routers take the greatest id. Paths that rank apart get ids of their own."""
        own = self.route.id.lower()
        given = texts(self.route.fields.get("paths"))
        groups = list(dict.fromkeys(map(_group_of, given)))
        if len(groups) > 1 and not self.kong.traditional:
            group = _group_of(self.path)
            mark = groups.index(group) + 1 if self.kong.release > (3, 4) else group or "true"
            own = str(uuid.uuid5(_SPLIT_NAMESPACE, f"{own}#{mark}"))
        return own, -self.position

    @property
    def tie_breaker_is_known(self) -> bool:
        route, kong = self.route, self.kong
        is_split = self.tie_breaker[0] != route.id.lower()
        if kong.traditional or (is_split and kong.release not in ((3, 4), (3, 9))):
            return False
        return "id" in route.fields or (route.named and kong.derives_ids)

    @property
    def signature(self) -> object:
        """Equal for entries that take the same requests from the same rivals."""
        return self.condition, self.rank, self.lowest_rank, self.tie_breaker


def entries_of(route: Entity, kong: Kong) -> list[Entry]:
    fields = route.fields
    if "protocols" in fields and HTTP_PROTOCOLS.isdisjoint(protocols_of(route, kong)):
        return []
    if "expression" in fields:
        return [Entry(route, kong)] if kong.flavor == "expressions" else []
    if kong.flavor == "expressions" and kong.release < (3, 7):
        return []
    if given := texts(fields.get("paths")):
        return [Entry(route, kong, at, path) for at, path in enumerate(given)]
    return [Entry(route, kong)] if any(map(fields.get, MATCHERS)) else []


def _as_run(path: str, kong: Kong) -> tuple[bool, str]:
    """Whether a path is a regex to this Kong, and its text in octets."""
    if kong.release >= (3, 0) or not path:
        return (True, uri.octets(path[1:])) if path[:1] == "~" else (False, uri.octets(path))
    legacy = paths.to_legacy(path)
    if PLAIN_PATH.fullmatch(legacy):
        return False, uri.normalize(legacy)
    return True, uri.octets(paths.decoded(legacy))


def _group_of(path: str) -> int:
    return 0 if path.startswith("~") else len(uri.octets(path))


def _shifted(number: int, by: int) -> int:
    return ((number << by) + 2**31) % 2**32 - 2**31


def _name(field: str, name: str) -> Predicate:
    if name.startswith("*"):
        return Predicate(field, "=^", name[1:])
    if name.endswith("*"):
        return Predicate(field, "^=", name[:-1])
    return Predicate(field, "==", name)


def _sni(name: str, kong: Kong) -> Predicate:
    name = name.removesuffix(".")
    wildcards = kong.release >= (3, 7) and not kong.traditional
    return _name(c.SNI, name) if wildcards else Predicate(c.SNI, "==", name)


def host_condition(host: str, kong: Kong) -> Condition:
    name, port = split_port(host)
    if port is None:
        return _name(c.HOST, name)
    has_port: Condition = Predicate(kong.port_field, "==", port)
    for scheme, default in DEFAULT_PORTS.items():
        if kong.traditional and "*" in name and port == default:
            unstated = c.negated(Predicate(c.STATED_PORT, ">=", 0))
            has_port = any_of([has_port, all_of([unstated, Predicate(c.SCHEME, "==", scheme)])])
    return all_of([_name(c.HOST, name), has_port])


def _header(name: str, values: list[str], kong: Kong) -> Condition:
    field = c.HEADER + (name if kong.traditional else name.replace("-", "_"))
    found = []
    for value in map(uri.octets, values):
        if not value.startswith("~*") or (kong.traditional and len(values) > 1):
            op, wanted = "==", uri.lower(value)
        else:
            op, wanted = ("pcre", value[2:]) if kong.traditional else ("~", uri.lower(value[2:]))
        found.append(Predicate(field, op, wanted, lower=True, any=True))
    return any_of(found)


def _networks(side: str, given: Any, kong: Kong) -> Condition:
    try:
        options = []
        for item in given:
            ip, port = item.get("ip"), item.get("port")
            tests = [f"{side}.ip {'in' if '/' in ip else '=='} {ip}"] if ip else []
            tests += [f"{side}.port == {port}"] if port else []
            options.append(expressions.parse(" && ".join(tests), kong))
    except (expressions.Unreadable, AttributeError, TypeError):
        return Predicate(f"{side}, which cannot be read", "==", "")
    return any_of(options)


def _start_of(condition: Condition) -> str:
    if isinstance(condition, Group):
        starts = [] if condition.op == "not" else sorted(map(_start_of, condition.items))
        if condition.op == "and" or not starts:
            return max(starts, key=len, default="")
        first, last = starts[0], starts[-1]
        return next(first[:n] for n in range(len(first), -1, -1) if last.startswith(first[:n]))
    if condition.field != c.PATH or condition.lower:
        return ""
    if condition.op == "~":
        return regex_start(condition.value) if condition.value.startswith("^") else ""
    return str(condition.value) if condition.op in ("==", "^=") else ""


def _hosts_of(condition: Condition) -> tuple[str, ...]:
    if isinstance(condition, Predicate):
        exact = (condition.field, condition.op, condition.lower) == (c.HOST, "==", False)
        return (condition.value,) if exact else ()
    each = [] if condition.op == "not" else list(map(_hosts_of, condition.items))
    if condition.op == "and":
        return next(filter(None, each), ())
    return tuple(host for hosts in each for host in hosts) if all(each) else ()
