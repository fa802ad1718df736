"""The impact of a change, as plain values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, get_args

from engine.config.model import Entity, canonical_json
from engine.config.secrets import Masker
from engine.routing.answer import Answer
from engine.routing.plugins import name_of, scope_of
from engine.routing.request import Hide, Request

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
    reopens: bool = False
    """It ends a maintenance, and the request reached the backend before that too."""

    @property
    def routes(self) -> tuple[str | None, str | None]:
        return self.before.route, self.after.route

    def to_json(self, hide: Hide = str) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "gateways": list(self.gateways),
            "request": self.request.to_json(hide),
            "before": self.before.to_json(self.gateways, self.hiding(hide)),
            "after": self.after.to_json(self.gateways, self.hiding(hide)),
            "consumers": list(map(hide, self.consumers)),
        }

    def hiding(self, hide: Hide) -> Hide:
        """Also hides the example's own credentials."""
        return lambda text: hide(self.request.hide(text))


@dataclass(frozen=True)
class Impact:
    effects: tuple[Effect, ...] = ()
    """The worst first."""
    gaps: tuple[str, ...] = ()
    """Why there may be more effects than these."""
    only_added: bool = False
    """What the gaps hide can only be of the kind `added`, as there were no routes before."""
    rates: Mapping[str, float] = field(default_factory=dict, compare=False)
    """Requests a second by route, where that is known."""
    hide: Hide = field(default=str, compare=False, repr=False)
    """Masks the configs' secrets. Effects hold real values, so that they can be sent."""

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def worst(self) -> Kind | None:
        return self.effects[0].kind if self.effects else None

    def of(self, *kinds: str) -> tuple[Effect, ...]:
        return tuple(effect for effect in self.effects if effect.kind in kinds)

    def risks(self, *kinds: str) -> "Impact":
        """With only the effects of these kinds that need an operator's consent."""
        return replace(self, effects=tuple(e for e in self.of(*kinds) if not e.reopens))

    def may_hide(self, *kinds: str) -> bool:
        """Whether effects of these kinds may be missing."""
        return bool(self.gaps and kinds) and (not self.only_added or "added" in kinds)

    def on(self, gateways: Sequence[str]) -> "Impact":
        effects = tuple(replace(effect, gateways=tuple(gateways)) for effect in self.effects)
        return replace(self, effects=effects)

    def masked(self, *maskers: Masker) -> "Impact":
        def hide(text: str) -> str:
            for masker in maskers:
                text = masker.text(text)
            return text

        if not all(masker.show for masker in maskers):
            return replace(self, hide=hide)
        effects = tuple(replace(effect, request=effect.request.shown()) for effect in self.effects)
        return replace(self, effects=effects)

    def to_json(self) -> dict[str, Any]:
        hide = lru_cache(maxsize=4096)(self.hide)
        return {
            "impact": [effect.to_json(hide) for effect in self.effects],
            "impact_complete": self.complete,
            "impact_gaps": list(map(hide, self.gaps)),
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
    only_added = True
    for impact in impacts:
        only_added &= impact.complete or impact.only_added
        gaps |= dict.fromkeys(impact.gaps)
        for effect in impact.effects:
            key = effect.kind, effect.request, effect.before.fate, effect.after.fate
            if first := alike.get(key):
                effect = replace(first, gateways=tuple(sorted((*first.gateways, *effect.gateways))))
            alike[key] = effect
    return Impact(worst_first(alike.values()), tuple(gaps), only_added and bool(gaps))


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
    names = ("name", "config", "condition", "ordering", "filters", "protocols")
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
