"""One SQLite connection that waits for locks and raises only `StorageError`.

It uses a rollback journal. A write-ahead log is faster, but corrupts a file that two hosts share, and keeps
committed results in a second file that a copy would miss.
"""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bestarm.errors import StorageError

# Another process holds the lock while it plans a batch, which can take minutes.
PATIENCE = 3600.0
_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another process. Close any program that has it open, and try again",
    sqlite3.SQLITE_FULL: "could not be written, as the disk is full. Free some space and try again",
    sqlite3.SQLITE_IOERR: "could not be read or written. Check the disk's free space and your quota",
    sqlite3.SQLITE_READONLY: "is read-only, or was moved while open. It and its folder must be writable",
    sqlite3.SQLITE_CANTOPEN: "could not be opened. Check that its folder exists and that you may write there",
    sqlite3.SQLITE_NOTADB: "is not a study's file",
    sqlite3.SQLITE_NOMEM: "could not be used, as memory has run out",
    sqlite3.SQLITE_TOOBIG: "cannot hold so large a value",
}
DAMAGED = "is damaged. Restore it from a copy"
# Closing a connection that came through a fork would drop the locks of the child's own connections.
_inherited: list[sqlite3.Connection] = []


def _close(connection: sqlite3.Connection, owner: int) -> None:
    if os.getpid() == owner:
        # This removes the idle journal, unless another process is using it.
        with suppress(sqlite3.Error):
            connection.rollback()
            connection.execute("PRAGMA journal_mode = DELETE")
        connection.close()
    else:
        _inherited.append(connection)


class Database:
    """It connects to an existing file on first use, and again after `close` or a fork. It is thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._owner = 0
        self._lock = threading.RLock()

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None or self._owner != os.getpid():
            self.close()
            address = f"file:{quote(os.fsencode(self.path))}?mode=rw"
            connection = sqlite3.connect(
                address, uri=True, timeout=0, isolation_level=None, check_same_thread=False
            )
            self._finalizer = weakref.finalize(self, _close, connection, os.getpid())
            try:
                connection.execute("PRAGMA synchronous = FULL")
                connection.execute("PRAGMA journal_size_limit = 1000000")
                connection.execute("PRAGMA fullfsync = ON")
                connection.execute("PRAGMA trusted_schema = OFF")
            except BaseException:
                self._finalizer()
                raise
            self._connection, self._owner = connection, os.getpid()
        return self._connection

    def run(self, statement: str, values: Sequence[Any] = (), *, wait: bool = True) -> list[Any]:
        # SQLite's own waiting is deaf to Ctrl-C, and sleeps so long that a busy process starves the others.
        began = time.monotonic()
        while True:
            try:
                with self._lock:
                    return self._connected().execute(statement, values).fetchall()
            except sqlite3.Error as error:
                code, waited = getattr(error, "sqlite_errorcode", 0) & 0xFF, time.monotonic() - began
                if code != sqlite3.SQLITE_BUSY or not wait or waited > PATIENCE:
                    raise StorageError(f"{self.path} {_CAUSES.get(code, DAMAGED)} ({error}).") from error
            time.sleep(min(0.001 + waited / 50, 0.05))

    def _drop_cached_pages(self) -> None:
        # SQLite trusts them while the file's count of changes stays, as it may if a copy is written over it.
        self.run("PRAGMA shrink_memory")

    def begin_reading(self) -> None:
        self._drop_cached_pages()
        self.run("BEGIN")

    def begin_writing(self, *, wait: bool = True) -> None:
        # Reusing the journal is quicker than making one for each commit, and its end is synced to the disk.
        self.run("PRAGMA journal_mode = PERSIST", wait=wait)
        self._drop_cached_pages()
        self.run("BEGIN IMMEDIATE", wait=wait)

    def roll_back(self) -> None:
        if self._connection is not None and self._owner == os.getpid() and self._connection.in_transaction:
            self.run("ROLLBACK")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection = None
                self._finalizer()
