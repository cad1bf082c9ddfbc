"""Time travel: a session's state at any position, and each of its requests as it was sent."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from foldlog.engine.wires.registry import WIRES
from foldlog.projections import events as e
from foldlog.projections.digests import DigestChecker
from foldlog.projections.errors import DamagedLog, Misuse
from foldlog.projections.evolve import rebuild
from foldlog.projections.messages import Message
from foldlog.projections.outgoing import connection_of, request_of
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection
from foldlog.projections.state import BEGINNING, State
from foldlog.replay.sources import open_source

Answer = e.ReplyReceived | e.RequestFailed | e.RequestInterrupted


@dataclass(frozen=True)
class PastRequest:
    """A session's requests count from 1, rejected and summary requests included."""

    number: int
    position: int
    started: e.RequestStarted
    connection: Connection
    request: Request = field(repr=False)
    answer: Answer | None = field(repr=False)
    """None while it is in flight, or if the process died first."""

    @property
    def has_body(self) -> bool:
        """False if another program sent it, or a provider that uses none of foldlog's wires."""
        return not self.started.imported and self.connection.wire in WIRES

    @property
    def body(self) -> bytes:
        """The bytes that the provider received."""
        if not self.has_body:
            raise Misuse(f"No foldlog wire sent request {self.number}, so only its `request` is known.")
        return WIRES[self.connection.wire].encode_request(self.connection, self.request)


class History:
    """One session's records, from its first position. It never writes, and never calls a model."""

    def __init__(self, records: Iterable[e.Record]) -> None:
        self.records = list(records)
        self._digests = DigestChecker()
        self._request_positions: list[int] = []
        for record in self.records:
            if isinstance(record.event, e.RequestStarted):
                self._request_positions.append(record.position)
            elif isinstance(record.event, e.Forked):  # what a fork inherits was sent by its source
                self._request_positions.clear()

    @classmethod
    async def read(cls, source: str | os.PathLike[str], session: str) -> Self:
        """From a database, which an engine may be writing to, or from a transcript."""
        pages = await (await open_source(source)).whole_session(session)
        return cls(record for page in pages for record in page.records)

    @property
    def request_count(self) -> int:
        return len(self._request_positions)

    def state_at(self, position: int) -> State:
        """The state just after the event at `position`. 0 is the beginning."""
        if not 0 <= position <= len(self.records):
            raise Misuse(f"There is no position {position}: the last is {len(self.records)}.")
        return rebuild(self.records[:position])

    def view_at(self, position: int) -> tuple[Message, ...]:
        """All that the model would have been shown just after the event at `position`."""
        return self.state_at(position).shown

    def request(self, number: int) -> PastRequest:
        """Raises `DamagedLog` if what is rebuilt does not match the digest that was recorded."""
        if not 1 <= number <= self.request_count:
            raise Misuse(f"There is no request {number}: the session made {self.request_count}.")
        return self._rebuilt(number, self.state_at(self._request_positions[number - 1]))

    def requests(self) -> Iterator[PastRequest]:
        state = BEGINNING
        for number, position in enumerate(self._request_positions, 1):
            state = rebuild(self.records[state.position : position], state)
            yield self._rebuilt(number, state)

    def _rebuilt(self, number: int, state: State) -> PastRequest:
        assert state.pending
        started, position = state.pending.request, state.position
        if not self._digests.matches(state, started):
            session = self.records[position - 1].session
            raise DamagedLog(session, position, f"request {number}, rebuilt, does not match its digest")
        later = (record.event for record in islice(self.records, position, None))
        answer = next((event for event in later if isinstance(event, Answer)), None)
        connection = connection_of(state, is_summary=started.summary is not None)
        return PastRequest(number, position, started, connection, request_of(state, started), answer)
