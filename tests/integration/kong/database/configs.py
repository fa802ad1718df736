"""Configs for tests. Random ones use few names and ids, so that any two collide a lot."""

import os
import uuid
from functools import cache

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
)

from engine.config.kinds import KINDS

SEEDS = range(int(os.environ.get("KONGTUI_TEST_SEEDS", "3")))
PROTOCOLS = [["http", "https"], ["http", "https"], ["https"], ["http"], ["grpc"], ["tcp"]]
PLUGINS = {
    "key-auth": [{}, {"key_names": ["token"]}],
    "acl": [{"allow": ["a"]}, {"deny": ["b"]}],
    "request-termination": [{}, {"status_code": 403}],
    "tcp-log": [{"host": "127.0.0.1", "port": 9}],
}
GUARD = {"name": "key-auth"}


def shop(*routes, **fields):
    return {"services": [{"name": "shop", "host": "127.0.0.1", "routes": list(routes), **fields}]}


def route(name="cart", *plugins, **fields):
    return {"name": name, "paths": [f"/{name}"], "plugins": list(plugins), **fields}


def an_id(entity_type, number=0):
    return str(uuid.UUID(int=(list(KINDS).index(entity_type) + 1) << 16 | number, version=4))


@cache
def authority(number):
    return trustme.CA().cert_pem.bytes().decode()


@cache
def certificate(number):
    leaf = trustme.CA().issue_cert(f"{number}.example")
    cert, key = leaf.cert_chain_pems[0].bytes().decode(), leaf.private_key_pem.bytes().decode()
    return {"cert": cert, "key": key}


@cache
def key_pair():
    private = certificate(0)["key"]
    public = load_pem_private_key(private.encode(), None).public_key()
    text = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    return {"private_key": private, "public_key": text}


