"""Stages, probes, rejection and steering."""

import asyncio

import pytest

from engine.errors import KongtuiError, Refused
from engine.options import Probe
from tests.support.configs import as_bytes, port_of, posts, routes_on, shop
from tests.support.waiting import until

ORDERS = (Probe("/orders", 200),)


def stages(outcome):
    return [
        (title, sum(delivery.stage == index for delivery in outcome.deliveries))
        for index, title in enumerate(outcome.stages)
    ]


def in_order(bench, gateways):
    """As a rollout takes them."""
    return sorted(gateways, key=bench.name)


async def baking(bench, document, **options):
    engine = await bench.ready(document, bake=600, **options)
    task = asyncio.create_task(engine.apply(await engine.plan_push()))
    await until(lambda: engine.rollout() and engine.rollout().phase == "baking")
    return engine, task


async def test_a_canary_for_each_profile_goes_first_then_waves(bench):
    await bench.gateways(*["3.9"] * 6, "3.4", "3.4")
    outcome = await bench.push(shop())
    assert stages(outcome) == [("canary", 2), ("wave 1", 2), ("wave 2", 2), ("wave 3", 2)]
    outcome = await bench.push(shop("/new"), canary=False, wave=5)
    assert stages(outcome) == [("wave 1", 5), ("wave 2", 3)]
    assert stages(await bench.revert()) == [("all at once", 8)]


async def test_the_plan_says_when_no_traffic_is_tested(bench):
    await bench.gateways("3.9")
    plans = [await (await bench.ready(shop(), probes=p)).plan_push() for p in ((), ORDERS)]
    assert [any("No probe is sent" in note for note in p.notes) for p in plans] == [True, False]


async def test_a_config_that_fails_a_probe_reaches_only_the_canary(bench):
    gateways = in_order(bench, await bench.gateways("3.9", "3.9", "3.9"))
    engine = await bench.live(shop(), probes=ORDERS)
    await bench.lands(engine, 1)
    bench.edit(shop(port=9))
    await bench.alert(engine, "probe /orders=200 got 503")
    snapshot = await bench.shows(engine, "fallback", "fallback", "fallback")
    assert (snapshot.last_valid.number, posts(*gateways)) == (1, [3, 1, 1])
    assert len({gateway.hash for gateway in gateways}) == 1


async def test_a_probe_carries_its_host_and_headers_but_never_the_admin_token(bench):
    (gateway,) = await bench.gateways("3.9")
    user = {"username": "u", "keyauth_credentials": [{"key": "the-key"}]}
    document = shop(plugins=[{"name": "key-auth"}], consumers=[user])
    document["services"][0]["routes"][0]["hosts"] = ["shop.example"]
    seen, handle = [], gateway.handle

    async def spy(api, method, target, headers, *rest):
        if api == "proxy":
            seen.append(str(dict(headers)))
        return await handle(api, method, target, headers, *rest)

    gateway.handle = spy
    probes = (
        Probe("/orders", 200, "shop.example", (("apikey", "the-key"),)),
        Probe("/orders", 404),
    )
    assert (await bench.push(document, probes=probes, token="admin-token")).ok
    assert seen
    assert "admin-token" not in str(seen)


async def test_a_proxy_port_that_is_closed_stops_the_push_before_any_write(bench):
    gateway, closed = await bench.gateways("3.9", "3.9")
    port = port_of(bench.server(closed).proxy_url)
    await bench.server(closed).stop()
    with pytest.raises(KongtuiError, match="cannot be probed"):
        await bench.push(shop(), only=[gateway], probes=ORDERS, proxy_port=port)
    assert (posts(gateway), await bench.outcomes()) == ([0], {})


async def test_a_rejection_puts_every_gateway_back_where_it_was(bench):
    usual, drifted, empty, picky = in_order(bench, await bench.gateways(*["3.9"] * 4))
    await bench.push(shop())
    drifted.load(as_bytes(shop("/hotfix")))
    empty.restart()
    picky.restart()
    picky.rejecting = True
    outcome = await bench.push(shop("/new"))
    assert sorted(bench.results(outcome)) == ["rejected", *["rolled-back"] * 3]
    assert [routes_on(g) for g in (usual, drifted, empty)] == [["orders"], ["hotfix"], ["orders"]]
    assert await bench.outcomes() == {1: "valid", 2: "observed", 3: "rejected"}


async def test_with_nothing_valid_an_empty_gateway_keeps_the_rejected_config(bench):
    first, picky = in_order(bench, await bench.gateways("3.9", "3.9"))
    picky.rejecting = True
    assert not (await bench.push(shop())).ok
    assert routes_on(first) == ["orders"]
    assert (await bench.status()).last_valid is None


async def test_a_canary_that_goes_down_stops_the_rollout(bench):
    canary, other = in_order(bench, await bench.gateways("3.9", "3.9"))
    await bench.push(shop())
    canary.fail("hang", method="POST", path="/config")
    push = asyncio.create_task(bench.push(shop("/new")))
    await until(lambda: posts(canary) == [2])
    await bench.server(canary).stop()
    assert "went down" in (await push).summary
    assert posts(other) == [1]


async def test_a_config_that_hangs_the_canary_goes_no_further(bench):
    canary, other = in_order(bench, await bench.gateways("3.9", "3.9"))
    await bench.push(shop())
    canary.fail("apply-then-hang", method="POST", path="/config")
    push = asyncio.create_task(bench.push(shop("/new"), timeout=1.5))
    await until(lambda: posts(canary) == [2])
    canary.fail("hang")
    assert "went down" in (await push).summary
    assert (posts(other), await bench.outcomes()) == ([1], {1: "valid", 2: "rejected"})


