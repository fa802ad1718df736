import json
import time

import pytest

from engine.routing import impact as search
from engine.routing import summary
from engine.routing.table import RouteTable
from tests.support.route_tables import config_of, profile_of
from tests.unit.routing.asking import (
    ANN,
    BOB,
    DEFAULT,
    compared,
    effects,
    guarded,
    plugin,
    route,
    shop,
)

KEY_AUTH, STAFF_ONLY = plugin("key-auth"), plugin("acl", allow=["staff"])
ORDERS = ("orders", "orders")
ENTERPRISE = "3.14/traditional_compatible"


def only(before, after, *router):
    (effect,) = compared(before, after, *router).effects
    return effect


def test_taking_a_guard_off_exposes_a_request_with_no_credential():
    effect = only(guarded(KEY_AUTH), guarded())

    assert (effect.kind, effect.before.status, effect.after.status) == ("exposed", 401, None)
    assert effect.request.to_json() == {
        "method": "GET",
        "url": "http://any.example/orders",
        "headers": {},
    }


def test_a_new_route_that_takes_guarded_requests_exposes_them():
    old = route("orders", "/orders", plugins=[KEY_AUTH])

    found = compared(shop(old), shop(old, route("reports", "~/[a-z]+/export$")))

    assert [(e.kind, *e.routes) for e in found.effects] == [
        ("exposed", "orders", "reports"),
        ("added", None, "reports"),
    ]
    assert found.effects[0].request.path == "/orders/export"


@pytest.mark.parametrize(
    ("loosened", "sign"),
    [
        ([plugin("key-auth", run_on_preflight=False), STAFF_ONLY | {"enabled": False}], "OPTIONS"),
        ([plugin("key-auth", anonymous="ann"), STAFF_ONLY], "GET"),
        ([KEY_AUTH, plugin("acl", deny=["banned"])], "as bob"),
    ],
)
def test_a_guard_that_stays_can_still_let_more_in(loosened, sign):
    effect = only(guarded(KEY_AUTH, STAFF_ONLY), guarded(*loosened))

    assert effect.kind == "exposed"
    assert sign in str(effect.request)


def test_a_wider_list_of_addresses_names_one_that_gets_in():
    def allowing(*networks):
        return guarded(plugin("ip-restriction", allow=list(networks)))

    effect = only(allowing("10.0.0.0/24"), allowing("10.0.0.0/23"))

    assert (effect.kind, effect.request.ip) == ("exposed", "10.0.1.0")
    assert effects(allowing("10.0.0.0/23"), allowing("10.0.0.0/24", "10.0.1.0/24")) == []


@pytest.mark.parametrize("lost", ["keyauth_credentials", "acls"])
def test_a_consumer_that_loses_a_key_or_a_group_is_locked_out(lost):
    after = guarded(KEY_AUTH, STAFF_ONLY, consumers=[ANN | {lost: []}, BOB])

    effect = only(guarded(KEY_AUTH, STAFF_ONLY), after)

    assert (effect.kind, effect.consumers) == ("locked-out", ("ann",))
    assert "ann-key" not in json.dumps(effect.to_json()) + str(effect.request)
    assert effect.request.shown().headers == (("apikey", "ann-key"),)


def test_a_key_in_another_header_locks_everyone_out():
    effect = only(guarded(KEY_AUTH), guarded(plugin("key-auth", key_names=["x-key"])))

    assert (effect.kind, effect.consumers) == ("locked-out", ("ann", "bob"))


@pytest.mark.parametrize(
    ("before", "after", "sign"),
    [
        ({}, {"key_in_query": False}, "?apikey="),
        ({"key_names": ["apikey", "x-key"]}, {}, "x-key"),
    ],
)
def test_a_place_for_keys_that_is_given_up_locks_out_those_who_use_it(before, after, sign):
    effect = only(*(guarded(plugin("key-auth", **settings)) for settings in (before, after)))

    assert effect.kind == "locked-out"
    assert sign in json.dumps(effect.request.to_json())
    assert "ann-key" not in json.dumps(effect.to_json())


