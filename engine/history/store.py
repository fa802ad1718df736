"""What the engine needs of a place that keeps one fleet's history."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from engine.errors import Refused, StoreError
from engine.history.ledger import KEPT_EVENTS, Event, Ledger

T = TypeVar("T")

LOCK_WAIT = 5.0
BODY_GRACE = 600.0
"""A body is stored before the ledger names it, so a young one is never swept."""


class Held(Protocol):
    def check(self) -> None:
        """Raise `Refused` if the lock may have passed to another. Called before each write."""


class Store(Protocol):
    """Every method raises `StoreError` if the place cannot be read or written."""

    @property
    def place(self) -> str:
        """Where the history is, for people."""

    async def read(self) -> Ledger:
        """The ledger as it is now: the same object as last time if unchanged. Do not change it."""

    async def update(self, change: Callable[[Ledger], T]) -> T:
        """Apply `change` to a fresh copy and store that, atomically. It may run more than once."""

    async def put_body(self, digest: str, data: bytes) -> None: ...

    async def get_body(self, digest: str) -> bytes: ...

    async def sweep(self) -> None:
        """Drop the bodies that the ledger no longer names, and events past `KEPT_EVENTS`."""

    async def add_events(self, events: Sequence[Event]) -> None: ...

    async def events(self, limit: int) -> list[Event]:
        """Newest first."""

    def lock(self, holder: str, wait: float = LOCK_WAIT) -> AbstractAsyncContextManager[Held]:
        """The fleet's write lock. Raises `locked_by(...)` if it stays taken for `wait` seconds."""

    async def close(self) -> None: ...


class NoLockFile(StoreError):
    """The state folder is read-only, so no kongtui of this user can be rolling out."""


def lost(place: str) -> StoreError:
    """A process that has seen a ledger must not go on without its pauses."""
    message = f"This fleet's history in {place} was deleted or replaced, so nothing is written."
    return StoreError(message, "Start kongtui again. Then check that no pause is missing.")


def history_moved() -> Refused:
    return Refused("This fleet's history has moved since it was opened.", "Open the fleet again.")


def locked_by(holder: str) -> Refused:
    return Refused(f"{holder} is writing to this fleet.", "Wait for that rollout, or pause it.")


async def carry(local: Store, shared: Store) -> None:
    """Bring local history into a new shared store. Whoever is first wins."""
    ledger = await local.read()
    for digest in ledger.digests():
        await shared.put_body(digest, await local.get_body(digest))

    def take(theirs: Ledger) -> bool:
        if theirs != Ledger():
            return False
        for name in Ledger.__struct_fields__:
            setattr(theirs, name, getattr(ledger, name))
        return True

    if await shared.update(take) and (events := await local.events(KEPT_EVENTS)):
        await shared.add_events(events[::-1])
