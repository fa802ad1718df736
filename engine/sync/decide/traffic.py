"""From counts to what is shown of traffic: rates for each route, and alerts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from engine.sync.decide.canary import Evidence, Foreseen, worse
from engine.sync.decide.window import Window
from engine.sync.views import Alert, RouteTraffic, Signal, Snapshot, TrafficState
from engine.sync.words import some

RECENT_CHANGE = 900.0
"""For this many seconds at most, an alert names a change as the cause of errors."""
_ALERT_ALPHA = 1e-5
"""Far below the gate's, since alerts look again and again for as long as a console is open."""
_FAILING_SHARE = 0.1
_FAILING_ERRORS = 10
_RISES: dict[Signal | None, str] = {
    "5xx": "Errors rose after r{number}: route {route} answers with 5xx",
    "401/403": "Refusals rose after r{number}: route {route} answers with 401 or 403",
    "no route": "Since r{number}, requests for route {route} match no route",
}


def routes_of(windows: Sequence[Window]) -> tuple[RouteTraffic, ...]:
    """Each gateway has a window of its own length, so it is rates that are added up."""
    statuses: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    by_kong: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    histograms: defaultdict[str, list[tuple[float, dict[float, int]]]] = defaultdict(list)
    milliseconds: defaultdict[str, float] = defaultdict(float)
    services: dict[str, str] = {}
    untold: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    told: set[str] = set()
    for window in windows:
        for series, count in window.responses.items():
            statuses[series.route][series.status] += count / window.seconds
            services[series.route] = series.service
            if series.by_kong is None:
                untold[series.route][series.status] += count / window.seconds
                continue
            told.add(series.route)
            if series.by_kong:
                by_kong[series.route][series.status] += count / window.seconds
        buckets: defaultdict[str, dict[float, int]] = defaultdict(dict)
        for (route, bound), count in window.buckets.items():
            buckets[route][bound] = count
        for route, histogram in buckets.items():
            histograms[route].append((window.seconds, histogram))
            milliseconds[route] += window.milliseconds.get(route, 0) / window.seconds
    routes = []
    for route, rates in statuses.items():
        timed = _at_most(histograms[route], math.inf)
        routes.append(
            RouteTraffic(
                route,
                services[route] or None,
                sum(rates.values()),
                dict(sorted(rates.items())),
                dict(sorted(by_kong[route].items())) if route in told else None,
                dict(untold[route]),
                milliseconds[route] / timed if timed else None,
                _bound_of(histograms[route], 0.95 * timed) if timed else None,
            )
        )
    return tuple(sorted(routes, key=lambda found: (-found.rate, found.route)))


def _at_most(histograms: list[tuple[float, dict[float, int]]], limit: float) -> float:
    """Versions have different buckets, so each histogram gives its nearest one below."""
    return sum(
        max((count for bound, count in buckets.items() if bound <= limit), default=0) / seconds
        for seconds, buckets in histograms
    )


def _bound_of(histograms: list[tuple[float, dict[float, int]]], rate: float) -> float:
    bounds = sorted({bound for _, buckets in histograms for bound in buckets})
    return next((bound for bound in bounds if _at_most(histograms, bound) >= rate), math.inf)


def state_of(
    recent: Window, since_change: Window | None, before: Window | None, since: float
) -> TrafficState:
    """`since_change` may go further back than `recent`, which helps a quiet route."""
    longer, rose = since_change or recent, None
    if since_change and before:
        found = worse(Evidence(updated=since_change, past=before), Foreseen(), _ALERT_ALPHA)
        rose = min(found, key=lambda verdict: verdict.signal != "5xx", default=None)
    errors: defaultdict[str, int] = defaultdict(int)
    for series, count in longer.responses.items():
        if series.status >= 500:
            errors[series.route] += count
    still = {series.route for series in recent.responses if series.status >= 500}
    failing = [
        route
        for route, count in errors.items()
        if route in still and count >= max(_FAILING_ERRORS, _FAILING_SHARE * longer.requests[route])
    ]
    worst = max(failing, key=errors.__getitem__, default=None)
    seconds = recent.seconds
    return TrafficState(recent.counted / seconds, recent.errors / seconds, since, rose, worst)


def traffic_alerts(snapshot: Snapshot) -> Iterator[Alert]:
    """Their text has no figures, because `run` logs an alert whenever its text changes."""
    newest = snapshot.last_valid
    states = [(view, view.traffic) for view in snapshot.gateways if view.traffic]
    rises = [
        (view.name, state.rose)
        for view, state in states
        if state.rose and newest and view.revision == newest.number
    ]
    # After a revert or a rollback, the fleet is on an older revision, and r would go further back.
    latest = max((revision.number for revision in snapshot.revisions if revision.landed), default=0)
    is_latest = bool(newest and newest.number >= latest)
    told = None
    if newest and rises and is_latest:
        _, rise = min(rises, key=lambda pair: (pair[1].signal != "5xx", pair[1].route))
        text = _RISES[rise.signal].format(number=newest.number, route=rise.route)
        where = some(sorted(name for name, other in rises if other.signal == rise.signal))
        yield Alert("error" if rise.signal == "5xx" else "warning", f"{text} on {where}", "revert")
        told = rise.route if rise.signal == "5xx" else None
    failing = {view.name: s.failing for view, s in states if s.failing and s.failing != told}
    if failing:
        routes = Counter(sorted(failing.values()))
        what = f"Route {routes.most_common(1)[0][0]}"
        what += " and others answer" if len(routes) > 1 else " answers"
        text = f"{what} many requests with 5xx on {some(sorted(failing))}"
        # With no reading from before a push, it is not known whether that is the cause.
        if newest and newest.pushed and is_latest and snapshot.time - newest.time < RECENT_CHANGE:
            if all(state.since > newest.time for _, state in states):
                text += (
                    f". r{newest.number} was pushed in the last {RECENT_CHANGE / 60:.0f} minutes"
                )
        yield Alert("error", text, "traffic")
