"""One wire format, in both directions."""

from collections.abc import Callable
from dataclasses import dataclass

from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.incoming import ClientRequest
from foldlog.engine.wires.outgoing import well_formed_json
from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.replies import WRONG_SHAPE, ReplyReader, json_object, type_checked
from foldlog.projections.answers import Completion
from foldlog.projections.errors import Misuse
from foldlog.projections.messages import Message
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection


@dataclass(frozen=True)
class Wire:
    name: str
    path: str
    """What follows a base URL that ends in the API's version."""
    history_field: str
    owned_fields: tuple[str, ...]
    """The fields of a body that come from the session, and so cannot be options."""
    reader: Callable[[Connection, Request], ReplyReader]
    """Makes the reader of one reply, which assembles a stream from its bytes."""
    _encode: Callable[[Connection, Request, Progress], Json]
    _decode: Callable[[Json, str], ClientRequest]
    _decode_items: Callable[[list[Json], str, bool], list[Message]]

    def encode_request(
        self, connection: Connection, request: Request, progress: Progress | None = None
    ) -> bytes:
        """The same two values give the same bytes, in every release, and whatever `progress` has seen."""
        return well_formed_json(self._encode(connection, request, progress or Progress()))

    def decode_reply(self, data: bytes, connection: Connection, request: Request) -> Completion:
        return self.reader(connection, request).read(data)

    def decode_request(self, body: bytes | Json, origin: str) -> ClientRequest:
        """What the wire adds is kept for the connection that `origin` names. Raises `Misuse`."""
        try:
            decoded = self._decode(json_object(body) if isinstance(body, bytes) else body, origin)
            return decoded._replace(request=type_checked(decoded.request))
        except WRONG_SHAPE as error:
            raise self._misuse(error) from None

    def decode_items(self, items: list[Json], origin: str, follows_prompt: bool) -> tuple[Message, ...]:
        """A part of a history: its start, or one that `follows_prompt` or results. Raises `Misuse`."""
        try:
            return type_checked(Request(tuple(self._decode_items(items, origin, follows_prompt)))).messages
        except WRONG_SHAPE as error:
            raise self._misuse(error) from None

    def _misuse(self, error: Exception) -> Misuse:
        problem = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        return Misuse(f"The body is not a request of the {self.name} wire: {problem}.")
