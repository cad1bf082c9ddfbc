"""Until something has to be folded, neither side can tell that the gateway is there."""

import asyncio
import json
from contextlib import nullcontext

import pytest
from aiohttp import ClientPayloadError

from foldlog import events
from foldlog.testing import faults
from tests.engine.gateway.clients import WIRES, Chat, Messages, Responses, user
from tests.engine.gateway.rig import assert_transparent, event_stream
from tests.engine.wires.client_bodies import ANTHROPIC, CHAT, RESPONSES, chat_call, turn
from tests.support import Gate

HELLO = {"model": "m", "messages": [user("Hello")]}


@pytest.mark.parametrize("wire", WIRES)
async def test_a_tool_loop_reaches_the_provider_as_written_and_rebuilds_from_the_log(rig, provider, wire):
    provider.reasons = True
    client = rig.client(wire, unheard_of={"a": [1, None]})
    await client.turn("Read.")
    await client.turn("Again.")
    assert_transparent(provider, client)
    assert len(set(client.sessions)) == 1
    await rig.assert_log_rebuilds(client.session, provider.requests)


@pytest.mark.parametrize(("wire", "bodies"), [(Chat, CHAT), (Messages, ANTHROPIC), (Responses, RESPONSES)])
async def test_every_style_of_body_arrives_equal_even_in_one_session(bare_rig, server, wire, bodies):
    client = bare_rig.client(wire, name="styles")
    bodies = [{"model": "m", **body} for body in bodies]
    history = bodies[-1][wire.history_field]
    ends = [
        end for end, item in enumerate(history, 1) if item.get("role") in ("user", "tool") or "output" in item
    ]
    bodies += [{**bodies[-1], wire.history_field: history[:end]} for end in [*ends, *reversed(ends)]]
    for body in bodies:
        assert (await client.post(body)).status == 200
    assert list(map(json.loads, server.bodies)) == bodies
    assert len(await bare_rig.logged(client.session, events.ReplyReceived)) > len(ends)


async def test_results_keep_the_order_that_the_client_gave_them(bare_rig, server):
    results = [turn("tool", name, tool_call_id=name) for name in "ba"]
    body = {
        "model": "m",
        "messages": [user("Go"), turn("assistant", None, tool_calls=list(map(chat_call, "ab"))), *results],
    }
    await (client := bare_rig.client()).post(body)
    assert json.loads(server.bodies[0]) == body
    assert await bare_rig.logged(client.session, events.ReplyReceived)


async def test_headers_query_and_reply_pass_both_ways_but_not_the_gateways_own(bare_rig, server):
    reply = b'{ "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "novel": 1 }'
    server.answer(reply, headers={"request-id": "req_1", "access-control-allow-origin": "*"})
    headers = {"x-api-key": "secret-key", "anthropic-beta": "a,b", "x-foldlog-session": "mine"}
    answer = await bare_rig.request("POST", "/v1/messages?beta=true", json=HELLO, headers=headers)
    (seen,) = server.requests
    assert (seen.path_qs, seen.host) == ("/v1/messages?beta=true", server.host)
    assert [seen.headers.get(name) for name in headers] == ["secret-key", "a,b", None]
    assert (answer.body, answer.headers["request-id"]) == (reply, "req_1")
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("wire", WIRES)
async def test_a_stream_is_the_providers_own_bytes(rig, upstream, http, wire, provider):
    provider.model = "One two three four."
    direct, relayed = wire(http, upstream.removesuffix("/v1"), stream=True), rig.client(wire, stream=True)
    direct.history = relayed.history = [user("Hi")]
    await direct.post()  # so that the two that are compared are both cached
    assert (await relayed.post()).body == (await direct.post()).body
    assert (await rig.state(relayed.session)).reply.message.text == "One two three four."


@pytest.mark.parametrize("wire", WIRES)
async def test_output_arrives_as_it_is_written_and_a_hang_up_cancels_upstream(rig, provider, http, wire):
    provider.model = "word " * 40
    hang = provider.inject(faults.hang(mid_stream=True))
    client = rig.client(wire, stream=True)
    client.history.append(user("Hi"))
    async with http.post(client.url + client.path, json=client.body) as response:
        await response.content.readuntil(b"word")
        session = response.headers["x-foldlog-session"]
        response.close()
    await hang.ended.wait()
    assert provider.requests[0].outcome == "cancelled"
    await rig.start()
    assert await rig.logged(session, events.RequestInterrupted) == [events.RequestInterrupted("cancelled")]


