"""Revert, trials and pauses."""

import time

import pytest

from engine.errors import BadInput, KongtuiError, Refused
from tests.support.configs import as_bytes, posts, routes_on, shop
from tests.support.waiting import until


def pool(*targets, path="/orders"):
    upstream = {"name": "pool", "targets": [{"target": target} for target in targets]}
    return shop(path, upstreams=[upstream])


def targets_on(gateway):
    return sorted(row["target"] for row in gateway.tables["targets"].values())


async def test_reverted_content_stays_away_until_it_is_pushed_or_the_source_changes(bench):
    a, b = await bench.gateways("3.9", "3.4")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    bench.edit(shop("/wrong"))
    await bench.lands(engine, 2)

    assert (await engine.apply(await engine.plan_revert())).ok
    assert engine.snapshot().pause
    await engine.resume()
    await bench.close(engine)
    engine = await bench.live()
    await bench.alert(engine, "which was reverted")
    respelled = shop("/wrong")
    respelled["services"][0]["retries"] = 5
    bench.edit(respelled)
    await until(lambda: any("means the same" in event.text for event in engine.snapshot().events))
    assert (routes_on(a), posts(a, b)) == (["orders"], [3, 3])

    assert (await engine.apply(await engine.plan_push())).ok
    assert routes_on(b) == ["wrong"]
    assert await bench.outcomes() == {1: "valid", 2: "reverted", 3: "valid"}


async def test_each_revert_goes_further_back_as_far_as_what_was_there_first(bench):
    (gateway,) = await bench.gateways("3.9")
    gateway.load(as_bytes(shop("/first")))
    await bench.push(shop("/second"))
    await bench.push(shop("/third"))
    for expected in ("second", "first"):
        await bench.revert()
        assert routes_on(gateway) == [expected]
    with pytest.raises(KongtuiError, match="no earlier"):
        await bench.revert()


async def test_after_a_blocked_push_a_revert_settles_on_the_last_valid_revision(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop("/first"))
    await bench.push(shop("/second"))
    assert not (await bench.push(shop(plugins=[{"name": "no-such"}]))).ok
    outcome = await bench.revert()
    assert (outcome.revision, bench.results(outcome)) == (2, ["unchanged"])
    assert bench.states(await bench.status()) == ["in-sync"]
    with pytest.raises(BadInput, match="was rejected"):
        await bench.revert(3)
    await bench.revert()
    assert routes_on(gateway) == ["first"]


async def test_a_revert_undoes_to_what_ran_before_and_not_to_what_was_skipped(bench):
    (gateway,) = await bench.gateways("3.9")
    for name in ("one", "two", "three"):
        await bench.push(shop(f"/{name}"))
    await bench.revert(1)
    await bench.push(shop("/four"), resume=True)
    await bench.revert()
    assert routes_on(gateway) == ["one"]


async def test_someone_elses_change_to_the_whole_fleet_can_be_reverted(bench):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    for gateway in gateways:
        gateway.load(as_bytes(shop("/outside")))
    assert (await bench.revert()).revision == 1
    assert await bench.outcomes() == {1: "valid", 2: "reverted"}


async def test_a_revert_works_after_an_upgrade(bench):
    (gateway,) = await bench.gateways("2.8")
    regex = shop()
    regex["services"][0]["routes"][0]["paths"] = [r"~/orders/\d+$"]
    await bench.push(regex)
    await bench.push(shop("/new"))
    gateway.restart("3.9")
    await bench.push()
    await bench.revert()
    assert (await gateway.handle("proxy", "GET", "/orders/7")).status == 200


async def test_a_gateway_that_cannot_take_it_does_not_hold_up_a_revert(bench):
    new, old = await bench.gateways("3.9", "3.4")
    await bench.push(shop(plugins=[{"name": "key-auth", "config": {"realm": "x"}}]), only=[new])
    await bench.push(shop("/wrong"))
    outcome = await bench.revert()
    assert (outcome.ok, bench.results(outcome)) == (False, ["applied", "skipped"])
    assert (routes_on(new), routes_on(old)) == (["orders"], ["wrong"])


async def test_a_revert_warns_of_age_and_of_targets_that_are_gone(bench, monkeypatch):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(pool("127.0.0.2:80"))
    await bench.push(pool("127.0.0.3:80", path="/new"))
    later = time.time() + 3 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        plan = await (await bench.ready()).plan_revert()
    warnings = {finding.rule: finding.message for finding in plan.findings}
    assert warnings["old-revision"] == "r1 is 3 days old"
    assert "127.0.0.2:80" in warnings["stale-target"]

    await bench.revert(keep_targets=True)
    assert (routes_on(gateway), targets_on(gateway)) == (["orders"], ["127.0.0.3:80"])


async def test_a_trial_pauses_its_gateway_and_moves_nothing(bench):
    a, b = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    assert (await bench.push(shop("/trial"), gateways=[b])).ok
    snapshot = await bench.shows(engine, "in-sync", "pending")
    await bench.polls(b)
    assert (snapshot.wanted.number, snapshot.last_valid.number) == (1, 1)
    assert (routes_on(a), routes_on(b)) == (["orders"], ["trial"])

    with pytest.raises(Refused, match="paused"):
        await bench.push(shop("/again"), gateways=[b])
    await engine.resume([bench.name(b)])
    await until(lambda: routes_on(b) == ["orders"])


