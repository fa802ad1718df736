"""The looks of one stage's bake, and its verdict."""

from dataclasses import replace

from engine.sync.decide.canary import (
    ENOUGH,
    STAGE_ALPHA,
    Evidence,
    Foreseen,
    bad_share,
    judged,
    worse,
)
from engine.sync.decide.significance import Share, fisher
from engine.sync.views import RouteVerdict, Signal, StageTraffic
from engine.sync.words import count

OVERTIME = 5.0
"""How much longer a bake may last while a route is under suspicion."""
_CONFIRMED = 0.01
_LISTED = 20
_BASELINES = {"peers": "on the other gateways", "past": "before the change"}


class Bake:
    """A route that tests worse is only suspected. It fails if its next requests are bad too.

    Errors come in bursts, also when Kong reloads, and one bad second says little about a config.
    """

    def __init__(self, stage: str, seconds: float, foreseen: Foreseen) -> None:
        self._stage = stage
        self._seconds = seconds
        self._foreseen = foreseen
        self._looked_at = 0.0
        self._ended_at: float | None = None
        self._suspects: dict[tuple[str, Signal], RouteVerdict] = {}

    def look(self, evidence: Evidence, elapsed: float, *, end: bool = False) -> StageTraffic:
        """With `end`, the bake is over. Look again for as long as there is no verdict."""
        last_chance = self._ended_at is not None and elapsed - self._ended_at >= OVERTIME
        failed = self._confirmed(evidence, last_chance)
        if self._ended_at is None:
            # Half of the stage's alpha is spread over the bake. The last look gets the other half.
            now = min(elapsed / self._seconds, 1.0)
            alpha, self._looked_at = STAGE_ALPHA / 2 * (now - self._looked_at + end), now
            self._ended_at = elapsed if end else None
            for found in worse(evidence, self._foreseen, alpha) if alpha > 0 else ():
                if found.signal == "no route":
                    failed.append(found)
                elif found.signal:
                    self._suspects.setdefault((found.route, found.signal), found)
        if failed:
            more = f", and {count(len(failed) - 1, 'more route')} got worse" * (len(failed) > 1)
            message = _describe(failed[0]) + more
            return StageTraffic(self._stage, "failed", message, tuple(failed[:_LISTED]))
        if self._suspects:
            message = "checking: " + _describe(next(iter(self._suspects.values())))
            return StageTraffic(self._stage, None, message)
        if not end:
            return StageTraffic(
                self._stage, None, f"{count(evidence.updated.counted, 'request')} so far"
            )
        return self._not_failed(evidence)

    def _confirmed(self, evidence: Evidence, last_chance: bool) -> list[RouteVerdict]:
        failed = []
        for (route, signal), then in list(self._suspects.items()):
            now = bad_share(signal, evidence, route, self._foreseen)
            requests = max(now.of - then.requests, 0)
            hits = min(max(now.hits - round(then.share * then.requests), 0), requests)
            after, base = Share(hits, requests), then.baseline_requests
            usual = Share(round(then.baseline_share * base), base)
            still = after.value >= (then.share + usual.value) / 2
            if still and fisher(after, usual) <= _CONFIRMED:
                failed.append(replace(then, requests=now.of, share=now.value))
            elif last_chance and (still or requests < ENOUGH):
                failed.append(then)  # Nothing since then speaks against it.
            elif last_chance or (requests >= ENOUGH and not still):
                del self._suspects[route, signal]
        return failed

    def _not_failed(self, evidence: Evidence) -> StageTraffic:
        routes, changed = judged(evidence, self._foreseen), self._foreseen.changed
        unseen = sorted(changed - {verdict.route for verdict in routes})
        listed = tuple(sorted(routes, key=lambda verdict: verdict.route not in changed)[:_LISTED])
        if not routes:
            message = (
                f"too little traffic: no route had {ENOUGH} requests, and as many to compare with"
            )
            return StageTraffic(self._stage, "inconclusive", message)
        if changed and len(unseen) == len(changed):
            message = f"too little traffic on {_routes(unseen)}, which this changes"
            return StageTraffic(self._stage, "inconclusive", message, listed)
        requests = count(sum(verdict.requests for verdict in routes), "request")
        message = f"{requests} on {count(len(routes), 'route')} were no worse"
        if unseen:
            message += f"; too little traffic on {_routes(unseen)}"
        return StageTraffic(self._stage, "passed", message, listed)


def _routes(names: list[str]) -> str:
    return f"route {names[0]}" if len(names) == 1 else count(len(names), "route")


def _describe(found: RouteVerdict) -> str:
    if found.signal == "no route":
        return f"about {found.share:.0%} of the requests for route {found.route} now match no route"
    return (
        f"route {found.route} answered {found.share:.0%} of {count(found.requests, 'request')} "
        f"with {found.signal}, against {found.baseline_share:.0%} {_BASELINES[found.baseline]}"
    )
