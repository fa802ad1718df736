"""Keeps what is known of each gateway current: what it runs, and what it should run."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from engine.config.finding import Finding
from engine.errors import KongtuiError, StoreError
from engine.history.journal import Journal
from engine.sync.decide.desired import desired_revisions, is_familiar
from engine.sync.decide.state import SyncStatus
from engine.sync.live.budget import ReadBudget
from engine.sync.live.checker import Checker
from engine.sync.live.compare import Comparer
from engine.sync.live.drift import DriftWatch
from engine.sync.live.majority import Majority
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder
from engine.tasks import Tasks

DATABASE_POLLS = 10
"""A database's entities are read once in this many polls."""
_SHORTEST_POLL = 0.5
_FEW = 20
_POLLS_AFTER_FAILURE = 3


class Observer:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        comparer: Comparer,
        checker: Checker,
        recorder: Recorder,
        interval: float,
    ) -> None:
        self._members = members
        self._journal = journal
        self._comparer = comparer
        self._checker = checker
        self._recorder = recorder
        self._interval = interval
        self._drift = DriftWatch(members, journal, recorder)
        self._renamed: deque[tuple[str, str]] = deque(maxlen=1000)
        self._majority = Majority(members, journal, recorder)
        self._budget = ReadBudget()

    async def survey(self, *, at_once: int = 1) -> None:
        """Bring everything up to date from the last polls, for a command or a plan."""
        await self._journal.refresh()
        # One whose last read ran out of time is left to the next tick, or it would hold up a plan.
        gateways = [g for g in self._members if g.reachable and not g.stalled(self._journal.ledger)]
        await asyncio.gather(*(self._look(gateway, max_age=1) for gateway in gateways))
        await self._recorder.record_all(gateways, at_once)
        self._members.update_fleet()  # Tags may have shown that a controller manages the fleet.
        await self._majority.note()
        await asyncio.gather(
            *(self._look(g) for g in gateways if not g.is_current(self._journal.ledger))
        )
        with suppress(StoreError):
            await self._drift.note()

    async def note_fleet(self) -> None:
        """Put on record what most gateways run, and which were changed outside kongtui."""
        await self._majority.note()
        await self._drift.note()

    def tick(self, tasks: Tasks) -> None:
        now = asyncio.get_running_loop().time()
        self._recorder.gaps.note_polls(self._members, self._journal.ledger, self._interval)
        unread: list[Gateway] = []
        for gateway in self._members:
            if not gateway.reachable or gateway.writing.locked():
                continue
            if not gateway.is_current(self._journal.ledger) or self._database_due(gateway, now):
                tasks.start(("look", gateway), self._look_or_rest, gateway)
            elif self._recorder.unread(gateway) and self._budget.allows(gateway):
                unread.append(gateway)
        if self._members.managed:
            self._poll_sooner(tasks, changed=bool(unread) and "record" not in tasks)
        if unread:
            tasks.start("record", self._record_next, min(unread, key=lambda g: g.has_database))

    async def _look_or_rest(self, gateway: Gateway) -> None:
        if not await self._look(gateway):
            await asyncio.sleep(self._interval)

    async def _look(self, gateway: Gateway, max_age: float | None = None) -> bool:
        try:
            now = asyncio.get_running_loop().time()
            if self._database_due(gateway, now, max_age):
                await self._read_database(gateway, reuse=max_age is not None)
            await self.assess(gateway)
        except KongtuiError as error:
            gateway.trouble = f"its config could not be compared: {error.message}"
            return False
        return True

    def _database_due(self, gateway: Gateway, now: float, max_age: float | None = None) -> bool:
        if not gateway.has_database or not gateway.writable:
            return False
        owned, age = gateway.owned, max_age or DATABASE_POLLS * self._interval
        if self._members.managed and self._budget.allows(gateway):  # It changes all the time.
            age = min(age, max(self._interval / 2, _SHORTEST_POLL))
        generation = self._journal.ledger.database_generation
        return not owned or owned.generation != generation or now - owned.read_at > age

    async def _read_database(self, gateway: Gateway, *, reuse: bool) -> None:
        try:
            with self._budget.charging(gateway):
                await self._recorder.read_database(gateway, reuse=reuse)
        except KongtuiError:
            gateway.owned = None  # What it held a while ago says nothing of now.
            raise
        await self._journal.refresh()
        if all(g.owned and not self._recorder.unread(g) for g in self._members if g.writable):
            self._recorder.gaps.close()

    async def assess(self, gateway: Gateway) -> None:
        ledger, config_key, node = self._journal.ledger, gateway.config_key, gateway.node
        status = SyncStatus(config_key, ledger)
        conflict: Sequence[Finding] = ()
        for revision in desired_revisions(ledger, gateway.database) if config_key else ():
            has = ledger.hashes.get(config_key or "") == revision.digest
            if not has:
                config = await self._journal.config_of(revision)
                has = await self._comparer.has(gateway, config)
                if not has and (objections := await self._checker.objections(gateway, config)):
                    conflict = conflict or objections
                    status = SyncStatus(config_key, ledger, conflict=tuple(conflict))
                    continue
            status = SyncStatus(config_key, ledger, revision, has, tuple(conflict))
            break
        if gateway.config_key != config_key or gateway.node is not node:
            return
        if status.has_desired or gateway.sync_status.config_key != config_key:
            gateway.trouble = ""
        gateway.sync_status = status
        running = None if gateway.empty else ledger.hashes.get(config_key or "")
        if status.has_desired or is_familiar(ledger, running):
            gateway.recognised = True
        digest = status.desired.digest if status.has_desired and status.desired else None
        if config_key and digest and ledger.hashes.get(config_key) != digest:
            # Only once, or two gateways with one hash and two desired revisions would take turns.
            if (config_key, digest) not in self._renamed:
                self._renamed.append((config_key, digest))
                await self._journal.remember(config_key, digest)

    async def _record_next(self, gateway: Gateway) -> None:
        """One read at a time, with a rest as long as the read."""
        loop = asyncio.get_running_loop()
        started = loop.time()
        config_key = gateway.config_key
        with self._budget.charging(gateway):
            await self._recorder.record_all([gateway])
        if gateway.config_key == config_key and self._recorder.unread(gateway):
            self._budget.put_off(gateway, _POLLS_AFTER_FAILURE * self._interval)
        self._members.update_fleet()
        if self._members.settled:
            await self._majority.note()
        await asyncio.sleep(min(loop.time() - started, self._interval))

    def _poll_sooner(self, tasks: Tasks, *, changed: bool) -> None:
        """A controller may replace a config after 3 s, so one gateway is asked more often.

        When that one changes, a few peers are asked at once, or it would look drifted.
        """
        gateways = [g for g in self._members if g.reachable and g.writable and not g.has_database]
        old = time.time() - max(self._interval / 4, _SHORTEST_POLL)
        for gateway in gateways[: _FEW if changed else 1]:
            if (gateway.seen or 0) < old and not gateway.writing.locked():
                tasks.start(("poll", gateway), gateway.poll)
