"""The provider of one client request. It uses the client's credentials, and passes on the reply's bytes."""

from msgspec.structs import replace

from foldlog.engine.gateway import stream_usage
from foldlog.engine.gateway.downstream import Downstream
from foldlog.engine.gateway.managed import ManagedRequest
from foldlog.engine.gateway.metrics import Metrics
from foldlog.engine.gateway.upstream import Route
from foldlog.engine.providers.credentials import concealed, secrets_in_path
from foldlog.engine.providers.failures import explained, refusal
from foldlog.engine.providers.protocol import Delta, OnDelta
from foldlog.engine.providers.transport import Response, exchange
from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.replies import ReplyReader
from foldlog.projections.answers import Completion, Failure
from foldlog.projections.errors import ProviderError
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.state import NO_CONNECTION


def credentials_in(connection: Connection, tools: tuple[ToolSpec, ...]) -> list[str]:
    """Those in a body, such as a tool server's token. In the log, each is only a placeholder."""
    places = connection.options, *[tool.extra for tool in tools]
    return [credential for fields in places for credential in concealed(fields)[1]]


class Relay:
    def __init__(
        self,
        route: Route,
        downstream: Downstream,
        metrics: Metrics,
        timeout_seconds: float,
        asked: ManagedRequest | None = None,
    ) -> None:
        """`asked` has, in its options and tools, the credentials that the log lacks."""
        assert route.wire
        self.connection, self.downstream = NO_CONNECTION, downstream
        self._progress: Progress | None = None
        self.held_failure: Failure | None = None
        """The failure whose whole answer `downstream` holds, as the provider gave it."""
        self._wire, self._route, self._asked = route.wire, route, asked
        self._metrics, self._timeout_seconds = metrics, timeout_seconds

    def take_over(self, connection: Connection, progress: Progress) -> None:
        """Goes on from where the session's last relay stopped."""
        self.connection, self._progress = connection, progress

    async def complete(self, request: Request, on_delta: OnDelta) -> Completion:
        wire, address, response = self._wire, self._route.address, None
        body = self._encoded(request)
        self.held_failure, is_held = None, False
        try:
            async with exchange(
                address, self._route.path, body, self._timeout_seconds, request.streamed
            ) as response:
                outcome, is_held = await self._receive(response, request, on_delta), True
        except ProviderError as error:
            outcome = error
        finally:
            address.headers.pop("idempotency-key", None)  # any further attempt is another request
        if isinstance(outcome, Completion):
            self._metrics.attempted(request, "accepted", outcome.usage)
            return replace(outcome, message=replace(outcome.message, origin=self.connection.origin))
        self._learn_credentials()
        failure = explained(outcome.failure, response, address, wire.path)
        self._metrics.attempted(request, failure.kind, None)
        if is_held and not (failure.kind == "unreachable" and not self.downstream.has_begun):
            self.held_failure = failure
        raise ProviderError(failure)

    def _learn_credentials(self) -> None:
        """Those outside the headers, which an error may quote too."""
        address, asked = self._route.address, self._asked
        address.also_redact(secrets_in_path("", self._route.path))
        address.also_redact(credentials_in(asked.connection, asked.tools) if asked else [])

    def _encoded(self, request: Request) -> bytes:
        connection = self.connection
        if self._asked:
            if (options := self._asked.connection.options) != connection.options:
                connection = replace(connection, options=options)
            request = replace(request, tools=self._asked.tools) if request.tools else request
        return self._wire.encode_request(connection, request, self._progress)

    async def _receive(
        self, response: Response, request: Request, on_delta: OnDelta
    ) -> Completion | ProviderError:
        """An error is raised only if the answer did not arrive whole."""
        # The client will echo the ids of calls as they are, so the reader must see none that it could avoid.
        reader = self._wire.reader(self.connection, replace(request, messages=()))
        is_stream = response.ok and response.is_stream
        self.downstream.expect(response, hides_usage=is_stream and stream_usage.is_added(self.connection))
        if is_stream:
            return await self._follow(response, reader, None if request.is_summary else on_delta)
        self.downstream.hold(data := await response.read())
        try:
            return reader.read(data) if response.ok else refusal(response, data)
        except ProviderError as error:
            return error

    async def _follow(
        self, response: Response, reader: ReplyReader, on_delta: OnDelta | None
    ) -> Completion | ProviderError:
        """Holds the start until output begins, as an overflow may come first, and the end for the commit."""
        downstream, error = self.downstream, None
        while not reader.ended and (chunk := await response.next_chunk()):
            downstream.hold(chunk)
            try:
                if not error:
                    reader.feed(chunk)
            except ProviderError as raised:
                error = raised
            # The client may be able to read what foldlog cannot.
            is_unreadable = error is not None and error.kind == "malformed_reply"
            if error and not (on_delta and (is_unreadable or downstream.has_begun)):
                return error
            if on_delta and (reader.has_output or is_unreadable) and not reader.ended:
                on_delta(Delta(""))
                await downstream.release()
        downstream.hold(await response.linger())
        try:
            return error or reader.finish()
        except ProviderError as raised:
            return raised
