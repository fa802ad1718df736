"""One random schedule of changes and faults."""

import asyncio
import logging
import random

from engine.simulator import walker
from engine.simulator.gateway import Database
from tests.simulation.configs import BILLING, config
from tests.simulation.truth import untruths
from tests.simulation.virtual import VirtualLoop, now
from tests.simulation.world import World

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
        ledger = world.history()
        if node.name in ledger["gateway_pauses"] and not (
            node.gateway.database and ledger["half_written"]
        ):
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
        gateway = self._node().gateway
        if not gateway.database and gateway.profile != "2.8":
            self.world.send_foreign(gateway)

    async def fault(self):
        gateway = self._node().gateway
        method, path = ("PUT", "/") if gateway.database else ("POST", "/config")
        times, after = self.random.randint(1, 5), self.random.randint(0, 3) * bool(gateway.database)
        gateway.fail(self.random.choice(FAULTS), method=method, path=path, times=times, after=after)

    async def crash(self):
        await self.world.kill_lives()
        if self.random.random() < 0.7:
            self.world.start_live()

    async def crash_in_a_write(self):
        await self._until_a_write()
        await asyncio.sleep(self.random.uniform(0, 1.5))
        for process, _ in self.world.operators:
            await process.kill()
        await self.crash()

    async def _until_a_write(self):
        await self.random.choice((self.edit, self.edit, self.push, self.revert))()
        for _ in range(60):
            await asyncio.sleep(0.05)
            if self.world.history()["intent"]:
                break

    def _writer(self):
        lease = self.world.leases.get("edge")
        return lease.process if lease else self.world.processes[-1]

    async def second_live(self):
        if len(self.world.lives) < 2:
            self.world.start_live()

    async def look_at_billing(self):
        """The operator presses `f` in a console with --sync, and comes back later."""
        if live := next((live for live in self.world.lives if live.engine), None):
            live.bug_in = None
            await live.start(live.open("billing"))
            await self.edit()
            await asyncio.sleep(8)
            await live.start(live.open("edge"))

    async def freeze_in_a_write(self):
        """For long enough that its lock passes on, or for less."""
        await self._until_a_write()
        await asyncio.sleep(self.random.uniform(0, 1.5))
        writer, seconds = self._writer(), self.random.choice([4, 12, 25, 25])
        writer.frozen = (now(), now() + seconds)
        await asyncio.sleep(min(seconds, 15))
        await self.push()
        await asyncio.sleep(max(seconds - 15, 0))

    async def bug_in_a_write(self):
        await self._until_a_write()
        self._writer().bug_in = self.random.randrange(60)

    async def store_outage(self):
        if self.random.random() < 0.6:
            await self._until_a_write()
        seconds = self.random.choice([0.5, 3, 10])
        self.world.store_outage = (now() + seconds, self.random.random() < 0.5)

    async def spoil_an_event(self):
        self.world.sql("UPDATE events SET data = '{' WHERE id = (SELECT max(id) FROM events)")

    async def odd_replies(self):
        method, kind = self.random.choice(
            [("GET", "odd"), ("POST", "odd"), ("POST", "odd-refusal")]
        )
        path = "/config" if method == "POST" else self.random.choice(["/status", "/schemas"])
        seed, times = self.random.randrange(1000), self.random.randint(1, 3)
        self._node().gateway.fail(kind, method=method, path=path, times=times, seed=seed)

    async def database_outage(self):
        if databases := [node.gateway for node in self.world.nodes if node.gateway.database]:
            how = {
                "after": self.random.randint(0, 4),
                "seconds": self.random.choice([1.5, 1.5, 40]),
            }
            for gateway in databases:
                gateway.fail("database-outage", method="PUT", path="/", times=1, **how)
            await self.edit()

    async def set_up(self, *profiles):
        world, database = self.world, Database()
        for profile in profiles:
            world.join(profile, database if profile in DATABASES else None)
        world.billing.gateway.load(config(BILLING).encode())
        world.save(world.source, self.texts[0])
        world.start_live()
        await asyncio.sleep(30)

    async def steps(self):
        weights = {
            self.edit: 5, self.push: 2, self.revert: 2, self.pause_fleet: 1, self.resume_fleet: 3,
            self.pause_gateway: 1, self.resume_gateways: 1, self.restart: 3, self.outage: 1,
            self.join: 1, self.leave: 1, self.drift: 1, self.fault: 3, self.crash: 1,
            self.crash_in_a_write: 2, self.second_live: 1, self.look_at_billing: 1,
            self.freeze_in_a_write: 2, self.bug_in_a_write: 2, self.store_outage: 2,
            self.spoil_an_event: 1, self.odd_replies: 2, self.database_outage: 1,
        }  # fmt: skip
        chance = self.random
        for step in chance.choices(list(weights), list(weights.values()), k=chance.randint(5, 14)):
            logging.getLogger("kongtui").info("-- %s", step.__name__)
            await step()
            await asyncio.sleep(chance.choice([0.05, 0.3, 1, 1.2, 3, 8]))
            self.world.history()

    async def settle(self, seconds):
        world = self.world
        for node in world.nodes:
            node.gateway.clear_faults()
        if not world.lives:
            world.start_live()
        for outcome in await asyncio.gather(
            *(t for _, t in world.operators), return_exceptions=True
        ):
            if isinstance(outcome, Exception):
                raise outcome
        for process in world.processes:
            process.bug_in = None
        await asyncio.sleep(seconds)
        world.violations += untruths(world)

    async def reuse_the_addresses(self):
        world = self.world
        world.nodes = [
            n for n in world.nodes if not n.gateway.database and n.gateway.profile != "2.8"
        ]
        for node in world.nodes:
            node.down = False
            node.gateway.restart()
            world.send_foreign(node.gateway)
        await asyncio.sleep(12)
        if world.nodes and world.history()["last_valid"]:
            await self._tempt("its gateways are another fleet's")

    async def lose_the_ledger(self):
        self.world.sql("UPDATE ledgers SET data = '{', version = version + 1 WHERE fleet = 'edge'")
        await self._tempt("its ledger is lost")

    async def _tempt(self, why_not):
        self.world.hands_off = why_not
        self.world.join("3.9")
        self.world.save(self.world.source, config(len(self.texts)))
        await asyncio.sleep(12)

    async def run(self):
        chance = self.random
        databases = [chance.choice(DATABASES)] * chance.choice([0, 1, 1, 2])
        await self.set_up(*chance.choices(DBLESS, k=chance.randint(2, 4)), *databases)
        await self.steps()
        await self.settle(100)
        await self.random.choice([self.reuse_the_addresses, self.lose_the_ledger])()


def run(seed, folder, script=Schedule.run):
    """The violations in one schedule."""
    walker.chance.seed(seed)
    folder.mkdir(exist_ok=True)
    world = World(folder, random.Random(seed))

    async def play():
        try:
            await script(Schedule(world))
        finally:
            for process in world.processes:
                await process.kill()

    with world.around_the_engine(), asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(play())
    return world.violations
