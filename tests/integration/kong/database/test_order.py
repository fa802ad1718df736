"""Orders of writes that random configs seldom call for, or that are about more than guards."""

import pytest

from engine.simulator.gateway import Gateway
from tests.integration.kong.database.checks import assert_never_open, is_parked
from tests.integration.kong.database.configs import GUARD, an_id, route, shop
from tests.integration.kong.database.rig import on_simulator


def steps(kong):
    return [f"{method} {path.split('/')[1]}" for method, path, _ in kong.admin.writes]


def in_service(kong):
    routes = (moment["routes"].values() for moment in kong.admin.moments)
    return [[route["name"] for route in then if not is_parked(route)] for then in routes]


async def safely(kong, config):
    """Sync, and give the number of routes that could be matched after each write."""
    start = await kong.rows()
    await kong.sync(config)
    assert_never_open(kong.admin.moments, start, await kong.rows())
    return [len(names) for names in in_service(kong)]


@pytest.mark.parametrize(
    ("matchers", "plugin"),
    [
        ({"paths": ["/a"], "methods": ["GET"]}, GUARD),
        ({"protocols": ["grpc"], "paths": ["/a"]}, GUARD),
        ({"protocols": ["udp"], "destinations": [{"port": 9}]}, None),
        ({"protocols": ["tls"], "snis": ["a.example"]}, None),
        ({"protocols": ["tls_passthrough"], "snis": ["a.example"]}, None),
    ],
)
async def test_a_new_route_matches_nothing_until_its_plugins_exist(kong, matchers, plugin):
    config = {"host": "127.0.0.1", "port": 9}
    plugin = plugin or {"name": "tcp-log", "config": config, "protocols": matchers["protocols"]}
    assert await safely(kong, {"routes": [{**matchers, "plugins": [plugin]}]}) == [0, 0, 1]


async def test_an_expression_route_is_held_back_too():
    async with on_simulator(Gateway("3.9-postgres", router_flavor="expressions")) as kong:
        guarded = {"name": "a", "expression": 'http.path == "/a"', "plugins": [GUARD]}
        assert await safely(kong, {"routes": [guarded]}) == [0, 0, 1]


async def test_a_route_with_only_its_services_guards_is_written_once(kong):
    await safely(kong, shop(route(), plugins=[GUARD]))
    assert steps(kong) == ["PUT services", "PUT plugins", "PUT routes"]


async def test_a_route_goes_before_its_guards(kong):
    await kong.sync(
        shop(route("cart", GUARD), plugins=[{"name": "acl", "config": {"allow": ["a"]}}])
    )
    await safely(kong, {})
    assert steps(kong) == ["PUT routes", "DELETE routes", "DELETE plugins", "DELETE services"]


async def test_an_open_catch_all_never_stands_in_for_a_guarded_route(kong):
    await kong.sync(shop(route("all", paths=["/"]), route("cart", GUARD)))
    live = in_service(kong)
    await kong.sync({})
    live += in_service(kong)
    assert ["cart"] in live
    assert ["all"] not in live


async def test_a_service_gets_its_new_guard_before_its_new_backend(kong):
    await kong.sync(shop(route()))
    await kong.sync(shop(route(), port=81, plugins=[GUARD]))
    assert steps(kong) == ["PUT plugins", "PUT services"]


async def test_a_route_stays_in_service_while_its_guard_is_exchanged(kong):
    await kong.sync(shop(route("cart", GUARD)))
    assert await safely(kong, shop(route("cart", {"name": "jwt"}))) == [1, 1]


@pytest.mark.parametrize("scope", [{}, {"service": "shop"}, {"route": "cart"}])
async def test_a_route_stays_in_service_while_its_guard_changes_id(kong, scope):
    await kong.sync({**shop(route()), "plugins": [GUARD | scope]})
    renumbered = {**shop(route()), "plugins": [{**GUARD, **scope, "id": an_id("plugins")}]}
    assert set(await safely(kong, renumbered)) == {1}
    assert (await kong.only("plugins"))["id"] == an_id("plugins")


async def test_an_id_is_not_changed_at_the_cost_of_someone_elses_route(kong):
    await kong.add("/routes", name="theirs", paths=["/theirs"])
    lookup = {"_info": {"default_lookup_tags": {"routes": ["shared"]}}}
    await kong.sync({**lookup, "plugins": [{**GUARD, "route": "theirs"}]})
    renumbered = {**lookup, "plugins": [{**GUARD, "route": "theirs", "id": an_id("plugins")}]}
    plan = await kong.plan(renumbered)
    (finding,) = plan.findings
    assert (finding.severity, finding.field) == ("error", "id")
    assert "route theirs" in finding.message
    assert plan.writes


async def test_a_route_stays_in_service_while_it_and_its_service_change_id(kong):
    await kong.sync(shop(route("cart", GUARD), plugins=[{"name": "jwt"}]))
    cart = route("cart", GUARD, id=an_id("routes"))
    assert 0 not in await safely(kong, shop(cart, plugins=[{"name": "jwt"}], id=an_id("services")))


async def test_a_renamed_consumer_keeps_its_id_and_others_credentials(kong):
    await kong.sync({"consumers": [{"username": "old", "custom_id": "7"}]})
    key = await kong.add("/consumers/old/key-auth")
    await kong.sync({"consumers": [{"username": "new", "custom_id": "7"}]})
    assert steps(kong) == ["PUT consumers"]
    assert await kong.only("keyauth_credentials") == key
    await kong.sync({"consumers": [{"username": "new", "custom_id": "7"}, {"username": "old"}]})
    assert {c["username"]: c["id"] for c in await kong.all("consumers")}["new"] == key["consumer"][
        "id"
    ]


async def test_an_update_keeps_the_time_of_creation(kong):
    await kong.add("/routes", name="cart", paths=["/old"], created_at=1_600_000_000)
    await kong.sync({"routes": [route()]}, adopt=True)
    assert (await kong.only("routes"))["created_at"] == 1_600_000_000


async def test_a_field_that_is_taken_out_returns_to_its_default(kong):
    def pool(**fields):
        return {"upstreams": [{"name": "pool", "targets": [{"target": "127.0.0.1", **fields}]}]}

    await kong.sync(pool(weight=0, tags=["blue"]))
    await kong.sync(pool())
    assert (await kong.only("targets"))["weight"] == 100
