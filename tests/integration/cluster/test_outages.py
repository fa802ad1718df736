"""The API server restarts, freezes, or stops letting us watch."""

import asyncio
import time

import httpx
import pytest

from engine.cluster import lease
from engine.errors import Refused, StoreError
from tests.integration.cluster.helpers import client_for, only_fleet, only_target, pods_of, serving
from tests.support.kube import rule
from tests.support.waiting import until, wait_until


async def test_a_restart_is_shown_and_then_survived(kube, connect):
    async with serving() as port:
        stays, goes = kube.add_gateway(admin=port), kube.add_gateway()
        cluster = await connect(kube.role_token("operate"))
        fleet = only_fleet(cluster)
        store = cluster.store(fleet)
        async with client_for(fleet.targets[0]) as client:
            await client.get("/")
            kube.server.stop()
            await until(lambda: "connection refused" in (only_fleet(cluster).stale or ""))
            assert only_fleet(cluster).targets == fleet.targets
            with pytest.raises(httpx.ConnectError, match="API server"):
                await client.get("/")
            with pytest.raises(StoreError, match="API server"):
                await store.read()
            kube.server.start()  # Blocks, so the watches cannot see what comes next.
            kube.remove_pod(goes)
            new = kube.add_gateway()
            await until(lambda: not only_fleet(cluster).stale)
            assert pods_of(only_fleet(cluster)) == {stays, new}
            assert (await client.get("/")).text == "kong"


async def test_a_watch_that_has_fallen_behind_lists_again(kube, connect):
    old = kube.add_gateway()
    cluster = await connect()
    # Nothing here awaits, so the watch meets no outage, only a server that has forgotten: 410.
    new = kube.add_gateway()
    kube.remove_pod(old)
    kube.server.restart()
    await until(lambda: pods_of(only_fleet(cluster)) == {new})
    assert only_fleet(cluster).stale is None


async def test_a_freeze_is_shown_and_stops_writers_in_time(kube, connect, monkeypatch):
    monkeypatch.setattr(lease, "DURATION", 3)
    first = kube.add_gateway()
    cluster = await connect(timeout=1)
    fleet = only_fleet(cluster)
    async with cluster.leadership(fleet, "run") as run, cluster.store(fleet).lock("run") as held:
        assert run.leading
        with kube.server.frozen():
            # Blocks the loop too: no task has to run for a holder to know that its time is up.
            frozen = time.monotonic()
            wait_until(lambda: not run.leading)
            assert time.monotonic() - frozen < lease.DURATION
            with pytest.raises(Refused, match="lock was lost"):
                wait_until(held.check)
            await until(lambda: "does not answer" in (only_fleet(cluster).stale or ""))
        second = kube.add_gateway()
        await until(lambda: run.leading and not only_fleet(cluster).stale)
        await until(lambda: pods_of(only_fleet(cluster)) == {first, second})


async def test_listing_without_watching_is_stale_and_names_the_rule(kube, connect):
    first = kube.add_gateway()
    cluster = await connect(kube.token(rule("pods", "list")))
    assert "verbs: [list, watch]" in await until(lambda: only_fleet(cluster).stale)
    kube.remove_pod(first)
    await until(lambda: not only_fleet(cluster).targets)


async def test_changes_in_other_namespaces_do_not_disturb_the_watch(kube, connect):
    """They make the server send a bookmark two seconds before each watch ends."""
    kube.add_gateway()
    elsewhere = kube.add_namespace()
    busy = kube.add_gateway(namespace=elsewhere)
    cluster = await connect(namespace=kube.namespace, timeout=3)
    query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": 5}
    path = f"/api/v1/namespaces/{kube.namespace}/pods"
    longer = asyncio.create_task(asyncio.to_thread(kube.server.client.get, path, params=query))
    problems = set()

    def outlasted():
        kube.set_status(busy, elsewhere, message=str(time.time()))
        problems.add(only_fleet(cluster).stale)
        return longer.done()

    await until(outlasted)
    assert "BOOKMARK" in longer.result().text
    assert problems == {None}


async def test_odd_text_in_a_pod_does_not_break_the_watch(kube, connect):
    cluster = await connect()
    kube.add_gateway(env={"NOTE": "a\x85b\u2028c\nd"})
    await until(cluster.fleets)
    assert (only_target(cluster).dbmode, only_fleet(cluster).stale) == ("off", None)


async def test_closing_leaves_no_task(kube, connect):
    before = asyncio.all_tasks()
    async with serving() as port:
        kube.add_gateway(admin=port)
        cluster = await connect()
        async with client_for(only_target(cluster)) as client:
            await client.get("/")
        await cluster.close()
    await until(lambda: asyncio.all_tasks() == before)
