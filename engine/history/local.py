"""One fleet's history in the state directory."""

import asyncio
import hashlib
import sqlite3
import time
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from engine.errors import StoreError
from engine.history.ledger import KEPT_EVENTS, Event, Ledger
from engine.history.sqlite import HistoryFile
from engine.history.store import BODY_GRACE, LOCK_WAIT, Damaged, Held, decode_ledger, locked_by

T = TypeVar("T")


class LocalStore:
    def __init__(self, state_dir: Path, fleet_id: str) -> None:
        self._file = HistoryFile(state_dir)
        self._fleet = fleet_id
        self._lock_path = state_dir / f"{hashlib.sha256(fleet_id.encode()).hexdigest()[:16]}.lock"
        self._cached = (0, Ledger())

    @property
    def place(self) -> str:
        return str(self._file.path)

    async def _run(self, work: Callable[[sqlite3.Cursor], T], *, write: bool = False) -> T:
        def in_transaction() -> T:
            with self._file.transaction(write=write) as db:
                return work(db)

        return await asyncio.to_thread(in_transaction)

    async def read(self) -> Ledger:
        def read(db: sqlite3.Cursor) -> Ledger:
            query = "SELECT version, data FROM ledgers WHERE fleet = ? AND version != ?"
            if row := db.execute(query, (self._fleet, self._cached[0])).fetchone():
                self._cached = (row[0], decode_ledger(row[1], self.place))
            return self._cached[1]

        return await self._run(read)

    async def update(self, change: Callable[[Ledger], T]) -> T:
        def update(db: sqlite3.Cursor) -> T:
            query = "SELECT version, data FROM ledgers WHERE fleet = ?"
            version, before = db.execute(query, (self._fleet,)).fetchone() or (0, None)
            ledger = Ledger() if before is None else decode_ledger(before, self.place)
            result = change(ledger)
            if (after := msgspec.json.encode(ledger)) != before:
                row = (self._fleet, version + 1, after)
                db.execute("INSERT OR REPLACE INTO ledgers VALUES (?, ?, ?)", row)
            return result

        return await self._run(update, write=True)

    async def put_body(self, digest: str, data: bytes) -> None:
        row = (self._fleet, digest, time.time(), await asyncio.to_thread(zlib.compress, data, 1))
        query = "INSERT OR REPLACE INTO bodies VALUES (?, ?, ?, ?)"
        await self._run(lambda db: db.execute(query, row), write=True)

    async def get_body(self, digest: str) -> bytes:
        query = "SELECT data FROM bodies WHERE fleet = ? AND digest = ?"
        row = await self._run(lambda db: db.execute(query, (self._fleet, digest)).fetchone())
        try:
            return await asyncio.to_thread(zlib.decompress, row[0] if row else b"")
        except zlib.error:
            raise StoreError(
                f"A config in {self.place} is {'damaged' if row else 'missing'}.",
                "Push it again from its source, or pick another revision.",
            ) from None

    async def sweep(self) -> None:
        def sweep(db: sqlite3.Cursor) -> None:
            row = db.execute("SELECT data FROM ledgers WHERE fleet = ?", (self._fleet,)).fetchone()
            named = decode_ledger(row[0], self.place).digests() if row else set()
            old = db.execute(
                "SELECT fleet, digest FROM bodies WHERE fleet = ? AND stored < ?",
                (self._fleet, time.time() - BODY_GRACE),
            )
            unnamed = [key for key in old if key[1] not in named]
            db.executemany("DELETE FROM bodies WHERE fleet = ? AND digest = ?", unnamed)
            db.execute(
                "DELETE FROM events WHERE id IN"
                " (SELECT id FROM events WHERE fleet = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (self._fleet, KEPT_EVENTS),
            )

        await self._run(sweep, write=True)

    async def add_events(self, events: Sequence[Event]) -> None:
        rows = [(self._fleet, msgspec.json.encode(event)) for event in events]
        query = "INSERT INTO events (fleet, data) VALUES (?, ?)"
        await self._run(lambda db: db.executemany(query, rows), write=True)

    async def events(self, limit: int) -> list[Event]:
        def read(db: sqlite3.Cursor) -> list[Event]:
            query = "SELECT data FROM events WHERE fleet = ? ORDER BY id DESC LIMIT ?"
            rows = db.execute(query, (self._fleet, limit))
            try:
                return [msgspec.json.decode(data, type=Event) for (data,) in rows]
            except msgspec.DecodeError as error:
                raise Damaged(str(error)) from error

        return await self._run(read)

    @asynccontextmanager
    async def lock(self, holder: str, wait: float = LOCK_WAIT) -> AsyncIterator[Held]:
        await self.read()  # Makes the directory.
        lock = FileLock(self._lock_path, mode=0o600, thread_local=False)
        note = self._lock_path.with_suffix(".holder")
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        while not _take(lock):
            if loop.time() >= deadline:
                raise locked_by(_holder_in(note))
            await asyncio.sleep(0.05)
        try:
            with suppress(OSError):  # A full disk must not stop a refill.
                note.write_text(holder, "utf-8")
            yield _FileHold()
        finally:
            lock.release()

    async def close(self) -> None:
        await asyncio.to_thread(self._file.close)


class _FileHold:
    def check(self) -> None:
        """The system holds a file lock for as long as the process lives."""


def _take(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError as error:
        hint = "Check the state directory's permissions, or give another --state-dir."
        raise StoreError(f"Cannot take the lock {lock.lock_file}: {error}.", hint) from error
    return True


def _holder_in(note: Path) -> str:
    holder = ""
    with suppress(OSError):
        holder = note.read_text("utf-8")
    return holder or "Another kongtui"