async def test_a_hang_up_before_any_reply_cancels_upstream_and_the_retry_works(rig, provider):
    hang, client = provider.inject(faults.hang()), rig.client(name="mine")
    client.history.append(user("Hi"))
    posting = asyncio.create_task(client.post())
    await hang.reached.wait()
    posting.cancel()
    await hang.ended.wait()
    assert await client.step()
    assert [exchange.outcome for exchange in provider.requests] == ["cancelled", "accepted"]
    assert len(await rig.logged(client.session, events.MessageAppended)) == 1


@pytest.mark.parametrize("ending", [b'data: {"error": {"message": "Overloaded"}}\n\n', None])
async def test_a_failure_after_output_reaches_the_client_and_is_not_retried(bare_rig, server, http, ending):
    gate = Gate()

    async def stream(request):
        response = await event_stream(request, b'data: {"choices": [{"delta": {"content": "Well"}}]}\n\n')
        await gate.hold()
        await response.write(ending) if ending else request.transport.close()
        return response

    server.handler = stream
    async with http.post(bare_rig.gateway.url + Chat.path, json={**HELLO, "stream": True}) as response:
        await response.content.readuntil(b"\n\n")
        gate.open()
        with nullcontext() if ending else pytest.raises(ClientPayloadError):
            assert await response.read() == ending
    assert len(server.requests) == 1


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (400, 1), (429, 5), (200, 1)])
async def test_a_final_failure_keeps_its_status_body_and_retry_after(bare_rig, server, status, attempts):
    server.answer(b"\xffNo, key-of-ann.", status, "text/plain", {"retry-after": "3"})
    answer = await bare_rig.client().post(HELLO)
    assert (answer.status, answer.body, answer.headers["retry-after"]) == (
        status,
        b"\xffNo, key-of-ann.",
        "3",
    )
    assert len(server.requests) == attempts


async def test_a_long_retry_after_is_the_clients_to_wait_for(bare_rig, server):
    server.answer({"error": {"message": "Slow down"}}, 429, headers={"retry-after": "60"})
    assert (await bare_rig.client().post(HELLO)).headers["retry-after"] == "60"
    assert len(server.requests) == 1


async def test_an_idempotency_key_goes_only_with_the_first_attempt(rig, provider):
    provider.inject(faults.overload())
    await rig.client().post(HELLO, **{"idempotency-key": "once"})
    assert [exchange.headers.get("idempotency-key") for exchange in provider.requests] == ["once", None]


async def test_an_upstream_that_does_not_answer_is_a_502_in_the_wires_shape(rig, provider):
    provider.inject(faults.lost_connection(), times=5)
    answer = await rig.client(Messages).post({**HELLO, "max_tokens": 5})
    assert (answer.status, answer.json["type"], answer.json["error"]["type"]) == (502, "error", "api_error")


@pytest.mark.parametrize(
    ("method", "target"),
    [("GET", "/v1/models?limit=2"), ("POST", "/v1/messages/count_tokens"), ("DELETE", "/v1/responses/r%2F1")],
)
async def test_the_rest_of_the_api_passes_through(bare_rig, server, method, target):
    server.answer(b'{"n": 1}', 203)
    body = b'{ "a":1 }' if method == "POST" else b""
    answer = await bare_rig.request(method, target, data=body)
    assert (answer.status, answer.body) == (203, b'{"n": 1}')
    assert (server.requests[0].method, server.requests[0].raw_path, server.bodies) == (method, target, [body])
    assert await bare_rig.stored_bytes() == 0


