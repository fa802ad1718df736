"""Which of the controller's failures still happen, and since when. Pure.

Kubernetes keeps an Event for an hour, so an Event alone does not mean that the failure goes on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from engine.cluster.controller.events import APPLY_FAILED, SUCCEEDED, TRANSLATION_FAILED, Report
from engine.cluster.controller.metrics import Trend
from engine.cluster.discovery import Writer
from engine.fleet import ControllerEvent

# client-go writes 25 Events on an object at once, and after that one every five minutes.
_BURST = 25
_THROTTLED_GAP = 300.0
_MARGIN = 10.0
_NOT_REFUSALS = ("config update failed", "failed to detect", "failed to generate")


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


def is_refusal(message: str) -> bool:
    """False for a sync that failed without an answer from Kong. The metrics do not count those."""
    return not any(words in message for words in _NOT_REFUSALS)


class Failures:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._writer = facts, facts.writer
        self._reports = _of_this_controller(facts)
        self._successes = [r for r in self._reports if r.reason == SUCCEEDED]
        self._written: Counter[str] = Counter()
        for report in self._reports:
            self._written[report.object] += report.count
        self._last_good_sync = self._find_last_good_sync()
        self.refused = self._refused_by_metrics()
        """Whether Kong refuses its config now. None if the metrics do not say."""

    def events(self) -> list[ControllerEvent]:
        """Each failure once: the live ones first, and then the newest."""
        live = self._live()
        failures = [r for r in self._reports if not r.reason.endswith(SUCCEEDED)]
        events = {
            (r.reason, r.object, r.message): ControllerEvent(
                r.last, r.reason, r.object, r.message, self._since(r), r in live
            )
            for r in sorted(failures, key=lambda r: (r in live, r.last))
        }
        return sorted(events.values(), key=lambda e: (not e.live, -e.time, e.object))

    def _live(self) -> set[Report]:
        if not self._writer.controller.running:
            return set()
        live = {r for r in self._reports if self._is_recent(r) and not self._has_ended(r)}
        causes = {r for r in live if r.reason == APPLY_FAILED and r.kind != "Pod"}
        old = {r for r in causes if r.last < self._last_good_sync}
        # If all are old, the same failure has come back, and its Event is throttled.
        return live if old == causes else live - old

    def _is_recent(self, report: Report) -> bool:
        """A failure is reported again at each sync, except with FallbackConfiguration."""
        gap = _THROTTLED_GAP if self._written[report.object] >= _BURST else 0
        limit = gap + 2 * self._writer.period + _MARGIN
        return self._writer.falls_back or self._facts.now - report.last <= limit

    def _has_ended(self, report: Report) -> bool:
        writer, counters = self._writer, [trend.latest for trend in self._facts.trends]
        if report.kind == "Pod" and writer.controller.kind != "operator":
            if all(pod.name != report.name for pod in writer.pods):
                return True
        if report.reason == TRANSLATION_FAILED:
            if counters and not any(c.untranslated_objects for c in counters):
                return True
            # The rest of the same sync succeeds, so only a later success counts.
            return writer.falls_back and any(
                r.last > report.last + _MARGIN for r in self._successes
            )
        if report.reason != APPLY_FAILED:
            return True
        if not is_refusal(report.message):
            if any(c.last_push > report.last + 1 for c in counters):
                return True
        elif self.refused is not None:
            return not self.refused
        return any(
            r.last > report.last and report.gateway in ("", r.gateway) for r in self._successes
        )

    def _since(self, report: Report) -> float:
        """A failure that comes back reuses its Event, whose first time is then too early."""
        good = self._last_good_sync
        came_back = report.reason == APPLY_FAILED and report.first < good <= report.last
        return good if came_back else report.first

    def _find_last_good_sync(self) -> float:
        """On the gateway where that is longest ago."""
        failing = {r.gateway for r in self._reports if r.reason == APPLY_FAILED and r.kind == "Pod"}
        worked = (
            max((r.last for r in self._successes if r.gateway == gateway), default=0.0)
            for gateway in failing
        )
        return max(min(worked, default=0.0), int(self._facts.last_success))

    def _refused_by_metrics(self) -> bool | None:
        failed, worked = (
            max((r.last for r in self._reports if r.reason == reason), default=0.0)
            for reason in (APPLY_FAILED, SUCCEEDED)
        )
        answers = [
            # With FallbackConfiguration it does not try again, so no counter moves.
            bool(trend.latest.refused_objects) and failed >= worked
            if trend.refused is None and self._writer.falls_back
            else trend.refused
            for trend in self._facts.trends
        ]
        if True in answers:
            return True
        return False if answers and None not in answers else None


def _of_this_controller(facts: Facts) -> list[Report]:
    """A cluster may have several controllers. Events on this one's pods give its instance ids."""
    if facts.writer.controller.kind == "operator":
        return list(facts.reports)
    workload = facts.writer.workload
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
