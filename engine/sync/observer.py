"""Keeps what is known of each gateway current: its content, its goal, and whether it has that."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from engine.config.finding import Finding
from engine.config.model import Config
from engine.errors import KongtuiError, StoreError
from engine.history.ledger import Ledger
from engine.kong.rejections import Rejected
from engine.sync import decide
from engine.sync.gateway import Gateway, Standing
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.recorder import Recorder
from engine.sync.roster import Roster
from engine.sync.tasks import Tasks
from engine.sync.words import cause

DATABASE_POLLS = 10
"""A database's entities are read once in this many polls."""
_LONGEST_REST = 20
"""In polls, between reads of a gateway whose config keeps changing."""


class Observer:
    def __init__(
        self, roster: Roster, journal: Journal, judge: Judge, recorder: Recorder, interval: float
    ) -> None:
        self._roster = roster
        self._journal = journal
        self._judge = judge
        self._recorder = recorder
        self._interval = interval
        self._renamed: deque[tuple[str, str]] = deque(maxlen=1000)
        self._churn: dict[str, tuple[float, int]] = {}

    async def survey(self, *, at_once: int = 1) -> None:
        """Bring everything up to date from the last polls, for a command or a plan."""
        await self._journal.refresh()
        gateways = [gateway for gateway in self._roster if gateway.reachable]
        await asyncio.gather(*(self._look(gateway, max_age=1) for gateway in gateways))
        await self._recorder.record_all(gateways, at_once)
        with suppress(StoreError):
            await self._recorder.note_majority()
        await asyncio.gather(*(self._look(g) for g in gateways if not self.is_current(g)))

    def is_current(self, gateway: Gateway) -> bool:
        standing = gateway.standing
        return standing.ledger is self._journal.ledger and standing.mark == gateway.mark

    def tick(self, tasks: Tasks) -> None:
        now = asyncio.get_running_loop().time()
        unread: list[Gateway] = []
        for gateway in self._roster:
            if not gateway.reachable or gateway.writing.locked():
                continue
            if not self.is_current(gateway) or self._database_due(gateway, now):
                tasks.start(("look", gateway), self._look_or_rest, gateway)
            elif self._recorder.unread(gateway) and self._rested(gateway, now):
                unread.append(gateway)
        if unread:
            tasks.start("record", self._record_next, min(unread, key=lambda g: g.has_database))

    async def _look_or_rest(self, gateway: Gateway) -> None:
        if not await self._look(gateway):
            await asyncio.sleep(self._interval)

    async def _look(self, gateway: Gateway, max_age: float | None = None) -> bool:
        try:
            now = asyncio.get_running_loop().time()
            if self._database_due(gateway, now, max_age):
                await self._read_database(gateway)
            await self.assess(gateway)
        except KongtuiError as error:
            gateway.trouble = f"its config could not be compared: {error.message}"
            return False
        return True

    def _database_due(self, gateway: Gateway, now: float, max_age: float | None = None) -> bool:
        if not gateway.has_database or not gateway.writable:
            return False
        owned, age = gateway.owned, max_age or DATABASE_POLLS * self._interval
        basis = decide.database_basis(self._journal.ledger)
        return not owned or owned.basis != basis or now - owned.read_at > age

    async def _read_database(self, gateway: Gateway) -> None:
        try:
            await self._recorder.read_database(gateway)
        except KongtuiError:
            gateway.owned = None  # What it held a while ago says nothing of now.
            raise
        await self._journal.refresh()

    async def assess(self, gateway: Gateway) -> None:
        ledger, mark, node = self._journal.ledger, gateway.mark, gateway.node
        standing = Standing(mark, ledger)
        conflict: Sequence[Finding] = ()
        for goal in decide.goals(ledger, gateway.database) if mark else ():
            has = ledger.hashes.get(mark or "") == goal.digest
            if not has:
                config = await self._journal.config_of(goal)
                has = await self._judge.has(gateway, config)
                if not has and (objections := await self._judge.objections(gateway, config)):
                    conflict = conflict or objections
                    standing = Standing(mark, ledger, conflict=tuple(conflict))
                    continue
            standing = Standing(mark, ledger, goal, has, tuple(conflict))
            break
        if gateway.mark != mark or gateway.node is not node:
            return
        if standing.has_goal or gateway.standing.mark != mark:
            gateway.trouble = ""
        gateway.standing = standing
        if standing.has_goal or decide.is_familiar(ledger, ledger.hashes.get(mark or "")):
            gateway.recognised = True
        if mark and standing.has_goal and standing.goal and (digest := standing.goal.digest):
            # Once only, lest two gateways with one hash and two goals take turns for ever.
            if (mark, digest) not in self._renamed and ledger.hashes.get(mark) != digest:
                self._renamed.append((mark, digest))
                await self._journal.remember(mark, digest)

    async def note_refusal(self, gateway: Gateway, config: Config, rejection: Rejected) -> None:
        """A 400 holds for the whole profile, unless a peer shows that the profile can take it."""
        profile = await self._judge.profile(gateway, config)
        alone = any(
            self._recorder.content(peer) == config.digest
            and peer.node
            and peer.node.build == profile.build
            for peer in self._roster
        )
        alone = alone or gateway.has_database or rejection.status != 400
        who, said = gateway.incarnation if alone else profile.key, cause(rejection.findings)

        def note(ledger: Ledger) -> None:
            ledger.refusals.setdefault(config.digest, {})[who] = said

        await self._journal.update(note)

    def _rested(self, gateway: Gateway, now: float) -> bool:
        last, reads = self._churn.get(gateway.name, (now, 0))
        return now - last >= self._interval * min(2 ** max(reads - 2, 0) - 1, _LONGEST_REST)

    async def _record_next(self, gateway: Gateway) -> None:
        """One read at a time, with a rest as long as the read, and longer ones under churn."""
        loop = asyncio.get_running_loop()
        started, calm = loop.time(), 2 * _LONGEST_REST * self._interval
        self._churn = {name: c for name, c in self._churn.items() if started - c[0] < calm}
        await self._recorder.record_all([gateway])
        self._churn[gateway.name] = (loop.time(), self._churn.get(gateway.name, (0, 0))[1] + 1)
        await asyncio.sleep(min(loop.time() - started, self._interval))
