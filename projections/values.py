"""Immutable values and their JSON. Any Python string survives the round trip."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


class Value(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """Defaults are left out of the log, so changing one changes the format.

    A session holds thousands, in no cycle, so the garbage collector leaves them alone. A value that
    refers to a live object says `gc=True`.
    """


def to_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # msgspec refuses lone surrogates
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return utf8(text)


def from_json(data: bytes | memoryview, decoder: "msgspec.json.Decoder[T]") -> T:
    """Raises `ValueError` if `data` is not JSON of the decoder's type."""
    try:
        return decoder.decode(data)
    except ValueError:  # perhaps only a lone surrogate, raw or escaped
        kind: Any = decoder.type
        value: T = msgspec.convert(json.loads(bytes(data)), kind)
        return value


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def well_formed(text: str) -> str:
    """`text` with each lone surrogate replaced, so that it can be sent or printed."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
