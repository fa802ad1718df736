"""Proxies take in routes and plugins late, and not at the same moment."""

import asyncio
import itertools
import random

import httpx
import pytest

from engine.kong.database.pace import proxy_lag
from tests.integration.kong.database.checks import assert_never_open
from tests.integration.kong.database.configs import GUARD, SEEDS, random_config, route, shop
from tests.support.waiting import until


@pytest.mark.usefixtures("_no_sockets")
@pytest.mark.parametrize("seed", SEEDS)
async def test_between_two_waits_any_routes_are_safe_with_any_plugins(kong, seed):
    chance = random.Random(f"lag {seed} {kong.release}")
    start = await kong.rows()
    for _ in range(6):
        plan = await kong.sync(random_config(chance, kong.release))
        end, moments = await kong.rows(), iter(kong.admin.moments)
        rounds = [[start]]
        for stage in plan.stages:
            if stage.waits:
                rounds.append([rounds[-1][-1]])
            rounds[-1] += [next(moments) for w in stage.writes if w.type in ("routes", "plugins")]
        for states in rounds:
            pairs = itertools.product(states, states)
            mixed = ({"routes": a["routes"], "plugins": b["plugins"]} for a, b in pairs)
            assert_never_open(mixed, start, end)
        start = end


@pytest.mark.parametrize(
    ("old", "new", "waits"),
    [
        (shop(), shop(route()), 0),
        (shop(route("a", GUARD)), shop(route("a", GUARD, paths=["/b"])), 0),
        (shop(route()), shop(route("cart", GUARD)), 0),
        (shop(route("cart", GUARD)), shop(route()), 0),
        (shop(plugins=[GUARD]), shop(route(), plugins=[GUARD]), 0),
        (shop(), shop(route("cart", GUARD)), 1),
        (shop(route("cart", GUARD)), shop(), 1),
        (shop(route("cart", GUARD)), shop(route("cart", {"name": "jwt"})), 1),
    ],
)
async def test_only_a_change_to_both_a_route_and_its_guards_waits(faulty, old, new, waits):
    await faulty.sync(old)
    plan = await faulty.plan(new)
    assert sum(stage.waits for stage in plan.stages) == waits
    await faulty.apply(plan, lag=0.1)
    if waits:
        assert faulty.admin.times[-1] - faulty.admin.times[-2] >= 0.1


async def test_credentials_fill_the_wait_unless_a_route_in_service_gets_the_guard(faulty):
    consumers = {"consumers": [{"username": "a", "keyauth_credentials": [{"key": "k"}]}]}

    async def types():
        plan = await faulty.plan({**shop(route("cart", GUARD)), **consumers})
        return [write.type.partition("_")[0] for write in plan.writes]

    assert await types() == ["services", "routes", "plugins", "consumers", "keyauth", "routes"]
    await faulty.sync(shop(route()))
    assert await types() == ["consumers", "keyauth", "plugins"]


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({}, 6),
        ({"db_update_frequency": 2, "worker_state_update_frequency": 5}, 7),
        ({"worker_consistency": "strict"}, 1),
        ({"role": "control_plane", "cluster_incremental_sync": False}, 0),
        ({"role": "control_plane", "cluster_incremental_sync": True}, 6),
        ({"role": "control_plane", "cluster_rpc_sync": True, "worker_consistency": "strict"}, 6),
    ],
)
def test_the_wait_follows_the_gateways_settings(settings, seconds):
    assert proxy_lag(settings) == seconds


async def test_no_request_gets_past_a_guard_while_its_route_comes_and_goes(kong):
    if kong.gateway:
        pytest.skip("a simulated proxy never lags")
    settings = (await kong.admin.get("/"))["configuration"]
    if settings["role"] != "traditional":
        pytest.skip("this gateway has no proxy")
    port = settings["proxy_listen"][0].split()[0].rpartition(":")[2]
    cart, seen = httpx.URL(kong.admin.url).copy_with(port=int(port), path="/cart"), set()

    async def sync(status, *routes):
        plan = await kong.plan(shop(*routes, port=9, retries=0))
        syncing = asyncio.create_task(kong.apply(plan, lag=proxy_lag(settings)))

        async def settled():
            seen.add(got := (await client.get(cart)).status_code)
            return got == status and syncing.done()

        await until(settled)
        await syncing

    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        await sync(404)
        seen.clear()  # Earlier tests' routes may have lingered.
        await sync(401, route("cart", GUARD))
        await sync(404)
    assert seen == {401, 404}
