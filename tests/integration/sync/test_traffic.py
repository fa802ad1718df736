"""Reading traffic, the traffic gate, and probes that failed before the push."""

import asyncio

import pytest

from engine.options import Probe
from engine.simulator.gateway import Database, Gateway
from tests.support.configs import posts
from tests.support.load import counted, under_load
from tests.support.waiting import until

GATE = {"traffic_gate": True, "bake": 0.6}
KEY_AUTH = {"name": "key-auth"}
MAINTENANCE = {"name": "request-termination", "config": {"status_code": 503}}


async def fleet(bench, *profiles, config=None):
    gateways = await bench.gateways(*profiles)
    assert (await bench.push(config or counted())).ok
    return gateways


def verdicts(outcome):
    return [stage.verdict for stage in outcome.traffic]


def scrapes(gateway):
    return sum(request.path == "/metrics" for request in gateway.requests)


async def test_rates_statuses_and_no_route_on_each_version(bench):
    gateways = await fleet(bench, "3.9", "3.4", "2.8", config=counted(guard=KEY_AUTH))
    engine = await bench.ready()
    async with under_load(gateways, ("/orders", "/cart", "/cart", "/nowhere")):
        whole, each = await engine.traffic.measure(0.5)
    assert len(each) == 3
    for view in each:
        says_who = view.name != bench.name(gateways[2])
        cart, orders = view.routes
        assert (cart.route, cart.service, list(cart.statuses)) == ("cart", "basket", [200])
        assert cart.rate == pytest.approx(2 * orders.rate)
        assert view.unrouted == pytest.approx(orders.rate)
        assert orders.by_kong == ({401: orders.rate} if says_who else None)
        assert (cart.mean_ms, cart.p95_ms) == (pytest.approx(3), 25 if says_who else 5)
    assert whole.routes[0].rate == pytest.approx(sum(view.routes[0].rate for view in each))


@pytest.mark.parametrize(
    ("plugin", "hint"),
    [(None, "is not enabled"), ({"name": "prometheus"}, "has status_code_metrics off")],
)
async def test_without_metrics_traffic_is_unknown_and_nothing_is_scraped(bench, plugin, hint):
    gateways = await fleet(bench, "3.9", config=counted(plugin=plugin))
    view, _ = await (await bench.ready()).traffic.measure(60)
    assert (view.measured, view.unrouted, view.metrics_off) == ((), None, True)
    assert hint in view.unmeasured[bench.name(gateways[0])]
    outcome = await bench.push(counted(plugin=plugin, orders=9), traffic_gate=True)
    assert (outcome.ok, verdicts(outcome)) == (True, ["inconclusive"])
    assert hint in outcome.traffic[0].message
    assert scrapes(gateways[0]) == 0


async def test_a_restart_gives_no_rate_until_there_are_two_new_readings(bench):
    (gateway,) = gateways = await fleet(bench, "3.9-postgres")
    engine = await bench.ready()
    async with under_load(gateways):
        await until(lambda: gateway.run.total_requests > 1000)
        measuring = asyncio.create_task(engine.traffic.measure(0.3))
        await until(lambda: scrapes(gateway))
        gateway.restart()
        view, _ = await measuring
        assert "restarted" in view.unmeasured[bench.name(gateway)]
        assert (await engine.traffic.measure(0.2))[0].routes


async def test_few_gateways_are_scraped_until_someone_looks(bench):
    gateways = await fleet(bench, *["3.9"] * 5)
    engine = await bench.live()
    await bench.polls(gateways[0], 25)
    assert [0 < scrapes(gateway) < 8 for gateway in gateways] == [True] * 3 + [False] * 2
    assert scrapes(gateways[4]) == 0

    async def all_measured():
        return len((await engine.traffic.watch()).measured) == 5

    await until(all_measured)


@pytest.mark.parametrize(
    ("change", "signal"),
    [({"orders": 9}, "5xx"), ({"guard": KEY_AUTH}, "401/403"), ({"path": "/odrers"}, "no route")],
)
async def test_a_bad_change_reaches_only_the_canary(bench, change, signal):
    gateways = await fleet(bench, "3.9", "3.9", "3.9")
    async with under_load(gateways):
        outcome = await bench.push(counted(**change), traffic_gate=True, bake=2)
    assert (outcome.ok, verdicts(outcome)) == (False, ["failed"])
    assert [(r.route, r.signal) for r in outcome.traffic[0].routes] == [("orders", signal)]
    assert sorted(bench.results(outcome)) == ["rolled-back", "skipped", "skipped"]
    assert sorted(posts(*gateways)) == [1, 1, 3]
    assert await bench.outcomes() == {1: "valid", 2: "rejected"}


