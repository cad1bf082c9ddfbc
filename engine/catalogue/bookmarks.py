"""A follower's place in the log, with the evidence that it is still the same log."""

from hashlib import blake2b

import msgspec

from foldlog.engine.store.log import Log
from foldlog.engine.store.reading import Followed
from foldlog.engine.store.recorder import EVERY_SESSION, owner_of
from foldlog.projections.events import DELETIONS, Record, SessionDeleted
from foldlog.projections.values import from_json, to_json

_SESSIONS_MARKED = 32


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """An event that was read, by its place in the order of the whole log."""

    number: int
    fingerprint: bytes

    @classmethod
    def of(cls, followed: Followed) -> "Mark":
        number, record = followed
        identity = record if isinstance(record, Record) else (record.session, record.position)
        return cls(number, blake2b(to_json(identity), digest_size=16).digest())


class Bookmark(msgspec.Struct, frozen=True):
    marks: dict[str, Mark] = {}
    """The last event of each of the sessions written to last, newest first. Any may get deleted."""
    deletions: int = 0
    """How many have been read."""

    @classmethod
    def decode(cls, stored: bytes) -> "Bookmark":
        return from_json(stored, _BOOKMARK)

    @property
    def number(self) -> int:
        return next((mark.number for mark in self.marks.values()), 0)

    async def found_in(self, log: Log) -> "Bookmark | None":
        """Less the marks that a deletion took away. None if this may be another log, or a restored one."""
        marks = self.marks.copy()
        for session, mark in self.marks.items():
            if [mark] == [*map(Mark.of, await log.follow(mark.number - 1, 1))]:
                return Bookmark(marks, self.deletions)
            if session == EVERY_SESSION or await log.generation(session) <= self.deletions:
                return None
            del marks[session]
        return None if self.marks else self

    def after(self, page: list[Followed]) -> "Bookmark":
        marks: dict[str, Mark] = {}
        for followed in reversed(page):
            if (session := owner_of(followed[1].session)) not in marks:
                marks[session] = Mark.of(followed)
                if len(marks) == _SESSIONS_MARKED:
                    break
        deleted = deletions_in(page)
        earlier = [
            (name, mark) for name, mark in self.marks.items() if not (name in marks or name in deleted)
        ]
        marks.update(earlier[: _SESSIONS_MARKED - len(marks)])
        return Bookmark(marks, max(deleted.values(), default=self.deletions))


def deletions_in(page: list[Followed]) -> dict[str, int]:
    """The sessions that were deleted, each with the generation that follows."""
    return {
        record.event.session: record.position
        for _, record in page
        if record.session == DELETIONS
        and isinstance(record, Record)
        and isinstance(record.event, SessionDeleted)
    }


_BOOKMARK = msgspec.json.Decoder(Bookmark)
