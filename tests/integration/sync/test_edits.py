"""Edits, and the overrides that they leave."""

import random

import httpx
import pytest

from engine.config.edit import Disable, EnableMetrics, Maintenance, Restore, SetFields, Unset
from engine.errors import BadInput, KongtuiError, Refused
from engine.fleet import Controller, Fleet, Target
from engine.history.local import LocalStore
from engine.kong.probes import parse_probe
from engine.options import Options
from engine.sync.engine import Engine
from tests.support.configs import as_bytes, line_of, posts, routes_on, shop
from tests.support.waiting import until

TARGET = "127.0.0.1:9001 of pool"
BOTH_MODES = pytest.mark.parametrize("profiles", [("3.9", "2.8"), ("3.9-postgres",)], ids=str)


def pooled(*paths, weight=30, **more):
    targets = [{"target": "127.0.0.1:9001", "weight": weight}, {"target": "127.0.0.1:9002"}]
    return shop(*paths, upstreams=[{"name": "pool", "targets": targets}], **more)


def weights(gateways):
    rows = (row for gateway in gateways for row in gateway.tables["targets"].values())
    return {row["weight"] for row in rows if row["target"].endswith(":9001")}


def plugins_on(gateway):
    return {row["name"]: row for row in gateway.tables["plugins"].values()}


async def edit(bench, request, message="", **options):
    engine = await bench.ready(**options)
    return await engine.apply(await engine.plan_edit(request), message=message)


async def overrides(bench):
    return [(view.name, view.fields) for view in (await bench.open()).snapshot().overrides]


@BOTH_MODES
async def test_a_drain_outlasts_changes_and_restarts_of_live_sync_until_a_revert(bench, profiles):
    gateways = await bench.gateways(*profiles)
    run = await bench.live(pooled("/a"))
    first = 2 if "postgres" in profiles[0] else 1  # The empty database is a revision too.
    await bench.lands(run, first)
    assert (await edit(bench, Disable(TARGET), "disk full")).ok
    assert weights(gateways) == {0}

    sourceless = await bench.live(sync=False, sources=())
    line = line_of(bench.file, "weight: 30")
    await until(lambda: [o.line for o in sourceless.snapshot().overrides] == [line])
    await bench.close(sourceless)

    await bench.close(run)
    run = await bench.live()
    await bench.polls(gateways[0])
    snapshot = run.snapshot()
    assert (snapshot.wanted.origin, weights(gateways)) == ("edit", {0})
    assert [alert.level for alert in snapshot.alerts] == ["info"]

    bench.edit(pooled("/a", "/b"))
    (override,) = (await bench.lands(run, first + 2)).overrides
    assert (routes_on(gateways[0]), weights(gateways)) == (["a", "b"], {0})
    assert (override.name, override.fields, override.why) == (TARGET, {"weight": 0}, "disk full")
    assert override.line == line_of(bench.file, "weight: 30")

    await bench.revert()
    assert (routes_on(gateways[0]), weights(gateways)) == (["a"], {0})
    await bench.revert()
    assert (weights(gateways), await overrides(bench)) == ({30}, [])

    # The reverted source must not come back just because its override has gone.
    await bench.close(run)
    run = await bench.live()
    await run.resume()
    await bench.alert(run, "which was reverted")
    await bench.polls(gateways[0])
    assert routes_on(gateways[0]) == ["a"]


async def test_an_override_ends_when_the_source_says_the_same(bench):
    gateways = await bench.gateways("3.9")
    await bench.push(pooled())
    await edit(bench, Disable(TARGET))
    sent = posts(*gateways)
    assert (await bench.push(pooled(weight=0))).ok
    assert (posts(*gateways), await overrides(bench)) == (sent, [])
    events = (await bench.open()).snapshot().events
    assert f"the override of target {TARGET} has ended" in [event.text for event in events]
    await bench.push(pooled(weight=5))
    assert weights(gateways) == {5}


@BOTH_MODES
async def test_unset_gives_the_value_of_the_newest_source_with_no_source_at_hand(bench, profiles):
    gateways = await bench.gateways(*profiles)
    await bench.push(pooled())
    await edit(bench, SetFields(TARGET, ["weight=0", "tags=[sick]"]))
    await bench.push(pooled(weight=70))
    assert weights(gateways) == {0}
    assert (await edit(bench, Unset(TARGET, "weight"))).ok
    assert (weights(gateways), await overrides(bench)) == ({70}, [(TARGET, {"tags": ["sick"]})])
    await edit(bench, Unset(TARGET))
    assert await overrides(bench) == []
    with pytest.raises(BadInput, match="has no override"):
        await edit(bench, Unset(TARGET))


