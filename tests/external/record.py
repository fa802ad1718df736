"""Records real Kong's answers for tests/integration/contract/test_recordings.py.

    python -m tests.external.record http://127.0.0.1:8001 ...

Each gateway must be newly started, and its database empty. It is written to.
"""

import json
import sys
from pathlib import Path

import httpx

RECORDINGS = Path(__file__).parents[1] / "integration/contract/recordings"
SERVICE, ROUTE, CONSUMER, PLUGIN, UPSTREAM, OTHER = (
    f"00000000-0000-4000-8000-00000000000{number}" for number in range(1, 7)
)
SHOP = {"name": "shop", "host": "127.0.0.1", "tags": ["ours"]}
CART = {"name": "cart", "paths": ["/cart"]}
LIMIT = {"name": "rate-limiting", "config": {"minute": 5, "policy": "local"}}
LOGIN = {"username": "ann", "password": "open-sesame"}
POOL = {"name": "pool.example"}


def ask(note, method, path, body=None):
    request = {"api": "admin", "method": method, "path": path}
    return note, request | ({"json": body, "content_type": "application/json"} if body else {})


def push(note, query="", **tables):
    text = json.dumps({"_format_version": "2.1", **tables})
    request = {"api": "admin", "method": "POST", "path": f"/config{query}"}
    return note, request | {"text": text, "content_type": "text/yaml"}


def any_mode():
    yield ask("status at the start", "GET", "/status")
    yield ask("an empty list", "GET", "/routes?size=1000")
    yield ask("too large a page", "GET", "/routes?size=1001")
    yield ask("no such table", "GET", "/consumer_groups")
    yield ask("no such schema", "GET", "/schemas/plugins/nothing")
    yield ask("not a control plane", "GET", "/clustering/data-planes")
    yield ask("a valid plugin", "POST", "/schemas/plugins/validate", LIMIT)
    yield ask(
        "a plugin with no limit", "POST", "/schemas/plugins/validate", {**LIMIT, "config": {}}
    )
    yield ask("a port out of range", "POST", "/schemas/services/validate", {**SHOP, "port": 70000})


def dbless():
    cart = {**CART, "id": ROUTE, "plugins": [{**LIMIT, "id": PLUGIN}]}
    config = {
        "services": [{**SHOP, "id": SERVICE, "routes": [cart]}],
        "consumers": [{"id": CONSUMER, "username": "ann", "basicauth_credentials": [LOGIN]}],
    }
    yield push("a config", "?check_hash=1", **config)
    yield ask("its hash is the MD5 of its text", "GET", "/status")
    yield push("the same text again", "?check_hash=1", **config)
    for table in ("services", "routes", "plugins", "basic-auths"):
        yield ask(f"its {table}", "GET", f"/{table}?size=1000")
    yield ask("its export", "GET", "/config")
    yield push("an unknown field", services=[{**SHOP, "colour": "red"}])
    yield push("a bad second entity", services=[SHOP, {**SHOP, "name": "b", "port": -1}])
    yield push("a plugin that is not installed", plugins=[{"name": "nothing"}])
    yield ask("a refusal changed nothing", "GET", "/status")
    yield ask("no write of one entity", "PUT", f"/services/{OTHER}", SHOP)


def database():
    route = {**CART, "service": {"id": SERVICE}}
    plugin = {**LIMIT, "route": {"id": ROUTE}}
    targets = f"/upstreams/{UPSTREAM}/targets"
    yield push("no whole config", services=[SHOP])
    yield ask("PUT creates", "PUT", f"/services/{SERVICE}", {**SHOP, "retries": 1})
    yield ask("PUT resets what it leaves out", "PUT", f"/services/{SERVICE}", SHOP)
    yield ask("PATCH keeps what it leaves out", "PATCH", f"/services/{SERVICE}", {"port": 81})
    yield ask("a name that is taken", "PUT", f"/services/{OTHER}", SHOP)
    yield ask("no such service", "PUT", f"/routes/{ROUTE}", {**CART, "service": {"id": OTHER}})
    yield ask("a route", "PUT", f"/routes/{ROUTE}", route)
    yield ask("a plugin", "PUT", f"/plugins/{PLUGIN}", plugin)
    yield ask("the same plugin twice", "PUT", f"/plugins/{OTHER}", plugin)
    yield ask("a consumer", "PUT", f"/consumers/{CONSUMER}", {"username": "ann"})
    login = {**LOGIN, "consumer": {"id": CONSUMER}}
    yield ask("a password is hashed", "PUT", f"/basic-auths/{OTHER}", login)
    yield ask("an upstream", "PUT", f"/upstreams/{UPSTREAM}", POOL)
    yield ask("PUT creates no target", "PUT", f"{targets}/{OTHER}", {"target": "127.0.0.1:9"})
    yield ask("POST does", "POST", targets, {"id": OTHER, "target": "127.0.0.1:9", "weight": 0})
    yield ask("a target of weight 0", "GET", f"{targets}/all")
    yield ask("by a tag", "GET", "/services?tags=ours")
    yield ask("by two tags", "GET", "/services?tags=ours,theirs")
    yield ask("a service that has a route", "DELETE", f"/services/{SERVICE}")
    for table, row, taken in (("routes", ROUTE, "plugins"), ("consumers", CONSUMER, "basic-auths")):
        yield ask(f"a delete of {table}", "DELETE", f"/{table}/{row}")
        yield ask(f"takes their {taken} too", "GET", f"/{taken}")
    yield ask("a delete of what is gone", "DELETE", f"/routes/{ROUTE}")


def record(url):
    with httpx.Client(base_url=url, timeout=30, trust_env=False) as kong:
        root = kong.get("/").json()
        mode = root["configuration"]["database"].replace("off", "dbless")
        lines = []
        for note, sent in (*any_mode(), *(dbless() if mode == "dbless" else database())):
            headers = {"Content-Type": sent["content_type"]} if "content_type" in sent else {}
            content = {"content": sent.get("text"), "json": sent.get("json")}
            reply = kong.request(sent["method"], sent["path"], headers=headers, **content)
            response = {
                "status": reply.status_code,
                "headers": {"server": reply.headers["server"]},
                "body": reply.json() if reply.content else None,
            }
            exchange = {"note": note, "request": sent, "response": response}
            lines.append(json.dumps(exchange, sort_keys=True, separators=(",", ":")) + "\n")
    path = RECORDINGS / f"{root['version']}-{mode}.jsonl"
    path.write_text("".join(lines))
    print(f"{path}: {len(lines)} exchanges")


if __name__ == "__main__":
    for url in sys.argv[1:]:
        record(url)
