"""Opening a SQLite file. Nothing in it changes until it is known to be foldlog's, or empty."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from foldlog.engine.store.rows import FORMAT_VERSION, check_format
from foldlog.engine.store.tables import CREATE_SIDE_TABLES
from foldlog.projections.errors import StoreError

APPLICATION_ID = int.from_bytes(b"fold")
LOCK_TIMEOUT_SECONDS = 60.0

# The global order is a declared column, or VACUUM could renumber it.
_CREATE_EVENTS = """CREATE TABLE stored_events (
    rowid INTEGER PRIMARY KEY,
    originator_id TEXT NOT NULL,
    originator_version INTEGER NOT NULL,
    topic TEXT NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (originator_id, originator_version)
)"""
_NAMES = {"events": "stored_events", "snapshots": "snapshots", "id": "rowid", "bytes": "BLOB"}
_WRITER_SETTINGS = (
    "PRAGMA synchronous = FULL",
    "PRAGMA secure_delete = ON",  # or replaced snapshots would linger in free pages
    "PRAGMA temp_store = MEMORY",
    "PRAGMA journal_size_limit = 16777216",  # gives back the space that one huge commit took
)
_OWNER_ONLY = 0o600
_SMALLEST_DATABASE_BYTES = 512
_RETRY_SECONDS = 0.005

# Closing a file drops all of this process's locks on it, so no thread may connect while another creates.
_creating = threading.Lock()


def connect_writer(path: Path, *, create: bool) -> sqlite3.Connection:
    _find(path, create=create)
    if _has_wal(path):  # closing a writable connection would fold another program's into their file
        with closing(_connect(path, "mode=ro")) as probe:
            _is_empty(probe, path, allowed=create)
    with _closed_on_error(_connect(path, "mode=rw")) as connection:
        if is_empty := _is_empty(connection, path, allowed=create):
            with suppress(PermissionError):  # not every file system has modes
                path.chmod(_OWNER_ONLY)
        for setting in _WRITER_SETTINGS:
            connection.execute(setting)
        if is_empty:
            _initialise(connection, path)
        _switch_to_wal(connection, path)
    return connection


def connect_reader(path: Path) -> sqlite3.Connection:
    _find(path, create=False)
    # Sharing a file takes two more beside it. Where they cannot be made, as in a backup, there is no writer.
    is_frozen = not _has_wal(path) and not os.access(path.resolve().parent, os.W_OK)
    with _closed_on_error(_connect(path, "immutable=1&mode=ro" if is_frozen else "mode=ro")) as connection:
        _is_empty(connection, path, allowed=False)
    connection.text_factory = lambda text: text.decode(errors="replace")  # the checksum reports the damage
    return connection


def create_private(path: Path) -> None:
    """An empty file for its owner alone, unless one is there. SQLite gives its journals the same mode."""
    with _creating, suppress(FileExistsError):
        if not path.exists():
            path.resolve().touch(_OWNER_ONLY, exist_ok=False)


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def scrub(path: Path) -> None:
    """Rewrites the file and empties its write-ahead log.

    Zeroing deleted rows is not enough: a row that SQLite once moved leaves a copy in the page that it left.
    """
    try:  # on a connection of its own, since the writer's would build the new file in memory
        with closing(_connect(path, "mode=rw")) as connection:
            connection.execute("VACUUM")
            _empty_wal(connection, path)
    except sqlite3.Error as error:
        raise explain(error, path, "clear deleted text from") from error


@cache
def in_dialect(query: str) -> str:
    return query.format_map(_NAMES)


def error_code(error: BaseException) -> int:
    """SQLite's primary result code, or 0 for an error that has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def explain(error: sqlite3.Error | OSError, path: Path, verb: str) -> StoreError:
    match error_code(error):
        case sqlite3.SQLITE_NOTADB:
            return _not_a_database(path)
        case sqlite3.SQLITE_BUSY:
            why = f"another connection kept it locked for {LOCK_TIMEOUT_SECONDS:g} s. End it, then try again"
        case sqlite3.SQLITE_FULL:
            why = "the disk is full. Free some space, then try again"
        case sqlite3.SQLITE_IOERR:
            why = "the disk refused, and may be full or over a quota. Check it, then try again"
        case sqlite3.SQLITE_CORRUPT:
            why = "the file is damaged. Restore it from a backup"
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            why = f"{error}. Check the permissions of the file and of its folder"
        case _:
            why = f"{getattr(error, 'strerror', None) or error}. Check the file and its folder"
    return StoreError(f"Cannot {verb} {path}: {why}.")


def _find(path: Path, *, create: bool) -> None:
    if not path.parent.is_dir():
        raise StoreError(f"Cannot open {path}: there is no folder {path.parent}. Create it, or fix the path.")
    if path.is_dir():
        raise StoreError(f"Cannot open {path}: it is a directory. Name a file, such as {path / 'agents.db'}.")
    if create:
        create_private(path)
    if not path.exists():
        raise StoreError(f"Cannot open {path}: there is no such file. Check the path.")
    # SQLite would take a file of one byte for an empty database, and overwrite it.
    if not path.is_file() or 0 < path.stat().st_size < _SMALLEST_DATABASE_BYTES:
        raise _not_a_database(path)


def _has_wal(path: Path) -> bool:
    return os.path.exists(f"{path.resolve()}-wal")


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?{options}"
    return sqlite3.connect(
        uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )


@contextmanager
def _closed_on_error(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    try:
        yield connection
    except BaseException:
        connection.close()
        raise


def _is_empty(connection: sqlite3.Connection, path: Path, *, allowed: bool) -> bool:
    """Raises unless the database is a log of this format, or is empty and `allowed` to be."""
    [(application, version, tables)] = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if application == APPLICATION_ID:
        check_format(version, path)
        return False
    if application or version or tables:
        raise StoreError(f"Cannot open {path}: it is another program's SQLite database. Name another file.")
    if not allowed:
        raise StoreError(f"Cannot open {path}: it is empty, not a foldlog database. Check the path.")
    return True


def _initialise(connection: sqlite3.Connection, path: Path) -> None:
    with write_transaction(connection):
        if _is_empty(connection, path, allowed=True):  # another process may have come first
            for statement in _CREATE_EVENTS, *CREATE_SIDE_TABLES:
                connection.execute(in_dialect(statement))
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _switch_to_wal(connection: sqlite3.Connection, path: Path) -> None:
    """SQLite does not wait for the lock that this takes, so the waiting is done here."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            [(mode,)] = connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)
    if mode != "wal":
        raise StoreError(f"Cannot open {path}: its file system has no write-ahead logging. Use a local disk.")


def _empty_wal(connection: sqlite3.Connection, path: Path) -> None:
    connection.execute("PRAGMA busy_timeout = 100")  # a waiting checkpoint holds up writers, so not for long
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise StoreError(
                f"Deleted text may remain in {path}: another connection has been reading it for "
                f"{LOCK_TIMEOUT_SECONDS:g} s. End it, then delete again."
            )
        time.sleep(_RETRY_SECONDS)


def _not_a_database(path: Path) -> StoreError:
    return StoreError(f"Cannot open {path}: it is not a foldlog database. Check the path.")
