"""Whatever a gateway answers, the border gives a value that is safe to use, or a clear error."""

import asyncio
import json
import os
import time
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.compat.check import check
from engine.compat.render import read_back, render
from engine.compat.shipped import NAMES, shipped
from engine.config.diff import diff
from engine.config.kinds import KINDS
from engine.config.model import DEFAULT_OWNER
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.fleet import Target
from engine.kong import tables
from engine.kong.admin import Admin
from engine.kong.database.apply import apply_sync
from engine.kong.database.plan import holds, plan_sync
from engine.kong.database.read import as_config, read_live
from engine.kong.failures import GatewayError
from engine.kong.forms import SchemaForm
from engine.kong.rejections import Rejected
from engine.kong.replies import Reply, quoted, spellings
from engine.kong.schemas import ProfileReader
from engine.kong.status import read_node, read_status
from engine.kong.tables import collection, read_tables
from engine.kong.whole import send_whole
from engine.options import AdminOptions
from engine.simulator import wire
from engine.simulator.gateway import Gateway
from engine.simulator.transport import Transport
from tests.simulation.virtual import VirtualLoop
from tests.unit.config.loading import load

SEEDS = range(int(os.environ.get("KONGTUI_TEST_SCHEDULES", 30)))
CONFIG = load((Path(__file__).parents[3] / "examples/kong.yaml").read_bytes()).config
PLUGINS = sorted({plugin.fields["name"] for plugin in CONFIG.of("plugins").values()})


def admin_of(gateway, **options):
    target = Target("kong", "http://kong:8001", dial=lambda _: Transport(gateway))
    return Admin(target, AdminOptions(**options), read_only=False, timeout=10)


def on_virtual_time(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine), runner.get_loop().time()


async def go_on():
    pass


async def outcomes(gateway, paths, use):
    """How many seeds were used to the end, and how many were refused at the border."""
    used = refused = 0
    for seed in SEEDS:
        gateway.clear_faults()
        gateway.fail("odd", path=Random(seed).choice(paths), seed=seed)
        try:
            await use()
            used += 1
        except GatewayError:
            refused += 1
    return used, refused


@pytest.mark.parametrize("profile", ["2.8", "3.9-postgres"])
async def test_what_a_gateway_says_of_itself(profile):
    gateway = Gateway(profile)
    admin = admin_of(gateway)

    async def use():
        status, node = await read_status(admin), await read_node(admin)
        json.dumps([status.memory, status.requests / 3, node.lag], allow_nan=False)
        hash((node.build, node.build.release, node.build.label))

    assert all(await outcomes(gateway, ["/", "/status"], use))


async def test_memory_that_is_no_number_costs_only_that_figure():
    body = {"server": {"total_requests": 1}, "memory": {"workers_lua_vms": []}}
    body["memory"]["workers_lua_vms"] = [{"http_allocated_gc": f"{n} MiB"} for n in ("nan", 2.5)]
    gateway = Gateway()
    gateway.fail(wire.json_reply(200, body))
    assert (await read_status(admin_of(gateway))).memory == 2.5


@pytest.mark.parametrize("profile", ["2.8", "3.9"])
async def test_schemas(profile):
    gateway = Gateway(profile)
    admin = admin_of(gateway)
    node = await read_node(admin)

    async def use():
        found = await ProfileReader().read(admin, node, {}, CONFIG.tables, PLUGINS)
        check(CONFIG, [(found, ["kong"])], now=time.time())

    paths = [f"/schemas/{name}" for name in (*CONFIG.tables, *(f"plugins/{p}" for p in PLUGINS))]
    assert all(await outcomes(gateway, paths, use))


async def test_an_empty_schema_is_refused_and_not_kept_for_the_other_gateways():
    odd, sound, reader = Gateway(), Gateway(), ProfileReader()
    odd.fail(wire.json_reply(200, {}), path="/schemas/routes")
    node = await read_node(admin_of(sound))
    with pytest.raises(GatewayError, match="fields"):
        await reader.read(admin_of(odd), node, {}, ["routes"], [])
    profile = await reader.read(admin_of(sound), node, {}, ["routes"], [])
    assert "paths" in profile.schemas.of("routes").fields


@pytest.mark.parametrize("name", NAMES)
def test_every_real_schema_is_accepted(name):
    schemas = shipped(name).schemas
    for schema in (*schemas.entities.values(), *schemas.plugins.values()):
        assert Reply(200, json.dumps(schema).encode(), None, None).json(SchemaForm) == schema


