"""The usual items of a list of messages, on any of the three wires: text, reasoning, calls and results.

Fields that could go back to no connection of ours, such as cache markers, are skipped unread. An item that
holds anything else stays plain JSON, for its wire to decode.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from foldlog.engine.wires.outgoing import PARAGRAPH
from foldlog.engine.wires.replies import arguments_text, json_text
from foldlog.projections.messages import Message, Part, Reasoning, Text, ToolCall


class _Words(Struct, gc=False):
    type: Literal["text", "input_text", "output_text", "summary_text"]
    text: str


class _Block(Struct, gc=False):
    type: Literal["text", "input_text", "output_text", "thinking", "tool_use", "tool_result"]
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: str | list[_Words] | None = None
    is_error: bool | None = None

    def part(self) -> Part:
        if self.type == "tool_use":
            return ToolCall(self.id, self.name, json_text(self.input or {}))
        if self.type == "thinking":
            return Reasoning(self.thinking, {"signature": self.signature} if self.signature else None)
        return Text(self.text)


class _Function(Struct, gc=False):
    name: str
    arguments: Any = None


class _Call(Struct, gc=False):
    id: str
    function: _Function


class PlainItem(Struct, gc=False):
    type: Literal["message", "reasoning", "function_call", "function_call_output"] = "message"
    role: Literal["system", "developer", "user", "assistant", "tool"] | None = None
    content: str | list[_Block] | None = None
    usage: Any = None

    # Chat
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    tool_call_ids: list[str] | None = None
    """As SWE-agent names the call."""

    # Responses
    summary: list[_Words] | None = None
    encrypted_content: str | None = None
    call_id: str = ""
    name: str | None = None
    arguments: Any = None
    output: str | list[_Words] | None = None

    # An item with one of these is not plain
    reasoning_details: None = None
    refusal: None = None
    audio: None = None
    function_call: None = None
    messages: None = None
    input: None = None
    history: None = None

    def as_messages(self) -> list[Message]:
        """Empty for an object that is no message."""
        role, content = self.role, self.content
        if self.type != "message":
            return [self._of_responses()]
        if role == "assistant":
            return [Message(role, self._reply())]
        if role == "tool":
            call_id = self.tool_call_id or (self.tool_call_ids or [""])[0]
            return [Message(role, _parts(content), call_id)]
        if role == "user" and type(content) is list:
            return _results_and_prompts(content)
        return [Message("user" if role == "user" else "system", _parts(content))] if role else []

    def _reply(self) -> tuple[Part, ...]:
        parts = _parts(self.content)
        if thought := self.reasoning_content or self.reasoning:
            parts = (Reasoning(thought), *parts)
        for call in self.tool_calls or ():
            parts += (ToolCall(call.id, call.function.name, arguments_text(call.function.arguments)),)
        return parts

    def _of_responses(self) -> Message:
        if self.type == "function_call_output":
            return Message("tool", _texts(self.output), self.call_id)
        if self.type == "function_call":
            call = ToolCall(self.call_id, self.name or "", arguments_text(self.arguments))
            return Message("assistant", (call,))
        thought = PARAGRAPH.join([words.text for words in self.summary or ()])
        extra = {"encrypted_content": self.encrypted_content} if self.encrypted_content else None
        return Message("assistant", (Reasoning(thought, extra),))


_PLAIN = msgspec.json.Decoder(PlainItem)


def decode_item(text: bytes) -> Any:
    """A `PlainItem` if it is one."""
    try:
        return _PLAIN.decode(text)
    except msgspec.ValidationError:
        return msgspec.json.decode(text)


def as_item(value: Any) -> Any:
    """As `decode_item`, for what is already decoded."""
    try:
        return msgspec.convert(value, PlainItem)
    except ValueError:
        return value


def _results_and_prompts(blocks: list[_Block]) -> list[Message]:
    messages: list[Message] = []
    for block in blocks:
        if block.type == "tool_result":
            messages.append(Message("tool", _texts(block.content), block.tool_use_id, bool(block.is_error)))
        else:
            earlier = messages.pop().parts if messages and messages[-1].role == "user" else ()
            messages.append(Message("user", (*earlier, block.part())))
    return messages or [Message("user", ())]


def _parts(content: str | list[_Block] | None) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple([block.part() for block in content]) if content else ()


def _texts(content: str | list[_Words] | None) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple([Text(w.text) for w in content or ()])
