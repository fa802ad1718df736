import json

import httpx
import pytest

from engine.config.kinds import KINDS
from engine.fleet import Target
from engine.kong import tables
from engine.kong.admin import Admin
from engine.kong.failures import GatewayError
from engine.kong.tables import read_tables
from engine.options import AdminOptions
from tests.integration.kong.database.rig import on_simulator

POOLS = {
    "upstreams": [
        {"name": name, "targets": [{"target": f"127.0.0.1:{n}", "weight": n} for n in range(3)]}
        for name in "abcde"
    ]
}


async def test_every_page_is_read_and_targets_of_weight_0_too(kong, monkeypatch):
    await kong.sync(POOLS)
    monkeypatch.setattr(tables, "PAGE_SIZE", 2)
    found = await read_tables(kong.admin, ["targets"])
    assert list(found) == ["targets"]
    assert sorted(row["weight"] for row in found["targets"]) == sorted([0, 1, 2] * 5)


async def test_a_type_that_the_gateway_lacks_is_left_out(kong):
    found = await read_tables(kong.admin, [*KINDS, "consumer_groups", "routes?size=1"])
    assert found.keys() == kong.profile.schemas.entities.keys() - {"filter_chains"}


async def test_a_gateway_with_no_database_is_read_alike():
    async with on_simulator("3.9") as kong:
        kong.gateway.load(json.dumps({"_format_version": "3.0", **POOLS}).encode())
        assert len((await read_tables(kong.admin, KINDS))["targets"]) == 15


@pytest.mark.parametrize(("fault", "after"), [(404, 0), (404, 1), ("html", 0), (500, 1)])
async def test_a_failed_page_never_reads_as_a_shorter_table(faulty, monkeypatch, fault, after):
    await faulty.sync(POOLS)
    monkeypatch.setattr(tables, "PAGE_SIZE", 2)
    faulty.gateway.fail(fault, path="/upstreams", after=after)
    with pytest.raises(GatewayError):
        await read_tables(faulty.admin, ["upstreams"])


@pytest.mark.parametrize("step", [0, 1])
async def test_a_list_with_no_end_is_given_up_and_its_links_are_not_followed(monkeypatch, step):
    asked = []

    async def body():
        page = {"data": [], "offset": f"at {len(asked) * step}", "next": "/elsewhere"}
        yield json.dumps(page).encode()

    def answer(request):
        asked.append(request.url.path)
        return httpx.Response(200, content=body())

    monkeypatch.setattr(tables, "MAX_PAGES", 20)
    target = Target("kong", "http://kong", dial=lambda _: httpx.MockTransport(answer))
    with pytest.raises(GatewayError, match="does not end"):
        await read_tables(Admin(target, AdminOptions(), read_only=True, timeout=5), ["routes"])
    assert asked == ["/routes"] * (20 if step else 2)
