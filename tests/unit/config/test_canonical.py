"""The canonical form, and the lines that it remembers."""

import pytest

from engine.config.load import SourceFile, build, parse
from engine.config.model import Config, derive_id
from engine.config.schema import Schemas
from engine.config.shapes import Shapes
from tests.unit.config.loading import SHAPES, config, only

ID = "11111111-1111-4111-8111-111111111111"


@pytest.mark.parametrize(
    ("url", "fields"),
    [
        ("http://h", {"protocol": "http", "host": "h", "port": 80}),
        ("https://h/", {"protocol": "https", "host": "h", "port": 443, "path": "/"}),
        ("grpcs://h", {"protocol": "grpcs", "host": "h", "port": 80}),
        (
            "http://[::1]:81/a%20b",
            {"protocol": "http", "host": "::1", "port": 81, "path": "/a%20b"},
        ),
    ],
)
def test_url_is_expanded(url, fields):
    assert only(config(f"services:\n- url: {url}"), "services").fields == fields


@pytest.mark.parametrize(
    ("written", "target"),
    [
        ("h.example", "h.example:8000"),
        ("127.0.0.01:80", "127.0.0.1:80"),
        ("::1", "[0000:0000:0000:0000:0000:0000:0000:0001]:8000"),
        ("[::A]:9", "[0000:0000:0000:0000:0000:0000:0000:000a]:9"),
        ("not:a:target", "not:a:target"),
    ],
)
def test_targets_get_their_port(written, target):
    loaded = config(f"upstreams: [{{name: u, targets: [{{target: '{written}'}}]}}]")
    assert only(loaded, "targets").fields == {"upstream": "u", "target": target}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/plain.txt", "/plain.txt"),
        (r"/orders/\d+$", r"~/orders/\d+$"),
        ("/a//b/./c/../%7ed%2f/", "/a/b/~d%2F/"),
        ("/caf%C3%A9", "/café"),
        ("/a%2e(b)%3f", r"~/a\.(b)%3F"),
    ],
)
def test_paths_of_old_formats_are_migrated(old, new):
    routes = f"routes: [{{paths: ['{old}']}}]"
    for files in ([f"_format_version: '1.1'\n{routes}"], [routes, "_format_version: 2.1"]):
        assert only(config(*files), "routes").fields["paths"] == [new]
    assert only(config(f"_format_version: '3.0'\n{routes}"), "routes").fields["paths"] == [old]


def test_both_redis_spellings_are_one_config():
    flat = config("plugins: [{name: rate-limiting, config: {redis_host: 1, redis_port: '7'}}]")
    nested = config("plugins: [{name: rate-limiting, config: {redis: {host: '1', port: 7}}}]")
    assert only(flat, "plugins").fields["config"] == {"redis": {"host": "1", "port": 7}}
    assert flat.digest == nested.digest


def test_a_null_stays_only_where_it_can_mean_something():
    loaded = config("""
        services: [{host: h, path: null, retries: null, port: 80, tags: []}]
        plugins: [{name: key-auth, service: null, config: {realm: null}}]
    """)
    assert only(loaded, "services").fields == {"host": "h", "retries": None, "port": 80}
    assert only(loaded, "plugins").fields == {"name": "key-auth", "config": {"realm": None}}


def test_lists_keep_their_order_and_sets_do_not():
    route = only(config("routes: [{paths: [/b, /a], methods: [PUT, GET, PUT]}]"), "routes")
    assert route.fields == {"paths": ["/b", "/a"], "methods": ["GET", "PUT"]}


@pytest.mark.parametrize("reference", ["s", "{name: s}", ID, ID.upper(), f"{{id: {ID}}}"])
def test_references_hold_the_key(reference):
    loaded = config(f"services: [{{name: s, id: {ID}}}]", f"routes: [{{service: {reference}}}]")
    assert only(loaded, "routes").fields == {"service": "s"}


