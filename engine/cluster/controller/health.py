"""The controller's health, from its pods, its metrics and its Events. Pure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.cluster.controller.events import APPLY_FAILED, SUCCEEDED, TRANSLATION_FAILED, Report
from engine.cluster.controller.metrics import Trend
from engine.cluster.discovery import Writer
from engine.fleet import ControllerEvent, ControllerHealth

# client-go writes 25 Events on an object at once, and after that one every five minutes.
_BURST = 25
_THROTTLED_GAP = 300.0
_MARGIN = 10.0
_STARTUP = 60.0
# The controller's metrics count only refusals. These words mark its other failures.
_UNCOUNTED = ("config update failed", "failed to detect", "failed to generate")


@dataclass(frozen=True, kw_only=True)
class Facts:
    now: float
    """By the cluster's clock."""
    writer: Writer
    reports: Sequence[Report] = ()
    events_visible: bool = True
    hidden: str = ""
    """Which Events may not be read."""
    trends: Sequence[Trend] = ()
    last_success: float = 0.0
    """When this process last saw that its syncs work."""


def health_of(facts: Facts) -> ControllerHealth:
    reports = _own(facts)
    live = _live(facts, reports)
    failures = [r for r in reports if not r.reason.endswith(SUCCEEDED)]
    failures.sort(key=lambda r: (r in live, r.last))
    last_success = _last_success(facts, reports)
    events = {
        (r.reason, r.object, r.message): ControllerEvent(
            r.last, r.reason, r.object, r.message, _since(r, last_success), r in live
        )
        for r in failures
    }
    newest_first = sorted(events.values(), key=lambda e: (not e.live, -e.time, e.object))
    health = _of_pods(facts) or _of_syncs(facts, newest_first, _refused(facts, reports))
    return replace(health or _otherwise(facts), events=tuple(newest_first))


def _own(facts: Facts) -> list[Report]:
    """Without what other controllers wrote. Only an Event on a pod shows whose id is whose."""
    writer = facts.writer
    if writer.controller.kind == "operator":
        return list(facts.reports)
    workload = writer.workload
    on_pods = {
        r
        for r in facts.reports
        if (r.kind, r.namespace) == ("Pod", workload.namespace) and r.name.startswith(workload.name)
    }
    ids = {r.instance for r in on_pods} | {trend.latest.instance for trend in facts.trends}
    ids.discard("")
    return [
        r
        for r in facts.reports
        if r in on_pods or (r.kind != "Pod" and (r.instance in ids or not (ids and r.instance)))
    ]


def _refused(facts: Facts, reports: Sequence[Report]) -> bool | None:
    """What the metrics say. None if they cannot be read, or do not say yet."""
    failed, worked = (
        max((r.last for r in reports if r.reason == reason), default=0.0)
        for reason in (APPLY_FAILED, SUCCEEDED)
    )
    answers = [
        # With FallbackConfiguration it does not try again, so no counter moves.
        bool(trend.latest.refused_objects) and failed >= worked
        if trend.refused is None and facts.writer.falls_back
        else trend.refused
        for trend in facts.trends
    ]
    return True if True in answers else False if answers and None not in answers else None


def _live(facts: Facts, reports: Sequence[Report]) -> set[Report]:
    """The failures that still happen."""
    writer, refused = facts.writer, _refused(facts, reports)
    if not writer.controller.running:
        return set()
    pods = {pod.name for pod in writer.pods}
    written: Counter[str] = Counter()
    for report in reports:
        written[report.object] += report.count
    successes = [r for r in reports if r.reason == SUCCEEDED]
    last_push = max((trend.latest.last_push for trend in facts.trends), default=0.0)
    untranslated = [trend.latest.untranslated_objects for trend in facts.trends]

    def repeats(report: Report) -> bool:
        gap = _THROTTLED_GAP if written[report.object] >= _BURST else 0
        return writer.falls_back or facts.now - report.last <= gap + 2 * writer.period + _MARGIN

    def continues(report: Report) -> bool:
        if report.kind == "Pod" and writer.controller.kind != "operator":
            if report.name not in pods:
                return False
        if report.reason == TRANSLATION_FAILED:  # The rest of that same sync succeeds.
            later = any(r.last > report.last + _MARGIN for r in successes)
            return not (untranslated and not any(untranslated)) and not (
                writer.falls_back and later
            )
        if report.reason != APPLY_FAILED:
            return False
        if any(words in report.message for words in _UNCOUNTED):
            if last_push > report.last + 1:
                return False
        elif refused is not None:
            return refused
        return not any(
            r.last > report.last and report.gateway in ("", r.gateway) for r in successes
        )

    live = {report for report in reports if repeats(report) and continues(report)}
    # A failure from before the last good sync is over, unless it is the only one on record.
    well = _last_success(facts, reports)
    if any(r.reason == APPLY_FAILED and r.kind != "Pod" and r.last >= well for r in live):
        return {r for r in live if r.reason != APPLY_FAILED or r.kind == "Pod" or r.last >= well}
    return live


