"""Proves with the impact that holding entities back does no harm, and holds more until it does not.

It does no harm if each request of a held route goes where it went, and if no request is let in
that both the last valid config and the source refuse.
"""

import re
from collections.abc import Iterable, Iterator

from engine.compat.isolate import CannotIsolate, Isolation
from engine.config.dependencies import Ref, parents_of, ref_of
from engine.routing.answer import Answer
from engine.routing.effects import Effect, Impact, kind_of
from engine.routing.impact import compare
from engine.routing.kong import Kong
from engine.routing.names import name_or_id
from engine.routing.table import RouteTable

_ROUNDS = 20
_ABOUT_ALL_ROUTES = re.compile(r"\(global\)|stopped at its limit|more things")


def prove(isolation: Isolation, kongs: Iterable[Kong]) -> None:
    """Raises `CannotIsolate` if that cannot be shown."""
    kongs = list(kongs)
    for _ in range(_ROUNDS):
        more = {ref: why for kong in kongs for ref, why in _Proof(isolation, kong).more_to_hold()}
        if not more:
            return
        isolation.hold(more)
    raise CannotIsolate("too many changes touch the requests of held routes")


def _harm(effect: Effect) -> str:
    before, after = effect.routes
    if effect.kind == "exposed":
        return f"requests of route {before} would lose their guard"
    if before is None:
        return f"route {after} would take requests that are meant for a held route"
    return f"requests of route {before} would go elsewhere"


def _moves_or_opens(effect: Effect) -> bool:
    return effect.kind in ("exposed", "rerouted") or effect.before.route != effect.after.route


class _Proof:
    def __init__(self, isolation: Isolation, kong: Kong) -> None:
        self._isolation = isolation
        self._last = RouteTable(isolation.last.config, kong)
        self._source = RouteTable(isolation.source.config, kong)
        self._result = RouteTable(isolation.config, kong)

    def more_to_hold(self) -> list[tuple[Ref, str]]:
        change = compare(self._last, self._result)
        more = []
        for effect in self._harmful(change):
            found = list(self._causes(effect))
            if not found:
                raise CannotIsolate(_harm(effect))
            more += [(ref, _harm(effect)) for ref in found]
        if not more:
            self._require_no_gap(change)
        return more

    def _harmful(self, change: Impact) -> Iterator[Effect]:
        """Of the changes from the last valid config."""
        effects = list(filter(_moves_or_opens, change.effects))
        if not effects:
            return
        # An impact has one example for each pair of routes, so those of both impacts are tried.
        lacking = compare(self._source, self._result).effects
        lacking = tuple(e for e in lacking if e.kind == "exposed" or self._is_held(e.before))
        opened = {effect.after.route for effect in lacking}
        for effect in effects:
            meant = self._source.explain(effect.request)
            # The source may guard a held route in a part that cannot be read.
            may_be_guarded = (
                meant.guard or effect.after.route in opened or self._is_held(effect.after)
            )
            exposes = effect.kind == "exposed" and may_be_guarded
            if exposes or self._is_held(effect.before) or self._is_held(meant):
                yield effect
        for effect in lacking:
            before = self._last.explain(effect.request)
            if kind := kind_of(before, effect.after):
                yield from filter(
                    _moves_or_opens, [Effect(kind, effect.request, before, effect.after)]
                )

    def _is_held(self, answer: Answer) -> bool:
        route = answer.entity("routes")
        return bool(route and ref_of(route) in self._isolation.reasons)

    def _causes(self, effect: Effect) -> Iterator[Ref]:
        """The changed entities that the request meets: routes if there are any, and else others."""
        isolation, before, after = self._isolation, effect.before, effect.after
        met = [ref_of(e) for answer in (before, after) for e in (*answer.entities, *answer.plugins)]
        # A consumer's credentials and groups, and an upstream's targets.
        for ref in [ref for ref in met if ref[0] in ("consumers", "upstreams")]:
            met += [*isolation.source.children(ref), *isolation.last.children(ref)]
        for route in filter(None, (before.entity("routes"), after.entity("routes"))):
            met += parents_of(route)  # A disabled service hides its routes.
        changed = [ref for ref in met if ref not in isolation.reasons and isolation.differs(ref)]
        routes = [ref for ref in changed if ref[0] == "routes" and before.route != after.route]
        return iter(routes or changed)

    def _require_no_gap(self, change: Impact) -> None:
        """A gap that concerns no held route is the source's own, and blocks nothing."""
        isolation = self._isolation
        routes = (isolation.last.get(ref) for ref in isolation.reasons if ref[0] == "routes")
        held = {name_or_id(route) for route in routes if route}
        for gap in change.gaps if held else ():
            if _ABOUT_ALL_ROUTES.search(gap) or held.intersection(re.findall(r"[\w.~-]+", gap)):
                raise CannotIsolate(f"it cannot be shown to be safe. {gap}")
