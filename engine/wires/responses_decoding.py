"""A client's OpenAI Responses body as a request."""

from typing import Any

from foldlog.engine.wires import responses_built_ins as built_ins
from foldlog.engine.wires.extras import (
    BLOCKS,
    ENVELOPE,
    FORM,
    PAIRED_ID,
    STRING,
    Json,
    form_of,
    noted,
    other_fields,
)
from foldlog.engine.wires.incoming import ClientRequest, client_request
from foldlog.engine.wires.outgoing import PARAGRAPH
from foldlog.engine.wires.replies import arguments_text
from foldlog.engine.wires.responses_encoding import BARE_INPUT, CAP_PARAMETER, CUSTOM_CALL
from foldlog.engine.wires.tools import decode_function, whole_tool
from foldlog.projections.messages import Image, Message, Opaque, Part, Reasoning, Role, Text, ToolCall
from foldlog.projections.setup import ToolSpec

CALLS = ("function_call", CUSTOM_CALL)

_OUTPUTS = ("function_call_output", f"{CUSTOM_CALL}_output")
_PROMPT_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user"}


def decode(body: Json, origin: str) -> ClientRequest:
    fields = other_fields(body)
    messages = []
    if isinstance(fields.get("instructions"), str):
        messages.append(Message("system", (Text(fields.pop("instructions")),), origin=origin))
    if isinstance(fields.get("input"), str):
        messages.append(
            Message("user", (Text(fields.pop("input")),), origin=origin, extra={FORM: BARE_INPUT})
        )
    elif fields.get("input"):
        messages += decode_items(fields.pop("input"), origin)
    tools = [_tool(tool, origin) for tool in body.get("tools") or ()]
    return client_request(fields, messages, tools, CAP_PARAMETER)


def _tool(tool: Json, origin: str) -> ToolSpec:
    if tool["type"] == "function":
        return decode_function(other_fields(tool, "type"), origin, "parameters")
    return whole_tool(tool, origin)


def decode_items(items: list[Json], origin: str, follows_prompt: bool = False) -> list[Message]:
    """A run of the model's items is one message. The output of a hosted tool stays with its call."""
    messages: list[Message] = []
    reply: list[Part] = []
    awaited: set[str] = set()

    def end_reply() -> None:
        if reply:
            messages.append(Message("assistant", tuple(reply), origin=origin))
            reply.clear()

    for item in items:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind in _OUTPUTS:
            end_reply()
            messages.append(_result(item, origin))
        elif kind in built_ins.OUTPUT_TYPES.values() and built_ins.answered_id(item) in awaited:
            end_reply()
            messages.append(built_ins.decode_result(item, origin))
        elif kind == "message" and item["role"] != "assistant":
            end_reply()
            messages.append(_prompt(item, origin))
        else:
            reply += _reply_parts(item, kind, any(isinstance(part, Reasoning) for part in reply))
            if built_ins.is_call(item):
                awaited.add(item["call_id"])
            elif kind.endswith("_output"):
                end_reply()
    end_reply()
    return messages


def _prompt(item: Json, origin: str) -> Message:
    role = _PROMPT_ROLES[item["role"]]
    envelope = other_fields(item, "content", *(["role"] if role == "user" else []))
    extra = noted(noted({}, ENVELOPE, envelope or None), FORM, form_of(item))
    return Message(role, _input_parts(item["content"]), origin=origin, extra=extra or None)


def _result(item: Json, origin: str) -> Message:
    fields = other_fields(item, "call_id", "output", *(["type"] if item["type"] == _OUTPUTS[0] else []))
    extra = noted(fields, FORM, form_of(item, "output")) or None
    return Message("tool", _input_parts(item.get("output")), item["call_id"], origin=origin, extra=extra)


def _input_parts(content: Any) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(map(_input_part, content or ()))


def _input_part(block: Json) -> Part:
    if block["type"] == "input_text":
        return Text(block["text"], other_fields(block, "type", "text") or None)
    if block["type"] == "input_image" and block.get("image_url"):
        return Image(block["image_url"], other_fields(block, "type", "image_url") or None)
    return Opaque(block, media=block["type"] in ("input_image", "input_file", "input_audio"))


def _reply_parts(item: Json, kind: str, follows_reasoning: bool) -> list[Part]:
    if kind == "reasoning":
        return [Reasoning(reasoning_text(item), other_fields(item, "type"))]
    fields, pairing = other_fields(item), {}
    if follows_reasoning and fields.get("id"):
        pairing = {PAIRED_ID: fields.pop("id")}
    if built_ins.is_call(item):
        return [built_ins.decode_call(item, pairing)]
    if kind in CALLS:
        known = ("type", "arguments") if kind == "function_call" else ("input",)
        extra = other_fields(fields, "call_id", "name", *known) | pairing
        return [ToolCall(item["call_id"], item["name"], call_arguments(item), extra or None)]
    if kind != "message":
        return [Opaque(item)]
    content, opening = item["content"], {ENVELOPE: other_fields(fields, "role", "content"), **pairing}
    if isinstance(content, str):
        return [Text(content, {FORM: STRING, **opening})]
    if not content or not all("text" in block for block in content):
        return [Opaque(item)]
    return [_output_text(block, {} if index else opening) for index, block in enumerate(content)]


def _output_text(block: Json, opening: Json) -> Text:
    fields = other_fields(block, "text", *(["type"] if block["type"] == "output_text" else []))
    return Text(block["text"], {**fields, FORM: BLOCKS, **opening})


def call_arguments(item: Json) -> str:
    return item["input"] if item["type"] == CUSTOM_CALL else arguments_text(item.get("arguments"))


def reasoning_text(item: Json) -> str:
    return PARAGRAPH.join([block["text"] for block in item.get("content") or item.get("summary") or ()])
