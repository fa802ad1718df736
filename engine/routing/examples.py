"""Example requests for `check`: for a route, for a shadowed route, and where two routers differ."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import NamedTuple, TypeVar

from engine.config.model import Entity
from engine.routing.request import Request
from engine.routing.routers.conditions import Condition
from engine.routing.routers.entries import Entry, protocols_of
from engine.routing.routers.router import Router
from engine.routing.search import situations
from engine.routing.search.solver import solve
from engine.routing.search.texts import Undecided
from engine.routing.table import RouteTable

T = TypeVar("T")

# These searches run in every check and give only warnings, so they are cut short.
MOST_SEARCHES = 500
_MOST_SECONDS = 1.0
_MOST_PAIRS = 100_000


class Shadow(NamedTuple):
    route: Entity
    takers: list[Entity]
    """The routes that get its requests."""
    request: Request


class Dispute(NamedTuple):
    request: Request
    first: Entity
    second: Entity
    """The routes that the first router and the second give it to."""


def _for_a_while(items: Iterator[T]) -> Iterator[T]:
    deadline = time.thread_time() + _MOST_SECONDS
    return takewhile(lambda _: time.thread_time() < deadline, islice(items, MOST_SEARCHES))


def _won_by(entry: Entry, router: Router, *more: Condition) -> tuple[Request | None, list[Entry]]:
    """A request that no entry is sure to take from this one, and the entries that were avoided."""
    takers: list[Entry] = []

    def obstacle(request: Request) -> Condition | None:
        hits = (hit.entry for hit in router.choose(request).hits if not hit.unknown)
        taker = next((other for other in hits if router.surely_outranks(other, entry)), None)
        takers.extend(filter(None, [taker]))
        return taker.condition if taker else None

    return solve([entry.condition, *more], obstacle), takers


def request_for(table: RouteTable, route: str) -> Request | None:
    """A request that a route gets or, if it gets none, one that it matches. `route` is its key."""
    entries, fallback = table.router.entries.get(route, ()), None
    for entry in entries:
        ordinary = situations.of_fates([protocols_of(entry.route, table.kong)], [])[0]
        with suppress(Undecided):
            if request := _won_by(entry, table.router, *ordinary)[0]:
                return request
            fallback = fallback or solve([entry.condition])
    return fallback


def shadows(router: Router) -> Iterator[Shadow]:
    """Routes whose every request goes to a route that ranks higher."""

    def is_contested(entry: Entry) -> bool:
        host = next(iter(entry.exact_hosts), "")
        others = router.index.candidates(host, entry.start)
        if entry.is_regex or entry.is_expression:
            others = chain(others, router.index.beyond(host, entry.start))
        return any(
            other.route is not entry.route and router.surely_outranks(other, entry)
            for other in islice(others, 200)
        )

    suspects = (each for each in router.entries.values() if each and any(map(is_contested, each)))
    for entries in _for_a_while(suspects):
        takers: dict[str, Entity] = {}
        with suppress(Undecided):
            for entry in entries:
                request, others = _won_by(entry, router)
                if request:
                    break
                takers |= {other.route.key: other.route for other in others}
            else:
                takers.pop(entries[0].route.key, None)
                if takers and (example := solve([entries[0].condition])):
                    yield Shadow(entries[0].route, list(takers.values()), example)


def disputes(first: Router, second: Router) -> Iterator[Dispute]:
    """Requests that two routers are sure to give to different routes. One for each pair."""

    def twin(entry: Entry) -> Entry | None:
        return next(iter(second.entries.get(entry.route.key, ())[entry.position :]), None)

    def agreed(one: Entry, other: Entry) -> bool:
        twins = twin(one), twin(other)
        if not (twins[0] and twins[1]):
            return True
        return first.surely_outranks(one, other) and second.surely_outranks(twins[0], twins[1])

    def suspects() -> Iterator[tuple[Entry, Entry]]:
        pairs = (
            (entry, other)
            for entry in first.all
            for other in first.index.overlapping(entry.start, entry.exact_hosts, longer=False)
        )
        for one, other in islice(pairs, _MOST_PAIRS):
            seen_from_the_other = one.start == other.start and one.route.key <= other.route.key
            if one.route is not other.route and not seen_from_the_other:
                if not agreed(one, other) and not agreed(other, one):
                    yield one, other

    told: set[tuple[str, str]] = set()
    for pair in _for_a_while(suspects()):
        with suppress(Undecided):
            found = _dispute(pair, first, second)
            if found and (found.first.key, found.second.key) not in told:
                told.add((found.first.key, found.second.key))
                yield found


def _dispute(pair: tuple[Entry, Entry], first: Router, second: Router) -> Dispute | None:
    def obstacle(request: Request) -> Condition | None:
        one, other = (router.choose(request).entry for router in (first, second))
        alike = one and other and one.route.key == other.route.key
        return one.condition if one and alike and one not in pair else None

    request = solve([entry.condition for entry in pair], obstacle)
    if request is None:
        return None
    one, other = first.choose(request), second.choose(request)
    if one.why or other.why or not one.entry or not other.entry:
        return None
    routes = one.entry.route, other.entry.route
    return Dispute(request, *routes) if routes[0].key != routes[1].key else None
