"""What the engine relies on, asked of the local store and of the one in the cluster."""

import asyncio
import random
import time

import pytest

from engine.errors import Refused, StoreError
from engine.history.ledger import FORMAT, KEPT_EVENTS, Event, Ledger, Pause, Revision
from engine.history.local import LocalStore
from engine.history.store import BODY_GRACE
from tests.support.kube import connect, kube  # noqa: F401


@pytest.fixture(params=["local", "cluster"])
async def open_store(request, tmp_path, cluster_maker):
    """Each call gives a store as another process would open it."""
    stores = []

    async def open_store(fleet="a"):
        local = request.param == "local"
        stores.append(
            LocalStore(tmp_path / "state", fleet) if local else await cluster_maker(fleet)
        )
        return stores[-1]

    yield open_store
    for store in stores:
        await store.close()


@pytest.fixture
def cluster_maker(request):
    """Starts no server for the local store. In the cluster, it has only the operating Role."""
    if request.node.callspec.params["open_store"] == "local":
        return None
    server, connect_as = request.getfixturevalue("kube"), request.getfixturevalue("connect")
    server.add_gateway("a")
    server.add_gateway("b")
    token = server.role_token("operate")

    async def make(name):
        cluster = await connect_as(token)
        return cluster.store(next(f for f in cluster.fleets() if f.name.endswith(f"/{name}")))

    return make


def adding(digest):
    revision = Revision(
        number=0, digest=digest, outcome="valid", origin="file", time=1.0, author="a", entities=1
    )
    return lambda ledger: ledger.add(revision).number


def event(number):
    return Event(time=float(number), who="ana", action="push", outcome="ok", text=f"é {number}")


def pausing(reason):
    return lambda ledger: setattr(ledger, "pause", Pause("ana", 1.0, reason))


async def test_a_new_store_is_empty(open_store):
    store = await open_store()
    await store.sweep()
    assert (await store.read(), await store.events(10)) == (Ledger(), [])
    assert await store.read() is await store.read()
    with pytest.raises(StoreError, match="missing"):
        await store.get_body("absent")


async def test_another_process_sees_a_change_at_its_next_read(open_store):
    writer, reader = await open_store(), await open_store()
    assert await writer.update(adding("one")) == 1
    before = await reader.read()
    await writer.update(lambda ledger: None)
    await writer.add_events([event(1)])
    await writer.put_body("one", b"{}")
    assert await reader.read() is before
    await writer.update(pausing("incident"))
    assert ((await reader.read()).pause.reason, before.pause) == ("incident", None)


async def test_fleets_share_nothing(open_store):
    one, other = await open_store("a"), await open_store("b")
    await one.update(adding("x"))
    await one.put_body("x", b"x")
    await one.add_events([event(1)])
    assert (await other.read(), await other.events(1)) == (Ledger(), [])
    with pytest.raises(StoreError):
        await other.get_body("x")
    async with one.lock("ana"), other.lock("bo", wait=0) as held:
        held.check()


async def test_a_change_that_raises_changes_nothing(open_store):
    def half_done(ledger):
        adding("two")(ledger)
        raise Refused("paused")

    store = await open_store()
    await store.update(adding("one"))
    with pytest.raises(Refused, match="paused"):
        await store.update(half_done)
    assert [revision.digest for revision in (await store.read()).revisions] == ["one"]


async def test_writers_at_once_lose_nothing(open_store):
    stores = [await open_store() for _ in range(3)] * 4
    numbers = await asyncio.gather(*(s.update(adding(str(n))) for n, s in enumerate(stores)))
    await asyncio.gather(*(store.add_events([event(n)]) for n, store in enumerate(stores)))
    await asyncio.gather(*(store.put_body("same", b"body") for store in stores))
    ledger = await stores[0].read()
    assert [ledger.get(number).digest for number in numbers] == [str(n) for n in range(12)]
    assert {found.time for found in await stores[0].events(99)} == set(range(12))
    assert await stores[1].get_body("same") == b"body"


async def test_a_busy_local_store_fails_no_write(tmp_path, restless_threads):
    store = LocalStore(tmp_path, "a")
    for _ in range(80):
        await asyncio.gather(*(store.add_events([event(n)]) for n in range(12)))
    assert len(await store.events(1000)) == 960
    await store.close()


async def test_what_is_larger_than_a_secret_is_kept_whole(open_store):
    noise = random.Random(1).randbytes(2_000_000)
    writer, reader = await open_store(), await open_store()
    await writer.put_body("big", noise)
    await writer.put_body("empty", b"")
    await writer.update(pausing(noise[:1_100_000].hex()))
    assert (await reader.get_body("big"), await reader.get_body("empty")) == (noise, b"")
    assert (await reader.read()).pause.reason == noise[:1_100_000].hex()


async def test_a_sweep_drops_only_old_bodies_that_nothing_names(open_store, monkeypatch):
    store = await open_store()
    for digest in ("named", "orphan", "stored-again"):
        await store.put_body(digest, digest.encode())
    await store.update(adding("named"))
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + BODY_GRACE + 1)
    for digest in ("young", "stored-again"):
        await store.put_body(digest, digest.encode())
    await (await open_store()).sweep()
    for digest in ("named", "young", "stored-again"):
        assert await store.get_body(digest) == digest.encode()
    with pytest.raises(StoreError, match="missing"):
        await store.get_body("orphan")


async def test_events_are_newest_first_and_bounded(open_store):
    store = await open_store()
    await store.add_events([event(n) for n in range(KEPT_EVENTS)])
    await store.add_events([event(KEPT_EVENTS)])
    await store.sweep()
    assert await store.events(2) == [event(KEPT_EVENTS), event(KEPT_EVENTS - 1)]
    assert (await store.events(2 * KEPT_EVENTS))[-1] == event(1)


async def test_history_of_a_newer_format_is_left_alone(open_store):
    await (await open_store()).update(lambda ledger: setattr(ledger, "format", FORMAT + 1))
    store = await open_store()
    for attempt in (store.read, lambda: store.update(adding("x")), store.sweep, store.read):
        with pytest.raises(StoreError, match="newer kongtui"):
            await attempt()


async def test_the_lock_names_its_holder_and_never_blocks_a_pause(open_store):
    first, second = await open_store(), await open_store()
    async with first.lock("ana_b@laptop") as held:
        for store in (first, second):
            with pytest.raises(Refused, match=r"^ana_b@laptop is writing"):
                async with store.lock("ana_b@laptop", wait=0):
                    pass
        await second.update(pausing("stop"))
        assert (await first.read()).pause.reason == "stop"
        held.check()


async def test_writers_take_turns(open_store):
    log = []

    async def write(store, name):
        async with store.lock(name, wait=30):
            log.append(name)
            await store.update(adding(name))
            log.append(name)

    await asyncio.gather(*[write(await open_store(), name) for name in "abc"])
    assert log[::2] == log[1::2]
    assert sorted(log[::2]) == ["a", "b", "c"]


async def test_a_cancelled_holder_frees_the_lock(open_store):
    store, holding = await open_store(), asyncio.Event()

    async def hold():
        async with store.lock("ana"):
            holding.set()
            await asyncio.Future()

    task = asyncio.create_task(hold())
    await holding.wait()
    task.cancel()
    await asyncio.wait([task])
    async with (await open_store()).lock("bo", wait=0) as held:
        held.check()
