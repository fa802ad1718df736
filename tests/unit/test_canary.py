"""The traffic gate's statistics. `benchmarks/gate.py` runs the same rollouts many more times."""

from fractions import Fraction
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import gate
from engine.kong.metrics import Counters, Series
from engine.sync.decide.bake import OVERTIME, Bake
from engine.sync.decide.canary import Evidence, Foreseen
from engine.sync.decide.significance import Share, fisher, slower
from engine.sync.decide.traffic import routes_of
from engine.sync.decide.window import Window, across, between

small = st.integers(0, 60)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(small, small, small, small)
def test_the_tests_agree_with_exact_arithmetic(a, b, c, d):
    high, low = Share(a, a + b), Share(c, c + d)
    if low.of and high.value > low.value:
        ways = sum(comb(a + b, x) * comb(c + d, a + c - x) for x in range(a, a + c + 1))
        assert fisher(high, low) == pytest.approx(ways / comb(a + b + c + d, a + c), rel=1e-6)
    if a / (b + 1) < c / (d + 1):
        part = Fraction(b + 1, b + d + 2)
        tail = sum(comb(a + c, x) * part**x * (1 - part) ** (a + c - x) for x in range(a + 1))
        assert slower(a, b + 1, c, d + 1) == pytest.approx(float(tail), rel=1e-6)


def second(uncounted=0, margin=0, complete=True, **routes):
    counts = {Series(r, "s", code, False): n for r, by in routes.items() for code, n in by.items()}
    return Window(1, counts, uncounted=uncounted, margin=margin, complete=complete)


def bake(updated, peers=None, past=None, foreseen=None, proven=None, **more):
    """Ten seconds. `updated` is one second that repeats, or a list whose last one does."""
    seconds = updated if isinstance(updated, list) else [updated]
    stage = Bake("canary", 10, foreseen or Foreseen())
    for look in range(1, 12 + int(OVERTIME)):
        evidence = Evidence(
            updated=across((seconds + seconds[-1:] * look)[:look]),
            peers=across([peers] * look if peers else []),
            proven=across([proven] * look if proven else []),
            past=across([past or peers] * 3),
            **more,
        )
        if (result := stage.look(evidence, look, end=look >= 10)).verdict:
            return result
    raise AssertionError("the bake did not end")


WELL = second(a={200: 30}, b={200: 30})


@pytest.mark.parametrize(("status", "signal"), [(502, "5xx"), (401, "401/403"), (403, "401/403")])
@pytest.mark.parametrize("baseline", ["peers", "past"])
def test_a_route_that_gets_worse_fails(status, signal, baseline):
    result = bake(second(a={200: 30}, b={200: 20, status: 10}), **{baseline: WELL})
    assert result.verdict == "failed"
    assert [(r.route, r.signal, r.baseline) for r in result.routes] == [("b", signal, baseline)]
    assert "route b answered 33%" in result.message


HALF = second(a={200: 30}, b={200: 15, 503: 15})
GONE = second(30, a={200: 30})


@pytest.mark.parametrize(
    ("updated", "more"),
    [
        pytest.param(HALF, {"peers": HALF, "past": WELL}, id="a backend fails everywhere"),
        pytest.param(HALF, {"peers": WELL, "past": HALF}, id="the gateway failed before"),
        pytest.param(HALF, {"past": WELL, "just_before": across([HALF] * 3)}, id="just before"),
        pytest.param(
            HALF,
            {"past": WELL, "proven": HALF, "proven_routes": frozenset("b")},
            id="earlier stages fail alike now",
        ),
        pytest.param([second(a={502: 30}), WELL], {"peers": WELL}, id="one bad second"),
        pytest.param([*[WELL] * 9, second(a={502: 30}), WELL], {"peers": WELL}, id="the last one"),
        pytest.param(
            second(a={200: 98_800, 500: 1200}),
            {"peers": second(a={200: 99_000, 500: 1000})},
            id="significant but small",
        ),
        pytest.param(second(a={200: 30}, b={404: 30}), {"peers": WELL}, id="a backend's 404"),
        pytest.param(second(200, a={200: 30}, b={200: 30}), {"peers": WELL}, id="admin requests"),
        pytest.param(second(a={200: 30}), {"peers": WELL}, id="clients stopped"),
        pytest.param(second(30, 40, a={200: 30}), {"peers": WELL}, id="workers report late"),
        pytest.param(second(30, complete=False, a={200: 30}), {"peers": WELL}, id="not counted"),
        pytest.param(
            second(a={200: 30, 401: 3}), {"peers": WELL, "probes": {401: 45}}, id="our own probes"
        ),
        pytest.param(
            HALF,
            {"peers": WELL, "foreseen": Foreseen(accepted=frozenset({("b", 503)}))},
            id="accepted maintenance",
        ),
        pytest.param(
            GONE,
            {"peers": WELL, "foreseen": Foreseen(accepted=frozenset({("b", 404)}))},
            id="accepted removal",
        ),
        pytest.param(
            second(a={200: 30}, c={200: 15, 503: 15}),
            {"peers": HALF, "foreseen": Foreseen(origins={"c": frozenset("b")})},
            id="a renamed route keeps its errors",
        ),
    ],
)
def test_what_is_not_the_fault_of_the_change(updated, more):
    assert bake(updated, **more).verdict == "passed"


