"""Who may send a request: one consumer and one address of each kind that plugins tell apart."""

import base64
import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from engine.config.mask import is_reference
from engine.config.model import Entity
from engine.config.values import texts
from engine.routing.effects import behaviour
from engine.routing.names import reference
from engine.routing.plugins import catalog, name_of, settings_of
from engine.routing.plugins.authentication import KeyPlace, key_places
from engine.routing.plugins.behaviours import Network, networks
from engine.routing.plugins.consumers import login_of
from engine.routing.request import Request
from engine.routing.search import solver
from engine.routing.search.changes import Changes

ANYONE = "any-user"
"""For plugins that keep their users outside Kong."""


@dataclass(frozen=True)
class Client:
    consumer: str
    credentials: tuple[Entity, ...]
    alike: tuple[str, ...]
    """The consumers that it stands for."""

    def requests(self, request: Request, plugins: Sequence[Entity]) -> Iterator[Request]:
        """The request with its credentials. Also with its key in each place that is given up."""
        yield self._sending(request, plugins)
        readers = [places for places in map(key_places, plugins) if places]
        for place in readers[0][1:] if readers else ():
            if any(place not in places for places in readers):
                yield self._sending(request, plugins, place)

    def _sending(
        self, request: Request, plugins: Sequence[Entity], place: KeyPlace | None = None
    ) -> Request:
        """By default, each credential is where the first plugin to read it looks first."""
        proofs, secrets = [], set()
        for credential in self.credentials:
            reader = next(
                p for p in plugins if catalog.CREDENTIALS.get(name_of(p)) == credential.type
            )
            login, password = login_of(credential), str(credential.fields.get("password"))
            if places := key_places(reader):
                secrets.add(login)
                name, in_query = place or places[0]
                if in_query:
                    request = request.with_argument(name, login)
                else:
                    request = request.with_headers((name, login))
            elif name_of(reader) == "basic-auth" and not (
                credential.hashed or is_reference(password)
            ):
                header = "Basic " + base64.b64encode(f"{login}:{password}".encode()).decode()
                secrets.add(header)
                request = request.with_headers(("Authorization", header))
            else:
                proofs.append(credential)
        return replace(
            request, consumer=self.consumer, credentials=tuple(proofs), secrets=frozenset(secrets)
        )


