"""A catalogue that has no file. It is kept among the log's snapshots, for a new process to go on from.

Like any snapshot of the whole log, it is encrypted if the log is, and goes when any session is deleted.
"""

import asyncio
import sqlite3
import uuid
from contextlib import closing

import aiosqlite

from foldlog.engine.catalogue import schema
from foldlog.engine.catalogue.bookmarks import Bookmark
from foldlog.engine.store.log import MEMORY, Log
from foldlog.engine.store.recorder import SEPARATOR

SAVE_AFTER_EVENTS = 2_000
MAX_SNAPSHOT_BYTES = 256 * 2**20

_SNAPSHOT = f"{SEPARATOR * 2}catalogue"  # with one separator, it could be the name of a host's projection
_VERSION = b"%d:" % schema.VERSION
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_GROWTH_BETWEEN_SAVES = 1.2
"""Each snapshot waits for a share of growth, so that their bytes stay linear."""


class Memory:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._has_snapshots = log.path is None and log.name != MEMORY
        self._uri = ""
        self._keeper: sqlite3.Connection | None = None
        """Keeps the database alive between queries."""
        self._saved_events = self._saved_deletions = 0

    @property
    def is_open(self) -> bool:
        return self._keeper is not None

    async def open(self) -> str:
        """Gives its URI."""
        if not self._keeper:
            snapshot = await self._log.load_snapshot(_SNAPSHOT) if self._has_snapshots else None
            self._uri = f"file:foldlog-{uuid.uuid4().hex}?mode=memory&cache=shared"
            self._keeper = await asyncio.to_thread(_restored, self._uri, snapshot[1] if snapshot else b"")
            self._saved_events, listed = self._progress()
            self._saved_deletions = listed.deletions
        return self._uri

    def disown_snapshot(self) -> None:
        self._saved_events = 0

    async def save_if_due(self) -> None:
        if not (self._keeper and self._has_snapshots) or self._log.read_only or self._log.closed:
            return
        events, listed = self._progress()
        if events >= max(self._saved_events + SAVE_AFTER_EVENTS, self._saved_events * _GROWTH_BETWEEN_SAVES):
            self._saved_events, self._saved_deletions = events, listed.deletions
            if image := await _image_of(self._uri):
                self._log.save_snapshot(_SNAPSHOT, listed.number, image, listed.deletions)

    async def close(self) -> None:
        """A snapshot that a deletion took is replaced only now: many deletions may come one by one."""
        if keeper := self._keeper:
            with closing(keeper):
                if self._progress()[1].deletions != self._saved_deletions:
                    self.disown_snapshot()
                try:
                    await self.save_if_due()
                finally:
                    self._keeper = None

    def _progress(self) -> tuple[int, Bookmark]:
        """The events that the followers have read, added up, and the listing's place."""
        assert self._keeper
        stored = self._keeper.execute("SELECT follower, bookmark FROM bookmarks").fetchall()
        bookmarks = {follower: Bookmark.decode(bookmark) for follower, bookmark in stored}
        return sum(bookmark.number for bookmark in bookmarks.values()), bookmarks.get("listing", Bookmark())


def _restored(uri: str, snapshot: bytes) -> sqlite3.Connection:
    keeper = sqlite3.connect(uri, uri=True, check_same_thread=False)
    if snapshot.startswith(_VERSION):
        with closing(sqlite3.connect(":memory:")) as image:
            image.deserialize(memoryview(snapshot)[len(_VERSION) :])
            image.backup(keeper)
    else:
        keeper.executescript(schema.CREATE)
    return keeper


async def _image_of(uri: str) -> bytes | None:
    """Vacuumed, so that no page holds a trace of a deleted session. None if it is too large."""
    async with aiosqlite.connect(uri, uri=True) as source:  # even if cancelled, it ends before the next query
        [(size_bytes,)] = await source.execute_fetchall(_SIZE)
        if size_bytes > MAX_SNAPSHOT_BYTES:
            return None
        await source.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))

    def serialised() -> bytes:
        with closing(copy):
            copy.executescript("PRAGMA temp_store = MEMORY; VACUUM")
            return _VERSION + copy.serialize()

    return await asyncio.to_thread(serialised)
