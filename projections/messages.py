"""Messages, in a form that belongs to no wire.

What a wire adds (signatures, cache markers, unknown fields) is kept in `extra`. A message's `origin`
names the connection that it came from: extras, reasoning and opaque parts go back there and nowhere else.
"""

import base64
from typing import Any, Literal, Self

from foldlog.projections.values import Value

Extra = dict[str, Any] | None
Role = Literal["system", "user", "assistant", "tool"]


class Text(Value, frozen=True, tag="text"):
    text: str
    extra: Extra = None


class Image(Value, frozen=True, tag="image"):
    """An image at a web address, or inline as a `data:` URL."""

    url: str
    extra: Extra = None

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        return cls(f"data:{media_type};base64,{base64.b64encode(data).decode()}")


class Reasoning(Value, frozen=True, tag="reasoning"):
    text: str
    extra: Extra = None


class ToolCall(Value, frozen=True, tag="call"):
    """`arguments` is the JSON text as the model wrote it, which may not parse."""

    id: str
    name: str
    arguments: str
    extra: Extra = None


class Opaque(Value, frozen=True, tag="opaque"):
    """A block that only its own wire understands. `media` marks documents, audio and the like."""

    block: dict[str, Any]
    media: bool = False


Part = Text | Image | Reasoning | ToolCall | Opaque
Content = str | Text | Image


class Message(Value, frozen=True):
    """`position` is that of the event that brought the message: edits, deletes and rewinds name it."""

    role: Role
    parts: tuple[Part, ...]
    call_id: str | None = None
    is_error: bool = False
    cut: bool = False
    origin: str | None = None
    extra: Extra = None
    position: int = 0

    @classmethod
    def system(cls, text: str) -> Self:
        return cls("system", (Text(text),))

    @classmethod
    def user(cls, *content: Content) -> Self:
        return cls("user", as_parts(content))

    @classmethod
    def assistant(cls, *content: str | Part) -> Self:
        return cls("assistant", as_parts(content))

    @classmethod
    def result(cls, call_id: str, *content: Content, is_error: bool = False) -> Self:
        return cls("tool", as_parts(content), call_id, is_error)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple([part for part in self.parts if isinstance(part, ToolCall)])

    @property
    def has_media(self) -> bool:
        return any(map(is_media, self.parts))

    @property
    def has_reasoning(self) -> bool:
        return Reasoning in map(type, self.parts)


def as_parts(content: tuple[str | Part, ...]) -> tuple[Part, ...]:
    return tuple([Text(part) if isinstance(part, str) else part for part in content])


def is_media(part: Part) -> bool:
    return isinstance(part, Image) or (isinstance(part, Opaque) and part.media)
