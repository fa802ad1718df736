"""Engines on simulated gateways, over real sockets."""

from contextlib import AsyncExitStack

import pytest

from engine.options import AdminOptions, Options, RolloutOptions
from engine.sync.session import Session
from tests.support.configs import save
from tests.support.gateways import simulated
from tests.support.waiting import until

_ROLLOUT = set(RolloutOptions.__dataclass_fields__)


class Bench:
    def __init__(self, folder, stack):
        self.folder = folder
        self.file = folder / "kong.yaml"
        self.servers = []
        self._stack = stack
        self._sessions = {}

    async def gateways(self, *profiles):
        added = await self._stack.enter_async_context(simulated(*profiles))
        self.servers += added
        return [server.gateway for server in added]

    def server(self, gateway):
        return next(server for server in self.servers if server.gateway is gateway)

    def name(self, gateway):
        return self.server(gateway).name

    def edit(self, document):
        save(self.file, document)

    async def open(self, *, only=None, state="state", token=None, **options):
        rollout = RolloutOptions(**{name: options.pop(name) for name in _ROLLOUT & options.keys()})
        urls = tuple(s.url for s in self.servers if only is None or s.gateway in only)
        usual = {"interval": 0.1, "timeout": 5, "admin": AdminOptions(token=token)}
        session = Session(Options(self.folder / state, urls, rollout=rollout, **usual | options))
        self._stack.push_async_callback(session.close)
        await session.connect()
        engine = await session.open(session.choose())
        self._sessions[engine] = session
        return engine

    async def close(self, engine):
        await self._sessions.pop(engine).close()

    async def live(self, document=None, **options):
        """Auto-sync, on the bench's file if there is one."""
        if document is not None:
            self.edit(document)
        options.setdefault("sources", (str(self.file),) if self.file.exists() else ())
        engine = await self.open(**{"sync": True} | options)
        engine.start()
        return engine

    async def ready(self, document=None, **options):
        """An engine as a one-shot command has it."""
        if document is not None:
            options["sources"] = (save(self.folder / "pushed.yaml", document),)
        engine = await self.open(**options)
        await engine.poll()
        return engine

    async def push(self, document=None, *, gateways=(), resume=False, message="", **options):
        engine = await self.ready(document, **options)
        plan = await engine.plan_push([self.name(gateway) for gateway in gateways])
        return await engine.apply(plan, resume=resume, message=message)

    async def revert(self, to=None, *, gateways=(), keep_targets=None, resume=False, **options):
        engine = await self.ready(**options)
        plan = await engine.plan_revert(to, [self.name(g) for g in gateways], keep_targets)
        return await engine.apply(plan, resume=resume)

    async def status(self, **options):
        engine = await self.ready(**options)
        await engine.survey()
        await engine.check(validate=False)
        return engine.snapshot()

    async def outcomes(self):
        return {r.number: r.outcome for r in (await self.open()).snapshot().revisions}

    def view(self, snapshot, gateway):
        return next(view for view in snapshot.gateways if view.name == self.name(gateway))

    def states(self, snapshot):
        """Sync states, in the order in which the gateways were made."""
        states = {view.name: view.sync for view in snapshot.gateways}
        return [states[server.name] for server in self.servers if server.name in states]

    def results(self, outcome):
        results = {delivery.name: delivery.state for delivery in outcome.deliveries}
        return [results[server.name] for server in self.servers if server.name in results]

    async def shows(self, engine, *states):
        await until(lambda: self.states(engine.snapshot()) == list(states))
        return engine.snapshot()

    async def lands(self, engine, number):
        def landed():
            snapshot = engine.snapshot()
            done = snapshot.last_valid and snapshot.last_valid.number == number
            return done and snapshot.rollout and snapshot.rollout.phase == "done" and snapshot

        return await until(landed)

    async def alert(self, engine, text):
        return await until(
            lambda: next((a for a in engine.snapshot().alerts if text in a.text), None)
        )

    async def polls(self, gateway, count=15):
        """Let the engine poll many times: long enough to have written, if it were going to."""

        def seen():
            return sum(request.path == "/status" for request in gateway.requests)

        enough = seen() + count
        await until(lambda: seen() >= enough)


@pytest.fixture
async def bench(tmp_path):
    async with AsyncExitStack() as stack:
        yield Bench(tmp_path, stack)
