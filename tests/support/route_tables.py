"""Seeded random route tables, edits and requests. They share few words, so routes often meet."""

import base64
import copy
import json
from dataclasses import replace

from engine.compat.render import settle
from engine.compat.shipped import NAMES, named, shipped
from engine.config.load import SourceFile, build, parse
from engine.config.shapes import Shapes
from engine.routing.request import Request

SHAPES = Shapes([shipped(name).schemas for name in reversed(NAMES)])
ROUTERS = (
    "3.9/traditional_compatible",
    "3.9/expressions",
    "3.9/traditional",
    "3.4/traditional_compatible",
    "3.4/expressions",
    "2.8/traditional",
)

WORDS = ("a", "ab", "b", "v1", "a.b", "42")
REGEXES = (r"\d+", "[a-z]+", "(?<id>[^/]+)", "(a|b)", "a.*", "ab?", r"v\d")
HOSTS = ("a.test", "b.test", "x.a.test", "*.a.test", "*.test", "a.*", "a.test:8080", "*.test:80")
SENT_HOSTS = ("a.test", "a.test", "b.test", "x.a.test", "y.a.test", "a.org", "c.org", "A.test")
METHODS = ("GET", "POST", "OPTIONS", "DELETE")
HEADERS = {"x-v": ("1", "2", "Beta"), "x-team": ("red", "blue")}
ADDRESSES = ("10.0.0.1", "10.0.1.1", "10.1.0.1", "192.0.2.7")
PEOPLE = ("ann", "bob", "cy")
GUARDS = ("key-auth", "key-auth", "basic-auth", "acl", "ip-restriction", "request-termination")
PLUGINS = (*GUARDS, "cors", "jwt", "response-transformer", "response-transformer")


def profile_of(router):
    release, _, flavor = router.partition("/")
    profile = named(release)
    return replace(profile, build=replace(profile.build, router_flavor=flavor))


def config_of(document, profile=None):
    text = document if isinstance(document, str) else json.dumps(document)
    loaded = build(parse([SourceFile("kong.yaml", text.encode())], {}), SHAPES)
    assert [f for f in loaded.findings if f.severity == "error"] == []
    return settle(loaded.config, profile) if profile else loaded.config


def _some(rng, options, most=2):
    return rng.sample(options, rng.randint(1, most))


def _path(rng):
    parts = [rng.choice(WORDS) for _ in range(rng.choice((0, 1, 1, 1, 2, 2)))]
    if rng.random() < 0.3:
        return (
            "~/" + "/".join([*parts[:1], rng.choice(REGEXES)]) + rng.choice(("", "$", "/", "/?$"))
        )
    return "/" + "/".join(parts) + ("/" if parts and rng.random() < 0.2 else "")


def _predicate(rng, modern):
    path, word = _path(rng), rng.choice(WORDS)
    name = rng.choice(list(HEADERS))
    header, value = "http.headers." + name.replace("-", "_"), rng.choice(HEADERS[name])
    on_path = f'http.path ~ r#"^{path[1:].replace("?<", "?P<")}"#'
    if not path.startswith("~"):
        on_path = f'http.path {rng.choice(("^=", "^=", "^=", "==", "=^", "contains"))} "{path}"'
    options = [
        *[on_path] * 6,
        f'http.method {rng.choice(("==", "!="))} "{rng.choice(METHODS)}"',
        f'http.host == "{rng.choice(SENT_HOSTS)}"',
        f'http.host =^ "{rng.choice((".test", ".a.test"))}"',
        f'{header} {rng.choice(("==", "!=", "^="))} "{value}"',
        f'any(lower({header})) == "{value.lower()}"',
        f'http.queries.q == "{rng.choice(("1", "2", ""))}"',
        f'tls.sni == "{rng.choice(SENT_HOSTS[:4])}"',
    ]
    if modern:
        options += [
            f'http.path.segments.{rng.choice("01")} {rng.choice(("==", "!=", "^="))} "{word}"',
            f'http.path.segments.0_1 == "{word}/{rng.choice(WORDS)}"',
            f"http.path.segments.len {rng.choice(('==', '>', '<='))} {rng.randint(0, 2)}",
            f"net.src.ip {rng.choice(('in', 'not in'))} 10.0.0.0/{rng.choice((8, 16, 24))}",
            f"!({on_path})",
        ]
    return rng.choice(options)


def _expression(rng, modern, depth=0):
    text = _predicate(rng, modern)
    for _ in range(rng.choice((0, 1, 1, 2))):
        nested = depth == 0 and rng.random() < 0.2
        term = f"({_expression(rng, modern, 1)})" if nested else _predicate(rng, modern)
        text += rng.choice((" && ", " && ", " || ")) + term
    return text


