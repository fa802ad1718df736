"""Matchers, paths, regexes and the order of routes."""

import itertools
import random
import re

import pytest

from engine.compat import lua
from engine.config import paths
from engine.routing.regex import syntax
from tests.unit.compat.checking import findings, profile, routes, said, sent

TRADITIONAL = profile("3.9", router_flavor="traditional")


def on_paths(*given):
    return routes(*({"paths": [path]} for path in given))


@pytest.mark.parametrize("release", ["2.8", "3.9"])
@pytest.mark.parametrize(
    ("route", "field"),
    [
        ({"paths": []}, None),
        ({"protocols": ["grpc"], "paths": ["/a"], "methods": ["GET"]}, "methods"),
        ({"protocols": ["grpc"], "paths": ["/a"], "strip_path": True}, "strip_path"),
        ({"protocols": ["tcp"], "destinations": [{"port": 1}], "hosts": ["a"]}, "hosts"),
        ({"protocols": ["tls_passthrough"], "destinations": [{"port": 1}]}, None),
        ({"paths": ["/a"], "sources": [{"port": 1}]}, "sources"),
    ],
)
def test_matchers_must_suit_the_protocol(release, route, field):
    assert said(routes(route), release) == [("error", "route-matchers", field)]


def test_an_expression_needs_its_router_but_an_unused_priority_does_not():
    expression = routes({"expression": 'http.path ^= "/a"'})

    assert said(expression, "3.9") == [("error", "router-flavor", "expression")]
    assert said(routes({"paths": ["/a"], "priority": 0}), "3.9") == []


@pytest.mark.parametrize(
    ("path", "legacy"),
    [
        ("/a.b", "/a.b"),
        ("~/a/\\d+$", "/a/\\d+$"),
        ("~/a.c", "/a.c(?:)"),
        ("/a+b.c", "/a\\+b\\.c"),
        ("~/a\\+b", "/a\\+b(?:)"),
        ("/u/@me", "/u/\\@me"),
        ("~/u/@me", "/u/@me"),
        ("/café au lait", "/caf%C3%A9%20au%20lait"),
    ],
)
def test_paths_keep_their_kind_on_2_8(path, legacy):
    assert sent(on_paths(path), "2.8")["routes"][0]["paths"] == [legacy]
    assert sent(on_paths(path), "3.4")["routes"][0]["paths"] == [path]
    assert paths.from_legacy(legacy) == path


def test_every_path_comes_back_from_2_8_as_it_went():
    rng = random.Random(1)
    parts = ["a", "/b", ".c", "+", "\\", "\\+", "(?:)", "$", " ", "é", "%2F", "|", "~", ":"]
    for _ in range(3000):
        path = rng.choice(["/", "~/"]) + "x" + "".join(rng.choices(parts, k=rng.randint(0, 4)))
        assert paths.from_legacy(paths.to_legacy(path)) == path


@pytest.mark.parametrize(
    "regex", ["(?!a)", "(?<=a)b", "(a)\\1", "{id}", "[\\w-.]", "(?>a)", "a\\Z"]
)
def test_what_only_pcre_has_needs_the_traditional_router(regex):
    checked = on_paths(f"~/x/{regex}")

    assert said(checked, "2.8") == said(checked, TRADITIONAL) == []
    assert said(checked, "3.9") == [("error", "regex-feature", "paths")]


@pytest.mark.parametrize(
    "regex", ["(", "a)", "[a", "(*a)", "[z-a]", "a{3,1}", "(?<a>b)(?<a>c)", "a\\"]
)
def test_a_broken_regex_is_refused_by_every_router(regex):
    assert said(on_paths(f"~/{regex}"), "2.8", "3.9") == [("error", "invalid-regex", "paths")]


@pytest.mark.parametrize(
    "regex", ["(?<id>\\d+)", "(?P<a>[^/]+?)$", "[\\w.-]{1,64}", "[]a][[:alpha:]]", "(?i)\\p{L}|b"]
)
def test_ordinary_regexes_pass(regex):
    assert said(on_paths(f"~/{regex}"), "2.8", "3.4", "3.9") == []


def test_paths_that_probably_do_not_match_what_was_meant():
    for path in ("/orders/\\d+$", "~/a%20b"):
        assert said(on_paths(path), "3.9") == [("warning", "suspect-path", "paths")]
    assert said(on_paths("/v1.0/a+b:c"), "3.9") == []
    assert findings(on_paths("/a+%7e/../b%20c"), "3.9")[0].hint == "Write it as /b c"


