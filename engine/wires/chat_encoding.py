"""A request as an OpenAI Chat Completions body."""

from itertools import takewhile

from foldlog.engine.wires.extras import (
    BLOCKS,
    FORM,
    NESTED,
    Json,
    note,
    set_content,
    with_fields,
)
from foldlog.engine.wires.options import body_of, is_streamed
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
from foldlog.projections.messages import Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec

CAP_PARAMETERS = ("max_completion_tokens", "max_tokens")
REASONING_FIELDS = ("reasoning_content", "reasoning")

_IMAGE_FOLLOWS = "(see the image in the next user message)"
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's own stand-in


def cap_parameter_in(fields: Json) -> str:
    return next((name for name in CAP_PARAMETERS if name in fields), CAP_PARAMETERS[0])


def encode(connection: Connection, request: Request, progress: Progress) -> Json:
    encoder = _Encoder(connection)
    leading = tuple(takewhile(lambda message: message.role == "system", request.messages))
    history, _ = progress.items(_Encoder, connection, request.messages[len(leading) :])
    messages = [*encoder.items(leading, 0), *history]
    tools = encode_tools(request.tools, encoder.origin, "parameters", _tool)
    cap_parameter = encoder.dialect.get("cap_parameter") or cap_parameter_in(connection.options or {})
    body = body_of(connection, request, tools, {"messages": messages}, cap_parameter)
    if encoder.dialect.get("stream_usage") and is_streamed(connection, request):
        chosen = body.setdefault("stream_options", {"include_usage": True})
        if connection.relayed:  # the gateway keeps the usage from a client that does not want it
            body["stream_options"] = {**(chosen or {}), "include_usage": True}
    return body


def _tool(function: Json, tool: ToolSpec, own: bool) -> Json:
    extra = tool.extra if own else None
    return with_fields({"type": "function", "function": with_fields(function, note(extra, NESTED))}, extra)


class _Encoder(Sender):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, (connection.dialect or {}).get("call_id_pattern"))
        self._sent: list[Json] = []
        self._waiting_images: list[Json] = []
        self._last_was_own = False

    def items(self, messages: tuple[Message, ...], items_before: int) -> list[Json]:
        self._sent, self._waiting_images = [], []
        for message in messages:
            own = message.origin == self.origin
            if message.role == "tool":
                self._sent.append(self._result(message, own))
                continue
            if self._waiting_images:
                self._show_images()
            if message.role == "assistant":
                self._sent.append(self._assistant(message, own))
            else:
                self._add_prompt(message, own)
        if self._waiting_images:
            self._show_images()
        return self._sent

    def _add_prompt(self, message: Message, own: bool) -> None:
        """Many chat templates refuse two in a row from one role. A client's own are left as they came."""
        parts = self.parts(message, own)
        if own:
            sent = _as_written({"role": message.role}, parts, message)
        else:
            sent = {"role": message.role, "content": _content(parts) or EMPTY}
        last = self._sent[-1] if self._sent else None
        if last and last["role"] == sent["role"] and not (own and self._last_was_own):
            last.update(sent, content=_joined(last.get("content") or "", sent.get("content") or ""))
        else:
            self._open_turn(sent)
        self._last_was_own = own

    def _open_turn(self, sent: Json) -> None:
        if self.dialect.get("requires_reply_to_results") and self._sent and self._sent[-1]["role"] == "tool":
            self._sent.append({"role": "assistant", "content": EMPTY})
        self._sent.append(sent)

    def _result(self, message: Message, own: bool) -> Json:
        call_id = message.call_id or ""
        sent = {"role": "tool", "tool_call_id": self.sent_ids.get(call_id, call_id)}
        parts = self.parts(message, own)
        if own:
            return _as_written(sent, parts, message)
        text = plain_text(parts)
        if text is None:  # only a user message may hold images
            self._waiting_images.append(_block(Text(f"From tool call {sent['tool_call_id']}:")))
            self._waiting_images += [_block(part) for part in parts if isinstance(part, Image)]
            text = PARAGRAPH.join([p.text if isinstance(p, Text) else _IMAGE_FOLLOWS for p in parts])
        sent["content"] = text
        return sent

    def _show_images(self) -> None:
        self._open_turn({"role": "user", "content": self._waiting_images})
        self._waiting_images, self._last_was_own = [], False

    def _assistant(self, message: Message, own: bool) -> Json:
        sent: Json = {"role": "assistant", "content": None}
        said: list[Part] = []
        calls = []
        for part in self.parts(message, own):
            if type(part) is ToolCall:
                calls.append(self._call(part, own))
            elif type(part) is Reasoning:
                if part.text:
                    sent[note(part.extra, FORM) or REASONING_FIELDS[0]] = part.text
                with_fields(sent, part.extra)
            elif own or type(part) is Text:
                said.append(part)
        if own and message.extra:
            del sent["content"]
            _as_written(sent, tuple(said), message)
        elif said:
            sent["content"] = _content(tuple(said), separator="")
        if calls:
            sent["tool_calls"] = calls
        elif not (own and message.extra) and _says_nothing(sent["content"]):
            sent["content"] = EMPTY
        if self.dialect.get("requires_reasoning"):
            sent.setdefault(REASONING_FIELDS[0], " ")
        if calls and self.dialect.get("requires_signature"):
            calls[0].setdefault("extra_content", _UNSIGNED)
        return sent

    def _call(self, call: ToolCall, own: bool) -> Json:
        call_id, extra = self.call_id(call, own), call.extra
        if extra and extra.get("type") == "custom":
            kind, inner = "custom", {"name": call.name, "input": call.arguments}
        else:
            kind, inner = "function", {"name": call.name, "arguments": object_arguments(call.arguments)}
        sent = {"id": call_id, "type": kind, kind: inner}
        if extra:
            with_fields(inner, extra.get(NESTED))
            with_fields(sent, extra)
        return sent


def _as_written(sent: Json, parts: tuple[Part, ...], message: Message) -> Json:
    form = note(message.extra, FORM)
    content = list(map(_block, parts)) if form == BLOCKS else _content(parts)
    return set_content(with_fields(sent, message.extra), content, form)


def _content(parts: tuple[Part, ...], separator: str = PARAGRAPH) -> str | list[Json]:
    text = plain_text(parts, separator)
    return list(map(_block, parts)) if text is None else text


def _says_nothing(content: str | list[Json] | None) -> bool:
    return not content or (isinstance(content, str) and is_blank(content))


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return first + PARAGRAPH + second
    return [
        block
        for content in (first, second)
        for block in ([_block(Text(content))] if isinstance(content, str) else content)
    ]


def _block(part: Part) -> Json:
    if isinstance(part, Opaque):
        return part.block
    if isinstance(part, Image):
        image = with_fields({"url": part.url}, note(part.extra, NESTED))
        return with_fields({"type": "image_url", "image_url": image}, part.extra)
    text = part.arguments if isinstance(part, ToolCall) else part.text
    return with_fields({"type": "text", "text": text}, part.extra)
