"""Giving plugins the ids that a config states, with no moment at which they guard nothing.

Kong cannot change an id, nor hold two plugins of one name and scope. So plugins are first synced
by name and scope, with temporary ids. Then copies protect the routes while each one is recreated.
"""

from dataclasses import dataclass, field

from engine.config.model import derive_id
from engine.kong.database.guards import Routes, enabled, reaches
from engine.kong.database.interim import parked
from engine.kong.database.layout import PLACE, Table, ids_from, parent_id, values_of
from engine.kong.database.script import Script
from engine.kong.tables import Row


@dataclass
class _Cover:
    copies: Table = field(default_factory=dict)
    """The same plugin, in narrower scopes."""
    routes: Table = field(default_factory=dict)
    """Those for which no narrower scope is free, and so must be parked."""


class PluginIds:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._final = script.desired["plugins"]
        self._used = script.state["plugins"].keys() | self._final.keys()
        self.aliases: dict[str, str] = {}
        """Temporary id -> final id."""
        self.exposed: Table = {}
        """Final id -> someone else's route that would be open, for a plugin that cannot get it."""

    def by_place(self) -> Table:
        """The wanted plugins under ids with which none moves, and none takes another's place."""
        table = self._script.state["plugins"]
        holders = {values_of(row, PLACE): row_id for row_id, row in table.items()}
        placed = {}
        for row_id, row in self._final.items():
            holder = row_id if row is table.get(row_id) else holders.get(values_of(row, PLACE))
            temporary = holder or (self._spare(row_id) if row_id in table else row_id)
            if temporary != row_id:
                self.aliases[temporary] = row_id
                row = self._script.layout.tagged({**row, "id": temporary})
            placed[temporary] = row
        return placed

    def _spare(self, wanted: str) -> str:
        spare = next(i for i in ids_from("plugins", wanted) if i not in self._used)
        self._used.add(spare)
        return spare

    def hand_over(self) -> None:
        table, moving = self._script.state["plugins"], dict(self.aliases)
        in_the_way = {i: self._spare(i) for i in moving if i in self._final}
        self._replace({old: {**table[old], "id": spare} for old, spare in in_the_way.items()})
        for old, spare in in_the_way.items():
            if spare in table:
                self.aliases[spare] = moving[spare] = moving.pop(old)
        self._replace({old: self._final[new] for old, new in moving.items() if new not in table})

    def _replace(self, plugins: Table) -> None:
        """One width of scope at a time, since a narrower plugin may be what covers a wider one."""
        script = self._script
        for width in sorted({_width(row) for row in plugins.values()}):
            batch = {old: row for old, row in plugins.items() if _width(row) == width}
            cover = self._cover_all(batch)
            covered = cover.copies or cover.routes
            script.write("plugins", cover.copies)
            script.write("routes", {i: parked(r, script.layout) for i, r in cover.routes.items()})
            script.wait_if(covered)
            script.write("plugins", dict.fromkeys(batch))
            script.write("plugins", {row["id"]: row for row in batch.values()})
            script.wait_if(covered)
            script.write("routes", cover.routes)
            script.write("plugins", dict.fromkeys(cover.copies))

    def _cover_all(self, batch: Table) -> _Cover:
        """Takes the plugins that cannot be covered out of `batch`."""
        table, layout = self._script.state["plugins"], self._script.layout
        routes = Routes(self._script.state, layout)
        places: dict[object, Row] = {values_of(row, PLACE): row for row in table.values()}
        whole = _Cover()
        for old in list(batch):
            cover = self._cover(table[old], routes, places)
            if theirs := [route for route in cover.routes.values() if not layout.owns(route)]:
                self.exposed[self.aliases[old]] = theirs[0]
                del batch[old]
            else:
                whole.copies |= cover.copies
                whole.routes |= cover.routes
        return whole

    def _cover(self, plugin: Row, routes: Routes, places: dict[object, Row]) -> _Cover:
        cover = _Cover()
        for route in routes.served_by("plugins", plugin) if enabled(plugin) else ():
            service, on_route = route.get("service"), {"id": route["id"]}
            scopes = [(None, service), (on_route, None), (on_route, service)]
            copies = [{**plugin, "route": r, "service": s} for r, s in scopes]
            copies = [copy for copy in copies if _width(copy) > _width(plugin)]
            holders = [places.get(values_of(copy, PLACE)) for copy in copies]
            # Of the plugins of one name, only the narrowest runs.
            if any(map(enabled, holders)) or not reaches(plugin, route):
                continue
            if None not in holders:
                cover.routes[route["id"]] = route
                continue
            copy = copies[holders.index(None)]
            copy.pop("instance_name", None)
            copy["id"] = derive_id("plugins", f"cover {plugin['id']} {values_of(copy, PLACE)}")
            cover.copies[copy["id"]] = self._script.layout.tagged(copy)
        return cover


def _width(plugin: Row) -> tuple[bool, bool]:
    """Sorts from the widest scope to the narrowest."""
    return bool(parent_id(plugin, "route")), bool(parent_id(plugin, "service"))
