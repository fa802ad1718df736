"""Whole configs on a gateway without a database."""

import hashlib
import uuid

import yaml

from tests.integration.contract.modes import only

pytestmark = only("off")

SERVICE = {"name": "orders", "host": "127.0.0.1"}
LOGIN = {"username": "app", "basicauth_credentials": [{"username": "app", "password": "pw"}]}


async def export(kong):
    return (await kong.get("/config")).json()["config"]


async def test_the_hash_is_the_md5_of_the_bytes(kong):
    body = kong.encode(services=[SERVICE | {"tags": ["größe"]}])
    assert (await kong.push(body, "check_hash=1")).status_code == 201
    assert await kong.hash() == hashlib.md5(body).hexdigest()
    assert (await kong.push(body, "check_hash=1")).status_code == 304
    assert (await kong.push(body)).status_code == 201
    assert (await kong.push(body + b" ", "check_hash=1")).status_code == 201


async def test_the_content_type_matters(kong):
    body = kong.encode(services=[SERVICE])
    as_json = await kong.post("/config", content=body, headers={"Content-Type": "application/json"})
    assert as_json.status_code == 201
    assert await kong.hash() not in (hashlib.md5(body).hexdigest(), "0" * 32)
    assert (await kong.post("/config", content=body)).status_code == 415


async def test_no_entities_looks_like_no_config(kong):
    assert (await kong.push()).status_code == 201
    assert (await kong.hash() == "0" * 32) == (kong.release >= (3, 0))
    ready = kong.listener("status") + "/status/ready"
    assert (await kong.get(ready)).status_code == (503 if kong.release >= (3, 3) else 404)
    await kong.hold(upstreams=[{"name": "stub"}])
    assert await kong.hash() != "0" * 32
    assert (await kong.get(ready)).status_code == (200 if kong.release >= (3, 3) else 404)


async def test_a_rejection_names_the_field_and_changes_nothing(kong):
    await kong.hold(services=[SERVICE])
    before = await kong.hash()
    services = [SERVICE, {"name": "bad", "host": "a", "retries": -1}]
    problem = "value should be between 0 and 32767"
    plain = await kong.push(services=services)
    assert (plain.status_code, plain.json()["fields"]) == (
        400,
        {"services": [None, {"retries": problem}]},
    )
    flat = (await kong.push(query="flatten_errors=1", services=services)).json()
    if kong.release >= (3, 2):
        (entry,) = flat["flattened_errors"]
        assert (entry["entity_type"], entry["entity_name"]) == ("service", "bad")
        assert entry["errors"] == [{"type": "field", "field": "retries", "message": problem}]
    else:
        assert "flattened_errors" not in flat
    assert await kong.hash() == before


async def test_flattening_loses_a_dangling_reference(kong):
    routes = [{"name": "r", "paths": ["/a"], "service": "gone"}]
    assert "service: gone" in (await kong.push(routes=routes)).text
    flat = await kong.push(query="flatten_errors=1", routes=routes)
    assert flat.status_code == 400
    assert ("gone" in flat.text) == (kong.release < (3, 2))


async def test_some_bad_configs_get_500(kong):
    assert (await kong.push(routes=[{"paths": ["/a"], "service": "gone"}])).status_code == 500
    assert (await kong.push(services=[None])).status_code == 500


async def test_too_large_a_body_gets_html(kong):
    reply = await kong.push(_comment="x" * 10 * 2**20)
    assert reply.status_code == 413
    assert reply.headers["content-type"].startswith("text/html")


async def test_format_versions(kong):
    modern = kong.release >= (3, 0)
    assert (await kong.push(_format_version="3.0")).status_code == (201 if modern else 400)
    assert (await kong.push(_format_version=2.1)).status_code == 400
    await kong.hold(_format_version="1.1", routes=[{"paths": [r"/a/\d+", "/b.c"]}])
    assert (await kong.rows("/routes"))[0]["paths"] == [kong.regex(r"/a/\d+"), "/b.c"]


async def test_named_entities_get_the_same_ids_everywhere(kong):
    await kong.hold(services=[SERVICE])
    space = uuid.uuid5(uuid.UUID("fd02801f-0957-4a15-a55a-c8d9606f30b5"), "services")
    assert (await kong.rows("/services"))[0]["id"] == str(uuid.uuid5(space, "orders"))


async def test_references_are_names_or_ids(kong):
    service = SERVICE | {"id": str(uuid.uuid4())}

    async def accepted(reference):
        routes = [{"name": "r", "paths": ["/a"], "service": reference}]
        return (await kong.push(services=[service], routes=routes)).is_success

    assert await accepted("orders")
    assert await accepted(service["id"])
    assert await accepted({"id": service["id"]}) == (kong.release >= (3, 0))
    assert not await accepted({"name": "orders"})


async def test_only_2_8_takes_two_entities_of_one_name(kong):
    assert (await kong.push(services=[SERVICE, SERVICE])).is_success == (kong.release < (3, 0))


async def test_a_forbidden_scope_passes_only_if_nested(kong):
    await kong.hold(consumers=[{"username": "app", "plugins": [{"name": "key-auth"}]}])
    flat = {
        "consumers": [{"username": "app"}],
        "plugins": [{"name": "key-auth", "consumer": "app"}],
    }
    assert (await kong.push(**flat)).status_code == 400


async def test_the_export_posts_back_with_its_hashed_passwords(kong):
    assert '"pw"' in (await kong.push(consumers=[LOGIN])).text
    (before,) = await kong.rows("/basic-auths")
    text = await export(kong)
    assert yaml.safe_load(text)["_transform"] is False
    assert (await kong.push(text)).status_code == 201
    assert await kong.hash() == hashlib.md5(text.encode()).hexdigest()
    assert (await kong.rows("/basic-auths"))[0]["password"] == before["password"] != "pw"


async def test_without_transform_a_password_is_stored_as_given(kong):
    await kong.hold(_transform=False, consumers=[LOGIN])
    assert (await kong.rows("/basic-auths"))[0]["password"] == "pw"


async def test_newer_exports_hold_a_nested_sni_twice(kong, pems):
    certificate = {"cert": pems["cert"], "key": pems["key"], "snis": [{"name": "shop.test"}]}
    await kong.hold(certificates=[certificate])
    assert (await kong.rows("/certificates"))[0]["snis"] == ["shop.test"]
    assert (await kong.push(await export(kong))).is_success == (kong.release < (3, 8))


async def test_yaml_as_kong_reads_and_writes_it(kong):
    service = "{name: 2024-01-01, host: a, retries: 012, port: 1e3, enabled: no, tags: [=]}"
    text = f"_format_version: '{kong.format}'\nservices: [{service}]\nroutes:\n---\nbroken: 1\n"
    assert (await kong.push(text)).status_code == 201
    row = (await kong.get("/services/2024-01-01")).json()
    assert (row["retries"], row["port"], row["enabled"], row["tags"]) == (10, 1000, False, ["="])
    assert "name: 2024-01-01\n" in await export(kong)


async def test_an_empty_map_is_exported_as_a_list(kong):
    await kong.hold(routes=[{"paths": ["/a"], "headers": {}}])
    assert yaml.safe_load(await export(kong))["routes"][0]["headers"] == []


async def test_filtering_by_tag_fails_on_3_9(kong):
    await kong.hold(services=[SERVICE | {"tags": ["a"]}, {"name": "untagged", "host": "a"}])
    assert (await kong.get("/services?tags=a")).status_code == (
        500 if kong.release >= (3, 9) else 200
    )


async def test_entities_cannot_be_written(kong):
    assert (await kong.put("/services/orders", json=SERVICE)).status_code == 405
