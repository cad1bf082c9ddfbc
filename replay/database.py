"""A foldlog database as a source."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from foldlog.engine.store.inheritance import source_of
from foldlog.engine.store.log import Log
from foldlog.engine.store.recorder import SEPARATOR, Extent
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections.errors import DamagedLog
from foldlog.projections.events import ParentSet, Record
from foldlog.projections.evolve import rebuild
from foldlog.projections.state import BEGINNING, State
from foldlog.projections.view import PastNeeded
from foldlog.replay.pages import HeadStart, NoSuchSession, Page, Source

_NOMINAL_BYTES = 2**20
"""For a database on a server, so that its progress can be shown."""
_WITHOUT_PAST = State()


class Database(Source):
    """Read while an engine writes, it shows the sessions as they stood when the reading began."""

    format = "foldlog"

    def __init__(self, target: str | os.PathLike[str], name: str) -> None:
        self._target, self.name = target, name
        self.size_bytes = os.path.getsize(target) if os.path.isfile(target) else _NOMINAL_BYTES

    @classmethod
    async def at(cls, target: str | os.PathLike[str]) -> "Database":
        """Raises `StoreError` unless it can be opened."""
        log = await Log.open(target, read_only=True, create=False)
        await log.close()
        return cls(target, os.fspath(target) if log.path else log.name)

    async def pages(
        self,
        session: str | None = None,
        *,
        with_children: bool = False,
        whole_views: bool = True,
        head_start: HeadStart | None = None,
    ) -> AsyncGenerator[Page, None]:
        self.damage = {}
        log = await Log.open(self._target, read_only=True, create=False)
        try:
            if session is None:
                extents = {each.name: each for each in await log.extents() if SEPARATOR not in each.name}
                heads = {id: extent.head for id, extent in extents.items()}
            else:
                extents, heads = {}, await self._heads(log, session, with_children)
            done, total = 0, sum(heads.values())
            for id, head in heads.items():
                state = await _start_of(log, extents.get(id), head_start)
                done += state.position
                async with aclosing(self._readable_pages(log, id, head, state)) as pages:
                    async for page in pages:
                        done += len(page.events)
                        self.read_bytes = self.size_bytes * done // total
                        yield page
        finally:
            await log.close()

    async def _heads(self, log: Log, session: str, with_children: bool) -> dict[str, int]:
        if not await log.head(session):
            raise NoSuchSession(f"{self.name} has no session {session!r}. `foldlog sessions` lists them.")
        heads, waiting = dict[str, int](), [session]
        for id in waiting:
            heads[id] = await log.head(id)
            for kin in await log.dependants(id) if with_children else ():
                if kin.topic == ParentSet.topic and kin.session not in heads:
                    waiting.append(kin.session)
        return heads

    async def _readable_pages(
        self, log: Log, session: str, head: int, state: State
    ) -> AsyncGenerator[Page, None]:
        """Damage costs a whole page, so what came before it in that page is read again."""
        has_own_records = False
        while state.position < head:
            try:
                async with aclosing(pages_of(log, session, head, state)) as pages:
                    async for page in pages:
                        state, has_own_records = page.after, not page.inherited_from
                        page.last &= has_own_records
                        yield page
                return
            except (DamagedLog, NewerEvent) as damage:
                self.damage = {**self.damage, session: damage}
                head = min(head, damage.position) - 1
        if has_own_records:
            yield Page(session, state, last=True)


async def _start_of(log: Log, extent: Extent | None, head_start: HeadStart | None) -> State:
    with suppress(DamagedLog, NewerEvent):  # reading from the start will meet it again
        if extent and head_start and (source := await source_of(log, extent)):
            return head_start(extent.name, source, extent.first - 1) or _WITHOUT_PAST
    return _WITHOUT_PAST


async def pages_of(
    log: Log, session: str, head: int, state: State = _WITHOUT_PAST
) -> AsyncGenerator[Page, None]:
    """One session of an open log, from `state` through position `head`."""
    async for records in log.pages(session, state.position, head):
        try:
            states = _states_after(records, state)
        except PastNeeded:  # from here on this session's past is kept, so that it is read again only once
            state = BEGINNING
            async for earlier in log.pages(session, through=records[0].position - 1):
                state = rebuild(earlier, state)
            states = _states_after(records, state)
        writer = records[-1].session
        yield Page(
            session,
            state,
            [record.event for record in records],
            states,
            [record.at_ms for record in records],
            [None] * len(records),
            last=records[-1].position == head,
            inherited_from=None if writer == session else writer,
        )
        state = states[-1]


def _states_after(records: list[Record], state: State) -> list[State]:
    return [state := rebuild((record,), state) for record in records]
