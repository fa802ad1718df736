"""The history file: one SQLite database for all the fleets of a state directory."""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from engine.errors import StoreError
from engine.history.codec import Damaged, too_new
from engine.history.ledger import FORMAT

FILE_NAME = "history.db"

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
CREATE TABLE ledgers (fleet TEXT PRIMARY KEY, version INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE bodies (
    fleet TEXT, digest TEXT, stored REAL NOT NULL, data BLOB NOT NULL, PRIMARY KEY (fleet, digest)
);
CREATE TABLE events (id INTEGER PRIMARY KEY, fleet TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX events_of_fleet ON events (fleet, id);
CREATE TABLE addresses (address TEXT PRIMARY KEY, fleet TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""
_TABLES = ("ledgers", "bodies", "events", "addresses")
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def damaged_name(name: str) -> str:
    return f"{name}.damaged-{time.strftime('%Y%m%dT%H%M%S')}"


class HistoryFile:
    """Keeps SQLite's rollback journal: unlike a write-ahead log, it can be read on a full disk."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._turn = threading.Lock()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Cursor]:
        """Lends one cursor, and closes it while it is still this thread's turn.

        A cursor that is dropped later resets a cached statement, which another thread may be using.
        """
        with self._turn:
            try:
                db = self._current()
                with db, closing(db.execute("BEGIN IMMEDIATE" if write else "BEGIN")) as cursor:
                    yield cursor
            except (sqlite3.Error, OSError) as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPT:
                    raise self._repair() from error
                reason = getattr(error, "strerror", None) or error
                raise StoreError(
                    f"Cannot use the history in {self.path}: {reason}.",
                    "Free some disk space, check its permissions, or give another --state-dir.",
                ) from error

    def close(self) -> None:
        with self._turn:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _inode_now(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _current(self) -> sqlite3.Connection:
        """Another process may have replaced the file. The old one would hide its pauses."""
        if self._connection and self._inode_now() == self._inode:
            return self._connection
        self._disconnect()
        if not self.path.exists():
            with self._new_file() as new, suppress(FileExistsError):
                os.link(new, self.path)
        self._inode = self._inode_now()
        db = sqlite3.connect(self.path, timeout=15, isolation_level=None, check_same_thread=False)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise too_new(str(self.path))
            if version < 1:
                raise self._repair()
        except BaseException:
            db.close()
            raise
        self._connection = db
        return db

    @contextmanager
    def _new_file(self, rows_from: Path | None = None) -> Iterator[str]:
        """Built under another name, so that no process ever finds it half made."""
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
            new = Path(folder, FILE_NAME)
            new.touch(0o600)
            with closing(sqlite3.connect(new)) as db:
                db.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
                if rows_from:
                    _copy_readable(rows_from, db)
            with new.open("rb") as file:
                os.fsync(file)
            yield str(new)

    def _repair(self) -> Damaged:
        """Replace the file by one with every row that can still be read."""
        self._disconnect()
        problem = f"The history in {self.path} is damaged"
        hint = "What could be read is kept. Run the command again, and check the fleet's pauses."
        aside = self.path.with_name(damaged_name(FILE_NAME))
        try:
            with self._new_file(self.path) as new:
                if self._inode_now() != self._inode:
                    return Damaged(f"{problem}, and another kongtui has repaired it.", hint)
                os.link(self.path, aside)
                os.replace(new, self.path)
        except (sqlite3.Error, OSError) as error:
            hint = "Free some disk space, or move that file away to start a new history."
            return Damaged(f"{problem}, and could not be repaired: {error}.", hint)
        return Damaged(f"{problem}, and was moved to {aside.name}.", hint)


def _copy_readable(damaged: Path, new: sqlite3.Connection) -> None:
    with new, closing(sqlite3.connect(damaged)) as old:
        for table in _TABLES:
            # From both ends, to get the rows on each side of a bad page.
            for order in ("ASC", "DESC"):
                for row in _readable(old, table, order):
                    marks = ", ".join("?" * len(row))
                    new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", row)


def _readable(db: sqlite3.Connection, table: str, order: str) -> Iterator[tuple[object, ...]]:
    """A query for each row, so that a bad row costs only itself."""
    with suppress(sqlite3.DatabaseError):
        for (rowid,) in db.execute(f"SELECT rowid FROM {table} ORDER BY rowid {order}"):
            with suppress(sqlite3.DatabaseError):
                yield from db.execute(f"SELECT * FROM {table} WHERE rowid = ?", (rowid,)).fetchall()
