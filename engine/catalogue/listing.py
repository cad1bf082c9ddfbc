"""Keeps one row for each session: its tally, and the status that `evolve` gives it."""

import asyncio
import json
from collections import defaultdict

import msgspec
from msgspec.structs import astuple

from foldlog.engine.catalogue import schema
from foldlog.engine.catalogue.bookmarks import deletions_in
from foldlog.engine.catalogue.database import Tables, Write, once
from foldlog.engine.catalogue.following import Follower
from foldlog.engine.catalogue.results import ListedStatus, SessionInfo
from foldlog.engine.catalogue.states import RecentStates
from foldlog.engine.catalogue.tally import Tally, summed
from foldlog.engine.store.journal import Journal
from foldlog.engine.store.log import Log
from foldlog.engine.store.reading import Followed
from foldlog.engine.store.recorder import owner_of
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections.baseline import Meter
from foldlog.projections.errors import DamagedLog
from foldlog.projections.events import DELETIONS, Forked, Record
from foldlog.projections.state import State
from foldlog.projections.values import from_json, to_json, utf8, well_formed

INFO_COLUMNS = "id, tally, status, problem, context_tokens, context_window"

_SETTLED_AT_ONCE = 256
_TALLY = msgspec.json.Decoder(Tally)
_Logs = dict[str, list[Followed]]
"""A page's events by session or inbox, in the order in which those first appear."""
_Standing = tuple[str, str | None, int | None, int | None]
"""Status, problem, context tokens and window."""

_UPSERT = "INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?)"
_UPSERT_BEHIND = """INSERT INTO sessions
(number, id, parent, position, updated_ms, unread, has_ended_a_turn, tally, behind)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1) ON CONFLICT (number) DO UPDATE SET
(parent, position, updated_ms, unread, has_ended_a_turn, tally, behind) = (?3, ?4, ?5, ?6, ?7, ?8, 1)"""
_SETTLE = """UPDATE sessions SET (behind, status, problem, context_tokens, context_window) = (0, ?, ?, ?, ?)
WHERE id = ?"""


class Listing(Follower):
    name = "listing"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._states = RecentStates()

    def drop_memory(self) -> None:
        self._states = RecentStates()

    async def digest(self, tables: Tables, page: list[Followed]) -> list[Write]:
        logs = _by_log(page)
        named = set(map(owner_of, logs))
        named.update(filter(None, [_source_of(followed[0]) for followed in logs.values()]))
        query = "SELECT id, tally FROM sessions WHERE id IN (SELECT value FROM json_each(?))"
        known = await tables.rows(query, json.dumps([*named]))
        return await asyncio.to_thread(_digested, logs, known, self._states)

    async def settle(self, tables: Tables) -> list[Write]:
        behind = await tables.rows("SELECT id FROM sessions WHERE behind LIMIT ?", _SETTLED_AT_ONCE)
        settled = [(*await self._load(session), session) for (session,) in behind]
        return [(_SETTLE, settled)] if settled else []

    async def _load(self, session: str) -> _Standing:
        journal = Journal(self._log, session)
        try:
            await journal.catch_up()
        except (DamagedLog, NewerEvent) as damage:
            return _damaged(str(damage))
        self._states.keep(session, journal.state.without_past())
        self._states.trim()
        return _standing(journal.state)


def info_of(
    id: str, stored: bytes, status: ListedStatus, problem: str | None, tokens: int | None, window: int | None
) -> SessionInfo:
    tally = from_json(stored, _TALLY)
    return SessionInfo(
        id,
        status,
        problem,
        tally.parent,
        tally.forked_from,
        tally.labels,
        tally.current_models.main,
        tally.position,
        tally.started_ms,
        tally.updated_ms,
        Meter(tokens, window),
        summed(tally.usage.values()),
        tally.incidents,
        tally.unread_posts,
    )


def _erasing(sessions: set[str]) -> list[Write]:
    """The search index goes too, since it cannot give up one session's words. The next search builds it."""
    ids = [(session,) for session in sessions]
    number = "(SELECT number FROM sessions WHERE id = ?)"
    return [
        *[(f"DELETE FROM {table} WHERE number = {number}", ids) for table in schema.SESSION_DETAILS],
        ("DELETE FROM sessions WHERE id = ?", ids),
        *once(*schema.CLEAR_SEARCH if sessions else ()),
    ]


def _by_log(page: list[Followed]) -> _Logs:
    logs: _Logs = defaultdict(list)
    for followed in page:
        logs[followed[1].session].append(followed)
    return logs


def _source_of(first: Followed) -> str | None:
    _, record = first
    return record.event.source if isinstance(record, Record) and isinstance(record.event, Forked) else None


def _digested(logs: _Logs, known: list[tuple[str, bytes]], states: RecentStates) -> list[Write]:
    """Deletions come first: what they erased is in no page, so any event under that id is a new session's."""
    deleted = set(deletions_in(logs.pop(DELETIONS, [])))
    states.drop(deleted)
    tallies = {session: from_json(stored, _TALLY) for session, stored in known if session not in deleted}
    for name, followed in logs.items():
        session = owner_of(name)
        tally = tallies.get(session) or tallies.setdefault(session, Tally(followed[0][0]))
        records = [record for _, record in followed if isinstance(record, Record)]
        if len(records) < len(followed):
            tally.problem = tally.problem or next(str(r) for _, r in followed if not isinstance(r, Record))
        if records and session != name:
            tally.posts = records[-1].position
        elif records:
            if source := _source_of(followed[0]):
                tally.inherit(tallies.get(source) or Tally(0), records[0].position - 1)
            tally.count(records)
            states.advance(session, records)
    writes = [*_erasing(deleted), *_session_writes(tallies, states), *_detail_writes([*tallies.values()])]
    states.trim()
    return writes


def _session_writes(tallies: dict[str, Tally], states: RecentStates) -> list[Write]:
    settled, behind = [], []
    for session, tally in tallies.items():
        parent = tally.parent and well_formed(tally.parent)
        row = (
            tally.number,
            session,
            parent,
            tally.position,
            tally.updated_ms,
            tally.unread_posts,
            tally.has_ended_a_turn,
            to_json(tally),
        )
        if tally.problem:
            settled.append((*row, *_damaged(tally.problem)))
        elif (state := states.get(session)) and state.position >= tally.position:
            settled.append((*row, *_standing(state)))
        else:
            behind.append(row)
    return [(_UPSERT, settled), (_UPSERT_BEHIND, behind)]


def _detail_writes(tallies: list[Tally]) -> list[Write]:
    labels = [(t.number, utf8(name), utf8(value)) for t in tallies for name, value in t.labels.items()]
    usage = [(t.number, utf8(model), *astuple(used)) for t in tallies for model, used in t.usage.items()]
    incidents = [(tally.number, kind) for tally in tallies for kind in tally.incidents]
    return [
        ("DELETE FROM labels WHERE number = ?", [(tally.number,) for tally in tallies]),
        ("INSERT INTO labels VALUES (?, ?, ?)", labels),
        (f"INSERT OR REPLACE INTO usage VALUES (?, ?{', ?' * len(schema.USAGE_COLUMNS)})", usage),
        ("INSERT OR IGNORE INTO incidents VALUES (?, ?)", incidents),
    ]


def _standing(state: State) -> _Standing:
    meter = state.meter
    return state.status, None, meter.tokens, meter.window


def _damaged(problem: str) -> _Standing:
    return "damaged", well_formed(problem), None, None
