import asyncio
import json
import sys
import traceback

import pytest
from aiohttp import web

from foldlog.engine.providers import transport
from foldlog.engine.providers.anthropic import Anthropic
from foldlog.engine.providers.classification import Rule
from foldlog.engine.providers.openai_chat import OpenAIChat
from foldlog.engine.providers.protocol import Delta
from foldlog.engine.wires.registry import WIRES
from foldlog.projections.errors import ProviderError
from foldlog.projections.messages import Message
from foldlog.projections.request import Request
from tests.engine.providers.loopback import HELLO, REPLIES, STREAMED, Server, ask, greet
from tests.engine.wires.histories import PROVIDERS, as_stream

every_provider = pytest.mark.parametrize("make", PROVIDERS.values())
KEY = "sk-test/0123456789abcdef"
OVERFLOW = {"message": "prompt is too long: 300 tokens > 200 maximum", "type": "invalid_request_error"}
FIRST_CHUNK = as_stream({"choices": [{"delta": {"content": "H"}}]})
LAST_CHUNKS = as_stream({"choices": [{"delta": {"content": "i"}, "finish_reason": "stop"}]}, "[DONE]")


async def error_of(provider, request=HELLO):
    with pytest.raises(ProviderError) as raised:
        await ask(provider, request)
    return raised.value


async def begin_stream(request):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(FIRST_CHUNK)
    return response


async def hang(request):
    await asyncio.Event().wait()


@every_provider
async def test_the_server_gets_exactly_the_bytes_that_can_be_rebuilt(server, make):
    provider = make("model", base_url=server.url, api_key=KEY, headers={"X-Title": "App"})
    request = Request((Message.user("x" * 2_000_000),))
    assert (await ask(provider, request)).message == Message.assistant("Hi")
    assert server.bodies == [WIRES[provider.connection.wire].encode_request(provider.connection, request)]
    headers = server.requests[0].headers
    assert headers.get("x-api-key") == KEY or headers["authorization"] == f"Bearer {KEY}"
    assert (headers["content-type"], headers["x-title"]) == ("application/json", "App")


async def test_deltas_arrive_before_the_reply_ends_and_a_server_need_not_hang_up(server):
    deltas, first_seen = [], asyncio.Event()

    async def handler(request):
        response = await begin_stream(request)
        await first_seen.wait()
        await response.write(LAST_CHUNKS)
        await hang(request)

    def on_delta(delta):
        deltas.append(delta)
        first_seen.set()

    server.handler = handler
    completion = await OpenAIChat("model", base_url=server.url).complete(STREAMED, on_delta)
    assert (deltas, completion.message.text) == ([Delta("H"), Delta("i")], "Hi")
    assert json.loads(server.bodies[0])["stream_options"] == {"include_usage": True}


@every_provider
async def test_a_server_that_will_not_stream_still_gives_deltas(server, make):
    deltas = []
    await make("model", base_url=server.url).complete(STREAMED, deltas.append)
    assert deltas == [Delta("Hi")]


async def test_a_provider_built_to_stream_does_so_quietly(server):
    server.answer(FIRST_CHUNK + LAST_CHUNKS, content_type="text/event-stream")
    provider, deltas = OpenAIChat("model", base_url=server.url, stream=True), []
    assert (await provider.complete(HELLO, deltas.append)).message.text == "Hi"
    assert (json.loads(server.bodies[0])["stream"], deltas) == (True, [])


@pytest.mark.parametrize(("name", "connections"), [("uvicorn", 1), ("llama.cpp", 2)])
async def test_a_connection_is_used_again_unless_llama_server_would_have_dropped_it(
    server, name, connections
):
    server.answer(REPLIES["/v1/chat/completions"], headers={"server": name})
    provider = OpenAIChat("model", base_url=server.url)
    for request in (HELLO, HELLO, STREAMED, HELLO):
        await ask(provider, request)
    assert len(set(server.peers[:3])) == 1
    assert len(set(server.peers)) == connections


@every_provider
async def test_sessions_that_share_a_provider_each_send_their_own_history(server, make, engine):
    provider = make("model", base_url=server.url, context_window=9_000)
    ann, bob = [await engine.session(name, provider=provider) for name in ("ann", "bob")]
    for session in ann, ann, bob, ann, bob, bob:
        await session.run(f"I am {session.id}.")
    counts = [(body.count(b"I am ann."), body.count(b"I am bob.")) for body in server.bodies]
    assert counts == [(1, 0), (2, 0), (0, 1), (3, 0), (0, 2), (0, 3)]


async def test_the_first_stream_from_a_server_has_a_connection_of_its_own(server):
    provider = OpenAIChat("model", base_url=server.url)
    for _ in range(3):
        await ask(provider, STREAMED)
    first, second, third = server.peers
    assert first != second == third