async def test_an_edit_lands_in_a_freeze_and_brings_no_waiting_change_with_it(bench):
    gateways = await bench.gateways("3.9", "3.4")
    run = await bench.live(pooled("/a"))
    await bench.lands(run, 1)
    pause = await run.pause(reason="freeze")
    bench.edit(pooled("/a", "/b"))
    await bench.alert(run, "The source differs")
    assert (await run.apply(await run.plan_edit(Disable(TARGET)))).ok
    assert (run.snapshot().pause, routes_on(gateways[0]), weights(gateways)) == (pause, ["a"], {0})
    await run.resume()
    await bench.lands(run, 3)
    assert (routes_on(gateways[0]), weights(gateways)) == (["a", "b"], {0})


@BOTH_MODES
async def test_a_fleet_with_no_history_can_be_edited_and_reverted(bench, profiles):
    gateways = await bench.gateways(profiles[0])
    consumer = {"username": "a", "basicauth_credentials": [{"username": "a", "password": "b"}]}
    await bench.push(pooled(consumers=[consumer]), state="elsewhere")
    assert (await edit(bench, Disable(TARGET))).ok
    assert (weights(gateways), await overrides(bench)) == ({0}, [(TARGET, {"weight": 0})])
    assert (await bench.revert()).ok
    assert (weights(gateways), await overrides(bench)) == ({30}, [])


@BOTH_MODES
async def test_maintenance_adds_a_plugin_that_goes_with_its_end_or_its_route(bench, profiles):
    gateway, *_ = await bench.gateways(*profiles)
    await bench.push(shop("/a", "/b"))
    await edit(bench, Maintenance("route/a", "Back at 5"))
    await bench.push(shop("/a", "/c"))
    config = plugins_on(gateway)["request-termination"]["config"]
    assert (config["status_code"], config["message"]) == (503, "Back at 5")
    await edit(bench, Restore("route/a"))
    assert (plugins_on(gateway), await overrides(bench)) == ({}, [])
    await edit(bench, Maintenance("route/a"))
    assert (await bench.push(shop("/c", "/d"))).ok
    assert (plugins_on(gateway), await overrides(bench)) == ({}, [])


@BOTH_MODES
@pytest.mark.parametrize("loses_its_guard", [False, True])
async def test_the_end_of_maintenance_exposes_only_what_was_guarded_before(
    bench, profiles, loses_its_guard
):
    await bench.gateways(*profiles)
    consumers = [{"username": "app", "keyauth_credentials": [{"key": "app-key-0123"}]}]
    await bench.push(shop("/a", plugins=[{"name": "key-auth"}], consumers=consumers))
    await edit(bench, Maintenance("route/a"))
    engine = await bench.ready(deny=("exposed",))
    undo = await engine.plan_revert()
    assert (undo.impact.worst, undo.refusal) == ("exposed", None)
    plugins = [] if loses_its_guard else [{"name": "key-auth"}]
    assert (await bench.push(shop("/a", port=81, plugins=plugins, consumers=consumers))).ok
    engine = await bench.ready(deny=("exposed",))
    plan = await engine.plan_edit(Restore("route/a"))
    assert (plan.impact.worst, bool(plan.refusal)) == ("exposed", loses_its_guard)


async def test_a_route_that_the_source_closes_is_exposed_by_an_edit_that_opens_it(bench):
    await bench.gateways("3.9")
    config = shop("/a")
    await bench.push(config)
    config["services"][0]["routes"][0]["plugins"] = [{"name": "request-termination"}]
    await bench.push(config)
    plan = await (await bench.ready(deny=("exposed",))).plan_edit(Restore("route/a"))
    assert "1 exposed" in plan.refusal.message


async def test_metrics_can_be_turned_on_in_a_mixed_fleet(bench):
    new, old = await bench.gateways("3.9", "2.8")
    await bench.push(shop())
    assert (await edit(bench, EnableMetrics())).ok
    assert plugins_on(new)["prometheus"]["config"]["status_code_metrics"]
    assert "prometheus" in plugins_on(old)


