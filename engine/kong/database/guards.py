"""Which plugins guard which routes. Any plugin may be a guard, so all are treated as one."""

from collections.abc import Iterable
from functools import cached_property

from engine.kong.database.layout import Layout, State, parent_id
from engine.kong.tables import Row


def enabled(guard: Row | None) -> bool:
    return guard is not None and guard.get("enabled") is not False


def reaches(guard: Row, route: Row) -> bool:
    on_route = parent_id(guard, "route") in (None, route["id"])
    return on_route and parent_id(guard, "service") in (None, parent_id(route, "service"))


def reach_any(guards: Iterable[Row], routes: list[Row]) -> bool:
    scopes = {scope for r in routes for scope in (None, r["id"], parent_id(r, "service"))}
    return any(
        (parent_id(guard, "route") or parent_id(guard, "service")) in scopes
        for guard in filter(enabled, guards)
    )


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
        """A plugin must share a protocol with its route, or with a route of its service."""
        if parent_id(guard, "route") or (parent_id(guard, "service") and self._in_scope(guard)):
            return bool(self.served_by(entity_type, guard))
        return True
