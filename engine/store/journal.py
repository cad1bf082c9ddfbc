"""One session's state, kept equal to its log.

Events are staged, which evolves the working state at once, and then committed. The outcome of one effect and
the intent of the next thus share a commit. If a commit fails, all that is not durable is forgotten.
"""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from foldlog.engine.store import codec
from foldlog.engine.store.commit_logging import log_commit
from foldlog.engine.store.log import Log
from foldlog.engine.store.snapshot_schedule import SnapshotSchedule
from foldlog.projections.errors import Conflict, SessionGone
from foldlog.projections.events import Event, Record
from foldlog.projections.evolve import evolve, rebuild
from foldlog.projections.state import BEGINNING, State
from foldlog.projections.values import from_json, to_json
from foldlog.projections.view import PastNeeded

SNAPSHOT_VERSION = b"f118a4b6:"
"""A hash of `State`'s shape and of what `evolve` does, as a test checks. Other snapshots are ignored."""
_STATE = msgspec.json.Decoder(State)
_EVENTS_AT_ONCE = 1_000


class _Batch(msgspec.Struct):
    state: State
    events: list[Event] = []
    payloads: list[codec.Payload] = []
    waiters: list["asyncio.Future[None]"] = []


class Journal:
    def __init__(self, log: Log, session: str) -> None:
        self.log, self.session = log, session
        self.state = self.committed = State()
        self.stale = True
        """The log may be ahead: nothing has been read yet, or another writer won."""
        self.failures = 0
        """Commits that failed. Each took back events that had been staged."""
        self.listeners: list[Callable[[Record], None]] = []
        self.generation = 0
        """Changes when a session of this id is deleted."""
        self._staged: _Batch | None = None
        self._committing: _Batch | None = None
        self._snapshots = SnapshotSchedule()

    def stage(self, *events: Event) -> None:
        """All of `events`, or none. The state evolves from their bytes, exactly as a rebuild will."""
        state, payloads, stored = self.state, [], []
        for event in events:
            payload, event = codec.as_stored(event)
            state = evolve(state, event)
            payloads.append(payload)
            stored.append(event)
        if events:
            self._add(payloads, stored, state)

    async def stage_command(self, command: Callable[[State], list[Event]]) -> None:
        """As `stage`, for the events that `command` gives. If they are many, other tasks run meanwhile."""
        before = self.state
        events = command(before)
        if len(events) <= _EVENTS_AT_ONCE:
            return self.stage(*events)
        trial = Journal(self.log, self.session)
        trial.state = before
        for start in range(0, len(events), _EVENTS_AT_ONCE):
            trial.stage(*events[start : start + _EVENTS_AT_ONCE])
            await asyncio.sleep(0)
            if self.state is not before:
                return self.stage(*command(self.state))
        assert trial._staged
        return self._add(trial._staged.payloads, trial._staged.events, trial.state)

    async def stage_reaching_back(self, *events: Event) -> None:
        """As `stage`, for events that may undo a fold."""
        try:
            self.stage(*events)
        except PastNeeded:
            await self.recall_past()
            self.stage(*events)
            self._snapshots.hasten()

    async def commit(self) -> None:
        """Returns when all that was staged is durable. Cancelling the wait does not stop the commit."""
        if batch := self._staged or self._committing:
            batch.waiters.append(waiter := asyncio.get_running_loop().create_future())
            self._start_commit()
            await waiter

    async def catch_up(self, inherited: State | None = None) -> None:
        """Reads what has been written since this state.

        The first time, it starts from a snapshot, or else from the state that this fork `inherited`.
        """
        await self.commit()
        await self._check_generation()
        before = state = self.committed
        if await self.log.head(self.session) > state.position:
            state = await self._brought_to_head(state, inherited)
        if self.state is before:  # or else something was staged meanwhile, and its commit will tell
            self.state = self.committed = state
            self.stale = False
            self._snapshot_if_due()
            if state is not before:  # only now, or the turn that follows would wait for the snapshot
                self._snapshots.expect_reopening()

    async def branch(self, session: str, position: int) -> "Journal":
        """A journal for a fork of this one, at the state that this one had at `position`."""
        state, fork = self.committed, Journal(self.log, session)
        await self._check_generation()
        await fork._check_generation()
        if position != state.position:
            state = await self._replay(BEGINNING, through=position)
        fork.state = fork.committed = state.without_past()
        return fork

    async def recall_past(self) -> None:
        whole = BEGINNING
        while self.state.view.past is None:
            await self.commit()
            whole = await self._replay(whole, through=self.committed.position)
            if whole.position == self.state.position:
                self.state = self.committed = whole

    def forget_past(self) -> None:
        if self.state is self.committed:
            self.state = self.committed = self.state.without_past()

    def _add(self, payloads: Iterable[codec.Payload], events: Iterable[Event], state: State) -> None:
        batch = self._staged = self._staged or _Batch(state)
        self.state = batch.state = state
        batch.payloads += payloads
        batch.events += events

    async def _check_generation(self) -> None:
        """A deleted session's name may be used again, so positions alone cannot show a stale writer."""
        generation = await self.log.generation(self.session)
        if generation != self.generation and self.state.position:
            self.stale = True
            raise SessionGone(
                f"Session {self.session!r} has been deleted. Opening it again starts a new one."
            )
        self.generation = generation

    async def _brought_to_head(self, state: State, inherited: State | None) -> State:
        if not state.position and (snapshot := await self.log.load_snapshot(self.session)):
            state = restored(snapshot[1]) or state
            self._snapshots.start_from(state)
        if inherited and not state.position:
            state = inherited
            self._snapshots.count_unseen(state.position)
        try:
            return await self._replay(state)
        except PastNeeded:
            state = await self._replay(BEGINNING)
            self._snapshots.hasten()
            return state.without_past()

    async def _replay(self, state: State, through: int | None = None) -> State:
        async for page in self.log.pages(self.session, state.position, through):
            state = rebuild(page, state)
            if through is None:
                self._snapshots.count(record.event for record in page)
        return state

    def _start_commit(self) -> None:
        batch = self._staged
        if self._committing or not batch or not batch.waiters:
            return
        self._committing, self._staged = batch, None
        try:
            append = self.log.appender(self.generation)
            outcome = append(self.session, self.committed.position, batch.payloads)
        except Exception as error:
            self._fail(error)
            return
        if outcome.done():
            self._land(batch, outcome)
        else:
            outcome.add_done_callback(partial(self._land, batch))

    def _land(self, batch: _Batch, outcome: "asyncio.Future[int]") -> None:
        if error := outcome.exception():
            self._fail(error)
            return
        before, self.committed, self._committing = self.committed, batch.state, None
        for listener in self.listeners:
            for position, event in enumerate(batch.events, before.position + 1):
                listener(Record(self.session, position, outcome.result(), event))
        log_commit(self.session, self.committed, batch.events)
        self._snapshots.count(batch.events)
        self._snapshot_if_due()
        for waiter in batch.waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._start_commit()

    def _fail(self, error: BaseException) -> None:
        for batch in filter(None, (self._committing, self._staged)):
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_exception(error)
        self.state, self._committing, self._staged = self.committed, None, None
        self.stale = self.stale or isinstance(error, Conflict)
        self.failures += 1

    def _snapshot_if_due(self) -> None:
        state = self.committed
        if self._snapshots.due(state):
            self._snapshots.start_from(state)
            self.log.save_snapshot(self.session, state.position, snapshot_of(state), self.generation)


def snapshot_of(state: State) -> bytes:
    return SNAPSHOT_VERSION + to_json(state.without_past())


def restored(snapshot: bytes) -> State | None:
    if not snapshot.startswith(SNAPSHOT_VERSION):
        return None
    try:
        return from_json(memoryview(snapshot)[len(SNAPSHOT_VERSION) :], _STATE)
    except ValueError:
        return None
