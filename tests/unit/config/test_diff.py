import pytest

from engine.config.diff import diff, same
from engine.config.hashes import basic_auth_hash
from engine.config.model import Config, Entity, derive_id
from tests.unit.config.loading import SHOW, config

A, B = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"


def changes(before, after, **options):
    before, after = (config(side) if isinstance(side, str) else side for side in (before, after))
    found = diff(before, after, SHOW, **options)
    assert same(before, after, **options) == (not found)
    return [(c.action, c.name, [(f.path, f.before, f.after) for f in c.fields]) for c in found]


def custom(value):
    return Config([Entity("plugins", A, {"name": "custom", "config": value})])


def test_changes_are_by_entity_and_field():
    before = """
        services: [{name: kept, host: a}, {name: edited, host: a, retries: 1}, {name: gone}]
    """
    after = """
        services: [{name: kept, host: a}, {name: edited, host: b, port: 81}]
        plugins: [{name: cors, service: kept, config: {max_age: 1}}]
    """
    assert changes(before, after) == [
        ("update", "edited", [("host", "a", "b"), ("port", None, 81), ("retries", 1, None)]),
        ("delete", "gone", [("name", "gone", None)]),
        (
            "create",
            "cors on service kept",
            [("config.max_age", None, 1), ("name", None, "cors"), ("service", None, "kept")],
        ),
    ]


def test_lists_compare_with_order_and_sets_without():
    before = "routes: [{name: r, paths: [/a, /b], methods: [GET, PUT]}]"
    after = "routes: [{name: r, paths: [/b, /a], methods: [PUT, GET]}]"
    assert changes(before, after) == [("update", "r", [("paths", ["/a", "/b"], ["/b", "/a"])])]


@pytest.mark.parametrize(
    ("old", "new"),
    [(True, 1), (1, "1"), (0, False), ([True], [1]), ([{"a": 1}], [{"a": True}]), ({}, [])],
)
def test_values_of_different_types_differ(old, new):
    ((_, _, fields),) = changes(custom({"x": old, "y": 1}), custom({"x": new, "y": 1.0}))
    assert repr(fields) == repr([("config.x", old, new)])


def test_a_whole_float_equals_its_integer():
    assert changes(custom({"x": [1], "y": 2}), custom({"y": 2.0, "x": [1.0]})) == []


def test_nested_fields_nulls_and_odd_keys_show():
    before, after = {"__a": 1, "it's": {"b": 1}}, {"__a": 2, "it's": {"c": {"d": 1}}, "n": None}
    ((_, _, fields),) = changes(custom(before), custom(after))
    assert fields == [
        ("config.__a", 1, 2),
        ("config.it's.b", 1, None),
        ("config.it's.c.d", None, 1),
        ("config.n", None, "null"),
    ]


def test_a_rename_that_keeps_its_id_is_an_update():
    before, after = (f"services: [{{name: {name}, id: {A}}}]" for name in ("old", "new"))
    assert changes(before, after) == [("update", "new", [("name", "old", "new")])]


def test_ids_count_only_for_named_services_routes_and_consumers():
    text = "services: [{name: s, ID}, {host: h}]\nupstreams: [{name: u, ID}]\nroutes: [{ID}]"
    before, after = text.replace("ID", ""), text.replace("ID", f"id: {A}")
    assert changes(before, after) == [("update", "s", [("id", derive_id("services", "s"), A)])]
    assert changes(before, after, ids=False) == []


def basic_auth(password, consumer_id, hashed):
    consumer = Entity("consumers", "c", {"username": "c", "id": consumer_id})
    fields = {"consumer": "c", "username": "u", "password": password}
    return Config([consumer, Entity("basicauth_credentials", A, fields, hashed)])


def test_a_password_equals_its_hash_under_the_other_sides_consumer():
    stored = basic_auth(basic_auth_hash("pw", B), B, hashed=True)
    assert changes(basic_auth("pw", A, hashed=False), stored, ids=False) == []
    assert changes(stored, basic_auth("pw", A, hashed=False), ids=False) == []
    ((_, _, fields),) = changes(stored, basic_auth("other", B, hashed=False))
    assert [path for path, _, _ in fields] == ["password"]


def test_a_hash_that_would_be_hashed_again_is_a_change():
    stored, again = (basic_auth("0" * 40, A, hashed) for hashed in (True, False))
    assert changes(stored, again) == [("update", "u of c", [("hashed", True, False)])]


def test_an_oauth2_secret_equals_its_salted_hash():
    made_by_kong = (
        "$pbkdf2-sha512$i=10000,l=32$CITxNUjON2DmdM02gHe+NQ"
        "$ZPqIQSyx7t4vo4G5mxMLtGqLaQ2pS919Wqa0RJNQkjQ"
    )
    text = "oauth2_credentials: [{client_id: c, hash_secret: true, client_secret: '%s'}]"
    stored = "_transform: false\n" + text % made_by_kong
    assert changes(text % "example-secret", stored) == []
    assert len(changes(text % "other", stored)) == 1


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [(2 * 10**9, 2 * 10**9 + 3, 0), (2 * 10**9, 21 * 10**8, 1), (60, 63, 1)],
)
def test_an_expiry_time_may_wobble(old, new, count):
    before, after = (f"keyauth_credentials: [{{key: k, ttl: {ttl}}}]" for ttl in (old, new))
    assert len(changes(before, after)) == count
