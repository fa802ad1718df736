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
from engine.history.ledger import FORMAT
from engine.history.store import Damaged, too_new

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


class HistoryFile:
    """Keeps SQLite's rollback journal: unlike a write-ahead log, it can be read on a full disk."""

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._turn = threading.Lock()
        self._damage: StoreError | None = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Cursor]:
        """Lends one cursor, and closes it while it is still this thread's turn.

        A cursor that is dropped later resets a cached statement, which another thread may be using.
        """
        with self._turn:
            if self._damage:
                raise self._damage
            try:
                db = self._connection = self._connection or self._open()
                with db, closing(db.execute("BEGIN IMMEDIATE" if write else "BEGIN")) as cursor:
                    yield cursor
            except Damaged as error:
                raise self._set_aside() from error
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise self._set_aside() from error
                reason = getattr(error, "strerror", None) or error
                raise StoreError(
                    f"Cannot use the history in {self.path}: {reason}.",
                    "Free some disk space, check its permissions, or give another --state-dir.",
                ) from error

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        db = sqlite3.connect(self.path, timeout=15, isolation_level=None, check_same_thread=False)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise too_new(str(self.path))
            if version < 1:
                raise Damaged("It has no format version.")
        except BaseException:
            db.close()
            raise
        return db

    def _create(self) -> None:
        """Built aside and linked in, so that no process ever finds it half made."""
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile(dir=self.path.parent) as private:
            with closing(sqlite3.connect(private.name)) as db:
                db.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            os.fsync(private)
            with suppress(FileExistsError):
                os.link(private.name, self.path)

    def _set_aside(self) -> StoreError:
        aside = self.path.with_name(f"{FILE_NAME}.damaged-{time.strftime('%Y%m%dT%H%M%S')}")
        try:
            self.path.rename(aside)
            message = f"The history in {self.path} is damaged, and was moved to {aside.name}."
        except OSError:
            message = f"The history in {self.path} is damaged."
        self._damage = StoreError(
            message,
            "Start kongtui again to begin a new history from what the gateways run. "
            "Earlier revisions and pauses are not in it.",
        )
        return self._damage