def _matchers(rng, router):
    if router == "3.4/expressions" or (router == "3.9/expressions" and rng.random() < 0.5):
        expression = _expression(rng, router.startswith("3.9"))
        return {"expression": expression, "priority": rng.randint(0, 20)}
    found = {}
    if rng.random() < 0.85:
        found["paths"] = list(dict.fromkeys(_path(rng) for _ in range(rng.choice((1, 1, 1, 2, 3)))))
        found["regex_priority"] = rng.choice((0, 0, *range(1, 9), -1, 5000))
    if rng.random() < 0.45 or not found:
        found["hosts"] = _some(rng, HOSTS if rng.random() < 0.6 else HOSTS[:3])
    if rng.random() < 0.3:
        found["methods"] = _some(rng, METHODS)
    if rng.random() < 0.2:
        found["headers"] = {name: _some(rng, HEADERS[name]) for name in _some(rng, list(HEADERS))}
        if rng.random() < 0.2:
            found["headers"]["x-v"] = [rng.choice(("~*^b", "~*[12]"))]
    if rng.random() < 0.06:
        found |= {"snis": _some(rng, HOSTS[:3]), "protocols": ["https"]}
    kinds = found.keys() & {"hosts", "paths", "methods", "headers", "snis"}
    if len(kinds) >= 4 and "*" in "".join(found.get("hosts", "*")):
        if not router.endswith("/traditional"):  # It can freeze the router: see `rank-overflow`.
            found["hosts"] = list(HOSTS[:2])
    return found


def _route(rng, router, name, services):
    route = {"name": name, "service": rng.choice(services), "strip_path": rng.random() < 0.6}
    if rng.random() < 0.12:
        route["protocols"] = rng.choice((["https"], ["https"], ["http"]))
        route["https_redirect_status_code"] = rng.choice((426, 426, 301, 308))
    if rng.random() < 0.3 and not router.endswith("expressions"):
        route["path_handling"] = "v1"
    if rng.random() < 0.03:
        del route["service"]
    return route | _matchers(rng, router)


def _settings(rng, name):
    if name in ("key-auth", "basic-auth", "jwt"):
        settings = {"anonymous": ANONYMOUS} if rng.random() < 0.2 else {}
        preflight = name != "basic-auth" and rng.random() < 0.3
        return settings | ({"run_on_preflight": False} if preflight else {})
    networks = ("10.0.0.0/8", "10.0.0.0/24", "10.0.1.1", "192.0.2.0/24")
    trigger = {"trigger": "x-stop"} if rng.random() < 0.5 else {}
    return {
        "acl": {rng.choice(("allow", "allow", "deny")): _some(rng, ("red", "blue", "guests"))},
        "ip-restriction": {rng.choice(("allow", "deny")): _some(rng, networks)},
        "request-termination": {"status_code": rng.choice((403, 410, 503)), **trigger},
        "cors": {"preflight_continue": rng.random() < 0.2},
        "response-transformer": {"add": {"headers": [f"x-instance:{rng.randrange(10**6)}"]}},
    }[name]


ANONYMOUS = "3c1b5a52-0000-4000-8000-000000000001"


def _add_plugin(rng, document):
    name, route = rng.choice(PLUGINS), rng.choice(document["routes"])
    scopes = [{"route": route["name"]}] * 8 + [
        {"service": rng.choice(document["services"])["name"]}
    ]
    scope = dict(rng.choice([*scopes, {}] if rng.random() < 0.4 else scopes))
    if name in ("response-transformer", "request-termination", "ip-restriction"):
        if rng.random() < 0.3:
            scope = rng.choice((scope, {})) | {"consumer": rng.choice(PEOPLE)}
    plugin = {"name": name, **scope}
    if all(plugin != {k: v for k, v in p.items() if k in _SCOPE} for p in document["plugins"]):
        enabled = rng.random() > 0.05
        document["plugins"].append(plugin | {"config": _settings(rng, name), "enabled": enabled})


_SCOPE = ("name", "route", "service", "consumer")


def table(rng, router, port, routes=None):
    """A config whose backend is on one port of this machine."""
    paths = (None, "/", "/s", "/s/", "/s/t")
    services = [
        {"name": f"s{n}", "host": "127.0.0.1", "port": port, "path": path, "retries": 0}
        for n, path in enumerate(paths)
    ]
    services += [
        {"name": "pooled", "host": "pool"},
        {**services[0], "name": "off", "enabled": False},
    ]
    names = [service["name"] for service in services]
    count = routes or rng.choice((4, 8, 16, 30))
    document = {
        "_format_version": "3.0",
        "services": services,
        "upstreams": [{"name": "pool", "targets": [{"target": f"127.0.0.1:{port}"}]}],
        "routes": [_route(rng, router, f"r{n}", names) for n in range(count)],
        "consumers": [
            {
                "username": name,
                "keyauth_credentials": [{"key": f"{name}-key"}],
                "basicauth_credentials": [{"username": name, "password": f"{name}-pw"}][: n < 2],
                "acls": [{"group": group} for group in ("red", "blue")[n:]],
            }
            for n, name in enumerate(PEOPLE)
        ],
        "plugins": [],
    }
    guests = [{"group": "guests"}][: rng.random() < 0.5]
    document["consumers"].append({"username": "guest", "id": ANONYMOUS, "acls": guests})
    document["upstreams"][0]["targets"][0]["weight"] = rng.choice((100, 100, 0))
    for _ in range(rng.randint(0, count)):
        _add_plugin(rng, document)
    return document


