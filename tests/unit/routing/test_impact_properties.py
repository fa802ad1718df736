"""The search for effects, held against many random requests."""

import os
import random

import pytest

from engine.routing.effects import SEVERE, kind_of
from engine.routing.impact import compare
from engine.routing.table import RouteTable
from tests.support import route_tables as tables

SEEDS = int(os.environ.get("KONGTUI_TEST_EDITS", "6"))


@pytest.mark.parametrize("router", tables.ROUTERS)
def test_every_change_that_random_requests_find_has_an_effect(router):
    profile, changed, complete = tables.profile_of(router), 0, 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        old = tables.table(rng, router, 9000, routes=rng.choice((4, 8, 14)))
        sides = old, tables.edited(rng, old, router)
        before, after = (RouteTable(tables.config_of(d, profile), profile) for d in sides)
        impact = compare(before, after, seconds=60)
        complete += impact.complete
        listed = {(effect.routes, effect.kind) for effect in impact.effects}
        for effect in impact.effects:
            answers = before.explain(effect.request), after.explain(effect.request)
            assert kind_of(*answers) == effect.kind, (seed, effect)
        for _ in range(300):
            request = tables.request(rng, odd=False)
            old, new = (t.answer(request, t.router.match(request)) for t in (before, after))
            if old.certain and new.certain and (kind := kind_of(old, new)):
                changed += 1
                kinds = {k for routes, k in listed if routes == (old.route, new.route)}
                assert kind in kinds if kind in SEVERE else kinds, (seed, kind, request, old, new)
    assert changed > SEEDS
    assert complete >= 0.6 * SEEDS
