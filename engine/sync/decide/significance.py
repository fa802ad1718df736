"""Exact tests on counts. They hold for a few requests as well as for millions."""

from collections.abc import Sequence
from math import exp, lgamma, log
from typing import NamedTuple


class Share(NamedTuple):
    hits: int
    of: int

    @property
    def value(self) -> float:
        return self.hits / self.of if self.of else 0.0


def fisher(high: Share, low: Share) -> float:
    """Fisher's exact test, one-sided: the chance of so high a share, if both were alike."""
    if high.value <= low.value or not low.of:
        return 1.0
    hits = high.hits + low.hits
    term = total = _hypergeometric(high.hits, hits, high.of, low.of)
    for x in range(high.hits, min(hits, high.of)):
        term *= (hits - x) * (high.of - x) / ((x + 1) * (low.of - hits + x + 1))
        total += term
        if term <= total * 1e-9:
            break
    return min(total, 1.0)


def least_possible(high: Share, low: Share) -> float:
    """The smallest result that `fisher` could give for these totals."""
    hits = high.hits + low.hits
    return _hypergeometric(min(hits, high.of), hits, high.of, low.of)


def threshold(least: Sequence[float], alpha: float) -> float:
    """The level for each of many tests, so that together they err with a chance of `alpha`.

    This is Bonferroni's correction as Tarone refined it. A test that cannot reach the level
    cannot err, so 10,000 routes with no errors do not hide the one that has some.
    """
    ordered, tests = sorted(least), 1
    while tests < len(ordered) and ordered[tests] <= alpha / tests:
        tests += 1
    return alpha / tests


def slower(now: int, seconds: float, before: int, seconds_before: float) -> float:
    """The chance of so few requests now, if they came at the same rate as before."""
    if not seconds or not seconds_before or now / seconds >= before / seconds_before:
        return 1.0
    both, part = now + before, seconds / (seconds + seconds_before)
    term = total = exp(_log_choose(both, now) + now * log(part) + before * log(1 - part))
    for x in range(now, 0, -1):
        term *= x * (1 - part) / ((both - x + 1) * part)
        total += term
        if term <= total * 1e-9:
            break
    return min(total, 1.0)


def _hypergeometric(x: int, hits: int, first: int, second: int) -> float:
    ways = _log_choose(first, x) + _log_choose(second, hits - x)
    return exp(ways - _log_choose(first + second, hits))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
