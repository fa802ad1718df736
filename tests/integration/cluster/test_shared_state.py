"""What is particular to history in Secrets. The rest is in the suite for both stores."""

import random
import time

import pytest

from engine.cluster import shelf
from engine.errors import Refused, StoreError
from engine.history.store import BODY_GRACE
from tests.integration.cluster.helpers import only_fleet
from tests.support.kube import encoded


def wanting(number):
    return lambda ledger: setattr(ledger, "wanted", number)


def secret_names(kube):
    return {secret["metadata"]["name"] for secret in kube.get("secrets")["items"]}


@pytest.fixture
async def store(kube, connect):
    kube.add_gateway()
    cluster = await connect()
    return cluster.store(only_fleet(cluster))


async def test_state_is_found_under_another_address_of_the_server(kube, connect, store):
    renamed = kube.kubeconfig(cluster={"server": f"https://localhost:{kube.server.port}"})
    teammate, watcher = await connect(kubeconfig=renamed), await connect(kube.role_token("watch"))
    fleet = only_fleet(teammate)
    await store.read()
    assert not await teammate.has_state(fleet)
    await store.update(wanting(7))
    assert await teammate.has_state(fleet)
    assert (await teammate.store(fleet).read()).wanted == 7
    assert not await watcher.has_state(only_fleet(watcher))


async def test_read_only_reads_and_writes_nothing(kube, connect, store):
    await store.update(wanting(1))
    cluster = await connect(read_only=True)
    fleet = only_fleet(cluster)
    reader = cluster.store(fleet)
    before = kube.get("secrets")["items"]
    for write in (
        lambda: reader.update(wanting(2)),
        lambda: reader.put_body("a", b"a"),
        reader.lock("ana").__aenter__,
        cluster.leadership(fleet, "ana").__aenter__,
    ):
        with pytest.raises(Refused, match="read-only"):
            await write()
    assert (await reader.read()).wanted == 1
    assert (kube.get("secrets")["items"], kube.get("leases")["items"]) == (before, [])


async def test_no_part_outlives_its_body(kube, store, monkeypatch):
    monkeypatch.setattr(shelf, "PART", 1000)
    for _ in range(2):
        await store.put_body("big", random.Random(1).randbytes(2500))
        assert sum("-body-" in name for name in secret_names(kube)) == 3
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + BODY_GRACE + 1)
    await store.sweep()
    assert not any("-body-" in name for name in secret_names(kube))


@pytest.mark.parametrize(
    "damage",
    [
        {"data": {"data": encoded(b"junk")}},
        {"metadata": {"annotations": {"kongtui/parts": "bystander"}}},
        {"metadata": {"annotations": None}},
    ],
)
async def test_damage_is_reported_and_left_alone(kube, store, damage):
    await store.update(wanting(1))
    (name,) = secret_names(kube)
    kube.create("Secret", "bystander")
    kube.patch("secrets", name, damage)
    before = kube.get("secrets")["items"]
    for attempt in (store.read, lambda: store.update(wanting(2))):
        with pytest.raises(StoreError, match=f"{name} is damaged"):
            await attempt()
    assert kube.get("secrets")["items"] == before
    kube.request("DELETE", "secrets", name)
    assert (await store.read()).wanted is None
