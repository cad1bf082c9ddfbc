"""Requests that end with the model's own output. The bodies are synthetic."""

import json
from itertools import count
from typing import NamedTuple

import pytest
from aiohttp import web

from foldlog import events
from tests.engine.gateway.clients import Chat, Messages, Responses, user
from tests.engine.wires.client_bodies import turn

WINDOW_BYTES = 12_000
SUMMARY = "So far. " * 200
LONG = " filler" * 200


def text(words):
    return {"type": "text", "text": words}


def reply_of(wire, output, input_tokens):
    if wire is Chat:
        return {"choices": [{"message": {"content": output}}], "usage": {"prompt_tokens": input_tokens}}
    usage = {"input_tokens": input_tokens, "output_tokens": 400}
    if wire is Messages:
        blocks = [text(output)] if isinstance(output, str) else output
        reason = "pause_turn" if blocks[-1]["type"] == "server_tool_use" else "end_turn"
        return {"content": blocks, "stop_reason": reason, "usage": usage}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": output}]}
    return {"output": [said] if isinstance(output, str) else output, "usage": usage}


def serve_model(server, wire, write):
    """`write` gives the output for a history. The window is small, and is never stated."""

    async def model(request):
        body = server.bodies[-1]
        if len(body) > WINDOW_BYTES:
            return web.json_response({"error": {"code": "context_length_exceeded"}}, status=400)
        history = json.loads(body)[wire.history_field]
        output = SUMMARY if "Write a summary" in str(history[-1]) else write(history)
        return web.json_response(reply_of(wire, output, len(body) // 4))

    server.handler = model


async def answered(client, server, ending):
    """The provider gets the client's body until there is a summary, and always the ending."""
    answer = await client.post({**client.body, client.history_field: client.history + ending})
    assert answer.status == 200
    sent = json.loads(server.bodies[-1])
    assert sent[client.history_field][-len(ending) :] == ending
    assert sent == json.loads(client.sent[-1]) or "So far." in str(sent)
    return answer.json


async def assert_folded_in_one_session(rig, client, server):
    assert len(client.sent[-1]) > 2 * WINDOW_BYTES
    assert len(set(client.sessions)) == 1
    assert 1 < len(await rig.logged(client.session, events.Folded)) < 8
    assert not await rig.logged(client.session, (events.Truncated, events.PassedThrough))
    await rig.assert_log_rebuilds(client.session, [Sent(body) for body in server.bodies])


class Sent(NamedTuple):
    body: bytes


@pytest.mark.parametrize("wire", [Chat, Messages, Responses])
@pytest.mark.parametrize("keeps", ["joined", "both", "only the reply"])
async def test_a_client_that_prefills_each_reply_outlives_its_window(bare_rig, server, wire, keeps):
    serve_model(server, wire, lambda history: f" {len(server.bodies)}.")
    client, prefill = bare_rig.client(wire), turn("assistant", "The answer is")
    for number in range(20):
        client.history.append(user(f"Question {number}.{LONG}"))
        await answered(client, server, [prefill])
        reply = turn("assistant", f" {len(server.bodies)}.")
        joined = turn("assistant", prefill["content"] + reply["content"])
        client.history += {"joined": [joined], "both": [prefill, reply], "only the reply": [reply]}[keeps]
    await assert_folded_in_one_session(bare_rig, client, server)


async def test_paused_turns_go_on_whole_and_are_folded_once_they_are_done(bare_rig, server):
    numbers = count()

    def search(history):
        step = next(numbers)
        found = [{"type": "web_search_tool_result", "tool_use_id": f"srv_{step - 1}", "content": []}]
        call = {"type": "server_tool_use", "id": f"srv_{step}", "name": "web_search", "input": {}}
        return [*(found if step % 3 else []), text(f"Step {step}.{LONG}"), *([call] if step % 3 < 2 else [])]

    serve_model(server, Messages, search)
    client = bare_rig.client(Messages)
    for number in range(7):
        ending = [user(f"Question {number}.")]
        for _ in range(3):
            ending.append(turn("assistant", (await answered(client, server, ending))["content"]))
        client.history += ending
    await assert_folded_in_one_session(bare_rig, client, server)


async def test_an_approval_stays_beside_the_call_that_it_approves(bare_rig, server):
    def use_a_server(history):
        call = {"id": f"mcp_{len(server.bodies)}", "name": "ask", "server_label": "wiki", "arguments": "{}"}
        if history[-1].get("approve"):
            return [{"type": "mcp_call", **call, "output": LONG}]
        thought = {"type": "reasoning", "id": f"rs_{call['id']}", "summary": [], "encrypted_content": "x"}
        return [thought, {"type": "mcp_approval_request", **call}]

    serve_model(server, Responses, use_a_server)
    client = bare_rig.client(Responses)
    for number in range(16):
        ending = [user(f"Question {number}.")]
        ending += (await answered(client, server, ending))["output"]
        ending.append(
            {"type": "mcp_approval_response", "approval_request_id": ending[-1]["id"], "approve": True}
        )
        client.history += ending + (await answered(client, server, ending))["output"]
    await assert_folded_in_one_session(bare_rig, client, server)


async def test_a_summary_request_does_not_ask_to_continue_its_instruction(bare_rig, server):
    serve_model(server, Chat, lambda history: "Yes.")
    client = bare_rig.client(continue_final_message=True, add_generation_prompt=False)
    client.history = [user(LONG), turn("assistant", "Yes.")] * 10
    await answered(client, server, [user("And?"), turn("assistant", "Well")])
    summaries = [body for body in server.bodies if b"Write a summary" in body]
    assert summaries
    assert not any(b"continue_final_message" in body or b"add_generation" in body for body in summaries)


async def test_no_summary_request_has_an_approval_that_the_provider_would_act_on(bare_rig, server):
    serve_model(server, Responses, lambda history: "Paid.")
    client = bare_rig.client(Responses)
    client.history = [
        user("Pay."),
        {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": LONG * 9},
    ]
    asked = {"type": "mcp_approval_request", "id": "m", "name": "pay", "server_label": "s", "arguments": "{}"}
    given = {"type": "mcp_approval_response", "approval_request_id": "m", "approve": True}
    await answered(client, server, [asked, given])
    summaries = [body for body in server.bodies if b"Write a summary" in body]
    assert summaries
    assert not any(b"mcp_approval" in body for body in summaries)
