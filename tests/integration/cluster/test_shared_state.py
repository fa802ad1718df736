"""What is particular to history in Secrets. The rest is in the suite for both stores."""

import base64
import json
import random
import time
import zlib

import msgspec
import pytest

from engine.cluster import secret_storage
from engine.errors import Refused, StoreError
from engine.history.ledger import Event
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
    monkeypatch.setattr(secret_storage, "PART", 1000)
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
async def test_damage_is_reported_and_left_alone(kube, connect, store, damage):
    await store.update(wanting(1))
    await store.read()
    (name,) = secret_names(kube)
    kube.create("Secret", "bystander")
    kube.patch("secrets", name, damage)
    before = kube.get("secrets")["items"]
    for attempt in (store.read, lambda: store.update(wanting(2))):
        with pytest.raises(StoreError, match=f"{name} is damaged"):
            await attempt()
    assert kube.get("secrets")["items"] == before
    kube.request("DELETE", "secrets", name)
    with pytest.raises(StoreError, match="deleted or replaced"):
        await store.update(wanting(3))
    cluster = await connect()
    assert (await cluster.store(only_fleet(cluster)).read()).wanted is None


async def test_a_bad_event_costs_only_itself_and_newer_fields_stay(kube, connect, store):
    await store.update(wanting(1))
    (name,) = secret_names(kube)
    event = Event(time=1.0, who="ana", action="push", outcome="done", text="landed")
    await store.add_events([event])
    stored = [msgspec.to_builtins(event) | {"ticket": "OPS-1"}, {"time": "never"}]
    for secret, document in ((name, {"format": 1, "new": 5}), (f"{name}-events", stored)):
        packed = zlib.compress(json.dumps(document).encode())
        kube.patch("secrets", secret, {"data": {"data": encoded(packed)}})

    def document(secret):
        packed = base64.b64decode(kube.get("secrets", secret)["data"]["data"])
        return json.loads(zlib.decompress(packed))

    await store.add_events([event])
    await store.update(wanting(2))
    assert await store.events(10) == [event, event]
    assert document(f"{name}-events")[0]["ticket"] == "OPS-1"
    assert (document(name)["new"], document(name)["wanted"]) == (5, 2)
