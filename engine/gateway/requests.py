"""A client's body as a request that the gateway manages."""

from typing import NamedTuple

from foldlog.engine.gateway import bodies
from foldlog.engine.gateway.histories import HistoryReader, Source
from foldlog.engine.gateway.managed import ClientMessage, ManagedRequest
from foldlog.engine.gateway.memory import Memory
from foldlog.engine.gateway.refusals import Unmanageable
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.wire import Wire
from foldlog.projections.errors import Misuse
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec

REMEMBERED_BYTES = 8 * 2**20
_OVERHEAD_BYTES = 2_048
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "background")


class _Head(NamedTuple):
    """A body without its two lists."""

    source: Source
    connection: Connection
    request: Request


class RequestReader:
    """Tools are remembered apart from the other fields, which may hold a time or a counter."""

    def __init__(self) -> None:
        self._histories = HistoryReader()
        self._heads = Memory[_Head](REMEMBERED_BYTES)
        self._tools = Memory[tuple[ToolSpec, ...]](REMEMBERED_BYTES)

    async def read(self, body: bodies.Body, wire: Wire, endpoint: str, owner: str) -> ManagedRequest:
        """Raises `Unmanageable`."""
        key = owner, wire.name, endpoint, body.written_fields, bool(body.history)
        try:
            source, connection, request = self._heads.get(key) or self._heads.put(
                key, _head(body, wire, endpoint, owner), len(body.written_fields) + _OVERHEAD_BYTES
            )
            tools = self._tools_in(body.written_tools, source) if body.written_tools else request.tools
            system, history = await self._histories.read(request.messages, body.history, source)
        except Misuse:  # its text may quote the body
            raise Unmanageable(bodies.UNKNOWN_SHAPE) from None
        return ManagedRequest(owner, connection, system, tools, history, request.streamed, body.size_bytes)

    def _tools_in(self, written: bytes, source: Source) -> tuple[ToolSpec, ...]:
        key = source.nothing.history_hash, source.origin, written
        if known := self._tools.get(key):
            return known
        fields: Json = bodies.parsed(b'{"tools":%s}' % written) | {source.wire.history_field: []}
        tools = source.wire.decode_request(fields, source.origin).request.tools
        return self._tools.put(key, tools, len(written) + _OVERHEAD_BYTES)


def _head(body: bodies.Body, wire: Wire, endpoint: str, owner: str) -> _Head:
    _check_options(body.fields)
    origin = Connection(wire.name, "", endpoint, relayed=True).origin
    no_history: Json = {wire.history_field: []} if body.history else {}
    request, model, options = wire.decode_request(body.fields | no_history, origin)
    options = {name: value for name, value in options.items() if name not in no_history}
    connection = Connection(
        wire.name, model, endpoint, None, request.max_output_tokens, True, options or None, relayed=True
    )
    return _Head(Source(wire, origin, ClientMessage.nothing(owner, wire.name)), connection, request)


def _check_options(fields: Json) -> None:
    if held := next(filter(fields.get, _HELD_BY_PROVIDER), None):
        raise Unmanageable(f"the provider holds the history ({held})")
    if fields.get("n") not in (None, 1):
        raise Unmanageable("several replies are asked for (n)")
