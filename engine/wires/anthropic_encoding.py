"""A request as an Anthropic Messages body."""

from itertools import takewhile

import msgspec

from foldlog.engine.wires.extras import (
    BLOCKS,
    ENVELOPE,
    FORM,
    STRING,
    Json,
    note,
    set_content,
    with_fields,
)
from foldlog.engine.wires.options import body_of
from foldlog.engine.wires.outgoing import EMPTY, Sender, is_blank, object_arguments, plain_text
from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.tools import encode_tools
from foldlog.projections.messages import Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec

CAP_PARAMETER = "max_tokens"
CACHE_MARKER = "cache_control"
THINKING_TYPES = ("thinking", "redacted_thinking")

_CACHE_LOOKBACK_BLOCKS = 20  # how far before a marker the provider looks for a cached prefix
_MARKED_STRETCHES = 2  # they hold the last three messages


def encode(connection: Connection, request: Request, progress: Progress) -> Json:
    leading = list(takewhile(_is_system_text, request.messages))
    encoder = _Encoder(connection)
    marked = _MARKED_STRETCHES if encoder.caches else 0
    earlier, latest = progress.items(_Encoder, connection, request.messages[len(leading) :], marked)
    conversation = encoder.system(leading)
    conversation["messages"] = [*earlier, *latest]
    tools = encode_tools(request.tools, encoder.origin, "input_schema", _tool)
    if encoder.caches:
        tools = [_unmarked(tool) for tool in tools]
        _mark_last(conversation.get("system") or tools)
        _mark_history(latest)
    return body_of(connection, request, tools, conversation, CAP_PARAMETER)


def _is_system_text(message: Message) -> bool:
    return message.role == "system" and note(message.extra, ENVELOPE) is None


def _tool(function: Json, tool: ToolSpec, own: bool) -> Json:
    return with_fields(function, tool.extra if own else None)


class _Encoder(Sender):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, "[a-zA-Z0-9_-]{1,64}")
        self.caches = bool(self.dialect.get("cache"))

    def system(self, messages: list[Message]) -> Json:
        contents = [self._content(message, message.origin == self.origin) for message in messages]
        if len(messages) == 1 and messages[0].origin == self.origin:
            return {"system": contents[0]}
        blocks = [block for content in contents for block in _as_blocks(content)]
        return {"system": blocks} if blocks else {}

    def items(self, messages: tuple[Message, ...], items_before: int) -> list[Json]:
        """Neighbours of one role merge, unless a client sent them apart."""
        sent: list[Json] = []
        for message in messages:
            own = message.origin == self.origin
            envelope = note(message.extra, ENVELOPE) if own else None
            role = message.role
            if role == "tool" or (role == "system" and envelope is None):
                role = "user"
            content = [self._result(message, own)] if message.role == "tool" else self._turn(message, own)
            if envelope is None and sent and sent[-1]["role"] == role:
                last = sent[-1]
                last["content"] = _as_blocks(last["content"])
                last["content"] += _as_blocks(content)
                continue
            if envelope is None and role == "assistant" and not (sent or items_before):
                sent.append({"role": "user", "content": _as_blocks(EMPTY)})
            sent.append({"role": role, "content": content, **(envelope or {})})
        return sent

    def _turn(self, message: Message, own: bool) -> str | list[Json]:
        """A turn may be neither empty nor end in thinking."""
        content = self._content(message, own)
        if isinstance(content, str) or (not content and own and note(message.extra, FORM) == BLOCKS):
            return content
        if not content or content[-1].get("type") in THINKING_TYPES:
            content += _as_blocks(EMPTY)
        return content

    def _content(self, message: Message, own: bool) -> str | list[Json]:
        """Blocks, so that a cache marker can come and go; or the string that a client wrote."""
        parts = self.parts(message, own)
        if own and not self.caches and len(parts) == 1:
            text, form = plain_text(parts), note(message.extra, FORM)
            if text is not None and (form == STRING or (form is None and not is_blank(text))):
                return text
        return self._blocks(parts, message, own)

    def _result(self, message: Message, own: bool) -> Json:
        call_id = message.call_id or ""
        block: Json = {"type": "tool_result", "tool_use_id": self.sent_ids.get(call_id, call_id)}
        parts = self.parts(message, own)
        form = note(message.extra, FORM) if own else None
        text = None if form == BLOCKS else plain_text(parts)
        content = self._blocks(parts, message, own) if text is None else text
        if own:
            set_content(with_fields(block, message.extra), content, form)
        else:
            block["content"] = EMPTY if not content or (text and text.isspace()) else content
        if message.is_error:
            block["is_error"] = True
        return _unmarked(block) if own and self.caches else block

    def _blocks(self, parts: tuple[Part, ...], message: Message, own: bool) -> list[Json]:
        blocks = []
        for part in parts:
            if type(part) is Text:
                block = None if is_blank(part.text) else {"type": "text", "text": part.text}
            else:
                block = self._other_block(part, message, own)
            if block and own:
                block = block if isinstance(part, Opaque) else with_fields(block, part.extra)
                blocks.append(_unmarked(block) if self.caches else block)
            elif block:
                blocks.append(block)
        return blocks

    def _other_block(self, part: Part, message: Message, own: bool) -> Json | None:
        if isinstance(part, ToolCall):
            arguments = msgspec.Raw(object_arguments(part.arguments))
            return {"type": "tool_use", "id": self.call_id(part, own), "name": part.name, "input": arguments}
        if isinstance(part, Reasoning):
            if note(part.extra, "data"):
                return {"type": "redacted_thinking"}
            cut_before_signing = message.cut and not note(part.extra, "signature")
            return None if cut_before_signing else {"type": "thinking", "thinking": part.text}
        if isinstance(part, Image):
            return {"type": "image", "source": image_source(part.url)}
        return part.block if isinstance(part, Opaque) else None


def image_source(url: str) -> Json:
    if url.startswith("data:"):
        header, _, data = url.partition(",")
        if header.endswith(";base64"):
            return {"type": "base64", "media_type": header[len("data:") :].partition(";")[0], "data": data}
    return {"type": "url", "url": url}


def _as_blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [] if is_blank(content) else [{"type": "text", "text": content}]
    return content


def _unmarked(block: Json) -> Json:
    """A request may hold only four markers, so those of an imported history give way to ours."""
    return {key: value for key, value in block.items() if key != CACHE_MARKER}


def _mark_last(blocks: list[Json]) -> None:
    if blocks and blocks[-1].get("type") not in THINKING_TYPES:
        blocks[-1] = {**blocks[-1], CACHE_MARKER: {"type": "ephemeral"}}


def _mark_history(messages: list[Json]) -> None:
    """After a wide round, the previous request's end is out of the last marker's reach and needs its own."""
    if messages:
        _mark_last(messages[-1]["content"])
    if len(messages) > 2 and sum(len(sent["content"]) for sent in messages[-2:]) >= _CACHE_LOOKBACK_BLOCKS:
        _mark_last(messages[-3]["content"])
