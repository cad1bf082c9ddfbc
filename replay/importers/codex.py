"""Codex's rollout files."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from foldlog.engine.wires.replies import json_text
from foldlog.projections.answers import Failure, Usage
from foldlog.projections.entries import Entry
from foldlog.projections.events import ParentSet
from foldlog.projections.messages import Message, Opaque, Part, Reasoning, Role, ToolCall
from foldlog.replay.importers.blocks import ABSENT, Block, Content, json_of, parts_of
from foldlog.replay.importers.branches import Branches
from foldlog.replay.importers.importer import Importer, failure_of, session_id
from foldlog.replay.importers.scribe import Scribe
from foldlog.replay.pages import Format


class _Counts(Struct, gc=False):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int = 0
    total_tokens: int = 0


class _Info(Struct, gc=False):
    total_token_usage: _Counts | None = None
    last_token_usage: _Counts | None = None
    model_context_window: int | None = None


class _Payload(Struct, gc=False):
    """All kinds of payload in one. Display events repeat content, so what only they have is skipped."""

    type: str = ""
    role: str | None = None
    content: Content = None
    summary: str | list[Block] | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Raw = ABSENT
    output: Content = None
    info: _Info | None = None
    usage: _Counts | None = None
    response_id: str | None = None
    model: str | None = None
    model_context_window: int | None = None
    id: Any = None
    source: Any = None
    base_instructions: Block | str | None = None
    message: Raw = ABSENT
    replacement_history: "list[_Payload] | None" = None
    error: Any = None
    codex_error_info: Any = None
    num_turns: int = 0


class _Row(Struct, gc=False):
    type: str
    payload: _Payload
    timestamp: str | None = None


_ROW = msgspec.json.Decoder(_Row, strict=False)
_ROLES: dict[str | None, Role] = {"developer": "system", "system": "system", "assistant": "assistant"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_NOT_SENT = ("world_state", "ghost_snapshot", "compaction", "compaction_summary")
_WEB_SEARCH = Opaque({"type": "web_search_call"})
_WINDOW_FULL = Failure("context_overflow", body="Codex marked the context window as full.")


class Codex(Importer):
    blind_spots = (
        "Tool schemas and the output cap are not recorded, and provider errors often are not.",
        "Reasoning, and the summary of a compaction made by the server, are encrypted.",
        "A forked rollout repeats its source's requests, and they are counted in both.",
    )

    def __init__(self, path: Path, format: Format) -> None:
        super().__init__(path, format)
        self._rollout: _Rollout | None = None

    def _read(self) -> Iterator[None]:
        yield from self._feed(self.path, _ROW.decode, self._take)
        if self._rollout:
            self._rollout.flush()

    def _take(self, line: int, row: _Row) -> None:
        rollout = self._rollout or self._open(line, row)
        kind = row.type
        if kind == "response_item":
            rollout.item(line, row)
        elif kind == "event_msg":
            rollout.event(line, row)
        elif kind == "turn_context":
            rollout.here(line, row).connect(row.payload.model)
        elif kind == "token_usage_record":
            rollout.usage_record(line, row)
        elif kind == "compacted":
            rollout.compacted(line, row)
        elif kind != "session_meta" and kind not in _NOT_SENT:
            self.reader.oddities.unknown(line, kind)

    def _open(self, line: int, row: _Row) -> "_Rollout":
        """A fork also has its source's header, but its own comes first."""
        meta = row.payload if row.type == "session_meta" else _Payload()
        parent = _nested(meta.source, "subagent", "thread_spawn", "parent_thread_id")
        kin = ParentSet(session_id(parent), 0) if isinstance(parent, str) else None
        scribe = self._begin(meta.id and str(meta.id), line, row.timestamp, kin)
        instructions = meta.base_instructions
        scribe.instruct((instructions.text if isinstance(instructions, Block) else instructions) or "")
        self._rollout = _Rollout(scribe)
        return self._rollout


