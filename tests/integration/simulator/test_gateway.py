"""The simulator's options and controls. Kong's own behaviour is in tests/contract."""

import json
import ssl

import httpx
import pytest
import trustme

from engine.simulator.gateway import Database, Gateway
from engine.simulator.server import Server
from engine.simulator.transport import Transport
from tests.support.gateways import BackgroundFleet, simulated

YAML = {"Content-Type": "text/yaml"}


def config(**entities):
    return json.dumps({"_format_version": "3.0", **entities}).encode()


def shop(port):
    return config(services=[{"host": "a", "port": port, "routes": [{"paths": ["/orders"]}]}])


def admin(gateway):
    return httpx.AsyncClient(transport=Transport(gateway), base_url="http://kong:8001")


async def settings(gateway):
    return (await admin(gateway).get("/")).json()["configuration"]


async def test_a_restart_comes_back_empty_or_on_the_boot_config():
    plain, booted = Gateway(), Gateway(boot_config=shop(80))
    before = booted.hash, booted.node_id
    for gateway in (plain, booted):
        gateway.load(shop(81))
        await admin(gateway).get("/status")
        gateway.restart()
    assert (plain.hash, plain.tables["services"]) == ("0" * 32, {})
    assert (booted.hash == before[0], booted.node_id == before[1]) == (True, False)
    assert (await admin(plain).get("/status")).json()["server"]["total_requests"] == 1
    assert "declarative_config" in await settings(booted)
    assert "declarative_config" not in await settings(plain)


async def test_an_upgrade_migrates_the_database():
    gateway = Gateway("2.8-postgres")
    kong = admin(gateway)
    await kong.put("/routes/r", json={"paths": [r"/a/\d+"]})
    await kong.post(
        "/plugins", json={"name": "rate-limiting", "config": {"day": 1, "redis_host": "a"}}
    )
    gateway.restart("3.9-postgres")
    assert (await kong.get("/")).json()["version"] == "3.9.3"
    assert (await kong.get("/routes/r")).json()["paths"] == [r"~/a/\d+"]
    assert (await kong.get("/plugins")).json()["data"][0]["config"]["redis"]["host"] == "a"


async def test_only_gateways_given_one_database_share_it():
    database = Database()
    fleet = [Gateway("3.9-postgres", database=d) for d in (database, database, None)]
    await admin(fleet[0]).put("/consumers/app", json={})
    assert [len(gateway.tables["consumers"]) for gateway in fleet] == [1, 1, 0]
    first, second, other = [(await settings(gateway))["pg_database"] for gateway in fleet]
    assert first == second != other


async def test_a_database_out_of_reach():
    gateway = Gateway("3.9-postgres")
    gateway.database_reachable = False
    kong = admin(gateway)
    assert (await kong.get("/status")).json()["database"] == {"reachable": False}
    assert (await kong.get("http://kong:8100/status/ready")).status_code == 503
    assert (await kong.put("/consumers/app", json={})).status_code == 500


async def test_data_planes_follow_their_control_plane():
    control = Gateway("3.7-postgres", role="control_plane")
    older, newer = control.data_planes = [Gateway(p, role="data_plane") for p in ("3.4", "3.9")]
    await admin(control).put("/services/s", json={"host": "a"})
    before = older.hash
    await admin(control).post("/services/s/routes", json={"paths": ["/a"]})
    listed = (await admin(control).get("/clustering/data-planes")).json()["data"]
    assert {p["version"]: (p["sync_status"], p["config_hash"]) for p in listed} == {
        "3.4.2": ("normal", older.hash),
        "3.9.3": ("kong_version_incompatible", "0" * 32),
    }
    assert older.hash != before
    assert (await admin(older).get("http://kong:8000/a")).status_code == 200
    assert (await admin(newer).get("http://kong:8000/a")).status_code == 404
    with pytest.raises(httpx.ConnectError):
        await admin(older).get("/")


