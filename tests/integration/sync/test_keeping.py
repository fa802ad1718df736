"""Last valid config, refills and drift."""

import base64

from engine.simulator.gateway import Gateway
from tests.support.configs import as_bytes, line_of, posts, routes_on, shop
from tests.support.waiting import until

BROKEN = '_format_version: "3.0"\nservices:\n  - name: shop\n    host: [oops\n'
LOGIN = {
    "username": "ann",
    "basicauth_credentials": [{"username": "ann", "password": "open-sesame"}],
}


async def logs_in(gateway):
    header = "Basic " + base64.b64encode(b"ann:open-sesame").decode()
    return (
        await gateway.handle("proxy", "GET", "/orders", {"Authorization": header})
    ).status == 200


async def test_a_restarted_gateway_gets_the_last_valid_config_while_the_file_is_broken(bench):
    a, b, c = await bench.gateways("3.9", "3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    assert posts(a, b, c) == [1, 1, 1]

    bench.edit(shop(plugins=[{"name": "cors", "config": {"origin": ["*"]}}]))
    alert = await bench.alert(engine, "r2 is blocked")
    assert alert.place == f"{bench.file}:{line_of(bench.file, 'origin')}"
    await bench.shows(engine, "fallback", "fallback", "fallback")

    b.restart()
    await until(lambda: routes_on(b))
    await bench.shows(engine, "fallback", "fallback", "fallback")
    assert posts(a, b, c) == [1, 2, 1]
    assert bench.view(engine.snapshot(), b).fallbacks == 1

    bench.edit(shop())
    snapshot = await bench.shows(engine, "in-sync", "in-sync", "in-sync")
    assert (snapshot.wanted.number, posts(a, b, c)) == (1, [1, 2, 1])


async def test_the_last_valid_config_outlives_the_process(bench):
    gateways = await bench.gateways("3.9", "3.9", "3.4")
    await bench.push(shop())
    for gateway in gateways:
        gateway.restart()
    engine = await bench.live(BROKEN)
    await bench.shows(engine, "fallback", "fallback", "fallback")
    assert [routes_on(gateway) for gateway in gateways] == [["orders"]] * 3


async def test_with_no_history_a_survivors_config_is_recovered_and_logins_work(bench):
    survivor, *others = await bench.gateways("3.9", "3.9", "2.8")
    survivor.load(as_bytes(shop(plugins=[{"name": "basic-auth"}], consumers=[LOGIN])))
    engine = await bench.live(BROKEN)
    await until(lambda: all(map(routes_on, others)))
    assert [await logs_in(gateway) for gateway in others] == [True, True]
    assert posts(survivor) == [0]
    assert engine.snapshot().last_valid.outcome == "observed"


async def test_a_databases_config_never_fills_another_gateway(bench):
    database, empty = await bench.gateways("3.9-postgres", "3.9")
    await bench.push(shop(), only=[database], state="elsewhere")
    engine = await bench.live()
    await until(lambda: engine.snapshot().revisions)
    await bench.polls(empty)
    assert engine.snapshot().last_valid is None
    assert posts(database, empty)[1] == 0


async def test_with_no_majority_nothing_is_recovered(bench):
    a, b, empty = await bench.gateways("3.9", "3.9", "3.9")
    a.load(as_bytes(shop("/a")))
    b.load(as_bytes(shop("/b")))
    engine = await bench.live()
    await bench.shows(engine, "drifted", "drifted", "empty")
    await bench.polls(empty)
    assert posts(a, b, empty) == [0, 0, 0]
    assert (await bench.alert(engine, "is empty")).remedy == "revert"


async def test_reused_addresses_are_not_filled_until_someone_agrees(bench):
    stranger, empty = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    stranger.restart()
    stranger.load(as_bytes(shop("/another-fleet")))
    empty.restart()
    for _ in range(2):  # Having recorded the stranger's config does not make it familiar.
        engine = await bench.live()
        await bench.alert(engine, "history has never seen")
        await bench.polls(empty)
        assert routes_on(empty) == []
        await bench.close(engine)
    assert (await bench.push()).ok
    assert routes_on(empty) == ["orders"]


async def test_drift_is_shown_and_saved_but_left_until_a_push(bench):
    a, b = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    b.load(as_bytes(shop("/hotfix")))
    snapshot = await bench.shows(engine, "in-sync", "drifted")
    assert bench.view(snapshot, b).revision == 2
    await bench.polls(b)
    assert routes_on(b) == ["hotfix"]

    assert bench.results(await bench.push()) == ["unchanged", "applied"]
    assert posts(a, b) == [1, 2]
    assert "/hotfix" in (await engine.inspector.exporter.for_kong("2")).text


async def test_self_heal_overwrites_drift_after_saving_it(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop(), self_heal=True)
    await bench.lands(engine, 1)
    gateway.load(as_bytes(shop("/hotfix")))
    await until(lambda: posts(gateway) == [2] and routes_on(gateway) == ["orders"])
    assert await bench.outcomes() == {1: "valid", 2: "observed"}


async def test_the_same_content_under_another_hash_is_no_drift(bench):
    a, b = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    b.load(as_bytes(shop()))
    assert a.hash != b.hash
    assert bench.states(await bench.status()) == ["in-sync", "in-sync"]
    assert bench.results(await bench.push(shop())) == ["unchanged", "unchanged"]
    assert await bench.outcomes() == {1: "valid"}


async def test_a_gateway_that_restarts_on_its_boot_file_is_brought_up_to_date(bench):
    _, booting = await bench.gateways("3.9", Gateway(boot_config=as_bytes(shop("/boot"))))
    engine = await bench.live(shop())
    await bench.lands(engine, 2)
    await bench.polls(booting)
    booting.boot_config = as_bytes(shop("/newer-boot"))
    booting.restart()
    await until(lambda: routes_on(booting) == ["orders"])


async def test_a_gateway_that_was_down_during_a_push_catches_up(bench):
    _, late = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    await bench.server(late).stop()
    outcome = await bench.push(shop("/new"))
    assert (outcome.ok, bench.results(outcome)) == (False, ["applied", "skipped"])
    await bench.server(late).start()
    assert bench.states(await bench.status()) == ["in-sync", "pending"]
    await bench.shows(await bench.live(), "in-sync", "in-sync")
    assert routes_on(late) == ["new"]


async def test_a_hanging_gateway_does_not_hold_up_a_refill(bench):
    _, hanging, restarted = await bench.gateways("3.9", "3.9", "3.9")
    await bench.push(shop())
    hanging.fail("hang")
    restarted.restart()
    engine = await bench.live(timeout=600)
    await until(lambda: routes_on(restarted))
    assert bench.view(engine.snapshot(), hanging).waiting


async def test_a_newcomers_rejection_concerns_only_it_and_is_not_repeated(bench):
    old, newcomer = await bench.gateways("3.9", "3.9")
    await bench.push(shop(), only=[old])
    newcomer.rejecting = True
    engine = await bench.live()
    await bench.alert(engine, "Conflict")
    await bench.polls(newcomer)
    assert posts(old, newcomer) == [1, 1]
    assert await bench.outcomes() == {1: "valid"}

    old.restart()
    await until(lambda: routes_on(old))
    newcomer.rejecting = False
    assert (await bench.push()).ok


async def test_the_plain_console_writes_nothing_until_a_confirmed_write_and_then_keeps(bench):
    a, b = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop(), sync=False)
    assert (await bench.alert(engine, "has not been pushed")).remedy == "push"
    await bench.polls(a)
    assert (engine.mode, posts(a, b)) == ("manual", [0, 0])

    await engine.apply(await engine.plan_push())
    bench.edit(shop("/new"))
    await bench.alert(engine, "differs from r1")
    b.restart()
    await until(lambda: routes_on(b))
    assert (engine.mode, routes_on(a), routes_on(b)) == ("auto-refill", ["orders"], ["orders"])


async def test_a_refill_outlasts_a_spell_of_500s(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop("/older"))
    await bench.push(shop())
    gateway.restart()
    gateway.fail(500, method="POST", path="/config", times=3)
    await bench.shows(await bench.live(), "in-sync")
    assert routes_on(gateway) == ["orders"]


async def test_a_bug_in_the_engine_is_shown_and_does_not_end_the_keeping(bench, monkeypatch):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    with monkeypatch.context() as patch:
        patch.setattr("engine.sync.live.observer.Observer.tick", None)
        await bench.alert(engine, "internal error")
    gateway.restart()
    await until(lambda: routes_on(gateway))
