"""The one write path: admit, lock, admit again, begin, roll out, finish."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from engine.errors import Refused
from engine.history.journal import Journal
from engine.history.ledger import Pause
from engine.history.store import LOCK_WAIT, NoLockFile
from engine.sync.apply import pauses
from engine.sync.apply.gate import Gate
from engine.sync.apply.progress import Progress
from engine.sync.apply.record import Begun, Record
from engine.sync.apply.rollout import Order, Rollout, Rollouts
from engine.sync.decide.admission import Write, admit
from engine.sync.live.fleet import LiveFleet
from engine.sync.views import RolloutView


class Applier:
    """A refill takes the same path, but beside any rollout, and it moves nothing in history."""

    def __init__(
        self, journal: Journal, fleet: LiveFleet, record: Record, rollouts: Rollouts
    ) -> None:
        self._journal = journal
        self._fleet = fleet
        self._record = record
        self._rollouts = rollouts
        self._turn = asyncio.Lock()
        self._rollout: Rollout | None = None
        self._early_orders: list[Order] = []
        self.progress: Progress | None = None

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    def steer(self, order: Order) -> None:
        if self._rollout:
            self._rollout.steer(order, self._journal.who)
        elif self.busy:
            self._early_orders.append(order)

    async def idle(self) -> None:
        async with self._turn:
            pass

    async def recover(self) -> None:
        """End, on record, a rollout whose process died."""
        async with self._journal.lock.hold():
            await self._journal.refresh()
            if self._journal.abandoned:
                await self._record.clear_abandoned()

    async def apply(self, write: Write) -> RolloutView:
        plan = write.plan
        await self._admit(write)
        if not plan.blocked and not any(step.desired for step in plan.steps):
            self.progress = Progress(plan)
            summary = f"Nothing was sent: no gateway can be written to ({self.progress.tally()})"
            return self.progress.finish(False, summary, plan.findings)
        if plan.kind == "refill":
            return await self._refill(write)
        if plan.kind != "revert" or plan.trial or plan.repair:
            return await self._with_lock(write)
        # Before the lock: this is what stops a rollout that holds it.
        await pauses.hold_for_revert(self._journal, write.message or plan.title.lower())
        try:
            return await self._with_lock(write)
        except Refused as refusal:
            raise Refused(refusal.message, f"{refusal.hint} The fleet is paused now.") from None

    async def _admit(self, write: Write) -> None:
        if write.plan.kind != "refill":  # Its gate reads history a moment later.
            await self._journal.refresh()
        if refusal := admit(write, self._fleet.state()):
            raise refusal

    async def _refill(self, write: Write) -> RolloutView:
        """It does not wait for a rollout of this process, since a bake can be long."""
        async with AsyncExitStack() as stack:
            with suppress(NoLockFile):  # An empty gateway must not wait for a writable disk.
                await stack.enter_async_context(self._journal.lock.hold())
            await self._admit(write)
            rollout = self._rollouts.new(Gate(self._journal, self._fleet, write))
            await rollout.run()
            return rollout.progress.finish(True, "", ())

    async def _with_lock(self, write: Write) -> RolloutView:
        plan, journal = write.plan, self._journal
        async with self._in_turn():
            await self._admit(write)
            if plan.blocked:
                self.progress = await self._record.block(write)
                return self.progress.view()
            reason = f"trial: {write.message or plan.title.lower()}"
            own_pause = Pause(journal.who, time.time(), reason, trial=True)
            write = replace(write, start=journal.ledger, own_pause=own_pause)
            rollout = self._rollouts.new(Gate(journal, self._fleet, write))
            await rollout.require_proxies()
            begun = await self._record.begin(write, rollout.progress)
            self.progress, self._rollout = rollout.progress, rollout
            try:
                for order in self._early_orders:
                    self.steer(order)
                await self._record.announce(write, rollout.progress)
                await rollout.run()
            except BaseException:
                rollout.cut_short("it was interrupted")
                raise
            finally:
                outcome = await self._finish(begun, rollout)
            return outcome

    async def _finish(self, begun: Begun, rollout: Rollout) -> RolloutView:
        try:
            return await self._record.finish(begun, rollout)
        finally:
            if not rollout.progress.outcome:  # The next kongtui to look ends it on record.
                rollout.progress.finish(False, f"r{begun.revision.number} did not finish", ())

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        """One rollout at a time, here and in all other processes, after one wait for both."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LOCK_WAIT
        try:
            async with asyncio.timeout_at(deadline):
                await self._turn.acquire()
        except TimeoutError:
            raise Refused("A rollout is under way.", "Wait for it, or abort it.") from None
        try:
            async with self._journal.lock.hold(deadline - loop.time()):
                yield
        finally:
            self._rollout, self._early_orders = None, []
            self._turn.release()
            self._journal.wake.set()
