"""Where the catalogue lives: in a file beside the log, or else in memory.

Each query has a connection of its own. An idle catalogue thus has no thread, and its file may be deleted.
"""

import os
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from foldlog.engine.catalogue import schema
from foldlog.engine.catalogue.memory import Memory
from foldlog.engine.logs import logger
from foldlog.engine.store.sqlite_file import LOCK_TIMEOUT_SECONDS, create_private, error_code, explain

T = TypeVar("T")
Write = tuple[str, Sequence[Sequence[object]]]
"""A statement, and the values for each time that it runs."""

# A rollback journal, unlike a write-ahead log, is gone after each commit, and what was erased with it.
_SETTINGS = """PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -32768;"""
_RUINED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_UNWRITABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
)


class _OtherVersion(sqlite3.DatabaseError):
    """Another release built this catalogue."""


def once(*statements: str) -> list[Write]:
    return [(statement, [()]) for statement in statements]


class Tables:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    async def rows(self, query: str, *values: object) -> list[Any]:
        return list(await self._connection.execute_fetchall(query, values))

    async def value(self, query: str, *values: object) -> Any:
        [(value,)] = await self.rows(query, *values)
        return value

    async def revision(self) -> int:
        return int(await self.value("SELECT revision FROM progress"))

    async def write(self, writes: Iterable[Write], unless_changed_since: int | None = None) -> int | None:
        """All or none. Gives the new revision, or None if another process came first."""
        await self.rows("BEGIN IMMEDIATE")
        if unless_changed_since not in (None, await self.revision()):
            await self.rows("ROLLBACK")
            return None
        for statement, values in [*writes, *once("UPDATE progress SET revision = random()")]:
            if values:
                await self._connection.executemany(statement, values)
        revision = await self.revision()
        await self.rows("COMMIT")
        return revision


class Database:
    def __init__(self, path: Path | None, memory: Memory) -> None:
        self.path, self._memory = path, memory
        self._uses_file = path is not None

    async def run(self, job: Callable[[Tables], Awaitable[T]]) -> T:
        """A cache that cannot be written, as on a full disk, is no reason to leave a query unanswered."""
        if self.path and self._uses_file:
            try:
                return await _in_file(self.path, job)
            except (sqlite3.Error, OSError) as error:
                if isinstance(error, sqlite3.Error) and error_code(error) not in _UNWRITABLE:
                    raise explain(error, self.path, "use") from error
                logger().info("catalogue_in_memory", path=str(self.path), error=str(error))
                self._uses_file = False
        return await _connected(await self._memory.open(), job)

    async def run_on_every_copy(self, job: Callable[[Tables], Awaitable[object]]) -> None:
        """Creates no copy, and fails if there is a file that it cannot change."""
        if self._memory.is_open:
            await _connected(await self._memory.open(), job)
        if self.path and os.path.exists(self.path):
            try:
                await _in_file(self.path, job)
            except (sqlite3.Error, OSError) as error:
                raise explain(error, self.path, "write to") from error


async def _in_file(path: Path, job: Callable[[Tables], Awaitable[T]]) -> T:
    uri = f"{path.as_uri()}?mode=rw"
    create_private(path)
    try:
        return await _connected(uri, job)
    except sqlite3.DatabaseError as error:
        if not isinstance(error, _OtherVersion) and error_code(error) not in _RUINED:
            raise
    with suppress(FileNotFoundError):
        path.unlink()
    create_private(path)
    return await _connected(uri, job)


async def _connected(uri: str, job: Callable[[Tables], Awaitable[T]]) -> T:
    async with aiosqlite.connect(uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None) as opened:
        await opened.executescript(_SETTINGS)
        tables = Tables(opened)
        version = await tables.value("PRAGMA user_version")
        if not version:
            await opened.executescript(schema.CREATE)
        elif version != schema.VERSION:
            raise _OtherVersion
        return await job(tables)
