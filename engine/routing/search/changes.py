"""Which parts of a route table a change touches."""

from collections.abc import Iterator
from functools import cached_property

from engine.config.model import Entity
from engine.config.values import texts
from engine.routing.names import name_or_id, reference
from engine.routing.plugins import name_of, scope_of
from engine.routing.plugins.catalog import CREDENTIALS
from engine.routing.routers.entries import HTTP_PROTOCOLS, Entry, protocols_of
from engine.routing.table import RouteTable

_NO_EFFECT = frozenset(("tags", "instance_name", "created_at", "updated_at"))
_BACKEND = ("protocol", "host", "port", "path")
_PERSONAL = (*CREDENTIALS.values(), "acls", "plugins")


def _differ(old: Entity | None, new: Entity | None) -> bool:
    if old is None or new is None:
        return True
    if old.fields == new.fields:
        return old.hashed != new.hashed
    names = (old.fields.keys() | new.fields.keys()) - _NO_EFFECT
    return any(old.fields.get(name) != new.fields.get(name) for name in names)


class Changes:
    def __init__(self, before: RouteTable, after: RouteTable) -> None:
        self.before, self.after = before, after
        self._rebuilt = before.kong != after.kong

    def _changed(self, entity_type: str) -> Iterator[Entity]:
        """The old and the new form of each entity that differs."""
        old, new = self.before.config.of(entity_type), self.after.config.of(entity_type)
        for key, entity in old.items():
            if (other := new.get(key)) is not entity and _differ(entity, other):
                yield from filter(None, (entity, other))
        yield from (entity for key, entity in new.items() if key not in old)

    @cached_property
    def _routes(self) -> set[str]:
        return {route.key for route in self._changed("routes")}

    @cached_property
    def _plugins(self) -> list[Entity]:
        return [*self._changed("plugins"), *self._changed("filter_chains")]

    @cached_property
    def global_plugins(self) -> list[Entity]:
        return [plugin for plugin in self._plugins if scope_of(plugin) == "global"]

    @cached_property
    def _services(self) -> set[str]:
        """The services that get another backend."""
        before, after = self.before, self.after
        old, new = before.config.of("services"), after.config.of("services")
        found = {
            key
            for key in {service.key for service in self._changed("services")}
            if key not in old
            or key not in new
            or any(old[key].fields.get(name) != new[key].fields.get(name) for name in _BACKEND)
        }
        names = before.targets.keys() | after.targets.keys()
        if hosts := {n for n in names if before.targets.get(n) != after.targets.get(n)}:
            found |= {
                key for key, service in new.items() if str(service.fields.get("host")) in hosts
            }
        return found

    @cached_property
    def _switched(self) -> frozenset[str]:
        """The services that are enabled or disabled by the change."""
        return self.before.disabled_services ^ self.after.disabled_services

    @property
    def none(self) -> bool:
        parts = ("_rebuilt", "_routes", "_plugins", "_services", "_switched", "consumers")
        return not any(getattr(self, part) for part in parts)

    @cached_property
    def moved(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that only the table before has, and those that only the table after has."""
        old, new = self.before.router.entries, self.after.router.entries
        keys = (
            old.keys() | new.keys() if self._rebuilt else self._routes | (old.keys() ^ new.keys())
        )
        gone, added = [], []
        for key in sorted(keys):
            olds, news = ({e.signature: e for e in side.get(key, ())} for side in (old, new))
            gone += [e for signature, e in olds.items() if self._rebuilt or signature not in news]
            added += [e for signature, e in news.items() if self._rebuilt or signature not in olds]
        return gone, added

    @cached_property
    def affected_routes(self) -> list[str]:
        """Routes of both tables whose requests may now meet other plugins or another backend."""
        routes, services = set(self._routes), set(self._services)
        everywhere = self._rebuilt
        for plugin in self._plugins:
            if route_key := reference(plugin, "route"):
                routes.add(route_key)
            elif service_key := reference(plugin, "service"):
                services.add(service_key)
            elif not reference(plugin, "consumer"):
                everywhere = True
        old = self.before.config.of("routes")
        return [
            key
            for key, route in self.after.config.of("routes").items()
            if key in old
            and (everywhere or key in routes or reference(route, "service") in services)
        ]

    @cached_property
    def stream_routes(self) -> list[str]:
        """The names of the TCP, TLS and UDP routes that the change touches."""
        routes, services = set(self._routes), self._services | self._switched
        everywhere = False
        for plugin in self._plugins:
            stated = texts(plugin.fields.get("protocols"))
            if route_key := reference(plugin, "route"):
                routes.add(route_key)
            elif service_key := reference(plugin, "service"):
                services |= {service_key}
            elif name_of(plugin) == "ip-restriction" or not HTTP_PROTOCOLS.issuperset(stated):
                everywhere = True
        found = {
            name_or_id(route)
            for table in (self.before, self.after)
            for key, route in table.config.of("routes").items()
            if "protocols" in route.fields
            and (everywhere or key in routes or reference(route, "service") in services)
            and HTTP_PROTOCOLS.isdisjoint(protocols_of(route, table.kong))
        }
        return sorted(found)

    @cached_property
    def consumers(self) -> frozenset[str]:
        """The consumers whose credentials, groups or own plugins differ."""
        before, after = self.before.consumers, self.after.consumers
        found = {consumer.key for consumer in self._changed("consumers")}
        for entity_type in _PERSONAL:
            rows = self._plugins if entity_type == "plugins" else self._changed(entity_type)
            found |= {before.key_of(row) for row in rows if row.fields.get("consumer")}
        old, new = before.consumer_groups, after.consumer_groups
        return frozenset(found | {k for k in old.keys() | new.keys() if old.get(k) != new.get(k)})

    @cached_property
    def personal_plugins(self) -> frozenset[str]:
        """Consumers that have a changed plugin for all routes."""
        return frozenset(
            str(plugin.fields["consumer"])
            for plugin in self._plugins
            if reference(plugin, "consumer")
            and not (reference(plugin, "route") or reference(plugin, "service"))
        )
