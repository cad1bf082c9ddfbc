"""Opening sessions, what a step and a resume cost, rival writers, bad settings, and what never leaks."""

import asyncio
import logging
import socket

import pytest

import foldlog
from foldlog import (
    Conflict,
    InvalidSetting,
    Message,
    Misuse,
    OpenAIChat,
    Policy,
    ProviderError,
    StoreError,
    ToolCall,
    ToolSpec,
)
from foldlog.testing import SimulatedProvider, ToolLoop, faults
from tests.support import assert_state_is_the_logs, chat, in_flight, outcomes, read, texts

KEY = "sk-synthetic-0123456789abcdef"


def spy_on(monkeypatch, target, name):
    """The arguments of each call from now on."""
    calls, original = [], getattr(target, name)
    monkeypatch.setattr(target, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


async def test_reopening_with_the_same_settings_or_with_none_records_nothing(engine, reopen):
    settings = {
        "provider": OpenAIChat("model", base_url="http://127.0.0.1:1/v1", options={"stop": ("a", "b")}),
        "system": "Be brief.",
        "tools": [read, ToolSpec("ask", "Ask.", {"type": "object", "required": ("question",)})],
        "policy": Policy(target_window=500, recovery=["fold"]),
    }
    session = await engine.session("test", **settings)
    assert (await reopen(**settings)).state == (await reopen()).state == session.state
    assert await engine.session("test") is session


async def test_changed_settings_reach_the_next_request_and_the_history_stays(start):
    session, other = (
        await start(SimulatedProvider(), system="Old.", tools=[read]),
        SimulatedProvider(name="other"),
    )
    await session.run("Hello.")
    await session.configure(provider=other, system="New.", policy=Policy(max_output_tokens=77))
    await session.run("Again.")
    request = other.requests[0].request
    assert (texts(request.messages), request.max_output_tokens) == (["New.", "Hello.", "OK.", "Again."], 77)
    assert request.tools[0].name == "read"


async def test_a_step_costs_two_commits(start, engine, monkeypatch):
    session = await start(SimulatedProvider(ToolLoop(10)), tools=[read])
    commits = spy_on(monkeypatch, engine.log, "append")
    await session.run("Read.")
    assert len(commits) == 2 * session.usage.steps == 22


async def test_a_resume_reads_about_the_view_and_not_the_history(start, engine, open_engine, monkeypatch):
    session = await start(SimulatedProvider(ToolLoop(100)), tools=[read], target_window=5_000)
    await session.run("Read.")
    await engine.close()
    later = await open_engine()
    reads = spy_on(monkeypatch, later.log, "pages")
    assert (await later.session("test")).state == session.state
    assert session.state.position > 400
    assert session.state.position - min(after for _, after, _ in reads) < 200
    await assert_state_is_the_logs(await later.session("test"))


async def test_only_a_long_view_is_stored_twice_and_then_it_is_not_replayed(open_engine, monkeypatch):
    async def events_replayed_to_take(*content):
        engine = await open_engine()
        reads = spy_on(monkeypatch, engine.log, "pages")
        session = await engine.session("test", provider=SimulatedProvider())
        replayed = session.state.position - reads[0][1] if reads else 0
        await session.append(*content)
        await session.send()
        await assert_state_is_the_logs(session)
        has_snapshot = await engine.log.load_snapshot("test") is not None
        await engine.close()
        return replayed, has_snapshot

    assert (await events_replayed_to_take(*["A note."] * 200))[1] is False
    assert await events_replayed_to_take(*["A note."] * 400) == (204, True)
    assert await events_replayed_to_take("More.") == (0, True)
    assert await events_replayed_to_take("Still more.") == (3, True)


async def test_the_snapshots_of_a_long_turn_grow_no_faster_than_it_does(open_engine, monkeypatch):
    engine = await open_engine(":memory:")
    saved = spy_on(monkeypatch, engine.log, "save_snapshot")
    session = await engine.session("test")
    for _ in range(2_100):
        await session.append(Message.assistant(ToolCall("c", "read", "{}")), Message.result("c", "A page."))
    assert 1 <= len(saved) <= 4


async def test_a_stale_writer_gets_a_conflict_before_its_effect_and_can_then_go_on(start, reopen):
    first, provider = await start(SimulatedProvider()), SimulatedProvider()
    second = await reopen(provider)
    await first.run("One.")
    with pytest.raises(Conflict, match="test"):
        await second.run("Two.")
    assert provider.requests == []
    await second.run("Two.")
    assert texts(second.view) == ["One.", "OK.", "Two.", "OK."]


async def test_a_turn_that_another_engine_has_taken_over_runs_no_tool(start, reopen):
    pages, provider = [], SimulatedProvider(ToolLoop(1))
    tools, hang = [foldlog.tool(lambda page: pages.append(page), name="read")], provider.inject(faults.hang())
    turn = await in_flight((await start(provider, tools=tools)).run("Read."), hang.reached)
    await (await reopen(provider, tools=tools)).resume()
    hang.release()
    with pytest.raises(Conflict):
        await turn
    assert pages == [1]


async def test_a_turn_that_is_queued_when_the_engine_closes_sends_nothing(start, engine):
    provider = SimulatedProvider()
    session, hang = await start(provider), provider.inject(faults.hang())
    turns = asyncio.gather(session.run("One."), session.run("Two."), return_exceptions=True)
    await in_flight(turns, hang.reached)
    await engine.close()
    running, queued = await turns
    assert ("resume()" in str(running), type(queued), outcomes(provider)) == (True, StoreError, "main!")


async def test_a_session_of_a_closed_engine_says_so(start, engine):
    provider = SimulatedProvider()
    session = await start(provider)
    await engine.close()
    with pytest.raises(StoreError, match="closed"):
        await session.run("Hello.")
    assert (provider.requests, session.view) == ([], ())


@pytest.mark.parametrize("id", ["", "a\nb", "x" * 257, 42, None])
async def test_an_unusable_session_id_is_refused(engine, id):
    with pytest.raises(Misuse, match="A session id is"):
        await engine.session(id)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"provider": "some-model"}, "provider"),
        ({"policy": {"target_window": 9}}, "policy"),
        ({"system": ["Be brief."]}, "system"),
        ({"provider": SimulatedProvider(context_window=9_000), "policy": Policy.fixed_reserve()}, "reserve"),
    ],
)
async def test_an_impossible_setting_is_named_and_changes_nothing(start, settings, named):
    session = await start(SimulatedProvider())
    before = session.state
    with pytest.raises(InvalidSetting, match=named):
        await session.configure(**{"system": "New.", **settings})
    assert session.state == before
    assert (await session.run("Hello.")).text == "OK."


