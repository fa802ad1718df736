"""Writes that nobody asked for must not reach the wrong gateways, or undo a person's work."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from engine.errors import Refused
from engine.history.store import LOCK_WAIT
from engine.sync.notices import after_resume
from tests.support.configs import as_bytes, posts, routes_on, save, shop
from tests.support.waiting import until


@pytest.mark.parametrize("self_heal", [False, True])
@pytest.mark.parametrize("first", [shop("/new"), "{broken"], ids=["edit", "broken edit"])
async def test_no_unasked_write_reaches_gateways_of_another_fleet(bench, self_heal, first):
    gateways = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    for gateway in gateways:
        gateway.restart()
        gateway.load(as_bytes(shop("/billing")))
    sent = posts(*gateways)
    engine = await bench.live(first, self_heal=self_heal)
    await bench.alert(engine, "never seen")
    bench.edit(shop("/newer"))
    await bench.polls(gateways[0], 25)
    assert posts(*gateways) == sent
    assert set((await bench.outcomes()).values()) == {"valid", "observed"}
    assert (await engine.apply(await engine.plan_push())).ok


async def test_a_process_whose_ledger_is_gone_stops_writing(bench):
    paused, other = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    await engine.pause([bench.name(paused)])
    with closing(sqlite3.connect(bench.folder / "state" / "history.db")) as db, db:
        db.execute("UPDATE ledgers SET data = 'junk', version = version + 1")
    await bench.alert(engine, "deleted or replaced")
    bench.edit(shop("/new"))
    await bench.polls(other, 25)
    assert (posts(paused, other), engine.not_ready() is not None) == ([1, 1], True)


async def test_a_hotfix_lands_in_a_freeze_and_resume_says_what_comes_next(bench):
    (gateway,) = await bench.gateways("3.9")
    live = await bench.live(shop())
    await bench.lands(live, 1)
    await live.pause(reason="freeze")
    bench.edit(shop("/orders", "/frozen"))
    await until(lambda: live.snapshot().next_rollout)

    engine = await bench.ready(shop("/hotfix"))
    plan = await engine.plan_push()
    assert any(f"follows another source, {bench.file}" in note for note in plan.notes)
    with pytest.raises(Refused, match="paused") as refusal:
        await engine.apply(plan)
    assert "--keep-paused" in refusal.value.hint
    assert (await engine.apply(plan, keep_paused=True)).ok
    await until(lambda: "hotfix" in live.snapshot().next_rollout)
    await bench.polls(gateway)
    assert (routes_on(gateway), live.snapshot().pause.reason) == (["hotfix"], "freeze")

    coming = after_resume((await bench.open()).snapshot(), ())
    assert "create route frozen" in coming
    assert "delete route hotfix" in coming
    await engine.resume()
    await bench.lands(live, 3)
    await until(lambda: live.snapshot().next_rollout is None)


@pytest.mark.parametrize("older", [False, True], ids=["own note", "ledger of an older kongtui"])
async def test_a_restart_is_not_a_change_of_the_source(bench, older):
    (gateway,) = await bench.gateways("3.9")
    live = await bench.live(shop())
    await bench.lands(live, 1)
    await bench.close(live)
    await bench.push(shop("/hotfix"))
    if older:
        with closing(sqlite3.connect(bench.folder / "state" / "history.db")) as db, db:
            db.execute("UPDATE ledgers SET data = json_remove(CAST(data AS TEXT), '$.following')")
    live = await bench.live()
    await bench.alert(live, "The source differs from r2")
    await bench.polls(gateway)
    assert routes_on(gateway) == ["hotfix"]
    bench.edit(shop("/next"))
    await bench.lands(live, 3)


async def test_a_change_made_while_live_sync_was_down_rolls_out(bench):
    await bench.gateways("3.9")
    live = await bench.live(shop())
    await bench.lands(live, 1)
    await bench.close(live)
    await bench.lands(await bench.live(shop("/new")), 2)


async def test_live_sync_stops_at_a_change_that_leaves_no_route(bench):
    (gateway,) = await bench.gateways("3.9")
    folder = bench.folder / "kong"
    folder.mkdir()
    save(folder / "routes.yaml", shop("/a", "/b"))
    save(folder / "users.yaml", {"_format_version": "3.0", "consumers": [{"username": "ana"}]})
    live = await bench.live(sources=(str(folder),))
    await bench.lands(live, 1)
    (folder / "routes.yaml").unlink()
    await bench.alert(live, "holds back: this would leave no route")
    assert routes_on(gateway) == ["a", "b"]
    assert (await live.apply(await live.plan_push())).ok
    assert routes_on(gateway) == []


@pytest.mark.parametrize("watched", [True, False])
async def test_a_known_config_sent_by_someone_else_is_drift(bench, watched):
    changed, _ = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    await bench.push(shop("/new"))
    if watched:
        await bench.shows(engine := await bench.live(), "in-sync", "in-sync")
    changed.load(as_bytes(shop("/old")))
    sent = posts(changed)
    if not watched:
        assert bench.states(await bench.status()) == ["drifted", "in-sync"]
        engine = await bench.live()
    await bench.shows(engine, "drifted", "in-sync")
    await bench.polls(changed)
    told = [e.text for e in await engine.events(50) if e.outcome == "drifted"]
    assert told == [f"{bench.name(changed)} was changed outside kongtui: it now runs r1"]
    assert posts(changed) == sent
    await bench.shows(await bench.live(self_heal=True), "in-sync", "in-sync")


async def test_a_gateway_that_missed_a_push_is_behind_not_drifted(bench):
    missed, _ = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/old"))
    missed.fail("reset")
    await bench.push(shop("/new"))
    missed.clear_faults()
    assert bench.states(await bench.status()) == ["pending", "in-sync"]


async def test_the_watcher_is_not_the_author_of_what_it_saw(bench):
    (gateway,) = await bench.gateways("3.9")
    gateway.load(as_bytes(shop()))
    (revision,) = (await bench.status()).revisions
    assert (revision.author, "@" in revision.noticed_by) == ("unknown", True)


async def test_a_revert_marks_only_what_it_undoes(bench):
    gateways = await bench.gateways("3.9", "3.9", "3.9")
    await bench.push(shop("/first"))
    for gateway in gateways:
        gateway.load(as_bytes(shop("/second")))
    engine = await bench.ready(shop("/third"), bake=60)
    pushing = asyncio.create_task(engine.apply(await engine.plan_push()))
    await until(lambda: engine.rollout() and engine.rollout().phase == "baking")
    engine.steer("stop")
    await pushing
    for gateway in gateways:
        gateway.load(as_bytes(shop("/second")))
    await bench.revert()
    assert [routes_on(gateway) for gateway in gateways] == [["first"]] * 3
    assert await bench.outcomes() == {1: "valid", 2: "reverted", 3: "observed"}


async def test_writers_that_wait_for_the_lock_give_up_together(bench, monkeypatch):
    await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    holder = await bench.ready(shop("/new"), bake=60)
    holding = asyncio.create_task(holder.apply(await holder.plan_push()))
    await until(lambda: holder.rollout() and holder.rollout().phase == "baking")
    waiter = await bench.ready(shop("/other"))
    plan, store, waits = await waiter.plan_push(), waiter._journal.store, []
    lock = store.lock

    def spy(who, wait):
        waits.append(max(wait, 0))
        return lock(who, wait)

    monkeypatch.setattr(store, "lock", spy)
    tries = [waiter.apply(plan), *(waiter._applier.recover() for _ in range(3))]
    results = await asyncio.gather(*tries, return_exceptions=True)
    assert all(isinstance(result, Refused) for result in results)
    assert sum(waits) < 1.5 * LOCK_WAIT
    holder.steer("stop")
    await holding


async def test_a_database_that_only_others_have_filled_is_not_refilled(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(shop())
    await bench.push({"_format_version": "3.0"}, state="theirs", allow_deletes=True)
    await bench.push(shop("/billing", _info={"select_tags": ["billing"]}), state="theirs")
    sent = posts(gateway)
    await bench.alert(await bench.live(), "never seen")
    await bench.polls(gateway)
    assert posts(gateway) == sent
