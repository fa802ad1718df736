"""Which plugins a route's requests meet, in which order, and from which scope."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import groupby

from engine.config.model import Config, Entity
from engine.config.values import texts
from engine.routing.kong import Kong
from engine.routing.names import reference
from engine.routing.plugins import SCOPES, behaviours, catalog, name_of
from engine.routing.plugins.consumers import Consumers
from engine.routing.plugins.passage import Passage
from engine.routing.routers.entries import HTTP_PROTOCOLS

# Of two instances of a plugin, the one whose scope comes first here runs. g is a consumer group.
_PRECEDENCE = [
    tuple(letter in letters for letter in "rscg")
    for letters in ("rsc", "rsg", "rc", "sc", "rg", "sg", "rs", "c", "g", "r", "s", "")
]
_RANKS = {scope: rank for rank, scope in enumerate(_PRECEDENCE)}
_Place = tuple[object, object]


class Plugins:
    def __init__(self, config: Config, kong: Kong, consumers: Consumers) -> None:
        self._priorities = catalog.priorities(kong)
        self._consumers = consumers
        # By route and service, and then by consumer.
        self._placed: dict[_Place, dict[object, list[Entity]]] = {}
        self._personal: dict[_Place, dict[str, list[Entity]]] = {}
        self._by_consumer: dict[str, list[Entity]] = {}
        for plugin in config.of("plugins").values():
            fields = plugin.fields
            if fields.get("enabled") is False:
                continue
            if "protocols" in fields and HTTP_PROTOCOLS.isdisjoint(texts(fields["protocols"])):
                continue
            at = reference(plugin, "route"), reference(plugin, "service")
            place = self._placed.setdefault(at, {})
            place.setdefault(reference(plugin, "consumer"), []).append(plugin)
            if consumer := reference(plugin, "consumer"):
                self._by_consumer.setdefault(consumer, []).append(plugin)
                by_name = self._personal.setdefault(at, {})
                by_name.setdefault(name_of(plugin), []).append(plugin)

    def _places(self, route: Entity | None) -> list[_Place]:
        key, service = (route.key, reference(route, "service")) if route else (None, None)
        places = dict.fromkeys([(key, service), (key, None), (None, service), (None, None)])
        return [place for place in places if place in self._placed]

    def around(self, route: Entity | None, consumer: str | None = None) -> list[Entity]:
        """The plugins that apply to a route: those of one consumer, or by default those of none."""
        return [p for place in self._places(route) for p in self._placed[place].get(consumer, ())]

    def of_consumer(self, consumer: str) -> Sequence[Entity]:
        return self._by_consumer.get(consumer, ())

    def personal_places(self, route: Entity) -> tuple[_Place, ...]:
        """Equal for routes on which each consumer has the same plugins of its own."""
        return tuple(place for place in self._places(route) if place in self._personal)

    def personal(self, route: Entity, name: str) -> list[Entity]:
        """The instances of a plugin that are set for some consumer here."""
        return [p for at in self.personal_places(route) for p in self._personal[at].get(name, ())]

    def run(self, route: Entity | None, passage: Passage, *, answered: bool = False) -> None:
        """`answered` says that Kong has answered before the access phase."""
        shared = self.around(route)
        names = {name_of(plugin) for plugin in shared}
        for place in self._places(route):
            names.update(self._personal.get(place, ()))
        for name in self._in_order(names, shared, passage):
            own = self.around(route, passage.consumer) if passage.consumer else ()
            plugin = self._winner([p for p in (*own, *shared) if name_of(p) == name], passage)
            if plugin is None:
                continue
            if not (answered or passage.status):
                passage.plugins.append(plugin)
                behaviours.run(plugin, passage)
                continue
            behaviours.after_an_answer(plugin, passage)
            if name in catalog.AFTER_AN_ANSWER:
                passage.plugins.append(plugin)

    def _winner(self, instances: list[Entity], passage: Passage) -> Entity | None:
        if len(instances) == 1 and not instances[0].fields.get("consumer_group"):
            return instances[0]
        ranked = []
        for plugin in instances:
            group = str(plugin.fields.get("consumer_group") or "")
            if not group or group in self._consumers.consumer_groups.get(
                passage.consumer or "", ()
            ):
                scope = tuple(bool(plugin.fields.get(name)) for name in SCOPES)
                ranked.append((_RANKS.get(scope, 0), group, plugin))
        return min(ranked, key=lambda item: item[:2])[2] if ranked else None

    def _in_order(self, names: set[str], shared: list[Entity], passage: Passage) -> list[str]:
        def priority(name: str) -> int:
            return self._priorities.get(name, catalog.UNKNOWN_PRIORITY)

        ordered = sorted(names, key=lambda name: (priority(name), name), reverse=True)
        for _, group in groupby(ordered, key=priority):
            if len(guards := [name for name in group if name in catalog.GUARDS]) > 1:
                passage.doubts.append(f"{' and '.join(guards)} may run in either order")
        moved = [plugin for plugin in shared if plugin.fields.get("ordering")]
        for plugin in moved:
            why = f"{name_of(plugin)} has dynamic ordering, so plugins may run in another order"
            passage.cannot_judge(plugin, why)
        return _reordered(ordered, moved) if moved else ordered


def _reordered(names: list[str], moved: list[Entity]) -> list[str]:
    """The nearest order to `names` that keeps Enterprise's `before` and `after`."""
    earlier: dict[str, set[str]] = {name: set() for name in names}
    for plugin in moved:
        ordering = plugin.fields["ordering"]
        for side in ("before", "after"):
            phases = ordering.get(side) if isinstance(ordering, dict) else None
            for other in texts(phases.get("access")) if isinstance(phases, dict) else ():
                first, then = (name_of(plugin), other)[:: 1 if side == "before" else -1]
                if other in earlier:
                    earlier[then].add(first)
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError:
        return names
    done: dict[str, None] = {}

    def place(name: str) -> None:
        for other in sorted(earlier[name] - done.keys(), key=names.index):
            place(other)
        done[name] = None

    for name in names:
        place(name)
    return list(done)
