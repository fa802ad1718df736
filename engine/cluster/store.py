"""A fleet's history in its namespace, where a whole team shares it."""

import asyncio
import hashlib
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Generic, TypeVar

import msgspec

from engine.backoff import Backoff
from engine.cluster.api import Api
from engine.cluster.lease import Claim, locked
from engine.cluster.secret_storage import SecretStorage, Stamp
from engine.errors import BadInput, StoreError, Unreachable
from engine.history.codec import decode_events, decode_ledger, encode_ledger
from engine.history.ledger import KEPT_EVENTS, Event, Ledger
from engine.history.store import BODY_GRACE, LOCK_WAIT, Held, history_moved, lost

D = TypeVar("D")
T = TypeVar("T")

_COLLIDED = Backoff(first=0.02, longest=0.5)
_TRIES = 40


def state_name(workload: str) -> str:
    """What a fleet's Secrets and Leases are named after. `workload` is KIND/NAME."""
    readable = re.sub("[^a-z0-9]+", "-", workload.partition("/")[2].lower())[:40].strip("-")
    return f"kongtui-{readable}-{_short(workload)[:10]}"


class _Document(Generic[D]):
    """A stored value, fetched again only when it has changed."""

    def __init__(
        self, storage: SecretStorage, name: str, empty: D, decode: Callable[[bytes], D]
    ) -> None:
        self._storage = storage
        self._name = name
        self._decode = decode
        self._absent = None, msgspec.json.encode(empty), empty
        self._known: tuple[Stamp | None, bytes, D] = self._absent
        self._writing = asyncio.Lock()

    async def read(self) -> D:
        return (await self._current())[2]

    async def update(self, change: Callable[[D], T]) -> T:
        async with self._writing:
            for attempt in range(_TRIES):
                old, before, _ = await self._current()
                value = self._decode(before)
                result = change(value)
                data = self._encode(value, before)
                if old and data == before:
                    return result
                if await self._storage.put(self._name, data, old):
                    return result
                await asyncio.sleep(_COLLIDED.jittered(attempt + 1))
        raise _contended(self._name)

    def _encode(self, value: D, stored: bytes) -> bytes:
        return msgspec.json.encode(value)

    async def _current(self) -> tuple[Stamp | None, bytes, D]:
        stamp = await self._storage.stamp(self._name)
        if stamp != self._known[0]:
            found = await self._storage.get(self._name)
            if not found:
                self._known = self._absent
            elif found[0] != self._known[0]:
                self._known = *found, self._decode(found[1])
        return self._known


class _LedgerDocument(_Document[Ledger]):
    def __init__(self, storage: SecretStorage, name: str, place: str) -> None:
        super().__init__(storage, name, Ledger(), lambda data: decode_ledger(data, place))
        self._place = place
        self._uid: str | None = None

    def _encode(self, value: Ledger, stored: bytes) -> bytes:
        return encode_ledger(value, stored)

    async def _current(self) -> tuple[Stamp | None, bytes, Ledger]:
        seen = self._uid
        current = await super()._current()
        uid = current[0].uid if current[0] else None
        if seen and uid != seen:
            raise lost(self._place)
        self._uid = self._uid or uid
        return current


