"""A fleet's write lock, shared inside one process so that a refill need not wait for a bake."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from engine.errors import Refused
from engine.history.store import LOCK_WAIT, Held, Store


class WriteLock:
    def __init__(self, store: Store, holder: str) -> None:
        self.holder = holder
        self._store = store
        self._taking = asyncio.Lock()
        self._writers = 0
        self._exit = AsyncExitStack()
        self._held: Held | None = None

    @property
    def in_use(self) -> bool:
        """This process holds it, or is asking for it."""
        return bool(self._writers) or self._taking.locked()

    def lost(self) -> Refused | None:
        """Why a writer inside `hold` must write nothing more."""
        try:
            if self._held:
                self._held.check()
        except Refused as refusal:
            return refusal
        return None

    @asynccontextmanager
    async def hold(self, wait: float = LOCK_WAIT) -> AsyncIterator[None]:
        """Writers that wait together all give up after `wait`: their waits do not add up."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        async with self._taking:
            if self._held is None:
                lock = self._store.lock(self.holder, max(deadline - loop.time(), 0))
                self._held = await self._exit.enter_async_context(lock)
            self._writers += 1
        try:
            yield
        finally:
            self._writers -= 1
            async with self._taking:
                if not self._writers and self._held:
                    self._held = None
                    await self._exit.aclose()
