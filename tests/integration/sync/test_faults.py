"""Gateways that misbehave."""

import asyncio

import pytest

from engine.errors import Refused
from engine.simulator.gateway import Gateway
from tests.support.configs import as_bytes, line_of, posts, routes_on, shop
from tests.support.waiting import until

ON_PUSH = {"method": "POST", "path": "/config"}


@pytest.mark.parametrize(
    ("fault", "health", "says"),
    [
        ("hang", "unreachable", "no answer within"),
        ("drip", "unreachable", "no answer within"),
        ("reset", "unreachable", "closed"),
        ("html", "unreachable", "not what Kong"),
        ("endless", "unreachable", "over 4 MB"),
        (401, "unauthorized", "credentials"),
        (429, "unreachable", "429"),
        (500, "unreachable", "500"),
    ],
)
async def test_one_bad_gateway_is_told_apart_and_the_rest_get_the_push(bench, fault, health, says):
    good, bad = await bench.gateways("3.9", "3.9")
    bad.fail(fault)
    assert bench.results(await bench.push(shop(), timeout=1.5)) == ["applied", "skipped"]
    view = bench.view(await bench.status(timeout=1.5), bad)
    assert (view.health, view.sync, view.config_hash) == (health, "unknown", None)
    assert says in view.problem
    assert routes_on(good) == ["orders"]


async def test_the_token_follows_no_redirect(bench):
    _, redirecting, elsewhere = await bench.gateways("3.9", "3.9", "3.9")
    redirecting.fail("redirect", to=bench.server(elsewhere).url + "/status")
    others = [server.gateway for server in bench.servers[:2]]
    snapshot = await bench.status(only=others, token="secret")
    assert "redirect" in bench.view(snapshot, redirecting).problem
    assert elsewhere.requests == []


@pytest.mark.parametrize("fault", ["apply-then-hang", "apply-then-reset"])
async def test_a_config_that_was_applied_with_no_reply_is_not_sent_again(bench, fault):
    (gateway,) = await bench.gateways("3.9")
    gateway.fail(fault, **ON_PUSH)
    assert (await bench.push(shop(), timeout=1)).ok
    assert posts(gateway) == [1]


@pytest.mark.parametrize("fault", [429, 503, 500, "reset"])
async def test_a_passing_failure_is_retried(bench, fault):
    (gateway,) = await bench.gateways("3.9")
    gateway.fail(fault, times=1, **ON_PUSH)
    assert (await bench.push(shop())).ok
    assert posts(gateway) == [2]


async def test_a_gateway_that_stays_busy_has_not_rejected_the_config(bench):
    _, busy = await bench.gateways("3.9", "3.9")
    busy.fail(503, **ON_PUSH)
    assert bench.results(await bench.push(shop())) == ["applied", "failed"]
    assert await bench.outcomes() == {1: "valid"}


@pytest.mark.parametrize(
    ("fault", "sent", "hint"), [(500, 2, "error log"), (413, 1, "nginx_admin_client_max_body_size")]
)
async def test_a_repeated_500_and_a_413_are_rejections(bench, fault, sent, hint):
    (gateway,) = await bench.gateways("3.9")
    gateway.fail(fault, **ON_PUSH)
    outcome = await bench.push(shop())
    assert (bench.results(outcome), posts(gateway)) == (["rejected"], [sent])
    assert hint in outcome.findings[0].hint


async def test_a_body_over_the_limit_is_never_sent(bench):
    (gateway,) = await bench.gateways(Gateway(max_body=1024))
    outcome = await bench.push(shop(*(f"/route-{n}" for n in range(50))))
    assert ([f.rule for f in outcome.findings], posts(gateway)) == (["too-large"], [0])


async def test_kongs_refusal_is_traced_to_entity_field_and_line(bench):
    (gateway,) = await bench.gateways("3.9")
    gateway.fail(403, path="/schemas")  # So that only the push can tell.
    document = shop("/a", "/b")
    document["services"][0]["routes"][1]["paths"] = ["/b%41"]
    outcome = await bench.push(document)
    assert not outcome.ok
    finding = outcome.findings[0]
    assert (finding.entity, finding.field) == ("route b", "paths")
    assert finding.line in range(line_of(bench.folder / "pushed.yaml", "name: b"), 99)


async def test_a_gateway_that_is_loading_is_not_called_dead(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop(), timeout=1, sync=False)
    plan = await engine.plan_push()
    gateway.load_time = 1.8
    push = asyncio.create_task(engine.apply(plan))
    await until(lambda: posts(gateway) == [1])
    gateway.delay, seen = 1.5, set()
    while not routes_on(gateway):
        seen.add(bench.view(engine.snapshot(), gateway).health)
        await asyncio.wait([push], timeout=0.05)
    gateway.delay = 0
    assert (await push).ok
    assert seen == {"not-ready"}


async def test_health_follows_the_gateway(bench):
    flaky, database = await bench.gateways("3.9", "3.9-postgres")
    await bench.push(shop())
    engine = await bench.live(sync=False)

    async def becomes(gateway, health):
        await until(lambda: bench.view(engine.snapshot(), gateway).health == health)
        return bench.view(engine.snapshot(), gateway)

    await becomes(database, "healthy")
    database.database_reachable = False
    assert "database" in (await becomes(database, "degraded")).problem
    flaky.fail(503, path="/status", times=1)
    await becomes(flaky, "degraded")
    await becomes(flaky, "healthy")
    await bench.server(flaky).stop()
    view = await becomes(flaky, "unreachable")
    assert (view.stale, view.config_hash, view.sync) == (True, None, "unknown")


async def test_a_config_that_cannot_be_saved_first_is_overwritten_only_by_force(bench):
    (gateway,) = await bench.gateways("3.9")
    gateway.load(as_bytes(shop("/precious")))
    gateway.fail(500, method="GET", path="/routes")
    assert bench.results(await bench.push(shop())) == ["failed"]
    assert routes_on(gateway) == ["precious"]
    assert (await bench.push(shop(), force=True)).ok


async def test_read_only_sends_nothing_but_get(bench):
    a, b = await bench.gateways("3.9", "3.9-postgres")
    a.load(as_bytes(shop("/old")))
    engine = await bench.live(shop(plugins=[{"name": "cors"}]), read_only=True)
    plan = await engine.plan_push()
    assert any(f.rule == "not-checked" and "read-only" in f.message for f in plan.findings)
    for write in (engine.apply(plan), engine.pause(), engine.resume(), engine.pause_controller()):
        with pytest.raises(Refused, match="read-only"):
            await write
    await bench.polls(a)
    assert {request.method for gateway in (a, b) for request in gateway.requests} == {"GET"}
