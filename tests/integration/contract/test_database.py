"""Entity writes on a gateway with a database."""

import hashlib
import time
import uuid

from tests.integration.contract.modes import only

pytestmark = only("postgres")

SERVICE = {"name": "orders", "host": "127.0.0.1"}
ONE, TWO = (str(uuid.UUID(int=n, version=4)) for n in (1, 2))


async def test_there_is_no_whole_config(kong):
    assert (await kong.get("/config")).status_code == 400
    assert (await kong.push()).status_code == 400


async def test_put_creates_and_resets_while_patch_keeps(kong):
    assert (await kong.put(f"/services/{ONE}", json=SERVICE | {"retries": 2})).status_code == 200
    assert (await kong.patch(f"/services/{ONE}", json={"port": 81})).json()["retries"] == 2
    renamed = (await kong.put(f"/services/{ONE}", json=SERVICE | {"name": "new"})).json()
    assert (renamed["id"], renamed["retries"], renamed["port"]) == (ONE, 5, 80)
    assert (await kong.put(f"/services/{TWO}", json=SERVICE)).status_code == 200
    assert (await kong.patch("/services/gone", json={})).status_code == 404


async def test_patch_merges_records_and_replaces_maps(kong):
    await kong.create("/routes", name="r", headers={"a": ["1"]})
    assert (await kong.patch("/routes/r", json={"headers": {"b": ["2"]}})).json()["headers"] == {
        "b": ["2"]
    }
    await kong.create("/plugins", id=ONE, name="cors", config={"max_age": 5})
    plugin = (await kong.patch(f"/plugins/{ONE}", json={"config": {"credentials": True}})).json()
    assert (plugin["config"]["max_age"], plugin["config"]["credentials"]) == (5, True)


async def test_an_invalid_field_is_named(kong):
    reply = await kong.post("/services", json=SERVICE | {"port": "80", "timeout": 1})
    assert reply.status_code == 400
    assert reply.json()["fields"] == {"port": "expected an integer", "timeout": "unknown field"}
    assert (await kong.post("/services", json=SERVICE | {"id": None})).status_code == 400


async def test_unique_keys(kong):
    await kong.create("/services", id=ONE, **SERVICE)
    clash = await kong.put(f"/services/{TWO}", json=SERVICE)
    assert (clash.status_code, clash.json()["fields"]) == (409, {"name": "orders"})
    assert (await kong.post("/services", json={"id": ONE, "host": "a"})).status_code == 400
    await kong.create("/plugins", name="cors")
    await kong.create("/services/orders/plugins", name="cors")
    assert (await kong.post("/plugins", json={"name": "cors"})).status_code == 409


async def test_a_parent_must_exist_and_a_service_keeps_its_routes(kong):
    route = {"paths": ["/a"], "service": {"id": ONE}}
    assert (await kong.put(f"/routes/{TWO}", json=route)).json()["name"] == "foreign key violation"
    await kong.create("/services", id=ONE, **SERVICE)
    await kong.create("/routes", id=TWO, **route)
    assert (await kong.get(f"/routes/{TWO}/service")).json()["id"] == ONE
    refused = await kong.delete("/services/orders")
    assert (refused.status_code, refused.json()["fields"]) == (400, {"@referenced_by": "routes"})


async def test_deletes_cascade(kong):
    plugins = [{"name": "request-termination"}]
    await kong.hold(
        services=[SERVICE | {"plugins": plugins}],
        routes=[{"name": "r", "paths": ["/a"], "plugins": plugins}],
        consumers=[{"username": "c", "plugins": plugins, "keyauth_credentials": [{"key": "k"}]}],
    )
    for left, path in zip(
        (2, 1, 0), ("/services/orders", "/routes/r", "/consumers/c"), strict=True
    ):
        assert (await kong.delete(path)).status_code == 204
        assert len(await kong.rows("/plugins")) == left
    assert await kong.rows("/key-auths") == []


async def test_deleting_what_is_gone_is_404_only_under_a_parent(kong):
    await kong.create("/consumers", username="c")
    assert (await kong.delete(f"/key-auths/{ONE}")).status_code == 204
    assert (await kong.delete(f"/consumers/c/key-auth/{ONE}")).status_code == 404


