"""What Kong accepts and can never work."""

import pytest

from engine.compat.check import check
from tests.support.route_tables import config_of, profile_of

KEY_AUTH = {"name": "key-auth"}
ANN = {"username": "ann", "acls": [{"group": "staff"}]}


def warnings(*routes, routers=("3.9/traditional_compatible",), **more):
    named = [{"name": f"r{n}", **route} for n, route in enumerate(routes)]
    services = [{"name": "shop", "host": "pool", "routes": named}]
    config = config_of({"_format_version": "3.0", "services": services, **more})
    report = check(config, [(profile_of(router), [router]) for router in routers], now=0)
    return [f for f in report.findings if f.severity != "note"]


def rules(*routes, **more):
    return [(f.rule, f.entity) for f in warnings(*routes, **more)]


def test_a_route_that_others_take_every_request_from():
    [finding] = warnings({"paths": ["~/orders/.*"]}, {"paths": ["/orders/export"]})

    assert (finding.rule, finding.entity) == ("shadowed-route", "route r1")
    assert "route r0 takes them all, such as GET any.example/orders/export" in finding.message


def test_several_routes_can_shadow_one_together():
    halves = [{"paths": [f"~/v{n}/"], "regex_priority": 1} for n in (1, 2)]
    methods = [{"paths": ["/a"], "methods": [m], "hosts": ["a.test"]} for m in ("GET", "PUT")]

    assert rules(*halves, {"paths": ["~/v[12]/"]}) == [("shadowed-route", "route r2")]
    assert rules(*halves, {"paths": ["~/v[123]/"]}) == []
    assert rules(*methods, {"paths": ["/a/b"], "methods": ["GET", "PUT"]}) == []


@pytest.mark.parametrize(
    "other",
    [{"paths": ["~/orders/[a-z]+$"]}, {"paths": ["~/orders"], "methods": ["GET"]}],
)
def test_a_route_that_keeps_some_requests_is_not_shadowed(other):
    assert rules(other, {"paths": ["/orders/export"]}) == []


def test_a_route_that_only_one_router_shadows_names_it():
    routes = {"paths": ["~/a"]}, {"paths": ["/a/b"], "methods": ["GET"]}

    found = {
        f.rule: f.message
        for f in warnings(*routes, routers=("2.8/traditional", "3.9/traditional_compatible"))
    }

    assert "gets no request on 3.9.3:" in found["shadowed-route"]
    assert "such as GET any.example/a/b from route r0 on 2.8.5, but" in found["route-order"]


@pytest.mark.parametrize("path", ["~/api/*", "~/api/*/items", "~/files/*.png", "~/users*"])
def test_a_star_that_is_used_as_a_glob(path):
    assert rules({"paths": [path]}) == [("glob-in-regex", "route r0")]


@pytest.mark.parametrize("path", ["~/api/.*", "~/api/*$", r"~/a/\*", "~/a/[/*]+", r"~/v\d*/a"])
def test_a_star_that_repeats_on_purpose(path):
    assert rules({"paths": [path]}) == []


def test_an_upstream_with_no_weighted_target():
    def pool(*weights):
        targets = [{"target": f"10.0.0.{n}:80", "weight": w} for n, w in enumerate(weights)]
        return rules({"paths": ["/"]}, upstreams=[{"name": "pool", "targets": targets}])

    assert pool() == pool(0, 0) == [("no-target", "upstream pool")]
    assert pool(0, 5) == []


def test_an_acl_that_lets_nobody_in():
    def acl(group, *plugins):
        own = {"name": "acl", "config": {"allow": [group]}}
        found = rules({"paths": ["/"], "plugins": [own]}, plugins=list(plugins), consumers=[ANN])
        return [rule for rule, _ in found]

    assert acl("staff") == acl("staff", KEY_AUTH | {"enabled": False}) == ["acl-without-auth"]
    assert acl("stuff", KEY_AUTH) == ["acl-unknown-group"]
    assert acl("staff", KEY_AUTH) == []
    assert acl("stuff", {"name": "pre-function", "config": {"access": ["return"]}}) == []


FOUR_KINDS = {"paths": ["/a"], "methods": ["GET"], "headers": {"a": ["1"]}, "hosts": ["*.test"]}


@pytest.mark.parametrize(
    ("route", "overflows"),
    [
        (FOUR_KINDS, True),
        (FOUR_KINDS | {"hosts": ["a.test"]}, False),
        (FOUR_KINDS | {"paths": ["~/a"]}, False),
        ({"paths": ["~/a"], "regex_priority": -1}, True),
        ({"paths": ["~/a"], "regex_priority": 4096}, True),
        ({"paths": ["~/a"], "regex_priority": 4095}, False),
        ({"paths": ["/a"], "regex_priority": -1}, False),
    ],
)
def test_a_rank_that_overflows_in_the_later_routers(route, overflows):
    assert rules(route) == [("rank-overflow", "route r0")] * overflows
    assert rules(route, routers=["3.9/traditional"]) == []
