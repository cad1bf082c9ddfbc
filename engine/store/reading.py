"""Rows to records, checked on the way."""

from collections.abc import Container, Iterable, Iterator
from contextlib import closing

from foldlog.engine.store.recorder import FollowedRow, Recorder
from foldlog.engine.store.rows import NewerEvent, Packer, Row, damaged, to_record
from foldlog.projections.errors import DamagedLog
from foldlog.projections.events import Forked, Record

PAGE_EVENTS = 1024
PAGE_BYTES = 4 * 2**20

Followed = tuple[int, Record | DamagedLog | NewerEvent]


class Pager:
    """Reads a session from `after`, turning to a fork's source for the records that the fork inherits."""

    def __init__(
        self, recorder: Recorder, packer: Packer, session: str, after: int, through: int | None
    ) -> None:
        self._recorder, self._unpack, self._after = recorder, packer.unpack, after
        self._owners = {session: through}
        """The session, its source and so on, each with the last position that is wanted of it."""

    @property
    def has_more(self) -> bool:
        return bool(self._owners)

    def next_page(self) -> list[Record]:
        page: list[Record] = []
        while self._owners and not page:
            page = self._read(*next(reversed(self._owners.items())))
        return page

    def _read(self, owner: str, through: int | None) -> list[Record]:
        # A count, not an upper bound: a missing event at the end of the range then shows as a gap.
        limit = PAGE_EVENTS if through is None else max(0, min(PAGE_EVENTS, through - self._after))
        records: list[Record] = []
        size_bytes = 0
        with closing(self._recorder.select_rows(owner, self._after, limit)) as rows:
            for row in rows:
                if row[0] != self._after + 1:
                    self._turn_to_source(owner, row, through)
                    return records
                at_ms, payload = self._unpack(owner, row)
                records.append(to_record(owner, row[0], at_ms, payload))
                self._after += 1
                size_bytes += len(payload.data)
                if size_bytes >= PAGE_BYTES:
                    return records
        if len(records) < PAGE_EVENTS:
            del self._owners[owner]
            if self._owners and self._after != through:
                raise damaged(owner, self._after + 1, "the event is missing, and a fork needs it")
        return records

    def _turn_to_source(self, owner: str, row: Row, through: int | None) -> None:
        """`row` lies beyond the next position, which only a fork's first event may."""
        event = to_record(owner, row[0], *self._unpack(owner, row)).event if row[1] == Forked.topic else None
        if not isinstance(event, Forked) or event.source in self._owners:
            raise damaged(owner, self._after + 1, "the event is missing")
        self._owners[event.source] = row[0] - 1 if through is None else min(through, row[0] - 1)


def read_following(
    recorder: Recorder,
    packer: Packer,
    after: int,
    limit: int,
    max_bytes: int | None,
    topics: Container[str] | None,
) -> list[Followed]:
    found: list[Followed] = []
    size_bytes = 0
    with closing(recorder.select_following(after, max(limit, 0))) as rows:
        for number, name, position, topic, stored in rows if topics is None else _of_topics(rows, topics):
            try:
                at_ms, payload = packer.unpack(name, (position, topic, stored))
                size_bytes += len(payload.data)
                found.append((number, to_record(name, position, at_ms, payload)))
            except (DamagedLog, NewerEvent) as error:
                found.append((number, error))
            if max_bytes and size_bytes >= max_bytes:
                break
    return found


def _of_topics(rows: Iterable[FollowedRow], topics: Container[str]) -> Iterator[FollowedRow]:
    """The last row comes whatever its topic, so that a follower's place moves on."""
    row = None
    for row in rows:
        if row[3] in topics:
            yield row
    if row and row[3] not in topics:
        yield row
