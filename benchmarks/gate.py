"""How often the traffic gate is right. Seeded, on virtual time, with the gate's own test."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import exp
from random import Random

from benchmarks.common import Figure, Setup
from engine.kong.metrics import Series
from engine.sync.decide.bake import Bake
from engine.sync.decide.canary import Evidence, Foreseen, judged
from engine.sync.decide.window import Window, across

ROUTES = 50
BAKE = 15
PAST = 3
"""Seconds that the gate watches before the first write. It watches a lone gateway for a bake."""
BUSY, QUIET = "route-0", "route-9"


@dataclass(frozen=True)
class Fleet:
    gateways: int = 3
    uneven: bool = False
    """Gateways differ in load and in errors, and a backend's errors come in bursts."""
    route: str = ""
    """The route that the change breaks."""
    errors: float = 0.0
    unrouted: bool = False
    scale: float = 1.0


class Traffic:
    """Route n gets 50 / (n + 1) requests a second on each gateway: 1% 5xx and 1% 401."""

    def __init__(self, fleet: Fleet, seed: int) -> None:
        self._fleet, self._chance = fleet, Random(seed)
        spread = 0.3 if fleet.uneven else 0.0
        self._load, self._errors = (
            [self._chance.uniform(1 - spread, 1 + spread) for _ in range(fleet.gateways)]
            for _ in range(2)
        )

    def second(self, updated: int) -> list[Window]:
        """One second on each gateway. The first `updated` of them have the change."""
        fleet, chance = self._fleet, self._chance
        burst = f"route-{chance.randrange(ROUTES)}" if fleet.uneven else ""
        windows = []
        for gateway in range(fleet.gateways):
            counts: Counter[Series] = Counter()
            lost = 0
            for number in range(ROUTES):
                route = f"route-{number}"
                rate = 50 / (number + 1) * self._load[gateway] * fleet.scale
                errors = 0.2 if route == burst else 0.01 * self._errors[gateway]
                if route == fleet.route and gateway < updated:
                    if fleet.unrouted:
                        lost = self._poisson(rate)
                        continue
                    errors = fleet.errors
                fine = max(1 - errors - 0.01, 0)
                for status, share in ((200, fine), (502, errors), (401, 1 - errors - fine)):
                    if requests := self._poisson(rate * share):
                        counts[Series(route, "", status, False)] = requests
            windows.append(Window(1, counts, uncounted=lost + self._poisson(2)))
        return windows

    def _poisson(self, mean: float) -> int:
        limit, product, count = exp(-mean), self._chance.random(), 0
        while product > limit:
            product, count = product * self._chance.random(), count + 1
        return count


def rollout(fleet: Fleet, seed: int, stages: int | None = None) -> tuple[int, int] | None:
    """The stage and the second in which the gate fails it. Each stage is one gateway."""
    traffic, proven_routes = Traffic(fleet, seed), frozenset[str]()
    seconds = [traffic.second(0) for _ in range(PAST if fleet.gateways > 1 else BAKE)]
    for stage in range(stages or fleet.gateways):
        evidence = Evidence(
            updated=Window(),
            past=across([second[stage] for second in seconds[-30:]]),
            just_before=across([second[stage] for second in seconds[-PAST:]]),
            proven_routes=proven_routes,
        )
        bake = Bake("", BAKE, Foreseen())
        for look in itertools.count(1):
            seconds.append(now := traffic.second(stage + 1))
            evidence = replace(
                evidence,
                updated=across([evidence.updated, now[stage]]),
                peers=across([evidence.peers, *now[stage + 1 :]]),
                proven=across([evidence.proven, *now[:stage]]),
            )
            verdict = bake.look(evidence, look, end=look >= BAKE).verdict
            if verdict == "failed":
                return stage, look
            if verdict:
                break
        proven_routes |= {verdict.route for verdict in judged(evidence, Foreseen())}
    return None


def false_alarms(fleet: Fleet, runs: int) -> int:
    return sum(rollout(fleet, seed) is not None for seed in range(runs))


def caught_after(fleet: Fleet, runs: int) -> list[int]:
    """The seconds after which the canary failed, in the runs in which it did."""
    return sorted(found[1] for seed in range(runs) if (found := rollout(fleet, seed, stages=1)))


def gate(_: Setup) -> Iterator[Figure]:
    for work, fleet, runs in (
        ("Good changes rolled back", Fleet(), 2000),
        ("The same, with uneven gateways and bursts of errors", Fleet(uneven=True), 1000),
        ("The same, on one gateway", Fleet(gateways=1), 1000),
    ):
        wrong = false_alarms(fleet, runs)
        yield Figure(work, f"{wrong} in {runs:,}", "", "1 in 200", wrong * 200 <= runs)
    broken = Fleet(route=QUIET, errors=0.3)
    for work, fleet, target in (
        ("A route with 5 requests a second goes to 30% errors", broken, True),
        ("The same, on one gateway", replace(broken, gateways=1), False),
        (
            "The same, with those 5 requests shared by 3 gateways",
            replace(broken, scale=1 / 3),
            False,
        ),
        (
            "A route with 5 requests a second falls to no route",
            replace(broken, unrouted=True),
            False,
        ),
    ):
        after = caught_after(fleet, 1000)
        ours = (
            f"caught on the canary {len(after):,} times in 1,000, median {after[len(after) // 2]} s"
        )
        yield Figure(work, ours, "", "95 in 100" * target, len(after) >= 950 if target else None)
    after = caught_after(Fleet(route=BUSY, errors=1.0), 1000)
    ours = f"caught {len(after):,} times in 1,000, at worst after {after[-1]} s"
    yield Figure(
        "A busy route fails outright", ours, "", "5 s", len(after) == 1000 and after[-1] <= 4
    )
