"""The routes that clients use: the three wires, and all else of the provider's API."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web
from msgspec import Struct

from foldlog.engine.gateway import bodies
from foldlog.engine.gateway.conversations import Conversations
from foldlog.engine.gateway.downstream import Downstream
from foldlog.engine.gateway.guards import read_body
from foldlog.engine.gateway.managed import ManagedRequest
from foldlog.engine.gateway.metrics import Metrics
from foldlog.engine.gateway.owners import Owners, session_id
from foldlog.engine.gateway.refusals import Refused, Unmanageable, as_refusal, recorded_response
from foldlog.engine.gateway.relay import Relay
from foldlog.engine.gateway.requests import RequestReader
from foldlog.engine.gateway.settings import RETRY_HEADER, SESSION_HEADER, Settings
from foldlog.engine.gateway.upstream import Route, route_of
from foldlog.engine.providers.credentials import concealed
from foldlog.engine.providers.transport import exchange
from foldlog.engine.wires.wire import Wire
from foldlog.projections.errors import Conflict, ProviderError
from foldlog.projections.events import PassedThrough

UNMANAGED_SESSION = "unmanaged"

T = TypeVar("T")

_MODEL_CHARACTERS = 256
_CLIENT_HUNG_UP = 499


class _Call(Struct):
    http: web.Request
    route: Route
    downstream: Downstream
    body: bytes = b""
    handling: str = "passed"


@dataclass
class Proxy:
    conversations: Conversations
    owners: Owners
    metrics: Metrics
    settings: Settings
    _reader: RequestReader = field(default_factory=RequestReader)

    async def handle(self, http: web.Request) -> web.StreamResponse:
        route = route_of(http, self.settings)
        call, wire = _Call(http, route, Downstream(http)), route.wire
        started, status = time.perf_counter(), _CLIENT_HUNG_UP
        self.metrics.in_flight += 1
        try:
            call.body = await read_body(http)
            response = await (self._converse(call, wire) if wire else self._pass_through(call))
            status = response.status
            return response
        except Exception as error:
            status = as_refusal(error).status
            if call.downstream.has_begun:
                return call.downstream.break_off()
            raise
        finally:
            self.metrics.in_flight -= 1
            self.metrics.answered(
                wire.name if wire else "", call.handling, status, time.perf_counter() - started
            )

    def _owner_of(self, call: _Call, wire: Wire, body: bodies.Body) -> str:
        """Some relays take the key in the body or the path. A tool server's token, deeper in, may rotate."""
        in_body = concealed({name: value for name, value in body.fields.items() if isinstance(value, str)})[1]
        fields = [*call.http.headers.items(), *(call.http.query.items() if call.route.address.query else ())]
        for value in filter(None, (*in_body, call.route.path.removesuffix(wire.path))):
            fields.append(("key", value))
        return self.owners.of(fields)

    async def _converse(self, call: _Call, wire: Wire) -> web.StreamResponse:
        body = bodies.split(call.body, wire)
        owner, name = self._owner_of(call, wire, body), call.http.headers.get(SESSION_HEADER)
        id = None if name is None else session_id(name, owner)
        try:
            asked = await self._reader.read(body, wire, call.route.address.endpoint, owner)
        except Unmanageable as reason:
            await self._note_unmanaged(
                call, wire, body, str(reason), id or session_id(UNMANAGED_SESSION, owner)
            )
            return await self._pass_through(call)
        call.handling = "managed"
        return await _again_on_conflict(call, lambda: self._answer(call, asked, id))

    async def _note_unmanaged(self, call: _Call, wire: Wire, body: bodies.Body, reason: str, id: str) -> None:
        bodies.check_limits(call.body, wire)
        call.handling, call.downstream.session = "unmanaged", id
        model = str(body.fields.get("model", ""))[:_MODEL_CHARACTERS]
        event = PassedThrough(wire.name, model, reason, body.size_bytes)
        await _again_on_conflict(call, lambda: self.conversations.named(id).note(event))

    async def _answer(self, call: _Call, asked: ManagedRequest, id: str | None) -> web.StreamResponse:
        downstream, is_retry = call.downstream, RETRY_HEADER in call.http.headers
        relay = Relay(call.route, downstream, self.metrics, self.settings.timeout_seconds, asked)
        conversation = self.conversations.named(id) if id else await self.conversations.matching(asked)
        downstream.session = conversation.id
        try:
            await conversation.answer(asked, relay, named=id is not None, is_retry=is_retry)
        except ProviderError as error:
            if error.failure != relay.held_failure:
                if downstream.has_begun or error.kind == "unreachable":
                    raise
                return recorded_response(error.failure, conversation.id)
        return await downstream.finish()

    async def _pass_through(self, call: _Call) -> web.StreamResponse:
        downstream, seconds = call.downstream, self.settings.timeout_seconds
        try:
            # Any answer may be a stream, after which some servers hang up.
            async with exchange(
                call.route.address, call.route.path, call.body or None, seconds, True, call.http.method
            ) as answer:
                downstream.expect(answer)
                await downstream.release()
                while chunk := await answer.next_chunk():
                    downstream.hold(chunk)
                    await downstream.release()
        except ProviderError as error:
            raise Refused(502, "upstream_unreachable", call.route.address.redact(error.body)) from None
        return await downstream.finish()


async def _again_on_conflict(call: _Call, work: Callable[[], Awaitable[T]]) -> T:
    """Another process has written to the session, which the second try reads again."""
    try:
        return await work()
    except Conflict:
        if call.downstream.has_begun:
            raise
        return await work()
