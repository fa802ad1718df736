"""Checking and rendering for Kong Enterprise, with its own schemas and without."""

import json
from dataclasses import replace

import pytest

from engine.compat.enterprise import record
from engine.compat.published import with_plugin_schemas
from engine.compat.render import render
from engine.compat.shipped import named, nearest, shipped
from engine.errors import BadInput
from tests.unit.compat.checking import config, findings, plugin, routes, said, sent

EE = named("3.12")
REDIS = {"name": "cache", "type": "redis-ce", "config": {"host": "redis.example"}}
TEXT = {"type": "string"}


def with_schema(name, schema, release="3.12"):
    files = {name: (f"{name}.json", json.dumps(schema).encode())}
    return with_plugin_schemas(named(release), files)


def limited(*links, partials=(REDIS,), **settings):
    own = {"minute": 1, "policy": "redis"} | settings
    limit = {"name": "rate-limiting", "config": own, "partials": list(links)}
    return config(partials=list(partials), plugins=[limit])


@pytest.mark.parametrize(
    ("name", "label", "edition"),
    [
        ("3.9.3", "3.9.3", "community"),
        ("3.4.3.5", "3.4-enterprise", "enterprise"),
        ("3.6-enterprise-postgres", "3.6-enterprise-postgres", "enterprise"),
        ("3.14", "3.14", "enterprise"),
    ],
)
def test_a_name_picks_the_release_and_edition(name, label, edition):
    assert (named(name).build.label, named(name).build.edition) == (label, edition)


@pytest.mark.parametrize("name", ["3.5", "4.0", "1.5-enterprise", "kong.json"])
def test_other_names_are_no_profile(name):
    assert named(name) is None


def test_groups_go_to_a_dbless_gateway_as_its_tables_with_ids():
    grouped = config(
        consumers=[{"username": "ann", "groups": [{"name": "gold"}]}],
        consumer_groups=[{"name": "gold", "plugins": [{"name": "request-termination"}]}],
    )
    assert said(grouped, EE) == []
    payload = sent(grouped, EE)
    ann, gold = payload["consumers"][0]["id"], payload["consumer_groups"][0]["id"]
    assert payload["consumer_group_consumers"] == [{"consumer": ann, "consumer_group": gold}]
    assert payload["plugins"][0]["consumer_group"] == gold


@pytest.mark.parametrize(
    ("checked", "name", "hint"),
    [
        (config(consumer_groups=[{"name": "gold"}]), "3.9", "use Kong Enterprise."),
        (config(partials=[REDIS]), "3.4-enterprise", "use Kong Enterprise 3.10 or later."),
        (plugin("datakit"), "3.10", "use Kong Enterprise 3.11 or later."),
        (config(plugins=[{"name": "cors", "ordering": {"after": 1}}]), "3.9", "Kong Enterprise."),
    ],
)
def test_what_a_gateway_lacks_names_the_edition_and_release(checked, name, hint):
    (error,) = [f for f in findings(checked, named(name)) if f.severity == "error"]
    assert error.hint.endswith(hint)


def test_a_partial_supplies_the_fields_that_a_plugin_needs():
    assert said(limited({"name": "cache"}), EE) == []
    payload = sent(limited({"name": "cache"}), EE)
    (link,), (limit,) = payload["plugins_partials"], payload["plugins"]
    partial = payload["partials"][0]["id"]
    assert link == {"plugin": limit["id"], "partial": partial, "path": "config.redis"}
    assert "partials" not in limit


def test_a_partial_that_lacks_a_needed_field_is_found():
    hostless = limited({"name": "cache"}, partials=[REDIS | {"config": {"port": 1}}])
    assert [field for _, _, field in said(hostless, EE)] == ["config.redis.host"]


def test_a_plugins_own_redis_settings_give_way_to_the_partial():
    both = limited({"name": "cache", "path": "config.redis"}, redis={"host": "other"})
    assert said(both, EE) == [("warning", "no-effect", "config.redis")]
    assert render(both, EE).hash == render(limited({"name": "cache"}), EE).hash


def test_a_partial_of_another_type_is_refused():
    wrong = limited({"name": "cache"}, partials=[REDIS | {"type": "redis-ee"}])
    assert ("error", "invalid-value", "partials") in said(wrong, EE)


def test_a_port_may_come_from_a_vault_only_where_the_schema_says_so():
    redis = {"host": "r", "port": "{vault://env/port}"}
    from_vault = plugin("rate-limiting", minute=1, policy="redis", redis=redis)
    assert said(from_vault, EE) == []
    assert said(from_vault, "3.9") == [("error", "wrong-type", "config.redis.port")]


NODE = record(name=TEXT, type={**TEXT, "one_of": ["call", "exit"]}) | {
    "subschema_key": "type",
    "subschema_definitions": {
        "call": record(url={**TEXT, "required": True}, method={**TEXT, "default": "GET"}),
        "exit": record(status={"type": "integer", "default": 200}),
    },
}
KIT = with_schema("datakit", record(config=record(nodes={"type": "array", "elements": NODE})))


def test_a_node_has_the_fields_and_defaults_of_its_type():
    nodes = [{"type": "call", "url": "u", "method": "GET"}, {"type": "exit", "status": 201}]
    assert said(plugin("datakit", nodes=nodes), KIT) == []
    assert sent(plugin("datakit", nodes=nodes), KIT)["plugins"][0]["config"]["nodes"] == [
        {"type": "call", "url": "u"},
        {"type": "exit", "status": 201},
    ]
    assert said(plugin("datakit", nodes=[{"type": "call", "status": 201}]), KIT) == [
        ("error", "unknown-field", "config.nodes.0.status"),
        ("error", "missing-field", "config.nodes.0.url"),
    ]