def _last_success(facts: Facts, reports: Sequence[Report]) -> float:
    """When a sync last worked, on the gateway where that is longest ago."""
    failing = {r.gateway for r in reports if r.reason == APPLY_FAILED and r.kind == "Pod"}
    worked: dict[str, float] = dict.fromkeys(failing, 0.0)
    for report in reports:
        if report.reason == SUCCEEDED and report.gateway in failing:
            worked[report.gateway] = max(worked[report.gateway], report.last)
    return max(min(worked.values(), default=0.0), int(facts.last_success))


def _since(report: Report, last_success: float) -> float:
    """A failure that comes back reuses its Event, whose first time is then too early."""
    recurs = report.reason == APPLY_FAILED and report.first < last_success <= report.last
    return last_success if recurs else report.first


def _of_pods(facts: Facts) -> ControllerHealth | None:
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


def _of_syncs(
    facts: Facts, events: Sequence[ControllerEvent], refused: bool | None
) -> ControllerHealth | None:
    writer = facts.writer
    failed = [event for event in events if event.live and event.reason == APPLY_FAILED]
    first = min((event.since for event in failed), default=0)
    since = max(first, facts.last_success if refused else 0) or None
    logs = _logs(writer, writer.pods[0].name) if writer.pods else "See the controller's log."
    if causes := [event for event in failed if not event.object.startswith("Pod ")]:
        effect = "It is left out" if writer.falls_back else "No change goes live"
        hint = f"{effect} until you fix that object."
        return ControllerHealth("failing", since, f"Kong refuses {_first_of(causes)}", hint)
    if other := next((e for e in failed if any(w in e.message for w in _UNCOUNTED)), None):
        return ControllerHealth("failing", since, other.message, logs)
    if failed or refused:
        cause = "your Role hides the cause" if facts.hidden else "no Event names the object"
        problem = f"Kong refuses its config, and {cause}"
        return ControllerHealth("failing", since, problem, facts.hidden or logs)
    if writer.pods and not any(pod.ready for pod in writer.pods):
        pod = max(writer.pods, key=lambda pod: pod.since or 0)
        if facts.now - (pod.since or 0) < _STARTUP:
            return ControllerHealth("unknown", pod.since, f"pod {pod.name} is starting")
        problem = f"pod {pod.name} is not ready"
        return ControllerHealth("down", pod.since, problem, _logs(writer, pod.name))
    if left_out := [event for event in events if event.live]:
        since = min(event.since for event in left_out)
        problem = f"it leaves out {_first_of(left_out)}"
        return ControllerHealth("degraded", since, problem, "The rest of the config goes live.")
    if number := max((t.latest.untranslated_objects for t in facts.trends), default=0):
        cause = "your Role hides which" if facts.hidden else "no Event says which"
        problem = f"it cannot translate {number} of the Kubernetes objects, and {cause}"
        return ControllerHealth("degraded", None, problem, facts.hidden or logs)
    return None


def _otherwise(facts: Facts) -> ControllerHealth:
    if pod := next((pod for pod in facts.writer.pods if pod.crash), None):
        hint = _logs(facts.writer, pod.name, "--previous")
        return ControllerHealth("degraded", pod.since, f"pod {pod.name} is in {pod.crash}", hint)
    if not facts.events_visible and not any(trend.refused is False for trend in facts.trends):
        problem = "its metrics cannot be read, and your Role hides its Events"
        return ControllerHealth("unknown", None, problem, facts.hidden)
    return ControllerHealth("healthy")


def _first_of(events: Sequence[ControllerEvent]) -> str:
    first = min(events, key=lambda event: (-event.since, event.object, event.message))
    others = len({event.object for event in events}) - 1
    more = f" (and {others} more {'object' if others == 1 else 'objects'})" if others else ""
    return f"{first.object}: {' '.join(first.message.split())}{more}"


def _logs(writer: Writer, pod: str, flag: str = "") -> str:
    container = f"-c {writer.kic.container}" if writer.kic else ""
    words = ("kubectl logs -n", writer.workload.namespace, pod, container, flag)
    return f"See `{' '.join(filter(None, words))}`."
