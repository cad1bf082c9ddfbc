"""What every wire does to make a history acceptable, wherever that history came from."""

import json
import re
from abc import ABC, abstractmethod
from hashlib import blake2b
from typing import Any

import msgspec

from foldlog.engine.wires.extras import Json
from foldlog.projections.messages import Message, Opaque, Part, Reasoning, Text, ToolCall
from foldlog.projections.setup import Connection
from foldlog.projections.values import utf8, well_formed

# These are sent, so changing one changes how stored requests rebuild.
EMPTY = "(empty)"
FOREIGN_MEDIA = "(an attachment that this model cannot read)"
NO_PARAMETERS: Json = {"type": "object", "properties": {}}
PARAGRAPH = "\n\n"

_decode_object = msgspec.json.Decoder(dict).decode


def well_formed_json(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        return msgspec.json.encode(_well_formed_tree(body))


def _well_formed_tree(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else well_formed(value)
    if isinstance(value, dict):
        return {_well_formed_tree(key): _well_formed_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_well_formed_tree(item) for item in value]
    return value


def object_arguments(arguments: str) -> str:
    """`arguments` if it is a well-formed JSON object; else mended, or `{}` if it is no object at all."""
    try:
        _decode_object(arguments)
    except (ValueError, RecursionError):
        return _mended_arguments(arguments)
    return arguments


def _mended_arguments(arguments: str) -> str:
    try:
        value = json.loads(arguments)  # unlike msgspec, it reads lone surrogates
        return well_formed_json(value).decode() if isinstance(value, dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def is_blank(text: str) -> bool:
    return not text or text.isspace()


class Sender(ABC):
    """The base of each wire's encoder. It takes a history in order, a stretch at a time."""

    def __init__(self, connection: Connection, call_id_pattern: str | None) -> None:
        self.origin = connection.origin
        self.dialect = connection.dialect or {}
        self.replays_reasoning = connection.replays_reasoning
        self.sent_ids: dict[str, str] = {}
        """The id under which each call went out, for its result to use."""
        self._taken_ids: dict[str, None] = {}
        self._is_valid_id = re.compile(call_id_pattern).fullmatch if call_id_pattern else bool

    @abstractmethod
    def items(self, messages: tuple[Message, ...], items_before: int) -> list[Json]: ...

    @property
    def call_count(self) -> int:
        return len(self._taken_ids)

    def forget_calls_after(self, count: int) -> None:
        while len(self._taken_ids) > count:
            self._taken_ids.popitem()

    def parts(self, message: Message, own: bool) -> tuple[Part, ...]:
        """The parts that may go to this connection, without the extras that may not."""
        parts = message.parts
        if own:
            return parts if self.replays_reasoning else tuple([p for p in parts if type(p) is not Reasoning])
        for part in parts:
            if type(part) is Opaque or type(part) is Reasoning or part.extra:  # type: ignore[union-attr]
                return tuple(filter(None, map(_neutral, parts)))
        return parts

    def call_id(self, call: ToolCall, own: bool) -> str:
        """An id that this wire accepts. It depends only on earlier calls, so that the prefix is stable."""
        sent = call.id
        while not own and (sent in self._taken_ids or not self._is_valid_id(sent)):
            sent = short_id(f"{sent} {len(self._taken_ids)}")
        self._taken_ids[sent] = None
        self.sent_ids[call.id] = sent
        return sent


def short_id(seed: str) -> str:
    """Nine letters and digits, which even the strictest provider (Mistral) takes."""
    return blake2b(utf8(seed), digest_size=5).hexdigest()[:9]


def _neutral(part: Part) -> Part | None:
    if isinstance(part, Reasoning):
        return None
    if isinstance(part, Opaque):
        return Text(FOREIGN_MEDIA) if part.media else None
    return msgspec.structs.replace(part, extra=None)


def plain_text(parts: tuple[Part, ...], separator: str = PARAGRAPH) -> str | None:
    """The parts as one string, or None if a string can't hold them."""
    if len(parts) == 1:
        part = parts[0]
        return part.text if type(part) is Text and not part.extra else None
    texts = [part.text for part in parts if type(part) is Text and not part.extra]
    return separator.join(texts) if len(texts) == len(parts) else None