async def test_nodes_of_one_database_are_compared_with_their_past(bench):
    database = Database()
    gateways = await fleet(bench, *(Gateway("3.9-postgres", database=database) for _ in range(2)))
    async with under_load(gateways):
        outcome = await bench.push(counted(orders=9), **GATE)
    assert [route.baseline for route in outcome.traffic[0].routes] == ["past"]
    assert {service["port"] for service in database.tables["services"].values()} == {80}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"path": "/new"}, "unrouted"),
        ({"guard": KEY_AUTH}, "locked-out"),
        ({"guard": MAINTENANCE}, "locked-out"),
    ],
)
@pytest.mark.parametrize("by", ["script", "person"])
async def test_an_accepted_change_lands(bench, change, kind, by):
    gateways = await fleet(bench, "3.9")
    engine = await bench.ready(counted(**change), expect=(kind,) * (by == "script"), **GATE)
    async with under_load(gateways):
        plan = await engine.plan_push()
        outcome = await engine.apply(plan, seen=plan.impact.effects if by == "person" else ())
    assert outcome.ok, outcome.summary


async def test_accepting_one_kind_does_not_excuse_another(bench):
    gateways = await fleet(bench, "3.9")
    async with under_load(gateways):
        outcome = await bench.push(counted(orders=9), expect=("unrouted", "rerouted"), **GATE)
    assert verdicts(outcome) == ["failed"]


async def test_a_backend_that_begins_to_fail_everywhere_does_not_stop_the_rollout(bench):
    gateways = await fleet(bench, "3.9", "3.9")
    engine = await bench.ready(counted(retries=2), **GATE)
    async with under_load(gateways):
        pushing = asyncio.create_task(engine.apply(await engine.plan_push()))
        await until(lambda: posts(*gateways) == [2, 2])
        for gateway in gateways:
            gateway.backend = lambda _: (500, 3)
        outcome = await pushing
    assert (outcome.ok, verdicts(outcome)) == (True, ["passed", "passed"])


async def test_probes_alone_are_not_traffic(bench):
    await fleet(bench, "3.9", config=counted(guard=KEY_AUTH))
    probes = (Probe("/orders", 401), Probe("/cart", 200))
    outcome = await bench.push(counted(guard=KEY_AUTH, retries=1), probes=probes, **GATE)
    assert (outcome.ok, verdicts(outcome)) == (True, ["inconclusive"])
    assert "inconclusive" in outcome.summary


async def test_an_alert_names_the_revision_and_ends_with_the_revert(bench):
    gateways = await fleet(bench, "3.9", "3.9")
    engine = await bench.live(sync=False)

    def shown():
        engine.traffic.glance()
        return engine.snapshot()

    def calm():
        views = shown().gateways
        return all(view.traffic and view.traffic.rate for view in views) and not any(
            alert.level == "error" for alert in shown().alerts
        )

    async with under_load(gateways):
        await until(calm)
        await bench.push(counted(orders=9))
        alert = await until(lambda: next((a for a in shown().alerts if "rose" in a.text), None))
        assert alert.remedy == "revert"
        assert alert.text.startswith("Errors rose after r2: route orders")
        await bench.revert()
        await until(lambda: all(view.revision == 1 for view in shown().gateways) and calm())


async def test_the_errors_of_a_rolled_back_change_do_not_excuse_its_next_try(bench):
    gateways = await fleet(bench, "3.9")
    engine = await bench.ready(counted(orders=9), **GATE)
    async with under_load(gateways):
        tries = [await engine.apply(await engine.plan_push()) for _ in range(2)]
    assert [verdicts(outcome) for outcome in tries] == [["failed"], ["failed"]]
    assert tries[1].traffic[0].routes[0].baseline_share == 0


async def test_an_empty_gateway_is_not_said_to_lack_the_plugin(bench):
    await bench.gateways("3.9")
    view, _ = await (await bench.ready()).traffic.measure(60)
    assert (list(view.unmeasured.values()), view.metrics_off) == (["It has no config."], False)


async def test_errors_that_began_before_the_console_did_are_an_alert_too(bench):
    gateways = await fleet(bench, "3.9", config=counted(orders=9))
    async with under_load(gateways):
        alert = await bench.alert(await bench.live(), "Route orders answers many requests with 5xx")
    assert (alert.level, alert.remedy) == ("error", "traffic")


def with_cart_at(path):
    config = counted(orders=9)
    config["services"][1]["routes"][0]["paths"] = [path]
    return config


@pytest.mark.parametrize(
    ("probe", "config", "lands"),
    [
        pytest.param("/orders", with_cart_at("/basket"), True, id="another route changes"),
        pytest.param("/nowhere", counted(orders=9, retries=1), True, id="no route changes"),
        pytest.param("/orders", counted(orders=80), True, id="the change fixes it"),
        pytest.param("/orders", counted(orders=9, retries=1), False, id="it fails to fix it"),
        pytest.param("/basket", with_cart_at("/baksett"), False, id="a typo in a new path"),
    ],
)
async def test_a_probe_that_fails_already_rejects_only_its_own_change(bench, probe, config, lands):
    await fleet(bench, "3.9", config=counted(orders=9))
    outcome = await bench.push(config, probes=(Probe(probe, 200),))
    assert outcome.ok == lands
    (finding,) = [f for f in outcome.findings if f.rule == "probe-failed-before"]
    assert finding.message.startswith(f"probe {probe}=200 got")