async def test_token_prefix_and_the_log():
    gateway = Gateway(token="t", prefix="/admin")
    kong, token = admin(gateway), {"kong-admin-token": "t"}
    assert (await kong.get("/admin")).status_code == 401
    assert (await kong.get("/status", headers=token)).status_code == 404
    assert (await kong.get("http://kong:8100/status")).status_code == 200
    await kong.get("http://kong:8000/orders")
    await kong.post("/admin/schemas/services/validate", json={}, headers=token)
    await kong.post("/admin/config?check_hash=1", content=shop(80), headers=token | YAML)
    assert len(gateway.requests) == 5
    (write,) = gateway.writes
    assert (write.method, write.path, write.headers["Kong-Admin-Token"]) == ("POST", "/config", "t")


async def test_custom_plugins_flavors_and_limits():
    async def status(body, **options):
        return (
            await admin(Gateway(**options)).post("/config", content=body, headers=YAML)
        ).status_code

    team = {"type": "record", "fields": [{"team": {"type": "string", "required": True}}]}
    plugins = {"team-auth": {"fields": [{"config": team}]}}
    good = config(plugins=[{"name": "team-auth", "config": {"team": "a"}}])
    assert await status(good, plugins=plugins) == 201
    assert await status(good) == 400
    assert await status(config(plugins=[{"name": "team-auth"}]), plugins=plugins) == 400
    look_ahead = config(routes=[{"paths": ["~/(?!a)"]}])
    assert await status(look_ahead, router_flavor="traditional") == 201
    assert await status(config(routes=[{"expression": "true"}]), router_flavor="expressions") == 201
    assert await status(shop(80), router_flavor="expressions") == 201
    assert await status(shop(80), profile="3.4", router_flavor="expressions") == 400
    assert await status(shop(80), max_body=10) == 413


def test_each_gateway_makes_up_its_own_secrets():
    fleet = [Gateway(boot_config=config(plugins=[{"name": "session"}])) for _ in range(2)]
    assert len({p["config"]["secret"] for g in fleet for p in g.tables["plugins"].values()}) == 2


def test_gateways_share_the_rows_of_one_large_config():
    large = config(routes=[{"paths": [f"/{n}"]} for n in range(1000)])
    first, second = Gateway(boot_config=large), Gateway(boot_config=large)
    assert first.tables is second.tables
    first.load(shop(80))
    assert len(second.tables["routes"]) == 1000


@pytest.mark.parametrize(("port", "status"), [(80, 200), (9, 503)])
async def test_the_proxy_stands_in_for_the_backend(port, status):
    gateway = Gateway(boot_config=shop(port))
    assert (await admin(gateway).get("http://kong:8000/orders")).status_code == status


async def test_a_transport_that_is_down():
    transport = Transport(Gateway())
    transport.down = True
    with pytest.raises(httpx.ConnectError):
        await httpx.AsyncClient(transport=transport).get("http://kong:8001/")


async def test_a_server_drops_its_connections_and_returns_on_the_same_ports():
    async with simulated("3.9") as (server,), httpx.AsyncClient(trust_env=False) as client:
        listen = (await client.get(server.url)).json()["configuration"]
        assert listen["admin_listen"] == [server.name]
        assert f"http://{listen['proxy_listen'][0]}" == server.proxy_url
        server.gateway.fail("drip", times=1)
        async with client.stream("GET", server.url) as reply:
            await server.stop()
            with pytest.raises(httpx.TransportError):
                await reply.aread()
        with pytest.raises(httpx.ConnectError):
            await client.get(server.status_url)
        await server.start()
        assert (await client.get(f"{server.status_url}/status")).status_code == 200


async def test_tls():
    authority = trustme.CA()
    serving, trusting = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    async with (
        Server(Gateway(), tls=serving) as server,
        httpx.AsyncClient(verify=trusting, trust_env=False) as client,
    ):
        listen = (await client.get(server.url)).json()["configuration"]["admin_listen"]
    assert (server.url, listen) == (f"https://{server.name}", [f"{server.name} ssl"])


def test_a_background_fleet_serves_a_blocking_client():
    with (
        BackgroundFleet("2.8", Gateway("3.4-postgres")) as fleet,
        httpx.Client(trust_env=False) as client,
    ):
        assert [client.get(url).json()["version"] for url in fleet.urls.split(",")] == [
            "2.8.5",
            "3.4.2",
        ]
        fleet.run(fleet.servers[0].stop())
        with pytest.raises(httpx.ConnectError):
            client.get(fleet.servers[0].url)
