"""The proxy port. It routes and guards as Kong does, then answers in the backend's place."""

import base64
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from http.client import responses
from itertools import product
from typing import Any, NamedTuple

from engine.simulator.dialect import Dialect, expired, password_hash
from engine.simulator.node import Node
from engine.simulator.prometheus import Exchange
from engine.simulator.store import UNIQUE, Store
from engine.simulator.validators import pcre, regex_of
from engine.simulator.wire import JSON, Reply, Request, Row, json_reply, say

DEAD_PORT = 9


class _Entry(NamedTuple):
    route: Row
    prefix: str
    regex: re.Pattern[str] | None


def _router(dialect: Dialect, store: Store) -> list[_Entry]:
    """Every path of every route, in the order in which Kong tries them."""
    entries = []
    for route in store.tables["routes"].values():
        service = route["service"] and store.tables["services"][route["service"]["id"]]
        web = {"http", "https"} & set(route["protocols"])
        if web and not route.get("expression") and (not service or service["enabled"]):
            for path in route["paths"] or [""]:
                pattern = regex_of(path, tilde=dialect.release >= (3, 0))
                entries.append(_Entry(route, path, pcre(pattern) if pattern else None))
    return sorted(entries, key=_rank, reverse=True)


def _rank(entry: _Entry) -> tuple[Any, ...]:
    route = entry.route
    hosts = route["hosts"] or ()
    return (
        sum(bool(route[name]) for name in ("methods", "hosts", "headers", "paths", "snis")),
        bool(hosts) and not any("*" in host for host in hosts),
        len(route["headers"] or ()),
        entry.regex is not None,
        route["regex_priority"] if entry.regex else len(entry.prefix),
    )


def _matches(entry: _Entry, request: Request) -> bool:
    route, path, headers = entry.route, request.path, request.headers
    if not (entry.regex.match(path) if entry.regex else path.startswith(entry.prefix)):
        return False
    host = headers.get("Host", "").lower()
    names = (host, re.sub(r":\d+$", "", host))
    return (
        request.method in (route["methods"] or [request.method])
        and any(fnmatchcase(name, want) for want in route["hosts"] or ["*"] for name in names)
        and (request.sni is None or request.sni in (route["snis"] or [request.sni]))
        and all(
            headers.get(name, "").lower() in map(str.lower, values)
            for name, values in (route["headers"] or {}).items()
        )
    )


def proxy(gateway: Node, request: Request, query: Mapping[str, str]) -> Reply:
    dialect, store = gateway.dialect, gateway.store
    if "router" not in store.derived:
        store.derived["router"] = _router(dialect, store)
    route = next((e.route for e in store.derived["router"] if _matches(e, request)), None)
    if route is None:
        return say(404, "no Route matched with those values")
    service = route["service"] and store.tables["services"][route["service"]["id"]]
    reply = _own_answer(store, route, request, query)
    proxied, milliseconds = reply is None, 1
    if reply is None:
        status, milliseconds = gateway.backend(service)
        reply = json_reply(status, {"service": service["name"], "route": route["name"]})
    config = _config(store, "prometheus", route, None)
    exchange = Exchange(route, service, config, reply.status, proxied, milliseconds)
    gateway.run.exporter.log(dialect.release, exchange)
    return reply


def _own_answer(
    store: Store, route: Row, request: Request, query: Mapping[str, str]
) -> Reply | None:
    """None if the request goes on to the backend."""
    if request.sni is None and "http" not in route["protocols"]:
        return say(route["https_redirect_status_code"], "Please use HTTPS protocol")
    consumer = None
    for name, login in (("key-auth", _by_key), ("basic-auth", _by_password)):
        if config := _config(store, name, route, None):
            if config["anonymous"] and consumer:
                continue
            consumer = login(store, config, request.headers, query) or _anonymous(store, config)
            if not consumer:
                return say(401, "Unauthorized")
    if config := _config(store, "acl", route, consumer):
        if not consumer:
            return say(401, "Unauthorized")
        groups = {acl["group"] for acl in store.children("acls", "consumer", consumer).values()}
        if bool(groups & set(config["allow"] or config["deny"])) != bool(config["allow"]):
            return say(403, "You cannot consume this service")
    if config := _config(store, "request-termination", route, consumer):
        status = config["status_code"]
        if config["body"]:
            kind = config["content_type"] or JSON
            return Reply(status, {"Content-Type": kind}, config["body"].encode())
        return say(status, config["message"] or responses.get(status, "").capitalize())
    if not route["service"]:
        return say(503, "no Service found with those values")
    service = store.tables["services"][route["service"]["id"]]
    if service["port"] == DEAD_PORT or _has_no_target(store, service):
        return say(503, "failure to get a peer from the ring-balancer")
    return None


def _has_no_target(store: Store, service: Row) -> bool:
    upstream = store.find("upstreams", ("name",), service["host"])
    targets = store.children("targets", "upstream", upstream["id"]) if upstream else {}
    return bool(upstream) and not any(target["weight"] for target in targets.values())


def _config(store: Store, plugin: str, route: Row, consumer: str | None) -> Any:
    """The config of the plugin's most specific instance, if one applies."""
    service = route["service"] and route["service"]["id"]
    scopes = product((route["id"], None), (service, None), (consumer, None))
    for scope in sorted(scopes, key=lambda scope: (scope.count(None), not scope[2])):
        found = store.find("plugins", UNIQUE["plugins"][0], plugin, *scope, None)
        if found and found["enabled"]:
            return found["config"]
    return None


def _by_key(store: Store, config: Row, headers: Mapping[str, str], query: Mapping[str, str]) -> Any:
    for name in config["key_names"]:
        key = config["key_in_header"] and headers.get(name)
        key = key or (config["key_in_query"] and query.get(name))
        found = store.find("keyauth_credentials", ("key",), key)
        if found and not expired(found):
            return found["consumer"]["id"]
    return None


def _by_password(store: Store, _: Row, headers: Mapping[str, str], __: Mapping[str, str]) -> Any:
    try:
        login = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
    except ValueError:
        return None
    username, _colon, password = login.partition(":")
    if found := store.find("basicauth_credentials", ("username",), username):
        consumer = found["consumer"]["id"]
        given = password_hash(password, consumer, sha256=len(found["password"]) == 64)
        return consumer if given == found["password"] else None
    return None


def _anonymous(store: Store, config: Row) -> Any:
    key = config["anonymous"]
    found = store.tables["consumers"].get(key) or store.find("consumers", ("username",), key)
    return found and found["id"]
