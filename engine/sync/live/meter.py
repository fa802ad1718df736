"""One gateway's recent readings of `/metrics`, and what they cost it."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from engine.kong.admin import LARGE_REPLY
from engine.kong.failures import GatewayError
from engine.kong.metrics import Counters, Coverage, parse_metrics
from engine.sync.decide.traffic import RECENT_CHANGE, state_of
from engine.sync.decide.window import Window, between
from engine.sync.live.poller import Gateway
from engine.sync.views import TrafficState

WATCHED_SHARE = 0.07
UNWATCHED_SHARE = 0.008
"""Of one worker's time, which scraping may use."""
KEPT_SECONDS = 30.0
SHOWN_SECONDS = 10.0
_SPACING = 2.5
"""Older readings are kept this far apart."""
_HISTORY = 300
_LARGEST_PAGE = LARGE_REPLY // 4
_SMALL_PAGE = 100_000
_SLOWEST_BYTES_A_SECOND = 2_000_000
"""Kong writes the page faster than this. Any more time went to the network or to other work."""

_TURN_ON = (
    'Run `kongtui set "prometheus (global)" config.status_code_metrics=true'
    " config.latency_metrics=true --add`."
)
HINTS: dict[Coverage | None, str] = {
    "none": f"The Prometheus plugin is not enabled. {_TURN_ON}",
    "off": f"The Prometheus plugin has status_code_metrics off. {_TURN_ON}",
    "some": f"Only some routes have the Prometheus plugin's status_code_metrics on. {_TURN_ON}",
    None: "Its /metrics counts no requests. Check the Prometheus plugin's status_code_metrics.",
}


@dataclass(frozen=True, slots=True)
class Reading:
    counters: Counters
    at: float
    """On the loop's clock."""
    own: int
    """kongtui's requests to the gateway so far."""
    run: int
    """It changes when the counters start again."""
    config_key: str | None
    complete: bool


def window_of(first: Reading | None, last: Reading | None) -> Window | None:
    if not first or not last or first.run != last.run or last.at <= first.at:
        return None
    seconds, own, complete = (
        last.at - first.at,
        last.own - first.own,
        first.complete and last.complete,
    )
    return between(first.counters, last.counters, seconds, own, complete=complete)


