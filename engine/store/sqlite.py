"""The recorder behind a SQLite file."""

import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from eventsourcing.persistence import DataError, IntegrityError
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore
from msgspec import Struct

from foldlog.engine.store import sqlite_file, tables
from foldlog.engine.store.recorder import FollowedRow, NewEvent, owner_of
from foldlog.engine.store.rows import Row
from foldlog.engine.store.sqlite_file import in_dialect
from foldlog.projections.events import Forked

T = TypeVar("T")

_ROWS_PER_INSERT = 140  # seven variables each, under the 999 that any build allows

_HEAD, _ELDER_HEAD = (tables.HEAD.replace("?", column) for column in ("NEW.session", "NEW.elder"))
# The unique index stops a repeated position, but not a skipped one. With a view, one statement does all.
_CHECKED_APPENDS = f"""
CREATE TEMP VIEW appends (session, position, topic, state, owner, generation, elder)
AS VALUES (0,0,0,0,0,0,0);
CREATE TEMP TRIGGER append INSTEAD OF INSERT ON appends BEGIN
    SELECT RAISE(ABORT, 'not the next position')
    WHERE CASE WHEN NEW.elder IS NOT NULL AND NEW.topic = '{Forked.topic}'
        THEN {_HEAD} != 0 OR {_ELDER_HEAD} < NEW.position - 1
        ELSE {_HEAD} != NEW.position - 1 END
    OR NEW.generation IS NOT NULL AND NEW.generation != {tables.GENERATION.replace("?", "NEW.owner")};
    INSERT INTO stored_events VALUES (NULL, NEW.session, NEW.position, NEW.topic, NEW.state);
    REPLACE INTO foldlog_kin SELECT NEW.session, NEW.topic, NEW.elder WHERE NEW.elder IS NOT NULL;
END"""
# An update would give the new snapshot fresh pages before it freed the old one's, and the file would grow.
_DROP_SNAPSHOT = f"DELETE FROM snapshots WHERE session = ? AND {tables.GENERATION} = ?"


class FileDatastore(SQLiteDatastore):
    """A connection for the reader and one for the writer. Each has one user, so there is no pool."""

    def __init__(self, path: Path, *, read_only: bool, create: bool) -> None:
        self.path, self.originator_id_type = path, "text"
        self._connections = ExitStack()
        with self.explaining("open"), ExitStack() as opened:
            if not read_only:
                self.writing = opened.enter_context(closing(sqlite_file.connect_writer(path, create=create)))
                self.writing.executescript(in_dialect(_CHECKED_APPENDS))
            # Closed first, so that the writer is left alone to tidy the write-ahead log away.
            self.reading = opened.enter_context(closing(sqlite_file.connect_reader(path)))
            self._connections = opened.pop_all()

    def explaining(self, verb: str) -> "_Explaining":
        return _Explaining(self.path, verb)

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[SQLiteCursor]:
        if commit:
            with self.explaining("write to"), sqlite_file.write_transaction(self.writing):
                yield SQLiteCursor(self.writing.cursor())
        else:
            with self.explaining("read"), closing(self.reading.cursor()) as cursor:
                cursor.row_factory = sqlite3.Row  # as the inherited queries expect
                yield SQLiteCursor(cursor)

    def close(self) -> None:
        self._connections.close()


class _Explaining(Struct):
    """Turns SQLite's errors into ours. It is around every commit, where a generator would cost too much."""

    path: Path
    verb: str

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, sqlite3.IntegrityError):
            raise IntegrityError(error) from error
        if isinstance(error, sqlite3.DataError | OverflowError):
            raise DataError(error) from error
        if isinstance(error, sqlite3.Error | OSError):
            raise sqlite_file.explain(error, self.path, self.verb) from error