def test_an_old_name_that_only_kongs_code_maps_is_sent_as_the_new_one():
    old = {"shorthand_fields": [{"session_cookie_lifetime": {"type": "number"}}]}
    schema = record(config=record(session_rolling_timeout={"type": "number"}) | old)
    payload = sent(plugin("saml", session_cookie_lifetime=5), with_schema("saml", schema))
    assert payload["plugins"][0]["config"] == {"session_rolling_timeout": 5}


def test_a_plugin_that_the_config_clones_is_not_missing():
    cloned = config(cloned_plugins=[{"name": "my-acl", "ref": "acl"}], plugins=[{"name": "my-acl"}])
    assert (
        said(
            cloned,
            named(
                "3.15",
            ),
            named("3.15-postgres"),
        )
        == []
    )


def test_an_older_enterprise_data_plane_is_not_judged_as_open_source():
    build = replace(shipped("3.4").build, version="3.4.3.9", edition="enterprise")
    checked = config(
        consumer_groups=[{"name": "gold", "consumers": [{"username": "ann"}]}],
        routes=[{"name": "chat", "paths": ["/chat"], "protocols": ["ws", "wss"]}],
        plugins=[
            {"name": "key-auth", "route": "chat", "ordering": {"after": {"access": ["cors"]}}},
            {"name": "acl", "config": {"allow": ["gold"], "include_consumer_groups": True}},
        ],
    )
    assert said(checked, nearest(replace(build, role="data_plane"))) == [
        ("warning", "not-checked", "config.include_consumer_groups")
    ]


def test_a_stand_in_still_finds_what_no_release_takes():
    assert said(config(services=[{"name": "s", "host": "h", "port": 70000}]), EE) == [
        ("error", "invalid-value", "port")
    ]


def test_an_old_default_that_is_written_out_is_sent_to_3_14():
    checked = config(
        routes=[{"paths": ["/"], "protocols": ["http", "https"]}],
        plugins=[{"name": "key-auth", "config": {"hide_credentials": False}}],
    )
    payload = sent(checked, named("3.14"))
    assert payload["routes"][0]["protocols"] == ["http", "https"]
    assert payload["plugins"][0]["config"] == {"hide_credentials": False}
    assert said(checked, named("3.14")) == []


SSL = {"host": "r", "ssl": True}


@pytest.mark.parametrize(
    ("checked", "field", "says"),
    [
        (routes({"paths": ["/"]}), "protocols", "only HTTPS"),
        (plugin("key-auth"), "config.hide_credentials", "true instead of false"),
        (plugin("hmac-auth", hide_credentials=True), "config.algorithms", "hmac-sha1"),
        (plugin("pre-function", access=["return"]), None, "stricter sandbox"),
        (config(services=[{"url": "https://h"}]), "tls_verify", "certificate is checked"),
        (config(services=[{"url": "https://h", "tls_verify": False}]), "tls_verify", "refused"),
        (plugin("rate-limiting", minute=1, redis=SSL), "config.redis.ssl_verify", "is checked"),
        (config(partials=[REDIS | {"config": SSL}]), "config.ssl_verify", "is checked"),
        (plugin("http-log", http_endpoint="https://h"), "config.ssl_verify", "is checked"),
    ],
)
def test_an_upgrade_says_once_what_behaves_differently(checked, field, says):
    for names in (["3.14"], ["3.10", "3.14"]):
        (found,) = [f for f in findings(checked, *map(named, names)) if f.severity != "note"]
        assert (found.severity, found.rule, found.field) == ("warning", "upgrade", field)
        assert says in found.message
    assert said(checked, named("3.13")) == said(checked, named("3.14"), named("3.15")) == []


def test_a_plugin_that_uses_no_tls_gets_no_warning_about_it():
    assert said(plugin("http-log", http_endpoint="http://h"), named("3.14")) == []


JSON_SCHEMA = {
    "properties": {
        "route": {"type": "object"},
        "config": {
            "required": ["limit"],
            "properties": {
                "limit": {"type": "array", "items": {"type": "number", "minimum": 1}},
                "strategy": {"type": "string", "enum": ["local", "redis"], "default": "local"},
            },
        },
    }
}


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"limit": [1], "strategy": "redis"}, []),
        ({}, [("error", "missing-field", "config.limit")]),
        ({"limit": [0]}, [("error", "invalid-value", "config.limit.0")]),
        ({"limit": [1], "strategy": "disk"}, [("error", "unknown-value", "config.strategy")]),
        ({"limit": [1], "limits": 1}, [("error", "unknown-field", "config.limits")]),
    ],
)
def test_json_schema_from_kongs_docs_checks_a_plugin(settings, found):
    profile = with_schema("RateLimitingAdvanced", JSON_SCHEMA)
    assert said(plugin("rate-limiting-advanced", **settings), profile) == found


@pytest.mark.parametrize("data", [b"{", b"[]", b"1", b"{}", b'{"fields": [1]}', b"\xff\xfe{"])
def test_a_file_that_is_no_schema_is_named(data):
    with pytest.raises(BadInput, match=r"schemas/acl\.json is not"):
        with_plugin_schemas(EE, {"acl": ("schemas/acl.json", data)})


def test_old_openid_connect_fields_are_converted_or_left_out_with_a_warning():
    texts = {"type": "array", "items": TEXT}
    fields = {"consumer_by": texts, "consumer_claims": {"type": "array", "items": texts}}
    profile = with_schema("OpenidConnect", {"properties": {"config": {"properties": fields}}})
    old = plugin("openid-connect", consumer_claim=["email"], session_strategy="default")
    assert said(old, profile) == [("warning", "no-effect", "config.session_strategy")]
    assert sent(old, profile)["plugins"][0]["config"] == {"consumer_claims": [["email"]]}