async def test_put_moves_a_credential_to_another_consumer(kong):
    await kong.create("/consumers", username="a")
    await kong.create("/consumers", username="b", id=TWO)
    await kong.create("/consumers/a/key-auth", id=ONE, key="k")
    moved = await kong.put(f"/consumers/b/key-auth/{ONE}", json={"key": "k"})
    assert moved.json()["consumer"] == {"id": TWO}
    assert await kong.rows("/consumers/a/key-auth") == []


async def test_a_hash_written_back_is_hashed_again(kong):
    await kong.create("/consumers", username="c")
    row = await kong.create("/consumers/c/basic-auth", username="u", password="pw")
    path = f"/consumers/c/basic-auth/{row['id']}"
    assert (await kong.patch(path, json={"tags": ["a"]})).json()["password"] == row["password"]
    assert (await kong.patch("/basic-auths/u", json={"password": "new"})).status_code == 400
    assert (await kong.put(path, json=row)).json()["password"] not in (row["password"], "pw")


async def test_secrets_are_made_or_salted_anew_on_every_put(kong):
    await kong.create("/consumers", username="c")
    hashed = {"name": "o", "client_id": "i", "client_secret": "s", "hash_secret": True}
    for name, body, field in (("jwt", {"key": "k"}, "secret"), ("oauth2", hashed, "client_secret")):
        replies = [await kong.put(f"/consumers/c/{name}/{ONE}", json=body) for _ in range(2)]
        assert len({reply.json()[field] for reply in replies}) == 2
    assert (await kong.rows("/oauth2"))[0]["client_secret"].startswith(
        "$pbkdf2-sha512$i=10000,l=32$"
    )
    assert (await kong.patch(f"/oauth2/{ONE}", json={"client_secret": "t"})).status_code == 400


async def test_a_keys_ttl_is_seconds_left(kong):
    await kong.create("/consumers", username="c")
    assert (await kong.create("/consumers/c/key-auth", key="a"))["ttl"] is None
    await kong.create("/consumers/c/key-auth", key="b", ttl=1000)
    assert 900 < (await kong.get("/key-auths/b")).json()["ttl"] <= 1000


async def test_targets_are_created_only_by_post(kong):
    await kong.create("/upstreams", name="pool")
    path, target = f"/upstreams/pool/targets/{ONE}", {"target": "127.0.0.1:9"}
    assert (await kong.put(path, json=target)).status_code == 404
    await kong.create("/upstreams/pool/targets", id=ONE, **target)
    assert (await kong.patch(path, json={"weight": 7})).json()["weight"] == 7
    assert (await kong.delete(path)).status_code == 204
    assert (await kong.delete(path)).status_code == 404


async def test_put_of_a_certificate_without_snis_deletes_them(kong, pems):
    pair = {"cert": pems["cert"], "key": pems["key"]}
    await kong.create("/certificates", id=ONE, **pair)
    await kong.create("/snis", id=TWO, name="shop.test", certificate={"id": ONE})
    await kong.patch(f"/certificates/{ONE}", json={"tags": ["a"]})
    await kong.put(f"/certificates/{ONE}", json=pair | {"snis": ["shop.test"]})
    assert [sni["id"] for sni in await kong.rows("/snis")] == [TWO]
    await kong.put(f"/certificates/{ONE}", json=pair)
    assert await kong.rows("/snis") == []


async def test_a_refused_delete_of_a_certificate_still_takes_its_snis(kong, pems):
    await kong.create("/certificates", id=ONE, cert=pems["cert"], key=pems["key"], snis=["a.test"])
    await kong.create("/services", url="https://127.0.0.1", client_certificate={"id": ONE})
    assert (await kong.delete(f"/certificates/{ONE}")).status_code == 400
    assert await kong.rows("/snis") == []


async def test_newer_versions_keep_a_ca_that_is_in_use(kong, pems):
    await kong.create("/ca_certificates", id=ONE, cert=pems["ca"])
    assert (await kong.post("/ca_certificates", json={"cert": pems["ca"]})).status_code == 409
    await kong.create("/services", url="https://127.0.0.1", ca_certificates=[ONE])
    assert (await kong.delete(f"/ca_certificates/{ONE}")).is_success == (kong.release < (3, 5))


