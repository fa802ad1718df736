"""Short ways to write a config, and to ask about it."""

from engine.routing import reading
from engine.routing.impact import impact
from engine.routing.table import RouteTable
from tests.support.route_tables import config_of, profile_of

DEFAULT = "3.9/traditional_compatible"
ANN = {
    "username": "ann",
    "keyauth_credentials": [{"key": "ann-key"}],
    "basicauth_credentials": [{"username": "ann", "password": "ann-password"}],
    "acls": [{"group": "staff"}],
}
BOB = {"username": "bob", "keyauth_credentials": [{"key": "bob-key"}]}


def plugin(name, scope=(), **config):
    return {"name": name, **dict(scope), "config": config}


def route(name, *paths, **more):
    return {"name": name, **({"paths": list(paths)} if paths else {}), **more}


def shop(*routes, url="http://shop.internal:8080/v1", **more):
    routes = routes or [route("orders", "/orders")]
    services = [{"name": "shop", "url": url, "routes": list(routes)}]
    return {"_format_version": "3.0", "services": services, "consumers": [ANN, BOB], **more}


def guarded(*plugins, **more):
    return shop(route("orders", "/orders", plugins=list(plugins)), **more)


def explain(document, text, router=DEFAULT):
    profile = profile_of(router)
    return RouteTable(config_of(document), profile).explain(reading.parse(text))


def compared(before, after, router=DEFAULT):
    return impact(config_of(before), config_of(after), profile_of(router))


def effects(before, after, router=DEFAULT):
    found = compared(before, after, router)
    assert found.complete, found.gaps
    return [(effect.kind, *effect.routes) for effect in found.effects]
