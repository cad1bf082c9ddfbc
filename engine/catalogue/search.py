"""Keeps the search index: the words of every message on each session's current branch."""

import asyncio
import json
from typing import ClassVar

from foldlog.engine.catalogue.database import Tables, Write
from foldlog.engine.catalogue.following import Follower
from foldlog.engine.catalogue.words import indexable, text_of
from foldlog.engine.store.reading import Followed
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections import events as e
from foldlog.projections.errors import DamagedLog
from foldlog.projections.evolve import rebuild
from foldlog.projections.state import BEGINNING

_SETTLED_AT_ONCE = 64
_PRUNE = "DELETE FROM passages WHERE session = ? AND position NOT IN (SELECT value FROM json_each(?))"
_MESSAGES: set[type[e.Event]] = {e.MessageAppended, e.ReplyReceived, e.ToolFinished, e.MessageEdited}
_REVISIONS: set[type[e.Event]] = {e.MessageDeleted, e.Rewound}
_NEEDED: set[type[e.Event]] = {*_MESSAGES, *_REVISIONS, e.RequestStarted, e.SessionDeleted}


class SearchIndex(Follower):
    name = "search"
    topics: ClassVar = {kind.topic for kind in _NEEDED}

    def drop_memory(self) -> None:
        """All that it knows is in the tables."""

    async def digest(self, tables: Tables, page: list[Followed]) -> list[Write]:
        summarising = {session for (session,) in await tables.rows("SELECT session FROM summarising")}
        return await asyncio.to_thread(_digested, page, summarising)

    async def settle(self, tables: Tables) -> list[Write]:
        """Only `evolve` knows which messages a delete or a rewind took along."""
        revised = await tables.rows("SELECT session FROM revised LIMIT ?", _SETTLED_AT_ONCE)
        branches = [(session, json.dumps(await self._branch_of(session))) for (session,) in revised]
        return [(_PRUNE, branches), ("DELETE FROM revised WHERE session = ?", revised)] if revised else []

    async def _branch_of(self, session: str) -> list[int]:
        state = BEGINNING
        try:
            async for page in self._log.pages(session):
                state = await asyncio.to_thread(rebuild, page, state)
        except (DamagedLog, NewerEvent):
            return []  # what was deleted cannot be told from the rest
        return [message.position for message in state.view.whole().messages()]


def _digested(page: list[Followed], was_summarising: set[str]) -> list[Write]:
    summarising, revised = set(was_summarising), set()
    words, passages = [], []
    for number, record in page:
        if not isinstance(record, e.Record):
            continue
        session, event = record.session, record.event
        if type(event) is e.RequestStarted:
            (summarising.add if event.summary else summarising.discard)(session)
        elif type(event) is e.ReplyReceived and session in summarising:
            summarising.discard(session)
        elif type(event) in _REVISIONS:
            revised.add(session)
        elif type(event) in _MESSAGES:
            position = event.position if type(event) is e.MessageEdited else record.position
            words.append((number, indexable(text_of(event))))
            passages.append((number, session, position, record.position))
    return [
        ("INSERT INTO words (rowid, text) VALUES (?, ?)", words),
        ("INSERT OR REPLACE INTO passages VALUES (?, ?, ?, ?)", passages),
        ("INSERT OR IGNORE INTO revised VALUES (?)", [(session,) for session in revised]),
        ("INSERT INTO summarising VALUES (?)", [(session,) for session in summarising - was_summarising]),
        (
            "DELETE FROM summarising WHERE session = ?",
            [(session,) for session in was_summarising - summarising],
        ),
    ]
