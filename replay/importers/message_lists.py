"""Plain messages of the three wires: a list, a request body, or JSON Lines of messages or of bodies."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.registry import WIRES
from foldlog.engine.wires.replies import json_text
from foldlog.projections.answers import Usage
from foldlog.projections.errors import Misuse
from foldlog.projections.events import SystemChanged, ToolsChanged
from foldlog.projections.messages import Message, Part
from foldlog.projections.request import Request
from foldlog.replay.importers.claude_rows import AnthropicUsage
from foldlog.replay.importers.documents import LIST_KEYS, Document
from foldlog.replay.importers.importer import Importer
from foldlog.replay.importers.lines import Oddities, Reader, lines_of
from foldlog.replay.importers.plain_items import PlainItem, as_item, decode_item
from foldlog.replay.importers.rare_items import SPEAKERS, Calls, named, neutral, regular_fields
from foldlog.replay.importers.scribe import Scribe
from foldlog.replay.pages import Format

_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_RESPONSES_KINDS = {"function_call", "function_call_output", "reasoning", "input_text", "output_text"}
_ITEMS_SNIFFED = 1_000
_ITEMS_IN_A_PAGE = 64


class Conversation(NamedTuple):
    format: Format
    fields: Json
    """The rest of the request body, if there is one."""
    first_line: int
    items: Iterator[tuple[int, Any]]
    """Each with its line. It is a `PlainItem`, or else any JSON."""


class MessageList(Importer):
    blind_spots = (
        "Token counts are not recorded unless whole responses were saved, so every size is an estimate.",
        "The window, errors and compactions are not recorded.",
    )
    only_appends = True

    def __init__(self, path: Path, format: Format, document: Document | None) -> None:
        """With no `document`, the file is JSON Lines."""
        super().__init__(path, format)
        self._document = document

    def _read(self) -> Iterator[None]:
        for conversation in conversations_in(self.path, self._document, self.reader):
            writer = _Writer(self._begin(None, conversation.first_line), conversation, self.reader.oddities)
            while page := list(islice(conversation.items, _ITEMS_IN_A_PAGE)):
                writer.take(page)
                yield
            writer.close()
            yield


class _Writer:
    def __init__(self, scribe: Scribe, conversation: Conversation, oddities: Oddities) -> None:
        self._scribe, self._format, self._oddities = scribe, conversation.format, oddities
        self._open_reply: tuple[Part, ...] | None = None
        """On the Responses wire a reply goes on for as long as the model's items do."""
        self._usage: Any = None
        self._calls = Calls()
        if (settings := _decoded(self._format, regular_fields(conversation.fields), [])) is None:
            oddities.note(conversation.first_line, "unreadable settings")
            settings = Request(())
        self._max_output_tokens = settings.max_output_tokens
        model = conversation.fields.get("model")
        scribe.connect(model if isinstance(model, str) and model else "unknown")
        if tools := tuple([replace(tool, origin=None, extra=None) for tool in settings.tools]):
            scribe.emit(ToolsChanged(tools))
        if self._format != "anthropic" and isinstance(system := conversation.fields.get("system"), str):
            scribe.instruct(system)
        for message in settings.messages:
            self._say(message)

    def take(self, items: list[tuple[int, Any]]) -> None:
        """All are made messages first: two short loops are quicker than one long one."""
        scribe, has_open_replies = self._scribe, self._format == "openai-responses"
        said = [item.as_messages() if type(item) is PlainItem else self._by_wire(item) for _, item in items]
        for (line, item), messages in zip(items, said, strict=True):
            if type(item) is PlainItem:
                usage, name = item.usage, item.name
            else:
                usage, name = _field(item, "usage"), _field(item, "name")
            if not messages:
                self._oddities.note(line, "a message of an unexpected shape")
            elif name and _field(item, "role") in SPEAKERS:
                messages = [named(message, name) for message in messages]
            for message in messages:
                if has_open_replies and self._adds_to_reply(line, item, message, usage):
                    continue
                scribe.line = line
                if message.role == "assistant":
                    scribe.request(self._max_output_tokens)
                    scribe.reply(message.parts, _usage_in(usage) if usage else None)
                elif message.role == "tool":
                    scribe.result(message.call_id or "", message.parts, message.is_error)
                else:
                    self._say(message)
                    if not message.parts:
                        self._oddities.note(line, "a message with no `content`")

    def close(self) -> None:
        self._end_reply()
        self._scribe.close()

    def _by_wire(self, item: Any) -> list[Message]:
        request = _decoded(self._format, {}, [self._calls.regular(item)])
        return [*map(neutral, request.messages)] if request else []

    def _adds_to_reply(self, line: int, item: Any, message: Message, usage: Any) -> bool:
        """Any other message ends the reply, and so does a whole response."""
        if message.role != "assistant":
            self._end_reply()
            return False
        if self._open_reply is None:
            self._scribe.line, self._open_reply = line, ()
            self._scribe.request(self._max_output_tokens)
        self._open_reply, self._usage = self._open_reply + message.parts, usage
        if type(item) is dict and "output" in item:
            self._end_reply()
        return True

    def _end_reply(self) -> None:
        if self._open_reply is not None:
            self._scribe.reply(self._open_reply, _usage_in(self._usage) if self._usage else None)
            self._open_reply = None

    def _say(self, message: Message) -> None:
        scribe = self._scribe
        if message.role == "system" and not scribe.state.view.entries:
            scribe.emit(SystemChanged((*scribe.state.system, Message("system", message.parts))))
        else:
            scribe.say(message.parts, message.role)


