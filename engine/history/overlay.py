"""Shared history as a read-only kongtui sees it: with its own observations added."""

import heapq
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

import msgspec

from engine.errors import read_only_refusal
from engine.history.ledger import KEPT_EVENTS, Event, Ledger
from engine.history.store import LOCK_WAIT, Held, Store

T = TypeVar("T")


class _View(Ledger):
    own_from: int = 0
    """Revisions that only this process has are numbered from here, far above the team's."""

    def next_number(self) -> int:
        return max([self.own_from, *(revision.number + 1 for revision in self.revisions)])


class Overlay:
    """What it observes stays in memory. A number that it has shown keeps its meaning."""

    def __init__(self, shared: Store) -> None:
        self._shared = shared
        self._base: Ledger | None = None
        self._view = _View()
        self._bodies: dict[str, bytes] = {}
        self._awaited: set[str] = set()
        """Bodies that the ledger has yet to name, which a sweep must spare."""
        self._events: deque[Event] = deque(maxlen=KEPT_EVENTS)

    @property
    def place(self) -> str:
        return self._shared.place

    async def read(self) -> _View:
        base = await self._shared.read()
        if base is not self._base:
            self._base, self._view = base, _with_own(base, self._view)
        return self._view

    async def update(self, change: Callable[[Ledger], T]) -> T:
        view = _copy(await self.read())
        result = change(view)
        if view != self._view:
            self._view = view
        self._awaited -= view.digests()
        return result

    async def put_body(self, digest: str, data: bytes) -> None:
        self._bodies[digest] = data
        self._awaited.add(digest)

    async def get_body(self, digest: str) -> bytes:
        return self._bodies.get(digest) or await self._shared.get_body(digest)

    async def sweep(self) -> None:
        kept = self._view.digests() | self._awaited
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


def _with_own(shared: Ledger, former: _View) -> _View:
    """The team's ledger, with the revisions and hashes that `former` observed."""
    view = _copy(shared)
    view.own_from = former.own_from or 9 * 10 ** max(len(str(shared.next_number())), 3) + 1
    own = [revision for revision in former.revisions if revision.number >= view.own_from]
    view.revisions = list(heapq.merge(view.revisions, own, key=lambda revision: revision.time))
    digests = view.digests()
    view.hashes = {key: d for key, d in former.hashes.items() if d in digests} | view.hashes
    view.drifted = former.drifted | view.drifted
    if not view.last_valid and view.get(former.last_valid):
        view.last_valid = former.last_valid
    return view


def _copy(ledger: Ledger) -> _View:
    return msgspec.json.decode(msgspec.json.encode(ledger), type=_View)
