"""The tables of a study's file: named entries, tickets in blocks, and the candidates' own columns."""

import json
import os
import secrets
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bestarm.errors import InputError, StorageError
from bestarm.runtime.arrays import Ints, ranks_in_runs
from bestarm.storage.database import DAMAGED, Database
from bestarm.storage.undo import Mark, UndoLog

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BArm")
_TICKET = np.dtype(
    [
        ("arm", "<i4"),
        ("status", "u1"),
        ("origin", "u1"),
        ("batch", "<i4"),
        ("value", "<f8"),
        ("count", "<i4"),
        ("span", "<i4"),
    ]
)
# A block fills one page, so a tell rewrites one page and a million tickets are read in 7,000 rows.
_TICKETS_PER_BLOCK = 150
_CANDIDATES_PER_BLOCK = 256
_KEYS = {"entries": "name", "tickets": "block"}
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE entries (name TEXT PRIMARY KEY, revision INTEGER, crc INTEGER, data BLOB)",
    "CREATE TABLE tickets (block INTEGER PRIMARY KEY, revision INTEGER, crc INTEGER, data BLOB)",
    "CREATE TABLE arrays (graph INTEGER, name TEXT, crc INTEGER, data BLOB, PRIMARY KEY (graph, name))",
    "CREATE TABLE candidates (block INTEGER PRIMARY KEY, data BLOB)",
    "CREATE INDEX tickets_by_revision ON tickets (revision)",
)
# Files of the first release lack this table until they are written to.
_SEALS = "CREATE TABLE IF NOT EXISTS seals (revision INTEGER PRIMARY KEY, seal INTEGER)"


class Commit(NamedTuple):
    """A point in a file's history.

    revision: how many commits there have been. stamp: the last of them that changed more than notes.
    seal: a random number, which tells this commit from that of another file with the same revision.
    """

    revision: int = 0
    stamp: int = 0
    seal: int | None = None


def _checked_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or "\0" in str(path):
        raise InputError(f'A study is stored at a file\'s path, such as "study.db", not at {path!r}.')
    return Path(path).expanduser().resolve()


