"""The real local store, but it can fail, and its lock runs out as a Lease does."""

import asyncio
from contextlib import asynccontextmanager

from engine.errors import Refused, StoreError
from engine.history.local import LocalStore
from engine.history.store import LOCK_WAIT, locked_by
from tests.simulation.virtual import current_process, now

DURATION, TRUSTED = 15, 10


class Lease:
    """Its holder renews it all the time, except while it is stopped."""

    def __init__(self, process):
        self.process = process
        self.taken = now()
        self.passed_on = False

    def _silent_for(self):
        since, until = self.process.frozen
        return min(now(), until) - since if since >= self.taken else 0

    @property
    def expired(self):
        return self._silent_for() >= DURATION

    def check(self):
        if self.passed_on or self._silent_for() >= TRUSTED:
            raise Refused("The fleet's write lock was lost.")


class ShakyStore(LocalStore):
    def __init__(self, world, fleet):
        super().__init__(world.folder, fleet)
        self._world, self._process = world, current_process()

    async def _run(self, work, *, write=False):
        await self._process.thaw()
        until, reads_too = self._world.store_outage
        if now() < until and (write or reads_too):
            raise StoreError("The store is down.")
        return await super()._run(work, write=write)

    async def update(self, change):
        def watched(ledger):
            before = _rollout_state(ledger)
            result = change(ledger)
            if _rollout_state(ledger) != before:
                self._world.require_lock(self._process, self._fleet, "moved the ledger")
            return result

        return await super().update(watched)

    @asynccontextmanager
    async def lock(self, holder, wait=LOCK_WAIT):
        await self.read()
        leases, deadline = self._world.leases, now() + wait
        while (other := leases.get(self._fleet)) and not other.expired:
            if now() >= deadline:
                raise locked_by(other.process.name)
            await asyncio.sleep(0.05)
            await self._process.thaw()
        if other:
            other.passed_on = True
        lease = leases[self._fleet] = Lease(self._process)
        try:
            yield lease
        finally:
            if not lease.passed_on:
                del leases[self._fleet]


def _rollout_state(ledger):
    """What only a rollout may change."""
    verdicts = max((revision.judged for revision in ledger.revisions), default=0)
    return ledger.wanted, ledger.intent, dict(ledger.pins), list(ledger.half_written), verdicts
