"""The versioned SQLite file that holds a run. `docs/formats.md` describes its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from filelock import Timeout

from aml.core.errors import RunInUseError, StoreError
from aml.store.blobs import UnreadableValueError
from aml.store.locking import create_writer_lock
from aml.store.migrations import FORMAT_VERSION, MIGRATIONS

_APPLICATION_ID = 0x616D6C21  # "aml!"
_FORMAT_1_TABLES = {
    "facts": "name value arrays",
    "events": "id kind site detail time arrays",
    "entries": "scan arrays",
    "steps": "event summary arrays",
    "jobs": "token backend state remote_id cost circuits time",
    "results": "circuit probability",
}
# SQLite keeps such a database in memory, and beyond 2 MB in an anonymous temporary file.
_TEMPORARY_PATH = ""
_LIST_COLUMNS_SQL = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
# SQLite result codes that concern the file. Any other code indicates a bug in the statement.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_ACCESS_ERROR_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL, arrays BLOB);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, site INTEGER, detail TEXT NOT NULL,
    time REAL NOT NULL, arrays BLOB
);
CREATE TABLE entries (scan INTEGER PRIMARY KEY REFERENCES events, arrays BLOB NOT NULL);
CREATE TABLE steps (
    event INTEGER PRIMARY KEY REFERENCES events, summary TEXT NOT NULL, arrays BLOB NOT NULL
);
CREATE TABLE jobs (
    token TEXT PRIMARY KEY, backend TEXT NOT NULL, state TEXT NOT NULL, remote_id TEXT,
    cost REAL NOT NULL, circuits TEXT NOT NULL, time REAL NOT NULL
);
CREATE TABLE results (circuit TEXT PRIMARY KEY, probability REAL NOT NULL);
CREATE TABLE angles (
    id INTEGER PRIMARY KEY, map TEXT NOT NULL, state INTEGER NOT NULL, arrays BLOB NOT NULL
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    """A connection to a store, which allows one writer and any number of readers.

    If `path` is None, the database is deleted on closing. A write is on disk when its call, or the
    enclosing `transaction` or `batch_writes`, returns.
    """

    def __init__(self, path: str | Path | None, *, read_only: bool = False) -> None:
        self.path = None if path is None else Path(path)
        self._lock = None if self.path is None or read_only else create_writer_lock(self.path)
        self._connection: sqlite3.Connection | None = None
        # The file, if a reader uses a copy.
        self._source_connection: sqlite3.Connection | None = None
        try:
            self._connect(read_only)
            self._state_at_open = self._read_file_state()
            self._migrate_schema(read_only)
            self.execute(f"PRAGMA query_only = {read_only}")
        except BaseException:
            self.close()
            raise

    def reopen_if_stale(self) -> bool:
        """Reopen a reader whose file was replaced or migrated, or whose copy is outdated."""
        if self.path is None or self._lock:
            return False
        state = self._read_file_state()
        if state[:2] == self._state_at_open[:2] and (
            not self._source_connection or state == self._state_at_open
        ):
            return False
        reopened = Database(self.path, read_only=True)  # on failure, `self` stays open
        self.close()
        vars(self).update(vars(reopened))
        return True

    def _read_file_state(self) -> tuple[int, int, int]:
        """Return the inode, the format version, and SQLite's counter of external commits."""
        connection = self._source_connection or self._get_connection()
        if self.path and not self.path.is_file():
            raise StoreError(f"There is no run at {self.path}.")
        with self.translate_errors():
            version, data_version = (
                connection.execute(f"PRAGMA {name}_version").fetchall()[0][0]
                for name in ("user", "data")
            )
            return self.path.stat().st_ino if self.path else 0, version, data_version

    def _connect(self, read_only: bool) -> None:
        with self.translate_errors():
            if self.path and self._lock:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._lock.acquire()
            elif self.path and not self.path.is_file():
                raise StoreError(f"There is no run at {self.path}.")
            # A plain path, since SQLite refuses the URI of a network share. A reader opens it for
            # writing too, because it may have to roll back the journal that a killed writer left.
            self._connection = _open_connection(
                self.path.absolute() if self.path else _TEMPORARY_PATH
            )
            if not read_only and not self.execute("SELECT 1 FROM sqlite_master"):
                self._connection.executescript(_SCHEMA)
            if self._lock:  # writing pages before the commit would lock readers out until then
                self.execute("PRAGMA cache_spill = OFF")
        if self.execute("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise StoreError(f"{self.path} is not the store of an aml run.")

    def _migrate_schema(self, read_only: bool) -> None:
        """A writer migrates the file atomically. A reader migrates a temporary copy."""
        if (version := self._read_format_version()) > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format {version}, from a newer aml; this one reads up to "
                f"{FORMAT_VERSION}. Upgrade aml. The file was not changed."
            )
        if version < min(MIGRATIONS):
            raise self._make_corruption_error(f"its format version is {version}")
        # From here on, a statement that names an unknown table or column is a programming error.
        if missing := _get_expected_columns(version) - set(self.execute(_LIST_COLUMNS_SQL)):
            raise self._make_corruption_error(f"it has no column {'.'.join(min(missing))}")
        if version == FORMAT_VERSION:
            return
        if read_only:
            with self.translate_errors():
                self._source_connection = self._get_connection()
                self._connection = _open_connection(_TEMPORARY_PATH)
                self._source_connection.backup(self._connection)
        with self.transaction(), self.translate_errors():
            for source_version in range(self._read_format_version(), FORMAT_VERSION):
                MIGRATIONS[source_version](self.execute)
            self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def copy_to(self, target: Database) -> None:
        with self.translate_errors():
            self._get_connection().backup(target._get_connection())

    def _read_format_version(self) -> int:
        return int(self.execute("PRAGMA user_version")[0][0])

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is None:
            raise StoreError("The run is closed.")
        return self._connection

    def execute(self, statement: str, *values: object) -> list[Any]:
        with self.translate_errors():
            try:
                return self._get_connection().execute(statement, values).fetchall()
            except UnicodeDecodeError as error:  # SQLite's message quotes the corrupt bytes
                raise UnreadableValueError(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Apply all of the writes or none. A reader sees one consistent state."""
        is_outermost = not self._get_connection().in_transaction
        self.execute("SAVEPOINT whole")
        try:
            yield
            self.execute("RELEASE whole")
        except BaseException:
            if is_outermost:
                self._get_connection().rollback()
            elif (
                self._get_connection().in_transaction
            ):  # an I/O error may have ended the transaction
                self.execute("ROLLBACK TO whole")
                self.execute("RELEASE whole")
            raise

    @contextmanager
    def batch_writes(self) -> Iterator[None]:
        """Commit the enclosed writes once, at the end, even if the block raises an error."""
        if self._get_connection().in_transaction:
            yield
            return
        self.execute("BEGIN")
        try:
            yield
        finally:
            try:
                if self._get_connection().in_transaction:
                    self.execute("COMMIT")
            finally:
                self._get_connection().rollback()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert I/O errors and corruption to `StoreError`. Programming errors propagate."""
        try:
            yield
        except Timeout:
            raise RunInUseError(f"Another process is writing to {self.path}.") from None
        except OSError as error:
            raise self._make_access_error(error) from error
        except UnreadableValueError as error:
            raise self._make_corruption_error(error) from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the primary result code
            is_decode_error = isinstance(error, sqlite3.OperationalError) and not code
            if code in _CORRUPTION_CODES or is_decode_error:
                raise self._make_corruption_error(error) from error
            if code in _ACCESS_ERROR_CODES:
                raise self._make_access_error(error) from error
            raise

    def _make_access_error(self, cause: object) -> StoreError:
        return StoreError(
            f"Cannot use {self.path}: {cause}. Check that the disk has free space and that the "
            "directory is reachable and writable. Data that was already stored is intact."
        )

    def _make_corruption_error(self, cause: object) -> StoreError:
        return StoreError(
            f"{self.path} is damaged ({cause}). It was not modified: restore a backup, or salvage "
            "it with sqlite3's .recover command."
        )

    def close(self) -> None:
        for connection in filter(None, (self._connection, self._source_connection)):
            connection.close()
        self._connection = self._source_connection = None
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_connection(path: str | Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)


@cache
def _get_expected_columns(version: int) -> set[tuple[str, str]]:
    if version == 1:
        tables = _FORMAT_1_TABLES.items()
        return {(table, column) for table, columns in tables for column in columns.split()}
    with closing(_open_connection(":memory:")) as connection:
        return set(connection.executescript(_SCHEMA).execute(_LIST_COLUMNS_SQL))