def conversations_in(path: Path, document: Document | None, reader: Reader) -> Iterator[Conversation]:
    if document and document.has_items:
        fields, _ = _unwrapped(document.without_items())
        yield from _conversation(fields, reader.records(path, document.items(), decode_item))
        return
    if document:
        records = iter([(1, document.without_items())])
    else:
        records = reader.records(path, lines_of(path), decode_item)
    for line, value in records:
        fields, items = _unwrapped(value)
        if any(map(_is_message, items)):
            yield from _conversation(fields, zip(repeat(line), map(as_item, items)))
        elif _is_message(value):
            yield from _conversation({}, chain([(line, value)], records))
        else:
            reader.oddities.note(line, "a record that holds no message")


def _conversation(fields: Json, numbered: Iterable[tuple[int, Any]]) -> Iterator[Conversation]:
    """One, or none if the first items are no messages."""
    rest = iter(numbered)
    first = list(islice(rest, _ITEMS_SNIFFED))
    if items := [item for _, item in first if _is_message(item)]:
        yield Conversation(_wire_of(fields, items), fields, first[0][0], chain(first, rest))


def _wire_of(fields: Json, items: list[Any]) -> Format:
    contents = [content for item in items if isinstance(content := _field(item, "content"), list)]
    kinds = {str(_field(each, "type")) for each in chain(items, *contents)}
    if kinds & _RESPONSES_KINDS or {"input", "instructions"} & fields.keys():
        return "openai-responses"
    if any(_field(item, "role") in ("tool", "function") or _field(item, "tool_calls") for item in items):
        return "openai-chat"
    is_anthropic = "system" in fields or '"input_schema"' in json_text(fields.get("tools"))
    return "anthropic" if is_anthropic or kinds & _ANTHROPIC_BLOCKS else "openai-chat"


def _is_message(item: Any) -> bool:
    return bool(_field(item, "role") or _field(item, "call_id")) or _field(item, "type") == "reasoning"


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def _unwrapped(value: Any) -> tuple[Json, list[Any]]:
    if not isinstance(value, dict):
        return {}, value if isinstance(value, list) else []
    if isinstance(value.get("input"), str) and "model" in value:
        return value, [{"role": "user", "content": value["input"]}]
    return value, next((value[key] for key in LIST_KEYS if isinstance(value.get(key), list)), [])


def _decoded(format: Format, fields: Json, items: list[Any]) -> Request | None:
    body = {key: value for key, value in fields.items() if key not in LIST_KEYS}
    try:
        return WIRES[format].decode_request(body | {WIRES[format].history_field: items}, "transcript").request
    except Misuse:
        return None


def _usage_in(usage: Any) -> Usage | None:
    """A reply has it if the whole response was saved."""
    if isinstance(usage, dict) and "prompt_tokens" in usage:
        usage = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage.get("completion_tokens")}
    try:
        return msgspec.convert(usage, AnthropicUsage).usage()
    except ValueError:
        return None