@pytest.mark.parametrize("name", ["2.8-postgres", "3.9-postgres"])
async def test_rows(name):
    gateway, profile = Gateway(name), shipped(name)
    admin, shapes, rendered = admin_of(gateway), Shapes([profile.schemas]), render(CONFIG, profile)

    def plan(wanted, live):
        return plan_sync(wanted, live, profile, shapes, adopt=False, now=time.time())

    first = plan(rendered, await read_live(admin))
    await apply_sync(admin, first, gate=go_on, progress=lambda *_: None)

    async def use():
        live, now = await read_live(admin), time.time()
        owned = as_config(live.tables, profile, shapes, DEFAULT_OWNER, now)
        diff(owned, CONFIG, Masker(shapes, [owned]))
        assert read_back(live.tables, profile, shapes, now=now).digest
        holds(rendered, live, profile, shapes, now, ())
        for wanted in (rendered, render(CONFIG.with_entities(()), profile)):
            found = plan(wanted, live)
            for write in found.writes:
                write.request(found.layout, found.plain)

    paths = [collection(entity_type) for entity_type in CONFIG.tables if entity_type != "targets"]
    assert all(await outcomes(gateway, paths, use))


async def refusal_of(gateway, **options):
    with pytest.raises(Rejected) as refusal:
        await send_whole(admin_of(gateway, **options), render(CONFIG, shipped("3.9")), go_on)
    return refusal.value


async def test_an_odd_refusal_is_a_refusal_and_is_not_sent_again():
    gateway = Gateway()
    bodies = [b"", b"{}", b'{"fields": {"services": 5}}', b'{"a":' * 2000 + b"1" + b"}" * 2000]
    for body in bodies:
        gateway.fail(wire.Reply(400, {}, body), times=1)
        assert (await refusal_of(gateway)).status == 0  # It says nothing of other gateways.
    for seed in SEEDS:
        gateway.fail("odd-refusal", times=1, seed=seed)
        assert all(finding.message for finding in (await refusal_of(gateway)).findings)
    assert len(gateway.writes) == len(bodies) + len(SEEDS)


async def test_a_refusal_that_echoes_credentials_is_masked():
    gateway = Gateway()
    gateway.fail("echo")
    headers = (("Authorization", "Bearer s3cret/one"), ("X-Team", "s3cret'two"), ("X-Env", "bad"))
    said = (await refusal_of(gateway, token="s3cret\\three", headers=headers)).message
    assert "s3cret" not in said
    assert said.startswith("bad request")
    assert said.count("<masked-secret>") == 3


async def test_a_huge_refusal_is_cut_short():
    gateway = Gateway()
    gateway.fail("huge", times=1)
    gateway.fail(wire.json_reply(400, {"fields": {"routes": ["bad"] * 100_000}}))
    for _ in range(2):
        assert sum(len(f.message) for f in (await refusal_of(gateway)).findings) < 2000


def test_a_cut_never_leaves_a_part_of_a_secret():
    secret = "s3cret-and-more"
    for start in range(970, 1010):
        text = f"{'a' * start} {secret} and so on {'b' * 50}"
        assert "s3" not in quoted(text, spellings([secret]))
        assert "s3" not in quoted(text, ()).replace(secret, "")


TEXT = st.text('"\\[]{}a', max_size=4)
JSON = st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(JSON, st.sampled_from([40, 80, 2000]))
def test_depth_is_limited_whatever_the_strings_hold(value, depth):
    level = f'{{"x": {json.dumps(value)}, "a": '.encode()
    reply = Reply(200, level * depth + b"1" + b"}" * depth, None, None)
    if depth == 40:
        assert reply.json()["x"] == value
    else:
        with pytest.raises(GatewayError, match="nested too deeply"):
            reply.json()


def test_a_list_that_never_ends_has_a_deadline():
    gateway = Gateway()
    gateway.fail("endless-pages", seconds=2)

    async def read():
        with pytest.raises(GatewayError, match="did not end in time"):
            await read_tables(admin_of(gateway), KINDS)

    assert on_virtual_time(read())[1] <= 20


def test_a_slow_gateway_whose_lists_end_is_read_whole():
    gateway = Gateway(boot_config=render(CONFIG, shipped("3.9")).payload)
    gateway.delay = 2
    found, seconds = on_virtual_time(read_tables(admin_of(gateway), KINDS))
    assert sum(map(len, found.values())) == len(CONFIG)
    assert seconds > 30


@pytest.mark.parametrize(("limit", "said"), [("MAX_ENTITIES", "entities"), ("LARGE_REPLY", "MB")])
async def test_a_read_has_a_size_as_a_whole(monkeypatch, limit, said):
    gateway = Gateway(boot_config=render(CONFIG, shipped("3.9")).payload)
    admin = admin_of(gateway)
    pages = [await admin.request("GET", collection(t)) for t in CONFIG.tables if t != "targets"]
    largest = max(len(p.body) if said == "MB" else len(p.json()["data"]) for p in pages)
    monkeypatch.setattr(tables, limit, largest + 1)
    with pytest.raises(GatewayError, match=said):
        await read_tables(admin, KINDS)


def test_a_read_of_a_database_rides_out_a_short_outage():
    gateway = Gateway("3.9-postgres")
    gateway.fail("database-outage", path="/routes", times=1, seconds=1.5)
    live, _ = on_virtual_time(read_live(admin_of(gateway)))
    assert live.tables["routes"] == []
