"""Random errors in random configs. The simulator's own router judges what isolation pushes."""

import json
import os
import random
from copy import deepcopy
from itertools import product

import pytest

from engine.config.finding import errors
from engine.simulator.gateway import Gateway
from tests.support.configs import as_bytes, save

# The last ones reach rare cases: a new guard that takes a request, or a request that falls through.
SEEDS = sorted({*range(int(os.environ.get("KONGTUI_TEST_SEEDS", "12"))), 51, 56, 71, 118})
TEAMS = ("red", "green", "blue")
PATHS = ["/" + "/".join(steps) for size in (1, 2, 3) for steps in product("ab", repeat=size)]
HOSTS = ("x.example", "y.example")
REQUESTS = list(product(PATHS, HOSTS, ("", "key-of-red", "key-of-green")))
GUARDS = (
    {"name": "key-auth"},
    {"name": "request-termination", "config": {"status_code": 403}},
    {"name": "acl", "config": {"allow": ["red"]}},
)
JUNK = ("junk", -1, [{"a": 1}], {"a": [1]})


class Maker:
    def __init__(self, chance):
        self.chance, self.count = chance, 0
        # Routes that tie would leave the answer to chance, so none shares its path and host.
        self.places = list(product(PATHS, (None, *HOSTS)))
        chance.shuffle(self.places)

    def plugins(self):
        return deepcopy(self.chance.sample(GUARDS, self.chance.choice((0, 0, 1, 1, 2))))

    def matchers(self):
        path, host = self.places.pop()
        return {"paths": [path], "hosts": host and [host]}

    def route(self):
        self.count += 1
        return {"name": f"r{self.count}", **self.matchers(), "plugins": self.plugins()}

    def team(self, name):
        routes = [self.route() for _ in range(self.chance.randint(1, 3))]
        service = {"name": name, "host": "b.example", "routes": routes, "plugins": self.plugins()}
        keys, groups = [{"key": f"key-of-{name}"}], [{"group": name}]
        consumer = {"username": name, "keyauth_credentials": keys, "acls": groups}
        return {"_format_version": "3.0", "services": [service], "consumers": [consumer]}

    def change(self, document):
        service = document["services"][0]
        routes, what = service["routes"], self.chance.randrange(8)
        route = self.chance.choice(routes)
        if what < 2:
            routes.append(self.route())
        elif what == 2 and len(routes) > 1:
            routes.remove(route)
        elif what == 3:
            route |= self.matchers()
        elif what == 4:
            route["name"] += "n"
        elif what == 5:
            service["name"] += "n"
        else:
            self.chance.choice((service, route))["plugins"] = self.plugins()

    def spoil(self, document):
        """The file's content, with one error."""
        chance, (service,), (consumer,) = self.chance, document["services"], document["consumers"]
        routes = service["routes"]
        plugins = [plugin for owner in (service, *routes) for plugin in owner["plugins"]]
        entity, fields = chance.choice(
            [
                (service, ("port", "retries", "enabled", "typo")),
                *((route, ("paths", "hosts", "strip_path", "protocols")) for route in routes),
                *((plugin, ("name", "config", "enabled", "protocols")) for plugin in plugins),
                (consumer["keyauth_credentials"][0], ("typo",)),
                (consumer["acls"][0], ("typo",)),
            ]
        )
        entity[chance.choice(fields)] = chance.choice(JUNK)
        text = json.dumps(document)
        return text[: chance.randrange(1, len(text))] if chance.random() < 0.2 else text


async def fates(gateway):
    """For each request, the route and the service of its backend, or Kong's own status."""
    found = []
    for path, host, key in REQUESTS:
        headers = {"Host": host} | ({"apikey": key} if key else {})
        reply = await gateway.handle("proxy", "GET", path, headers)
        found.append(json.loads(reply.body) if reply.status == 200 else reply.status)
    return found


async def fates_under(documents, *, guards=True):
    whole = {"_format_version": "3.0"}
    for name in ("services", "consumers"):
        whole[name] = [row for document in deepcopy(documents).values() for row in document[name]]
    for service in () if guards else whole["services"]:
        for owner in (service, *service["routes"]):
            owner["plugins"] = []
    return await fates(Gateway(boot_config=as_bytes(whole)))


@pytest.mark.parametrize("seed", SEEDS)
async def test_what_is_pushed_passes_the_check_and_exposes_and_reroutes_nothing_held(bench, seed):
    chance = random.Random(seed)
    maker, folder = Maker(chance), bench.folder / "kong"
    (gateway,) = await bench.gateways(chance.choice(("3.9", "3.9", "3.4-postgres")))
    options = {"sources": (str(folder),), "isolate": True, "allow_deletes": True}
    folder.mkdir()

    async def push(texts):
        for name, text in texts.items():
            save(folder / f"{name}.json", text)
        engine = await bench.ready(**options)
        plan = await engine.plan_push([])
        assert errors(plan.findings) == []
        assert (await engine.apply(plan)).ok
        return plan

    last = {name: maker.team(name) for name in TEAMS}
    await push({name: json.dumps(document) for name, document in last.items()})
    before, owners = await fates(gateway), await fates_under(last, guards=False)
    meant = deepcopy(last)
    for _ in range(chance.randint(1, 6)):
        maker.change(meant[chance.choice(TEAMS)])
    texts = {name: json.dumps(document) for name, document in meant.items()}
    for name in chance.sample(TEAMS, chance.choice((1, 1, 2))):
        texts[name] = maker.spoil(deepcopy(meant[name]))
    plan = await push(texts)

    assert plan.held
    held = {(one.type, one.name) for one in plan.held}
    rows = zip(
        REQUESTS, owners, before, await fates_under(meant), await fates(gateway), strict=True
    )
    for request, owner, was, wanted, now in rows:
        if was in (401, 403) and wanted in (401, 403):
            assert now in (401, 403, 404), request
        if owner != 404 and held & {("routes", owner["route"]), ("services", owner["service"])}:
            assert now == was, request
