"""The end of a route's maintenance, which is no news if the route only gets back what it had."""

from dataclasses import replace

from engine.history.journal import Journal
from engine.history.ledger import Ledger, Revision
from engine.routing.effects import Effect, Impact
from engine.sync.decide.desired import is_bad
from engine.sync.decide.overrides import in_force
from engine.sync.plan import Plan, Transition
from engine.sync.planning.impact import impact_of


async def with_reopened(journal: Journal, plan: Plan, impact: Impact) -> Impact:
    """A push may have removed a route's authentication meanwhile. The 503 hid that until now."""
    ending: dict[Revision, set[str | None]] = {}
    for effect in impact.of("exposed"):
        if earlier := _before_maintenance(journal.ledger, effect):
            ending.setdefault(earlier, set()).add(effect.after.route)
    reopened: set[str | None] = set()
    for earlier, routes in ending.items():
        assert plan.config is not None
        config = await journal.config_of(earlier)
        since = await impact_of(
            (Transition.between(now.kong, config, plan.config, now.masker), step.name)
            for step in plan.steps
            if (now := step.transition)
        )
        if not since.may_hide("exposed"):
            reopened |= routes - {effect.after.route for effect in since.of("exposed")}
    effects = (
        replace(effect, reopens=True)
        if effect.kind == "exposed"
        and effect.after.route in reopened
        and _before_maintenance(journal.ledger, effect)
        else effect
        for effect in impact.effects
    )
    return replace(impact, effects=tuple(effects))


def _before_maintenance(ledger: Ledger, effect: Effect) -> Revision | None:
    """If the request is refused by a `request-termination` from an edit: what ran before that."""
    now, plugin = in_force(ledger), effect.before.answered_by
    if not (now and plugin and effect.before.guard == "request-termination"):
        return None
    edits = [o.time for o in now.overrides if (o.type, o.key) == ("plugins", plugin.key)]
    earlier = (
        revision
        for revision in ledger.revisions
        if edits and revision.time < min(edits)
        if (revision.landed or revision.outcome == "observed") and not is_bad(revision)
    )
    return max(earlier, key=lambda revision: revision.number, default=None)
