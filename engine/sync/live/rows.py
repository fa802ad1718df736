"""Reading a database's rows as seldom as is safe. One push needs them four times."""

import asyncio
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from engine.config.kinds import KINDS
from engine.history.ledger import Ledger
from engine.kong.admin import Admin
from engine.kong.database.read import read_again, read_live
from engine.kong.tables import Tables

LARGE = 2000
"""In rows. A smaller database is always read again, since that costs next to nothing."""
FRESH = 5.0
"""Seconds for which a read of a large one is used again, if no kongtui has written since."""


@dataclass(frozen=True)
class Read:
    tables: Tables
    started: float
    """By the loop's clock. `time` is the same moment since the epoch."""
    time: float
    generation: object
    """What history said of databases before the read."""

    @property
    def large(self) -> bool:
        return sum(map(len, self.tables.values())) >= LARGE

    def is_fresh(self, ledger: Ledger) -> bool:
        young = asyncio.get_running_loop().time() - self.started < FRESH
        return young and self.generation == ledger.database_generation and not ledger.half_written

    def covers(self, types: Iterable[str]) -> bool:
        usual = (t for t, kind in KINDS.items() if not kind.enterprise)
        return {*self.tables, *usual}.issuperset(types)


class Rows:
    """Of one gateway. `types` are those that a config has, which may be more than the usual."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._last: Read | None = None
        self._ahead: asyncio.Task[Read] | None = None

    def read_ahead(self, ledger: Ledger) -> None:
        """Start the next read now, so that Kong works while the source is being loaded."""
        self._ahead = asyncio.create_task(self._read(ledger, ()))
        self._ahead.add_done_callback(lambda done: done.cancelled() or done.exception())

    def forget(self) -> None:
        if self._ahead:
            self._ahead.cancel()
        self._last = self._ahead = None

    async def now(self, ledger: Ledger, types: Collection[str]) -> Read:
        ahead, self._ahead = self._ahead, None
        if ahead and (read := await ahead).is_fresh(ledger) and read.covers(types):
            return read
        return await self._read(ledger, types)

    async def recent(self, ledger: Ledger, types: Collection[str]) -> Read:
        last = self._last
        if last and last.large and last.is_fresh(ledger) and last.covers(types):
            return last
        return await self.now(ledger, types)

    async def after_writes(
        self, ledger: Ledger, types: Collection[str], written: Collection[str]
    ) -> Read:
        """Of a large database, only the written types are read. It keeps its earlier time."""
        last = self._last
        # On Enterprise, a write to one type can change what another lists.
        if not (last and last.large and last.covers(types)) or "consumer_groups" in last.tables:
            return await self._read(ledger, types)
        live = await read_again(self._admin, last.tables, written)
        self._last = replace(last, tables=live.tables, generation=ledger.database_generation)
        return self._last

    async def _read(self, ledger: Ledger, types: Collection[str]) -> Read:
        self._last = None
        start = asyncio.get_running_loop().time(), time.time(), ledger.database_generation
        self._last = Read((await read_live(self._admin, types)).tables, *start)
        return self._last