class ClusterStore:
    def __init__(self, api: Api, namespace: str, name: str, heir: str | None = None) -> None:
        """`heir` is a fleet name that uses this unnamed history. The first to roll out keeps it."""
        self._api = api
        self._heir = heir
        self._namespace = namespace
        self._name = name
        self.place = f"Secret {namespace}/{name}"
        self._storage = storage = SecretStorage(api, namespace, name)
        self._ledger = _LedgerDocument(storage, name, self.place)
        # Left as they are stored: one may be damaged, or have the fields of a newer kongtui.
        self._events = self._document("events", list[msgspec.Raw])
        # Digest -> when it was stored. With it, sweeping needs no right to list Secrets.
        self._bodies = self._document("bodies", dict[str, float])
        self._owner = self._document("owner", dict[str, str])

    def _document(self, suffix: str, shape: type[D]) -> _Document[D]:
        def decode(data: bytes) -> D:
            try:
                return msgspec.json.decode(data, type=shape)
            except msgspec.DecodeError as error:
                message = f"The history in {self.place}-{suffix} is damaged: {error}"
                raise StoreError(message, "Delete that Secret to go on without it.") from None

        return _Document(self._storage, f"{self._name}-{suffix}", shape(), decode)

    async def read(self) -> Ledger:
        with _as_store_error():
            return await self._ledger.read()

    async def update(self, change: Callable[[Ledger], T]) -> T:
        with _as_store_error():
            return await self._ledger.update(change)

    async def owner(self) -> str | None:
        with _as_store_error():
            return (await self._owner.read()).get("fleet")

    async def claim(self, fleet: str) -> bool:
        with _as_store_error():
            return await self._owner.update(lambda owner: owner.setdefault("fleet", fleet) == fleet)

    async def put_body(self, digest: str, data: bytes) -> None:
        name = self._body(digest)
        with _as_store_error():
            await self._bodies.update(lambda bodies: bodies.update({digest: time.time()}))
            # Written even if it is there, so that a sweep that is running does not delete it.
            for attempt in range(_TRIES):
                if await self._storage.put(name, data, await self._storage.stamp(name)):
                    return
                await asyncio.sleep(_COLLIDED.jittered(attempt + 1))
        raise _contended(name)

    async def get_body(self, digest: str) -> bytes:
        with _as_store_error():
            found = await self._storage.get(self._body(digest))
        if found is None:
            message = f"The config {digest[:12]} is missing from the history in {self.place}."
            raise StoreError(message, "Pick another revision, or push the source again.")
        return found[1]

    async def sweep(self) -> None:
        old = time.time() - BODY_GRACE
        with _as_store_error():
            bodies = await self._bodies.read()
            named = (await self._ledger.read()).digests()
            gone = {
                digest: stored
                for digest, stored in bodies.items()
                if digest not in named and stored < old and await self._drop(digest, old)
            }

            def forget(bodies: dict[str, float]) -> None:
                for digest, _ in bodies.items() & gone.items():
                    del bodies[digest]

            if gone:
                await self._bodies.update(forget)

    async def _drop(self, digest: str, old: float) -> bool:
        name = self._body(digest)
        stamp = await self._storage.stamp(name)
        return stamp is None or (stamp.written < old and await self._storage.delete(name, stamp))

    async def add_events(self, events: Sequence[Event]) -> None:
        def append(kept: list[msgspec.Raw]) -> None:
            added = (msgspec.Raw(msgspec.json.encode(event)) for event in events)
            kept[:] = [*kept, *added][-KEPT_EVENTS:]

        if events:
            with _as_store_error():
                await self._events.update(append)

    async def events(self, limit: int) -> list[Event]:
        with _as_store_error():
            return decode_events((await self._events.read())[::-1][:limit])

    @asynccontextmanager
    async def lock(self, holder: str, wait: float = LOCK_WAIT) -> AsyncIterator[Held]:
        claim = Claim(self._api, self._namespace, f"{self._name}-lock", holder)
        async with AsyncExitStack() as stack:
            with _as_store_error():
                await stack.enter_async_context(locked(claim, wait))
            if self._heir and not await self.claim(self._heir):
                raise history_moved()
            yield claim

    async def close(self) -> None:
        """The connection is the cluster's, and closes with it."""

    def _body(self, digest: str) -> str:
        return f"{self._name}-body-{_short(digest)}"


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _contended(name: str) -> StoreError:
    return StoreError(f"Secret {name} keeps changing, and could not be written.", "Try again.")


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except (Unreachable, BadInput) as error:
        raise StoreError(
            f"The shared history cannot be reached. {error.message}", error.hint
        ) from error
