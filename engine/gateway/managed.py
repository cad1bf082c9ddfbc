"""A request that the gateway manages, and the hashes by which its session is found."""

import msgspec

from foldlog.engine.gateway.hashes import hashed
from foldlog.engine.gateway.refusals import Unmanageable
from foldlog.projections.messages import Message
from foldlog.projections.setup import Connection, ToolSpec


class ClientMessage(msgspec.Struct, frozen=True, gc=False):
    """A message in a client's history."""

    message: Message
    content_hash: bytes
    history_hash: bytes
    """A running hash of the owner, the wire and each content hash up to here."""
    awaited: tuple[str, ...]
    """The calls that have no result yet."""

    @classmethod
    def nothing(cls, owner: str, wire: str) -> "ClientMessage":
        return cls(Message("system", ()), b"", hashed(f"{owner} {wire}".encode()), ())

    def followed_by(self, message: Message, content_hash: bytes) -> "ClientMessage":
        if message.role == "tool":
            if message.call_id not in self.awaited:
                raise Unmanageable("a tool result answers no call")
            awaited = tuple([id for id in self.awaited if id != message.call_id])
        elif self.awaited:
            raise Unmanageable("a tool call has no result")
        else:
            calls = message.calls
            awaited = tuple({call.id for call in calls if call.id and message.role == "assistant"})
            if len(awaited) < len(calls):
                raise Unmanageable("the tool calls of a reply have no distinct ids")
        return ClientMessage(message, content_hash, hashed(self.history_hash + content_hash), awaited)


class ManagedRequest(msgspec.Struct, frozen=True):
    """A client's request, in the terms of a session. The connection holds its options and its output cap."""

    owner: str
    connection: Connection
    system: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    history: list[ClientMessage]
    streamed: bool
    body_bytes: int


def exchange_hash(owner: str, answered: ClientMessage, reply_hash: bytes) -> bytes:
    """Leads to a session from one reply and what it answered, whatever has become of the earlier history."""
    return hashed(owner.encode() + answered.content_hash + reply_hash)


def reply_hashes(owner: str, answered: ClientMessage, reply_hash: bytes) -> tuple[bytes, bytes]:
    return hashed(answered.history_hash + reply_hash), exchange_hash(owner, answered, reply_hash)
