"""Queries across sessions. Each first catches up, so it sees all that was committed before it was asked."""

import asyncio
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

from foldlog.engine.catalogue import schema
from foldlog.engine.catalogue.database import Database, Tables, once
from foldlog.engine.catalogue.filters import Condition, Filters, where
from foldlog.engine.catalogue.listing import INFO_COLUMNS, Listing, info_of
from foldlog.engine.catalogue.memory import Memory
from foldlog.engine.catalogue.results import Hit, Page, SessionInfo
from foldlog.engine.catalogue.search import SearchIndex
from foldlog.engine.catalogue.tally import summed
from foldlog.engine.catalogue.words import as_match, excerpt, text_of
from foldlog.engine.store.log import Log
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections.errors import DamagedLog, Misuse
from foldlog.projections.totals import Totals

FILE_SUFFIX = "-catalogue"
PAGE_SIZE, MAX_PAGE_SIZE = 100, 100_000
_LAST_NUMBER = 2**63 - 1

_SEARCHED = """words CROSS JOIN passages ON passages.number = words.rowid
CROSS JOIN sessions ON sessions.id = passages.session"""
_RESUMABLE = """sessions.number IN (SELECT number FROM sessions WHERE status = 'unfinished'
UNION SELECT number FROM sessions WHERE unread > 0 AND +status IN ('idle', 'stopped'))
AND id NOT IN (SELECT value FROM json_each(?))"""
# The child of an agent tool is named after its call. Only that call knows its provider and tools.
# If it is still at its task and the parent is not, the call was cancelled or taken back.
_NOT_LEFT_TO_ITS_PARENT = """NOT EXISTS (SELECT 1 FROM sessions AS elder
WHERE elder.id = sessions.parent AND instr(sessions.id, elder.id || '/') = 1
AND (elder.status = 'unfinished' OR elder.status != 'waiting' AND NOT sessions.has_ended_a_turn)
AND EXISTS (SELECT 1 FROM labels WHERE labels.number = sessions.number AND name = CAST('agent' AS BLOB)))"""


class Catalogue:
    """Costs nothing until it is asked. `at_work` names the sessions that this process is running."""

    def __init__(self, log: Log, at_work: Callable[[], Iterable[str]] = tuple) -> None:
        self._log, self._at_work = log, at_work
        self._memory = Memory(log)
        self._database = Database(
            Path(f"{log.path.resolve()}{FILE_SUFFIX}") if log.path else None, self._memory
        )
        self._listing, self._search = Listing(log), SearchIndex(log)
        self._lock = asyncio.Lock()

    async def sessions(
        self, *, after: int | None = None, limit: int = PAGE_SIZE, **filters: Unpack[Filters]
    ) -> Page[SessionInfo]:
        """In the order in which they began, newest first, so that paging misses and repeats none."""
        return await self._sessions(where(filters), after, limit)

    async def resumable(
        self, *, after: int | None = None, limit: int = PAGE_SIZE, **filters: Unpack[Filters]
    ) -> Page[SessionInfo]:
        """The sessions with unfinished work or unread posts, less those that this process is running.

        An agent tool's child is left out while its parent is unfinished, since the parent resumes it, and
        once its call has been cancelled or taken back.
        The log cannot tell a crashed process from a slow one. Where others run, pass `active_before`.
        """
        resumable: Condition = _RESUMABLE, json.dumps([*self._at_work()])
        return await self._sessions(where(filters, resumable, (_NOT_LEFT_TO_ITS_PARENT,)), after, limit)

    async def usage_by_model(self, **filters: Unpack[Filters]) -> dict[str, Totals]:
        condition, values = where(filters)
        sums = ", ".join([f"sum({column})" for column in schema.USAGE_COLUMNS])
        query = f"SELECT model, {sums} FROM sessions CROSS JOIN usage USING (number) WHERE {condition}"
        rows = await self._select(f"{query} GROUP BY model ORDER BY model", values)
        return {model.decode("utf-8", "surrogatepass"): Totals(*used) for model, *used in rows}

    async def usage(self, **filters: Unpack[Filters]) -> Totals:
        """`tree=id` adds up a session and its descendants. A fork counts only what it used itself."""
        return summed((await self.usage_by_model(**filters)).values())

    async def search(
        self, text: str, *, after: int | None = None, limit: int = PAGE_SIZE, **filters: Unpack[Filters]
    ) -> Page[Hit]:
        """The messages that hold every word of `text`, newest first. The first search builds the index."""
        condition = where(filters, ("words MATCH ?", as_match(text)))
        columns = f"session, passages.position, source FROM {_SEARCHED}"
        found = await self._page("words.rowid", columns, condition, after, limit, searching=True)
        return Page(await asyncio.gather(*[self._hit(text, *row) for row in found]), found.next)

    async def rebuild(self) -> None:
        """Throws the catalogue away and reads the whole log again."""
        async with self._lock:
            await self._database.run(lambda tables: tables.write(once(*schema.CLEAR_ALL)))
            self._memory.disown_snapshot()
        await self.sessions(limit=1)

    async def forget_deleted(self) -> None:
        """Overwrites all that is held of deleted sessions now, as the next query would."""
        async with self._lock:
            await self._database.run_on_every_copy(self._listing.catch_up)

    async def close(self) -> None:
        async with self._lock:
            await self._memory.close()

    async def _sessions(
        self, condition: tuple[str, list[object]], after: int | None, limit: int
    ) -> Page[SessionInfo]:
        found = await self._page("sessions.number", f"{INFO_COLUMNS} FROM sessions", condition, after, limit)
        return Page([info_of(*row) for row in found], found.next)

    async def _page(
        self,
        key: str,
        columns: str,
        condition: tuple[str, list[object]],
        after: int | None,
        limit: int,
        searching: bool = False,
    ) -> Page[Sequence[Any]]:
        if not (isinstance(limit, int) and 0 < limit <= MAX_PAGE_SIZE):
            raise Misuse(f"A page has 1 to {MAX_PAGE_SIZE:,} items, not {limit!r:.80}.")
        if not (after is None or (isinstance(after, int) and 0 < after <= _LAST_NUMBER)):
            raise Misuse(f"`after` is the `next` of the page before, not {after!r:.80}.")
        query = f"SELECT {key}, {columns} WHERE {condition[0]} AND {key} < ? ORDER BY {key} DESC LIMIT ?"
        rows = await self._select(query, [*condition[1], after or _LAST_NUMBER, limit + 1], searching)
        return Page([row[1:] for row in rows[:limit]], rows[limit - 1][0] if len(rows) > limit else None)

    async def _select(self, query: str, values: list[object], searching: bool = False) -> list[Any]:
        async def select(tables: Tables) -> list[Any]:
            while True:  # again if something was cleared meanwhile, which another process may do
                epoch = await tables.value("SELECT epoch FROM progress")
                await self._listing.catch_up(tables)
                if searching:
                    await self._search.catch_up(tables)
                rows = await tables.rows(query, *values)
                if epoch == await tables.value("SELECT epoch FROM progress"):
                    return rows

        async with self._lock:
            rows = await self._database.run(select)
            await self._memory.save_if_due()
            return rows

    async def _hit(self, query: str, session: str, position: int, source: int) -> Hit:
        try:
            records = await self._log.read(session, source - 1, source)
        except (DamagedLog, NewerEvent):
            records = []
        return Hit(session, position, excerpt("".join([text_of(record.event) for record in records]), query))