async def test_a_new_address_outlasts_a_push_and_can_be_edited_again(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(pooled("/a"))
    await edit(bench, SetFields(TARGET, ["target=127.0.0.1:9003"]))
    await edit(bench, Disable("127.0.0.1:9003"))
    await bench.push(pooled("/a", "/b"))
    found = {row["target"]: row["weight"] for row in gateway.tables["targets"].values()}
    assert found == {"127.0.0.1:9003": 0, "127.0.0.1:9002": 100}
    await edit(bench, Unset("127.0.0.1:9003"))
    assert weights([gateway]) == {30}


async def test_an_edit_keeps_what_someone_changed_by_hand(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(pooled())
    async with httpx.AsyncClient() as client:
        url = f"{bench.server(gateway).url}/services/shop"
        (await client.patch(url, json={"retries": 1})).raise_for_status()
    for request, weight in ((Disable(TARGET), 0), (Unset(TARGET), 30)):
        assert (await edit(bench, request)).ok
        (service,) = gateway.tables["services"].values()
        assert (service["retries"], weights([gateway])) == (1, {weight})


async def test_an_edit_never_copies_a_config_to_gateways_that_did_not_have_it(bench):
    dbless, database = await bench.gateways("3.9", "3.9-postgres")
    await bench.push(pooled(), only=[dbless], state="elsewhere")
    with pytest.raises(KongtuiError, match="one config for the whole fleet"):
        await edit(bench, Disable(TARGET))
    assert posts(database) == [0]


async def test_a_gateway_that_cannot_take_the_fleets_config_does_not_hold_up_an_edit(bench):
    new, _ = await bench.gateways("3.9", "2.8")
    config = pooled(plugins=[{"name": "opentelemetry", "config": {"traces_endpoint": "http://a/"}}])
    await bench.push(config, only=[new], fleet="shop")
    outcome = await edit(bench, Disable(TARGET), fleet="shop")
    assert (bench.results(outcome), weights([new])) == (["applied", "skipped"], {0})


async def test_an_edit_that_changes_nothing_makes_no_revision(bench):
    gateways = await bench.gateways("3.9")
    await bench.push(pooled(), state="elsewhere")
    outcome = await edit(bench, SetFields("service/shop", ["retries=5"]))
    assert (outcome.ok, posts(*gateways), await bench.outcomes()) == (True, [1], {1: "observed"})


async def test_an_edit_that_fails_its_probe_is_put_back_and_leaves_no_override(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop("/a"))
    outcome = await edit(bench, Maintenance("route/a"), probes=(parse_probe("/a=200"),))
    assert (outcome.ok, plugins_on(gateway), await overrides(bench)) == (False, {}, [])


async def test_a_plan_that_an_edit_overtook_is_refused(bench):
    gateways = await bench.gateways("3.9")
    await bench.push(pooled("/a"))
    engine = await bench.ready(pooled("/a", "/b"))
    plan = await engine.plan_push()
    await edit(bench, Disable(TARGET))
    with pytest.raises(Refused):
        await engine.apply(plan)
    assert weights(gateways) == {0}


async def test_a_gateway_that_restarts_empty_gets_the_edit(bench):
    gateways = await bench.gateways("2.8", "2.8")
    run = await bench.live(pooled())
    await bench.lands(run, 1)
    await edit(bench, Disable(TARGET))
    await until(lambda: run.snapshot().overrides)
    gateways[1].restart()
    await until(lambda: weights(gateways[1:]) == {0})


async def test_the_check_of_a_source_sees_its_overrides(bench):
    await bench.gateways("3.9", "2.8")
    run = await bench.live(shop())
    await bench.lands(run, 1)
    await until(lambda: run.snapshot().checked)
    await edit(bench, EnableMetrics())
    await until(lambda: any("prometheus" in f.message for f in run.snapshot().findings))


async def test_an_entity_of_others_in_a_database_is_not_edited(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(shop())
    async with httpx.AsyncClient() as client:
        theirs = {"name": "billing", "host": "billing"}
        await client.post(f"{bench.server(gateway).url}/services", json=theirs)
    with pytest.raises(Refused, match="does not own it"):
        await edit(bench, Disable("billing"))


async def test_under_a_controller_an_edit_is_refused_with_the_object_to_change(bench, tmp_path):
    (gateway,) = await bench.gateways("3.9")
    config = pooled()
    config["upstreams"][0]["tags"] = ["k8s-kind:Service", "k8s-namespace:shop", "k8s-name:orders"]
    gateway.load(as_bytes(config))
    targets = (Target("kong/a", bench.server(gateway).url),)
    fleet = Fleet("id", "kong", targets, controller=Controller("deployment", "kong/kic", True))
    engine = Engine(Options(tmp_path), lambda: fleet, LocalStore(tmp_path, "id"))
    try:
        await engine.open()
        await engine.poll()
        with pytest.raises(Refused, match="Change Service shop/orders"):
            await engine.plan_edit(Disable(TARGET))
    finally:
        await engine.close()


@pytest.mark.parametrize("seed", range(2))
async def test_the_fleet_runs_the_last_source_with_the_overrides_that_are_left(bench, seed):
    chance, gateways = random.Random(seed), await bench.gateways("3.9")
    await bench.push(pooled(weight=30))
    source, override = 30, None
    past = {1: (source, override)}
    for _ in range(20):
        step, weight = (
            chance.choice(["push", "set", "unset", "revert"]),
            chance.choice([0, 30, 100]),
        )
        if step == "push":
            outcome, source = await bench.push(pooled(weight=weight), resume=True), weight
        elif step == "set":
            outcome, override = await edit(bench, SetFields(TARGET, [f"weight={weight}"])), weight
        elif step == "revert":
            outcome = await bench.revert(number := chance.choice(list(past)))
            source, override = past[number]
        elif override is not None:
            outcome, override = await edit(bench, Unset(TARGET)), None
        else:
            continue
        override = None if override == source else override
        past[outcome.revision] = source, override
        assert (outcome.ok, weights(gateways)) == (True, {source if override is None else override})
        assert await overrides(bench) == (
            [] if override is None else [(TARGET, {"weight": override})]
        )
