"""The requests between two readings of a gateway's counters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from engine.kong.metrics import Counters, Series

K = TypeVar("K")
_WORKER_LAG = 1.0
"""Each worker adds its counts to the shared ones once in this many seconds."""


@dataclass(frozen=True)
class Window:
    seconds: float = 0.0
    """Added up over its gateways."""
    responses: Mapping[Series, int] = field(default_factory=dict)
    buckets: Mapping[tuple[str, float], int] = field(default_factory=dict)
    milliseconds: Mapping[str, int] = field(default_factory=dict)
    uncounted: int = 0
    """nginx's total, less the routes' requests and kongtui's own. It may be below zero."""
    margin: int = 0
    """How far off `uncounted` may be, because workers report late."""
    complete: bool = True
    """Every route was counted, so `uncounted` estimates the requests that matched no route."""
    lossy: bool = False
    """Kong dropped counters, as it does when its memory for them is full."""

    @cached_property
    def statuses(self) -> Mapping[str, Counter[int]]:
        """Route -> status -> requests."""
        found: dict[str, Counter[int]] = {}
        for series, count in self.responses.items():
            if series.route not in found:
                found[series.route] = Counter()
            found[series.route][series.status] += count
        return found

    @cached_property
    def requests(self) -> Counter[str]:
        return Counter({route: counts.total() for route, counts in self.statuses.items()})

    @cached_property
    def counted(self) -> int:
        return sum(self.responses.values())

    @cached_property
    def errors(self) -> int:
        return sum(count for series, count in self.responses.items() if series.status >= 500)

    @property
    def total(self) -> int:
        return self.counted + max(self.uncounted, 0)


def between(old: Counters, new: Counters, seconds: float, own: int, *, complete: bool) -> Window:
    """`own` is the number of requests that kongtui made to the Admin API meanwhile."""
    responses = _growth(old.responses, new.responses)
    counted, finished = sum(responses.values()), new.finished - old.finished - own
    lossy = any(new.responses.get(series, 0) < count for series, count in old.responses.items())
    late = max(counted, finished) / seconds * _WORKER_LAG if new.workers > 1 and seconds else 0
    return Window(
        seconds,
        responses,
        _growth(old.buckets, new.buckets),
        _growth(old.milliseconds, new.milliseconds),
        finished - counted,
        round(late),
        complete and not lossy,
        lossy,
    )


def _growth(old: Mapping[K, int], new: Mapping[K, int]) -> dict[K, int]:
    """When Kong's shared memory is full it drops a counter, which then starts again."""
    return {
        key: value - before if value > before else value
        for key, value in new.items()
        if value != (before := old.get(key, 0)) and value
    }


def across(windows: Sequence[Window]) -> Window:
    """Several gateways' windows as one."""
    if len(windows) == 1:
        return windows[0]
    return Window(
        sum(window.seconds for window in windows),
        _added(window.responses for window in windows),
        _added(window.buckets for window in windows),
        _added(window.milliseconds for window in windows),
        sum(window.uncounted for window in windows),
        sum(window.margin for window in windows),
        all(window.complete for window in windows),
        any(window.lossy for window in windows),
    )


def _added(parts: Iterable[Mapping[K, int]]) -> Counter[K]:
    total: Counter[K] = Counter()
    for part in parts:
        total.update(part)
    return total
