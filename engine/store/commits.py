"""Group commit: many sessions' appends in one transaction, each with an outcome of its own."""

import itertools
import os
from collections.abc import Callable, Sequence

from eventsourcing.persistence import DataError, IntegrityError, StoredEvent
from msgspec import Struct

from foldlog.engine.store.codec import Payload, elder_in, encode
from foldlog.engine.store.recorder import Batches, NewEvent, Recorder
from foldlog.engine.store.rows import MARK_BITS, Packer
from foldlog.projections.errors import Conflict, StoreError
from foldlog.projections.events import DELETIONS, SessionDeleted


class Append(Struct, frozen=True, gc=False):
    session: str
    expected: int
    payloads: tuple[Payload, ...]
    generation: int = 0


class Committer:
    def __init__(self, recorder: Recorder, packer: Packer, clock: Callable[[], float]) -> None:
        self._recorder, self._packer, self._clock = recorder, packer, clock
        self._marks = itertools.count(int.from_bytes(os.urandom(MARK_BITS // 8)))

    def commit(self, appends: Sequence[Append]) -> list[int | StoreError]:
        """For each append, the commit's time in ms or why it failed."""
        try:
            at_ms = self._now_ms()
            batch = [self.stored(append, at_ms) for append in appends]
        except Exception as error:
            return [_failure(append.session, append.expected, error) for append in appends]
        return [failure or at_ms for failure in self._insert(batch)]

    def commit_batches(self, batches: Batches) -> None:
        """All of them, or none."""
        try:
            self._recorder.insert_batches(batches)
        except Exception as error:
            if failure := self._unless_landed(next(iter(batches()))[0], error):
                raise failure from error

    def stored(self, append: Append, at_ms: int) -> list[NewEvent]:
        session, mark, first = append.session, next(self._marks) % 2**MARK_BITS, append.expected + 1
        return [
            NewEvent(
                session,
                position,
                payload.topic,
                self._packer.pack(session, position, payload, at_ms=at_ms, mark=mark),
                append.generation if position == first else None,
                elder_in(payload, position),
            )
            for position, payload in enumerate(append.payloads, first)
        ]

    def tombstone(self, session: str, generation: int) -> NewEvent:
        append = Append(DELETIONS, generation - 1, (encode(SessionDeleted(session)),), generation)
        return self.stored(append, self._now_ms())[0]

    def _now_ms(self) -> int:
        return round(self._clock() * 1000)

    def _insert(self, batch: list[list[NewEvent]]) -> list[StoreError | None]:
        try:
            self._recorder.insert_events([event for events in batch for event in events])
        except Exception as error:
            # One append can spoil the batch, and the database does not say which. Halving finds it.
            if isinstance(error, IntegrityError | DataError) and len(batch) > 1:
                middle = len(batch) // 2
                return self._insert(batch[:middle]) + self._insert(batch[middle:])
            return [self._unless_landed(events[0], error) for events in batch]
        return [None] * len(batch)

    def _unless_landed(self, first: StoredEvent, error: Exception) -> StoreError | None:
        """An error can follow a commit that worked, so only the log can say what happened."""
        session, expected = str(first.originator_id), first.originator_version - 1
        try:
            return None if self._recorder.holds(first) else _failure(session, expected, error)
        except Exception:
            failure = _failure(session, expected, error)
            return type(failure)(f"{failure} Reopen session {session!r} to see whether the append landed.")


def _failure(session: str, expected: int, error: Exception) -> StoreError:
    failure: StoreError
    if isinstance(error, IntegrityError):
        failure = Conflict(
            f"Session {session!r} is not at position {expected}: another writer has changed it. "
            "Reopen the session to go on from where it is now."
        )
    elif isinstance(error, DataError):
        failure = StoreError(f"An event of session {session!r} is too large to store. Split its content.")
    elif isinstance(error, StoreError):
        failure = StoreError(str(error))  # a copy, or all callers would share one traceback
    else:
        failure = StoreError(f"Cannot append to session {session!r}: {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
