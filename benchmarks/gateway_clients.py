"""The clients that the gateway's benchmarks play, each in a tool loop, and the stub that answers them."""

import json
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from foldlog import Completion, Message, ToolCall, Usage
from foldlog.replay.testing import served_chat, served_messages, served_responses

MODEL = "stub"
SYSTEM = "Read on."
SCHEMA = {"type": "object", "properties": {}}
WORDS = "the log keeps every event and a view is what the model gets to see after each fold".split()  # noqa: SIM905
MARKER = {"cache_control": {"type": "ephemeral"}}


def prose(characters, chance):
    return " ".join(chance.choices(WORDS, k=characters // 3))[:characters]


def call_of(number):
    return ToolCall(f"call_{number}", "read", f'{{"page": {number}}}')


@dataclass(frozen=True)
class Chat:
    streams: bool = False
    path, server, result_field = "/v1/chat/completions", served_chat, b'"tool_call_id"'

    def round(self, call, text):
        function = {"name": call.name, "arguments": call.arguments}
        calls = [{"id": call.id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "content": None, "tool_calls": calls},
            {"role": "tool", "tool_call_id": call.id, "content": text},
        ]

    def fields(self, history):
        tool = {"type": "function", "function": {"name": "read", "parameters": SCHEMA}}
        return {"tools": [tool], "messages": [{"role": "system", "content": SYSTEM}, *history]}

    def body(self, history):
        stream = {"stream": True} if self.streams else {}
        return json.dumps({"model": MODEL, **self.fields(history), **stream}).encode()


class Responses(Chat):
    path, server, result_field = "/v1/responses", served_responses, b'"function_call_output"'

    def round(self, call, text):
        return [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments},
            {"type": "function_call_output", "call_id": call.id, "output": text},
        ]

    def fields(self, history):
        tool = {"type": "function", "name": "read", "parameters": SCHEMA}
        return {"instructions": SYSTEM, "tools": [tool], "input": history, "store": False}


class Messages(Chat):
    path, server, result_field = "/v1/messages", served_messages, b'"tool_use_id"'

    def round(self, call, text):
        use = {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        return [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": text}]},
        ]

    def fields(self, history):
        tool = {"name": "read", "input_schema": SCHEMA}
        return {"max_tokens": 1_000, "system": SYSTEM, "tools": [tool], "messages": history}


class MovingMarker(Messages):
    """Its cache marker is on the last result, so each request changes a message of the one before."""

    def fields(self, history):
        *earlier, last = history
        return super().fields([*earlier, {**last, "content": [last["content"][0] | MARKER]}])


class CodingAgent(MovingMarker):
    """It also has 20 tools of 2 kB, and a system text of 10 kB with a stamp that differs each time."""

    def fields(self, history):
        text, fields = " ".join(WORDS), super().fields(history)
        options = {f"option_{number}": {"type": "string", "description": text} for number in range(8)}
        tool = {"description": text * 12, "input_schema": SCHEMA | {"properties": options}}
        system = [{"type": "text", "text": block} for block in (f"Request {len(history)}.", text * 120)]
        tools = [{"name": f"tool_{number}", **tool} for number in range(20)]
        return fields | {"system": system, "tools": fields["tools"] + tools}


CLIENTS = {
    "chat": Chat(),
    "chat-streamed": Chat(streams=True),
    "responses": Responses(),
    "responses-streamed": Responses(streams=True),
    "messages": Messages(),
    "messages-streamed": Messages(streams=True),
    "moving-marker": MovingMarker(streams=True),
    "coding-agent": CodingAgent(streams=True),
}


def run_upstream(port):
    app = web.Application(client_max_size=2**28)
    for kind in Chat, Responses, Messages:
        app.router.add_post(kind.path, partial(_answer, kind))
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


async def _answer(kind, request):
    """With the next call. It does not parse the body, which would take longer than the gateway does."""
    body = await request.read()
    call = call_of(body.count(kind.result_field))
    completion = Completion(Message.assistant(call), Usage(len(body) // 4, 9))
    end = body[-200:]
    asked = {"model": MODEL, "input": [], "stream_options": {"include_usage": b"include_usage" in end}}
    if b'"stream"' not in end:
        return web.json_response(kind.server.reply(completion, asked))
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in kind.server.stream(completion, asked):
        await response.write(event)
    return response