async def test_narrowed_to_the_wanted_revision_a_push_is_a_repair(bench):
    _, b, c = await bench.gateways("3.9", "3.9", "3.9")
    await bench.push(shop())
    b.restart()
    c.restart()
    assert bench.results(await bench.push(shop(), gateways=[b])) == ["applied"]
    snapshot = await bench.status()
    assert bench.states(snapshot) == ["in-sync", "in-sync", "empty"]
    assert not any(view.pause for view in snapshot.gateways)


async def test_nothing_is_written_to_a_paused_gateway(bench):
    _, paused = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    await engine.pause([bench.name(paused)], "debugging")
    paused.restart()
    outcome = await bench.push(shop("/new"))
    assert bench.results(outcome) == ["applied", "skipped"]
    await bench.revert()
    await bench.polls(paused)
    assert posts(paused) == [1]


async def test_a_paused_fleet_refuses_a_new_revision_but_not_a_repair(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop())
    await (await bench.open()).pause(reason="freeze")
    with pytest.raises(Refused, match="freeze"):
        await bench.push(shop("/new"))
    gateway.restart()
    assert (await bench.push(shop())).ok
    assert (await bench.status()).pause.reason == "freeze"
    assert (await bench.push(shop("/new"), resume=True)).ok
    assert (await bench.status()).pause is None


async def test_a_pause_runs_out(bench):
    await bench.gateways("3.9")
    await (await bench.open()).pause(seconds=1)
    engine = await bench.live(shop())
    assert engine.snapshot().pause
    await bench.lands(engine, 1)


async def test_a_plan_is_not_applied_after_another_has_landed(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.ready(shop("/mine"))
    plan = await engine.plan_push()
    await bench.push(shop("/theirs"))
    with pytest.raises(Refused, match="after this plan was made"):
        await engine.apply(plan)
    assert routes_on(gateway) == ["theirs"]


async def test_a_revert_after_a_trial_leaves_the_rest_alone_and_says_how_to_end_it(bench):
    a, b = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/older"))
    await bench.push(shop())
    await bench.push(shop("/trial"), gateways=[b])
    plan = await (await bench.ready()).plan_revert()
    assert (plan.revision.number, plan.writes) == (2, ())
    assert f"push --resume --gateway {bench.name(b)}" in " ".join(plan.notes)
    assert (await bench.push(gateways=[b], resume=True)).ok
    assert (routes_on(a), routes_on(b)) == (["orders"], ["orders"])


async def test_a_revision_that_emptied_the_fleet_is_left_and_not_sent_again(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop())
    await bench.push(shop("/crashes"))
    gateway.restart()
    await bench.revert()
    assert routes_on(gateway) == ["orders"]


async def test_a_revert_can_be_undone_and_the_last_verdict_on_a_config_holds(bench):
    (gateway,) = await bench.gateways("3.9")
    for name in ("a", "b", "a"):
        await bench.push(shop(f"/{name}"))
    await bench.revert()
    await bench.revert(1)
    await bench.push(shop("/c"), resume=True)
    assert (await bench.revert()).revision == 1
    await bench.revert(2)
    assert (routes_on(gateway), (await bench.outcomes())[1]) == (["b"], "reverted")


async def test_a_revert_that_every_gateway_refuses_moves_nothing(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop())
    await bench.push(shop("/new"))
    gateway.rejecting = True
    assert bench.results(await bench.revert()) == ["rejected"]
    snapshot = await bench.status()
    assert (snapshot.last_valid.number, bench.states(snapshot)) == (2, ["in-sync"])


async def test_a_pause_made_after_a_plan_outlasts_resume_and_a_trial(bench):
    a, b = await bench.gateways("3.9", "3.9")
    other = await bench.open()
    for gateways in ([], [bench.name(b)]):
        engine = await bench.ready(shop(f"/new-{len(gateways)}"))
        plan = await engine.plan_push(gateways)
        await other.pause([bench.name(b)], "mine")
        await engine.apply(plan, resume=True)
        assert bench.view(await bench.status(), b).pause.reason == "mine"
        await other.resume([bench.name(b)])
    assert posts(a, b) == [1, 0]


async def test_a_short_pause_does_not_replace_a_longer_one(bench):
    await bench.gateways("3.9")
    engine = await bench.open()
    await engine.pause(reason="freeze")
    assert (await engine.pause(reason="coffee", seconds=60)).reason == "freeze"
    assert (await bench.push(shop(), resume=True)).ok
    await engine.pause()
    assert (await bench.push(shop(), resume=True)).ok
    assert (await bench.status()).pause is None


async def test_pushing_a_trial_to_the_fleet_ends_its_pause(bench):
    _, b = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    await bench.push(shop("/trial"), gateways=[b])
    outcome = await bench.push(shop("/trial"))
    assert (outcome.ok, bench.results(outcome)) == (True, ["applied", "unchanged"])
    assert not any(view.pause for view in (await bench.status()).gateways)


async def test_a_write_that_can_reach_no_gateway_leaves_history_alone(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop())
    await (await bench.open()).pause([bench.name(gateway)])
    assert not (await bench.push(shop("/new"))).ok
    assert await bench.outcomes() == {1: "valid"}
