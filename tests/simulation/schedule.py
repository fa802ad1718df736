"""One random schedule, and what must hold after it."""

import asyncio
import logging
import random

from engine.simulator import walker
from engine.simulator.gateway import Database
from tests.simulation.virtual import VirtualLoop
from tests.simulation.world import TORN, World, config, version_on

DBLESS = ("3.9", "3.9", "3.7", "3.4", "2.8")
DATABASES = ("3.9-postgres", "3.4-postgres", "2.8-postgres")
KINDS = ("good",) * 6 + ("conflict", "poison", "wrong", "unreadable")
FAULTS = ("apply-then-hang", "apply-then-reset", "hang", "reset", 429, 503)


class Schedule:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.texts = [config(0)]

    def _text(self):
        """A new config or, now and then, an earlier one again."""
        if self.random.random() < 0.25:
            return self.random.choice(self.texts)
        self.texts.append(config(len(self.texts), self.random.choice(KINDS)))
        return self.texts[-1]

    def _node(self):
        return self.random.choice(self.world.nodes)

    async def edit(self):
        self.world.save(self.world.source, self._text())

    async def push(self):
        async def work(engine):
            await engine.poll()
            await engine.apply(await engine.plan_push(), resume=resume)

        resume, path = self.random.random() < 0.5, None
        if self.random.random() < 0.7:
            path = self.world.folder / f"push-{len(self.world.operators)}.json"
            self.world.save(path, self._text())
        self.world.operate(work, path)

    async def revert(self):
        async def work(engine):
            await engine.poll()
            await engine.apply(await engine.plan_revert())

        self.world.operate(work)

    async def pause_fleet(self):
        self.world.operate(lambda engine: engine.pause())

    async def resume_fleet(self):
        self.world.operate(lambda engine: engine.resume())

    async def pause_gateway(self):
        world, node = self.world, self._node()
        await world.operate(lambda engine: engine.pause([node.name]))
        # A write that was let through just before is still on its way, and a database sync that
        # is stopped must be undone.
        await asyncio.sleep(0.2)
        if not (node.gateway.database and world.history()["half_written"]):
            world.paused.add(node.name)

    async def resume_gateways(self):
        names = list(self.world.history()["gateway_pauses"])
        self.world.paused.clear()
        if names:
            await self.world.operate(lambda engine: engine.resume(names))

    async def restart(self):
        self._node().gateway.restart()

    async def outage(self):
        node = self._node()
        node.down = not node.down
        if self.random.random() < 0.5:
            node.gateway.restart()

    async def join(self):
        self.world.join(self.random.choice(DBLESS + DATABASES[:1]))

    async def leave(self):
        if len(self.world.nodes) > 2:
            self.world.nodes.remove(self._node())

    async def drift(self):
        gateway, version = self._node().gateway, 1000 + len(self.world.foreign)
        if not gateway.database and gateway.profile != "2.8":
            self.world.foreign.add(version)
            gateway.load(config(version).encode())

    async def fault(self):
        gateway = self._node().gateway
        method, path = ("PUT", "/") if gateway.database else ("POST", "/config")
        times, after = self.random.randint(1, 5), self.random.randint(0, 3) * bool(gateway.database)
        gateway.fail(self.random.choice(FAULTS), method=method, path=path, times=times, after=after)

    async def crash(self):
        await self.world.kill_live()
        if self.random.random() < 0.7:
            self.world.start_live()

    async def crash_in_a_write(self):
        await self.random.choice((self.edit, self.edit, self.push, self.revert))()
        for _ in range(60):
            await asyncio.sleep(0.05)
            if self.world.history()["intent"]:
                break
        await asyncio.sleep(self.random.uniform(0, 1.5))
        for process, _ in self.world.operators:
            await process.kill()
        await self.crash()

    async def run(self):
        world, chance = self.world, self.random
        for _ in range(chance.randint(2, 4)):
            world.join(chance.choice(DBLESS))
        database, profile = Database(), chance.choice(DATABASES)
        for _ in range(chance.choice([0, 1, 1, 2])):
            world.join(profile, database)
        world.save(world.source, self.texts[0])
        world.start_live()
        await asyncio.sleep(30)
        weights = {
            self.edit: 5, self.push: 2, self.revert: 2, self.pause_fleet: 1, self.resume_fleet: 3,
            self.pause_gateway: 1, self.resume_gateways: 1, self.restart: 3, self.outage: 1,
            self.join: 1, self.leave: 1, self.drift: 1, self.fault: 3, self.crash: 1,
            self.crash_in_a_write: 2,
        }  # fmt: skip
        for step in chance.choices(list(weights), list(weights.values()), k=chance.randint(5, 14)):
            logging.getLogger("kongtui").info("-- %s", step.__name__)
            await step()
            await asyncio.sleep(chance.choice([0.05, 0.3, 1, 1.2, 3, 8]))
            world.history()
        for node in world.nodes:
            node.gateway.clear_faults()
        if not world.live:
            world.start_live()
        for outcome in await asyncio.gather(
            *(t for _, t in world.operators), return_exceptions=True
        ):
            if isinstance(outcome, Exception):
                raise outcome
        await asyncio.sleep(75)
        world.violations += untruths(world)
        await world.kill_live()


def untruths(world):
    snapshot, ledger = world.engine.snapshot(), world.history()
    revisions = {r["number"]: r for r in ledger["revisions"]}
    kept = {(r["number"], r["version"]) for r in revisions.values() if r["outcome"] != "rejected"}
    yield from (f"r{number} was lost" for number, _ in world.once_valid - kept)
    yield from (alert.text for alert in snapshot.alerts if "internal error" in alert.text)
    if ledger["intent"]:
        yield "a rollout is still on record"
    views = {view.name: view for view in snapshot.gateways}
    held = {id(n.gateway.database or n) for n in world.nodes if n.name in ledger["gateway_pauses"]}
    up = [node for node in world.nodes if not node.down]
    strangers = {version_on(node.gateway) for node in up} <= {None, *world.foreign}
    wanted = revisions[ledger["wanted"]]
    for node in up:
        view, running = views[node.name], version_on(node.gateway)
        said = f"{node.name} runs v{running}, shown as {view.sync} on r{view.revision}"
        if view.revision and revisions[view.revision]["version"] != running:
            yield said
        elif id(node.gateway.database or node) in held:
            continue
        elif view.sync == "in-sync":
            undone = wanted["databases"] and view.revision in ledger["pins"].values()
            if (running != wanted["version"] and not undone) or wanted["outcome"] in (
                "rejected",
                "reverted",
            ):
                yield said
        elif view.sync == "fallback":
            if running == TORN or running in world.banned():
                yield said
        elif view.sync == "drifted":
            if running not in world.foreign:
                yield said
        # Only strangers are left, or all was reverted: then kongtui asks, and says so.
        elif not (strangers or not ledger["last_valid"]) or not snapshot.alerts:
            yield said


def run(seed, folder):
    """The violations in one schedule."""
    walker.chance.seed(seed)
    folder.mkdir(exist_ok=True)
    world = World(folder, random.Random(seed))
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(Schedule(world).run())
    return world.violations
