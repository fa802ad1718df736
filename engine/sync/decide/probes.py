"""Whether a probe that failed before a push may still reject it."""

from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.model import Config
from engine.options import Probe
from engine.routing.request import Request
from engine.routing.table import RouteTable
from engine.sync.decide.foresee import added_routes, changes_of, is_global, touched_routes
from engine.sync.plan import Plan

_BACKEND_DOWN = ("502", "503", "504")
_REFUSED = ("401", "403")


def concerns(plan: Plan, table: RouteTable, probe: Probe, got: str) -> bool:
    """Whether the change may be meant to fix it. `table` is of the new config."""
    changes = changes_of(plan)
    url = f"{probe.scheme or 'http'}://{probe.host or 'localhost'}{probe.path}"
    answer = table.explain(Request(probe.method, url, probe.headers))
    if answer.route is None:
        # Any new or changed route may be the one that was meant for it, with a typo.
        return any(change.type == "routes" and change.after for change in changes)
    if got not in _BACKEND_DOWN and any(map(is_global, changes)):
        return True
    if got in _REFUSED and any(_is_about_consumers(c.type) for c in changes):
        return True
    touched = touched_routes(changes, plan.config or Config()) | added_routes(changes)
    takes_over = any(answer.route == e.after.route != e.before.route for e in plan.impact.effects)
    return takes_over or not touched.isdisjoint((answer.route, *answer.rivals))


def _is_about_consumers(entity_type: str) -> bool:
    return entity_type == "consumers" or "consumer" in kind_of(entity_type).references


def failed_before(probe: Probe, got: str, counts: bool, gateways: tuple[str, ...]) -> Finding:
    hint = (
        "The change may be meant to fix it, so it must pass after the push."
        if counts
        else "The change does not touch its route, so it cannot reject the push."
    )
    message = f"probe {probe} got {got} before the push"
    return Finding("warning", "probe-failed-before", message, hint, gateways)
