"""A request as an OpenAI Responses body."""

from itertools import takewhile

from foldlog.engine.wires import responses_built_ins as built_ins
from foldlog.engine.wires.extras import (
    BLOCKS,
    ENVELOPE,
    FORM,
    PAIRED_ID,
    STRING,
    Json,
    note,
    set_content,
    with_fields,
)
from foldlog.engine.wires.options import body_of
from foldlog.engine.wires.outgoing import (
    EMPTY,
    PARAGRAPH,
    Sender,
    is_blank,
    object_arguments,
    plain_text,
)
from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.tools import encode_tools
from foldlog.projections.messages import Extra, Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec

CAP_PARAMETER = "max_output_tokens"
CUSTOM_CALL = "custom_tool_call"
RAW_REASONING = "reasoning_text"
"""The form of reasoning that was shown in full, and not as a summary."""
BARE_INPUT = "input"
"""The form of a user message that a client gave as the whole of `input`."""


def encode(connection: Connection, request: Request, progress: Progress) -> Json:
    origin = connection.origin
    leading = list(takewhile(lambda message: _is_instruction(message, origin), request.messages))
    texts = [part.text for message in leading for part in message.parts if isinstance(part, Text)]
    conversation: Json = {"instructions": PARAGRAPH.join(texts)} if texts else {}
    rest = request.messages[len(leading) :]
    if len(rest) == 1 and note(rest[0].extra, FORM) == BARE_INPUT and rest[0].origin == origin:
        conversation["input"] = rest[0].text
    elif rest:
        conversation["input"], _ = progress.items(_Encoder, connection, rest)
    tools = encode_tools(request.tools, origin, "parameters", _tool)
    return body_of(connection, request, tools, conversation, CAP_PARAMETER)


def _is_instruction(message: Message, origin: str) -> bool:
    is_item = message.origin == origin and note(message.extra, ENVELOPE) is not None
    return message.role == "system" and not is_item


def _tool(function: Json, tool: ToolSpec, own: bool) -> Json:
    """Left to itself, this wire makes a schema strict, and so every optional argument required."""
    return with_fields({"type": "function", **function}, tool.extra if own else {"strict": False})


class _Encoder(Sender):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, ".{1,64}")
        self._items: list[Json] = []
        self._items_before = 0
        self._call_types: dict[str, str] = {}

    def items(self, messages: tuple[Message, ...], items_before: int) -> list[Json]:
        self._items, self._items_before = [], items_before
        for message in messages:
            own = message.origin == self.origin
            parts, extra = self.parts(message, own), message.extra if own else None
            if message.role == "assistant":
                self._add_reply(parts, own)
            elif message.role == "tool":
                self._items.append(self._output(message.call_id or "", parts, extra, own))
            else:
                item = {"role": message.role, **(note(extra, ENVELOPE) or {})}
                content = _content(parts, extra, own)
                item["content"] = content if own else content or EMPTY
                self._items.append(item)
        return self._items

    def _output(self, call_id: str, parts: tuple[Part, ...], extra: Extra, own: bool) -> Json:
        call_type, sent_id = (
            self._call_types.get(call_id, "function_call"),
            self.sent_ids.get(call_id, call_id),
        )
        if call_type in built_ins.OUTPUT_TYPES:
            return built_ins.encode_result(call_type, sent_id, parts, extra)
        item = with_fields({"type": f"{call_type}_output", "call_id": sent_id}, extra)
        return set_content(item, _content(parts, extra, own), note(extra, FORM), "output")

    def _add_reply(self, parts: tuple[Part, ...], own: bool) -> None:
        items, start = self._items, len(self._items)
        has_reasoning = False
        open_blocks: list[Json] | None = None
        for part in parts:
            if type(part) is Text:
                open_blocks = self._add_text(part, open_blocks, has_reasoning)
                continue
            open_blocks = None
            if type(part) is ToolCall:
                items.append(_paired(self._call(part, own), part.extra, has_reasoning))
            elif type(part) is Opaque:
                items.append(part.block)
            elif type(part) is Reasoning and part.extra:
                items.append(_reasoning(part))
                has_reasoning = True
        if len(items) == start:
            self._add_text(Text(EMPTY), None, False)

    def _add_text(self, text: Text, open_blocks: list[Json] | None, has_reasoning: bool) -> list[Json] | None:
        """Returns the blocks of the message item, which further text may join."""
        envelope = note(text.extra, ENVELOPE)
        form = note(text.extra, FORM)
        if form == STRING:
            item = {"role": "assistant", **(envelope or {}), "content": text.text}
            self._items.append(_paired(item, text.extra, has_reasoning))
            return None
        block: Json = {"type": "output_text", "text": text.text}
        if form != BLOCKS:
            if is_blank(text.text) and not text.extra and open_blocks is None:
                return None
            block["annotations"] = []
        if open_blocks is None or envelope is not None:
            open_blocks = []
            item = {"role": "assistant", "content": open_blocks}
            if form != BLOCKS:  # llama-server insists on the type, and vLLM on the id and status too
                number = self._items_before + len(self._items)
                item |= {"type": "message", "id": f"msg_{number}", "status": "completed"}
            self._items.append(_paired(item | (envelope or {}), text.extra, has_reasoning))
        open_blocks.append(with_fields(block, text.extra))
        return open_blocks

    def _call(self, call: ToolCall, own: bool) -> Json:
        call_type = self._call_types[call.id] = note(call.extra, "type") or "function_call"
        if call_type in built_ins.OUTPUT_TYPES:
            return built_ins.encode_call(call, self.call_id(call, own))
        item = {"type": call_type, "call_id": self.call_id(call, own), "name": call.name}
        if call_type == CUSTOM_CALL:
            item["input"] = call.arguments
        else:
            item["arguments"] = object_arguments(call.arguments)
        return with_fields(item, call.extra)


def _paired(item: Json, extra: Extra, has_reasoning: bool) -> Json:
    if has_reasoning and (item_id := note(extra, PAIRED_ID)):
        item["id"] = item_id
    return item


def _reasoning(reasoning: Reasoning) -> Json:
    item: Json = {"type": "reasoning", "summary": []}
    if note(reasoning.extra, FORM) == RAW_REASONING:
        item["content"] = [{"type": RAW_REASONING, "text": reasoning.text}]
    elif reasoning.text:
        item["summary"] = [{"type": "summary_text", "text": reasoning.text}]
    return with_fields(item, reasoning.extra)


def _content(parts: tuple[Part, ...], extra: Extra, own: bool) -> str | list[Json]:
    text = None if note(extra, FORM) == BLOCKS else plain_text(parts)
    return [_input_block(part, own) for part in parts] if text is None else text


def _input_block(part: Part, own: bool) -> Json:
    if isinstance(part, Opaque):
        return part.block
    if isinstance(part, Image):
        block = {"type": "input_image", "image_url": part.url}
        return with_fields(block, part.extra if own else {"detail": "auto"})
    text = part.arguments if isinstance(part, ToolCall) else part.text
    return with_fields({"type": "input_text", "text": text}, part.extra)