@pytest.mark.parametrize(
    ("rival", "refused"),
    [
        ({"paths": ["/u/@me/keys"]}, True),
        ({"paths": ["~/u/[^/]+$"]}, True),
        ({"paths": ["~/u/@me/\\d+"]}, True),
        ({"paths": ["/u/@me/keys"], "regex_priority": 1}, False),
        ({"paths": ["~/u/\\d+$"]}, False),
        ({"paths": ["/u"]}, False),
        ({"paths": ["/u/@me/keys"], "hosts": ["b.test"]}, False),
    ],
)
def test_an_escaped_literal_must_not_overtake_another_path_on_2_8(rival, refused):
    checked = routes({"paths": ["/u/@me"], "hosts": ["a.test"]}, {"hosts": ["a.test"], **rival})

    assert said(checked, "2.8") == ([("error", "path-order", "paths")] if refused else [])
    assert said(checked, "3.9") == []


def test_routes_that_tie_are_warned_of():
    tie = [("warning", "route-tie", "paths")]
    by_method = [{"paths": ["/a"], "methods": [method]} for method in ("GET", "POST")]

    assert said(on_paths("/a", "/a"), "3.9") == said(on_paths("~/a/\\d+", "~/a/.*"), "3.9") == tie
    assert said(on_paths("/a", "/a/b", "~/a/\\d+$", "~/a/[a-z]+$"), "3.9") == []
    assert said(routes(*by_method), "3.9") == []
    assert said(routes({"paths": ["~/a.*", "~/a.c"]}), "3.9") == tie
    assert said(routes({"paths": ["~/a.*", "~/a.c"], "strip_path": False}), "3.9") == []


def test_the_traditional_router_is_sent_ages_that_break_ties_by_the_greatest_id():
    checked = on_paths("/a", "/b", "/c", "/d")

    by_age = sorted(sent(checked, "2.8")["routes"], key=lambda route: route["created_at"])

    assert [r["id"] for r in by_age] == sorted((route.id for route in checked), reverse=True)
    assert "created_at" not in sent(checked, "3.9")["routes"][0]


def test_routers_that_pick_different_routes_are_warned_of():
    checked = routes({"paths": ["/a"], "methods": ["GET"]}, {"paths": ["~/a/\\d+"]})
    apart = routes({"paths": ["/b"], "methods": ["GET"]}, {"paths": ["~/a/\\d+"]})

    [finding] = [f for f in findings(checked, "2.8", "3.9") if f.severity != "note"]

    assert (finding.rule, finding.entity) == ("route-order", "route r0")
    assert finding.message.endswith("from route r1 on 2.8.5, but loses them on 3.9.3")
    assert said(checked, "3.4", "3.9") == said(apart, "2.8", "3.9") == []


def test_a_stream_route_is_no_rival_to_an_http_route():
    stream, https = ({"protocols": [name], "snis": ["a.test"]} for name in ("tls", "https"))
    wild = {"hosts": ["*.test"]}

    assert said(routes(stream, wild), "2.8", "3.9") == []
    assert said(routes(https, wild), "2.8", "3.9") == [("warning", "route-order", None)]


def test_settings_that_a_router_ignores():
    v1 = routes({"paths": ["/a"], "path_handling": "v1"})

    assert said(v1, "2.8") == said(v1, TRADITIONAL) == []
    assert said(v1, "3.4") == [("warning", "no-effect", "path_handling")]


def test_overlap_agrees_with_trying_every_short_path():
    rng = random.Random(2)
    parts = ["a", "b", "a?", "b+", "[ab]", "[^a]", ".", "(a|bb)", "a{2}", "(ab)*", "b{0,2}"]
    texts = ["".join(t) for n in range(8) for t in itertools.product("ab", repeat=n)]
    outcomes = set()
    for _ in range(400):
        a, b = ("".join(rng.choices(parts, k=2)) + rng.choice(["", "$"]) for _ in range(2))
        expected = any(re.match(a, text) and re.match(b, text) for text in texts)
        assert syntax.parse(a).overlaps(syntax.parse(b)) == expected, (a, b)
        outcomes.add(expected)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("^[a-z][a-z%d-]-[a-z%d]+$", "my-vault1", "my-"),
        ("%w*%p*@+%w*%.?%w*", "a@b.test", "ab.test"),
        ("^[^*&%%\\`]+$", "é", "50%"),
        ("^(%S+)$", "a$", "a\n"),
        ("a$b", "a$b", "ab"),
        ("^[]]$", "]", "["),
    ],
)
def test_lua_patterns(pattern, matching, other):
    assert lua.pattern(pattern).search(matching.encode())
    assert not lua.pattern(pattern).search(other.encode())