def test_an_id_is_kept_only_if_it_is_not_the_derived_one():
    derived = derive_id("services", "a")
    loaded = config(f"""
        services: [{{name: a, id: {derived}}}, {{name: b, id: {ID}}}]
        routes: [{{service: {derived}}}]
    """)
    assert [s.fields.get("id") for s in loaded.of("services").values()] == [None, ID]
    assert only(loaded, "routes").fields["service"] == "a"


def test_a_nameless_key_ignores_ids_defaults_and_empty_values():
    keys = {
        only(config(f"services: [{service}]"), "services").key
        for service in ("{host: h}", "{url: 'http://h'}", f"{{host: h, port: 80, id: {ID}}}")
    }
    assert len(keys) == 1
    bare, full = config("routes: [{paths: [/a]}]"), config("routes: [{paths: [/a], hosts: []}]")
    assert bare.of("routes").keys() == full.of("routes").keys()


def test_twins_are_told_apart_whatever_their_order():
    twins = [f"- {{host: h, routes: [{{paths: [{path}]}}]}}\n" for path in ("/a", "/b", "/b")]
    loaded = config("services:\n" + "".join(twins))
    assert len({route.fields["service"] for route in loaded.of("routes").values()}) == 3
    assert loaded.digest == config("services:\n" + "".join(reversed(twins))).digest


def test_credentials_that_kong_will_fill_in_do_not_collide():
    loaded = config("consumers: [{username: a, keyauth_credentials: [{}, {}]}]")
    assert len(loaded.of("keyauth_credentials")) == 2


def test_what_is_unknown_is_kept():
    loaded = config("""
        tiers: [{name: gold, plugins: [{name: custom, config: {n: 1}}]}]
        consumers: [{username: a, typo: 1}]
    """)
    assert only(loaded, "tiers").fields["plugins"] == [{"name": "custom", "config": {"n": 1}}]
    assert only(loaded, "consumers").fields == {"username": "a", "typo": 1}


def test_a_draft_names_the_schemas_it_needs_and_can_be_built_with_them():
    text = b"things: [{a: 1}]\nservices: [{routes: [{plugins: [{name: own, config: {pin: 007}}]}]}]"
    draft = parse([SourceFile("a", text)], {})
    assert draft.plugins == {"own"}
    own = {"fields": [{"config": {"type": "record", "fields": [{"pin": {"type": "string"}}]}}]}
    live = Shapes([Schemas({"plugins": {}}, {"own": own})])
    assert only(build(draft, SHAPES).config, "plugins").fields["config"] == {"pin": 7}
    assert only(build(draft, live).config, "plugins").fields["config"] == {"pin": "007"}


@pytest.mark.parametrize(
    ("entity_type", "path", "line"),
    [
        ("services", None, 4),
        ("services", "port", 5),
        ("services", "retries", 2),
        ("services", "read_timeout", 4),
        ("routes", "paths", 8),
        ("routes", "paths.1", 10),
        ("routes", "paths[0]", 9),
        ("plugins", "config.minute", 14),
        ("plugins", "config.redis.host", 15),
        ("plugins", "config.hour", 13),
    ],
)
def test_fields_remember_their_line(entity_type, path, line):
    loaded = config("""
        x-base: &base
          retries: 1
        services:
          - <<: *base
            url: http://h
            routes:
              - name: r
                paths:
                  - /a
                  - /b
            plugins:
              - name: rate-limiting
                config:
                  minute: 1
                  redis_host: h
    """)
    origin = only(loaded, entity_type).origin
    assert (origin.file, origin.line_of(path)) == ("a.yaml", line)


def test_the_stored_form_reads_back():
    loaded = config('consumers: [{username: "${{ env "DECK_X" }}\\n"}]', env={"DECK_X": "é"})
    again = Config.from_bytes(loaded.to_bytes())
    assert (again.digest, again.from_env) == (loaded.digest, {"é": "DECK_X"})
