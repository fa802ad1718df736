"""The writes that turn one state of a database into another, in an order that is safe throughout.

After any write, every reference holds, no unique value is held twice, and each route that can be
matched has all the plugins of the old state or all those of the new. An undo is ordered here too.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from engine.kong.database.guards import Routes, enabled, reach_any
from engine.kong.database.hashes import needs_plain
from engine.kong.database.interim import is_parked, parked, with_placeholders
from engine.kong.database.layout import GUARDS, Layout, Ref, State, Table, parent_id, values_of
from engine.kong.database.plugin_ids import PluginIds
from engine.kong.database.script import Script, Stage
from engine.kong.tables import Row


@dataclass(frozen=True)
class Order:
    stages: tuple[Stage, ...]
    aliases: Mapping[str, str]
    """A plugin's temporary id -> its final id."""
    exposed: Mapping[str, Row]
    """Plugins that cannot be given their id, each with someone else's route that it would open."""


def order_writes(now: State, desired: State, layout: Layout) -> Order:
    """Both states have every type of the layout, and hold others' rows too."""
    script = Script(now, desired, layout)
    ids = PluginIds(script)
    script.desired["plugins"] = ids.by_place()
    above = _depending_on_routes(layout)
    below = [t for t in layout.types if t not in ("routes", *GUARDS, *above)]
    spare = _can_come_after_guards(script, below)

    for entity_type in (t for t in below if t not in spare):
        _write_early(script, entity_type)
    for entity_type in ("routes", *GUARDS):
        _make_room(script, entity_type)
    added = _add_guards(script)
    for entity_type in spare:
        _write_early(script, entity_type)
    for entity_type in reversed(above):
        script.write(entity_type, dict.fromkeys(script.unwanted(entity_type)))
    _switch_routes(script, added)
    for entity_type in GUARDS:
        script.finish(entity_type)
    ids.hand_over()
    for entity_type in above:
        _write_early(script, entity_type)
    for entity_type in reversed(below):
        script.finish(entity_type)
    return Order(tuple(script.stages), ids.aliases, ids.exposed)


def _depending_on_routes(layout: Layout) -> list[str]:
    """Enterprise's and custom plugins' tables that refer to routes or plugins."""
    found = ["routes", *GUARDS]
    for entity_type in layout.types:
        if entity_type not in found and {*layout.references[entity_type].values()} & {*found}:
            found.append(entity_type)
    return found[1 + len(GUARDS) :]


def _can_come_after_guards(script: Script, types: list[str]) -> list[str]:
    """Types that can be written while the proxies load new guards, which saves the wait.

    None can if a guard goes onto a route in service: its clients need their credentials first.
    """
    guards = [guard for entity_type in GUARDS for guard in script.pending(entity_type).values()]
    if not guards or reach_any(guards, _in_service(script.state["routes"].values())):
        return []
    needed = {"vaults", "services", "routes", *GUARDS}
    for entity_type in reversed(script.layout.types):
        for row in script.pending(entity_type).values() if entity_type in needed else ():
            needed.update(parent for parent, _ in script.layout.parents(entity_type, row))
    return [entity_type for entity_type in types if entity_type not in needed]


def _write_early(script: Script, entity_type: str) -> None:
    """Leaves for later a changed service, and any write that loses a hash for good."""
    _make_room(script, entity_type)
    table = script.state[entity_type]
    early = {
        row_id: row
        for row_id, row in script.pending(entity_type).items()
        if not (entity_type == "services" and row_id in table)
        and not needs_plain(entity_type, row, table.get(row_id))
    }
    script.write(entity_type, early)


def _make_room(script: Script, entity_type: str) -> None:
    """Free the unique values that pass from one row to another."""
    pending, table = script.pending(entity_type), script.state[entity_type]
    leaving = {i: table[i] for i in pending if i in table} | script.unwanted(entity_type)
    groups = script.layout.unique[entity_type] if leaving else ()
    takers = {(g, v): i for g in groups for i, r in pending.items() if (v := values_of(r, g))}
    changes: dict[str, Row | None] = {}
    for row_id, row in leaving.items():
        lost = [g for g in groups if takers.get((g, values_of(row, g) or ()), row_id) != row_id]
        moved = parent_id(row, "upstream") != parent_id(pending.get(row_id, row), "upstream")
        if moved and entity_type == "targets":
            changes[row_id] = None  # Its address in the Admin API holds its upstream.
        elif lost:
            changes[row_id] = with_placeholders(entity_type, row, lost, script.layout)
    script.write(entity_type, changes)


