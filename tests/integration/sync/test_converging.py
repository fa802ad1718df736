"""Gateways that do not give back what they were sent."""

import json

import httpx

from engine.simulator.gateway import Gateway
from tests.support.configs import routes_on, shop
from tests.support.waiting import until


class Capping(Gateway):
    """Stores no more than `most` retries, as a plugin's own code might."""

    most = 3

    async def handle(self, api, method, target, headers=(), body=b"", *rest):
        if method in ("PUT", "PATCH") and target.startswith("/services"):
            row = json.loads(body)
            body = json.dumps(row | {"retries": min(row.get("retries", 5), self.most)}).encode()
        return await super().handle(api, method, target, headers, body, *rest)


def retrying(retries, *paths):
    document = shop(*paths)
    document["services"][0]["retries"] = retries
    return document


async def test_what_kong_gives_back_after_a_write_is_not_drift(bench):
    (kong,) = await bench.gateways(Capping("3.9-postgres"))
    assert (await bench.push(retrying(9, "/good"))).ok
    outcome = await bench.push(retrying(9, "/bad"))
    assert outcome.ok
    assert "retries of service shop" in outcome.deliveries[0].message
    assert bench.states(await bench.status()) == ["in-sync"]

    assert (await bench.revert()).ok
    assert routes_on(kong) == ["good"]
    writes = len(kong.writes)
    await bench.shows(await bench.live(self_heal=True), "in-sync")
    await bench.polls(kong, 30)
    assert len(kong.writes) == writes


async def test_a_revert_that_kong_ignores_fails_and_names_the_field(bench):
    (kong,) = await bench.gateways(Capping("3.9-postgres"))
    await bench.push(retrying(3))
    await bench.push(retrying(1))
    kong.most = 1
    outcome = await bench.revert()
    assert (outcome.ok, bench.results(outcome)) == (False, ["failed"])
    assert "retries of service shop" in outcome.deliveries[0].message
    assert bench.states(await bench.status()) == ["pending"]


async def test_self_heal_stops_when_kong_ignores_it(bench):
    (kong,) = await bench.gateways(Capping("3.9-postgres"))
    await bench.push(retrying(3))
    engine = await bench.live(self_heal=True)
    await bench.shows(engine, "in-sync")
    kong.most, writes = 1, len(kong.writes) + 1
    async with httpx.AsyncClient(base_url=bench.server(kong).url) as admin:
        await admin.patch("/services/shop", json={"retries": 1})
    alert = await bench.alert(engine, "self-heal has stopped")
    assert "retries of service shop" in alert.text
    await bench.polls(kong, 30)
    assert len(kong.writes) == writes + 3


async def test_self_heal_stops_when_another_tool_keeps_changing_a_field(bench):
    (kong,) = await bench.gateways("3.9")
    await bench.push(retrying(3))
    engine = await bench.live(self_heal=True)

    def retries():
        return [row["retries"] for row in kong.tables["services"].values()]

    async with httpx.AsyncClient(base_url=bench.server(kong).url) as admin:
        for theirs in (4, 6, 7, 8):
            await until(lambda: retries() == [3])
            await bench.shows(engine, "in-sync")
            await admin.post("/config", json=retrying(theirs))
    alert = await bench.alert(engine, "self-heal has stopped")
    assert "retries of service shop" in alert.text
    assert retries() == [8]
