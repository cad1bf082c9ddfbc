"""Replies of OpenAI Chat Completions, and of the many servers that imitate it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from foldlog.engine.providers.protocol import Delta
from foldlog.engine.wires.chat_encoding import REASONING_FIELDS
from foldlog.engine.wires.extras import FORM, Json
from foldlog.engine.wires.replies import ReplyReader, arguments_text, count, failed, json_text, kept
from foldlog.projections.answers import Completion, Finish, Usage
from foldlog.projections.messages import Part, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection

_FINISHES: dict[str | None, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "window",  # Mistral
    "model_context_window_exceeded": "window",  # GLM
    "content_filter": "filtered",
    "sensitive": "filtered",  # GLM
}
_BREAKDOWNS = ("error", "network_error", "insufficient_system_resource", "abort")
_GROWING_DETAILS = ("text", "summary")


class ChatReader(ReplyReader):
    def __init__(self, connection: Connection, request: Request) -> None:
        super().__init__(connection, request)
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._calls: list[_GrowingCall] = []
        self._calls_by_index: dict[int | None, _GrowingCall] = {}
        self._finish_reason: str | None = None
        self._usage: Json | None = None
        self._began = False

    def _completion(self, reply: Json) -> Completion:
        choice = reply["choices"][0]
        _raise_breakdown(choice)
        message = choice["message"]
        text, thought = _text_and_thought(message.get("content"))
        parts: list[Part] = [_reasoning(message, thought), Text(text or message.get("refusal") or "")]
        parts += map(_call, message.get("tool_calls") or ())
        finish = "filtered" if message.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "stop")
        return self._complete(parts, _usage(reply.get("usage") or choice.get("usage")), finish)

    def _take(self, event: Json) -> Iterator[Delta]:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            _raise_breakdown(choice)
            self._began = True
            self._usage = choice.get("usage") or self._usage  # Kimi
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            yield from self._take_delta(choice.get("delta") or {})

    def _take_delta(self, delta: Json) -> Iterator[Delta]:
        text, thought = _text_and_thought(delta.get("content"))
        field = _reasoning_field(delta)
        if thought := delta.get(field) or thought:
            self._pieces[field].append(thought)
            yield Delta(thought, "reasoning")
        for name, piece in (("content", text), ("refusal", delta.get("refusal"))):
            if piece:
                self._pieces[name].append(piece)
                yield Delta(piece)
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._call_for(piece).take(piece)
            self.has_output = True

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if last and same_block and "data" not in detail:
            for key, value in detail.items():
                if value:
                    last[key] = (last.get(key) or "") + value if key in _GROWING_DETAILS else value
        else:
            self._details.append(detail)

    def _call_for(self, piece: Json) -> "_GrowingCall":
        """Gemini and Ollama give parallel calls the same index, or none."""
        call = self._calls_by_index.get(piece.get("index"))
        if call is None or call.is_followed_by(piece):
            call = self._calls_by_index[piece.get("index")] = _GrowingCall()
            self._calls.append(call)
        return call

    def _assembled(self) -> Json | None:
        if not (self._finish_reason or (self.ended and self._began)):
            return None
        message: Json = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        message |= {"tool_calls": [call.whole() for call in self._calls], "reasoning_details": self._details}
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}


class _GrowingCall:
    def __init__(self) -> None:
        self._fields: Json = {}
        self._name = ""
        self._arguments: list[str] = []

    def is_followed_by(self, piece: Json) -> bool:
        if not (self._name and _inner(piece).get("name")):
            return False
        if piece.get("id"):
            return bool(piece["id"] != self._fields.get("id"))
        return piece.get("index") is None

    def take(self, piece: Json) -> None:
        inner = _inner(piece)
        self._fields = (kept(piece, "id", "type", "extra_content") or {}) | self._fields
        self._name = self._name or inner.get("name") or ""
        if arguments := inner.get("arguments") or inner.get("input"):
            self._arguments.append(arguments_text(arguments))

    def whole(self) -> Json:
        return self._fields | {"function": {"name": self._name, "arguments": "".join(self._arguments)}}


def _inner(call: Json) -> Json:
    return call.get("function") or call.get("custom") or {}


def _call(call: Json) -> ToolCall:
    inner = _inner(call)
    arguments = arguments_text(inner.get("arguments") or inner.get("input"))
    extra = kept(call, "extra_content", *(["type"] if call.get("type") == "custom" else []))
    return ToolCall(call.get("id") or "", inner["name"], arguments, extra)


def _raise_breakdown(choice: Json) -> None:
    if choice.get("error"):
        raise failed("unknown", json_text({"error": choice["error"]}))
    if (reason := choice.get("finish_reason")) in _BREAKDOWNS:
        raise failed("overloaded", f"The provider gave up on the reply, with the finish reason {reason!r}.")


def _text_and_thought(content: Any) -> tuple[str, str]:
    """Mistral's reasoning models write content as a list of text and thinking chunks."""
    if not isinstance(content, list):
        return content or "", ""
    thoughts = [_text_and_thought(chunk.get("thinking"))[0] for chunk in content]
    return "".join([chunk.get("text") or "" for chunk in content]), "".join(thoughts)


def _reasoning_field(message: Json) -> str:
    usual, other = REASONING_FIELDS
    return other if message.get(other) and not message.get(usual) else usual


def _reasoning(message: Json, thought: str) -> Reasoning:
    field = _reasoning_field(message)
    extra = kept(message, "reasoning_details") or {}
    if field != REASONING_FIELDS[0]:
        extra[FORM] = field
    return Reasoning(message.get(field) or thought, extra or None)


def _usage(usage: Json | None) -> Usage:
    input_tokens = count(usage, "prompt_tokens")
    # xAI, Gemini and some relays leave reasoning out of the completion's count, but not out of the total.
    output_tokens = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - input_tokens)
    cached_tokens = (
        count(usage, "prompt_tokens_details", "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens")  # DeepSeek
        or count(usage, "cached_tokens")  # Kimi
    )
    reasoning_tokens = count(usage, "completion_tokens_details", "reasoning_tokens")
    searched = count(usage, "server_tool_use", "web_search_requests") or count(usage, "num_sources_used")
    return Usage(input_tokens, output_tokens, cached_tokens, reasoning_tokens, server_tools=bool(searched))
