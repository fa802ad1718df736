"""What real gateways cannot be asked, or what the random tables do not hold."""

import base64
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.config.model import Config, Entity
from engine.routing import journey, summary
from engine.routing.impact import impact
from engine.routing.request import Request
from engine.routing.table import RouteTable
from tests.support import odd_requests
from tests.support.route_tables import ROUTERS, config_of, profile_of
from tests.unit.routing.asking import ANN, BOB, explain, guarded, plugin, route, shop

KEY_AUTH = plugin("key-auth")
ENTERPRISE = "3.14/traditional_compatible"


def ran(answer):
    return [(p["name"], p["scope"]) for p in answer.to_json()["plugins"]]


def test_plugins_run_in_order_each_from_the_scope_that_wins():
    limits = [plugin("rate-limiting", scope, minute=5) for scope in ({}, {"consumer": "ann"})]
    config = guarded(KEY_AUTH, plugins=[*limits, plugin("cors", {"service": "shop"})])

    ann, bob = (explain(config, f"shop.test/orders/7?a=1; apikey: {n}-key") for n in ("ann", "bob"))

    assert ran(ann) == [("cors", "service"), ("key-auth", "route"), ("rate-limiting", "consumer")]
    assert ran(bob)[-1] == ("rate-limiting", "global")
    assert (ann.consumer, ann.upstream_url) == ("ann", "http://shop.internal:8080/v1/7?a=1")


def test_after_a_refusal_only_plugins_for_the_response_run():
    config = guarded(KEY_AUTH, plugin("rate-limiting", minute=5), plugin("prometheus"))

    answer = explain(config, "shop.test/orders")

    assert (answer.status, answer.guard, answer.upstream_url) == (401, "key-auth", None)
    assert [name for name, _ in ran(answer)] == ["key-auth", "prometheus"]


def test_a_named_consumer_needs_a_credential_of_that_kind():
    config = guarded(plugin("basic-auth"), plugin("acl", allow=["staff"]))

    assert explain(config, "shop.test/orders as ann").proxied
    assert explain(config, "ann:ann-password@shop.test/orders").consumer == "ann"
    assert explain(config, "shop.test/orders as bob").reason == "bob has no basic-auth credential"
    assert explain(config, "shop.test/orders as anne").reason == "the config has no consumer anne"


@pytest.mark.parametrize("case", odd_requests.CASES, ids=lambda case: case.request[:60])
def test_odd_requests_get_the_status_that_real_kong_gives(case):
    answer = explain(odd_requests.document(case), case.request)

    assert (answer.status, answer.certain) == (case.status, case.certain)


@pytest.mark.parametrize(
    ("plugins", "asked", "named"),
    [
        ([], "a.test/orders?" + "x" * 9000, "8 KB"),
        ([plugin("key-auth", key_in_body=True)], "curl -d apikey=ann-key a.test/orders", "body"),
        ([KEY_AUTH, plugin("post-function", header_filter=["f()"])], "a.test/orders", "Lua"),
        (
            [
                plugin("request-transformer", add={"headers": ["X-Stop:1"]}),
                plugin("request-termination", trigger="x-stop"),
            ],
            "a.test/orders",
            "trigger",
        ),
    ],
    ids=range(4),
)
def test_what_kongtui_does_not_see_of_a_request_is_not_certain(plugins, asked, named):
    assert named in explain(guarded(*plugins), asked).why


@pytest.mark.parametrize(
    ("guard", "asked"),
    [
        (plugin("mtls-auth"), "curl --cert me.pem https://a.test/orders"),
        (plugin("vault-auth", access_token_name="x-t"), "https://a.test/orders; X-T: 1"),
        (plugin("jwt-signer", access_token_request_header="t:bearer"), "https://a/orders; t: 1"),
        (plugin("key-auth", principals={"enabled": True}), "https://a.test/orders"),
        (KEY_AUTH | {"protocols": ["http"]}, "https://a.test/orders"),
    ],
)
def test_an_enterprise_guard_that_may_let_a_request_in_is_not_certain(guard, asked):
    assert not explain(guarded(guard), asked, ENTERPRISE).certain


def test_another_workspace_may_have_a_route():
    on_a_database = "3.14-postgres/traditional_compatible"

    assert explain(shop(), "https://a.test/nowhere", ENTERPRISE).certain
    assert "another workspace" in explain(shop(), "https://a.test/nowhere", on_a_database).why