async def test_a_pause_made_as_a_rollout_starts_holds(bench):
    (gateway,) = await bench.gateways("3.9")
    engine, other = await bench.ready(shop(), probes=ORDERS), await bench.open()
    plan, handle = await engine.plan_push(), gateway.handle

    async def pause_at_the_first_probe(api, *request):
        if api == "proxy":
            await other.pause(reason="wait")
        return await handle(api, *request)

    gateway.handle = pause_at_the_first_probe
    assert not (await engine.apply(plan)).ok
    assert posts(gateway) == [0]


async def test_a_one_shot_push_refills_a_gateway_that_restarts_while_it_holds_the_lock(bench):
    first, second, third = in_order(bench, await bench.gateways("3.9", "3.9", "3.9"))
    await bench.push(shop())
    engine, task = await baking(bench, shop("/new"))
    engine.steer("promote")
    await until(lambda: routes_on(second) == ["new"] and engine.rollout().phase == "baking")
    first.restart()
    third.restart()
    await until(lambda: routes_on(first) == routes_on(third) == ["orders"])
    await until(lambda: engine.steer("promote") or task.done())
    assert (await task).ok
    assert [routes_on(gateway) for gateway in (first, second, third)] == [["new"]] * 3


async def test_after_a_pause_has_put_the_canary_back_a_revert_undoes_only_that_attempt(bench):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/older"))
    await bench.push(shop())
    engine = await bench.live(shop("/bad"), bake=600)
    await until(lambda: engine.rollout() and engine.rollout().phase == "baking")
    await engine.pause()
    await until(lambda: [routes_on(gateway) for gateway in gateways] == [["orders"]] * 2)
    assert (await bench.revert()).revision == 2
    await engine.resume()
    await bench.alert(engine, "r3, which was reverted")


async def test_a_canary_that_restarts_twice_during_the_bake_fails_the_stage(bench):
    canary, other = in_order(bench, await bench.gateways("3.9", "3.9"))
    await bench.push(shop())
    engine, task = await baking(bench, shop("/new"))
    first_end = engine.rollout().bake_until
    canary.restart()
    await until(lambda: engine.rollout().bake_until > first_end)
    assert routes_on(canary) == ["new"]
    canary.restart()
    assert "it restarted twice" in (await task).summary
    assert (routes_on(canary), posts(other)) == (["orders"], [1])


async def test_hold_and_promote(bench):
    await bench.gateways("3.9", "3.9")
    engine = await bench.ready(shop(), bake=0.5)
    task = asyncio.create_task(engine.apply(await engine.plan_push()))
    await until(engine.rollout)
    engine.steer("hold")
    await until(lambda: engine.rollout().phase == "held")
    assert sorted(bench.results(engine.rollout())) == ["applied", "waiting"]
    engine.steer("promote")
    assert (await task).ok


async def test_abort_rolls_back(bench):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    engine, task = await baking(bench, shop("/new"))
    engine.steer("abort")
    assert sorted(bench.results(await task)) == ["rolled-back", "skipped"]
    assert [routes_on(gateway) for gateway in gateways] == [["orders"]] * 2


async def test_a_pause_from_elsewhere_stops_a_rollout_and_a_second_writer_is_told_who(bench):
    await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    _, task = await baking(bench, shop("/new"))
    with pytest.raises(Refused, match=r"pid \d+\) is writing"):
        await bench.push(shop("/other"))
    await (await bench.open()).pause(reason="wait")
    outcome = await task
    assert (outcome.ok, sorted(bench.results(outcome))) == (False, ["applied", "skipped"])
    assert (await bench.status()).last_valid.number == 1


async def test_a_revert_from_elsewhere_stops_a_rollout_and_undoes_only_that(bench):
    gateways = await bench.gateways("3.9", "3.9", "3.9")
    await bench.push(shop("/older"))
    await bench.push(shop())
    _, task = await baking(bench, shop("/new"))
    assert (await bench.revert()).revision == 2
    assert not (await task).ok
    assert [routes_on(gateway) for gateway in gateways] == [["orders"]] * 3
    assert await bench.outcomes() == {1: "valid", 2: "valid", 3: "reverted"}


@pytest.mark.parametrize("profile", ["3.9", "3.9-postgres"])
@pytest.mark.parametrize("kind", ["revert", "push"])
async def test_a_gateway_that_a_rollout_reached_after_the_plan_is_not_left_out(
    bench, profile, kind
):
    _, late = gateways = in_order(bench, await bench.gateways(profile, profile))
    await bench.push(shop())
    pusher, task = await baking(bench, shop("/new"))
    other = await bench.ready(shop())
    plan = await (other.plan_revert() if kind == "revert" else other.plan_push())
    assert routes_on(late) == ["orders"]

    pusher.steer("promote")
    await until(lambda: routes_on(late) == ["new"])
    pusher.steer("stop")
    assert not (await task).ok

    assert (await other.apply(plan)).ok
    assert [routes_on(gateway) for gateway in gateways] == [["orders"]] * 2


async def test_a_gateway_that_restarts_during_a_bake_is_refilled_at_once(bench):
    _, other = in_order(bench, await bench.gateways("3.9", "3.9"))
    await bench.push(shop())
    engine = await bench.live(shop("/new"), bake=600)
    await until(lambda: engine.rollout() and engine.rollout().phase == "baking")
    other.restart()
    await until(lambda: routes_on(other) == ["orders"])
    assert engine.rollout().phase == "baking"


async def test_every_write_and_pause_is_an_event(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop(), message="launch")
    engine = await bench.open()
    await engine.pause(reason="freeze")
    events = [(e.action, e.outcome, e.why, e.gateways) for e in await engine.events(2)]
    assert events == [
        ("pause", "done", "freeze", ()),
        ("push", "done", "launch", (bench.name(gateway),)),
    ]