@pytest.mark.parametrize(
    ("wire", "fields", "reason"),
    [
        (Responses, {"input": "And?", "previous_response_id": "resp_1"}, "previous_response_id"),
        (Chat, {**HELLO, "n": 2}, "several replies"),
        (Chat, {"messages": [user("Go"), turn("assistant", None, tool_calls=[chat_call("a")])]}, "no result"),
        (Chat, {"messages": [user("Go"), turn("tool", "x", tool_call_id="a")]}, "answers no call"),
        (Chat, {"messages": [turn("assistant", None, tool_calls=[chat_call("a")]), user("Go")]}, "no result"),
        (Chat, {"messages": [turn("narrator", "Go")]}, "shape"),
        (Chat, {"messages": [7]}, "shape"),
    ],
)
async def test_what_cannot_be_managed_passes_byte_for_byte_and_is_recorded(
    bare_rig, server, wire, fields, reason
):
    client, body = bare_rig.client(wire), json.dumps({"model": "m", **fields}, indent=1).encode()
    assert (await client.post(body)).status == 200
    assert server.bodies == [body]
    (noted,) = await bare_rig.logged(client.session, events.Event)
    assert (type(noted), noted.model, noted.body_bytes) == (events.PassedThrough, "m", len(body))
    assert reason in noted.reason


async def test_a_stream_that_foldlog_cannot_read_still_reaches_the_client(bare_rig, server):
    server.handler = lambda request: event_stream(request, b"data: novel\n\ndata: more\n\n")
    assert (await bare_rig.client().post({**HELLO, "stream": True})).body == b"data: novel\n\ndata: more\n\n"


async def test_a_lone_surrogate_is_stored_as_it_came_and_sent_well_formed(rig, provider):
    await (client := rig.client()).turn("Half \ud83d a pair")
    assert provider.requests[-1].request.messages[0].text == "Half \ufffd a pair"
    assert [event.message.text for event in await rig.logged(client.session, events.MessageAppended)] == [
        "Half \ud83d a pair"
    ]


async def test_a_header_that_is_not_ascii_passes(bare_rig, server):
    assert (await bare_rig.client().post(HELLO, **{"x-title": "Café ☕"})).status == 200
    assert server.requests[0].headers["x-title"] == "Café ☕"


@pytest.mark.parametrize("fields", [{}, {"model": ""}, {"model": "m", "max_tokens": -1}])
async def test_a_body_with_no_model_or_no_limit_gains_none(bare_rig, server, fields):
    await bare_rig.start(window=4_000)
    await (client := bare_rig.client()).post(body := {"messages": [user("Hello")], **fields})
    assert json.loads(server.bodies[0]) == body
    assert await bare_rig.logged(client.session, events.ReplyReceived)


async def test_what_follows_a_streams_last_event_reaches_the_client_too(bare_rig, server):
    last = b'data: {"type": "response.completed", "response": {"output": []}}\n\n'

    async def stream(request):
        response = await event_stream(request, last)
        for _ in range(20):  # so that the gateway reads the two apart
            await asyncio.sleep(0)
        await response.write(b"data: [DONE]\n\n")
        return response

    server.handler = stream
    answer = await bare_rig.client(Responses).post({"model": "m", "input": "Hi", "stream": True})
    assert answer.body == last + b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("target", "is_managed"),
    [("/openai/deployments/d/chat/completions", True), ("/threads/t/messages", False)],
)
async def test_a_wire_is_managed_under_any_prefix(bare_rig, server, target, is_managed):
    server.answer({"choices": [{"message": {"content": "Hi"}}]})
    answer = await bare_rig.request("POST", f"{target}?api-version=1", json=HELLO)
    assert server.requests[0].raw_path == f"/v1{target}?api-version=1"
    assert ("x-foldlog-session" in answer.headers) == is_managed


@pytest.mark.parametrize("place", ["tools", "metadata", "response_format"])
async def test_settings_that_only_python_calls_equal_rebuild_as_they_were_sent(rig, provider, place):
    client = rig.client()
    for fields in {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"b": 2, "a": True}:
        client.fields[place] = [Chat.tool | fields] if place == "tools" else fields
        await client.turn("Read.")
    assert len(set(client.sessions)) == 1
    assert len(await rig.logged(client.session, (events.ConnectionChanged, events.ToolsRestated))) == 3
    await rig.assert_log_rebuilds(client.session, provider.requests)
