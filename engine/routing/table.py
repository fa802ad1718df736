"""One config on one build of Kong, ready to say what it does with any request."""

from dataclasses import replace
from functools import cached_property

from engine.config.model import Config, Entity
from engine.routing import protocols, uri
from engine.routing.answer import Answer
from engine.routing.kong import Kong, Profile
from engine.routing.names import name_or_id, reference
from engine.routing.near_misses import near_misses
from engine.routing.plugins import behaviours, name_of, settings_of
from engine.routing.plugins.chain import Plugins
from engine.routing.plugins.consumers import Consumers
from engine.routing.plugins.passage import Passage
from engine.routing.request import DEFAULT_PORTS, Request
from engine.routing.routers.entries import HTTP_PROTOCOLS, Entry, entries_of
from engine.routing.routers.router import Hit, Match, Router
from engine.routing.routers.traditional import TraditionalRouter

OTHER_WORKSPACES = "a route of another workspace may take the request"


class RouteTable:
    """Its parts are built when first used. Keep it to explain more than one request."""

    def __init__(self, config: Config, gateway: Profile | Kong) -> None:
        self.config = config
        self.kong = gateway if isinstance(gateway, Kong) else Kong.of(gateway)
        self.consumers = Consumers(config)
        self._lent: dict[str, list[Entry]] = {}

    def explain(self, request: Request) -> Answer:
        refusal = protocols.by_nginx(request)
        if refusal.status:
            self.plugins.run(None, passage := self.passage(request), answered=True)
            plugins = tuple(passage.plugins)
            return Answer(status=refusal.status, reason=refusal.reason, plugins=plugins)
        match = self.router.match(request)
        misses = near_misses(self.router, self._idle, request, match)
        answer = self.answer(request, match).doubting(refusal.doubt)
        return replace(answer, near_misses=tuple(misses))

    def passage(self, request: Request) -> Passage:
        return Passage(request, self.consumers, self.kong, query=request.query)

    @cached_property
    def plugins(self) -> Plugins:
        return Plugins(self.config, self.kong, self.consumers)

    @cached_property
    def disabled_services(self) -> frozenset[str]:
        services = self.config.of("services").values()
        return frozenset(s.key for s in services if s.fields.get("enabled") is False)

    def _entries(self, *, idle: bool) -> dict[str, list[Entry]]:
        return {
            key: self._lent.get(key) or entries_of(route, self.kong)
            for key, route in self.config.of("routes").items()
            if (reference(route, "service") in self.disabled_services) == idle
        }

    @cached_property
    def router(self) -> Router:
        kind = TraditionalRouter if self.kong.traditional else Router
        return kind(self._entries(idle=False), self.kong)

    @cached_property
    def _idle(self) -> Router:
        """The routes of disabled services, which Kong leaves out. They can be near misses."""
        return Router(self._entries(idle=True) if self.disabled_services else {}, self.kong)

    def borrow(self, other: "RouteTable") -> None:
        """Reuses the entries of the routes that are equal in another table, to save time."""
        routes, theirs = self.config.of("routes"), other.config.of("routes")
        if other.kong == self.kong:
            self._lent = {
                key: list(entries)
                for key, entries in other.router.entries.items()
                if key in routes and routes[key].fields == theirs[key].fields
            }

    @cached_property
    def targets(self) -> dict[str, tuple[str, ...]]:
        """The targets that have a weight, by upstream."""
        found: dict[str, list[str]] = {key: [] for key in self.config.of("upstreams")}
        for target in self.config.of("targets").values():
            upstream = str(target.fields.get("upstream"))
            if target.fields.get("weight") != 0 and upstream in found:
                found[upstream].append(str(target.fields.get("target")))
        return {key: tuple(sorted(targets)) for key, targets in found.items()}

    def answer(self, request: Request, match: Match) -> Answer:
        """The answer to a request that the router has matched. It has no near misses."""
        passage = self.passage(request)
        passage.doubts += filter(None, [match.why])
        for plugin in self.early_plugins:
            passage.cannot_judge(plugin, f"{name_of(plugin)} may answer, or change the request")
        route = self.config.of("routes")[match.winner.entry.route.key] if match.winner else None
        stated = reference(route, "service") if route else None
        service = self.config.of("services").get(str(stated))
        if route and match.winner:
            passage.path = self._upstream_path(route, service, request, match.winner)
            passage.status, passage.reason, doubt = protocols.by_route(route, request, self.kong)
        else:
            passage.status, passage.reason = 404, "no route matches"
            doubt = OTHER_WORKSPACES if self.kong.workspaces else ""
        passage.doubts += filter(None, [doubt])
        if passage.status:
            self.plugins.run(None, passage, answered=True)
        else:
            self.plugins.run(route, passage)
        url, upstream = None, None
        if route and passage.status is None and passage.backend is None:
            url, upstream = self._backend(route, service, passage)
        consumer = self.consumers.find(passage.consumer) if passage.consumer else None
        rivals = dict.fromkeys(name_or_id(hit.entry.route) for hit in match.rivals)
        return Answer(
            route=name_or_id(route) if route else None,
            service=name_or_id(service) if service else stated,
            status=passage.status,
            upstream_url=url,
            consumer=name_or_id(consumer) if consumer else passage.consumer,
            plugins=tuple(passage.plugins),
            why="; ".join(dict.fromkeys(passage.doubts)),
            rivals=tuple(name for name in rivals if not route or name != name_or_id(route)),
            matched=match.entry.written if match.entry else "",
            reason=passage.reason,
            answered_by=passage.answered_by,
            targets=self.targets[upstream.key] if upstream else (),
            entities=tuple(filter(None, (route, consumer, service, upstream))),
            unjudged=tuple(passage.unjudged),
            rewriters=tuple(filter(None, (*passage.rewriters, passage.backend))),
        )

    @cached_property
    def early_plugins(self) -> list[Entity]:
        """Global plugins that may work in the rewrite phase, which comes before the router."""
        return [
            plugin
            for plugin in self.plugins.around(None)
            if settings_of(plugin).get("rewrite") or not behaviours.is_known(name_of(plugin))
        ]

    def _upstream_path(
        self, route: Entity, service: Entity | None, request: Request, hit: Hit
    ) -> str:
        base = uri.octets(str(service.fields.get("path") or "/")) if service else "/"
        strips = route.fields.get("strip_path") is not False
        rest = request.path[1 if hit.stripped is None else hit.stripped :] if strips else None
        v1 = self.kong.traditional and route.fields.get("path_handling") == "v1"
        return uri.escape(uri.upstream_path(base, request.path, rest, v1=v1))

    def _backend(
        self, route: Entity, service: Entity | None, passage: Passage
    ) -> tuple[str | None, Entity | None]:
        if service is None and reference(route, "service"):
            passage.doubts.append("its service is not in this config")
            return None, None
        protocol = str(service.fields.get("protocol") or "http") if service else ""
        if service is None or protocol not in HTTP_PROTOCOLS:
            passage.status, passage.reason = 503, "the route has no service"
            return None, None
        chains = self._filter_chains
        for chain in chains.get(route.key, []) + chains.get(service.key, []):
            passage.cannot_judge(chain, "a Wasm filter may answer, or change the request")
        host, port = str(service.fields.get("host")), service.fields.get("port") or 80
        upstream = self.config.of("upstreams").get(host)
        if upstream and not self.targets[host]:
            passage.status, passage.reason = 503, f"upstream {host} has no target with a weight"
            return None, upstream
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        address = host if port == DEFAULT_PORTS.get(protocol) else f"{host}:{port}"
        query = "" if passage.query is None else f"?{passage.query}"
        return f"{protocol}://{address}{passage.path}{query}", upstream

    @cached_property
    def _filter_chains(self) -> dict[object, list[Entity]]:
        found: dict[object, list[Entity]] = {}
        for chain in self.config.of("filter_chains").values():
            if chain.fields.get("enabled") is not False:
                place = reference(chain, "route") or reference(chain, "service")
                found.setdefault(place, []).append(chain)
        return found
