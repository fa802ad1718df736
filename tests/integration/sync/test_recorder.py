"""The flight recorder, on fleets that something else feeds."""

import asyncio

from engine.history import ledger
from engine.simulator.gateway import Gateway
from tests.support.configs import as_bytes, push_as_controller, routes_on, shop


def pool(path, *targets):
    return shop(path, upstreams=[{"name": "pool", "targets": [{"target": t} for t in targets]}])


async def feed(bench, document, *gateways):
    for gateway in gateways:
        await asyncio.to_thread(push_as_controller, bench.server(gateway).url, document)


def reads(gateway):
    return sum(request.path == "/services" for request in gateway.requests)


async def test_equal_content_is_one_group_and_the_odd_gateway_stands_out(bench):
    gateways = await bench.gateways("3.9", "3.9", "3.9")
    await feed(bench, shop("/a", "/b"), *gateways)
    snapshot = await bench.status()
    assert len({view.config_hash for view in snapshot.gateways}) == 3
    assert len({view.content for view in snapshot.gateways}) == 1
    assert bench.states(snapshot) == ["in-sync"] * 3

    await feed(bench, shop("/a"), gateways[1])
    assert bench.states(await bench.status()) == ["in-sync", "drifted", "in-sync"]
    engine = await bench.ready()
    (found,) = (await engine.inspector.compare("peers", bench.name(gateways[1]))).sets
    assert [(c.action, c.type, c.name) for c in found.changes] == [("delete", "routes", "b")]
    assert [reads(gateway) for gateway in gateways] == [1, 2, 1]
    assert not any(
        request.path == "/config" and request.method == "GET" for request in gateways[0].requests
    )


async def test_a_gateway_with_a_custom_plugin_is_read_through_its_export(bench):
    plugins = {
        "team-auth": {
            "fields": [{"config": {"type": "record", "fields": [{"a": {"type": "string"}}]}}]
        }
    }
    (gateway,) = await bench.gateways(Gateway(plugins=plugins))
    gateway.load(as_bytes(shop(plugins=[{"name": "team-auth", "config": {"a": "b"}}])))
    assert (await bench.status()).last_valid.entities == 3
    assert ([r.path for r in gateway.requests].count("/config"), reads(gateway)) == (1, 0)


async def test_revisions_that_differ_only_in_targets_fold_and_a_revert_skips_them(bench):
    (gateway,) = await bench.gateways("3.9")
    times = {}
    for document in [
        pool("/old", "127.0.0.1:1"),
        *(pool("/new", f"127.0.0.1:{n}") for n in range(2, 7)),
    ]:
        await feed(bench, document, gateway)
        snapshot = await bench.status()
        times = {revision.number: revision.time for revision in snapshot.revisions} | times
    assert [(r.number, r.time) for r in snapshot.revisions] == [(n, times[n]) for n in (6, 2, 1)]
    assert {event.revision for event in snapshot.events} <= {6, 2, 1}
    await bench.revert()
    assert routes_on(gateway) == ["old"]


async def test_a_config_that_comes_back_is_a_new_point_on_the_timeline(bench):
    (gateway,) = await bench.gateways("3.9")
    for path in ("/a", "/b", "/a"):
        await feed(bench, shop(path), gateway)
        await bench.status()
    await bench.revert()
    assert routes_on(gateway) == ["b"]


async def test_retention_keeps_the_last_valid_revision_and_those_that_run(bench, monkeypatch):
    monkeypatch.setattr(ledger, "KEPT_REVISIONS", 2)
    straggler, other = await bench.gateways("3.9", "3.9")
    await bench.push(shop("/v1"))
    await (await bench.open()).pause([bench.name(straggler)])
    for number in range(2, 7):
        await bench.push(shop(f"/v{number}"))
    for _ in range(4):
        await bench.push(shop(plugins=[{"name": "no-such"}]))
    assert sorted(await bench.outcomes()) == [1, 5, 6, 9, 10]
    assert routes_on(other) == ["v6"]


async def test_an_entitys_history_lists_the_revisions_that_changed_it(bench):
    await bench.gateways("3.9")
    for document in (shop("/a"), shop("/a", "/b"), shop("/a", "/b", port=81), shop("/a", port=81)):
        await bench.push(document)
    inspector = (await bench.open()).inspector
    for entity, expected in (
        (("routes", "b"), [(4, "delete"), (2, "create")]),
        (("services", "shop"), [(3, "update"), (1, "create")]),
    ):
        assert [
            (r.number, action) for r, action in await inspector.entity_history(*entity)
        ] == expected