def test_a_key_is_taken_out_of_the_query_by_default_from_3_14():
    routers = "3.9/traditional_compatible", ENTERPRISE
    old, new = (explain(guarded(KEY_AUTH), "https://a/orders?apikey=ann-key", r) for r in routers)

    assert ("apikey" in old.upstream_url, "apikey" in new.upstream_url) == (True, False)


def test_a_token_names_its_consumer_and_is_not_certain():
    parts = ({"alg": "HS256"}, {"iss": "issuer"})
    token = ".".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode() for p in parts)
    config = guarded(plugin("jwt"), consumers=[BOB | {"jwt_secrets": [{"key": "issuer"}]}])

    signed = explain(config, f"shop.test/orders; Authorization: Bearer {token}.x")
    junk = explain(config, "shop.test/orders; Authorization: Bearer x")

    assert (signed.consumer, signed.certain) == ("bob", False)
    assert (junk.status, junk.certain) == (401, True)


@pytest.mark.parametrize(
    ("unknown", "named"),
    [
        (plugin("pre-function", access=["kong.response.exit(418)"]), "pre-function runs Lua"),
        (plugin("my-own"), "my-own may answer"),
        (plugin("ip-restriction", deny=["10.0.0.0/8"]), "client's address"),
        (plugin("request-transformer", replace={"uri": "/$(headers.a)"}), "backend's URL"),
        (plugin("aws-lambda", function_name="f"), "backend of its own"),
    ],
)
def test_what_cannot_be_known_is_not_certain(unknown, named):
    answer = explain(guarded(unknown), "shop.test/orders")

    assert (answer.route, answer.certain) == ("orders", False)
    assert named in answer.why


def test_a_global_plugin_of_ones_own_may_answer_before_the_router():
    assert not explain(shop(plugins=[plugin("my-own")]), "shop.test/nowhere").certain
    assert explain(guarded(plugin("my-own")), "shop.test/nowhere").certain


@pytest.mark.parametrize("router", ["3.9/traditional_compatible", "2.8/traditional"])
def test_a_hostile_regex_is_given_up_on(router):
    config = shop(route("hostile", "~/(a+)+$"), route("rest", "/"))
    started = time.thread_time()

    answer = explain(config, "shop.test/" + "a" * 5000 + "!", router)

    assert time.thread_time() - started < 5
    assert (answer.route, answer.rivals, answer.certain) == ("rest", ("hostile",), False)


def test_a_tie_is_certain_only_where_the_ids_are_known():
    config = shop(route("one", "/a"), route("two", "/a"))
    on_a_database = explain(config, "shop.test/a", "3.9-postgres/traditional_compatible")

    assert explain(config, "shop.test/a").certain
    assert {on_a_database.route, *on_a_database.rivals} == {"one", "two"}
    assert not explain(config, "shop.test/a", "2.8/traditional").certain


@pytest.mark.parametrize(
    "more",
    [
        {"hosts": ["shop.test"], "methods": ["GET"], "headers": {"a": ["1"]}},
        {"regex_priority": -1},
        {"regex_priority": 5000},
    ],
)
def test_a_rank_that_overflows_in_kong_is_certain_only_against_one_that_does_not(more):
    one, two = route("one", "~/a", **more), route("two", "~/a/b", **more)

    alone = explain(shop(one, route("plain", "~/a/b", regex_priority=9)), "shop.test/a/b; a: 1")
    both = explain(shop(one, two), "shop.test/a/b; a: 1")

    assert (alone.route, alone.certain) == ("one", True)
    assert {both.route, *both.rivals} == {"one", "two"}
    assert "varies" in both.why


def test_two_paths_of_a_route_whose_rank_overflows_may_each_be_stripped():
    matchers = {"hosts": ["shop.test"], "methods": ["GET"], "headers": {"a": ["1"]}}
    config = shop(route("one", "/a", "/a/b", snis=["shop.test"], **matchers))

    answer = explain(config, "https://shop.test/a/b; a: 1")

    assert (answer.route, answer.certain, answer.rivals) == ("one", False, ())
    assert answer.why.startswith("another path of route one may win")