async def test_tags(kong):
    for name, tags in {"both": ["a", "b"], "one": ["a"], "other": ["c"], "none": None}.items():
        await kong.create("/consumers", username=name, tags=tags)

    async def tagged(tags):
        return {row["username"] for row in await kong.rows(f"/consumers?size=1&tags={tags}")}

    assert await tagged("a") == {"both", "one"}
    assert await tagged("a,b") == {"both"}
    assert await tagged("b/c") == {"both", "other"}
    assert (await kong.get("/consumers?tags=a,b/c")).status_code == 400
    assert [row["entity_name"] for row in await kong.rows("/tags/a")] == ["consumers"] * 2


async def test_a_plugin_as_read_can_be_written_back(kong):
    row = await kong.create("/plugins", name="rate-limiting", config={"minute": 5})
    assert row["config"]["policy"] == ("cluster" if kong.release < (3, 0) else "local")
    assert (await kong.put(f"/plugins/{row['id']}", json=row)).json()["config"] == row["config"]


async def test_a_plugins_protocols_must_meet_its_routes(kong):
    async def taken(path, method="POST", **fields):
        reply = await kong.request(method, path, json=fields)
        assert reply.is_success or list(reply.json()["fields"]) == ["protocols"]
        return reply.is_success

    await kong.create("/services", **SERVICE)
    assert await taken("/services/orders/plugins", name="bot-detection", protocols=["grpc"])
    await kong.create("/services/orders/routes", name="web", paths=["/a"], protocols=["http"])
    for parent in ("/routes/web", "/services/orders"):
        assert not await taken(f"{parent}/plugins", name="cors", protocols=["https"])
        assert await taken(f"{parent}/plugins", name="cors", protocols=["https", "http"])
    (row,) = await kong.rows("/routes/web/plugins")
    path = f"/plugins/{row['id']}"
    assert not await taken(path, "PATCH", protocols=["https"])
    # Kong does not look when the route changes, nor at protocols that are left to their default.
    assert await taken("/routes/web", "PATCH", protocols=["tcp"], paths=None, sources=[{"port": 9}])
    assert await taken("/routes/web/plugins", name="key-auth")
    assert not await taken(path, "PUT", **row)
    assert await taken(path, "PATCH", tags=["a"]) == (kong.release >= (3, 5))


async def test_a_password_moves_to_another_consumer_only_if_given_again(kong):
    await kong.create("/consumers", username="a", id=ONE)
    await kong.create("/consumers", username="b", id=TWO)
    row = await kong.create("/consumers/a/basic-auth", username="u", password="pw")
    stays = await kong.patch("/basic-auths/u", json={"consumer": {"id": ONE}})
    assert stays.json()["password"] == row["password"]
    assert (await kong.patch("/basic-auths/u", json={"consumer": {"id": TWO}})).status_code == 400
    moved = await kong.patch("/basic-auths/u", json={"consumer": {"id": TWO}, "password": "pw"})
    assert moved.json()["password"] == hashlib.sha1(f"pw{TWO}".encode()).hexdigest()


async def test_a_ttl_counts_from_created_at_except_in_a_patch(kong):
    async def left(method, **fields):
        (await kong.request(method, path, json=fields)).raise_for_status()
        ttl = (await kong.get(path)).json()["ttl"]
        return ttl and round(ttl, -2)

    path, earlier = f"/key-auths/{ONE}", int(time.time()) - 600
    key = {"key": "k", "consumer": {"id": (await kong.create("/consumers", username="c"))["id"]}}
    assert await left("PUT", **key, ttl=1000, created_at=earlier) == 400
    assert await left("PATCH", tags=["a"]) == 400
    assert await left("PATCH", ttl=1000) == 1000
    assert await left("PUT", **key, ttl=2000) == 2000
    assert (await kong.get(path)).json()["created_at"] >= earlier + 600
    assert await left("PUT", **key, ttl=0) is None
    assert (await kong.put(path, json=key | {"ttl": None})).status_code == 500
    assert (await kong.put(path, json=key | {"ttl": 10**8 + 1})).is_client_error


async def test_an_expired_key_is_hidden_but_2_8_still_holds_its_value(kong):
    await kong.create("/consumers", username="c")
    await kong.create("/consumers/c/key-auth", key="k", ttl=100, created_at=int(time.time()) - 600)
    assert await kong.rows("/key-auths") == []
    assert (await kong.get("/key-auths/k")).status_code == 404
    again = await kong.post("/consumers/c/key-auth", json={"key": "k"})
    assert again.status_code == (201 if kong.release >= (3, 0) else 409)
