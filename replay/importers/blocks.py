"""Content blocks, which the agents' transcripts spell almost alike.

Signatures, cache markers and the insides of blocks that only one provider reads are skipped unread: they
could go back to no connection of ours.
"""

from typing import Any

from msgspec import Raw, Struct

from foldlog.projections.messages import Image, Opaque, Part, Reasoning, Text, ToolCall

ABSENT = Raw(b"null")

_TEXTS = frozenset({"text", "input_text", "output_text"})
_MEDIA = frozenset({"image", "input_image", "document", "input_file", "input_audio"})


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = ABSENT
    arguments: Raw = ABSENT
    tool_use_id: str | None = None
    content: "str | list[Block] | Block | None" = None
    is_error: bool | None = None
    source: Any = None
    data: Any = None
    mimeType: str | None = None
    image_url: Any = None


Content = str | list[Block] | Block | None


def parts_of(content: Content) -> tuple[Part, ...]:
    if not isinstance(content, list):
        if isinstance(content, Block):
            return parts_of([content] if content.type else content.content)
        return (Text(content),) if content else ()
    parts: list[Part] = []
    for block in content:
        kind = block.type
        if kind in _TEXTS:
            parts.append(Text(block.text or ""))
        elif kind == "tool_use":
            parts.append(ToolCall(block.id or "", block.name or "", json_of(block.input)))
        elif kind == "toolCall":
            parts.append(ToolCall(block.id or "", block.name or "", json_of(block.arguments)))
        elif kind in ("thinking", "redacted_thinking"):
            parts.append(Reasoning(block.thinking or ""))
        elif "image" in kind and (url := _image_url(block)):
            parts.append(Image(url))
        else:
            parts.append(Opaque({"type": kind}, media=kind in _MEDIA))
    return tuple(parts)


def text_of(content: Content) -> str:
    return "".join([part.text for part in parts_of(content) if isinstance(part, Text)])


def json_of(value: Raw) -> str:
    return "{}" if value is ABSENT else str(value, "utf-8", "replace")


def _image_url(block: Block) -> str | None:
    source = block.source if isinstance(block.source, dict) else {}
    data, media_type = block.data or source.get("data"), block.mimeType or source.get("media_type")
    url = f"data:{media_type};base64,{data}" if data else block.image_url or source.get("url")
    return url if isinstance(url, str) else None
