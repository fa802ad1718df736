"""A client for each request in flight, since httpx's pool slows with the square of its size."""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import httpx

KEEP_ALIVE = 50.0
"""Kong closes a connection that has been idle for 75 s."""


class Clients:
    def __init__(self, new: Callable[[], httpx.AsyncClient]) -> None:
        self._new = new
        first = new()
        self.build_request = first.build_request
        self.closed = False
        self._open = {first}
        self._idle = deque([(time.monotonic(), first)])

    @asynccontextmanager
    async def one(self) -> AsyncIterator[httpx.AsyncClient]:
        """The one that was used last, so that those from a burst grow old and are closed."""
        client = self._idle.pop()[1] if self._idle else self._new()
        self._open.add(client)
        try:
            yield client
        finally:
            self._idle.append((time.monotonic(), client))
        if len(self._idle) > 1 and time.monotonic() - self._idle[0][0] > KEEP_ALIVE:
            _, old = self._idle.popleft()
            self._open.discard(old)
            await old.aclose()

    async def close(self) -> None:
        self.closed = True
        while self._open:
            await self._open.pop().aclose()
