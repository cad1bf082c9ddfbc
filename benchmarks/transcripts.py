"""Synthetic transcripts in other tools' formats: a coding agent's tool loop, as long as is wanted.

Rows have the fields that the real programs write, display copies included. The bytes for each request are
near those of public transcripts: about 12 KB for Claude Code, 9 KB for Codex and 5 KB for pi.
"""

import json
import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from benchmarks.workload import source

Row = dict[str, Any]

_FOLD_TOKENS, _OVERHEAD_TOKENS = 160_000, 15_000
_STEPS_IN_A_TURN = 12


class Layout(NamedTuple):
    opening: str
    between: str
    closing: str


LINES = Layout("", "\n", "\n")
ONE_LINE = Layout('{"messages":[', ",", "]}")
SPREAD = Layout('{"messages": [\n', ",\n", "\n]}")


class Call(NamedTuple):
    id: str
    arguments: dict[str, str]
    result: str


class Step(NamedTuple):
    """A reply and its results. A `summary` and a `prompt`, if there are any, come before it."""

    number: int
    summary: str
    prompt: str
    thought: str
    words: str
    calls: list[Call]
    input_tokens: int
    output_tokens: int

    def timestamp(self, row: int) -> str:
        moment = datetime.fromtimestamp(1_800_000_000 + self.number * 9 + row / 7, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def steps(result_characters: int, calls_in_a_step: tuple[int, ...]) -> Iterator[Step]:
    chance, tokens = random.Random(0), _OVERHEAD_TOKENS

    def text(mean_characters: int) -> str:
        start = chance.randrange(len(source()) // 2)
        return source()[start : start + 1 + int(chance.expovariate(1 / mean_characters))]

    for number in count():
        summary = text(6_000) if tokens > _FOLD_TOKENS else ""
        prompt = "" if number % _STEPS_IN_A_TURN else text(300)
        tokens = (_OVERHEAD_TOKENS + len(summary) // 4 if summary else tokens) + len(prompt) // 4
        calls = [
            Call(f"call_{number:020}{at}", {"path": text(40), "old": text(300)}, text(result_characters))
            for at in range(chance.choice(calls_in_a_step) if (number + 1) % _STEPS_IN_A_TURN else 0)
        ]
        thought, words = text(300), text(150)
        output_tokens = (len(thought + words) + sum(len(str(call.arguments)) for call in calls)) // 4
        yield Step(number, summary, prompt, thought, words, calls, tokens, output_tokens)
        tokens += 1 + output_tokens + sum(len(call.result) for call in calls) // 4


def claude_code() -> Iterator[Row]:
    common = {"isSidechain": False, "userType": "external", "cwd": "/home/user/project", "version": "2.1.20"}
    common |= {"sessionId": str(UUID(int=1)), "gitBranch": "main", "slug": "synthetic-session"}
    numbers, parent = count(2), None
    for step in steps(2_600, (1, 1, 1, 2)):
        for at, row in enumerate(_claude_rows(step)):
            uuid = str(UUID(int=next(numbers)))
            yield {"parentUuid": parent, **common, **row, "uuid": uuid, "timestamp": step.timestamp(at)}
            parent = uuid


def _claude_rows(step: Step) -> Iterator[Row]:
    if step.summary:
        yield {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}}
        yield {"type": "user", "isCompactSummary": True, "message": {"role": "user", "content": step.summary}}
    if step.prompt:
        yield {"type": "user", "message": {"role": "user", "content": step.prompt}}
    usage = {"input_tokens": 7, "cache_creation_input_tokens": 0, "output_tokens": step.output_tokens}
    usage |= {"cache_read_input_tokens": step.input_tokens - 7}
    reply = {"model": "some-model", "id": f"msg_{step.number:024}", "type": "message", "role": "assistant"}
    blocks: list[Row] = [{"type": "thinking", "thinking": step.thought, "signature": "s" * 340}]
    blocks += [{"type": "tool_use", "id": c.id, "name": "Edit", "input": c.arguments} for c in step.calls]
    for block in blocks if step.calls else [*blocks, {"type": "text", "text": step.words}]:
        message = {**reply, "content": [block], "stop_reason": None, "stop_sequence": None, "usage": usage}
        yield {"type": "assistant", "message": message, "requestId": f"req_{step.number:024}"}
    for call in step.calls:
        hook = {"type": "hook_progress", "hookEvent": "PostToolUse", "hookName": "PostToolUse:Edit"}
        yield {"type": "progress", "data": hook, "parentToolUseID": call.id, "toolUseID": call.id}
        content = [{"tool_use_id": call.id, "type": "tool_result", "content": call.result}]
        shown = {"type": "text", "file": {"filePath": call.arguments["path"], "content": call.result}}
        yield {"type": "user", "message": {"role": "user", "content": content}, "toolUseResult": shown}


def codex() -> Iterator[Row]:
    yield {"type": "session_meta", "payload": {"id": str(UUID(int=1)), "base_instructions": source()[:9_000]}}
    total = 0
    for step in steps(3_400, (1, 1, 2)):
        total += step.input_tokens
        for at, (kind, payload) in enumerate(_codex_rows(step, total)):
            yield {"timestamp": step.timestamp(at), "type": kind, "payload": payload}


def _codex_rows(step: Step, total_tokens: int) -> Iterator[tuple[str, Row]]:
    def message(role: str, kind: str, text: str) -> tuple[str, Row]:
        return "response_item", {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    def counts(tokens: int) -> Row:
        output = {"output_tokens": step.output_tokens, "reasoning_output_tokens": 0}
        return {"input_tokens": tokens, "cached_input_tokens": 0, **output, "total_tokens": tokens}

    if step.summary:
        yield "compacted", {"message": step.summary, "replacement_history": []}
    if step.prompt:
        yield "turn_context", {"cwd": "/home/user/project", "model": "some-model", "effort": "high"}
        yield message("user", "input_text", step.prompt)
        yield "event_msg", {"type": "user_message", "message": step.prompt}
    yield "response_item", {"type": "reasoning", "summary": [], "encrypted_content": "e" * 1_000}
    for call in step.calls:
        made = {"name": "shell", "arguments": json.dumps(call.arguments), "call_id": call.id}
        yield "response_item", {"type": "function_call", **made}
    if not step.calls:
        yield "event_msg", {"type": "agent_message", "message": step.words}
        yield message("assistant", "output_text", step.words)
    info = {"total_token_usage": counts(total_tokens), "last_token_usage": counts(step.input_tokens)}
    limits = {"limit_id": "codex", "primary": {"used_percent": 1.0, "window_minutes": 300}, "credits": None}
    measured = {
        "type": "token_count",
        "info": info | {"model_context_window": 258_400},
        "rate_limits": limits,
    }
    yield "event_msg", measured
    for call in step.calls:
        yield "response_item", {"type": "function_call_output", "call_id": call.id, "output": call.result}
    yield "event_msg", measured


def pi(result_characters: int = 2_600) -> Iterator[Row]:
    yield {"type": "session", "version": 3, "id": str(UUID(int=1)), "timestamp": "2027-01-15T08:00:00.000Z"}
    numbers, parent = count(), None
    for step in steps(result_characters, (1,)):
        for at, row in enumerate(_pi_rows(step, parent)):
            id = f"{next(numbers):08x}"
            yield {**row, "id": id, "parentId": parent, "timestamp": step.timestamp(at)}
            parent = id


def _pi_rows(step: Step, last_id: str | None) -> Iterator[Row]:
    if step.summary:
        yield {"type": "compaction", "summary": step.summary, "firstKeptEntryId": last_id}
    if step.prompt:
        yield {"type": "message", "message": {"role": "user", "content": step.prompt}}
    cost = {"input": 5e-06, "output": 0.0082, "cacheRead": 0.06689, "cacheWrite": 0.0012375, "total": 0.0763}
    usage = {"input": 1, "output": step.output_tokens, "cacheRead": step.input_tokens - 1, "cacheWrite": 0}
    calls = [{"type": "toolCall", "id": c.id, "name": "edit", "arguments": c.arguments} for c in step.calls]
    reply = {"role": "assistant", "api": "anthropic-messages", "provider": "anthropic", "model": "some-model"}
    content, stop = [{"type": "text", "text": step.words}, *calls], "toolUse" if calls else "stop"
    said = {**reply, "content": content, "usage": {**usage, "cost": cost}, "stopReason": stop}
    yield {"type": "message", "message": said}
    for call in step.calls:
        result = {"role": "toolResult", "toolCallId": call.id, "toolName": "edit", "isError": False}
        shown = {"content": [{"type": "text", "text": call.result}], "details": {"diff": call.result[:600]}}
        yield {"type": "message", "message": result | shown}


def chat_messages() -> Iterator[Row]:
    """A list of messages records no compaction, so its view only grows."""
    for step in steps(3_400, (1,)):
        if step.prompt:
            yield {"role": "user", "content": step.prompt}
        functions = [
            (call.id, {"name": "edit", "arguments": json.dumps(call.arguments)}) for call in step.calls
        ]
        calls = [{"id": id, "type": "function", "function": function} for id, function in functions]
        yield {"role": "assistant", "content": step.words, **({"tool_calls": calls} if calls else {})}
        for call in step.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.result}


def chat_bodies() -> Iterator[Row]:
    """Each is a conversation of its own."""
    messages = chat_messages()
    while True:
        yield {"model": "some-model", "messages": [*islice(messages, 8 * _STEPS_IN_A_TURN)]}


def write(path: Path, rows: Callable[[], Iterator[Row]], size_bytes: int, layout: Layout) -> None:
    opening, between, closing = layout
    with path.open("wb") as file:
        for row in rows():
            file.write(
                ((between if file.tell() else opening) + json.dumps(row, separators=(",", ":"))).encode()
            )
            if file.tell() >= size_bytes:
                break
        file.write(closing.encode())
