"""What holds with and without a database."""

import hashlib

from tests.support.waiting import until

SERVICE = {"name": "orders", "host": "127.0.0.1"}
NOBODY = {"id": "00000000-0000-4000-8000-000000000001"}


def route(name, *guards, **matchers):
    """A route that answers with its own name, so that it needs no backend."""
    answer = {"name": "request-termination", "config": {"status_code": 200, "message": name}}
    return {"name": name, **matchers, "plugins": [*guards, answer]}


async def test_root_tells_the_build(kong):
    settings = kong.root["configuration"]
    assert (await kong.get("/status")).headers["server"] == f"kong/{kong.root['version']}"
    assert settings["nginx_admin_client_max_body_size"] == "10m"
    assert {"role", "pg_host", "pg_port", "pg_database"} <= settings.keys()
    assert ("router_flavor" in settings) == (kong.release >= (3, 0))
    key_auth = kong.root["plugins"]["available_on_server"]["key-auth"]
    assert key_auth is True if kong.release < (3, 0) else key_auth["priority"] == 1250


async def test_status_has_a_hash_or_a_database(kong):
    for url in ("/status", kong.listener("status") + "/status"):
        status = (await kong.get(url)).json()
        assert ("configuration_hash" in status) == kong.dbless
        assert ("database" in status) == (not kong.dbless or kong.release < (3, 0))


async def test_requests_are_counted(kong):
    counts = [(await kong.get("/status")).json()["server"]["total_requests"] for _ in range(2)]
    assert counts[1] > counts[0]


async def test_the_status_api_serves_nothing_else(kong):
    assert (await kong.get(kong.listener("status") + "/services")).status_code == 404
    assert (await kong.get("/status/ready")).status_code == 404


async def test_schemas(kong):
    fields = (await kong.get("/schemas/services")).json()["fields"]
    assert next(f["port"] for f in fields if "port" in f)["between"] == [0, 65535]
    assert (await kong.get("/schemas/plugins/key-auth")).status_code == 200
    assert (await kong.get("/schemas/plugins/team-auth")).status_code == 404
    assert (await kong.get("/schemas/consumer_groups")).status_code == 404


async def test_validation_sees_what_schemas_do_not_show(kong, pems):
    async def refused(entity_type, **entity):
        reply = await kong.post(f"/schemas/{entity_type}/validate", json=entity)
        assert reply.status_code in (200, 400)
        return list(reply.json().get("fields", ()))

    assert await refused("routes", paths=["/a"], service=NOBODY) == []
    assert await refused("routes", paths=["/a"], service="orders") == ["service"]
    assert await refused("routes", name="no-matcher") == ["@entity"]
    assert await refused("routes", paths=[kong.regex("/(")]) == ["paths"]
    assert await refused("routes", paths=[kong.regex(r"/(?i)(?<id>\d+)")]) == []
    assert await refused("routes", paths=["/a%zz"]) == ["paths"]
    assert await refused("routes", hosts=["a b"]) == ["hosts"]
    modern = kong.release >= (3, 0)
    assert bool(await refused("routes", paths=[kong.regex("/(?!a)")])) == modern
    assert bool(await refused("routes", paths=["/a/../b"])) == modern
    assert await refused("services", name="my service", host="a") == ["name"]
    assert await refused("upstreams", name="127.0.0.1") == ["name"]
    assert await refused("consumers") == ["@entity"]
    assert await refused("plugins", name="rate-limiting") == ["@entity"]
    assert await refused("plugins", name="oauth2")
    assert await refused("certificates", cert=pems["cert"], key=pems["key"]) == []
    assert await refused("certificates", cert=pems["ca"], key=pems["key"]) == ["@entity"]
    assert await refused("ca_certificates", cert=pems["cert"]) == ["@entity"]
    assert await kong.rows("/routes") == []


async def test_rows_have_defaults_and_nulls(kong):
    await kong.hold(
        services=[{"name": "a", "url": "https://127.0.0.1/v2", "retries": None, "tags": ["x", "x"]}]
    )
    row = (await kong.get("/services/a")).json()
    assert (row["protocol"], row["port"], row["path"]) == ("https", 443, "/v2")
    assert (row["read_timeout"], row["retries"], row["tls_verify"]) == (60000, None, None)
    assert row["tags"] == ["x"]
    assert "url" not in row
    assert (await kong.get(f"/services/{row['id']}")).json() == row


async def test_lists_are_paged(kong):
    names = {f"c{n}" for n in range(5)}
    await kong.hold(consumers=[{"username": name} for name in names])
    assert len((await kong.get("/consumers?size=2")).json()["data"]) == 2
    assert sorted(row["username"] for row in await kong.rows("/consumers?size=2")) == sorted(names)
    assert (await kong.get("/consumers?size=1001")).status_code == 400


async def test_targets_are_listed_by_upstream_and_get_a_port(kong):
    await kong.hold(upstreams=[{"name": "pool", "targets": [{"target": "127.0.0.1", "weight": 0}]}])
    for path in ("targets", "targets/all"):
        assert [t["target"] for t in await kong.rows(f"/upstreams/pool/{path}")] == [
            "127.0.0.1:8000"
        ]
    assert (await kong.get("/targets")).status_code == 404
    assert len(await kong.rows("/upstreams/pool/health")) == 1


