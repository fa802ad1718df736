"""Whatever goes wrong in a rollout, it ends, and history says how."""

import asyncio

import pytest

from engine.errors import StoreError
from engine.kong.probes import Prober
from engine.options import Probe
from tests.support.configs import posts, routes_on, shop
from tests.support.waiting import until


async def baking(engine, stages=1):
    pushing = asyncio.create_task(engine.apply(await engine.plan_push()))
    await until(lambda: (r := engine.rollout()) and r.phase == "baking" and len(r.stages) == stages)
    return pushing


async def test_an_unexpected_exception_rolls_back_and_ends_on_record(bench, monkeypatch):
    async def broken(*_, **__):
        raise ValueError("key-123")

    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    monkeypatch.setattr(Prober, "first_failure", broken)
    outcome = await bench.push(shop("/new"), probes=(Probe("/new", 200),))
    assert "internal error (ValueError)" in outcome.summary
    assert "key-123" not in outcome.summary
    assert [routes_on(gateway) for gateway in gateways] == [["old"]] * 2
    status = await bench.status()
    assert status.revisions[0].outcome == "rejected"
    assert "unfinished-rollout" not in [finding.rule for finding in status.findings]


async def test_a_cancelled_push_ends_on_record(bench):
    await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    pushing = await baking(await bench.ready(shop("/new"), bake=60))
    pushing.cancel()
    await asyncio.wait([pushing])
    status = await bench.status()
    assert (status.revisions[0].problem, status.wanted.number) == ("it was interrupted", 1)
    assert "unfinished-rollout" not in [finding.rule for finding in status.findings]


@pytest.mark.parametrize("restarts", [1, 2])
async def test_only_a_second_restart_counts_against_a_revision(bench, restarts):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    last = max(gateways, key=bench.name)
    handle, left = last.handle, [restarts]

    async def restart_after_the_config(api, method, target, headers, body, *rest):
        reply = await handle(api, method, target, headers, body, *rest)
        if target.startswith("/config") and b"/new" in body and left[0]:
            left[0] -= 1
            last.restart()
        return reply

    last.handle = restart_after_the_config
    outcome = await bench.push(shop("/new"))
    expected = ["new"] if restarts == 1 else ["old"]
    assert (outcome.ok, [routes_on(g) for g in gateways]) == (restarts == 1, [expected] * 2)
    assert ("restarted twice" in outcome.summary) == (restarts == 2)


async def test_a_restart_during_the_bake_is_sent_the_config_again(bench):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    engine, last = await bench.ready(shop("/new"), bake=60), max(gateways, key=bench.name)
    pushing = await baking(engine)
    engine.steer("promote")
    await until(lambda: len(engine.rollout().stages) == 2 and engine.rollout().phase == "baking")
    last.restart()
    await until(lambda: routes_on(last) == ["new"] or pushing.done())
    engine.steer("promote")
    assert (await pushing).ok
    assert [routes_on(gateway) for gateway in gateways] == [["new"]] * 2


@pytest.mark.parametrize("failures", [2, 1000])
async def test_a_result_that_cannot_be_stored_is_not_called_landed(bench, monkeypatch, failures):
    await bench.gateways("3.9")
    await bench.push(shop("/old"))
    engine = await bench.ready(shop("/new"), bake=60)
    pushing, store, left = await baking(engine), engine._journal.store, [failures]
    update = store.update

    async def full(change):
        left[0] -= 1
        if left[0] >= 0:
            raise StoreError("The disk is full.")
        return await update(change)

    monkeypatch.setattr(store, "update", full)
    engine.steer("promote")
    outcome = await pushing
    landed = (await bench.status()).wanted.number == 2
    assert (outcome.ok, "landed" in outcome.summary, landed) == (failures == 2,) * 3
    assert ("could not be recorded. The disk is full." in outcome.summary) != landed


async def test_a_gateway_whose_pages_never_end_holds_up_no_other(bench):
    good, endless = await bench.gateways("3.9", "3.9")
    live = await bench.live(shop())
    await bench.lands(live, 1)
    endless.fail("endless-pages", method="GET", path="/services", seconds=2)
    endless.load(b'{"_format_version": "3.0", "services": [{"name": "x", "host": "x.example"}]}')
    await until(lambda: any(r.path == "/services" for r in endless.requests))
    good.restart()
    await until(lambda: posts(good) == [2])
    bench.edit(shop("/new"))
    await until(lambda: routes_on(good) == ["new"])
