"""A client's OpenAI Chat Completions body as a request."""

from msgspec.structs import replace

from foldlog.engine.wires.chat_encoding import CAP_PARAMETERS, REASONING_FIELDS, cap_parameter_in
from foldlog.engine.wires.extras import FORM, NESTED, NULL, Json, form_of, noted, other_fields
from foldlog.engine.wires.incoming import ClientRequest, client_request
from foldlog.engine.wires.replies import arguments_text
from foldlog.engine.wires.tools import decode_function, whole_tool
from foldlog.projections.messages import Image, Message, Opaque, Part, Reasoning, Role, Text, ToolCall
from foldlog.projections.setup import ToolSpec

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "function": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_MEDIA = ("input_audio", "file", "image_url", "video_url", "audio_url")


def decode(body: Json, origin: str) -> ClientRequest:
    messages = decode_items(body["messages"], origin)
    tools = [_tool(tool, origin) for tool in body.get("tools") or ()]
    cap_parameter = cap_parameter_in(body)
    decoded = client_request(other_fields(body, "messages"), messages, tools, cap_parameter)
    if cap_parameter != CAP_PARAMETERS[0] or CAP_PARAMETERS[1] in body:
        decoded.options[cap_parameter] = None  # keeps the place of the name that this client uses
    return decoded


def decode_items(items: list[Json], origin: str, follows_prompt: bool = False) -> list[Message]:
    return [_message(item, origin) for item in items]


def _tool(tool: Json, origin: str) -> ToolSpec:
    if tool.get("type", "function") != "function":
        return whole_tool(tool, origin)
    spec = decode_function(tool["function"], origin, "parameters")
    return replace(spec, extra=noted(other_fields(tool, "type", "function"), NESTED, spec.extra) or None)


def _message(message: Json, origin: str) -> Message:
    role, content = _ROLES[message["role"]], message.get("content")
    parts: list[Part] = [Text(content)] if isinstance(content, str) else list(map(_part, content or ()))
    fields = other_fields(message, "content", *(["role"] if role == message["role"] else []))
    form = form_of(message)
    call_id = fields.pop("tool_call_id") if role == "tool" else None
    if role == "assistant":
        parts = [*_take_reasoning(fields), *parts]
        if fields.get("tool_calls"):
            parts += map(_call, fields.pop("tool_calls"))
            form = None if form == NULL and not fields else form
    return Message(role, tuple(parts), call_id, origin=origin, extra=noted(fields, FORM, form) or None)


def _take_reasoning(fields: Json) -> list[Reasoning]:
    extra = {"reasoning_details": fields.pop("reasoning_details")} if fields.get("reasoning_details") else {}
    for field in REASONING_FIELDS:
        if fields.get(field) and isinstance(fields[field], str):
            extra = noted(extra, FORM, None if field == REASONING_FIELDS[0] else field)
            return [Reasoning(fields.pop(field), extra or None)]
    return [Reasoning("", extra)] if extra else []


def _call(call: Json) -> ToolCall:
    if call.get("type") == "custom":
        inner, fields = call["custom"], other_fields(call, "id", "custom")
        arguments = inner["input"]
    else:
        inner, fields = call["function"], other_fields(call, "id", "type", "function")
        arguments = arguments_text(inner.get("arguments"))
    extra = noted(fields, NESTED, other_fields(inner, "name", "arguments", "input") or None)
    return ToolCall(call["id"], inner["name"], arguments, extra or None)


def _part(block: Json) -> Part:
    kind = block.get("type")
    if kind == "text":
        return Text(block["text"], other_fields(block, "type", "text") or None)
    if kind == "image_url" and isinstance(image := block["image_url"], dict):
        extra = noted(other_fields(block, "type", "image_url"), NESTED, other_fields(image, "url") or None)
        return Image(image["url"], extra or None)
    return Opaque(block, media=kind in _MEDIA)
