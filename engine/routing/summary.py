"""An impact in words: a row for each effect, and one row for many that are alike."""

from collections import Counter
from dataclasses import dataclass, replace

from engine.routing.answer import Answer
from engine.routing.effects import SEVERE, Effect, Impact, Kind, kind_of, origin_of
from engine.routing.plugins import name_of, scope_of

_MOST_APART = 3
"""More effects than this that are alike share a row."""


@dataclass(frozen=True)
class Row:
    """Its texts are masked."""

    effect: Effect
    request: str
    before: str
    after: str
    note: str
    """How many more it stands for, and how much traffic they have."""

    @property
    def kind(self) -> Kind:
        return self.effect.kind

    @property
    def label(self) -> str:
        return f"! {self.kind.upper()}" if self.kind in SEVERE else f"  {self.kind}"


def _distinct(impact: Impact) -> list[Effect]:
    """Effects that read alike are one, though their gateways may run plugins in another order."""
    if len({effect.gateways for effect in impact.effects}) < 2:
        return list(impact.effects)
    found: dict[object, Effect] = {}
    for effect in impact.effects:
        before, after = effect.before, effect.after
        words = change_of(before, after), before.certain and after.certain, effect.reopens
        key = effect.kind, effect.request, effect.routes, effect.consumers, words
        if first := found.get(key):
            effect = replace(first, gateways=tuple(sorted({*first.gateways, *effect.gateways})))
        found[key] = effect
    return list(found.values())


def rows(impact: Impact, most: int) -> tuple[list[Row], int]:
    """The first rows, and how many effects they leave out. Each kind gets at least one."""
    groups: dict[object, list[Effect]] = {}
    effects = _distinct(impact)
    for effect in effects:
        groups.setdefault((effect.kind, effect.gateways, _cause(effect)), []).append(effect)
    lines = [
        part
        for group in groups.values()
        for part in ([group] if len(group) > _MOST_APART else [[effect] for effect in group])
    ]
    firsts = {line[0].kind: at for at, line in reversed(list(enumerate(lines)))}
    chosen = sorted(list(dict.fromkeys([*firsts.values(), *range(most)]))[: max(most, len(firsts))])
    shown = [lines[at] for at in chosen if at < len(lines)]
    return [row(impact, *line) for line in shown], len(effects) - sum(map(len, shown))


def row(impact: Impact, effect: Effect, *alike: Effect) -> Row:
    notes = [f"and {len(alike):,} more like it"] if alike else []
    if len(effect.consumers) > 1:
        notes.append(f"{len(effect.consumers):,} consumers")
    if not (effect.before.certain and effect.after.certain):
        notes.append("not certain")
    if effect.reopens:
        notes.append("as before the maintenance")
    routes = {each.before.route for each in (effect, *alike)}
    if rates := [impact.rates[route] for route in routes if route and route in impact.rates]:
        rate = sum(rates)
        # Only whole routes are measured, and another route may take just a part of one.
        about = "up to" if effect.after.route not in (None, effect.before.route) else "about"
        notes.append(f"{about} {rate:,.0f} req/s" if rate >= 1 else f"{rate:.1g} req/s")
    hide = effect.hiding(impact.hide)
    before, after = map(hide, change_of(effect.before, effect.after))
    return Row(effect, hide(str(effect.request)), before, after, ", ".join(notes))


def tally(impact: Impact) -> str:
    """Such as `2 exposed, 14 rewritten`."""
    counts = Counter(effect.kind for effect in _distinct(impact))
    return ", ".join(f"{number:,} {kind}" for kind, number in counts.items())


def _cause(effect: Effect) -> object:
    """Equal for effects that read alike, but for their routes' names."""
    before, after = effect.before, effect.after
    if effect.kind == "rerouted":
        return after.route if before.route != after.route else origin_of(after)
    if effect.kind == "rewritten":
        return _plugin_changes(before, after)
    return before.guard, after.status, after.guard, effect.request.consumer, effect.reopens


def change_of(before: Answer, after: Answer) -> tuple[str, str]:
    """What differs between two answers, in a few words for each."""
    kind = kind_of(before, after)
    if kind in ("exposed", "added"):
        return before.outcome, _way_in(after)
    if kind == "unrouted":
        return str(before.route), "404"
    if before.route != after.route and kind == "rerouted":
        return _route(before), _route(after)
    if kind == "locked-out" or before.status != after.status:
        return before.outcome, after.outcome
    if kind == "rerouted":
        options = [
            (origin_of(before), origin_of(after)),
            (f"service {before.service}", f"service {after.service}"),
            (", ".join(before.targets[:3]), ", ".join(after.targets[:3])),
        ]
        return next((pair for pair in options if pair[0] != pair[1]), options[0])
    paths = [(a.upstream_url or "").removeprefix(origin_of(a)) for a in (before, after)]
    plugins = _plugin_changes(before, after)
    if paths[0] != paths[1]:
        return paths[0], ", ".join(filter(None, (paths[1], plugins)))
    if before.consumer != after.consumer and not plugins:
        return f"consumer {before.consumer}", f"consumer {after.consumer}"
    return before.outcome, plugins or "a plugin builds the backend's URL in another way"


def _route(answer: Answer) -> str:
    return str(answer.route) if answer.proxied else f"{answer.route}, {answer.status}"


def _way_in(answer: Answer) -> str:
    if not answer.proxied:
        return f"{answer.route}, {answer.outcome}" if answer.answered_by else answer.outcome
    if answer.consumer:
        return f"{answer.route}, as consumer {answer.consumer}"
    return f"{answer.route}, no authentication"


def _plugin_changes(before: Answer, after: Answer) -> str:
    old, new = ({name_of(p): scope_of(p) for p in answer.plugins} for answer in (before, after))
    changes = [f"-{name}" for name in old if name not in new]
    changes += [f"+{name}" for name in new if name not in old]
    changes += [f"{name} ({new[name]})" for name in new if old.get(name, new[name]) != new[name]]
    return ", ".join(changes) or ("plugins in another order" if list(old) != list(new) else "")