def _add_guards(script: Script) -> list[Row]:
    """Make every change that adds protection. Changes that remove some come after the routes."""
    waiting = {entity_type: _added(script, entity_type) for entity_type in GUARDS}
    added = [guard for guards in waiting.values() for guard in guards.values()]
    _write_accepted(script, waiting)
    wanted, changing = Routes(script.desired, script.layout), script.pending("routes")
    needed = {
        route_id
        for entity_type, guards in waiting.items()
        for guard in filter(enabled, guards.values())
        for route_id in (
            parent_id(guard, "route"),
            *(route["id"] for route in wanted.served_by(entity_type, guard)),
        )
    }
    script.write(
        "routes", {i: parked(r, script.layout) for i, r in changing.items() if i in needed}
    )
    _write_accepted(script, waiting)
    # Kong will refuse these, and must do so before their routes are opened.
    for entity_type, guards in waiting.items():
        unfit = {i: g for i, g in guards.items() if enabled(g) and parent_id(g, "route")}
        script.write(entity_type, unfit)
    return added


def _added(script: Script, entity_type: str) -> Table:
    added = {}
    for row_id, guard in script.pending(entity_type).items():
        old = script.state[entity_type].get(row_id)
        if old is None or not enabled(old):
            added[row_id] = guard
        elif enabled(guard):
            had, has = (script.layout.protocols(entity_type, row) for row in (old, guard))
            both = script.layout.tagged({**guard, "protocols": sorted(had | has)})
            added[row_id] = guard if had <= has else both
    return added


def _write_accepted(script: Script, waiting: dict[str, Table]) -> None:
    routes = Routes(script.state, script.layout)
    for entity_type, guards in waiting.items():
        accepted = [i for i, guard in guards.items() if routes.accept(entity_type, guard)]
        script.write(entity_type, {row_id: guards.pop(row_id) for row_id in accepted})


def _switch_routes(script: Script, added: list[Row]) -> None:
    """Move traffic onto the new guards and off the old.

    A broad open route would catch a guarded one's requests, so it comes last and goes first. A
    deleted route takes its guards along at once, so a guarded one is parked first.
    """
    routes, services = script.pending("routes"), script.pending("services")
    deleted, table = script.unwanted("routes"), script.state["routes"]
    moving = [r for r in script.desired["routes"].values() if parent_id(r, "service") in services]
    leaving = _in_service([*deleted.values(), *(table[i] for i in routes if i in table), *moving])
    script.wait_if(reach_any(added, [*routes.values(), *moving]))
    script.write("services", services)
    for level in _most_guarded_first(routes.values(), script.desired):
        script.write("routes", level)

    takes: dict[str, list[Ref]] = {}
    removed = []
    for entity_type in GUARDS:
        changing = script.pending(entity_type).keys() | script.unwanted(entity_type).keys()
        for row_id, guard in script.state[entity_type].items():
            if (route_id := parent_id(guard, "route")) in deleted:
                takes.setdefault(route_id, []).append((entity_type, row_id))
            if row_id in changing:
                removed.append(guard)
    for level in reversed(_most_guarded_first(_in_service(deleted.values()), script.state)):
        changes = {i: parked(r, script.layout) if i in takes else None for i, r in level.items()}
        script.write("routes", changes)
    exchanged = added and reach_any(removed, _in_service(table.values()))
    script.wait_if(exchanged or reach_any(removed, leaving))
    script.write("routes", dict.fromkeys(deleted), takes)


def _in_service(routes: Iterable[Row]) -> list[Row]:
    return [route for route in routes if not is_parked(route)]


def _most_guarded_first(routes: Iterable[Row], state: State) -> list[Table]:
    guards = Counter(
        parent_id(plugin, "route") or parent_id(plugin, "service")
        for plugin in filter(enabled, state["plugins"].values())
    )
    levels: dict[int, Table] = {}
    for route in routes:
        count = guards[route["id"]] + guards[parent_id(route, "service") or ""]
        levels.setdefault(count, {})[route["id"]] = route
    return [levels[count] for count in sorted(levels, reverse=True)]
