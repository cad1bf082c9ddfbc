"""A client's Anthropic Messages body as a request."""

from itertools import groupby
from typing import Any

from msgspec.structs import replace

from foldlog.engine.wires.anthropic_encoding import CAP_PARAMETER, image_source
from foldlog.engine.wires.extras import BLOCKS, ENVELOPE, FORM, Json, form_of, noted, other_fields
from foldlog.engine.wires.incoming import ClientRequest, client_request
from foldlog.engine.wires.replies import json_text
from foldlog.engine.wires.tools import decode_function, whole_tool
from foldlog.projections.messages import Image, Message, Opaque, Part, Reasoning, Role, Text, ToolCall


def decode(body: Json, origin: str) -> ClientRequest:
    has_system = body.get("system") is not None
    messages = [_message("system", body, origin, "system")] if has_system else []
    messages += decode_items(body["messages"], origin)
    tools = [
        decode_function(tool, origin, "input_schema") if "input_schema" in tool else whole_tool(tool, origin)
        for tool in body.get("tools") or ()
    ]
    fields = other_fields(body, "messages", *(["system"] if has_system else []))
    return client_request(fields, messages, tools, CAP_PARAMETER)


def decode_items(items: list[Json], origin: str, follows_prompt: bool = False) -> list[Message]:
    messages, last_role = [], "user" if follows_prompt else "assistant"
    for turn in items:
        first, *rest = _split(turn, origin)
        envelope = other_fields(turn, "role", "content")
        # The encoder would merge such a turn, move it, or put another before it.
        if envelope or turn["role"] in (last_role, "system"):
            first = replace(first, extra=noted(first.extra or {}, ENVELOPE, envelope))
        messages += [first, *rest]
        last_role = turn["role"]
    return messages


def _split(turn: Json, origin: str) -> list[Message]:
    """Each tool result in a user's turn is a message of its own."""
    role, content = turn["role"], turn["content"]
    if role != "user" or not content or isinstance(content, str):
        return [_message(role, turn, origin)]
    messages = []
    for are_results, blocks in groupby(content, lambda block: block.get("type") == "tool_result"):
        if are_results:
            messages += [_result(block, origin) for block in blocks]
        else:
            messages.append(_message(role, {"content": list(blocks)}, origin))
    return messages


def _message(role: Role, source: Json, origin: str, key: str = "content") -> Message:
    parts, form = _parts(source[key]), form_of(source, key)
    if form == BLOCKS and len(parts) > 1:
        form = None
    return Message(role, parts, origin=origin, extra=noted({}, FORM, form) or None)


def _result(block: Json, origin: str) -> Message:
    is_error = block.get("is_error") is True
    fields = other_fields(block, "type", "tool_use_id", "content", *(["is_error"] if is_error else []))
    extra = noted(fields, FORM, form_of(block)) or None
    parts = _parts(block.get("content"))
    return Message("tool", parts, block["tool_use_id"], is_error, origin=origin, extra=extra)


def _parts(content: Any) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(map(decode_block, content or ()))


def decode_block(block: Json) -> Part:
    kind = block["type"]
    if kind == "text":
        return Text(block["text"], other_fields(block, "type", "text") or None)
    if kind == "thinking":
        return Reasoning(block["thinking"], other_fields(block, "type", "thinking") or None)
    if kind == "redacted_thinking":
        return Reasoning("", other_fields(block, "type"))
    if kind == "tool_use":
        extra = other_fields(block, "type", "id", "name", "input") or None
        return ToolCall(block.get("id") or "", block["name"], json_text(block.get("input") or {}), extra)
    if kind == "image" and (url := _image_url(block["source"])):
        return Image(url, other_fields(block, "type", "source") or None)
    return Opaque(block, media=kind in ("image", "document"))


def _image_url(source: Json) -> str | None:
    """None for a source that no URL can stand for, such as an uploaded file."""
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    return url if image_source(url) == source else None
