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
from engine.history.codec import Damaged, decode_events, decode_ledger, encode_ledger
from engine.history.ledger import KEPT_EVENTS, Event, Ledger
from engine.history.sqlite import HistoryFile, damaged_name
from engine.history.store import BODY_GRACE, LOCK_WAIT, Held, NoLockFile, locked_by, lost

T = TypeVar("T")


class _BadRow(Exception):
    """The fleet's ledger cannot be decoded."""


class LocalStore:
    def __init__(self, state_dir: Path, fleet_id: str) -> None:
        self._file = HistoryFile(state_dir)
        self._fleet = fleet_id
        self._lock_path = state_dir / f"{hashlib.sha256(fleet_id.encode()).hexdigest()[:16]}.lock"
        self._cached = (0, Ledger())
        self._lost = False

    @property
    def place(self) -> str:
        return str(self._file.path)

    async def _run(self, work: Callable[[sqlite3.Cursor], T], *, write: bool = False) -> T:
        def in_transaction() -> T:
            with self._file.transaction(write=write) as db:
                return work(db)

        return await asyncio.to_thread(in_transaction)

    async def _with_ledger(self, work: Callable[[sqlite3.Cursor], T], *, write: bool = False) -> T:
        try:
            return await self._run(work, write=write)
        except _BadRow:
            raise await self._run(self._set_aside, write=True) from None

    def _version(self, db: sqlite3.Cursor) -> int:
        row = db.execute("SELECT version FROM ledgers WHERE fleet = ?", (self._fleet,)).fetchone()
        version = row[0] if row else 0
        if not isinstance(version, int):
            raise _BadRow
        self._lost |= version < self._cached[0]
        if self._lost:
            raise lost(self.place)
        return version

    def _load(self, db: sqlite3.Cursor) -> tuple[bytes | None, Ledger]:
        query = "SELECT CAST(data AS BLOB) FROM ledgers WHERE fleet = ?"
        row = db.execute(query, (self._fleet,)).fetchone()
        try:
            return (row[0], decode_ledger(row[0], self.place)) if row else (None, Ledger())
        except Damaged:
            raise _BadRow from None

    def _set_aside(self, db: sqlite3.Cursor) -> StoreError:
        """Only this fleet's ledger and configs. Its events and the other fleets stay."""
        aside = damaged_name(self._fleet)
        try:
            self._version(db)
            self._load(db)
        except _BadRow:  # Still, so no other process has dealt with it.
            for table in ("ledgers", "bodies"):
                query = f"UPDATE OR REPLACE {table} SET fleet = ? WHERE fleet = ?"
                db.execute(query, (aside, self._fleet))
        self._lost = True
        return StoreError(
            f"This fleet's history in {self.place} is damaged, and was renamed to {aside}.",
            "Start kongtui again to begin a new history from what the gateways run. "
            "This fleet's earlier revisions and pauses are not in it.",
        )

    async def read(self) -> Ledger:
        def read(db: sqlite3.Cursor) -> Ledger:
            if (version := self._version(db)) != self._cached[0]:
                self._cached = (version, self._load(db)[1])
            return self._cached[1]

        return await self._with_ledger(read)

    async def update(self, change: Callable[[Ledger], T]) -> T:
        def update(db: sqlite3.Cursor) -> T:
            version = self._version(db)
            before, ledger = self._load(db)
            result = change(ledger)
            if (after := encode_ledger(ledger, before)) != before:
                row = (self._fleet, version + 1, after)
                db.execute("INSERT OR REPLACE INTO ledgers VALUES (?, ?, ?)", row)
            return result

        return await self._with_ledger(update, write=True)

    async def put_body(self, digest: str, data: bytes) -> None:
        row = (self._fleet, digest, time.time(), await asyncio.to_thread(zlib.compress, data, 1))
        query = "INSERT OR REPLACE INTO bodies VALUES (?, ?, ?, ?)"
        await self._run(lambda db: db.execute(query, row), write=True)

    async def get_body(self, digest: str) -> bytes:
        query = "SELECT CAST(data AS BLOB) FROM bodies WHERE fleet = ? AND digest = ?"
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
            named = self._load(db)[1].digests()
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

        await self._with_ledger(sweep, write=True)

    async def add_events(self, events: Sequence[Event]) -> None:
        rows = [(self._fleet, msgspec.json.encode(event)) for event in events]
        query = "INSERT INTO events (fleet, data) VALUES (?, ?)"
        await self._run(lambda db: db.executemany(query, rows), write=True)

    async def events(self, limit: int) -> list[Event]:
        def read(db: sqlite3.Cursor) -> list[Event]:
            query = "SELECT CAST(data AS BLOB) FROM events WHERE fleet = ? ORDER BY id DESC LIMIT ?"
            return decode_events(data for (data,) in db.execute(query, (self._fleet, limit)))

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
        raise NoLockFile(f"Cannot take the lock {lock.lock_file}: {error}.", hint) from error
    return True


def _holder_in(note: Path) -> str:
    holder = ""
    with suppress(OSError):
        holder = note.read_text("utf-8")
    return holder or "Another kongtui"
