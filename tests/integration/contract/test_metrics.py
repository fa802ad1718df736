"""What the Prometheus plugin counts. Real gateways keep their counters, so names are new."""

import math
import uuid

import msgspec
import pytest

from engine.kong.metrics import PluginRow, coverage_of, parse_metrics
from tests.support.waiting import until


@pytest.fixture
def name():
    return f"r-{uuid.uuid4().hex[:8]}"


def prometheus(kong, **config):
    on = {"status_code_metrics": True, "latency_metrics": True} | config
    return {"name": "prometheus", "config": on if kong.release >= (3, 0) else {}}


def service(kong, name, plugins=()):
    """Its backend is the gateway's own Status API."""
    route = {"name": name, "paths": [f"/{name}"], "plugins": list(plugins)}
    return {"name": name, "url": kong.listener("status") + "/status", "routes": [route]}


async def counters(kong, url="/metrics"):
    return parse_metrics((await kong.get(url)).raise_for_status().content)


async def coverage(kong):
    return coverage_of(msgspec.convert(await kong.rows("/plugins"), list[PluginRow]))


async def statuses(kong, route, url="/metrics"):
    responses = (await counters(kong, url)).responses
    return {(s.status, s.by_kong): count for s, count in responses.items() if s.route == route}


async def counting(kong, name):
    """A database gateway takes up a route and a plugin at different moments."""

    async def counted():
        await kong.get(f"{kong.listener('proxy')}/{name}")
        return await statuses(kong, name)

    await until(counted)


async def test_statuses_are_counted_by_route_and_say_who_answered(kong, name):
    guarded = service(kong, f"x{name}", [{"name": "key-auth"}])
    await kong.hold(services=[service(kong, name), guarded], plugins=[prometheus(kong)])
    await kong.answers(401, f"/x{name}")
    await counting(kong, f"x{name}")
    for _ in range(3):
        await kong.get(f"{kong.listener('proxy')}/{name}")
    says = kong.release >= (3, 0)
    assert await statuses(kong, name) == {(200, False if says else None): 3}
    assert (401, True if says else None) in await statuses(kong, f"x{name}")
    on_status_port = await statuses(kong, name, kong.listener("status") + "/metrics")
    assert on_status_port == await statuses(kong, name)
    found = await counters(kong)
    assert found.buckets[name, math.inf] == found.buckets[name, 60000] == 3
    assert name in found.milliseconds
    assert await coverage(kong) == "all"


async def test_kong_itself_answers_503_for_an_upstream_whose_targets_are_drained(kong, name):
    pool = {"name": f"{name}.test", "targets": [{"target": "127.0.0.1:9", "weight": 0}]}
    pooled = service(kong, name) | {"url": f"http://{name}.test"}
    await kong.hold(upstreams=[pool], services=[pooled], plugins=[prometheus(kong)])
    await kong.answers(503, f"/{name}")
    await counting(kong, name)
    assert set(await statuses(kong, name)) == {(503, True if kong.release >= (3, 0) else None)}


async def test_no_route_and_the_admin_api_show_only_in_the_total(kong, name):
    await kong.hold(services=[service(kong, name)], plugins=[prometheus(kong)])
    await counting(kong, name)
    before = await counters(kong)
    for _ in range(7):
        assert (await kong.get(f"{kong.listener('proxy')}/nowhere")).status_code == 404
    await kong.get("/status")
    after = await counters(kong)
    assert after.responses == before.responses
    assert after.finished - before.finished == 7 + 2  # With /status and one /metrics.


async def test_version_3_counts_nothing_until_it_is_told_to(kong, name):
    guarded = service(kong, f"x{name}", [{"name": "key-auth"}])
    await kong.hold(plugins=[{"name": "prometheus"}], services=[service(kong, name), guarded])
    await kong.answers(401, f"/x{name}")  # Until then, an earlier test's plugin may still count.
    await kong.answers(200, f"/{name}")
    if kong.release < (3, 0):
        await counting(kong, name)
    assert bool(await statuses(kong, name)) == (kong.release < (3, 0))
    assert await coverage(kong) == ("all" if kong.release < (3, 0) else "off")


async def test_the_page_is_there_with_no_plugin(kong):
    assert (await counters(kong)).finished > 0
    assert await coverage(kong) == "none"


async def test_a_route_with_no_service_is_counted_only_by_newer_versions(kong, name):
    bare = {"name": f"x{name}", "paths": [f"/x{name}"]}
    await kong.hold(routes=[bare], services=[service(kong, name)], plugins=[prometheus(kong)])
    await counting(kong, name)
    await kong.answers(503, f"/x{name}")
    assert bool(await statuses(kong, f"x{name}")) == (kong.release >= (3, 9))
