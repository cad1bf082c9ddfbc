"""What the gateway refuses, and what it never keeps."""

import gzip
import json
import logging

import pytest
from yarl import URL

from foldlog import events
from foldlog.engine.gateway.relay import credentials_in
from foldlog.engine.gateway.settings import MAX_DEPTH, MAX_HISTORY_ITEMS, Settings
from foldlog.projections.errors import InvalidSetting
from foldlog.testing import faults
from tests.engine.gateway.clients import Chat, Messages, user

HELLO = {"model": "m", "messages": [user("Hello")]}


async def test_web_pages_are_refused_and_programs_are_not(bare_rig, server):
    await bare_rig.start(allowed_hosts=("Gateway",))
    pages = [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"host": "page.example:80"},
    ]
    for headers in pages:
        for method, path in ("POST", "/v1/chat/completions"), ("OPTIONS", "/v1/messages"), ("GET", "/health"):
            assert (await bare_rig.request(method, path, json=HELLO, headers=headers)).status == 403
    assert not server.requests
    for headers in (
        {"sec-fetch-mode": "cors"},
        {"host": "localhost:1"},
        {"host": "[::1]:1"},
        {"host": "gateway"},
    ):
        assert (await bare_rig.client().post(HELLO, **headers)).status == 200


async def test_a_path_cannot_leave_the_upstreams_api(bare_rig, server, http):
    for path in "/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2fadmin":
        async with http.get(URL(bare_rig.gateway.url + path, encoded=True)) as response:
            assert response.status == 404
    assert not server.requests


async def test_a_redirect_is_passed_on_and_not_followed(bare_rig, server):
    server.answer(b"", 307, headers={"location": f"{server.url}/elsewhere"})
    answer = await bare_rig.request("POST", "/v1/chat/completions", json=HELLO, allow_redirects=False)
    assert (answer.status, len(server.requests)) == (307, 1)


async def test_a_key_reaches_the_provider_and_no_file_or_log_line(rig, provider, path, caplog):
    caplog.set_level(logging.DEBUG, "foldlog")
    client = rig.client(key="sk-very-secret-key")
    await client.turn("Read.")
    provider.inject(faults.error(401, "Bad key sk-very-secret-key"))
    assert (await client.post(HELLO)).body == b"Bad key sk-very-secret-key"
    assert provider.requests[0].headers["authorization"] == "Bearer sk-very-secret-key"
    assert [event.failure.body for event in await rig.logged(client.session, events.RequestFailed)] == [
        "Bad key [redacted]"
    ]
    assert "very-secret" not in caplog.text + client.session
    for file in path.parent.iterdir():
        assert b"very-secret" not in file.read_bytes()
        assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("place", ["x-api-key", "api-key", "x-goog-api-key", "x-my-auth", "?key"])
async def test_a_credential_separates_sessions_wherever_it_is_sent(bare_rig, place):
    sessions = []
    for key in "ann", "bob", "ann":
        query, headers = (f"{place}={key}", {}) if place.startswith("?") else ("", {place: key})
        answer = await bare_rig.request("POST", f"/v1/chat/completions{query}", json=HELLO, headers=headers)
        sessions.append(answer.headers["x-foldlog-session"])
    assert sessions[0] == sessions[2] != sessions[1]


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize("wire", [Chat, Messages])
async def test_a_bad_body_gets_one_refusal_in_the_wires_shape(bare_rig, server, wire):
    await bare_rig.start(max_body_bytes=400_000)
    client, large = bare_rig.client(wire), json.dumps({"messages": [user("x" * 400_000)]}).encode()
    cases = [
        (large, {}, 413, "400,000 bytes"),
        (gzip.compress(large), {"content-encoding": "gzip"}, 413, "400,000 bytes"),
        (b'{"messages": [%s{}]}' % (b"{}," * MAX_HISTORY_ITEMS), {}, 413, "100,000 items"),
        (b'{"messages": [], "a": %s}' % nested(MAX_DEPTH), {}, 400, "128 levels"),
        (b'{"n": 2, "messages": [{"role": "user", "a": %s}]}' % nested(MAX_DEPTH), {}, 400, "128 levels"),
        (b'{"messages": %s}' % nested(100_000), {}, 400, "128 levels"),
        (b'{"messages": [', {}, 400, "not a JSON object"),
        (b"[]", {}, 400, "not a JSON object"),
        (json.dumps(HELLO).encode(), {"x-foldlog-session": "x" * 201}, 400, "X-Foldlog-Session"),
    ]
    for body, headers, status, words in cases:
        answer = await client.post(body, **headers)
        assert (answer.status, answer.json.get("type")) == (status, "error" if wire is Messages else None)
        assert words in answer.json["error"]["message"]
    assert not server.requests
    assert await bare_rig.stored_bytes() == 0