def edited(rng, document, router):
    """A copy with one to three random changes."""
    document = copy.deepcopy(document)
    routes, plugins, services = document["routes"], document["plugins"], document["services"]
    names = [service["name"] for service in services]
    for _ in range(rng.randint(1, 3)):
        choice, at = rng.randrange(13), rng.randrange(len(routes))
        route, fresh = routes[at], _route(rng, router, f"n{rng.randrange(10**6)}", names)
        consumer = rng.choice(document["consumers"])
        if choice < 2:
            routes.append(fresh)
        elif choice == 2 and len(routes) > 1:
            plugins[:] = [p for p in plugins if p.get("route") != route["name"]]
            del routes[at]
        elif choice == 3:
            routes[at] = fresh | {"name": route["name"]}
        elif choice == 4 and "paths" in route:
            route["paths"] = list(dict.fromkeys([_path(rng), *route["paths"][1:]]))
        elif choice == 4 and "priority" in route:
            route["priority"] = rng.randint(0, 20)
        elif choice == 5:
            route |= rng.choice(({"strip_path": not route["strip_path"]}, {"service": names[1]}))
        elif choice == 6:
            _add_plugin(rng, document)
        elif choice in (7, 8) and plugins:
            del plugins[rng.randrange(len(plugins))]
        elif choice == 9 and plugins:
            plugin = rng.choice(plugins)
            plugin["config"] = _settings(rng, plugin["name"])
        elif choice == 10:
            service = rng.choice(services)
            switch = {"enabled": not service.get("enabled", True)}
            service |= rng.choice((switch, {"path": rng.choice(("/s", "/s/", "/u"))}))
        elif choice == 11:
            consumer[rng.choice(("acls", "keyauth_credentials", "basicauth_credentials"))] = []
        else:
            target = document["upstreams"][0]["targets"][0]
            target["weight"] = 100 - target["weight"]
    return document


def request(rng, *, odd=True):
    """With `odd`, also paths that are not normal, and headers that are sent twice."""
    words = (*WORDS, "x", "abc", "a-b", "7")
    if odd and rng.random() < 0.2:
        words += (".", "..", "", "%61", "%2F", "a%20b", "%C3%A9", "%ff", "..a", "A", "a+b", "%2e")
    parts = [rng.choice(words) for _ in range(rng.choice((0, 1, 1, 2, 2, 3)))]
    path = "/" + "/".join(parts) + ("/" if parts and rng.random() < 0.2 else "")
    query = rng.choice(("", "", "", "", "?q=1", "?q=2&r=3", "?q", *(["?", "?q=1&q=2"] * odd)))
    host, scheme = rng.choice(SENT_HOSTS), rng.choice(("http", "http", "https"))
    port = rng.choice(("", "", ":8080", ":8000", ":8000"))
    headers = [("Host", host + rng.choice((":80", "")))] if rng.random() < 0.1 else []
    name = rng.choice(SENT_HOSTS[:4]) if headers else host
    for header, values in HEADERS.items():
        count = rng.choice((0, 0, 0, 1, 1, 1 + (odd and rng.random() < 0.3)))
        headers += [(header, rng.choice((*values, "beta", "no"))) for _ in range(count)]
    who, luck = rng.choice(PEOPLE), rng.random()
    if luck < 0.45:
        headers.append(("apikey", f"{who}-key" if luck < 0.4 else "wrong"))
    if 0.3 < luck < 0.6:
        login = f"{who}:{who}-pw" if luck < 0.55 else f"{who}:wrong"
        headers.append(("Authorization", "Basic " + base64.b64encode(login.encode()).decode()))
    method = rng.choice(("GET", "GET", *METHODS, "PUT"))
    if method == "OPTIONS" and rng.random() < 0.5:
        headers += [("Origin", "https://o.test"), ("Access-Control-Request-Method", "GET")]
    if rng.random() < 0.1:
        headers.append(("x-stop", "1"))
    url = f"{scheme}://{name}{port}{path}{query}"
    return Request(method, url, tuple(headers), ip=rng.choice(ADDRESSES))
