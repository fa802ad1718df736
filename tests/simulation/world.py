"""A mixed fleet, a live kongtui and operators, and a watcher of every write between them.

Each config carries its version in every entity, so what a gateway runs is read from the gateway's
own tables, and never taken from the engine.
"""

import asyncio
import json
import os
import re
import zlib
from contextlib import closing
from sqlite3 import connect

import httpx

from engine.errors import KongtuiError
from engine.fleet import Fleet, Target
from engine.options import Options, Probe, RolloutOptions
from engine.simulator.gateway import Gateway
from engine.simulator.transport import Transport
from engine.sync.engine import Engine
from engine.sync.source import Source
from tests.simulation.virtual import MortalStore, Process, outside_any_process

TORN = "torn"
PICKY = "3.4"
"""Gateways of this release refuse a `poison` config, which no check can foresee."""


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
    return TORN if len(versions) > 1 else next(iter(versions), None)


def version_on(gateway):
    rows = [row for table in gateway.tables.values() for row in table.values()]
    version = version_in(json.dumps([row.get("tags") for row in rows]))
    whole = version in (None, TORN) or len(rows) == 4 + 2 * (1 + version % 3)
    return version if whole else TORN


class Node:
    def __init__(self, name, gateway):
        self.name = name
        self.gateway = gateway
        self.down = False
        self.before = None
        """The version that the last write replaced."""


class Wire(Transport):
    def __init__(self, world, process, node):
        super().__init__(node.gateway)
        self.world, self.process, self.node = world, process, node

    async def handle_async_request(self, request):
        self.process.require_alive()
        self.down = self.node.down
        if request.method != "GET" and "/schemas" not in request.url.path and not self.down:
            body = (await request.aread()).decode()
            self.world.inspect_write(self.process, self.node, body)
            if "poison" in body and self.gateway.profile.startswith(PICKY):
                refusal = b'{"message": "declarative config is invalid", "fields": {}}'
                return httpx.Response(400, stream=httpx.ByteStream(refusal))
        await asyncio.sleep(self.world.random.uniform(0.001, 0.03))
        work = outside_any_process(super().handle_async_request(request))
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        self.world.requests.add(work)  # Or one that hangs would be collected.
        work.add_done_callback(self.world.requests.discard)
        return await asyncio.shield(work)


class World:
    def __init__(self, folder, random):
        self.folder, self.random = folder, random
        self.nodes = []
        self.violations = []
        self.paused = set()
        self.foreign = set()
        self.once_valid = set()
        self.live = self.engine = None
        self.operators = []
        self.requests = set()
        self._serial = 0
        probes = (Probe("/app", 200),) if random.random() < 0.3 else ()
        rollout = RolloutOptions(probes=probes, bake=random.choice([0, 0, 2]))
        self.options = Options(folder, interval=2, timeout=3, rollout=rollout)
        self.source = folder / "kong.json"

    def join(self, profile, database=None):
        self._serial += 1
        self.nodes.append(Node(f"g{self._serial}", Gateway(profile, database=database)))

    def save(self, path, text):
        self._serial += 1
        path.write_text(text)
        os.utime(path, (self._serial, self._serial))  # Real time hardly moves here.

    def new_engine(self, process, options, source):
        fleets, targets = {}, {}

        def target(node):
            def dial(_):
                return Wire(self, process, node)

            return targets.setdefault(node, Target(node.name, "http://kong:8001", dial=dial))

        def find():
            nodes = tuple(self.nodes)
            return fleets.setdefault(nodes, Fleet("fleet", "fleet", tuple(map(target, nodes))))

        return Engine(
            options, find, MortalStore(self.folder, process), source and Source([str(source)], None)
        )

    def start_live(self):
        process = self.live = Process("live")

        async def run():
            options = Options(**vars(self.options) | {"sync": True})
            engine = self.new_engine(process, options, self.source)
            await engine.open()
            engine.start()
            self.engine = engine

        process.start(run())

    async def kill_live(self):
        if self.live:
            await self.live.kill()
        self.live = self.engine = None

    def operate(self, work, source=None):
        """Run a one-shot command in a process of its own."""
        process = Process("operator")

        async def run():
            engine = self.new_engine(process, self.options, source)
            try:
                await engine.open()
                await work(engine)
            except KongtuiError:
                pass  # Refusals are part of life.
            await engine.close()

        self.operators.append((process, process.start(run())))
        return self.operators[-1][1]

    def history(self):
        """The ledger, read straight from the file, with each revision's version."""
        with closing(connect(self.folder / "history.db")) as db:
            ledger = json.loads(db.execute("SELECT data FROM ledgers").fetchone()[0])
            bodies = dict(db.execute("SELECT digest, data FROM bodies"))
        for revision in ledger["revisions"]:
            digest = revision["digest"]
            revision["version"] = digest and version_in(zlib.decompress(bodies[digest]).decode())
            if revision["outcome"] == "valid":
                self.once_valid.add((revision["number"], revision["version"]))
        return ledger

    def banned(self):
        judged = [r for r in self.history()["revisions"] if r["outcome"] != "observed"]
        verdicts = {r["version"]: r["outcome"] for r in judged}
        return {version for version, outcome in verdicts.items() if outcome != "valid"}

    def inspect_write(self, process, node, body):
        running, sent = version_on(node.gateway), version_in(body)
        if node.name in self.paused:
            self.violations.append(f"{process.name} wrote to {node.name}, which is paused")
        if node.gateway.database:
            return
        if sent == running:
            self.violations.append(f"{process.name} sent {node.name} v{sent}, which it had")
        # A rollback may put back anything; otherwise only an operator may send what is banned.
        if process is self.live and sent != node.before and sent in self.banned():
            self.violations.append(f"v{sent} came back to {node.name} by itself")
        if sent != node.before:
            node.before = running
