"""Two fleets, live kongtuis and operators, and a watcher of every write between them."""

import asyncio
import json
import os
import zlib
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from sqlite3 import connect
from unittest.mock import patch

import httpx

from engine.errors import KongtuiError
from engine.fleet import Fleet, Target
from engine.options import Options, Probe, RolloutOptions
from engine.simulator.gateway import Gateway
from engine.simulator.transport import Transport
from engine.sync import places
from engine.sync.apply import gate
from engine.sync.session import Session
from tests.simulation.configs import BILLING, FOREIGN, HALF_WRITTEN, config, version_in, version_on
from tests.simulation.store import ShakyStore
from tests.simulation.virtual import Bug, Process, current_process, outside_any_process

PICKY = "3.4"
"""Gateways of this release refuse a `poison` config, which no check can foresee."""


class Node:
    def __init__(self, name, gateway, fleet="edge"):
        self.name, self.gateway, self.fleet = name, gateway, fleet
        self.down = False
        self.before = None
        """The version that the last write replaced."""


class Wire(Transport):
    def __init__(self, world, process, node):
        super().__init__(node.gateway)
        self.world, self.process, self.node = world, process, node

    async def handle_async_request(self, request):
        self.process.require_alive()
        self.process.meet_bug()
        self.down = self.node.down
        writes = request.method != "GET" and "/schemas" not in request.url.path
        if not writes:
            await self.process.thaw()
        elif not self.down:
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
        response = await asyncio.shield(work)
        await self.process.thaw()
        return response


class WorldSession(Session):
    """Finds the world's fleets, as another would find a cluster's."""

    def __init__(self, world, options):
        super().__init__(options)
        self._world, self._process = world, current_process()
        self._found, self._targets = {}, {}

    def _target(self, node):
        def dial(_):
            return Wire(self._world, self._process, node)

        return self._targets.setdefault(node, Target(node.name, "http://kong:8001", dial=dial))

    def fleets(self):
        nodes = (*self._world.nodes, self._world.billing)
        if nodes not in self._found:
            self._found[nodes] = tuple(
                Fleet(name, name, tuple(self._target(n) for n in nodes if n.fleet == name))
                for name in ("edge", "billing")
            )
        return self._found[nodes]

    async def open_named(self, name):
        return await self.open(next(fleet for fleet in self.fleets() if fleet.name == name))


class Live(Process):
    """A console with --sync, or a `run`."""

    def __init__(self, world, name):
        super().__init__(name)
        self.session = self.engine = None
        self._world = world
        self.opening = self.start(self.open("edge"))

    async def open(self, fleet):
        options = replace(self._world.options, sync=True, sources=(str(self._world.source),))
        self.session, self.engine = self.session or WorldSession(self._world, options), None
        while not self.engine:
            try:
                engine = await self.session.open_named(fleet)
            except (KongtuiError, Bug):
                await asyncio.sleep(1)  # As Kubernetes would start it again.
            else:
                engine.start()
                self.engine = engine


class World:
    def __init__(self, folder, random):
        self.folder, self.random = folder, random
        self.nodes = []
        self.billing = Node("billing", Gateway("3.9"), "billing")
        self.violations = []
        self.paused = set()
        self.foreign = set()
        self.once_valid = set()
        self.lives = []
        self.operators = []
        self.processes = []
        self.requests = set()
        self.leases = {}
        self.store_outage = (0.0, False)
        """Until when, and whether reads fail too."""
        self.hands_off = None
        """Why nothing may be written unasked now."""
        self._admitted = Counter()
        self._serial = 0
        probes = (Probe("/app", 200),) if random.random() < 0.3 else ()
        rollout = RolloutOptions(probes=probes, bake=random.choice([0, 0, 2]))
        self.options = Options(folder, interval=2, timeout=3, rollout=rollout)
        self.source = folder / "kong.json"

    @contextmanager
    def around_the_engine(self):
        admit = gate.admit

        def counting(write, fleet):
            refusal = admit(write, fleet)
            if write.gateway and not refusal:
                self._admitted[current_process(), write.gateway.name] += 1
            return refusal

        def store(_, fleet):
            return ShakyStore(self, fleet)

        with patch.object(gate, "admit", counting), patch.object(places, "LocalStore", store):
            yield

    def join(self, profile, database=None):
        self._serial += 1
        self.nodes.append(Node(f"g{self._serial}", Gateway(profile, database=database)))

    def save(self, path, text):
        self._serial += 1
        path.write_text(text)
        os.utime(path, (self._serial, self._serial))  # Real time hardly moves here.

    def start_live(self):
        self.lives.append(Live(self, "live"))
        self.processes.append(self.lives[-1])

    async def kill_lives(self):
        while self.lives:
            await self.lives.pop().kill()

    def operate(self, work, source=None, fleet="edge"):
        """Run a one-shot command in a process of its own."""
        self.processes.append(process := Process("operator"))

        async def run():
            sources = (str(source),) if source else ()
            session = WorldSession(self, replace(self.options, sources=sources))
            # Refusals are part of life. What a bug leaves behind is checked later.
            with suppress(KongtuiError, Bug):
                await work(await session.open_named(fleet))
            process.bug_in = None
            await session.close()

        self.operators.append((process, process.start(run())))
        return self.operators[-1][1]

    def sql(self, query):
        with closing(connect(self.folder / "history.db")) as db, db:
            return db.execute(query).fetchall()

    def history(self):
        """The ledger, read straight from the file, with each revision's version."""
        ledger = json.loads(self.sql("SELECT data FROM ledgers WHERE fleet = 'edge'")[0][0])
        bodies = dict(self.sql("SELECT digest, data FROM bodies WHERE fleet = 'edge'"))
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

    def require_lock(self, process, fleet, did):
        lease = self.leases.get(fleet)
        if not lease or lease.process is not process or lease.expired:
            self.violations.append(f"{process.name} {did} without the lock")

    def inspect_write(self, process, node, body):
        running, sent = version_on(node.gateway), version_in(body)
        wrote, unasked = f"{process.name} wrote to {node.name}", isinstance(process, Live)
        self.require_lock(process, node.fleet, f"wrote to {node.name}")
        self._admitted[process, node.name] -= 1
        if self._admitted[process, node.name] < 0:
            self.violations.append(f"{wrote} without admission")
        if sent not in (None, HALF_WRITTEN) and (sent >= BILLING) != (node.fleet == "billing"):
            self.violations.append(f"{wrote} from another fleet's source")
        if unasked and self.hands_off:
            self.violations.append(f"{wrote}, though {self.hands_off}")
            return
        if node.name in self.paused:
            self.violations.append(f"{wrote}, which is paused")
        if node.gateway.database or node.fleet == "billing":
            return
        if sent == running:
            self.violations.append(f"{process.name} sent {node.name} v{sent}, which it had")
        # A rollback may put back anything; otherwise only an operator may send what is banned.
        if unasked and sent != node.before and sent in self.banned():
            self.violations.append(f"v{sent} came back to {node.name} by itself")
        if sent != node.before:
            node.before = running

    def send_foreign(self, gateway):
        self.foreign.add(version := FOREIGN + len(self.foreign))
        gateway.load(config(version).encode())
