"""What Kong accepts and can never work, and requests that gateways would route differently."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from weakref import WeakKeyDictionary

from engine.compat.differences import versions
from engine.compat.problem import Collector, Problem, listed, warning
from engine.compat.profile import Profile
from engine.compat.values import shown
from engine.config.finding import Finding
from engine.config.model import Config, Entity
from engine.config.values import texts
from engine.routing import examples
from engine.routing.kong import Kong
from engine.routing.plugins import behaviours, catalog, name_of, settings_of
from engine.routing.table import RouteTable

_Found = Iterator[tuple[Entity, Problem]]
# After a slash or a word, and not in `/*$`, which allows any slashes at the end.
_GLOB = re.compile(r"(?<!\\)(?:/\*(?![$?+])|[A-Za-z0-9]{2}\*(?=/|$))")
_CLASS = re.compile(r"(?<!\\)\[(?:\\.|[^\]\\])*\]")
_MOST_REGEX_PRIORITY = 4095
# They can name a consumer, or its groups, in ways that the config does not show.
_MAY_AUTHENTICATE = catalog.EXTERNAL_AUTHENTICATION | {"pre-function", "session"}

_known: WeakKeyDictionary[Config, dict[object, tuple[Finding, ...]]] = WeakKeyDictionary()


def reachability_findings(config: Config, profiles: Sequence[Profile]) -> tuple[Finding, ...]:
    """The result is cached with the config, because a fleet is checked again and again."""
    routers: dict[tuple[object, ...], list[Profile]] = {}
    for profile in profiles:
        routers.setdefault((profile.build.release, profile.build.router_flavor), []).append(profile)
    kept, key = _known.setdefault(config, {}), frozenset(profile.key for profile in profiles)
    if routers and key not in kept:
        tables = {RouteTable(config, Kong.of(each[0])): each for each in routers.values()}
        collector, first = Collector(config), next(iter(tables))

        def where(*chosen: RouteTable) -> str:
            return versions([p for table in chosen for p in tables[table]], profiles)

        found = (_shadows(list(tables), where), _disputes(list(tables), where), _globs(config))
        for problems in (*found, _overflows(tables), _empty_upstreams(first), _acls(first)):
            for entity, problem in problems:
                collector.add(entity, [problem])
        kept[key] = collector.findings()
    return kept.get(key, ())


def _names(config: Config, routes: Iterable[Entity]) -> str:
    names = [config.name_of(route) for route in routes]
    if len(names) == 1:
        return f"route {names[0]} takes"
    return f"routes {listed(names if len(names) < 4 else [*names[:2], 'others'])} take"


def _shadows(tables: list[RouteTable], where: Callable[..., str]) -> _Found:
    found: dict[str, dict[RouteTable, examples.Shadow]] = {}
    for table in tables:
        for shadow in examples.shadows(table.router):
            found.setdefault(shadow.route.key, {})[table] = shadow
    for each in found.values():
        shadow = next(iter(each.values()))
        on = f" on {where(*each)}" if len(each) < len(tables) else ""
        takers = _names(tables[0].config, shadow.takers)
        text = f"gets no request{on}: {takers} them all, such as {shadow.request}"
        hint = "Narrow the other route, or remove this one. `kongtui explain` says why it loses."
        yield shadow.route, warning("shadowed-route", "", text, hint, "")


def _disputes(tables: list[RouteTable], where: Callable[..., str]) -> _Found:
    hint = "Give the two the same kinds of matcher, or keep their paths apart."
    told: set[frozenset[str]] = set()
    for first, second in combinations(sorted(tables, key=lambda t: not t.kong.traditional), 2):
        for request, winner, rival in examples.disputes(first.router, second.router):
            if (pair := frozenset((winner.key, rival.key))) in told:
                continue
            told.add(pair)
            wins = [
                t for t in tables if (e := t.router.choose(request).entry) and e.route is winner
            ]
            text = (
                f"wins requests such as {request} from {first.config.label(rival)} on "
                f"{where(*wins)}, but loses them on {where(*(t for t in tables if t not in wins))}"
            )
            yield winner, warning("route-order", "", text, hint, "")


def _globs(config: Config) -> _Found:
    hint = "Write .* for any text, or [^/]+ for one segment."
    for route in config.of("routes").values():
        for path in texts(route.fields.get("paths")):
            if "*" in path and path[0] == "~" and (found := _GLOB.search(_CLASS.sub("[]", path))):
                text = (
                    f"{shown(path)} is a regex, where * only repeats the {found[0][-2]} before it"
                )
                yield route, warning("glob-in-regex", "paths", text, hint, "")


def _overflows(tables: Iterable[RouteTable]) -> _Found:
    """Kong's later routers keep parts of a route's rank in 32 bits."""
    routers = [t.router for t in tables if t.kong.ranks_as_measured and not t.kong.traditional]
    for entries in routers[0].entries.values() if routers else ():
        if any(entry.can_freeze_router for entry in entries):
            text = (
                "has four or more kinds of matcher and no exact host. When it is changed or "
                "removed, Kong can stop taking route changes until it restarts"
            )
            hint = "Give it only hosts with no wildcard, or remove one kind of matcher."
            yield entries[0].route, warning("rank-overflow", "", text, hint, "")
        elif any(not 0 <= entry.regex_priority <= _MOST_REGEX_PRIORITY for entry in entries):
            text = "overflows in Kong's router, so the route does not rank as the number says"
            hint = f"Use a number from 0 to {_MOST_REGEX_PRIORITY}."
            yield entries[0].route, warning("rank-overflow", "regex_priority", text, hint, "")


def _empty_upstreams(table: RouteTable) -> _Found:
    config = table.config
    if empty := {name for name, targets in table.targets.items() if not targets}:
        services = (
            s for s in config.of("services").values() if s.key not in table.disabled_services
        )
        used = {str(service.fields.get("host")) for service in services}
        used |= {str(target.fields.get("upstream")) for target in config.of("targets").values()}
        text = "has no target with a weight, so Kong answers its requests with 503"
        hint = "Add a target, or give one a weight above 0."
        for name in sorted(empty & used):
            yield config.of("upstreams")[name], warning("no-target", "", text, hint, "")


def _acls(table: RouteTable) -> _Found:
    if "acl" not in table.config.plugin_names:
        return
    groups = set[str]().union(*table.consumers.acl_groups.values())
    with_consumer_groups = groups.union(table.config.of("consumer_groups"))
    told: set[tuple[str, str]] = set()
    for route in table.config.of("routes").values():
        around = table.plugins.around(route)
        names = set(map(name_of, around))
        if (
            "acl" not in names
            or names & _MAY_AUTHENTICATE
            or not all(map(behaviours.is_known, names))
        ):
            continue
        acl = next(plugin for plugin in around if name_of(plugin) == "acl")
        settings = settings_of(acl)
        known = with_consumer_groups if settings.get("include_consumer_groups") else groups
        if names.isdisjoint(catalog.AUTHENTICATION):
            text = (
                f"refuses every request of {table.config.label(route)}, which has no authentication"
            )
            hint = "Add an authentication plugin, such as key-auth."
            problem = warning("acl-without-auth", "", text, hint, "")
        elif missing := [group for group in texts(settings.get("allow")) if group not in known]:
            text = f"names {listed(map(shown, missing[:5]))}, and no consumer is in such a group"
            hint = "Correct the name, or add a consumer to the group."
            problem = warning("acl-unknown-group", "config.allow", text, hint, "")
        else:
            continue
        if (acl.key, problem.rule) not in told:
            told.add((acl.key, problem.rule))
            yield acl, problem
