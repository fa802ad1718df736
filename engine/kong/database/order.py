"""The writes that turn one state of a database into another, in an order that is safe throughout.

After any write, every reference holds, no unique value is held twice, and each route that can be
matched has all the plugins of the old state or all those of the new. An undo is ordered here too.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from engine.kong.database.guards import Routes, cover_for, enabled
from engine.kong.database.hashes import needs_plain
from engine.kong.database.interim import parked, stepped_aside
from engine.kong.database.layout import (
    GUARDS,
    PLACE,
    Layout,
    Ref,
    State,
    Table,
    ids_from,
    parent_id,
    values_of,
)
from engine.kong.database.writes import Stage, Write
from engine.kong.tables import Row

Changes = Mapping[str, Row | None]
"""Rows by id, with None for a delete."""


@dataclass(frozen=True)
class Order:
    stages: tuple[Stage, ...]
    aliases: Mapping[str, str]
    """For a plugin's passing id, the id that it ends with."""
    exposed: Mapping[str, Row]
    """Plugins that cannot be given their id, each with someone else's route that it would open."""


def order_writes(now: State, goal: State, layout: Layout) -> Order:
    """Both states have every type of the layout, and hold others' rows too."""
    return _Sequence(now, goal, layout).run()


class _Sequence:
    def __init__(self, now: State, goal: State, layout: Layout) -> None:
        self._layout = layout
        self._state = {entity_type: dict(table) for entity_type, table in now.items()}
        self._plugin_ids = now["plugins"].keys() | goal["plugins"].keys()
        self._stages: list[Stage] = []
        self._aliases: dict[str, str] = {}
        self._exposed: dict[str, Row] = {}
        self._final_plugins = goal["plugins"]
        self._goal = {**goal, "plugins": self._by_place(goal["plugins"])}

    def run(self) -> Order:
        types = self._layout.types
        split = types.index("routes")
        above: list[str] = []  # Custom tables that hang on routes or plugins.
        for entity_type in types[split + 1 :]:
            hangs = {"routes", *GUARDS, *above} & {*self._layout.references[entity_type].values()}
            if hangs and entity_type not in GUARDS:
                above.append(entity_type)
        below = [t for t in types if t not in ("routes", *GUARDS, *above)]

        for entity_type in below:
            self._make_room(entity_type)
            self._write(entity_type, self._early(entity_type))
        for entity_type in ("routes", *GUARDS):
            self._make_room(entity_type)
        self._raise_guards()
        self._write("services", self._pending("services"))
        for entity_type in reversed(above):
            self._write(entity_type, self._unwanted(entity_type))
        self._switch_routes()
        for entity_type in GUARDS:
            self._write(entity_type, {**self._pending(entity_type), **self._unwanted(entity_type)})
        self._give_plugins_their_ids()
        for entity_type in above:
            self._make_room(entity_type)
            self._write(entity_type, self._pending(entity_type))
        for entity_type in reversed(below):
            self._write(entity_type, {**self._pending(entity_type), **self._unwanted(entity_type)})
        return Order(tuple(self._stages), self._aliases, self._exposed)

    def _write(
        self, entity_type: str, changes: Changes, takes: Mapping[str, list[Ref]] | None = None
    ) -> None:
        table, takes = self._state[entity_type], takes or {}
        stage = tuple(
            Write(entity_type, row_id, table.get(row_id), row, tuple(takes.get(row_id, ())))
            for row_id, row in changes.items()
            if row != table.get(row_id)
        )
        for write in stage:
            write.record(self._state, write.new)
        if stage:
            self._stages.append(stage)

    def _pending(self, entity_type: str) -> Table:
        table = self._state[entity_type]
        return {
            row_id: row
            for row_id, row in self._goal[entity_type].items()
            if row is not table.get(row_id) and row != table.get(row_id)
        }

    def _unwanted(self, entity_type: str) -> dict[str, None]:
        goal = self._goal[entity_type]
        return {row_id: None for row_id in self._state[entity_type] if row_id not in goal}

    def _early(self, entity_type: str) -> Table:
        """A changed service waits for its guards, and a lost hash for all that may fail."""
        table, pending = self._state[entity_type], self._pending(entity_type)
        if entity_type == "services":
            return {row_id: row for row_id, row in pending.items() if row_id not in table}
        return {i: r for i, r in pending.items() if not needs_plain(entity_type, r, table.get(i))}

    def _make_room(self, entity_type: str) -> None:
        """Free the unique values that pass from one row to another."""
        pending, table = self._pending(entity_type), self._state[entity_type]
        groups = self._layout.unique[entity_type]
        leaving = [i for i in pending if i in table] + list(self._unwanted(entity_type))
        if not leaving:
            return
        takers = {(g, v): i for i, r in pending.items() for g in groups if (v := values_of(r, g))}
        changes: dict[str, Row | None] = {}
        for row_id in leaving:
            row = table[row_id]
            lost = [g for g in groups if takers.get((g, values_of(row, g) or ()), row_id) != row_id]
            moved = parent_id(row, "upstream") != parent_id(pending.get(row_id, row), "upstream")
            if moved and entity_type == "targets":
                changes[row_id] = None  # Its address in the Admin API holds its upstream.
            elif lost:
                changes[row_id] = stepped_aside(entity_type, row, lost, self._layout)
        self._write(entity_type, changes)

    def _raise_guards(self) -> None:
        """Make every change that adds to what guards do. What takes away comes after the routes."""
        waiting = {entity_type: self._raised(entity_type) for entity_type in GUARDS}
        self._write_accepted(waiting)
        wanted, changing = Routes(self._goal, self._layout), self._pending("routes")
        needed = {
            route["id"]: parked(route, self._layout)
            for entity_type, guards in waiting.items()
            for guard in filter(enabled, guards.values())
            for route in wanted.served_by(entity_type, guard)
            if route["id"] in changing
        }
        self._write("routes", needed)
        self._write_accepted(waiting)
        # Kong will refuse these. It must do so before their routes are opened.
        for entity_type, guards in waiting.items():
            unfit = {i: g for i, g in guards.items() if enabled(g) and parent_id(g, "route")}
            for route_id in {str(parent_id(guard, "route")) for guard in unfit.values()}:
                if route_id in changing:
                    self._write("routes", {route_id: parked(changing[route_id], self._layout)})
            self._write(entity_type, unfit)

    def _raised(self, entity_type: str) -> Table:
        raised = {}
        for row_id, guard in self._pending(entity_type).items():
            old = self._state[entity_type].get(row_id)
            if old is None or not enabled(old):
                raised[row_id] = guard
            elif enabled(guard):
                had, has = (self._layout.protocols(entity_type, row) for row in (old, guard))
                both = self._layout.tagged({**guard, "protocols": sorted(had | has)})
                raised[row_id] = guard if had <= has else both
        return raised

    def _write_accepted(self, waiting: dict[str, Table]) -> None:
        routes = Routes(self._state, self._layout)
        for entity_type, guards in waiting.items():
            accepted = [i for i, guard in guards.items() if routes.accept(entity_type, guard)]
            self._write(entity_type, {row_id: guards.pop(row_id) for row_id in accepted})

    def _switch_routes(self) -> None:
        """A broad open route would catch a guarded one's requests, so it comes last and goes first.

        A deleted route takes its guards along, so they never go before it.
        """
        for routes in self._most_guarded_first(self._pending("routes").values(), self._goal):
            self._write("routes", routes)
        takes: dict[str, list[Ref]] = {}
        for entity_type in GUARDS:
            for row_id, guard in self._state[entity_type].items():
                takes.setdefault(str(parent_id(guard, "route")), []).append((entity_type, row_id))
        unwanted = [self._state["routes"][row_id] for row_id in self._unwanted("routes")]
        for routes in reversed(self._most_guarded_first(unwanted, self._state)):
            self._write("routes", dict.fromkeys(routes), takes)

    def _most_guarded_first(self, routes: Iterable[Row], state: State) -> list[Table]:
        guards = Counter(
            parent_id(p, "route") or parent_id(p, "service")
            for p in filter(enabled, state["plugins"].values())
        )
        levels: dict[int, Table] = {}
        for route in routes:
            count = guards[route["id"]] + guards[parent_id(route, "service") or ""]
            levels.setdefault(count, {})[route["id"]] = route
        return [levels[count] for count in sorted(levels, reverse=True)]

    def _by_place(self, goal: Table) -> Table:
        """The wanted plugins under ids with which none moves, and none takes another's place."""
        table = self._state["plugins"]
        holders = {values_of(row, PLACE): row_id for row_id, row in table.items()}
        placed = {}
        for row_id, row in goal.items():
            holder = row_id if row is table.get(row_id) else holders.get(values_of(row, PLACE))
            passing = holder or (self._spare_id(row_id) if row_id in table else row_id)
            if passing != row_id:
                self._aliases[passing] = row_id
                row = self._layout.tagged({**row, "id": passing})
            placed[passing] = row
        return placed

    def _spare_id(self, wanted: str) -> str:
        spare = next(i for i in ids_from("plugins", wanted) if i not in self._plugin_ids)
        self._plugin_ids.add(spare)
        return spare

    def _give_plugins_their_ids(self) -> None:
        final = self._final_plugins
        moving = dict(self._aliases)
        in_the_way = {i: self._spare_id(i) for i in moving if i in final}
        table = self._state["plugins"]
        self._replace({old: {**table[old], "id": spare} for old, spare in in_the_way.items()})
        for old, spare in in_the_way.items():
            if spare in table:
                self._aliases[spare] = moving[spare] = moving.pop(old)
        self._replace({old: final[new] for old, new in moving.items() if new not in table})

    def _replace(self, plugins: Table) -> None:
        """Kong cannot change an id or hold both plugins, so copies stand guard in between.

        One width of scope at a time, since a narrower plugin may be what covers for a wider one.
        """
        rounds: dict[tuple[bool, bool], Table] = {}
        for old, row in plugins.items():
            width = bool(parent_id(row, "route")), bool(parent_id(row, "service"))
            rounds.setdefault(width, {})[old] = row
        for batch in rounds.values():
            table, routes = self._state["plugins"], Routes(self._state, self._layout)
            places: dict[object, Row] = {values_of(row, PLACE): row for row in table.values()}
            copies: Table = {}
            shut: Table = {}
            for old in list(batch):
                cover = cover_for(table[old], routes, places, self._layout)
                if theirs := [route for route in cover.routes if not self._layout.owns(route)]:
                    self._exposed[self._aliases[old]] = theirs[0]
                    del batch[old]
                    continue
                copies |= cover.copies
                shut |= {route["id"]: route for route in cover.routes}
            self._write("plugins", copies)
            self._write("routes", {i: parked(route, self._layout) for i, route in shut.items()})
            self._write("plugins", dict.fromkeys(batch))
            self._write("plugins", {row["id"]: row for row in batch.values()})
            self._write("routes", shut)
            self._write("plugins", dict.fromkeys(copies))
