"""What a plan says about routes, in the names that the Prometheus plugin gives them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from engine.config.diff import Change
from engine.config.model import Config
from engine.routing.effects import Effect
from engine.routing.names import name_or_id
from engine.sync.decide.canary import Foreseen
from engine.sync.plan import Plan

_STATUSES = {"unrouted": (404,), "locked-out": (401, 403)}
_SCOPES = ("route", "service", "upstream")


def foresee(plan: Plan, expected: Collection[str], seen: Collection[Effect]) -> Foreseen:
    """A script accepts the `expected` kinds on any route. A person accepts what was `seen`."""
    changes, effects = changes_of(plan), plan.impact.effects
    origins: defaultdict[str, set[str]] = defaultdict(set)
    for before, after in (effect.routes for effect in effects):
        if before and after and before != after:
            origins[after].add(before)
    accepted: set[tuple[str | None, int]] = {
        (None, status) for kind in expected for status in _STATUSES.get(kind, ())
    }
    for effect in (*seen, *plan.impact.of(*expected)):
        before, after = effect.routes
        if effect.after.status:
            accepted.add((after or before, effect.after.status))
        if before and not effect.after.service:
            accepted.add((before, 404))  # Before 3.9, a route with no service is not counted.
    # With a global plugin, any route's requests are a test of the change.
    everywhere, added = any(map(is_global, changes)), added_routes(changes)
    touched = frozenset() if everywhere else touched_routes(changes, plan.config or Config())
    return Foreseen(
        changed=touched - added,
        added=added,
        origins={route: frozenset(names) for route, names in origins.items()},
        unrouted=frozenset(str(effect.before.route) for effect in plan.impact.of("unrouted")),
        accepted=frozenset(accepted),
    )


def changes_of(plan: Plan) -> list[Change]:
    """Without those that change only tags."""
    return [
        change
        for group in plan.sets
        for change in group.changes
        if not (change.before and change.after)
        or {**change.before.fields, "tags": None} != {**change.after.fields, "tags": None}
    ]


def added_routes(changes: Sequence[Change]) -> frozenset[str]:
    routes = (change for change in changes if change.type == "routes")
    return frozenset(name_or_id(c.after) for c in routes if c.after and not c.before)


def is_global(change: Change) -> bool:
    sides = (entity.fields for entity in (change.before, change.after) if entity)
    scopes = ("route", "service", "consumer", "consumer_group")
    return change.type == "plugins" and any(not any(map(f.get, scopes)) for f in sides)


def touched_routes(changes: Sequence[Change], config: Config) -> frozenset[str]:
    """The routes that change, or whose plugins, service, upstream or targets do."""
    keys: dict[str, set[object]] = {f"{scope}s": set() for scope in _SCOPES}
    for change in changes:
        if change.type in keys:
            keys[change.type].add(change.key)
        elif change.type in ("plugins", "targets"):
            for entity in filter(None, (change.before, change.after)):
                if scope := next(filter(entity.fields.get, _SCOPES), None):
                    keys[f"{scope}s"].add(entity.fields[scope])
    for service in config.of("services").values():
        if service.fields.get("host") in keys["upstreams"]:
            keys["services"].add(service.key)
    return frozenset(
        name_or_id(route)
        for route in config.of("routes").values()
        if route.key in keys["routes"] or route.fields.get("service") in keys["services"]
    )
