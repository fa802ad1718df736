"""Small configs for tests of the engine and the commands."""

import itertools
import json
import os
from urllib.parse import urlsplit

import httpx
import yaml

_stamps = itertools.count(1)


def shop(*paths, port=80, plugins=(), consumers=(), **more):
    """A service with a route for each path. The simulator takes port 9 for a dead backend."""
    routes = [{"name": path.strip("/"), "paths": [path]} for path in paths or ["/orders"]]
    service = {"name": "shop", "host": "127.0.0.1", "port": port, "routes": routes}
    if plugins:
        service["plugins"] = list(plugins)
    document = {"_format_version": "3.0", "services": [service], **more}
    return document | ({"consumers": list(consumers)} if consumers else {})


def made_by_controller(status=200, target="127.0.0.1:9", kind="KongPlugin", namespace="shop"):
    """An Ingress, its Service and a KongPlugin, tagged as controller 3.5.13 tags them."""

    def tags(kind, name):
        return [
            f"k8s-name:{name}",
            f"k8s-namespace:{namespace}",
            f"k8s-kind:{kind}",
            "k8s-version:v1",
        ]

    plugin = {"name": "request-termination", "config": {"status_code": status}}
    route = {"name": "shop.orders", "paths": ["/orders"], "tags": tags("Ingress", "orders")}
    route["plugins"] = [plugin | {"tags": tags(kind, "answer")}]
    backend = {"name": "orders.shop.9.svc", "tags": tags("Service", "orders")}
    return {
        "_format_version": "3.0",
        "services": [backend | {"host": backend["name"], "routes": [route]}],
        "upstreams": [backend | {"targets": [{"target": target}]}],
    }


def save(path, document):
    """Write a config as an editor does, by rename, and return the path as text."""
    text = document if isinstance(document, str) else yaml.safe_dump(document, sort_keys=False)
    scratch = path.with_name(f".{path.name}.{next(_stamps)}")
    scratch.write_text(text)
    os.replace(scratch, path)
    return str(path)


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def as_bytes(document):
    return json.dumps(document).encode()


def routes_on(gateway):
    return sorted(row["name"] for row in gateway.tables["routes"].values())


def posts(*gateways):
    return [len(gateway.writes) for gateway in gateways]


def push_as_controller(url, document):
    """As JSON, which gives each gateway a hash of its own."""
    httpx.post(f"{url}/config", json=document).raise_for_status()


def port_of(url):
    return urlsplit(url).port
