"""The impact of a change, as plain values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from engine.config.model import Entity, canonical_json
from engine.routing.answer import Answer
from engine.routing.plugins import name_of, scope_of
from engine.routing.request import Request

Kind = Literal["exposed", "unrouted", "locked-out", "rerouted", "rewritten", "added"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""The worst first."""
SEVERE = KINDS[:3]


@dataclass(frozen=True)
class Effect:
    """One way in which requests change their fate, with an example."""

    kind: Kind
    request: Request
    before: Answer
    after: Answer
    gateways: tuple[str, ...] = ()
    consumers: tuple[str, ...] = ()
    """If the example is sent by a consumer: all of those that it stands for."""

    @property
    def routes(self) -> tuple[str | None, str | None]:
        return self.before.route, self.after.route

    def to_json(self) -> dict[str, Any]:
        before, after = (a.to_json(self.gateways) for a in (self.before, self.after))
        for answer in (before, after):
            if url := answer["upstream_url"]:
                answer["upstream_url"] = self.request.hide(url)
        return {
            "kind": self.kind,
            "gateways": list(self.gateways),
            "request": self.request.to_json(),
            "before": before,
            "after": after,
            "consumers": list(self.consumers),
        }


@dataclass(frozen=True)
class Impact:
    effects: tuple[Effect, ...] = ()
    """The worst first."""
    gaps: tuple[str, ...] = ()
    """Why there may be more effects than these."""

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def worst(self) -> Kind | None:
        return self.effects[0].kind if self.effects else None

    def of(self, *kinds: str) -> tuple[Effect, ...]:
        return tuple(effect for effect in self.effects if effect.kind in kinds)

    def on(self, gateways: Sequence[str]) -> "Impact":
        effects = tuple(replace(effect, gateways=tuple(gateways)) for effect in self.effects)
        return Impact(effects, self.gaps)

    def to_json(self) -> dict[str, Any]:
        return {
            "impact": [effect.to_json() for effect in self.effects],
            "impact_complete": self.complete,
            "impact_gaps": list(self.gaps),
        }


def worst_first(effects: Iterable[Effect]) -> tuple[Effect, ...]:
    def order(effect: Effect) -> tuple[object, ...]:
        names = (route or "" for route in effect.routes)
        return KINDS.index(effect.kind), bool(effect.consumers), *names

    return tuple(sorted(effects, key=order))


def merged(impacts: Iterable[Impact]) -> Impact:
    """Gateways on which an example has the same two answers share an effect."""
    alike: dict[object, Effect] = {}
    gaps: dict[str, None] = {}
    for impact in impacts:
        gaps |= dict.fromkeys(impact.gaps)
        for effect in impact.effects:
            key = effect.kind, effect.request, effect.before.fate, effect.after.fate
            if first := alike.get(key):
                effect = replace(first, gateways=(*first.gateways, *effect.gateways))
            alike[key] = effect
    return Impact(worst_first(alike.values()), tuple(gaps))


def kind_of(before: Answer, after: Answer) -> Kind | None:
    """None if the request keeps its fate."""
    if before.route is None:
        return "added" if after.route else None
    if after.route is None:
        return "unrouted"
    if before.guard and after.proxied:
        return "exposed"
    is_preflight = after.answered_by and name_of(after.answered_by) == "cors"
    if before.proxied and not after.proxied and not is_preflight:
        return "locked-out"
    if before.route != after.route or (after.proxied and _has_another_backend(before, after)):
        return "rerouted"
    seen = [
        (a.status, a.upstream_url, a.consumer, *map(behaviour, a.rewriters))
        for a in (before, after)
    ]
    return "rewritten" if seen[0] != seen[1] or _has_other_plugins(before, after) else None


def behaviour(plugin: Entity) -> str:
    """Equal for two instances that do the same, wherever they are set."""
    names = ("name", "config", "condition", "ordering", "filters")
    return canonical_json([plugin.fields.get(name) for name in names])


def origin_of(answer: Answer) -> str:
    """The backend's URL, without its path."""
    return "/".join((answer.upstream_url or "").split("/")[:3])


def _has_another_backend(before: Answer, after: Answer) -> bool:
    if not before.proxied:
        return before.status == 503
    moved = bool(before.targets or after.targets) and set(before.targets).isdisjoint(after.targets)
    return moved or before.service != after.service or origin_of(before) != origin_of(after)


def _has_other_plugins(before: Answer, after: Answer) -> bool:
    """New settings for the same instance do not count: the diff shows those."""
    return len(before.plugins) != len(after.plugins) or any(
        name_of(old) != name_of(new)
        or (scope_of(old) != scope_of(new) and behaviour(old) != behaviour(new))
        for old, new in zip(before.plugins, after.plugins, strict=True)
    )