@pytest.mark.parametrize(
    ("updated", "foreseen", "route", "signal"),
    [
        (GONE, Foreseen(), "b", "no route"),
        (second(60), Foreseen(accepted=frozenset({("a", 404)})), "b", "no route"),
        (second(complete=False, a={200: 30}), Foreseen(unrouted=frozenset("b")), "b", "no route"),
        (second(a={200: 30}, c={502: 30}), Foreseen(origins={"c": frozenset("b")}), "c", "5xx"),
        (second(a={200: 30}, c={502: 30}), Foreseen(added=frozenset("c")), "c", "5xx"),
        (second(b={502: 30}), Foreseen(accepted=frozenset({("b", 503)})), "b", "5xx"),
    ],
)
def test_what_is(updated, foreseen, route, signal):
    result = bake(updated, peers=WELL, foreseen=foreseen)
    assert [(found.route, found.signal) for found in result.routes] == [(route, signal)]


def test_a_route_that_fails_only_at_the_end_is_watched_for_longer():
    assert bake([*[WELL] * 9, second(a={502: 30})], peers=WELL).verdict == "failed"


def test_too_little_traffic_is_never_a_pass():
    quiet = second(a={200: 1})
    assert bake(quiet, peers=quiet).verdict == "inconclusive"
    assert bake(WELL, peers=second()).verdict == "inconclusive"
    assert bake(WELL, peers=WELL, probes={200: 600}).verdict == "inconclusive"
    result = bake(WELL, peers=WELL, foreseen=Foreseen(changed=frozenset("z")))
    assert (result.verdict, "route z" in result.message) == ("inconclusive", True)


def test_thousands_of_good_routes_do_not_hide_a_bad_one():
    others = {f"r{number}": {200: 2} for number in range(2000)}
    result = bake(second(a={200: 3, 500: 2}, **others), peers=second(a={200: 10}, **others))
    assert result.verdict == "failed"


def test_seeded_rollouts():
    assert gate.false_alarms(gate.Fleet(uneven=True), 10) == 0
    assert len(gate.caught_after(gate.Fleet(route=gate.QUIET, errors=0.3), 40)) >= 38
    assert gate.caught_after(gate.Fleet(route=gate.BUSY, errors=1), 10) == [2] * 10


def test_rates_come_from_the_growth_of_counters():
    ok, dropped = Series("a", "s", 200, False), Series("a", "s", 503, True)
    old = Counters(0, 1000, 4, {ok: 100, dropped: 50}, {("a", 50): 150}, {"a": 900})
    buckets = {("a", 25): 10, ("a", 50): 189, ("a", float("inf")): 40}
    new = Counters(0, 1052, 4, {ok: 136, dropped: 4}, buckets, {"a": 2100})
    window = between(old, new, 2, own=2, complete=True)
    assert (window.uncounted, window.margin) == (10, 25)
    assert (window.lossy, window.complete) == (True, False)
    (route,) = routes_of([window, window])
    assert (route.rate, route.statuses, route.by_kong) == (40, {200: 36, 503: 4}, {503: 4})
    assert (route.mean_ms, route.p95_ms) == (30, 50)