class Clients:
    """The consumers of the config before the change. A new consumer or key is let in on purpose."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._sides = changes.before, changes.after
        self._consumers: dict[object, list[Client]] = {}
        self._addresses: dict[object, list[str | None]] = {}

    def consumers(
        self, routes: Sequence[Entity | None], plugins: Sequence[Entity], *, changed: bool = False
    ) -> list[Client]:
        """`routes` is one for each table. With `changed`, only consumers that have changed."""
        names = {name_of(plugin) for plugin in plugins}
        if names.isdisjoint(catalog.AUTHENTICATION):
            return []
        types = frozenset(catalog.CREDENTIALS[n] for n in names if n in catalog.CREDENTIALS)
        external = not names.isdisjoint(catalog.EXTERNAL_AUTHENTICATION)
        pairs = list(zip(self._sides, routes, strict=True))
        personal = [side.plugins.personal_places(route) if route else () for side, route in pairs]
        acls = [p for p in plugins if name_of(p) == "acl"]
        acls += [p for side, route in pairs if route for p in side.plugins.personal(route, "acl")]
        groups = frozenset(
            group for p in acls for n in ("allow", "deny") for group in texts(settings_of(p).get(n))
        )
        key = types, external, groups, changed, *personal
        if key not in self._consumers:
            classes: dict[object, list[Client]] = {}
            for client in self._distinct(types, external, changed):
                classes.setdefault(self._here(client, groups, routes), []).append(client)
            found = [
                replace(each[0], alike=tuple(dict.fromkeys(n for c in each for n in c.alike)))
                for each in classes.values()
            ]
            self._consumers[key] = found + [Client(ANYONE, (), ())] * (external and not changed)
        return self._consumers[key]

    def _distinct(self, types: frozenset[str], external: bool, changed: bool) -> list[Client]:
        """One client for each set of consumers that every route treats alike."""
        key = types, external, changed
        if key not in self._consumers:
            everyone = self._sides[0].config.of("consumers").keys()
            classes: dict[object, list[tuple[str, tuple[Entity, ...]]]] = {}
            for name in sorted(self._changes.consumers & everyone) if changed else everyone:
                for held in self._holdings(name, types, external):
                    alike = self._proofs(name, held), self._anywhere(name)
                    classes.setdefault(alike, []).append((name, held))
            self._consumers[key] = [
                Client(*each[0], tuple(dict(each))) for each in classes.values()
            ]
        return self._consumers[key]

    def _holdings(
        self, consumer: str, types: frozenset[str], external: bool
    ) -> Iterator[tuple[Entity, ...]]:
        """Each credential alone, and together with one of every other type."""
        owned = self._sides[0].consumers.credentials.get(consumer, ())
        usable = [credential for credential in owned if credential.type in types]
        firsts = {credential.type: credential for credential in reversed(usable)}
        for credential in usable:
            if len(firsts) > 1:
                yield tuple((firsts | {credential.type: credential}).values())
            yield (credential,)
        if external and not usable:
            yield ()

    def _proofs(self, consumer: str, held: tuple[Entity, ...]) -> object:
        """The types of its credentials, and whom each proves it to be after the change."""
        after, facts = self._sides[1].consumers, list[object](c.type for c in held)
        for own in map(after.accepting, held) if consumer in self._changes.consumers else ():
            facts.append(own and (after.key_of(own) == consumer or after.key_of(own)))
        return tuple(facts)

    def _anywhere(self, consumer: str) -> object:
        facts: list[object] = []
        for side in self._sides if consumer in self._changes.consumers else self._sides[:1]:
            for groups in (side.consumers.acl_groups, side.consumers.consumer_groups):
                facts.append(frozenset(groups.get(consumer, ())))
            facts += map(_effect_of, side.plugins.of_consumer(consumer))
        return tuple(facts)

    def _here(
        self, client: Client, groups: frozenset[str], routes: Sequence[Entity | None]
    ) -> object:
        """Equal for consumers whose requests have the same fate on these routes."""
        name = client.consumer
        facts = [self._proofs(name, client.credentials)]
        for side, route in zip(self._sides, routes, strict=True):
            own = side.consumers.acl_groups.get(name, ())
            facts += bool(own), groups.intersection(own)
            facts.append(frozenset(side.consumers.consumer_groups.get(name, ())))
            if route and side.plugins.of_consumer(name):
                facts += map(_effect_of, side.plugins.around(route, name))
        return tuple(facts)

    def addresses(self, plugins: Iterable[Entity]) -> list[str | None]:
        """Client addresses that the restrictions treat differently. The most allowed is first."""
        distinct = {behaviour(p): p for p in plugins if name_of(p) == "ip-restriction"}
        key = frozenset(distinct)
        if not key:
            return [None]
        if key not in self._addresses:
            rules = [(_Ranges(p, "allow"), _Ranges(p, "deny")) for p in distinct.values()]
            found: dict[tuple[bool, ...], str | None] = {}
            for address in solver.addresses(n for rule in rules for r in rule for n in r.networks):
                verdicts = tuple(
                    not deny.has(address) and (not allow.networks or allow.has(address))
                    for allow, deny in rules
                )
                found.setdefault(verdicts, str(address))
            self._addresses[key] = [found[v] for v in sorted(found, key=sum, reverse=True)]
        return self._addresses[key]


def _effect_of(plugin: Entity) -> object:
    """Two consumers' own rate limits are alike, whatever their numbers."""
    what = name_of(plugin) if name_of(plugin) in catalog.PASSING else behaviour(plugin)
    return what, reference(plugin, "route"), reference(plugin, "service")


class _Ranges:
    """A set of networks. A lookup takes one step for each prefix length, and not each network."""

    def __init__(self, plugin: Entity, field: str) -> None:
        self.networks: list[Network] = networks(plugin, field)
        self._starts: dict[tuple[int, int], set[int]] = {}
        for network in self.networks:
            free = network.max_prefixlen - network.prefixlen
            self._starts.setdefault((network.version, free), set()).add(int(network[0]) >> free)

    def has(self, address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
        return any(
            version == address.version and int(address) >> free in starts
            for (version, free), starts in self._starts.items()
        )
