"""The probes that `--probe auto` takes from a plan's impact."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from engine.options import Probe
from engine.routing.effects import Effect, Impact
from engine.routing.request import split_port
from engine.sync.plan import Plan
from engine.sync.words import count

MOST_PROBES = 10
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def with_auto_probes(plan: Plan, schemes: Mapping[str, Collection[str]]) -> Plan:
    """`schemes` has those that each gateway's proxy listens for."""
    steps = tuple(
        replace(step, probes=_probes(plan.impact, step.name, schemes.get(step.name, ())))
        for step in plan.steps
    )
    most = max((len(step.probes) for step in steps), default=0)
    if not most:
        note = "--probe auto found nothing to ask that Kong answers without calling a backend."
        return replace(plan, notes=(*plan.notes, note)) if plan.writes else plan
    notes = (note for note in plan.notes if not note.startswith("No probe is sent"))
    note = f"Each updated gateway must pass {count(most, 'probe')} from the impact."
    return replace(plan, steps=steps, notes=(*notes, note))


def _probes(impact: Impact, gateway: str, schemes: Collection[str]) -> tuple[Probe, ...]:
    """Requests that the updated gateway must answer by itself. The worst effects come first."""
    own = (effect for effect in impact.effects if gateway in effect.gateways)
    own = (effect for effect in own if effect.request.scheme in schemes)
    return tuple(dict.fromkeys(_probe(effect) for effect in own if _proves(effect)))[:MOST_PROBES]


def _proves(effect: Effect) -> bool:
    request, after = effect.request, effect.after
    if after.proxied or not after.certain or after.status == effect.before.status:
        return False
    # A probe comes from kongtui's own address, signs nothing, and has one name for host and SNI.
    one_name = request.sni in (None, split_port(request.host)[0].lower())
    sendable = request.ip is None and not request.credentials and one_name
    # If the config has not taken effect, the request does reach a backend.
    return sendable and request.method in _SAFE_METHODS


def _probe(effect: Effect) -> Probe:
    request = effect.request
    headers = tuple(pair for pair in request.headers if pair[0].lower() != "host")
    status = effect.after.status or 0
    return Probe(request.target, status, request.host, headers, request.method, request.scheme)
