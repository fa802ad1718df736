"""What a change does to requests: an example for each way in which their fate changes.

For each pair of a route before and a route after that the change can connect, `solver` makes a
request that both win, or shows that there is none. The two tables then answer it, from each kind
of client. So every example is checked by the same code that explains a request.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from engine.config.model import Config, Entity
from engine.routing.answer import Answer
from engine.routing.effects import KINDS, SEVERE, Effect, Impact, behaviour, kind_of, worst_first
from engine.routing.kong import Kong, Profile
from engine.routing.plugins import catalog, name_of, settings_of
from engine.routing.plugins.authentication import key_places
from engine.routing.request import Request
from engine.routing.routers.conditions import Condition
from engine.routing.routers.entries import Entry, protocols_of
from engine.routing.routers.router import Match
from engine.routing.search import situations
from engine.routing.search.changes import Changes
from engine.routing.search.clients import Clients
from engine.routing.search.side_effects import Pair, moves
from engine.routing.search.situations import Situation
from engine.routing.search.solver import solve
from engine.routing.search.texts import Undecided
from engine.routing.table import RouteTable

MOST_PAIRS = 2000
MOST_SECONDS = 5.0
"""Of processor time, so that a busy machine finds as much as an idle one."""

_MOST_GAPS = 10
_ORDINARY = Request("GET", "http://any.example/", (("content-length", "0"),))
# Settings of an authentication plugin that are judged, or that decide nothing.
_UNDERSTOOD = frozenset(("anonymous", "run_on_preflight", "hide_credentials", "realm"))
_KEY_PLACES = frozenset(("key_names", "key_in_header", "key_in_query"))


def impact(before: Config, after: Config, gateway: Profile | Kong) -> Impact:
    return compare(RouteTable(before, gateway), RouteTable(after, gateway))


def compare(before: RouteTable, after: RouteTable, *, seconds: float = MOST_SECONDS) -> Impact:
    """The tables may be of different builds of Kong."""
    changes = Changes(before, after)
    if changes.none:
        return Impact()
    after.borrow(before)
    return _Search(changes, seconds).run()


class _LimitReached(Exception):
    pass


class _Search:
    def __init__(self, changes: Changes, seconds: float) -> None:
        self._changes, self._clients = changes, Clients(changes)
        self._tables = changes.before, changes.after
        self._moved = [set(side) for side in changes.moved]
        self._seconds, self._deadline = seconds, time.thread_time() + seconds
        self._found: dict[tuple[str | None, str | None], dict[str, Effect]] = {}
        self._gaps: dict[str, None] = {}

    def run(self) -> Impact:
        limit = []
        try:
            done: set[Pair] = set()
            for pair in self._pairs():
                if pair not in done:
                    done.add(pair)
                    self._examine(pair)
            routers = [table.router for table in self._tables]
            for pair, situation in moves(routers, self._check_limits) if any(self._moved) else ():
                self._examine(pair, situation)
        except _LimitReached as reached:
            limit = [f"The search stopped at its limit of {reached}"]
        for plugin in self._changes.global_plugins:
            if any(plugin in table.early_plugins for table in self._tables):
                self._cannot_judge(plugin)
        for route in self._changes.stream_routes[:_MOST_GAPS]:
            self._gaps[f"Route {route} is for TCP, TLS or UDP, which kongtui does not judge"] = None
        effects = [effect for by_kind in self._found.values() for effect in _worst_of(by_kind)]
        gaps = list(self._gaps)
        more = [f"{len(gaps) - _MOST_GAPS} more things could not be judged"]
        gaps = [*limit, *gaps[:_MOST_GAPS], *more[: len(gaps) > _MOST_GAPS]]
        return Impact(
            worst_first(effects), tuple(gaps), bool(gaps) and not self._tables[0].router.all
        )

    def _check_limits(self) -> None:
        if len(self._found) >= MOST_PAIRS:
            raise _LimitReached(f"{MOST_PAIRS:,} pairs of routes")
        if time.thread_time() > self._deadline:
            raise _LimitReached(f"{self._seconds:g} s")

    def _pairs(self) -> Iterator[Pair]:
        """The pairs to look at. Routes that lose a guard come first, in case a limit is reached."""
        later = []
        for key in self._changes.affected_routes:
            if self._loses_a_guard(key):
                yield from self._kept(key)
            else:
                later.append(key)
        gone, added = self._changes.moved
        for entry in gone:
            yield from ((entry, other) for other in self._partners(entry, 1))
        for entry in added:
            yield from ((other, entry) for other in self._partners(entry, 0))
        for key in later:
            yield from self._kept(key)
        for key in self._routes_of_changed_consumers():
            yield from self._kept(key)

    def _loses_a_guard(self, key: str) -> bool:
        old, new = (table.plugins.around(table.config.of("routes")[key]) for table in self._tables)
        return any(name_of(plugin) in catalog.GUARDS and plugin not in new for plugin in old)

    def _kept(self, key: str) -> Iterator[Pair]:
        """The entries of a route that both tables have."""
        old, new = (table.router.entries.get(key, ()) for table in self._tables)
        by_path = {entry.path: entry for entry in new if entry not in self._moved[1]}
        yield from ((entry, by_path[entry.path]) for entry in old if entry.path in by_path)

    def _partners(self, entry: Entry, side: int) -> Iterator[Entry | None]:
        """The entries of the other table that may take this entry's requests. None is 404."""
        router, own = self._tables[side].router, self._tables[1 - side].router
        for other in router.index.overlapping(entry.start, entry.exact_hosts):
            if other in self._moved[side] or not own.surely_outranks(other, entry):
                yield other
        yield None

    def _routes_of_changed_consumers(self) -> Iterator[str]:
        if not self._changes.consumers:
            return
        before, after = self._tables
        verdicts: dict[object, bool] = {}
        for key, route in before.config.of("routes").items():
            guards = [p for p in before.plugins.around(route) if name_of(p) in catalog.GUARDS]
            if guards and key in after.config.of("routes"):
                alike = *map(behaviour, guards), *before.plugins.personal_places(route)
                if alike not in verdicts:
                    self._check_limits()
                    verdicts[alike] = self._treats_a_consumer_differently(route, guards)
                if verdicts[alike]:
                    yield key

    def _treats_a_consumer_differently(self, route: Entity, guards: list[Entity]) -> bool:
        """A quick look at the plugins alone, as most changes to consumers concern few routes."""
        clients = self._clients.consumers((route, route), guards, changed=True)
        with_plugins = self._changes.personal_plugins
        if any(not with_plugins.isdisjoint(client.alike) for client in clients):
            return True
        if self._changes.consumers and any(settings_of(p).get("anonymous") for p in guards):
            return True
        for ip in self._clients.addresses(guards):
            for client in clients:
                request = next(client.requests(replace(_ORDINARY, ip=ip), guards))
                fates = []
                for table in self._tables:
                    table.plugins.run(route, passage := table.passage(request))
                    fates.append((passage.status, passage.consumer, passage.plugins))
                if fates[0] != fates[1]:
                    return True
        return False

    def _examine(self, pair: Pair, given: Situation = ()) -> None:
        first = self._request_for(pair, given)
        if first is None:
            return
        routes = self._routes(pair)
        sides = [(table, route) for table, route in zip(self._tables, routes, strict=True) if route]
        plugins = [plugin for table, route in sides for plugin in table.plugins.around(route)]
        ends = [
            plugin
            for name in ("request-termination", "request-size-limiting")
            for table, route in sides
            for plugin in table.plugins.personal(route, name)
        ]
        protocols = [protocols_of(route, table.kong) for table, route in sides]
        ordinary, *others = situations.of_fates(protocols, [*plugins, *ends])
        for situation in (ordinary, *others):
            request = self._request_for(pair, (*given, *situation)) if situation else first
            if request:
                self._compare_answers(request, routes, plugins)
        old, new = pair
        if (
            old
            and new
            and old.route.key == new.route.key
            and self._joins_paths_differently(old, new)
        ):
            for situation in chain(
                situations.of_paths(first.path), situations.of_branches(old, new)
            ):
                if (old.name, new.name) in self._found:
                    return
                if request := self._request_for(pair, (*given, *ordinary, *situation)):
                    self._compare_answers(request, routes, plugins)

    def _routes(self, pair: Pair) -> list[Entity | None]:
        both = zip(self._tables, pair, strict=True)
        return [table.config.of("routes")[e.route.key] if e else None for table, e in both]

    def _joins_paths_differently(self, old: Entry, new: Entry) -> bool:
        def joining(table: RouteTable, entry: Entry) -> object:
            fields = entry.route.fields
            service = table.config.of("services").get(str(fields.get("service")))
            own = map(fields.get, ("strip_path", "path_handling", "expression"))
            return table.kong.flavor, entry.path, *own, service and service.fields.get("path")

        return joining(self._tables[0], old) != joining(self._tables[1], new)

    def _request_for(self, pair: Pair, situation: Situation) -> Request | None:
        """A request that the first entry wins before, and the second after. None is 404."""
        self._check_limits()
        doubtful: list[tuple[Request, str]] = []

        def obstacle(request: Request) -> Condition | None:
            matches = [table.router.choose(request) for table in self._tables]
            for entry, match in zip(pair, matches, strict=True):
                if entry and all(hit.entry is not entry for hit in match.hits):
                    raise Undecided
                if entry is not match.entry and all(h.entry is not entry for h in match.rivals):
                    return self._in_the_way(match, pair)
            for entry, match in zip(pair, matches, strict=True):
                for hit in (match.winner, *match.rivals) if match.why else ():
                    doubtful.append((request, match.why))
                    if hit and hit.entry is not entry:
                        return hit.entry.condition
                if match.why:
                    raise Undecided
            return None

        names = " and ".join(dict.fromkeys(entry.name for entry in pair if entry))
        try:
            found = solve([*(e.condition for e in pair if e), *situation], obstacle)
        except Undecided:
            found = None
            if not doubtful:
                self._gaps[f"It is not known which requests match {names}"] = None
        if found is None and doubtful:
            found, why = doubtful[0]
            self._gaps[f"It is not certain which route takes {found}: {why}"] = None
        return found

    def _in_the_way(self, match: Match, pair: Pair) -> Condition:
        if match.entry:
            return match.entry.condition
        # The traditional router can pass over a route that matches.
        return next(entry for entry in pair if entry).condition

    def _compare_answers(
        self, request: Request, routes: Sequence[Entity | None], shared: list[Entity]
    ) -> None:
        """Compares the two answers to a request, for each kind of client."""
        self._compare_from_each_address(request, (), shared)
        if not all(routes):
            return
        for client in self._clients.consumers(routes, shared):
            self._check_limits()
            both = zip(self._tables, routes, strict=True)
            own = [p for table, route in both for p in table.plugins.around(route, client.consumer)]
            for sent in client.requests(request, shared):
                self._compare_from_each_address(sent, client.alike, shared + own)

    def _compare_from_each_address(
        self, request: Request, consumers: tuple[str, ...], plugins: list[Entity]
    ) -> None:
        others = self._clients.addresses(plugins)
        for ip in dict.fromkeys(filter(None, (request.ip, *others))) or [None]:
            sent = replace(request, ip=ip) if ip != request.ip else request
            before, after = (table.answer(sent, table.router.match(sent)) for table in self._tables)
            if before.route and after.route:
                self._note_what_is_unjudged(before, after)
            if kind := kind_of(before, after):
                self._keep(Effect(kind, sent, before, after, consumers=consumers))

    def _keep(self, effect: Effect) -> None:
        by_kind = self._found.setdefault(effect.routes, {})
        first = by_kind.setdefault(effect.kind, effect)
        if first.request.consumer and not effect.request.consumer:
            by_kind[effect.kind] = effect
        elif first.consumers and first is not effect:
            everyone = tuple(dict.fromkeys((*first.consumers, *effect.consumers)))
            by_kind[effect.kind] = replace(first, consumers=everyone)

    def _note_what_is_unjudged(self, before: Answer, after: Answer) -> None:
        """A plugin that cannot be judged leaves no gap if it is the same on both sides."""
        for own, other, table in (
            (before, after, self._tables[1]),
            (after, before, self._tables[0]),
        ):
            if own.unjudged:
                theirs = [*table.plugins.around(other.entity("routes")), *other.unjudged]
                known = set(map(behaviour, theirs))
                for plugin in own.unjudged:
                    if behaviour(plugin) not in known:
                        self._cannot_judge(plugin)
        if before.authentication and after.authentication:
            old = {name_of(plugin): plugin for plugin in before.plugins}
            for plugin in after.plugins:
                name = name_of(plugin)
                if name in catalog.AUTHENTICATION and name in old:
                    if _checks(plugin) != _checks(old[name]):
                        self._cannot_judge(plugin)

    def _cannot_judge(self, plugin: Entity) -> None:
        table = next(t for t in self._tables if plugin.key in t.config.of(plugin.type))
        name = table.config.name_of(plugin)
        self._gaps[f"It is not known what the change to {name} does to requests"] = None


def _checks(plugin: Entity) -> object:
    understood = _UNDERSTOOD | _KEY_PLACES if key_places(plugin) else _UNDERSTOOD
    return {name: value for name, value in settings_of(plugin).items() if name not in understood}


def _worst_of(by_kind: dict[str, Effect]) -> list[Effect]:
    """For one pair of routes: every severe effect, or else the worst."""
    effects = [by_kind[kind] for kind in KINDS if kind in by_kind]
    return [effect for effect in effects if effect.kind in SEVERE] or effects[:1]
