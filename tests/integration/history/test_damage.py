"""A local history that is damaged, or that a newer kongtui wrote, loses as little as it can."""

import json
import random
import sqlite3
from contextlib import AsyncExitStack, closing

import pytest

from engine.errors import StoreError
from engine.history.ledger import Event, Pause, Revision
from engine.history.local import LocalStore

PAUSE = Pause("ana", 1.0, "incident")


@pytest.fixture
async def open_store(tmp_path):
    async with AsyncExitStack() as stack:

        def open_store(fleet):
            store = LocalStore(tmp_path, fleet)
            stack.push_async_callback(store.close)
            return store

        for store in map(open_store, "ab"):
            await store.update(fill)
            await store.put_body("body", b"config")
            await store.add_events([event(1), event(2), event(3)])
        yield open_store


def fill(ledger):
    facts = {"outcome": "valid", "origin": "file", "author": "ana", "entities": 1}
    ledger.add(Revision(number=0, digest="body", time=1.0, **facts))
    ledger.pause, ledger.gateway_pauses = PAUSE, {"one": PAUSE, "two": PAUSE}


def event(number):
    return Event(time=float(number), who="ana", action="push", outcome="done", text="landed")


def sql(folder, query, *values):
    with closing(sqlite3.connect(folder / "history.db")) as db, db:
        return db.execute(query, values).fetchall()


async def is_whole(store):
    return (await store.read()).pause == PAUSE and await store.get_body("body") == b"config"


@pytest.mark.parametrize("junk", [b"{", "text", 5, b'{"time": "x"}', b'{"who": "\xff"}'])
async def test_a_bad_event_costs_only_that_event(open_store, tmp_path, junk):
    sql(tmp_path, "UPDATE events SET data = ? WHERE id = 2", junk)
    assert await open_store("a").events(10) == [event(3), event(1)]
    assert await is_whole(open_store("a"))


@pytest.mark.parametrize("change", ["data = 'junk'", "data = 5", "version = 'x'"])
async def test_a_bad_ledger_costs_only_that_fleet_its_ledger(open_store, tmp_path, change):
    running = open_store("a")
    await running.read()
    sql(tmp_path, f"UPDATE ledgers SET {change} WHERE fleet = 'a'")
    with pytest.raises(StoreError, match=r"is damaged, and was renamed to a\.damaged-"):
        await open_store("a").read()
    assert await is_whole(open_store("b"))
    restarted = open_store("a")
    assert ((await restarted.read()).revisions, len(await restarted.events(10))) == ([], 3)
    for attempt in (running.read, lambda: running.update(fill)):
        with pytest.raises(StoreError, match="deleted or replaced"):
            await attempt()


async def test_a_bad_page_costs_only_what_is_on_it(open_store, tmp_path):
    running, noise = open_store("a"), random.Random(1).randbytes(50_000)
    await running.read()
    await running.put_body("large", noise)
    ((page,),) = sql(tmp_path, "SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    ((size,),) = sql(tmp_path, "PRAGMA page_size")
    with (tmp_path / "history.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with pytest.raises(StoreError, match=r"was moved to history\.db\.damaged-"):
        await open_store("b").events(10)
    assert await is_whole(open_store("b"))
    assert await running.get_body("large") == noise
    await open_store("a").update(lambda ledger: setattr(ledger, "pause", None))
    assert (await running.read()).pause is None  # It has moved to the repaired file too.


async def test_fields_of_a_newer_version_stay_with_their_records(open_store, tmp_path):
    def stored():
        return json.loads(sql(tmp_path, "SELECT data FROM ledgers WHERE fleet = 'a'")[0][0])

    newer = stored() | {"budget": {"left": 3}}
    for record in (newer["revisions"][0], newer["pause"], *newer["gateway_pauses"].values()):
        record["ticket"] = "OPS-1"
    sql(tmp_path, "UPDATE ledgers SET data = ? WHERE fleet = 'a'", json.dumps(newer).encode())

    def change(ledger):
        ledger.judge(1, "reverted")
        ledger.add(ledger.revisions[0])
        ledger.pause = Pause("bo", 2.0, "another")
        del ledger.gateway_pauses["two"]

    await open_store("a").update(change)
    after = stored()
    assert after["budget"] == {"left": 3}
    assert [(r["outcome"], r.get("ticket")) for r in after["revisions"]] == [
        ("reverted", "OPS-1"),
        ("reverted", None),
    ]
    assert (after["pause"]["who"], after["pause"].get("ticket")) == ("bo", None)
    assert {name: p["ticket"] for name, p in after["gateway_pauses"].items()} == {"one": "OPS-1"}
