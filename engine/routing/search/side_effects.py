"""Under the traditional router, a change can move requests between two other routes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

from engine.config.values import texts
from engine.routing.request import Request
from engine.routing.routers import conditions as c
from engine.routing.routers.conditions import Condition, Predicate
from engine.routing.routers.entries import (
    HEADERS,
    HOSTS,
    METHODS,
    PATHS,
    SNIS,
    Entry,
    host_condition,
)
from engine.routing.routers.router import Router
from engine.routing.routers.traditional import TraditionalRouter
from engine.routing.search.situations import Situation, has_header
from engine.routing.search.solver import solve
from engine.routing.search.texts import Undecided

Pair = tuple[Entry | None, Entry | None]


def moves(
    routers: Sequence[Router], check_limits: Callable[[], None]
) -> Iterator[tuple[Pair, Situation]]:
    """Entries before and after, and the situation in which a request goes from one to the other."""
    traditional = [router for router in routers if isinstance(router, TraditionalRouter)]
    told: set[object] = set()
    for entry, both in _contests(traditional, check_limits):
        for choice in _short_lists(entry, traditional):
            check_limits()
            situation = *both, *choice
            if request := _request(entry, situation, routers):
                old, new = (router.choose(request).entry for router in routers)
                if old is not new and (old, new, request.scheme) not in told:
                    told.add((old, new, request.scheme))
                    yield (old, new), situation


def _contests(
    routers: Sequence[TraditionalRouter], check_limits: Callable[[], None]
) -> Iterator[tuple[Entry, Situation]]:
    """Each irregular entry, with its own condition and that of a rival in its category."""
    done: set[frozenset[Condition]] = set()
    for router in routers:
        for entry in filter(router.is_irregular, router.all):
            others = router.index.overlapping(entry.start, entry.exact_hosts)
            rivals = [
                other for other in others if other.kinds == entry.kinds and other is not entry
            ]
            for rival in [entry, *rivals] if entry.kinds & SNIS else rivals:
                both = entry.condition, rival.condition
                if frozenset(both) not in done:
                    done.add(frozenset(both))
                    check_limits()
                    with suppress(Undecided):
                        yield from [(entry, both)] if solve(both) else []


def _request(entry: Entry, situation: Situation, routers: Sequence[Router]) -> Request | None:
    """A request that no other entry is sure to take in both tables."""

    def obstacle(request: Request) -> Condition | None:
        old, new = (router.choose(request).entry for router in routers)
        return (
            old.condition if old and old is new and routers[0].surely_outranks(old, entry) else None
        )

    try:
        return solve(situation, obstacle)
    except Undecided:
        return None


def _short_lists(entry: Entry, routers: Sequence[TraditionalRouter]) -> Iterator[Situation]:
    """Requests for an entry that lead the router to different short lists."""
    kong, own_methods = entry.kong, texts(entry.route.fields.get("methods"))
    known = sorted({pair for router in routers for pair in router.known})
    hosts = entry.hosts if entry.exact_hosts else [v for kind, v in known if kind == HOSTS]
    methods = own_methods or ["PROPFIND", *(v for kind, v in known if kind == METHODS)]
    paths = (other for router in routers for other in router.paths.overlapping(entry.start))
    options: list[tuple[int, Mapping[Condition, str]]] = [
        (PATHS, {other.path_predicate: other.text for other in paths}),
        (HOSTS, {host_condition(host, kong): host for host in hosts}),
        (HOSTS, {Predicate(c.STATED_PORT, "==", 8000): ""} if entry.kinds & HOSTS else {}),
        (METHODS, {Predicate(c.METHOD, "==", method): method for method in methods}),
        (HEADERS, {has_header(name): name for kind, name in known if kind == HEADERS}),
    ]
    choices: list[list[Condition | None]] = []
    for kind, values in options:
        if entry.kinds & kind:
            choices.append([None, *values])
        elif entry.kinds & SNIS:
            # Over http, a route with SNIs is passed over if the request has the matchers of a
            # later category. For that it only matters which routers know the request's value.
            knowing = {tuple((kind, v) in r.known for r in routers): p for p, v in values.items()}
            choices.append([None, *knowing.values()])
    for chosen in product(*choices):
        yield tuple(filter(None, chosen))