class StudyFile:
    """Every commit has the next revision, and stamps the rows it writes, so others read only what is new."""

    def __init__(self, path: Path) -> None:
        self.path, self.database = path, Database(path)

    @classmethod
    @contextmanager
    def creating(cls, path: Any) -> Iterator["StudyFile"]:
        """The file exists, whole, only once the block has ended."""
        file = cls(_checked_path(path))
        database, where = file.database, file.path
        taken = InputError(f"{where} already exists. Choose another path, or resume it with Study.load.")
        # A journal may be that of a creation that was killed, and which SQLite is about to undo.
        if (
            where.exists()
            and not Path(f"{where}-journal").exists()
            and (where.is_dir() or where.stat().st_size)
        ):
            raise taken
        try:
            if not where.exists():
                where.touch()
        except OSError as error:
            raise StorageError(f"{where} could not be created: {error.strerror}.") from error
        try:
            database.begin_writing()
            if database.run("SELECT 1 FROM sqlite_master"):
                raise taken
            for statement in _SCHEMA:
                database.run(statement)
            yield file
            database.run("COMMIT")
            database.close()
        except BaseException:
            database.close()
            if where.exists() and not where.stat().st_size:
                where.unlink()
            raise

    @classmethod
    def open(cls, path: Any) -> "StudyFile":
        file = cls(_checked_path(path))
        if not file.path.is_file():
            raise StorageError(f"There is no study at {file.path}.")
        if file.database.run("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise StorageError(f"{file.path} is not a study's file.")
        if (version := file.database.run("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise StorageError(
                f"{file.path} has format version {version}, and this bestarm reads up to {FORMAT_VERSION}. "
                "Upgrade bestarm."
            )
        return file

    def damaged(self, what: str) -> StorageError:
        return StorageError(f"{self.path} {DAMAGED} ({what}).")

    def _write(self, table: str, key: str | int, revision: int, data: bytes) -> None:
        # Unlike REPLACE, this leaves the row where it is, and so writes fewer pages.
        self.database.run(
            f"INSERT INTO {table} VALUES (?, ?, ?, ?) ON CONFLICT ({_KEYS[table]}) "
            "DO UPDATE SET revision = excluded.revision, crc = excluded.crc, data = excluded.data",
            (key, revision, zlib.crc32(data), data),
        )

    def _read(self, table: str, after: int) -> dict[Any, bytes]:
        rows = self.database.run(f"SELECT * FROM {table} WHERE revision > ?", (after,))
        return {key: self.checked(data, crc, table) for key, _, crc, data in rows}

    def checked(self, data: Any, crc: int, table: str) -> bytes:
        if not isinstance(data, bytes) or zlib.crc32(data) != crc:
            raise self.damaged(f"a row of its {table} fails its checksum")
        return data

    def replaced(self) -> StorageError:
        return StorageError(
            f"{self.path} was replaced while it was open: by another study, an older copy, or a copy that "
            "has gone its own way. Load it again."
        )

    def _seal(self, revision: int) -> int | None:
        if not self.database.run("SELECT 1 FROM sqlite_master WHERE name = 'seals'"):
            return None
        rows = self.database.run("SELECT seal FROM seals WHERE revision = ?", (revision,))
        return int(rows[0][0]) if rows else None

    def last_commit(self, known: Commit) -> Commit:
        """It must follow from the `known` one, or else rows of two histories would be mixed."""
        [[revision, stamp]] = self.database.run(
            "SELECT max(revision), (SELECT revision FROM entries WHERE name = 'head') FROM entries"
        )
        if stamp is None:
            raise self.damaged("it lacks the entry head")
        if revision < known.revision or (known.revision and self._seal(known.revision) != known.seal):
            raise self.replaced()
        return known if revision == known.revision else Commit(revision, stamp, self._seal(revision))

    def write_commit(self, last: Commit, entries: Mapping[str, bytes]) -> Commit:
        revision, seal = last.revision + 1, secrets.randbits(47)
        self.write_entries(entries, revision)
        self.database.run(_SEALS)
        self.database.run("INSERT INTO seals VALUES (?, ?)", (revision, seal))
        return Commit(revision, revision if "head" in entries else last.stamp, seal)

    def entry(self, name: str) -> bytes:
        for data, crc in self.database.run("SELECT data, crc FROM entries WHERE name = ?", (name,)):
            return self.checked(data, crc, "entries")
        raise self.damaged(f"it lacks the entry {name}")

    def write_entries(self, entries: Mapping[str, bytes], revision: int) -> None:
        for name, data in entries.items():
            self._write("entries", name, revision, data)

    def read_entries(self, after: int) -> dict[str, bytes]:
        return self._read("entries", after)

    def write_tickets(self, log: UndoLog, since: Mark | None, revision: int) -> None:
        for block in log.changed_blocks(since, _TICKETS_PER_BLOCK):
            start = block * _TICKETS_PER_BLOCK
            rows = np.empty(min(_TICKETS_PER_BLOCK, len(log) - start), _TICKET)
            for name in _TICKET.names or ():
                rows[name] = getattr(log, name)[start : start + len(rows)]
            self._write("tickets", block, revision, rows.tobytes())

    def read_tickets(self, log: UndoLog, after: int, size: int) -> None:
        """Bring `log` from the revision `after` to the newest, at which it has `size` tickets."""
        found = self._read("tickets", after)
        blocks = sorted(found)
        sizes = np.array([len(found[block]) // _TICKET.itemsize for block in blocks], np.int64)
        tickets = np.repeat(np.array(blocks, np.int64) * _TICKETS_PER_BLOCK, sizes) + ranks_in_runs(sizes)
        log.merge(tickets, np.frombuffer(b"".join(found[block] for block in blocks), _TICKET))
        if len(log) != size:
            raise self.damaged(f"it holds {len(log):,} of its {size:,} tickets")

    def write_candidates(self, columns: Mapping[str, Any], n_arms: int) -> None:
        for name, cells in columns.items():
            if not isinstance(name, str) or len(cells) != n_arms:
                raise InputError(f"candidates must have named columns of {n_arms:,} cells, unlike {name!r}.")
        self._write_candidate_block(-1, list(columns))
        for block, start in enumerate(range(0, n_arms if len(columns) else 0, _CANDIDATES_PER_BLOCK)):
            parts = (cells[start : start + _CANDIDATES_PER_BLOCK] for cells in columns.values())
            lists = (part.to_pylist() if hasattr(part, "to_pylist") else part for part in parts)
            self._write_candidate_block(
                block, [["" if c is None else str(c) for c in part] for part in lists]
            )

    def _write_candidate_block(self, block: int, cells: Sequence[Any]) -> None:
        data = zlib.compress(json.dumps(cells).encode(), 1)
        self.database.run("INSERT INTO candidates VALUES (?, ?)", (block, data))

    def _candidate_block(self, block: int) -> Any:
        try:
            [[data]] = self.database.run("SELECT data FROM candidates WHERE block = ?", (block,))
            return json.loads(zlib.decompress(data))
        except (ValueError, zlib.error) as error:
            raise self.damaged("its candidates cannot be read") from error

    @property
    def columns(self) -> list[str]:
        """The names of the candidates' own columns."""
        return list(self._candidate_block(-1))

    def candidates(self, positions: Ints | Sequence[int]) -> dict[str, list[str]]:
        """The candidates' own cells, as text, for the arms at `positions`."""
        names, wanted = self.columns, np.asarray(positions, np.int64)
        blocks, rows = np.divmod(wanted, _CANDIDATES_PER_BLOCK)
        order, table = np.argsort(blocks), np.empty((len(names), len(wanted)), object)
        for places in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1) if table.size else ():
            table[:, places] = np.array(self._candidate_block(int(blocks[places[0]])), object)[
                :, rows[places]
            ]
        return dict(zip(names, table.tolist(), strict=True))