def test_keys_in_the_body_are_not_judged():
    assert not compared(guarded(plugin("key-auth", key_in_body=True)), guarded(KEY_AUTH)).complete


def test_a_required_content_length_locks_out_and_hides_no_exposure():
    sized = plugin("request-size-limiting", require_content_length=True)

    assert effects(guarded(), guarded(sized)) == [("locked-out", *ORDERS)]
    assert effects(guarded(KEY_AUTH, sized), guarded(sized)) == [("exposed", *ORDERS)]


def test_a_guard_that_leaves_a_grpcs_route_exposes_it():
    def grpcs(*plugins):
        return shop(route("orders", "/orders", protocols=["grpcs"], plugins=list(plugins)))

    effect = only(grpcs(KEY_AUTH), grpcs())

    assert (effect.kind, effect.request.scheme) == ("exposed", "https")


def test_a_change_to_a_tcp_route_is_not_judged():
    def tcp(*plugins, path="/orders"):
        stream = route("db", protocols=["tcp"], destinations=[{"port": 5432}], plugins=[*plugins])
        return shop(stream, route("orders", path))

    office = plugin("ip-restriction", allow=["10.0.0.0/8"])

    assert "Route db is for TCP" in compared(tcp(office), tcp()).gaps[0]
    assert compared(tcp(office), tcp(office, path="/cart")).complete


def test_a_new_backend_behind_a_guard_is_shown_by_a_consumer():
    effect = only(guarded(KEY_AUTH), guarded(KEY_AUTH, url="http://other.internal/v1"))

    assert (effect.kind, effect.after.upstream_url) == ("rerouted", "http://other.internal/v1")


@pytest.mark.parametrize(
    "after",
    [
        guarded(
            KEY_AUTH, consumers=[ANN, BOB, BOB | {"username": "cy", "keyauth_credentials": []}]
        ),
        guarded(
            KEY_AUTH,
            consumers=[ANN, BOB | {"keyauth_credentials": [{"key": "bob-key"}, {"key": "2"}]}],
        ),
        shop(route("orders", "/orders", tags=["a"], plugins=[KEY_AUTH])),
        shop(plugins=[KEY_AUTH]),
    ],
)
def test_changes_that_give_no_request_another_fate(after):
    assert effects(guarded(KEY_AUTH), after) == []


def test_a_path_that_only_some_requests_have_rewritten():
    effect = only(shop(route("orders", r"~/orders/\d")), shop(route("orders", r"~/orders/\d+")))

    assert effect.kind == "rewritten"
    assert effect.before.upstream_url != effect.after.upstream_url


def test_an_upstream_matters_when_no_target_is_left_or_none_is_the_same():
    def pool(*targets):
        rows = [{"target": f"10.0.0.{n}:80", "weight": weight} for n, weight in targets]
        return shop(url="http://pool", upstreams=[{"name": "pool", "targets": rows}])

    assert effects(pool((1, 5), (2, 5)), pool((1, 5), (2, 0))) == []
    assert effects(pool((1, 5)), pool((1, 0))) == [("locked-out", *ORDERS)]
    assert effects(pool((1, 5)), pool((2, 5))) == [("rerouted", *ORDERS)]


def test_changed_lua_leaves_the_impact_incomplete_and_unchanged_lua_does_not():
    def lua(code, *routes):
        return shop(*routes, plugins=[plugin("pre-function", access=[code])])

    changed = compared(lua("check()"), lua("return"))

    assert not changed.complete
    assert "pre-function (global)" in changed.gaps[0]
    assert effects(lua("a()"), lua("a()", route("new", "/new"))) == [
        ("unrouted", "orders", None),
        ("added", None, "new"),
    ]


