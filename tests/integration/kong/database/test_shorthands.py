"""Old field names that Kong gives back on every read, as Enterprise's Redis settings are."""

from dataclasses import replace

import pytest

from engine.compat.check import check_profile
from engine.compat.profile import build_from_root
from engine.config.schema import Schemas
from engine.kong.database.apply import SyncFailed
from engine.simulator.gateway import Gateway
from tests.integration.kong.database.rig import Rig, on_simulator
from tests.support.plugins import CACHE

TIMEOUTS = ("connect_timeout", "send_timeout", "read_timeout")


@pytest.fixture
async def kong():
    async with on_simulator(Gateway("3.9-postgres", plugins={"cache": CACHE})) as rig:
        known = rig.profile.schemas
        schemas = Schemas(known.entities, {**known.plugins, "cache": CACHE})
        build = build_from_root(await rig.admin.get("/"))
        yield Rig(rig.admin, replace(rig.profile, build=build, schemas=schemas), rig.gateway)


def cache(**config):
    return {"plugins": [{"name": "cache", "config": config}]}


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ({}, None),
        ({"redis": {"timeout": 500}}, {"redis": dict.fromkeys(TIMEOUTS, 500)}),
        ({"redis": {"timeout": 2000}}, None),
        ({"redis": {"read_timeout": 900}}, {"redis": {"read_timeout": 900}}),
        (
            {"redis": {"cluster_addresses": ["r.test:7000"]}},
            {"redis": {"cluster_nodes": [{"ip": "r.test", "port": 7000}]}},
        ),
        ({"replicas": [{"timeout": 7}]}, {"replicas": [dict.fromkeys(TIMEOUTS, 7)]}),
    ],
)
async def test_what_kong_echoes_is_not_a_difference(kong, written, stored):
    await kong.sync(cache(**written))
    assert "timeout" in (await kong.only("plugins"))["config"]["redis"]
    assert await kong.holds(cache(**written))
    (plugin,) = await kong.config()
    assert plugin.fields.get("config") == stored


async def test_a_dump_with_both_spellings_is_the_same_config(kong):
    await kong.sync(cache(redis={"read_timeout": 900, "cluster_addresses": ["r.test:7000"]}))
    dump = cache(**(await kong.only("plugins"))["config"])
    assert dump["plugins"][0]["config"]["redis"]["timeout"] == 2000
    assert check_profile(kong.load(dump), kong.profile, 0).findings == ()
    assert (await kong.plan(dump)).writes == ()


async def test_two_spellings_that_differ_are_refused_as_kong_refuses_them(kong):
    config = cache(redis={"timeout": 500, "read_timeout": 900})
    reply = await kong.admin.request("POST", "/plugins", json=config["plugins"][0])
    assert (reply.status, b"values mismatch" in reply.body) == (400, True)
    found = check_profile(kong.load(config), kong.profile, 0).findings[0]
    assert (found.rule, found.field) == ("field-combination", "config.redis.timeout")


async def test_an_undo_does_not_send_the_echo_that_kong_would_refuse(kong):
    await kong.sync(cache(redis={"read_timeout": 900}))
    before = await kong.rows()
    change = cache(redis={"read_timeout": 800})
    change["plugins"].append({"name": "cors"})
    change["routes"] = [{"name": "cart", "paths": ["/cart"]}]
    plan = await kong.plan(change)
    with pytest.raises(SyncFailed) as failed:
        await kong.apply(plan, refuse=len(plan.writes) - 1)
    assert failed.value.left == []
    assert await kong.rows() == before
