"""Which route takes a request, under Kong 2.8 and `router_flavor=traditional`.

This router sorts routes into categories by their kinds of matcher. In a category it first tries
a short list: the routes that share the request's host, path, header or method. So a route that does
not match a request can still decide which of two others gets it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

from engine.config.values import texts
from engine.routing.kong import Kong
from engine.routing.request import DEFAULT_PORTS, Request
from engine.routing.routers import conditions as c
from engine.routing.routers.conditions import Facts
from engine.routing.routers.entries import (
    HEADERS,
    HOSTS,
    METHODS,
    PATHS,
    SNIS,
    Entry,
    host_condition,
)
from engine.routing.routers.index import Index
from engine.routing.routers.router import Hit, Match, Router, depends, settled

_Order = tuple[int, ...]
_VALUES: dict[int, Callable[[Entry], Iterable[str]]] = {
    HOSTS: lambda entry: entry.hosts,
    HEADERS: lambda entry: entry.headers,
    PATHS: lambda entry: (entry.text,),
    METHODS: lambda entry: texts(entry.route.fields.get("methods")),
    SNIS: lambda entry: [name.removesuffix(".") for name in texts(entry.route.fields.get("snis"))],
}


class _Keys(NamedTuple):
    """What the router looks its short lists up by, in the order of `_VALUES`."""

    host: str
    header: str | None
    path: str | None
    method: str
    sni: str


class TraditionalRouter(Router):
    def __init__(self, entries: Mapping[str, Sequence[Entry]], kong: Kong) -> None:
        super().__init__(entries, kong)
        self.sizes = Counter(
            (entry.kinds, kind, value)
            for entry in self.all
            for kind, values in _VALUES.items()
            if entry.kinds & kind
            for value in values(entry)
        )
        self.known = {(kind, value) for _, kind, value in self.sizes}
        self._categories = {entry.kinds for entry in self.all}
        self.header_names = _best((name, e) for e in self.all for name in e.headers)
        self.wildcards = _best((h, e) for e in self.all if e.wildcard for h in e.hosts if "*" in h)
        self._by_text: dict[str, list[Entry]] = {}
        firsts: dict[tuple[bool, str], Entry] = {}
        for entry in self.all:
            if entry.path:
                self._by_text.setdefault(entry.text, []).append(entry)
                first = firsts.setdefault((entry.is_regex, entry.text), entry)
                if first is not entry and entry.order > first.order:
                    firsts[entry.is_regex, entry.text] = entry
        self.paths = Index(firsts.values(), by_host=False)
        """One entry for each path that any route has."""

    def surely_outranks(self, first: Entry, second: Entry) -> bool:
        if first.kinds & SNIS or first.rank <= second.rank:
            return False
        return first.kinds != second.kinds or not any(map(self.is_irregular, (first, second)))

    def is_irregular(self, entry: Entry) -> bool:
        """Short lists change the winner only where such an entry matches the request."""
        if entry.wildcard or entry.kinds & (HEADERS | SNIS) or ":" in "".join(entry.hosts):
            return True
        return entry.text in self._shared_regexes

    @cached_property
    def _shared_regexes(self) -> frozenset[str]:
        return frozenset(
            text
            for text, entries in self._by_text.items()
            if any(e.is_regex for e in entries) and len({e.order for e in entries}) > 1
        )

    def choose(self, request: Request) -> Match:
        facts = Facts(request)
        hits = self.hits(facts)
        hosts, host_is_known = self._hosts(facts)
        names = _firsts({n: order for n, order in self.header_names.items() if request.header(n)})
        paths, unknown = self._paths(facts)
        if unknown:
            # Kong gives up on a request as soon as one regex reaches its limit.
            why = f"the route depends on {unknown}"
            sure = next((hit for hit in hits if not hit.unknown), None)
            return Match(sure, hits, [hit for hit in hits if hit is not sure], why)
        sni = request.sni or ""
        category = HOSTS * host_is_known | HEADERS * bool(names) | PATHS * bool(paths)
        category |= METHODS * ((METHODS, request.method) in self.known)
        category |= SNIS * ((SNIS, sni) in self.known)
        outcomes: list[Hit | None] = []
        none: Sequence[str | None] = [None]
        for host, name, path in product(hosts, names or none, paths or none):
            keys = _Keys(host, name, path, request.method, sni)
            outcomes += self._search(self._with_namesakes(hits, path, facts), category, keys)
        winner = next((hit for hit in outcomes if hit is None or not hit.unknown), None)
        others = {
            hit: depends(hit) if hit.unknown else _TIE.format(hit.entry.name)
            for hit in outcomes
            if hit and hit != winner
        }
        return settled(winner, hits, others)

    def _hosts(self, facts: Facts) -> tuple[list[str], bool]:
        stated, port = facts.request.host, facts.port or DEFAULT_PORTS[facts.request.scheme]
        if not self.known.isdisjoint([(HOSTS, facts.host), (HOSTS, f"{facts.host}:{port}")]):
            return [stated], True
        matching = {
            host: order
            for host, order in self.wildcards.items()
            if host.partition(":")[0].strip("*") in facts.host
            and facts.meet(host_condition(host, self.kong))
        }
        return _firsts(matching) or [stated], bool(matching)

    def _paths(self, facts: Facts) -> tuple[list[str], str]:
        """The first regex of any route that matches, or else the longest prefix."""
        regexes, prefix = {}, ""
        for entry in self.paths.on_any_host(facts.request.path):
            if not entry.is_regex:
                prefix = prefix or entry.text
            elif met := facts.meet(entry.path_predicate):
                regexes[entry.text] = entry.order
            elif met is None:
                return [], facts.unknown
        return _firsts(regexes) or [prefix][: bool(prefix)], ""

    def _with_namesakes(self, hits: list[Hit], text: str | None, facts: Facts) -> list[Hit]:
        """Kong takes a path as matched if it is spelled like the one that was found."""
        text = text or facts.request.path
        if text not in self._spelled_both_ways and text != facts.request.path:
            return hits
        found = {hit.entry for hit in hits}
        more = [
            Hit(entry, len(text))
            for entry in self._by_text.get(text, ())
            if entry not in found
            and facts.meet(c.all_of(part for name, part in entry.parts.items() if name != "paths"))
        ]
        return sorted([*hits, *more], key=lambda hit: hit.entry.rank, reverse=True)

    @cached_property
    def _spelled_both_ways(self) -> frozenset[str]:
        texts = self._shared_regexes
        return frozenset(t for t in texts if not all(e.is_regex for e in self._by_text[t]))

    def _search(self, hits: list[Hit], category: int, keys: _Keys) -> Iterator[Hit | None]:
        """The hits that can win, the likeliest first. None if it may be that no route does."""
        start = (category.bit_count(), category) if category in self._categories else (8, 0)
        for rank, group in groupby(hits, key=lambda hit: hit.entry.rank[:2]):
            if category and rank <= start:
                members = list(group)
                for candidates in (self._short_list(members, keys), members):
                    sure = next((hit for hit in candidates if not hit.unknown), None)
                    yield from (
                        h for h in candidates if not sure or h.entry.rank >= sure.entry.rank
                    )
                    if sure:
                        return
        yield None

    def _short_list(self, hits: list[Hit], keys: _Keys) -> list[Hit]:
        category = hits[0].entry.kinds
        lists = [
            (kind != HEADERS, size, -kind, key)
            for kind, key in zip(_VALUES, keys, strict=True)
            if key is not None and (size := self.sizes.get((category, kind, key)))
        ]
        if not lists or len(hits) == 1:
            return hits
        *_, kind, key = min(lists)
        return [hit for hit in hits if key in _VALUES[-kind](hit.entry)]


_TIE = "route {} ties with it, and the traditional router decides by age or by chance"


def _best(pairs: Iterable[tuple[str, Entry]]) -> dict[str, _Order]:
    best: dict[str, _Order] = {}
    for value, entry in pairs:
        best[value] = max(best.get(value, entry.order), entry.order)
    return best


def _firsts(orders: Mapping[str, _Order]) -> list[str]:
    """The values that can come first. There are several if their routes tie."""
    top = max(orders.values(), default=None)
    return [value for value, order in orders.items() if order == top]
