"""Whether a change made traffic worse: updated gateways against a baseline, route by route.

As in Kayenta, a difference must be both significant and large. Kayenta ranks the points of a time
series. Here the counts themselves are known, so the test is an exact one on those.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from engine.sync.decide.significance import Share, fisher, least_possible, slower, threshold
from engine.sync.decide.window import Window
from engine.sync.views import RouteVerdict, Signal

STAGE_ALPHA = 0.001
"""The chance that one stage fails a good change, over all its routes, signals and looks."""
ENOUGH = 20
"""Requests on each side, with which a route that fails outright cannot be missed."""
_SECOND_OPINION = 0.005
_LEAST_ODDS = 2.0
_LEAST_RISE = 0.01
_LEAST_FALL = 0.1
_IS_BAD: dict[Signal, Callable[[int], bool]] = {
    "5xx": lambda status: status >= 500,
    "401/403": lambda status: status in (401, 403),
}
_NONE: Counter[int] = Counter()


@dataclass(frozen=True, kw_only=True)
class Foreseen:
    """What the plan says about the routes. All names are as the Prometheus plugin has them."""

    changed: frozenset[str] = frozenset()
    """Routes that stay, and that the change touches."""
    added: frozenset[str] = frozenset()
    origins: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Route -> the routes that it takes requests from."""
    unrouted: frozenset[str] = frozenset()
    """Routes that lose requests to no route."""
    accepted: frozenset[tuple[str | None, int]] = frozenset()
    """A route, or None for any, and a status that Kong may now answer with. 404 is no route."""

    def accepts(self, route: str, status: int) -> bool:
        return (route, status) in self.accepted or (None, status) in self.accepted


@dataclass(frozen=True, kw_only=True)
class Evidence:
    updated: Window
    past: Window
    """The same gateways, before the change."""
    peers: Window = field(default_factory=Window)
    """Gateways without the change, at the same time as `updated`."""
    just_before: Window = field(default_factory=Window)
    """The last seconds of `past`. A backend may have begun to fail only then."""
    proven: Window = field(default_factory=Window)
    """Gateways of earlier stages, at the same time as `updated`."""
    proven_routes: frozenset[str] = frozenset()
    """The routes that passed there."""
    probes: Mapping[int, int] = field(default_factory=dict)
    """Status -> probes that went to the updated gateways. Their routes are not known."""


class _Test(NamedTuple):
    route: str
    high: Share
    low: Share
    """The hypothesis is that `high` is no higher than `low`."""
    against_peers: bool


def worse(evidence: Evidence, foreseen: Foreseen, alpha: float) -> list[RouteVerdict]:
    """The routes that got worse, those with the most requests affected first."""
    alpha /= len(_IS_BAD) + 1
    found = [v for signal in _IS_BAD for v in _more_bad(signal, evidence, foreseen, alpha)]
    found += _fallen(evidence, foreseen, alpha)
    return sorted(found, key=lambda v: (-v.requests * (v.share - v.baseline_share), v.route))


def judged(evidence: Evidence, foreseen: Foreseen) -> list[RouteVerdict]:
    """The routes with enough requests to tell, busiest first, each with its share of 5xx."""
    probes, found = sum(evidence.probes.values()), []
    for test in _bad_tests("5xx", evidence, foreseen):
        if min(test.high.of - probes, test.low.of) >= ENOUGH:
            found.append(_verdict(test, None, test.high, test.low))
    return sorted(found, key=lambda verdict: (-verdict.requests, verdict.route))


def _verdict(test: _Test, signal: Signal | None, now: Share, usual: Share) -> RouteVerdict:
    baseline: Literal["peers", "past"] = "peers" if test.against_peers else "past"
    return RouteVerdict(test.route, signal, now.of, now.value, usual.of, usual.value, baseline)


def _significant(tests: list[_Test], alpha: float) -> list[_Test]:
    suspects = [(p, test) for test in tests if (p := fisher(test.high, test.low)) <= alpha]
    if not suspects:
        return []
    level = threshold([least_possible(test.high, test.low) for test in tests], alpha)
    return [test for p, test in suspects if p <= level]


def _bad(signal: Signal, window: Window, route: str, foreseen: Foreseen, judged: str) -> Share:
    counts, is_bad = window.statuses.get(route, _NONE), _IS_BAD[signal]
    hits = sum(n for s, n in counts.items() if is_bad(s) and not foreseen.accepts(judged, s))
    return Share(hits, window.requests[route])