def test_a_release_that_was_not_measured_may_rank_as_documented():
    config = shop(route("regex", "~/a"), route("get", "/a", methods=["GET"]))

    assert explain(config, "shop.test/a").certain
    assert explain(config, "https://shop.test/a", ENTERPRISE).rivals == ("get",)


def test_near_misses_say_why_they_lost():
    config = shop(
        route("orders", "~/orders/"),
        route("export", "/orders/export"),
        route("post", "/orders", methods=["POST"]),
        route("beta", "/orders", headers={"x-beta": ["1"]}),
        route("typo", "/orders/exprot"),
        route("far", "/payments", methods=["POST"]),
    )
    off = {"name": "off", "host": "off", "enabled": False, "routes": [route("old", "/orders")]}
    config["services"].append(off)

    answer = explain(config, "shop.test/orders/export")

    assert {miss.route: miss.reason for miss in answer.near_misses} == {
        "export": "it matches too, but orders has a regex path, and those come before prefixes",
        "post": "its methods are POST",
        "beta": "it needs the header x-beta: 1",
        "typo": "its path is /orders/exprot",
        "old": "its service off is disabled",
    }


@pytest.mark.parametrize("name", ["openid-connect", "mtls-auth", "key-auth-enc", "saml"])
def test_enterprise_authentication_is_a_guard(name):
    answer = explain(guarded(plugin(name)), "https://shop.test/orders", ENTERPRISE)

    assert (answer.status, answer.guard) == (401, name)
    assert answer.certain == (name in ("mtls-auth", "key-auth-enc"))


def test_routes_take_only_https_by_default_from_3_14():
    assert explain(shop(), "shop.test/orders", ENTERPRISE).status == 426


def test_a_consumer_groups_plugin_ranks_between_a_consumers_and_a_routes():
    ends = [
        plugin("request-termination", scope, status_code=status)
        for status, scope in ((402, {"consumer_group": "gold"}), (410, {"route": "orders"}))
    ]
    members = [ANN | {"groups": [{"name": "gold"}]}, BOB]
    config = guarded(KEY_AUTH, plugins=ends, consumers=members, consumer_groups=[{"name": "gold"}])

    answers = [explain(config, f"https://a.test/orders as {n}", ENTERPRISE) for n in ("ann", "bob")]

    assert [answer.status for answer in answers] == [402, 410]


def test_dynamic_ordering_moves_a_plugin_and_is_not_certain():
    first = plugin("rate-limiting", minute=5) | {"ordering": {"before": {"access": ["key-auth"]}}}

    answer = explain(guarded(KEY_AUTH, first), "https://shop.test/orders", ENTERPRISE)

    assert [name for name, _ in ran(answer)] == ["rate-limiting", "key-auth"]
    assert "dynamic ordering" in answer.why


_FIELDS = {
    "routes": "paths hosts methods headers snis protocols service expression priority sources",
    "services": "host port path protocol enabled",
    "plugins": "name route service consumer consumer_group config protocols ordering",
    "targets": "upstream target weight",
    "keyauth_credentials": "key consumer",
    "acls": "group consumer",
}
_SETTINGS = "allow deny anonymous key_names trigger status_code replace before access uri ip"
_WORDS = ("k", "/", "~(", "*", "", "é", "acl", "key-auth", "ip-restriction", "request-termination")
_JUNK = st.recursive(
    st.sampled_from([*_WORDS, "request-transformer", "jwt", "a b", 'http.path == "/"', 0, 7, None]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(_SETTINGS.split()), inner, max_size=3)
    ),
    max_leaves=5,
)
_ENTITIES = st.one_of(
    st.builds(
        Entity, st.just(kind), st.just("k"), st.dictionaries(st.sampled_from(n.split()), _JUNK)
    )
    for kind, n in _FIELDS.items()
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(_ENTITIES, max_size=4), st.sampled_from(ROUTERS))
def test_any_values_in_a_config_give_an_answer_and_not_an_exception(entities, router):
    sound = config_of(shop(route("k", "/"), plugins=[KEY_AUTH]))
    odd, request = Config([*sound, *entities]), Request("GET", "http://a.test/", consumer="ann")

    answer = RouteTable(odd, profile_of(router)).explain(request)
    found = impact(sound, odd, profile_of(router))

    assert list(journey.stops(request, answer))
    assert bool(summary.rows(found, 5)[0]) == bool(found.to_json()["impact"])
