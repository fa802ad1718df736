"""History, reverts and drift on a fleet that the Ingress Controller feeds, reached by URL."""

import asyncio

import httpx
import pytest

from engine.errors import Refused
from engine.sync.live import budget
from tests.support.configs import as_bytes, made_by_controller, push_as_controller, shop
from tests.support.waiting import until


async def feed(bench, document, *gateways):
    for gateway in gateways:
        await asyncio.to_thread(push_as_controller, bench.server(gateway).url, document)


async def fed(bench, *documents):
    """Two gateways that were watched while they took these configs."""
    gateways = await bench.gateways("3.9", "3.9")
    engine = await bench.live(sync=False)
    for number, document in enumerate(documents, 1):
        await feed(bench, document, *gateways)
        await runs(engine, number)
    return gateways, engine


async def runs(engine, number):
    def there():
        snapshot = engine.snapshot()
        on_it = {view.revision for view in snapshot.gateways} == {number}
        return on_it and snapshot.revisions[0].landed and snapshot

    return await until(there)


async def test_tags_show_that_a_fleet_is_managed_until_a_source_replaces_them(bench):
    await feed(bench, made_by_controller(), *await bench.gateways("3.9"))
    with pytest.raises(Refused, match="The Ingress Controller manages"):
        await bench.push(shop())
    snapshot = await bench.status()
    assert (snapshot.mode, snapshot.controller_health.state) == ("managed", "unknown")
    await bench.push(made_by_controller(503), force=True)  # An export has copies of the tags.
    assert (await bench.status()).fleet.controller is None


async def test_history_and_diffs_name_the_object(bench):
    _, engine = await fed(bench, made_by_controller(200), made_by_controller(500))
    line = "KongPlugin shop/answer: status_code 200 -> 500"
    snapshot = engine.snapshot()
    assert [(r.changes, r.gap) for r in snapshot.revisions] == [((line,), ""), ((), "")]
    assert snapshot.events[0].text == f"r2: {line}"
    (found,) = (await engine.inspector.compare("1", "2")).sets
    assert [change.k8s_object for change in found.changes] == ["KongPlugin shop/answer"]


async def test_of_two_pods_only_the_one_changed_by_hand_is_drifted(bench):
    (_, second), engine = await fed(bench, made_by_controller())
    await feed(bench, made_by_controller(418), second)
    await bench.shows(engine, "in-sync", "drifted")
    (found,) = (await engine.inspector.compare("peers", bench.name(second))).sets
    assert [(f.before, f.after) for f in found.changes[0].fields] == [(200, 418)]
    unseen = await bench.status(state="another")
    assert bench.states(unseen) == ["unknown"] * 2
    assert "does not say which one changed" in unseen.gateways[0].problem


async def test_a_missed_config_is_a_gap_and_a_revert_warns_of_it(bench, monkeypatch):
    gateways, engine = await fed(bench, made_by_controller(200))
    with monkeypatch.context() as spent:
        spent.setattr(budget.ReadBudget, "allows", lambda *_: False)
        for status in (201, 202):
            await feed(bench, made_by_controller(status), *gateways)
            await bench.polls(gateways[0], 3)
    assert (await runs(engine, 2)).revisions[0].gap == "missed"
    findings = (await engine.plan_revert()).findings
    assert [f.rule for f in findings if "before r2 was replaced" in f.message] == ["history-gap"]


async def test_time_with_nobody_watching_is_a_gap_too(bench):
    (gateway,) = await bench.gateways("3.9")
    for status in (200, 500):
        await feed(bench, made_by_controller(status), gateway)
        snapshot = await bench.status()
    assert [revision.gap for revision in snapshot.revisions] == ["unwatched", ""]


@pytest.mark.parametrize("target", ["127.0.0.1:9", "127.0.0.2:9"])
async def test_an_overwritten_revert_ends_its_pause_and_says_what_came_back(bench, target):
    gateways, engine = await fed(bench, made_by_controller(200), made_by_controller(500))
    await bench.revert(force=True, only=gateways)
    await bench.alert(engine, "revert to r1. That does not stop the controller")
    await feed(bench, made_by_controller(500, target), *gateways)
    await bench.alert(engine, "brought back reverted r2, as r3. KongPlugin shop/answer")
    snapshot = await runs(engine, 3)
    assert (snapshot.pause, snapshot.wanted, snapshot.last_valid.number) == (None, None, 1)


async def test_a_fixed_object_is_not_called_a_return(bench):
    gateways, engine = await fed(bench, made_by_controller(200), made_by_controller(500))
    await bench.revert(force=True)
    await feed(bench, made_by_controller(204), *gateways)
    snapshot = await runs(engine, 3)
    assert (snapshot.revisions[0].returns, snapshot.last_valid.number) == (None, 3)


async def test_targets_that_come_back_are_no_change_and_a_revert_marks_the_real_one(bench):
    a, b = (made_by_controller(500, f"127.0.0.{n}:9") for n in (1, 2))
    await fed(bench, made_by_controller(200), a, b, a)
    await bench.revert(force=True)
    outcomes = await bench.outcomes()
    assert (outcomes[1], outcomes[2], outcomes[4]) == ("valid", "reverted", "reverted")


async def test_cheap_reads_never_rest_and_dear_ones_keep_to_their_share(bench, monkeypatch):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(sync=False)
    for number in range(1, 13):
        gateway.load(as_bytes(shop(f"/v{number}")))
        await until(lambda n=number: engine.snapshot().gateways[0].revision == n, timeout=1.5)

    monkeypatch.setattr(budget, "SHARE", 1e-6)  # As if each read took Kong minutes.
    gateway.load(as_bytes(shop("/dear")))
    await runs(engine, 13)
    gateway.load(as_bytes(shop("/later")))
    await bench.polls(gateway)
    assert bench.states(engine.snapshot()) == ["in-sync"]
    assert len(engine.snapshot().revisions) == 13


async def test_a_database_that_was_watched_has_no_gap(bench):
    (kong,) = await bench.gateways("3.9-postgres")
    service = f"{bench.server(kong).url}/services/shop"
    fields = {"host": "127.0.0.1", "tags": ["managed-by-kongtui"]}
    async with httpx.AsyncClient(trust_env=False) as admin:
        await admin.put(service, json=fields)
        await bench.status()
        engine = await bench.live(sync=False)
        await bench.polls(kong)
        await admin.put(service, json=fields | {"retries": 1})
    await until(lambda: len(engine.snapshot().revisions) == 2)
    assert engine.snapshot().revisions[0].gap == ""
