"""The rules that every HTTP request follows, on any transport: read-only, and a size limit."""

from collections.abc import Mapping
from typing import Any

import httpx

from engine.errors import read_only_refusal

KEEP_ALIVE = 50.0
"""Kong closes a connection that has been idle for 75 s, and many load balancers after 60 s."""


def new_client(*, read_only: bool, **options: Any) -> httpx.AsyncClient:
    """A client that follows no redirect and, if read-only, sends nothing but GET."""

    async def check(request: httpx.Request) -> None:
        require_allowed(request.method, read_only=read_only)

    hooks = {"request": [check]}
    return httpx.AsyncClient(event_hooks=hooks, follow_redirects=False, trust_env=False, **options)


def require_allowed(method: str, *, read_only: bool) -> None:
    if read_only and method != "GET":
        raise read_only_refusal()


def seconds_in(retry_after: str | None) -> float | None:
    """A Retry-After header. Kong and Kubernetes give whole seconds, never a date."""
    return float(retry_after) if retry_after and retry_after.isdecimal() else None


class Incoming:
    """A reply as it arrives. The transport stops reading once a method returns False."""

    __slots__ = ("_chunks", "_room", "_unread", "headers", "status")

    def __init__(self, limit: int, unread: int | None = None) -> None:
        """`unread` is a status whose body is not wanted."""
        self.status = 0
        self.headers: Mapping[str, str] = {}
        self._room = limit
        self._unread = unread
        self._chunks: list[bytes] = []

    def begin(self, status: int, headers: Mapping[str, str]) -> bool:
        self.status, self.headers = status, headers
        return status != self._unread

    def add(self, chunk: bytes) -> bool:
        self._chunks.append(chunk)
        self._room -= len(chunk)
        return self._room >= 0

    @property
    def too_large(self) -> bool:
        return self._room < 0

    @property
    def body(self) -> bytes:
        return b"".join(self._chunks)