class _Rollout:
    """A reply's items, its usage and its results are separate rows, in an order that varies by version."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe, self._branches = scribe, Branches(scribe)
        self._parts: list[Part] = []
        self._start: tuple[int, str | None] = (0, None)
        self._usage: Usage | None = None
        self._followers: list[tuple[int, _Row]] = []
        self._total: _Counts | None = None
        self._twin: tuple[str, int, int] | None = None
        self._response_ids: set[str | None] = set()
        self._turns: list[int] = []
        """The place before each of the user's turns."""
        self._prompt_place = 0

    def flush(self) -> None:
        scribe = self._scribe
        if self._parts or self._usage:
            scribe.at(*self._start)
            scribe.request()
            usage = self._usage
            if usage and _WEB_SEARCH in self._parts:
                usage = replace(usage, holds_findings=True)
            scribe.reply(tuple(self._parts), usage)
            self._parts, self._usage = [], None
        if self._followers:
            for line, row in self._followers:
                self._input(line, row)
            self._followers = []

    def here(self, line: int, row: _Row) -> Scribe:
        """For a row that is written at once. `turn_context` may stand inside a reply, and does not end it."""
        if row.type != "turn_context":
            self.flush()
        self._scribe.at(line, row.timestamp)
        return self._scribe

    def item(self, line: int, row: _Row) -> None:
        item = row.payload
        if item.type in _RESULTS or (item.type == "message" and item.role != "assistant"):
            if self._parts:
                self._followers.append((line, row))
            else:
                self.flush()
                self._input(line, row)
        elif item.type not in _NOT_SENT:
            if self._followers:
                self.flush()
            if not self._parts:
                self._start = line, row.timestamp
            self._parts += _reply_parts(item)

    def event(self, line: int, row: _Row) -> None:
        event = row.payload
        if event.type == "token_count":
            if event.info:
                self._token_count(line, row, event.info)
        elif event.type == "task_started":
            self.here(line, row).connect(None, event.model_context_window)
        elif event.type == "user_message":
            self.flush()
            self._turns.append(self._prompt_place)
        elif event.type == "turn_aborted":
            self.here(line, row).abort()
        elif event.type == "thread_rolled_back" and self._turns[-event.num_turns :] and event.num_turns > 0:
            self.here(line, row)
            self._branches.return_to(self._turns[-event.num_turns :][0])
            del self._turns[-event.num_turns :]
        elif event.type == "error":
            self._fail(line, row, _failure(_message_of(event), event.codex_error_info))
        elif event.type == "task_complete" and isinstance(error := event.error, dict):
            self._fail(line, row, _failure(str(error.get("message") or ""), error.get("codex_error_info")))

    def usage_record(self, line: int, row: _Row) -> None:
        record = row.payload
        if record.usage and not (record.response_id and record.response_id in self._response_ids):
            self._response_ids.add(record.response_id)
            self._measured(line, row, record.usage)

    def compacted(self, line: int, row: _Row) -> None:
        """What is kept is repeated in the row. Without that list, it is the user's messages."""
        scribe, summary, history = (
            self.here(line, row),
            _message_of(row.payload),
            row.payload.replacement_history,
        )
        messages = [(_ROLES.get(item.role, "user"), parts_of(item.content)) for item in history or ()]
        wanted = Counter((role, _words(parts)) for role, parts in messages)
        wanted["user", summary] = 0

        def keeps(entry: Entry) -> bool:
            key = entry[0].role, entry[0].text
            if history is None or len(entry) > 1 or not key[1]:
                return key[0] == "user"
            wanted[key] -= 1
            return wanted[key] >= 0

        scribe.fold(summary, keeps)
        for role, parts in messages:
            if _words(parts) and wanted[role, _words(parts)] > 0:
                wanted[role, _words(parts)] -= 1
                scribe.say(parts, role)

    def _input(self, line: int, row: _Row) -> None:
        scribe, item = self._scribe, row.payload
        scribe.at(line, row.timestamp)
        if item.type == "message":
            self._prompt_place = scribe.state.position
            scribe.say(parts_of(item.content), _ROLES.get(item.role, "user"))
        else:
            scribe.result(item.call_id or "", parts_of(item.output))

    def _token_count(self, line: int, row: _Row, info: _Info) -> None:
        """The row is repeated, and only a running total that has moved tells of a request."""
        total, window = info.total_token_usage, info.model_context_window
        if window != self._scribe.state.connection.context_window:
            self._scribe.connect(None, window)
        if total == self._total and total:
            return
        self._total = total
        if total and total.total_tokens == window and not total.input_tokens:
            self._fail(line, row, _WINDOW_FULL)
        elif info.last_token_usage:
            self._measured(line, row, info.last_token_usage)

    def _measured(self, line: int, row: _Row, counts: _Counts) -> None:
        if not counts.input_tokens:
            return
        twin, self._twin = self._twin, (row.type, counts.input_tokens, counts.output_tokens)
        if twin and twin[0] != row.type and twin[1:] == self._twin[1:]:
            self._twin = None
            return
        if self._usage:  # it came before any item
            parts = [] if self._followers else self._parts  # with no result between, these are the new one's
            self._parts = self._parts if self._followers else []
            self.flush()
            self._parts = parts
        self._usage = Usage(
            counts.input_tokens,
            counts.output_tokens,
            counts.cached_input_tokens,
            counts.reasoning_output_tokens,
        )
        if self._parts:
            self.flush()
        else:
            self._start = line, row.timestamp

    def _fail(self, line: int, row: _Row, failure: Failure) -> None:
        """Up to three rows tell of one failure."""
        if not self.here(line, row).failure:
            self._scribe.fail(failure)


def _reply_parts(item: _Payload) -> tuple[Part, ...]:
    if item.type == "message":
        return parts_of(item.content)
    if item.type == "reasoning":
        blocks = item.summary if isinstance(item.summary, list) else ()
        return (Reasoning("\n\n".join([block.text or "" for block in blocks])),)
    if item.type == "function_call":
        arguments = item.arguments if isinstance(item.arguments, str) else json_text(item.arguments or {})
    elif item.type == "custom_tool_call":  # its input is free text, and other wires take only an object
        arguments = json_text({"input": item.input})
    elif item.type == "local_shell_call":
        arguments = json_of(item.action)
    else:
        return (Opaque({"type": item.type}),)
    return (ToolCall(item.call_id or "", item.name or "shell", arguments),)


def _failure(message: str, info: Any) -> Failure:
    kind, details = next(iter(info.items()), (None, None)) if isinstance(info, dict) else (info, None)
    status = _nested(details, "http_status_code")
    failure = failure_of(status if isinstance(status, int) else None, message or str(kind or ""))
    return replace(failure, kind="context_overflow") if kind == "context_window_exceeded" else failure


def _message_of(payload: _Payload) -> str:
    message = json.loads(json_of(payload.message))
    return message if isinstance(message, str) else ""


def _words(parts: tuple[Part, ...]) -> str:
    return Message("user", parts).text


def _nested(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
