"""Following the log by position, beside other processes that do the same.

A page is digested with no lock held, and written only if nobody else wrote meanwhile.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from foldlog.engine.catalogue import schema
from foldlog.engine.catalogue.bookmarks import Bookmark
from foldlog.engine.catalogue.database import Tables, Write, once
from foldlog.engine.store.log import Log
from foldlog.engine.store.reading import PAGE_BYTES, Followed
from foldlog.projections.values import to_json

PAGE_EVENTS = 8_192


class Follower(ABC):
    name: ClassVar[str]
    topics: ClassVar[set[str] | None] = None
    """Those that it needs, if not all. A page may hold others too."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._revision: int | None = None
        """The revision that what this follower remembers belongs to."""

    @abstractmethod
    async def digest(self, tables: Tables, page: list[Followed]) -> list[Write]: ...

    @abstractmethod
    async def settle(self, tables: Tables) -> list[Write]:
        """Some of the work that `digest` put off, so that it is done once and not on every page."""

    @abstractmethod
    def drop_memory(self) -> None: ...

    async def catch_up(self, tables: Tables) -> None:
        """To where the log ends now, however fast it grows meanwhile."""
        last_id = await self._log.last_id()
        while True:
            revision = await tables.revision()
            if revision != self._revision:
                self.drop_memory()
            self._revision = None  # until the write has landed
            if writes := await self._next_page(tables, last_id) or await self.settle(tables):
                self._revision = await tables.write(writes, revision)
            else:
                self._revision = revision
                return

    async def _next_page(self, tables: Tables, last_id: int) -> list[Write]:
        stored = await tables.rows("SELECT bookmark FROM bookmarks WHERE follower = ?", self.name)
        bookmark = await (Bookmark.decode(stored[0][0]) if stored else Bookmark()).found_in(self._log)
        if bookmark is None:
            self.drop_memory()
            return once(*schema.CLEAR_ALL)
        if bookmark.number >= last_id:
            return []
        page = await self._log.follow(bookmark.number, PAGE_EVENTS, PAGE_BYTES, self.topics)
        if not page:
            return []
        moved = "INSERT OR REPLACE INTO bookmarks VALUES (?, ?)", [(self.name, to_json(bookmark.after(page)))]
        return [*await self.digest(tables, page), moved]
