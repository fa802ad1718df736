"""The controller's health, from its pods and its failures. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from engine.cluster.controller.events import APPLY_FAILED
from engine.cluster.controller.failures import Facts, Failures, is_refusal
from engine.cluster.discovery import Writer
from engine.fleet import ControllerEvent, ControllerHealth

_STARTUP = 60.0


def health_of(facts: Facts) -> ControllerHealth:
    failures = Failures(facts)
    events = failures.events()
    live = [event for event in events if event.live]
    health = (
        _not_running(facts)
        or _failing(facts, live, refused=bool(failures.refused))
        or _not_ready(facts)
        or _degraded(facts, live)
        or _healthy_if_known(facts)
    )
    return replace(health, events=tuple(events))


def _not_running(facts: Facts) -> ControllerHealth | None:
    writer = facts.writer
    controller, namespace = writer.controller, writer.workload.namespace
    if controller.kind == "operator":
        return None
    if not controller.running:
        why = f"paused by {controller.paused_by}" if controller.paused_by else "scaled to zero"
        return ControllerHealth("stopped", problem=f"it is {why}")
    if not writer.pods:
        if facts.now - writer.changed < _STARTUP:
            return ControllerHealth("unknown", writer.changed, "it is starting, and has no pod yet")
        hint = f"See `kubectl describe deployment -n {namespace} {writer.workload.name}`."
        return ControllerHealth("down", problem="it has no running pod", hint=hint)
    if all(pod.crash for pod in writer.pods):
        pod = writer.pods[0]
        problem = f"pod {pod.name} is in {pod.crash}"
        return ControllerHealth("down", pod.since, problem, _logs(writer, pod.name, "--previous"))
    return None


def _failing(
    facts: Facts, live: Sequence[ControllerEvent], *, refused: bool
) -> ControllerHealth | None:
    writer = facts.writer
    failed = [event for event in live if event.reason == APPLY_FAILED]
    first = min((event.since for event in failed), default=0)
    since = max(first, facts.last_success if refused else 0) or None
    if causes := [event for event in failed if not event.object.startswith("Pod ")]:
        effect = "It is left out" if writer.falls_back else "No change goes live"
        hint = f"{effect} until you fix that object."
        return ControllerHealth("failing", since, f"Kong refuses {_first_of(causes)}", hint)
    if other := next((e for e in failed if not is_refusal(e.message)), None):
        return ControllerHealth("failing", since, other.message, _logs(writer))
    if failed or refused:
        cause = "your Role hides the cause" if facts.hidden else "no Event names the object"
        problem = f"Kong refuses its config, and {cause}"
        return ControllerHealth("failing", since, problem, facts.hidden or _logs(writer))
    return None


def _not_ready(facts: Facts) -> ControllerHealth | None:
    pods = facts.writer.pods
    if not pods or any(pod.ready for pod in pods):
        return None
    pod = max(pods, key=lambda pod: pod.since or 0)
    if facts.now - (pod.since or 0) < _STARTUP:
        return ControllerHealth("unknown", pod.since, f"pod {pod.name} is starting")
    hint = _logs(facts.writer, pod.name)
    return ControllerHealth("down", pod.since, f"pod {pod.name} is not ready", hint)


def _degraded(facts: Facts, left_out: Sequence[ControllerEvent]) -> ControllerHealth | None:
    if left_out:
        since = min(event.since for event in left_out)
        problem = f"it leaves out {_first_of(left_out)}"
        return ControllerHealth("degraded", since, problem, "The rest of the config goes live.")
    if number := max((t.latest.untranslated_objects for t in facts.trends), default=0):
        cause = "your Role hides which" if facts.hidden else "no Event says which"
        problem = f"it cannot translate {number} of the Kubernetes objects, and {cause}"
        return ControllerHealth("degraded", None, problem, facts.hidden or _logs(facts.writer))
    if pod := next((pod for pod in facts.writer.pods if pod.crash), None):
        hint = _logs(facts.writer, pod.name, "--previous")
        return ControllerHealth("degraded", pod.since, f"pod {pod.name} is in {pod.crash}", hint)
    return None


def _healthy_if_known(facts: Facts) -> ControllerHealth:
    if not facts.events_visible and not any(trend.refused is False for trend in facts.trends):
        problem = "its metrics cannot be read, and your Role hides its Events"
        return ControllerHealth("unknown", None, problem, facts.hidden)
    return ControllerHealth("healthy")


def _first_of(events: Sequence[ControllerEvent]) -> str:
    first = min(events, key=lambda event: (-event.since, event.object, event.message))
    others = len({event.object for event in events}) - 1
    more = f" (and {others} more {'object' if others == 1 else 'objects'})" if others else ""
    return f"{first.object}: {' '.join(first.message.split())}{more}"


def _logs(writer: Writer, pod: str = "", flag: str = "") -> str:
    if not writer.pods:
        return "See the controller's log."
    pod = pod or writer.pods[0].name
    container = f"-c {writer.kic.container}" if writer.kic else ""
    words = ("kubectl logs -n", writer.workload.namespace, pod, container, flag)
    return f"See `{' '.join(filter(None, words))}`."
