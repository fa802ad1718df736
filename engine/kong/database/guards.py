"""Which plugins guard which routes. Any plugin may be a guard, so all are treated as one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from engine.config.model import derive_id
from engine.kong.database.layout import PLACE, Layout, State, parent_id, values_of
from engine.kong.tables import Row


def enabled(guard: Row | None) -> bool:
    return guard is not None and guard.get("enabled") is not False


def reaches(guard: Row, route: Row) -> bool:
    on_route = parent_id(guard, "route") in (None, route["id"])
    return on_route and parent_id(guard, "service") in (None, parent_id(route, "service"))


class Routes:
    """The routes of one state, as a plugin sees them."""

    def __init__(self, state: State, layout: Layout) -> None:
        self._table = state["routes"]
        self._layout = layout

    @cached_property
    def _by_service(self) -> dict[str | None, list[Row]]:
        grouped: dict[str | None, list[Row]] = {}
        for route in self._table.values():
            grouped.setdefault(parent_id(route, "service"), []).append(route)
        return grouped

    def _in_scope(self, guard: Row) -> Iterable[Row]:
        if route_id := parent_id(guard, "route"):
            return [self._table[route_id]] if route_id in self._table else []
        if service_id := parent_id(guard, "service"):
            return self._by_service.get(service_id, [])
        return self._table.values()

    def served_by(self, entity_type: str, guard: Row) -> list[Row]:
        """The routes in its scope with which it has a protocol in common."""
        routes = list(self._in_scope(guard))
        if entity_type != "plugins" or not routes:
            return routes
        protocols = self._layout.protocols(entity_type, guard)
        return [r for r in routes if protocols & self._layout.protocols("routes", r)]

    def accept(self, entity_type: str, guard: Row) -> bool:
        """Kong wants a plugin to serve its route, or one of its service's if there are any."""
        if parent_id(guard, "route") or (parent_id(guard, "service") and self._in_scope(guard)):
            return bool(self.served_by(entity_type, guard))
        return True


@dataclass
class Cover:
    """What keeps a plugin's routes shut while it is deleted and created again."""

    copies: dict[str, Row] = field(default_factory=dict)
    """The same plugin in narrower scopes, by id."""
    routes: list[Row] = field(default_factory=list)
    """Those for which no narrower scope is free."""


def cover_for(plugin: Row, routes: Routes, places: dict[object, Row], layout: Layout) -> Cover:
    """`places` holds every plugin by its name and scope."""
    cover = Cover()
    own = bool(parent_id(plugin, "route")), bool(parent_id(plugin, "service"))
    for route in routes.served_by("plugins", plugin) if enabled(plugin) else ():
        if not reaches(plugin, route):
            continue
        service, on_route = route.get("service"), {"id": route["id"]}
        scopes = [(None, service), (on_route, None), (on_route, service)]
        copies = [
            {**plugin, "route": r, "service": s} for r, s in scopes if (bool(r), bool(s)) > own
        ]
        holders = [places.get(values_of(copy, PLACE)) for copy in copies]
        if any(map(enabled, holders)):
            continue  # The narrowest plugin of a name is the one that runs.
        if None not in holders:
            cover.routes.append(route)
            continue
        copy = copies[holders.index(None)]
        copy.pop("instance_name", None)
        copy["id"] = derive_id("plugins", f"cover {plugin['id']} {values_of(copy, PLACE)}")
        cover.copies[copy["id"]] = layout.tagged(copy)
    return cover