@every_provider
@pytest.mark.parametrize("status", [200, 400, 500])
async def test_an_overflow_is_read_under_any_status_in_one_attempt(server, make, status):
    server.answer({"error": OVERFLOW}, status)
    failure = (await error_of(make("model", base_url=server.url))).failure
    assert (failure.kind, failure.status, failure.prompt_tokens) == ("context_overflow", status, 300)
    assert (json.loads(failure.body), len(server.requests)) == ({"error": OVERFLOW}, 1)


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        ("openai-chat", {"error": OVERFLOW}),
        ("openai-chat", {"choices": [{"error": OVERFLOW, "finish_reason": "error"}]}),
        ("anthropic", {"type": "error", "error": OVERFLOW}),
        ("openai-responses", {**OVERFLOW, "type": "error"}),
        ("openai-responses", {"type": "response.failed", "response": {"error": OVERFLOW}}),
    ],
)
async def test_an_overflow_is_read_inside_a_stream(server, wire, event):
    server.answer(as_stream(event), content_type="text/event-stream")
    assert (
        await error_of(PROVIDERS[wire]("model", base_url=server.url), STREAMED)
    ).kind == "context_overflow"


async def test_a_hosts_rule_reads_an_unfamiliar_error(server):
    server.answer({"error": "the cup runneth over"}, 400)
    provider = OpenAIChat("model", base_url=server.url, error_rules=[Rule("context_overflow", "runneth")])
    assert (await error_of(provider)).kind == "context_overflow"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "3"}, 3),
        ({"Retry-After": "3", "retry-after-ms": "2500"}, 2.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
    ],
)
async def test_retry_after_is_reported(server, headers, seconds):
    server.answer({"error": "slow down"}, 429, headers=headers)
    failure = (await error_of(OpenAIChat("model", base_url=server.url))).failure
    assert (failure.kind, failure.retry_after_seconds) == ("rate_limit", seconds)


async def hang_in_mid_stream(request):
    await begin_stream(request)
    await hang(request)


async def drop_in_mid_stream(request):
    response = await begin_stream(request)
    request.transport.close()
    return response


@pytest.mark.parametrize(
    ("handler", "timeout_seconds", "what"),
    [
        (hang, 0.1, "0.1 seconds"),
        (hang_in_mid_stream, 0.1, "0.1 seconds"),
        (drop_in_mid_stream, 30, "connection was lost"),
        (begin_stream, 30, "stream ended before"),
    ],
)
async def test_a_network_fault_says_what_happened_and_where(server, handler, timeout_seconds, what):
    server.handler = handler
    error = await error_of(
        OpenAIChat("model", base_url=server.url, timeout_seconds=timeout_seconds), STREAMED
    )
    assert error.kind == "unreachable"
    assert what in error.body
    assert f"{server.url}/chat/completions" in error.body


async def test_a_server_that_has_stopped_is_unreachable():
    async with Server() as stopped:
        provider = OpenAIChat("model", base_url=stopped.url)
    assert "Could not connect" in (await error_of(provider)).body
    assert await provider.listed_window() is None
    await provider.aclose()


@every_provider
async def test_a_web_page_is_a_malformed_reply_with_a_short_excerpt(server, make):
    server.answer(b"<html>" + b"x" * 100_000, content_type="text/html")
    error = await error_of(make("model", base_url=server.url))
    assert (error.kind, "<html>" in error.body, len(error.body) < 600) == ("malformed_reply", True, True)


async def test_a_reply_over_the_limit_is_refused(server, monkeypatch):
    monkeypatch.setattr(transport, "MAX_WHOLE_REPLY_BYTES", 10)
    assert "over the limit" in (await error_of(OpenAIChat("model", base_url=server.url))).body


@every_provider
@pytest.mark.parametrize("status", [200, 401])
async def test_credentials_that_a_server_echoes_are_redacted(server, make, status):
    echo = f"{KEY} {KEY.replace('/', '%2F')} query-0123456789 header-0123456789"
    server.answer(echo.encode(), status)
    url = f"{server.url}?key=query-0123456789"
    provider = make("model", base_url=url, api_key=KEY, headers={"X-Auth": "Token header-0123456789"})
    error = await error_of(provider)
    shown = f"{provider!r} {provider.connection!r} {error!r} {traceback.format_exception(error)}"
    assert "0123456789" not in shown
    assert (error.body.count("[redacted]"), error.__context__) == (4, None)
    assert server.requests[0].query["key"] == "query-0123456789"


async def test_a_stand_in_key_does_not_mangle_an_error(server):
    server.answer({"error": OVERFLOW}, 400)
    assert "maximum" in (await error_of(OpenAIChat("model", base_url=server.url, api_key="x"))).body


async def test_a_login_in_the_url_is_sent_but_not_recorded(server):
    provider = OpenAIChat("model", base_url=f"http://ann:p%40ss@{server.host}/v1")
    await ask(provider)
    assert server.requests[0].headers["authorization"] == "Basic YW5uOnBAc3M="
    assert provider.connection.endpoint == server.url


