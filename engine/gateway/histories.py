"""Reading a client's request, at a cost that follows what is new in it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec

from foldlog.engine.gateway import bodies
from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.managed import ClientMessage, ManagedRequest
from foldlog.engine.gateway.memory import Memory
from foldlog.engine.gateway.pace import Pace
from foldlog.engine.gateway.refusals import Unmanageable
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.incoming import ClientRequest
from foldlog.engine.wires.prefills import as_prefill
from foldlog.engine.wires.wire import Wire
from foldlog.projections.errors import Misuse
from foldlog.projections.messages import Message
from foldlog.projections.setup import Connection, ToolSpec

REMEMBERED_HISTORY_BYTES = 64 * 2**20
REMEMBERED_TOOL_BYTES = 8 * 2**20

_MESSAGE_OVERHEAD_BYTES = 512
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "background")

_Key = tuple[bytes, str]
"""The hash of a history, and the segment that follows it."""


class _Segment(msgspec.Struct, gc=False):
    written: str
    system: tuple[Message, ...]
    said: tuple[ClientMessage, ...]
    next: _Key | None = None
    """What followed it last time."""


class _Source(NamedTuple):
    """One owner on one wire. Nothing that is remembered of one source serves another."""

    wire: Wire
    origin: str
    nothing: ClientMessage

    def decoded(self, body: Json) -> ClientRequest:
        try:
            return self.wire.decode_request(body, self.origin)
        except Misuse:  # its text may quote the body
            raise Unmanageable(bodies.UNKNOWN_SHAPE) from None


class HistoryReader:
    def __init__(self) -> None:
        self._pace = Pace()
        self._segments = Memory[_Segment](REMEMBERED_HISTORY_BYTES)
        self._tools = Memory[tuple[ToolSpec, ...]](REMEMBERED_TOOL_BYTES)

    async def read(self, body: bodies.Body, wire: Wire, endpoint: str, owner: str) -> ManagedRequest:
        """Raises `Unmanageable`."""
        _check_options(body.fields)
        origin = Connection(wire.name, "", endpoint, relayed=True).origin
        source = _Source(wire, origin, ClientMessage.nothing(owner, wire.name))
        no_history: Json = {wire.history_field: []} if body.history else {}
        request, model, options = source.decoded(body.fields | no_history)
        options = {name: value for name, value in options.items() if name not in no_history}
        opening = _placed("", _hashed(request.messages), source.nothing)
        system, history = opening.system, list(opening.said)
        for step, run in enumerate(self._runs(body.history, source)):
            system += run[0].system
            for segment in run:
                history += segment.said
            await self._pace.before(step)
        _take_ending(history, source.nothing)
        connection = Connection(
            wire.name, model, endpoint, None, request.max_output_tokens, True, options or None, relayed=True
        )
        tools = self._tools_in(body.tools, source) if body.tools else request.tools
        return ManagedRequest(owner, connection, system, tools, history, request.streamed, body.size_bytes)

    def _runs(self, history: str, source: _Source) -> Iterator[list[_Segment]]:
        """Each is one segment that was scanned, and those that follow it byte for byte as they did before."""
        at, last, previous, recall = len("["), source.nothing, None, self._segments.get
        while at < len(history):
            run = [segment := self._segment(bodies.segment_at(history, at), last, source)]
            if previous:
                previous.next = last.history_hash, segment.written
            at += len(segment.written)
            while (known := recall(segment.next)) and history.startswith(known.written, at):
                run.append(segment := known)
                at += len(known.written)
            if len(run) > 1 and at < len(history):  # what comes now may belong to the last segment
                at -= len(run.pop().written)
            yield run
            previous = run[-1]
            last = previous.said[-1] if previous.said else last

    def _segment(self, written: str, last: ClientMessage, source: _Source) -> _Segment:
        """After an edit or a delete, the later segments have moved, but need not be decoded again."""
        key, anywhere = (last.history_hash, written), (source.nothing.history_hash, "anywhere", written)
        if known := self._segments.get(key):
            return known
        if moved := self._segments.get(anywhere):
            messages = [*_hashed(moved.system), *[(said.message, said.content_hash) for said in moved.said]]
        else:
            messages = _hashed(source.decoded(bodies.with_history(written, source.wire)).request.messages)
        segment = self._segments.put(anywhere, _placed(written, messages, last), 0)
        return self._segments.put(key, segment, len(written) + _MESSAGE_OVERHEAD_BYTES * len(messages))

    def _tools_in(self, written: str, source: _Source) -> tuple[ToolSpec, ...]:
        key = source.nothing.history_hash, written
        return self._tools.get(key) or self._tools.put(
            key, source.decoded(bodies.with_tools(written, source.wire)).request.tools, len(written)
        )


def _hashed(messages: Sequence[Message]) -> list[tuple[Message, bytes]]:
    return [(message, content_hash_of(message)) for message in messages]


def _placed(written: str, messages: list[tuple[Message, bytes]], last: ClientMessage) -> _Segment:
    leading = () if last.content_hash else (message for message, _ in messages)
    system = tuple(takewhile(lambda message: message.role == "system", leading))
    said = [last := last.followed_by(*each) for each in messages[len(system) :]]
    return _Segment(written, system, tuple(said))


def _check_options(fields: Json) -> None:
    if held := next(filter(fields.get, _HELD_BY_PROVIDER), None):
        raise Unmanageable(f"the provider holds the history ({held})")
    if fields.get("n") not in (None, 1):
        raise Unmanageable("several replies are asked for (n)")


def _take_ending(history: list[ClientMessage], nothing: ClientMessage) -> None:
    """The model's own output at the end is no reply that is done, but one that it is asked to go on with."""
    if not history:
        raise Unmanageable("there is no message to answer")
    if history[-1].awaited:
        raise Unmanageable("a tool call has no result")
    prefills = []
    while history and history[-1].message.role == "assistant":
        prefills.append(as_prefill(history.pop().message))
    last = history[-1] if history else nothing
    history += [last := last.followed_by(*each) for each in _hashed(prefills[::-1])]