async def test_only_a_target_with_weight_and_health_checks_has_a_health(kong):
    targets = [{"target": "127.0.0.1:1", "weight": 0}, {"target": "127.0.0.1:2"}]
    checks = {"passive": {"unhealthy": {"timeouts": 1}}}
    checked = {"name": "checked", "healthchecks": checks, "targets": targets}
    await kong.hold(upstreams=[checked, {"name": "plain", "targets": targets}])

    async def health(name):
        rows = await kong.rows(f"/upstreams/{name}/health")
        return [row.get("health") for row in sorted(rows, key=lambda row: row["target"])]

    async def built():  # A database gateway builds its balancers a little later.
        both = [*await health("checked"), *await health("plain")]
        return not {None, "DNS_ERROR"} & set(both) and both

    off = "HEALTHCHECKS_OFF"
    assert await until(built) == [off if kong.release >= (3, 0) else "HEALTHY", "HEALTHY", off, off]
    on_status_port = await kong.get(kong.listener("status") + "/upstreams/plain/health")
    assert (on_status_port.status_code == 200) == kong.dbless


async def test_redis_has_two_spellings(kong):
    config = {"minute": 5, "policy": "local", "redis_host": "127.0.0.1"}
    await kong.hold(plugins=[{"name": "rate-limiting", "config": config}])
    (plugin,) = await kong.rows("/plugins")
    assert plugin["config"]["redis_host"] == "127.0.0.1"
    nested = plugin["config"].get("redis", {}).get("host")
    assert nested == ("127.0.0.1" if kong.release >= (3, 6) else None)


async def test_a_password_is_stored_as_sha1_with_the_consumer_id(kong):
    login = {"username": "app", "password": "pw"}
    await kong.hold(consumers=[{"username": "app", "basicauth_credentials": [login]}])
    (row,) = await kong.rows("/basic-auths")
    assert row["password"] == hashlib.sha1(f"pw{row['consumer']['id']}".encode()).hexdigest()


async def test_the_most_specific_route_wins(kong):
    routes = [
        route("short", paths=["/a"]),
        route("long", paths=["/a/b"]),
        route("regex", paths=[kong.regex(r"/a/b/\d+$")]),
        route("host", paths=["/a"], hosts=["*.shop.test"]),
        route("post", paths=["/a"], methods=["POST"]),
    ]
    await kong.hold(services=[SERVICE | {"routes": routes}])
    assert await kong.answers(200, "/a/b", method="POST", message="post")
    assert await kong.answers(200, "/abc", message="short")
    assert await kong.answers(200, "/a/b/x", message="long")
    assert await kong.answers(200, "/a/b/12", message="regex")
    assert await kong.answers(200, "/a/b", headers={"Host": "eu.shop.test"}, message="host")
    assert await kong.answers(404, "/b")


async def test_guards(kong):
    staff_only = {"name": "acl", "config": {"allow": ["staff"]}}
    routes = [
        route("keyed", {"name": "key-auth"}, staff_only, paths=["/keyed"]),
        route("basic", {"name": "basic-auth"}, paths=["/basic"]),
    ]
    staff = {
        "username": "staff",
        "acls": [{"group": "staff"}],
        "keyauth_credentials": [{"key": "staff-key"}],
        "basicauth_credentials": [{"username": "staff", "password": "pw"}],
    }
    guest = {"username": "guest", "keyauth_credentials": [{"key": "guest-key"}]}
    await kong.hold(consumers=[staff, guest], services=[SERVICE | {"routes": routes}])
    assert await kong.answers(200, "/basic", auth=("staff", "pw"))
    assert await kong.answers(401, "/basic", auth=("staff", "wrong"))
    assert await kong.answers(200, "/keyed", headers={"apikey": "staff-key"})
    assert await kong.answers(200, "/keyed?apikey=staff-key")
    assert await kong.answers(403, "/keyed?apikey=guest-key")
    assert await kong.answers(401, "/keyed")


async def test_an_upstreams_algorithm_and_hash_on_adjust_each_other(kong):
    cases = [
        ({"algorithm": "consistent-hashing"}, ("round-robin", "none")),
        ({"algorithm": "consistent-hashing", "hash_on": "none"}, ("round-robin", "none")),
        ({"algorithm": "round-robin", "hash_on": "ip"}, ("consistent-hashing", "ip")),
        ({"algorithm": "least-connections", "hash_on": "ip"}, ("least-connections", "none")),
        ({"algorithm": "least-connections", "hash_on": "none"}, ("least-connections", "none")),
    ]
    await kong.hold(upstreams=[{"name": f"u{n}", **given} for n, (given, _) in enumerate(cases)])
    rows = sorted(await kong.rows("/upstreams"), key=lambda row: row["name"])
    assert [(row["algorithm"], row["hash_on"]) for row in rows] == [shown for _, shown in cases]
