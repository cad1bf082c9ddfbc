"""From a history's running hashes to the session that held it. All of it can be made again from the log."""

import asyncio
import sqlite3
from collections import OrderedDict
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Self, TypeVar

from msgspec import Struct

from foldlog.engine.logs import logger
from foldlog.projections.errors import StoreError
from foldlog.projections.events import Record

T = TypeVar("T")

_RECENT_ENTRIES = 16_384
_SAVE_SECONDS = 0.5
_URGENT_BATCHES = 2
"""A session's first request and first reply. Without them nothing would lead to it."""

_SCHEMA = """
PRAGMA journal_mode=WAL;
PRAGMA synchronous=NORMAL;
CREATE TABLE IF NOT EXISTS entries (hash BLOB PRIMARY KEY, session TEXT, position INTEGER) WITHOUT ROWID;
"""
_REMEDY = "Delete it and restart the gateway, which makes it again from the log."
_ROWS_IN_A_STATEMENT = 250
"""After each statement the thread must win the interpreter's lock back from a busy loop."""


KeyedHash = Callable[[bytes], bytes]
"""A keyed hash, so that the file cannot confirm a guess at what an encrypted log holds."""


class IndexEntry(Struct, frozen=True, gc=False):
    history_hash: bytes
    session: str
    position: int
    """Where the session's branch ended in that history."""


class Index:
    """New entries are found in memory, and saved in batches by one thread."""

    def __init__(self, database: sqlite3.Connection, keyed_hash: KeyedHash) -> None:
        self._database, self._keyed_hash = database, keyed_hash
        self._thread = ThreadPoolExecutor(1, "foldlog-index")
        self._recent: OrderedDict[bytes, IndexEntry] = OrderedDict()
        self._unsaved: list[IndexEntry] = []
        self._saving: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, path: Path | None, keyed_hash: KeyedHash) -> Self:
        return cls(await asyncio.to_thread(_connect, path), keyed_hash)

    async def fill_if_new(self, batches: AsyncIterable[Sequence[IndexEntry]]) -> None:
        """The file's `user_version` says that this was once done to the end."""
        if await self._in_thread(lambda: self._database.execute("PRAGMA user_version").fetchone()[0]):
            return
        async for entries in batches:
            await self._in_thread(self._insert, entries)
        await self._in_thread(self._database.executescript, "PRAGMA user_version = 1")

    async def close(self) -> None:
        self._save()
        await self._in_thread(self._database.close)
        self._thread.shutdown()

    def add(self, entries: Sequence[IndexEntry], urgent: bool) -> None:
        """Nobody waits. If a crash loses them, the earlier entries of their session still lead to it."""
        for entry in entries:
            self._recent[entry.history_hash] = entry
        while len(self._recent) > _RECENT_ENTRIES:
            self._recent.popitem(last=False)
        self._unsaved += entries
        if urgent:
            self._save()
        elif self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self._save)

    def first_recent(self, hashes: Iterable[bytes]) -> IndexEntry | None:
        return next(filter(None, map(self._recent.get, hashes)), None)

    async def first_of(self, hashes: Sequence[bytes]) -> IndexEntry | None:
        self._save()
        return await self._in_thread(self._search, hashes)

    async def _in_thread(self, job: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    def _save(self) -> None:
        if self._saving:
            self._saving.cancel()
        if self._unsaved:
            self._thread.submit(self._insert, self._unsaved)
        self._unsaved, self._saving = [], None

    def _insert(self, entries: Sequence[IndexEntry]) -> None:
        rows = [(self._keyed_hash(entry.history_hash), entry.session, entry.position) for entry in entries]
        try:
            with self._database:
                for some in _batches(rows):
                    values = ",".join(["(?,?,?)"] * len(some))
                    self._database.execute(f"REPLACE INTO entries VALUES {values}", [*chain(*some)])
        except sqlite3.Error as error:
            logger().warning("index_not_saved", error=str(error))

    def _search(self, hashes: Sequence[bytes]) -> IndexEntry | None:
        try:
            for some in _batches(hashes):
                keyed = {self._keyed_hash(history_hash): history_hash for history_hash in some}
                query = f"SELECT * FROM entries WHERE hash IN ({','.join('?' * len(keyed))})"
                places = {key: place for key, *place in self._database.execute(query, [*keyed])}
                if key := next(filter(places.get, keyed), None):
                    return IndexEntry(keyed[key], *places[key])
        except sqlite3.Error as error:
            raise StoreError(f"The gateway's index cannot be read: {error}. {_REMEDY}") from None
        return None


class SessionIndexer:
    """Adds one session's entries. The log must first hold all that they point to."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._waiting: Sequence[IndexEntry] = ()
        self._batches = 0

    def await_commit(self, entries: Sequence[IndexEntry]) -> None:
        self._waiting = entries

    def committed(self, record: Record) -> None:
        if self._waiting and record.position == self._waiting[-1].position:
            self.add(self._waiting)

    def add(self, entries: Sequence[IndexEntry]) -> None:
        self._index.add(entries, urgent=self._batches < _URGENT_BATCHES)
        self._waiting, self._batches = (), self._batches + 1


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[at : at + _ROWS_IN_A_STATEMENT] for at in range(0, len(items), _ROWS_IN_A_STATEMENT)]


def _connect(path: Path | None) -> sqlite3.Connection:
    if path:
        path.touch(0o600)
    database = sqlite3.connect(path or ":memory:", check_same_thread=False)
    try:
        database.executescript(_SCHEMA)
    except sqlite3.Error as error:
        database.close()
        if path and error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            path.unlink()
            return _connect(path)
        raise StoreError(f"Cannot open the gateway's index {path}: {error}.") from None
    return database