class Meter:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.coverage: Coverage | None = None
        """None if its plugins cannot be read."""
        self.problem = ""
        """Why the last scrape failed."""
        self.restarted = False
        """Between the last two scrapes."""
        self.readings: list[Reading] = []
        self.recent: Window | None = None
        self.state: TrafficState | None = None
        self.history: deque[tuple[float, float, float]] = deque(maxlen=_HISTORY)
        self.tried: float | None = None
        self.busy = asyncio.Lock()
        self.paid_at = 0.0
        """From when a watcher may scrape again."""
        self._cost = self._since = 0.0
        self._run = self._starts = 0
        self._before: tuple[float, Window] | None = None
        """When its config last changed, and its traffic up to then."""

    @property
    def latest(self) -> Reading | None:
        return self.readings[-1] if self.readings else None

    @property
    def counts(self) -> bool:
        """Whether a route that has no counter really had no requests."""
        if self.coverage:
            return self.coverage in ("all", "some")
        return bool(self.latest and self.latest.counters.responses)

    @property
    def why_unknown(self) -> str:
        """For when there is no figure to show."""
        gateway = self.gateway
        if not gateway.serves_traffic:
            return "A control plane serves no traffic."
        if not gateway.target.url:
            return "It has neither an Admin API nor a Status API. Set status_listen."
        if gateway.failure:
            return f"It does not answer: {gateway.failure.message}."
        if self.coverage == "none" and gateway.empty:
            return "It has no config."
        if self.coverage in ("none", "off"):
            return HINTS[self.coverage]
        if self.problem or (self.latest and not self.counts):
            return self.problem or HINTS[None]
        if self.restarted:
            return "It restarted, so its counters began again."
        return "A rate needs two readings of its counters."

    @property
    def unwatched_rest(self) -> float:
        return self._cost / UNWATCHED_SHARE

    def was_read_since(self, moment: float) -> bool:
        """And on the config that it has now."""
        latest, key = self.latest, self.gateway.last_config_key
        return bool(latest and latest.at >= moment and key in (None, latest.config_key))

    def since_change(self, seconds: float = KEPT_SECONDS) -> Window | None:
        """Its last `seconds` or a little more, but not from before its config last changed.

        After a rollback, readings from before the bad config have the same key as the newest.
        """
        runs = [list(run) for _, run in groupby(self.readings, attrgetter("config_key"))]
        return window_of(_start(runs[-1], seconds), self.latest) if runs else None

    def forget(self) -> None:
        self.readings, self.recent, self.state = [], None, None

    async def scrape(self, *, complete: bool) -> None:
        """`complete` says that every route is counted. Sets `problem` instead of raising."""
        admin, loop = self.gateway.admin, asyncio.get_running_loop()
        started, own, config_key = loop.time(), admin.answered, self.gateway.last_config_key
        try:
            reply = await admin.request("GET", "/metrics", limit=_LARGEST_PAGE)
            took = loop.time() - started
            self._charge(started, min(took, len(reply.body) / _SLOWEST_BYTES_A_SECOND))
            if reply.status not in (200, 404):
                raise reply.failure()
        except GatewayError as error:
            if error.cause == "timeout":
                self._charge(started, admin.timeout)  # Kong may have worked on it all that time.
            self.problem = f"Its /metrics cannot be read: {error.message}."
            return
        if len(reply.body) < _SMALL_PAGE:
            counters = parse_metrics(reply.body, admin.workspace)
        else:
            counters = await asyncio.to_thread(parse_metrics, reply.body, admin.workspace)
        if counters is None:
            self.problem = "It has no /metrics. Add prometheus to Kong's `plugins` setting."
            return
        self.problem = ""
        latest = self.latest
        started_again = self._starts != self.gateway.starts
        self.restarted = bool(latest and (started_again or _restarted(latest.counters, counters)))
        if self.restarted or not latest:
            self._run, self._starts = self._run + 1, self.gateway.starts
            self.forget()
        key = config_key or (latest.config_key if latest else None)
        self._take(Reading(counters, started, own, self._run, key, complete))

    def _charge(self, started: float, cost: float) -> None:
        """A scrape that could not wait is paid for by a longer rest after it."""
        self._cost = cost
        self.paid_at = max(self.paid_at, started) + cost / WATCHED_SHARE

    def _take(self, reading: Reading) -> None:
        last, self._since = self.latest, self._since or time.time()
        if last and last.config_key != reading.config_key:
            before = self.since_change()
            self._before = (reading.at, before) if before else None
        elif self._before:
            # Errors that begin after a calm half minute are not the change's doing.
            calm = (
                last
                and last.at - self._before[0] > KEPT_SECONDS
                and not (self.state and self.state.rose)
            )
            if calm or reading.at - self._before[0] > RECENT_CHANGE:
                self._before = None
        step = window_of(last, reading)
        if step and step.seconds >= 0.5:
            rates = step.counted / step.seconds, step.errors / step.seconds
            self.history.append((time.time(), *rates))
        readings = self.readings
        if len(readings) > 1 and readings[-1].config_key == readings[-2].config_key:
            if readings[-1].at - readings[-2].at < _SPACING:
                readings.pop()
        readings.append(reading)
        while len(readings) > 2 and reading.at - readings[1].at >= KEPT_SECONDS:
            del readings[0]
        self.recent = window_of(_start(readings, SHOWN_SECONDS), reading)
        before = self._before[1] if self._before else None
        self.state = (
            state_of(self.recent, self.since_change(), before, self._since) if self.recent else None
        )


def _start(readings: list[Reading], seconds: float) -> Reading | None:
    """The newest reading that is `seconds` older than the last, or else the oldest."""
    old_enough = [r for r in readings if readings[-1].at - r.at >= seconds]
    return old_enough[-1] if old_enough else next(iter(readings), None)


def _restarted(old: Counters, new: Counters) -> bool:
    """No poll may have seen it yet. Full memory also drops counters, but only a few at a time."""
    halved = sum(new.responses.values()) < sum(old.responses.values()) / 2
    return halved or new.total < old.total
