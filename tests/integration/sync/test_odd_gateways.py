"""A gateway that answers oddly is its own problem, and not the fleet's."""

import json

import pytest

from engine.simulator.wire import Reply
from tests.support.configs import shop
from tests.support.waiting import until

DEEP = b'{"a":' * 2000 + b"1" + b"}" * 2000


@pytest.mark.parametrize(
    "body", [b'{"fields": {"services": 5}}', b'{"flattened_errors": ["x"]}', DEEP], ids=len
)
async def test_an_odd_refusal_is_sent_once_and_its_peers_are_still_refilled(bench, body):
    odd, sound, _ = await bench.gateways("3.9", "3.9", "3.9")
    engine = await bench.live(shop())
    landed = (await bench.lands(engine, 1)) and sound.hash
    odd.fail(Reply(400, {}, body), method="POST", path="/config")
    odd.restart()
    await until(lambda: len(odd.writes) == 2)
    await bench.polls(odd)
    sound.restart()
    await until(lambda: sound.hash == landed)
    assert len(odd.writes) == 2


async def test_a_refusal_that_echoes_the_token_is_stored_without_it(bench):
    (gateway,) = await bench.gateways("3.9")
    gateway.fail("echo", method="POST")
    outcome = await bench.push(shop(), token="the-admin-token")
    assert not outcome.ok
    assert "<masked-secret>" in outcome.summary + repr(outcome.deliveries)
    stored = b"".join(path.read_bytes() for path in bench.folder.rglob("history.db*"))
    assert b"<masked-secret>" in stored
    assert b"the-admin-token" not in stored + repr(outcome).encode()


@pytest.mark.parametrize("profile", ["3.9", "3.9-postgres"])
async def test_a_list_that_never_ends_is_waited_for_only_once(bench, profile):
    _, endless = await bench.gateways("3.9", profile)
    await bench.push(shop())
    if not endless.database:
        endless.load(json.dumps(shop(port=7)).encode())
    endless.fail("endless-pages", seconds=0.1)
    engine = await bench.ready(shop(port=8), timeout=1)
    await engine.survey()
    asked = len(endless.requests)
    outcome = await engine.apply(await engine.plan_push())
    assert bench.results(outcome) == ["applied", "skipped"]
    assert "did not end in time" in repr(outcome.deliveries)
    # The push reads it again in the background, but ends long before that read does.
    pages = ["offset=" in request.query for request in endless.requests]
    assert sum(pages[asked:]) < 0.75 * sum(pages[:asked])


async def test_live_sync_goes_on_beside_a_list_that_never_ends_and_reads_it_once_it_does(bench):
    sound, endless = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop(), timeout=1, self_heal=True)
    await bench.lands(engine, 1)
    endless.fail("endless-pages", seconds=0.1)
    endless.load(json.dumps(shop(port=7)).encode())
    bench.edit(shop(port=8))
    await bench.lands(engine, 2)
    endless.clear_faults()
    await until(lambda: endless.hash == sound.hash)


async def test_status_ends_and_names_the_list_that_does_not(bench):
    sound, endless = await bench.gateways("3.9", "3.9")
    await bench.push(shop())
    endless.load(json.dumps(shop(port=7)).encode())
    endless.fail("endless-pages", seconds=0.1)
    snapshot = await bench.status(timeout=0.5)
    assert bench.view(snapshot, sound).sync == "in-sync"
    assert "did not end in time" in repr(bench.view(snapshot, endless))
