"""The session API, health and metrics."""

import json

import pytest

from foldlog.testing import ToolLoop, faults
from tests.engine.gateway.clients import WIRES, user


async def test_all_but_health_needs_the_token_and_none_of_it_goes_upstream(bare_rig, server):
    assert (await bare_rig.request("GET", "/health")).json == {"status": "ok"}
    token = bare_rig.gateway.token_file.read_text().strip()
    for path, status in (
        ("/foldlog/sessions", 200),
        ("/metrics", 200),
        ("/foldlog/sessions/none", 404),
        ("/v1/foldlog/sessions", 404),
    ):
        for headers in {}, {"authorization": "Bearer "}, {"authorization": "Bearer wröng"}:
            assert (await bare_rig.request("GET", path, headers=headers)).status == 401
        assert (
            await bare_rig.request("GET", path, headers={"authorization": f"Bearer {token}"})
        ).status == status
    assert not server.requests


async def test_a_session_is_listed_with_its_timeline_view_and_meter(rig, provider):
    await rig.start(window=10_000)
    await (client := rig.client(name="team/one")).turn("Read.")
    token = {"x-foldlog-token": rig.gateway.token}
    (listed,) = (await rig.request("GET", "/foldlog/sessions?status=idle&limit=5", headers=token)).json[
        "sessions"
    ]
    assert (listed["id"], listed["usage"]["steps"]) == (client.session, 4)
    assert (await rig.request("GET", "/foldlog/sessions?incident=true", headers=token)).json["sessions"] == []
    assert (await rig.request("GET", "/foldlog/sessions?limit=many", headers=token)).status == 400

    usage = provider.requests[-1].completion.usage
    meter = (await rig.api(client.session, "/meter")).json
    assert (meter["tokens"], meter["window"]) == (usage.input_tokens + usage.output_tokens, 10_000)
    view = (await rig.api(client.session, "/view")).json["messages"]
    assert [message["role"] for message in view] == [message["role"] for message in client.history]
    timeline = (await rig.api(client.session, "/timeline?after=2")).json
    assert [event["position"] for event in timeline["events"]] == list(range(3, listed["position"] + 1))
    assert (timeline["events"][-1]["topic"], timeline["next"]) == ("request.accepted", None)


async def test_an_applied_hint_holds_across_requests_and_restarts(rig, provider):
    provider.model, provider.window, provider.states_numbers = ToolLoop(9), 4_000, False
    await (client := rig.client()).turn("Read.")
    (hint,) = (await rig.api(client.session, "/hints")).json["hints"]
    assert (await rig.api(client.session, f"/hints/{hint['kind']}/apply", "POST")).json["hints"] == []
    assert (await rig.api(client.session, f"/hints/{hint['kind']}/apply", "POST")).status == 404
    await rig.start()
    client.fields["max_tokens"] = 400
    await client.turn("Again.")
    assert (await rig.state(client.session)).policy.target_window == hint["value"]


@pytest.mark.parametrize("wire", WIRES)
async def test_compact_folds_at_once_with_the_sessions_own_key(rig, provider, wire):
    await (client := rig.client(wire)).turn("Read.")
    headers = {**client.headers, "x-foldlog-token": rig.gateway.token}
    assert (await rig.api(client.session, "/compact", "POST", headers)).json["fold"] == "done"
    assert (await rig.api(client.session, "/compact", "POST", headers)).json["fold"] == "nothing_to_fold"
    assert provider.requests[-1].headers["authorization"] == client.headers["authorization"]
    assert rig.gateway.token not in str(provider.requests[-1].headers)
    await client.turn("Again.")
    assert b"Summary so far" in provider.requests[-1].body
    assert len(provider.summary_requests) == 1


async def test_without_that_key_the_clients_next_request_carries_the_fold_out(rig, provider):
    await (client := rig.client()).turn("Read.")
    answer = await rig.api(client.session, "/compact", "POST")
    assert (answer.status, answer.json["fold"], provider.summary_requests) == (202, "scheduled", [])
    await rig.start()
    client.fields["tool_choice"] = "auto"
    await client.turn("Again.")
    assert b"Summary so far" in provider.requests[-1].body


async def test_a_fold_waits_for_the_client_if_only_its_body_has_a_credential(rig, provider):
    servers = [{"url": "https://tools.example", "authorization_token": "token-of-a-tool-server"}]
    await (client := rig.client(mcp_servers=servers)).turn("Read.")
    headers = {**client.headers, "x-foldlog-token": rig.gateway.token}
    assert (await rig.api(client.session, "/compact", "POST", headers)).json["fold"] == "scheduled"
    await client.turn("Again.")
    assert [json.loads(asked.body)["mcp_servers"] for asked in provider.summary_requests] == [servers]


async def test_compact_says_so_if_no_summary_forms(rig, provider):
    await (client := rig.client()).turn("Read.")
    provider.inject(faults.error(400, "No."), on="summary", times=9)
    headers = {**client.headers, "x-foldlog-token": rig.gateway.token}
    answer = await rig.api(client.session, "/compact", "POST", headers)
    assert (answer.status, answer.json["error"]["code"]) == (409, "fold_failed")


async def test_a_scheduled_fold_that_fails_does_not_fail_the_client(rig, provider):
    await (client := rig.client()).turn("Read.")
    await rig.api(client.session, "/compact", "POST")
    provider.inject(faults.auth_failure(), on="summary")
    await client.turn("Again.")
    assert json.loads(provider.requests[-1].body) == json.loads(client.sent[-1])


async def test_events_stream_live_resume_after_the_last_id_and_end_with_the_gateway(rig, http):
    client = rig.client()
    client.history.append(user("Read."))
    await client.step()
    headers = {"x-foldlog-token": rig.gateway.token, "last-event-id": "3"}
    async with http.get(
        f"{client.url}/foldlog/sessions/{client.session}/events", headers=headers
    ) as response:
        await client.step()
        records = await rig.engine.log.read(client.session, 3)
        for record in records:
            id, topic, data = (await response.content.readuntil(b"\n\n")).decode().strip().split("\n")
            assert (id, topic) == (f"id: {record.position}", f"event: {record.event.topic}")
            assert json.loads(data.removeprefix("data: "))["position"] == record.position
        await rig.stop()
        assert await response.read() == b""


async def test_metrics_count_requests_attempts_and_folds(rig, provider):
    provider.model, provider.window = ToolLoop(9), 4_000
    await rig.client().turn("Read.")
    text = (
        await rig.request("GET", "/metrics", headers={"x-foldlog-token": rig.gateway.token})
    ).body.decode()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert samples['foldlog_requests_total{wire="openai-chat",handling="managed",status="200"}'] == "10"
    assert samples['foldlog_attempts_total{purpose="main",outcome="context_overflow"}'] == "1"
    assert samples['foldlog_folds_total{outcome="folded"}'] == "1"
    assert (
        samples['foldlog_request_seconds_bucket{le="+Inf"}']
        == samples["foldlog_request_seconds_count"]
        == "10"
    )