async def test_a_key_in_the_path_is_sent_but_not_recorded(server, engine, tmp_path):
    key = "Zm9sZGxvZy1rZXk3x-Qe"
    provider = OpenAIChat("model", base_url=f"http://{server.host}/{key}/v1", context_window=9_000)
    server.answer(f"Cannot POST /{key}/v1/chat/completions".encode(), 404, "text/plain")
    with pytest.raises(ProviderError) as raised:
        await (await engine.session("test", provider=provider)).run("Hello.")
    await engine.export_to(tmp_path / "export")
    assert server.requests[0].path == f"/{key}/v1/chat/completions"
    assert key not in (tmp_path / "export").read_text() + str(raised.value) + repr(provider)


async def test_a_redirect_does_not_take_the_key_elsewhere(server):
    async with Server() as elsewhere:
        server.answer(b"", 307, headers={"location": f"{elsewhere.url}/chat/completions"})
        error = await error_of(OpenAIChat("model", base_url=server.url, api_key=KEY))
    assert elsewhere.url in error.body
    assert elsewhere.requests == []


@every_provider
async def test_a_vendors_key_and_a_proxy_are_not_used_for_a_local_server(server, make, monkeypatch):
    async with Server() as proxy:
        for name, value in (("OPENAI_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY), ("http_proxy", proxy.host)):
            monkeypatch.setenv(name, value)
        await ask(make("model", base_url=server.url))
    assert KEY not in str(server.requests[0].headers)
    assert proxy.requests == []


async def test_a_remote_host_is_reached_through_the_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{server.host}")
    monkeypatch.setenv("no_proxy", "other.invalid")
    await ask(OpenAIChat("model", base_url="http://models.invalid/v1"))
    assert server.requests[0].host == "models.invalid"


async def test_many_requests_are_in_flight_at_once_and_closing_spares_them(server):
    provider, everyone = OpenAIChat("model", base_url=server.url), asyncio.Barrier(120)

    async def handler(request):
        if await everyone.wait() == 0:
            await provider.aclose()
        return await greet(request)

    server.handler = handler
    replies = await asyncio.wait_for(asyncio.gather(*[ask(provider) for _ in range(120)]), 30)
    server.handler = greet
    assert {reply.message.text for reply in [*replies, await ask(provider)]} == {"Hi"}


async def test_cancelling_hangs_up_on_the_server(server):
    arrived, hung_up = asyncio.Event(), asyncio.Event()

    async def handler(request):
        arrived.set()
        try:
            await hang(request)
        finally:
            hung_up.set()

    server.handler = handler
    asking = asyncio.create_task(ask(OpenAIChat("model", base_url=server.url)))
    await arrived.wait()
    asking.cancel()
    await asyncio.wait_for(hung_up.wait(), 30)
    assert asking.cancelled()


SUCCESSIVE_LOOPS = """
import asyncio, sys
from foldlog.engine.providers.openai_chat import OpenAIChat
from foldlog.projections.request import Request
provider = OpenAIChat("model", base_url=sys.argv[1])
print("aiohttp" in sys.modules)
for _ in range(2):
    print(asyncio.run(provider.complete(Request(()), print)).message.text)
"""


async def test_a_provider_imports_aiohttp_late_and_outlives_event_loops_without_warnings(server):
    command = (sys.executable, "-W", "always", "-c", SUCCESSIVE_LOOPS, server.url)
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-1)
    output, warnings = await process.communicate()
    assert (output.split(), warnings) == ([b"False", b"Hi", b"Hi"], b"")


async def test_credentials_in_options_reach_the_server_and_nothing_else(server, engine, tmp_path):
    options = {
        "mcp_servers": [{"url": f"https://tools.example/mcp?key={KEY}", "authorization_token": KEY}],
        "tools": [{"type": "mcp", "headers": {"X-Auth": f"Bearer {KEY}"}}],
        "prompt_cache_key": "kept",
    }
    provider = OpenAIChat("model", base_url=server.url, context_window=9_000, options=options)
    session = await engine.session("test", provider=provider)
    server.answer({"error": {"message": f"The token {KEY} has expired."}}, status=401)
    with pytest.raises(ProviderError) as raised:
        await session.run("Hello.")
    await engine.export_to(tmp_path / "export")

    assert json.loads(server.bodies[0]).items() >= options.items()
    assert KEY not in (tmp_path / "export").read_text() + str(raised.value)
    assert provider.connection.options["prompt_cache_key"] == "kept"


@pytest.mark.parametrize("hosts_own_loop", [False, True])
async def test_a_reply_that_anthropic_paused_is_sent_back_to_be_finished(server, engine, hosts_own_loop):
    searching = [{"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}]

    async def pause_once(request):
        server.handler = greet
        return web.json_response({"content": searching, "stop_reason": "pause_turn"})

    server.handler = pause_once
    session = await engine.session(
        "test", provider=Anthropic("model", base_url=server.url, cache=False, context_window=9_000)
    )
    await session.append("Search.")
    assert (await (session.send() if hosts_own_loop else session.resume())).text == "Hi"
    assert json.loads(server.bodies[1])["messages"][-1] == {"role": "assistant", "content": searching}
