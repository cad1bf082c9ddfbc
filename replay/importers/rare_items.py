"""What a model was shown, but only its own wire could send again, turned into text, images and calls."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from foldlog.engine.wires.extras import Json
from foldlog.projections.messages import Image, Message, Opaque, Part, Text

SPEAKERS = ("system", "developer", "user", "assistant")
"""The roles whose `name` says who speaks. On any other item it is a tool's."""


class Calls:
    """Rewrites older spellings of calls and results as the Chat wire now has them."""

    def __init__(self) -> None:
        self._count = 0

    def regular(self, item: Any) -> Any:
        match item:
            case {"function_call": dict(function)} if not item.get("tool_calls"):
                self._count += 1
                return {**item, "tool_calls": [{"id": self._last_id, "function": function}]}
            case {"role": "function"}:
                return {**item, "role": "tool", "tool_call_id": self._last_id}
            case {"role": "tool"} if "tool_call_id" not in item:  # SWE-agent names the call in a list
                ids = item.get("tool_call_ids")
                return {**item, "tool_call_id": ids[0] if isinstance(ids, list) and ids else ""}
        return item

    @property
    def _last_id(self) -> str:
        return f"function_{self._count}"


def regular_fields(fields: Json) -> Json:
    """Tools were once called functions."""
    if isinstance(functions := fields.get("functions"), list) and not fields.get("tools"):
        return {**fields, "tools": [{"function": function} for function in functions]}
    return fields


def neutral(message: Message) -> Message:
    parts = [shown for part in message.parts for shown in _shown(part)]
    match message.extra:
        case {"refusal": str(text)} | {"audio": {"transcript": str(text)}} if text:
            parts.append(Text(text))
    return replace(message, parts=tuple(parts))


def named(message: Message, name: str) -> Message:
    """Only the Chat wire has a field for the speaker, so the name goes before the text."""
    if message.role == "tool":
        return message
    parts = [*message.parts]
    for at, part in enumerate(parts):
        if isinstance(part, Text):
            parts[at] = Text(f"{name}: {part.text}")
            break
    else:
        parts.append(Text(f"{name}:"))
    return replace(message, parts=tuple(parts))


def _shown(part: Part) -> Iterator[Part]:
    """A list may also mix the blocks of several wires, and each leaves the others' opaque."""
    block = part.block if isinstance(part, Opaque) else {}
    match block:
        case {"refusal": str(text)} | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            yield Text(text)
        case {"image_url": str(url) | {"url": str(url)}} | {"type": "image", "source": {"url": str(url)}}:
            yield Image(url)
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            yield Image(f"data:{media_type};base64,{data}")
        case (
            {"role": "assistant", "content": inner}
            | {"type": "search_result", "content": inner}
            | {"type": "document", "source": {"type": "text", "data": inner} | {"content": inner}}
        ) if isinstance(inner, str | list):
            yield from _within(block, inner)
        case _:
            yield part


def _within(block: Json, content: str | list[Any]) -> Iterator[Part]:
    for each in block.get("title"), block.get("source"), block.get("context"), content:
        if isinstance(each, str):
            yield Text(each)
    for inner in content if isinstance(content, list) else ():
        if isinstance(inner, dict):
            yield from _shown(Opaque(inner))
