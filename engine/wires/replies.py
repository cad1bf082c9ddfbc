"""What reading a reply means on every wire."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from foldlog.engine.providers.protocol import Delta
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.options import output_cap
from foldlog.engine.wires.outgoing import short_id
from foldlog.engine.wires.sse import EventSplitter
from foldlog.projections.answers import CUTS, Completion, Failure, FailureKind, Finish, Usage
from foldlog.projections.errors import ProviderError
from foldlog.projections.messages import Extra, Message, Opaque, Part, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection
from foldlog.projections.values import Value, from_json, to_json

V = TypeVar("V", bound=Value)

WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What walking JSON of an unexpected shape raises."""

_OBJECT = msgspec.json.Decoder(Json)


def json_object(data: bytes) -> Json:
    return from_json(data, _OBJECT)


def json_text(value: object) -> str:
    return to_json(value).decode("utf-8", "surrogatepass")


def type_checked(value: V) -> V:
    """Structs don't check their fields, and a wrong type in the log could not be read back."""
    return msgspec.convert(msgspec.to_builtins(value), type(value))


def failed(kind: FailureKind, body: str) -> ProviderError:
    return ProviderError(Failure(kind, body=body))


class ReplyReader(ABC):
    """Reads one reply: whole with `read`, or as a stream with `feed` and then `finish`.

    Each raises `ProviderError`. An error that the provider put inside its reply has the kind `unknown`,
    for the caller to classify. Bodies are neither redacted nor shortened.
    """

    def __init__(self, connection: Connection, request: Request) -> None:
        self.connection, self.request = connection, request
        self.cap = output_cap(connection, request)
        self.ended = False
        """The stream's last event has come."""
        self.has_output = False
        """The model has begun to write, so the request was not too large."""
        self._events = EventSplitter()

    @abstractmethod
    def _completion(self, reply: Json) -> Completion: ...

    @abstractmethod
    def _take(self, event: Json) -> Iterable[Delta]: ...

    @abstractmethod
    def _assembled(self) -> Json | None:
        """The stream as the reply that would have come whole, or None if it stopped short."""

    def read(self, data: bytes) -> Completion:
        try:
            return self._completion(self._unless_error(data))
        except WRONG_SHAPE:
            raise self._malformed(data) from None

    def feed(self, chunk: bytes) -> list[Delta]:
        deltas: list[Delta] = []
        for data in self._events.feed(chunk):
            if data == b"[DONE]":
                self.ended = True
                continue
            try:
                deltas += [delta for delta in self._take(self._unless_error(data)) if _has_text(delta)]
            except WRONG_SHAPE:
                raise self._malformed(data) from None
        self.has_output = self.has_output or bool(deltas)
        return deltas

    def finish(self) -> Completion:
        try:
            self.feed(b"\n\n")  # the last event may lack its blank line
        except ProviderError as error:
            if error.kind != "malformed_reply":  # a torn event only shows that the stream stopped short
                raise
        reply = None
        with suppress(*WRONG_SHAPE):
            reply = self._assembled()
            if reply is None:
                raise failed("unreachable", "The stream ended before the reply was complete")
            return self._completion(reply)
        raise self._malformed(to_json(reply))

    def _unless_error(self, data: bytes) -> Json:
        value = json_object(data)
        if value.get("error") or "error" in (value.get("type"), value.get("object")):
            raise failed("unknown", data.decode(errors="replace"))
        return value

    def _malformed(self, data: bytes) -> ProviderError:
        text = data.decode(errors="replace") or "(no body)"
        return failed("malformed_reply", f"Not a reply of the {self.connection.wire} wire: {text}")

    def _complete(self, parts: list[Part], usage: Usage | None, finish: Finish) -> Completion:
        parts = [part for part in parts if not _is_void(part)]
        # A cap of 0 asks for no output, and only warms the prompt cache.
        had_no_room = finish == "length" and self.cap != 0 and not (usage and usage.output_tokens)
        if not parts and (finish == "window" or had_no_room):
            prompt_tokens = (usage and usage.input_tokens) or None
            body = f"The reply was cut ({finish}) before any output: the input fills the context window."
            body += f" It has {prompt_tokens} tokens." if prompt_tokens else ""
            raise ProviderError(Failure("context_overflow", body=body, prompt_tokens=prompt_tokens))
        needs_origin = any(isinstance(part, Opaque | Reasoning) or part.extra for part in parts)
        message = Message(
            "assistant",
            self._with_distinct_ids(parts),
            cut=finish in CUTS,
            origin=self.connection.origin if needs_origin else None,
        )
        return type_checked(Completion(message, usage if usage and usage.input_tokens > 0 else None, finish))

    def _with_distinct_ids(self, parts: list[Part]) -> tuple[Part, ...]:
        """Some servers leave ids out, and some number each reply's calls from zero."""
        if ToolCall not in map(type, parts):
            return tuple(parts)
        taken = {"", *[message.call_id for message in self.request.messages]}
        newest_position = self.request.messages[-1].position if self.request.messages else 0
        for index, part in enumerate(parts):
            if isinstance(part, ToolCall):
                call_id = part.id
                while call_id in taken:
                    call_id = short_id(f"{call_id} {newest_position} {len(taken)}")
                taken.add(call_id)
                parts[index] = msgspec.structs.replace(part, id=call_id)
        return tuple(parts)


def _has_text(delta: Delta) -> bool:
    if not isinstance(delta.text, str):
        raise TypeError("a delta is not text")
    return bool(delta.text)


def _is_void(part: Part) -> bool:
    return (
        isinstance(part, Text | Reasoning) and part.text == "" and (isinstance(part, Text) or not part.extra)
    )


def count(counts: Any, *path: str) -> int:
    """A number of tokens in nested usage objects, any of which may be missing or null."""
    for key in path:
        if not isinstance(counts, dict) or not (counts := counts.get(key)):
            return 0
    return int(counts) if isinstance(counts, (int, float)) and 0 < counts < 2**53 else 0


def kept(source: Json, *names: str) -> Extra:
    """Those of the named fields that hold something."""
    return {name: source[name] for name in names if source.get(name)} or None


def arguments_text(arguments: object) -> str:
    """Servers write no arguments as an empty string or as null, and a few send an object for its text."""
    if isinstance(arguments, str) and arguments:
        return arguments
    return json_text(arguments or {})