class _Maker:
    def __init__(self, chance, release):
        self.chance, self.release, self.tables = chance, release, {}
        self.stating = chance.choice([0, 0.5, 0.5, 1])

    def some(self, pool, most=3):
        return self.chance.sample(list(pool), self.chance.randint(0, min(most, len(pool))))

    def maybe(self, **fields):
        return {name: value for name, value in fields.items() if self.chance.random() < 0.5}

    def pick(self, entity_type):
        row = self.chance.choice(self.tables[entity_type])
        return row.get(KINDS[entity_type].name) or row["id"]

    def table(self, entity_type, rows, referred_to=False):
        ids = self.chance.sample(range(max(len(rows), 3)), len(rows))
        for row, number in zip(rows, ids, strict=True):
            nameless = KINDS[entity_type].name not in row
            if self.chance.random() < self.stating or (nameless and referred_to):
                row["id"] = an_id(entity_type, number)
            if self.chance.random() < 0.2:
                row["tags"] = ["blue"]
        self.tables[entity_type] = rows

    def children(self, entity_type, field, make, most=2):
        parent_type = KINDS[entity_type].references[field]
        names = self.some("abc", most) if self.tables[parent_type] else []
        self.table(entity_type, [{**make(n), field: self.pick(parent_type)} for n in names])

    def named(self, field, most=3):
        return [{field: n} if self.chance.random() < 0.8 else {} for n in self.some("abc", most)]

    def tls(self):
        self.table("ca_certificates", [{"cert": authority(n)} for n in self.some([0, 1])], True)
        self.table("certificates", [dict(certificate(n)) for n in self.some([0, 1])], True)
        self.children("snis", "certificate", lambda n: {"name": f"{n}.example"})
        if self.release < (3, 1):
            return
        vaults = [{"name": "env", "prefix": f"env-{n}"} for n in self.some("ab", 1)]
        self.table("vaults", vaults)
        self.table("key_sets", [{"name": n} for n in self.some("ab")])
        pem = key_pair()
        self.children("keys", "set", lambda n: {"kid": n, "pem": pem, **self.maybe(name=n)})

    def consumers(self):
        rows, custom_ids = self.named("username"), self.chance.sample("123", 3)
        for row, custom_id in zip(rows, custom_ids, strict=False):
            row |= self.maybe(custom_id=custom_id) if row else {"custom_id": custom_id}
        self.table("consumers", rows, True)

        def secret():
            return self.chance.choice(["one", "two"])

        self.children("keyauth_credentials", "consumer", lambda n: {"key": n})
        self.children("acls", "consumer", lambda n: {"group": n})
        self.children(
            "basicauth_credentials", "consumer", lambda n: {"username": n, "password": secret()}
        )
        self.children("jwt_secrets", "consumer", lambda n: {"key": n, "secret": secret()}, 1)
        self.children(
            "hmacauth_credentials", "consumer", lambda n: {"username": n, "secret": secret()}, 1
        )
        self.children(
            "oauth2_credentials",
            "consumer",
            lambda n: {"name": "app", "client_id": n, "client_secret": secret()},
            1,
        )

    def services(self):
        self.table("upstreams", [{"name": n, **self.maybe(slots=20)} for n in self.some("ab")])
        self.children(
            "targets",
            "upstream",
            lambda n: {"target": f"127.0.0.1:{ord(n)}", **self.maybe(weight=0)},
        )
        rows = self.named("name")
        for row in rows:
            row |= {"host": "127.0.0.1", "protocol": "https", **self.maybe(retries=1)}
            if self.tables["certificates"]:
                row |= self.maybe(client_certificate=self.pick("certificates"))
            if self.tables["ca_certificates"]:
                row |= self.maybe(ca_certificates=[self.pick("ca_certificates")])
        self.table("services", rows, True)

    def routes(self):
        rows = self.named("name")
        for row in rows:
            row["protocols"] = self.chance.choice(PROTOCOLS)
            if row["protocols"] == ["tcp"]:
                row["destinations"] = [{"ip": "127.0.0.1", "port": self.chance.randint(1, 2)}]
            else:
                row["paths"] = [self.chance.choice(["/a", "/b"])]
            if self.tables["services"] and self.chance.random() < 0.85:
                row["service"] = self.pick("services")
        self.table("routes", rows, True)

    def plugins(self):
        places = {}
        for _ in range(self.chance.randint(0, 8)):
            row = self.plugin()
            places[tuple(map(row.get, KINDS["plugins"].identity))] = row
        rows = list(places.values())
        for row, name in zip(rows, self.some("ab") if self.release >= (3, 2) else (), strict=False):
            row["instance_name"] = name
        self.table("plugins", rows)

    def plugin(self):
        scope, routes = {}, []
        kind = self.chance.choice(["routes", "routes", "services", "services", None])
        if kind == "routes" and self.tables["routes"]:
            routes = [self.chance.choice(self.tables["routes"])]
            scope = {"route": routes[0].get("name") or routes[0]["id"]}
            if "service" in routes[0] and self.chance.random() < 0.2:
                scope["service"] = routes[0]["service"]
        elif kind == "services" and self.tables["services"]:
            scope = {"service": self.pick("services")}
            routes = [r for r in self.tables["routes"] if r.get("service") == scope["service"]]
        protocols = self.chance.choice(routes)["protocols"] if routes else ["http"]
        name = "tcp-log" if protocols == ["tcp"] else self.chance.choice(list(PLUGINS)[:3])
        row = {"name": name, "config": self.chance.choice(PLUGINS[name]), **scope}
        if name == "tcp-log" or self.chance.random() < 0.3:
            row["protocols"] = protocols
        if name == "request-termination" and self.tables["consumers"]:
            row |= self.maybe(consumer=self.pick("consumers"))
        if self.chance.random() < 0.15:
            row["enabled"] = False
        return row


def random_config(chance, release):
    """Flat tables, with references by name or id."""
    maker = _Maker(chance, release)
    for part in (maker.tls, maker.consumers, maker.services, maker.routes, maker.plugins):
        part()
    return maker.tables
