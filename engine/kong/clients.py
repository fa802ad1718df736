"""Requests through httpx: whole configs, and all that goes through a tunnel."""

import time
from collections import deque
from collections.abc import AsyncIterator, Callable

import httpx

from engine import http

_CHUNK = 64 << 10


class Clients:
    """A client for each request in flight, as httpx's pool slows with the square of its size."""

    def __init__(
        self, new: Callable[[], httpx.AsyncClient], origin: str, server_name: str | None
    ) -> None:
        self._new = new
        self._origin = origin
        self._extensions = {"sni_hostname": server_name} if server_name else {}
        self._open: set[httpx.AsyncClient] = set()
        self._idle: deque[tuple[float, httpx.AsyncClient]] = deque()

    async def exchange(
        self, method: str, target: str, media_type: str | None, body: bytes, reply: http.Incoming
    ) -> None:
        # The one that was used last, so that those from a burst grow old and are closed.
        client = self._idle.pop()[1] if self._idle else self._new()
        self._open.add(client)
        about = {"Content-Type": media_type, "Content-Length": str(len(body))} if media_type else {}
        content = _chunks(body) if len(body) > _CHUNK else body
        url = self._origin + target
        try:
            async with client.stream(
                method, url, content=content, headers=about, extensions=self._extensions
            ) as response:
                if reply.begin(response.status_code, response.headers):
                    async for chunk in response.aiter_raw():
                        if not reply.add(chunk):
                            break
        finally:
            self._idle.append((time.monotonic(), client))
        if len(self._idle) > 1 and time.monotonic() - self._idle[0][0] > http.KEEP_ALIVE:
            _, old = self._idle.popleft()
            self._open.discard(old)
            await old.aclose()

    async def close(self) -> None:
        while self._open:
            await self._open.pop().aclose()


async def _chunks(payload: bytes) -> AsyncIterator[bytes]:
    """Handed over whole, a payload would be copied for each gateway."""
    for start in range(0, len(payload), _CHUNK):
        yield payload[start : start + _CHUNK]
