"""Reading a client's history, at a cost that follows what is new in it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from sys import getsizeof

import msgspec

from foldlog.engine.gateway import bodies
from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.managed import ClientMessage
from foldlog.engine.gateway.memory import Memory
from foldlog.engine.gateway.pace import Pace
from foldlog.engine.gateway.refusals import Unmanageable
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.prefills import as_prefill
from foldlog.engine.wires.wire import Wire
from foldlog.projections.messages import Message, Text

REMEMBERED_BYTES = 256 * 2**20
_OVERHEAD_BYTES = 512
_SEGMENTS_JOINED = 16
_UNSETTLED_SEGMENTS = 2
"""At the end of a history, where a client moves its cache markers."""

_Hashed = tuple[Message, bytes]
_Key = tuple[bytes, str]


class Source(msgspec.Struct, frozen=True):
    """One owner, on one wire to one endpoint. Nothing that is remembered of one source serves another."""

    wire: Wire
    origin: str
    nothing: ClientMessage

    def key(self, last: ClientMessage, written: str) -> _Key:
        """Of a segment that comes after `last`."""
        return last.history_hash + self.origin.encode(), written


class _Segment(msgspec.Struct, gc=False):
    """A reply and all up to the next one, or what comes before the first. Or several of these, joined."""

    written: str
    system: tuple[Message, ...]
    said: tuple[ClientMessage, ...]
    last: ClientMessage
    size_bytes: int
    is_joined: bool = False
    next: _Key | None = None
    """The key of the segment that followed it last time."""


class HistoryReader:
    def __init__(self) -> None:
        self._segments, self._pace = Memory[_Segment](REMEMBERED_BYTES), Pace()

    async def read(
        self, opening: Sequence[Message], written: str, source: Source
    ) -> tuple[tuple[Message, ...], list[ClientMessage]]:
        """The system text and the history. `opening` is what the body has of them outside its list."""
        first = _placed("", _hashed(opening), source.nothing) if opening else None
        system, history = (first.system, list(first.said)) if first else ((), [])
        for step, run in enumerate(self._runs(written, source)):
            system += run[0].system
            for segment in run:
                history += segment.said
            await self._pace.before(step)
        _take_ending(history, source.nothing)
        return system, history

    def _runs(self, history: str, source: Source) -> Iterator[list[_Segment]]:
        """Each has the segments that follow byte for byte as they did last time, and one that was parsed."""
        at, previous, recall = 0, self._segment("", [], source.nothing, source), self._segments.get
        while at < len(history):
            run = [previous]
            while (known := recall(previous.next)) and history.startswith(known.written, at):
                run.append(previous := known)
                at += len(known.written)
            if len(run) > _SEGMENTS_JOINED + _UNSETTLED_SEGMENTS:
                self._join(run[1:-_UNSETTLED_SEGMENTS], source)
            if at < len(history):
                written, items = bodies.segment_at(history, at)
                if len(run) > 1 and _goes_on(run[-1], items[0]):
                    at -= len(run.pop().written)
                    written, items = bodies.segment_at(history, at)
                previous = self._segment(written, items, run[-1].last, source)
                run[-1].next = source.key(run[-1].last, previous.written)
                run.append(previous)
                at += len(written)
            yield run[1:]

    def _join(self, settled: list[_Segment], source: Source) -> None:
        """So that the next request recalls many in one step. The first stays, as it leads to the others."""
        anchor, loose = settled[0], list[_Segment]()
        for segment in settled[1:]:
            if segment.is_joined:
                anchor, loose = segment, []
                continue
            loose.append(segment)
            if len(loose) == _SEGMENTS_JOINED:
                joined = _joined(loose)
                anchor.next = source.key(anchor.last, joined.written)
                anchor, loose = self._segments.put(anchor.next, joined, joined.size_bytes), []

    def _segment(self, written: str, items: list[Json], last: ClientMessage, source: Source) -> _Segment:
        """After an edit or a delete, the later segments have moved, but need not be decoded again."""
        here, anywhere = source.key(last, written), ("moved", source.key(source.nothing, written))
        if known := self._segments.get(here):
            return known
        if moved := self._segments.get(anywhere):
            messages = _hashed(moved.system) + [(said.message, said.content_hash) for said in moved.said]
        else:
            items, is_later = bodies.checked_items(written, items), written.lstrip().startswith(",")
            messages = _hashed(source.wire.decode_items(items, source.origin, is_later))
        segment = self._segments.put(anywhere, _placed(written, messages, last), 0)
        return self._segments.put(here, segment, segment.size_bytes)


def _joined(some: list[_Segment]) -> _Segment:
    written, last = "".join([segment.written for segment in some]), some[-1]
    said = tuple([message for segment in some for message in segment.said])
    return _Segment(written, (), said, last.last, sum(each.size_bytes for each in some), True, last.next)


def _size_bytes(written: str, messages: list[_Hashed]) -> int:
    """As written and as decoded. One emoji makes each character of a text take four bytes."""
    texts = [part.text for message, _ in messages for part in message.parts if isinstance(part, Text)]
    decoded_bytes = max(len(written), sum(map(getsizeof, texts)))
    return len(written) + decoded_bytes + _OVERHEAD_BYTES * (len(messages) + 1)


def _goes_on(segment: _Segment, item: Json) -> bool:
    """`item` belongs to `segment`, which the end of an earlier history had cut short."""
    return segment.last.message.role == "assistant" or not bodies.is_models(item)


def _hashed(messages: Sequence[Message]) -> list[_Hashed]:
    return [(message, content_hash_of(message)) for message in messages]


def _placed(written: str, messages: list[_Hashed], last: ClientMessage) -> _Segment:
    leading = () if last.content_hash else (message for message, _ in messages)
    system = tuple(takewhile(lambda message: message.role == "system", leading))
    said = [last := last.followed_by(*each) for each in messages[len(system) :]]
    return _Segment(written, system, tuple(said), last, _size_bytes(written, messages))


def _take_ending(history: list[ClientMessage], nothing: ClientMessage) -> None:
    """The model's own output at the end is no reply that is done, but one that it is asked to go on with."""
    if not history:
        raise Unmanageable("there is no message to answer")
    if history[-1].awaited:
        raise Unmanageable("a tool call has no result")
    if history[-1].message.role != "assistant":
        return
    prefills = []
    while history and history[-1].message.role == "assistant":
        prefills.append(as_prefill(history.pop().message))
    last = history[-1] if history else nothing
    history += [last := last.followed_by(*each) for each in _hashed(prefills[::-1])]