@pytest.mark.parametrize(
    "upstream", ["localhost:1", "http://ann:secret@localhost/v1", "http://localhost/v1?key=secret"]
)
def test_an_upstream_url_with_a_credential_or_no_scheme_is_refused_unquoted(upstream):
    with pytest.raises(InvalidSetting) as caught:
        Settings(upstream)
    assert "secret" not in str(caught.value)


async def test_credentials_in_a_body_go_upstream_and_not_into_the_log(bare_rig, server):
    token = "token-of-a-tool-server"
    tool_server = {"type": "mcp", "server_label": "wiki", "authorization": token}
    body = {"model": "m", "input": [user("Hello")], "store": False, "tools": [tool_server], "api_key": token}
    server.answer({"error": {"message": f"{token} has expired."}}, 401)
    answer = await bare_rig.request("POST", "/v1/responses", json=body)
    assert json.loads(server.bodies[0]) == body
    records = await bare_rig.engine.log.read(answer.headers["x-foldlog-session"])
    assert any(isinstance(record.event, events.RequestFailed) for record in records)
    assert token not in repr(records)


@pytest.mark.parametrize("key", ["sk-of-a-tool-server", "N2Q4ZjFhYzUtOWIzZS00ZDJh"])
async def test_a_key_in_the_path_of_a_tool_server_is_not_kept(bare_rig, server, key):
    url = f"https://tools.example/s/{key}/mcp"
    body = {"input": "Hello", "tools": [{"type": "mcp", "server_url": url}], "mcp_servers": [{"url": url}]}
    server.answer({"error": {"message": f"{url} is gone."}}, 400)
    answer = await bare_rig.request("POST", "/v1/responses", json=body)
    assert json.loads(server.bodies[0]) == body
    records = repr(await bare_rig.engine.log.read(answer.headers["x-foldlog-session"]))
    assert "/mcp is gone." in records
    assert key not in records
    state = await bare_rig.state(answer.headers["x-foldlog-session"])
    assert len(credentials_in(state.connection, state.tools)) == 2  # so `compact` waits for the client


@pytest.mark.parametrize("place", ["body", "path"])
async def test_a_key_in_the_body_or_the_path_separates_sessions_and_is_not_kept(bare_rig, server, place):
    server.answer({"error": {"message": "No."}}, 401)
    sessions = []
    for key in "key-of-ann", "key-of-bob", "key-of-ann":
        prefix, fields = ("", {"api_key": key}) if place == "body" else (f"/{key}", {})
        answer = await bare_rig.request("POST", f"{prefix}/chat/completions", json=HELLO | fields)
        sessions.append(answer.headers["x-foldlog-session"])
        assert key not in repr(await bare_rig.engine.log.read(sessions[-1]))
    assert sessions[0] == sessions[2] != sessions[1]


@pytest.mark.parametrize("place", ["upstream", "client"])
async def test_a_key_in_the_path_is_not_kept_though_an_error_quotes_it(bare_rig, server, place):
    key = "sk-in-the-middle-of-a-path"
    bare_rig.upstream += f"/{key}" if place == "upstream" else ""
    await bare_rig.start()
    server.answer(f"Cannot POST /v1/{key}/chat/completions".encode(), 404)
    prefix = f"/{key}" if place == "client" else ""
    answer = await bare_rig.request("POST", f"{prefix}/chat/completions", json=HELLO)
    assert server.requests[0].path == f"/v1/{key}/chat/completions"
    assert key not in repr(await bare_rig.engine.log.read(answer.headers["x-foldlog-session"]))
    assert key not in repr(Settings(bare_rig.upstream))