async def test_a_session_with_no_provider_says_so_and_keeps_the_message(engine, reopen):
    with pytest.raises(InvalidSetting, match="Pass provider="):
        await (await engine.session("test")).run("Hello.")
    assert (await (await reopen(SimulatedProvider())).resume()).text == "OK."


async def test_an_unreachable_provider_gives_one_error_and_nothing_is_lost(start, reopen):
    with socket.socket() as deaf:  # bound and not listening, so it refuses connections
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        session = await start(OpenAIChat("model", base_url=f"http://{address}/v1"))
        with pytest.raises(ProviderError, match=rf"(?s)unreachable.*{address}.*resume\(\)"):
            await session.run("Hello.")
    session = await reopen(SimulatedProvider())
    await session.resume()
    assert texts(session.view) == ["Hello.", "OK."]


async def test_a_malformed_reply_gives_one_error_and_nothing_is_lost(start):
    simulated = SimulatedProvider()
    simulated.inject(faults.malformed_reply())
    async with simulated.serve() as url:
        session = await start(OpenAIChat("model", base_url=url))
        with pytest.raises(ProviderError, match=r"(?s)malformed_reply.*resume\(\)"):
            await session.run("Hello.")
        await session.resume()
    assert (texts(session.view), outcomes(simulated)) == (["Hello.", "OK."], "main! main")


async def test_a_key_reaches_neither_the_database_nor_an_error_nor_a_log_line(start, engine, path, caplog):
    caplog.set_level(logging.DEBUG, "foldlog")
    simulated = SimulatedProvider()
    simulated.inject(faults.error(401, f"Incorrect API key provided: {KEY}"), after=1)
    async with simulated.serve() as url:
        session = await start(OpenAIChat("model", base_url=url, api_key=KEY))
        with pytest.raises(ProviderError) as raised:
            await chat(session, [1, 2])
    records = repr(await session.events())
    await engine.close()
    stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert KEY in simulated.requests[0].headers["authorization"] and "Incorrect API key" in records
    assert KEY not in f"{stored} {records} {raised.value} {raised.value!r} {caplog.text}"


async def test_logging_is_quiet_until_the_host_asks_and_never_has_bodies(start, caplog, capfd):
    provider = SimulatedProvider(ToolLoop(8, answer="private"))
    provider.inject(faults.error(413, "Too large: private"), after=10)
    session = await start(provider, tools=[read], system="private", target_window=2_000)
    await session.run("private")
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")
    caplog.set_level(logging.DEBUG, "foldlog")
    await session.run("private")
    assert "kind=payload_too_large" in caplog.text
    assert "event=fold.checkpoint session=test step=" in caplog.text
    assert not any(body in caplog.text for body in ("private", "filler", "Summary"))


async def test_a_session_that_was_reopened_once_is_not_replayed_again(open_engine, monkeypatch):
    async def is_replayed_to_take(*content):
        engine = await open_engine()
        reads = spy_on(monkeypatch, engine.log, "pages")
        session = await engine.session("test", provider=SimulatedProvider())
        is_replayed = any(after == 0 for _, after, _ in reads)
        await session.append(*content)
        await session.send()
        await assert_state_is_the_logs(session)
        await engine.close()
        return is_replayed

    await is_replayed_to_take(*["A note."] * 50)
    assert [await is_replayed_to_take("More.") for _ in range(2)] == [True, False]


async def test_the_snapshot_of_a_long_view_does_not_outlive_its_fold(open_engine):
    engine = await open_engine()
    session = await engine.session("test", provider=SimulatedProvider())
    await session.append(*["A note."] * 300, "Done?", Message.assistant("Done."))
    assert b"A note." in (await engine.log.load_snapshot("test"))[1]
    await session.compact()
    assert (await engine.log.load_snapshot("test"))[0] == session.state.position