def test_enterprise_guards():
    def oidc(issuer, **more):
        return guarded(plugin("openid-connect", issuer=issuer) | more)

    sometimes = oidc("https://a.test", condition='http.method == "GET"')

    assert effects(oidc("https://a.test"), guarded(), ENTERPRISE) == [("exposed", *ORDERS)]
    assert effects(guarded(), guarded(plugin("mtls-auth")), ENTERPRISE) == [("locked-out", *ORDERS)]
    assert not compared(oidc("https://a.test"), oidc("https://b.test"), ENTERPRISE).complete
    assert not compared(oidc("https://a.test"), sometimes, ENTERPRISE).complete


def test_openid_connect_that_skips_preflights_exposes_them():
    sides = (guarded(plugin("openid-connect", run_on_preflight=on)) for on in (True, False))

    effect = only(*sides, ENTERPRISE)

    assert (effect.kind, effect.request.method) == ("exposed", "OPTIONS")


@pytest.mark.parametrize(
    "loosened", [KEY_AUTH | {"protocols": ["http"]}, plugin("key-auth", identity_realms=[{}])]
)
def test_an_enterprise_guard_that_may_let_more_in_is_not_judged(loosened):
    assert not compared(guarded(KEY_AUTH), guarded(loosened), ENTERPRISE).complete


def test_leaving_a_consumer_group_can_lock_out():
    def club(*groups):
        acl = plugin("acl", allow=["gold"], include_consumer_groups=True)
        members = [BOB | {"groups": [{"name": name} for name in groups]}]
        return guarded(KEY_AUTH, acl, consumers=members, consumer_groups=[{"name": "gold"}])

    assert effects(club("gold"), club(), ENTERPRISE) == [("locked-out", *ORDERS)]


def test_a_global_plugins_change_reads_as_one_row():
    routes = [route(f"r{n}", f"/r{n}/") for n in range(30)]

    found = compared(shop(*routes, plugins=[KEY_AUTH]), shop(*routes))
    (row,), left_out = summary.rows(found, 8)

    assert (len(found.effects), left_out) == (30, 0)
    assert (row.before, row.after) == ("401 key-auth", "r0, no authentication")
    assert row.note == "and 29 more like it"


def test_at_its_limit_the_search_says_so_and_has_the_exposures(monkeypatch):
    monkeypatch.setattr(search, "MOST_PAIRS", 5)
    routes = [route(f"r{n}", f"/r{n}/") for n in range(30)]
    before = shop(*routes, route("z", "/z", plugins=[KEY_AUTH]))

    found = compared(before, shop(*routes, route("z", "/z"), plugins=[plugin("cors")]))

    assert (len(found.effects), found.worst, found.complete) == (5, "exposed", False)
    assert found.may_hide("exposed")
    assert not compared({"_format_version": "3.0"}, before).may_hide("exposed")


def test_regexes_that_are_hard_to_reason_about_end_the_search_in_time():
    def hard(letter):
        return [route(f"{letter}{n}", f"~/[ab]*{letter}[ab]{{{20 + n}}}$") for n in range(40)]

    before, after = (RouteTable(config_of(shop(*hard(c))), profile_of(DEFAULT)) for c in "ab")
    started = time.thread_time()

    found = search.compare(before, after, seconds=0.2)

    assert not found.complete
    assert time.thread_time() - started < 10


@pytest.mark.parametrize("is_added", [True, False])
def test_a_route_that_wins_only_beside_a_regex_of_the_same_spelling(is_added):
    """The traditional router then tries `/` before the longer `/orders`."""
    rest = route("orders", "/orders"), route("purge", "~/", hosts=["other.example"])
    rest += (route("short", "~/[^/]+$", regex_priority=5),)
    sides = [shop(*rest, route("all", "/")), shop(*rest)]
    pair = ["all", "orders"]
    step = -1 if is_added else 1

    found = compared(*sides[::step], "3.9/traditional")

    assert tuple(pair[::step]) in [effect.routes for effect in found.effects]