class FileRecorder(tables.Tables, SQLiteApplicationRecorder):
    datastore: FileDatastore

    def insert_events(self, stored_events: Sequence[Any], **_: Any) -> None:
        """Uses as few statements as it can: after each, the thread queues for the interpreter's lock."""
        if len(stored_events) <= _ROWS_PER_INSERT:
            self._insert(stored_events)  # by itself an immediate transaction
        else:
            self.insert_batches(lambda: [stored_events])

    def scrub(self) -> None:
        sqlite_file.scrub(self.datastore.path)

    def drop_snapshots(self) -> None:
        self._execute("DROP TABLE IF EXISTS snapshots")

    def select_rows(self, session: str, after: int, limit: int) -> Generator[Row, None, None]:
        query = (
            "SELECT originator_version, topic, state FROM stored_events "
            "WHERE originator_id = ? AND originator_version > ? ORDER BY originator_version LIMIT ?"
        )
        last = after + limit
        with (
            self.datastore.explaining("read"),
            _unless_corrupt(),
            closing(self.datastore.reading.execute(query, (session, after, limit))) as rows,
        ):
            for row in rows:
                yield row
                after += 1
            return
        for position in range(after + 1, min(last, self.select_head(session)) + 1):
            yield position, *self._salvage(session, position)

    def select_following(self, after: int, limit: int) -> Generator[FollowedRow, None, None]:
        query = "SELECT * FROM stored_events WHERE rowid > ? ORDER BY rowid LIMIT ?"
        with (
            self.datastore.explaining("read"),
            _unless_corrupt(),
            closing(self.datastore.reading.execute(query, (after, limit))) as rows,
        ):
            for row in rows:
                yield row
                after, limit = row[0], limit - 1
            return
        # The plus signs make SQLite read the index alone, which still knows whose rows were lost.
        query = (
            "SELECT rowid, originator_id, originator_version FROM stored_events "
            "WHERE +rowid > ? ORDER BY +rowid LIMIT ?"
        )
        for number, session, position in self._select(query, after, limit):
            yield number, session, position, *self._salvage(session, position)

    def check_structure(self) -> list[str]:
        with self.datastore.explaining("read"), _unless_corrupt():
            found = self.datastore.reading.execute("PRAGMA integrity_check(5)").fetchall()
            return [problem for (problem,) in found if problem != "ok"]
        return ["a page is destroyed"]

    def close(self) -> None:
        self.datastore.close()

    def _salvage(self, session: str, position: int) -> tuple[str, bytes]:
        """One row's topic and state. Both are empty if its page is destroyed, so it reads as damaged."""
        with self.datastore.explaining("read"), _unless_corrupt():
            found = self.datastore.reading.execute(in_dialect(tables.SELECT_ROW), (session, position))
            for topic, state in found.fetchall():
                return topic, state
        return "", b""

    def _insert(self, events: Sequence[NewEvent]) -> None:
        for start in range(0, len(events), _ROWS_PER_INSERT):
            some = events[start : start + _ROWS_PER_INSERT]
            values: list[object] = []
            for event in some:
                name = str(event.originator_id)
                values += name, event.originator_version, event.topic, event.state
                values += owner_of(name), event.generation, event.elder
            self._execute(_appending(len(some)), *values)

    def _exclusively(self, work: Callable[[], T]) -> T:
        with self.datastore.transaction(commit=True):
            return work()

    def _select(self, query: str, *values: object) -> list[Any]:
        with self.datastore.explaining("read"):
            return self.datastore.reading.execute(in_dialect(query), values).fetchall()

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self.datastore.explaining("write to"):
            return self.datastore.writing.execute(in_dialect(query), values).fetchall()

    def _replace_snapshots(self, query: str, rows: list[tuple[object, ...]]) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._hold_snapshots()
            cursor.executemany(_DROP_SNAPSHOT, [(name, owner, number) for name, _, _, owner, number in rows])
            cursor.executemany(in_dialect(query), rows)

    def _hold_snapshots(self) -> None:
        self._execute(tables.CREATE_SNAPSHOTS)

    def _select_snapshots(self, query: str, *values: object) -> list[Any]:
        exists = self._select("SELECT 1 FROM sqlite_master WHERE name = 'snapshots'")
        return self._select(query, *values) if exists else []


@cache
def _appending(rows: int) -> str:
    return f"INSERT INTO appends VALUES {','.join(['(?,?,?,?,?,?,?)'] * rows)}"


@contextmanager
def _unless_corrupt() -> Iterator[None]:
    """Leaves the block on meeting a destroyed page."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if sqlite_file.error_code(error) != sqlite3.SQLITE_CORRUPT:
            raise
