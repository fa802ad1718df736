"""Shared history as a read-only kongtui sees it: with its own observations laid on top."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

import msgspec

from engine.errors import read_only_refusal
from engine.history.ledger import KEPT_EVENTS, Event, Ledger
from engine.history.store import LOCK_WAIT, Held, Store

T = TypeVar("T")
_KEPT_CHANGES = 500


class Overlay:
    """Changes stay in memory, and are made again on each new state of the shared ledger."""

    def __init__(self, shared: Store) -> None:
        self._shared = shared
        self._base: Ledger | None = None
        self._ledger = Ledger()
        self._changes: deque[Callable[[Ledger], object]] = deque(maxlen=_KEPT_CHANGES)
        self._bodies: dict[str, bytes] = {}
        self._awaited: set[str] = set()
        """Bodies that the ledger has yet to name, which a sweep must spare."""
        self._events: deque[Event] = deque(maxlen=KEPT_EVENTS)

    @property
    def place(self) -> str:
        return self._shared.place

    async def read(self) -> Ledger:
        base = await self._shared.read()
        if base is not self._base:
            self._base, self._ledger = base, _copy(base)
            for change in self._changes:
                change(self._ledger)
        return self._ledger

    async def update(self, change: Callable[[Ledger], T]) -> T:
        ledger = _copy(await self.read())
        result = change(ledger)
        if ledger != self._ledger:
            self._ledger = ledger
            self._changes.append(change)
        self._awaited -= ledger.digests()
        return result

    async def put_body(self, digest: str, data: bytes) -> None:
        self._bodies[digest] = data
        self._awaited.add(digest)

    async def get_body(self, digest: str) -> bytes:
        return self._bodies.get(digest) or await self._shared.get_body(digest)

    async def sweep(self) -> None:
        kept = self._ledger.digests() | self._awaited
        self._bodies = {digest: data for digest, data in self._bodies.items() if digest in kept}

    async def add_events(self, events: Sequence[Event]) -> None:
        self._events.extend(events)

    async def events(self, limit: int) -> list[Event]:
        both = [*await self._shared.events(limit), *reversed(self._events)]
        return sorted(both, key=lambda event: -event.time)[:limit]

    def lock(self, holder: str, wait: float = LOCK_WAIT) -> AbstractAsyncContextManager[Held]:
        raise read_only_refusal()

    async def close(self) -> None:
        await self._shared.close()


def _copy(ledger: Ledger) -> Ledger:
    return msgspec.json.decode(msgspec.json.encode(ledger), type=Ledger)
