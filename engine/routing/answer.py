"""What Kong does with one request."""

from dataclasses import dataclass, field, replace
from typing import Any

from engine.config.model import Entity
from engine.routing.names import name_or_id
from engine.routing.plugins import catalog, name_of, scope_of
from engine.routing.request import Hide


@dataclass(frozen=True)
class NearMiss:
    entity: Entity
    reason: str

    @property
    def route(self) -> str:
        return name_or_id(self.entity)


@dataclass(frozen=True)
class Answer:
    route: str | None = None
    service: str | None = None
    status: int | None = None
    """What Kong answers by itself. None if the request reaches a backend."""
    upstream_url: str | None = None
    consumer: str | None = None
    plugins: tuple[Entity, ...] = ()
    why: str = ""
    """Why it is not certain. Empty if it is."""
    rivals: tuple[str, ...] = ()
    near_misses: tuple[NearMiss, ...] = ()
    matched: str = ""
    """The path or the expression of the route that matched."""
    reason: str = ""
    """Why Kong answers by itself."""
    answered_by: Entity | None = None
    """The plugin that gives `status`, if one does."""
    targets: tuple[str, ...] = ()
    """The upstream's targets that have a weight, if the service's host is an upstream."""
    entities: tuple[Entity, ...] = field(default=(), repr=False)
    """The route, consumer, service and upstream that it meets."""
    unjudged: tuple[Entity, ...] = field(default=(), repr=False)
    """Plugins that may answer the request, or let it through, for reasons that are not known."""
    rewriters: tuple[Entity, ...] = field(default=(), repr=False)
    """Plugins that change the backend's URL in a way that is not known."""

    @property
    def certain(self) -> bool:
        return not self.why

    def doubting(self, *reasons: str) -> "Answer":
        """The same answer, with more reasons why it is not certain."""
        why = "; ".join(dict.fromkeys(filter(None, (*self.why.split("; "), *reasons))))
        return self if why == self.why else replace(self, why=why)

    @property
    def proxied(self) -> bool:
        return self.status is None

    @property
    def guard(self) -> str | None:
        """The guard that refuses the request, if one does."""
        name = name_of(self.answered_by) if self.answered_by else None
        return name if name in catalog.GUARDS else None

    @property
    def authentication(self) -> tuple[str, ...]:
        return tuple(n for n in map(name_of, self.plugins) if n in catalog.AUTHENTICATION)

    def entity(self, entity_type: str) -> Entity | None:
        return next((entity for entity in self.entities if entity.type == entity_type), None)

    @property
    def fate(self) -> tuple[object, ...]:
        """What happens to the request. Gateways agree if their fates are equal."""
        plugins = tuple((name_of(plugin), scope_of(plugin)) for plugin in self.plugins)
        return self.route, self.service, self.status, self.upstream_url, self.consumer, plugins

    @property
    def outcome(self) -> str:
        """In a word or two: `orders`, `401 key-auth`, `404`."""
        if self.proxied:
            return str(self.route)
        by = name_of(self.answered_by) if self.answered_by else self.route
        return f"{self.status} {by}" if by else str(self.status)

    def to_json(self, gateways: tuple[str, ...] = (), hide: Hide = str) -> dict[str, Any]:
        def text(value: str | None) -> str | None:
            return hide(value) if value else None

        misses = [{"route": hide(m.route), "reason": hide(m.reason)} for m in self.near_misses]
        return {
            "gateways": list(gateways),
            "route": text(self.route),
            "service": text(self.service),
            "status": self.status,
            "upstream_url": text(self.upstream_url),
            "consumer": text(self.consumer),
            "plugins": [{"name": name_of(p), "scope": scope_of(p)} for p in self.plugins],
            "certain": self.certain,
            "why": text(self.why),
            "rivals": list(map(hide, self.rivals)),
            "near_misses": misses,
            "reason": text(self.reason),
            "targets": list(map(hide, self.targets)),
        }