def _usual(signal: Signal, window: Window, route: str, foreseen: Foreseen) -> Share:
    """A route that takes over another's requests may also take over their errors."""
    names = (route, *foreseen.origins.get(route, ()))
    shares = [_bad(signal, window, name, foreseen, route) for name in names]
    usual = max(shares, key=lambda share: (share.value, share.of))
    if not usual.of and route in foreseen.added and signal == "5xx":
        return Share(window.errors, window.counted)
    return usual


def bad_share(signal: Signal, evidence: Evidence, route: str, foreseen: Foreseen) -> Share:
    """On the updated gateways. A probe that expects 401 must not count against them."""
    probes = sum(count for status, count in evidence.probes.items() if _IS_BAD[signal](status))
    share = _bad(signal, evidence.updated, route, foreseen, route)
    return Share(max(share.hits - probes, 0), share.of)


def _bad_tests(signal: Signal, evidence: Evidence, foreseen: Foreseen) -> Iterator[_Test]:
    for route in evidence.updated.statuses:
        usual, against_peers = _usual(signal, evidence.peers, route, foreseen), True
        if usual.of < ENOUGH:
            past = _usual(signal, evidence.past, route, foreseen)
            if past.of > usual.of:
                usual, against_peers = past, False
        if usual.of:
            yield _Test(route, bad_share(signal, evidence, route, foreseen), usual, against_peers)


def _more_bad(
    signal: Signal, evidence: Evidence, foreseen: Foreseen, alpha: float
) -> Iterator[RouteVerdict]:
    for test in _significant(list(_bad_tests(signal, evidence, foreseen)), alpha):
        # The gateway may have had these errors already, or the backend may now fail everywhere.
        others = [evidence.past, evidence.just_before]
        if not test.against_peers and test.route in evidence.proven_routes:
            others.append(evidence.proven)
        shares = [_usual(signal, window, test.route, foreseen) for window in others]
        if _is_large(test.high, test.low) and all(
            _is_large(test.high, share) and fisher(test.high, share) <= _SECOND_OPINION
            for share in shares
            if share.hits > 1 and share.value > test.low.value
        ):
            yield _verdict(test, signal, test.high, test.low)


def _is_large(now: Share, usual: Share) -> bool:
    """With a million requests, 1.1% against 1.0% is significant, and no reason to roll back."""
    a, b = now.value, usual.value
    return a - b >= _LEAST_RISE and a * (1 - b) >= _LEAST_ODDS * b * (1 - a)


def _fallen(evidence: Evidence, foreseen: Foreseen, alpha: float) -> list[RouteVerdict]:
    """Kong does not count requests that match no route, so look for routes that lost theirs."""
    updated, past, peers = evidence.updated, evidence.past, evidence.peers
    against_peers = peers.counted >= ENOUGH
    baseline = peers if against_peers else past
    kept = Counter(updated.requests)
    for route, origins in foreseen.origins.items():
        kept.update(dict.fromkeys(origins - {route}, updated.requests[route]))
    # A new route whose origin is not known may have taken any route's requests.
    anywhere = sum(updated.requests[route] for route in foreseen.added - foreseen.origins.keys())
    tests = [
        _Test(
            route,
            Share(usual, baseline.total),
            Share(min(kept[route] + anywhere, updated.total), updated.total),
            against_peers,
        )
        for route, usual in baseline.requests.items()
    ]
    unexplained = _more_uncounted(evidence, baseline) - sum(
        max(_lost(test), 0) for test in tests if foreseen.accepts(test.route, 404)
    )
    found = []
    for test in _significant(tests, alpha):
        route, lost, now = test.route, _lost(test), test.low.hits
        if (
            not foreseen.accepts(route, 404)
            and lost >= _LEAST_FALL * (lost + now)
            # Clients may prefer another gateway, or may simply have stopped.
            and slower(now, updated.seconds, past.requests[route], past.seconds) <= _SECOND_OPINION
            and (route in foreseen.unrouted or unexplained >= lost / 2)
        ):
            gone = Share(round(lost), round(lost) + now)
            found.append(_verdict(test, "no route", gone, Share(0, test.high.hits)))
    return found


def _lost(test: _Test) -> float:
    return test.high.value * test.low.of - test.low.hits


def _more_uncounted(evidence: Evidence, baseline: Window) -> float:
    """How many more requests than usual surely matched no route."""
    updated = evidence.updated
    if not (updated.complete and baseline.complete and baseline.total):
        return 0.0
    usual = max(baseline.uncounted, 0) / baseline.total * updated.total
    return updated.uncounted - updated.margin - evidence.probes.get(404, 0) - usual
