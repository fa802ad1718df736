"""Configs that carry their version in every entity.

So what a gateway runs is read from the gateway's own tables, and never taken from the engine.
"""

import json
import re

HALF_WRITTEN = "half-written"
FOREIGN, BILLING = 1000, 5000
"""The first versions of what other people send, and of the second fleet's configs."""


def config(version, kind="good"):
    tags = [f"v{version}"] + ["poison"] * (kind == "poison")
    guard = {"name": "key-auth", "tags": tags}
    if kind == "conflict":
        guard["config"] = {"realm": "shop"}
    routes = [{"name": "app", "paths": ["/app"], "tags": tags}]
    routes += [
        {"name": f"extra-{n}", "paths": [f"~/extra/{n}/\\d+"], "tags": tags, "plugins": [guard]}
        for n in range(1 + version % 3)
    ]
    service = {"name": "app", "host": "app.example", "tags": tags, "routes": routes}
    service["port"] = 9 if kind == "wrong" else 80
    key = {"key": f"key-{version % 2}-of-the-user", "tags": tags}
    consumer = {"username": "user", "tags": tags, "keyauth_credentials": [key]}
    text = json.dumps({"_format_version": "3.0", "services": [service], "consumers": [consumer]})
    return text[:-9] if kind == "unreadable" else text


def version_in(text):
    versions = {int(number) for number in re.findall(r'"v(\d+)"', text)}
    return HALF_WRITTEN if len(versions) > 1 else next(iter(versions), None)


def version_on(gateway):
    rows = [row for table in gateway.tables.values() for row in table.values()]
    version = version_in(json.dumps([row.get("tags") for row in rows]))
    whole = version in (None, HALF_WRITTEN) or len(rows) == 4 + 2 * (1 + version % 3)
    return version if whole else HALF_WRITTEN
