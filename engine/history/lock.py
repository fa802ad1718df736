"""A fleet's write lock, shared inside one process so that a refill need not wait for a bake."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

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
        """This process holds it, or waits for it."""
        return bool(self._writers) or self._taking.locked()

    @asynccontextmanager
    async def hold(self, wait: float = LOCK_WAIT) -> AsyncIterator[Held]:
        async with self._taking:
            if self._held is None:
                lock = self._store.lock(self.holder, wait)
                self._held = await self._exit.enter_async_context(lock)
            self._writers += 1
        try:
            yield self._held
        finally:
            self._writers -= 1
            async with self._taking:
                if not self._writers and self._held:
                    self._held = None
                    await self._exit.aclose()
