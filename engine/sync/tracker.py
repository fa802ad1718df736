"""Keeps a reading of the source current, taking a change only once it has settled."""

import asyncio

from engine.compat.shipped import RELEASES, shipped
from engine.config.finding import Finding
from engine.config.shapes import Shapes
from engine.errors import BadInput, KongtuiError
from engine.kong.failures import GatewayError
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.recorder import Recorder
from engine.sync.roster import Roster
from engine.sync.source import Reading, Source, load

_LOOK = 0.25
_LOOK_REMOTE = 1.0
SETTLE = 0.75
_SETTLE_BROKEN = 1.0
"""A file that is half written or briefly gone gets this much longer."""


class Tracker:
    def __init__(
        self, source: Source, roster: Roster, journal: Journal, judge: Judge, recorder: Recorder
    ) -> None:
        self._source = source
        self._roster = roster
        self._journal = journal
        self._judge = judge
        self._recorder = recorder
        self._stamp: object = None
        self._loading = asyncio.Lock()
        self.name = source.name
        self.reading: Reading | None = None
        self.out_of_reach = ""
        """Why a source in the cluster cannot be looked at. That is no change to it."""

    async def current(self) -> Reading:
        """The source as it is now, with no wait for it to settle."""
        async with self._loading:
            stamp = await self._source.stamp()
            if self.reading is None or stamp != self._stamp:
                self._take(stamp, await self._read())
        assert self.reading
        return self.reading

    async def follow(self, wake: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        seen, since = None, loop.time()
        while True:
            try:
                stamp = await self._source.stamp()
                if stamp != seen:
                    seen, since = stamp, loop.time()
                if stamp != self._stamp and (not self.reading or loop.time() - since >= SETTLE):
                    await self._take_if_still(stamp)
                    wake.set()
                self.out_of_reach = ""
            except KongtuiError as error:
                self.out_of_reach = error.message
            await asyncio.sleep(_LOOK_REMOTE if self._source.remote else _LOOK)

    async def _take_if_still(self, stamp: object) -> None:
        async with self._loading:
            reading = await self._read()
        if self.reading and not reading.whole:
            await asyncio.sleep(_SETTLE_BROKEN)
        if await self._source.stamp() == stamp != self._stamp:
            self._take(stamp, reading)

    def _take(self, stamp: object, reading: Reading) -> None:
        self._stamp = stamp
        if reading.config is not None:
            self._journal.from_env |= reading.config.from_env
            self._recorder.source = reading.config
        self.reading = reading

    async def _read(self) -> Reading:
        try:
            files = await self._source.files()
        except BadInput as error:
            problem = Finding("error", "unreadable", error.message, error.hint)
            return Reading(None, (problem,), error, missing=True)
        reading = await load(files, self._shapes_for, self._source.workspace)
        if reading.config is None:
            return reading
        config = await self._judge.with_marks(reading.config)
        return Reading(config, await self._judge.masked(reading.findings, config))

    async def _shapes_for(self, plugins: frozenset[str]) -> Shapes:
        """Only a custom plugin's own schema can tell its text from its numbers."""
        custom = plugins - shipped(RELEASES[-1]).schemas.plugins.keys()
        if custom:
            await self._roster.first_polls()
            builds = {g.node.build: g for g in self._roster if g.node and g.reachable}
            for gateway in builds.values():
                try:
                    await self._judge.profile_for(gateway, (), custom)
                except GatewayError:
                    continue
        return self._judge.shapes
