import json
import os
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import foldlog
from foldlog import Completion, Message, Policy, ProviderError, Usage
from foldlog.projections.events import MessageAppended
from foldlog.replay import History, analyze, render_report, what_if
from foldlog.replay.forensics.findings import Size
from foldlog.replay.importers.storing import import_transcript
from foldlog.replay.importers.transcripts import Transcript
from foldlog.testing import SimulatedProvider, ToolLoop, faults
from tests.replay.incidents import STAGED
from tests.replay.transcripts import Pi, codex_sample, write
from tests.support import read


async def failing(engine, provider, policy=None, say="Read the manual."):
    session = await engine.session("s", provider=provider, tools=[read], policy=policy)
    with pytest.raises(ProviderError):
        await session.run(say)


@pytest.mark.parametrize("staged", STAGED.values(), ids=STAGED)
async def test_a_staged_incident_gets_its_cause_and_the_advice_cures_it(staged, open_engine, path, tmp_path):
    await staged.run(await open_engine())
    incidents = (await analyze(path)).incidents
    assert {incident.cause for incident in incidents} == {staged.cause}
    assert (await analyze(path, charts=False)).incidents == incidents

    if staged.cure:
        advised = replace(staged.policy, **incidents[0].settings)
        await staged.run(await open_engine(tmp_path / "cured.db"), advised)
        assert (await analyze(tmp_path / "cured.db")).verdict == "No incidents."


async def test_an_incident_names_its_request_its_sizes_and_its_evidence(engine, path):
    session, provider = await STAGED["oversized-result"].run(engine)
    incident = (await analyze(path)).incidents[0]

    number = next(at for at, exchange in enumerate(provider.requests, 1) if exchange.failure)
    accepted, rejected = provider.requests[number - 2 : number]
    assert (incident.kind, incident.request) == ("context_overflow", number)
    assert incident.input == Size(rejected.input_tokens, "measured")
    assert incident.last_accepted_input == Size(accepted.input_tokens, "measured")
    assert incident.window == Size(8_000, "stated")
    largest, records = incident.items[0], await session.events()
    assert (largest.tool, largest.is_new) == ("read", True)
    assert largest.characters == len(records[largest.position - 1].event.result.text)
    assert largest.estimated_tokens == pytest.approx(6_000, rel=0.05)
    assert isinstance(records[incident.position - 1].event, foldlog.events.RequestStarted)


async def test_an_error_without_numbers_gets_an_estimate_that_says_so(engine, path):
    provider = SimulatedProvider(ToolLoop(30), window=4_000, states_numbers=False)
    await failing(engine, provider, Policy(recovery=()))

    (incident,) = (await analyze(path)).incidents
    assert (incident.input.basis, incident.window, incident.ending) == ("estimated", None, "fatal")
    assert incident.input.tokens == pytest.approx(provider.requests[-1].input_tokens, rel=0.03)
    assert incident.settings["target_window"] < incident.last_accepted_input.tokens


async def test_recovery_is_told_in_order(engine, path):
    provider = SimulatedProvider(ToolLoop(16), window=4_000, refuses_summaries=True)
    await (await engine.session("s", provider=provider, tools=[read])).run("Read the manual.")

    incident = (await analyze(path)).incidents[0]
    assert [finding.cause for finding in incident.findings] == ["summary_overflow", "no_trigger"]
    assert incident.ending == "recovered"
    starts = ["A summary request did not fit", "The fold failed", "A truncation", "Request "]
    assert [step[: len(start)] for step, start in zip(incident.recovery, starts, strict=True)] == starts


async def test_a_summary_cap_that_no_range_could_fit_beside_is_lowered(engine, path):
    provider = SimulatedProvider(ToolLoop(30), window=6_000, cap_must_fit=True)
    await failing(engine, provider, Policy.provider_decides())

    assert (await analyze(path)).incidents[0].settings["summary_max_tokens"] == 1_500


async def test_a_lower_cap_that_was_accepted_shows_the_reserve_without_any_numbers(engine, path):
    provider = SimulatedProvider(window=20_000, cap_must_fit=True, states_numbers=False)
    await (await engine.session("s", provider=provider, policy=Policy(max_output_tokens=32_000))).run("Hi.")

    (incident,) = (await analyze(path)).incidents
    assert (incident.cause, incident.settings) == ("output_reserve", {"max_output_tokens": 8_192})


@pytest.mark.parametrize(
    ("traits", "say", "kind", "cause"),
    [
        ({"window": 2_000}, " paste" * 5_000, "context_overflow", "oversized_input"),
        ({"max_body_bytes": 100}, " paste" * 100, "payload_too_large", "oversized_payload"),
        ({"output_limit": 100}, "Hi.", "output_cap", "cap_above_limit"),
    ],
    ids=["paste", "bytes", "cap"],
)
async def test_other_causes(traits, say, kind, cause, engine, path):
    await failing(engine, SimulatedProvider(**traits), Policy.provider_decides(max_output_tokens=200), say)

    assert [(each.kind, each.cause) for each in (await analyze(path)).incidents] == [(kind, cause)]


async def test_folds_that_keep_failing_are_blamed_for_the_overflow(engine, path):
    provider = SimulatedProvider(ToolLoop(30), window=4_000)
    provider.inject(faults.overload(), on="summary", times=99)
    await failing(engine, provider, Policy.provider_decides(target_window=2_000, recovery=(), retries=0))

    (incident,) = (await analyze(path)).incidents
    assert incident.cause == "failed_fold"
    assert "The last fold failed" in incident.findings[0].explanation


async def test_folds_and_a_cured_retry_are_healthy_but_a_lasting_outage_is_not(engine, path):
    provider = SimulatedProvider(ToolLoop(40), window=8_000)
    provider.inject(faults.overload(), after=3)
    session = await engine.session("s", provider=provider, tools=[read], policy=Policy(context_window=8_000))
    await session.run("Read the manual.")

    analysis = await analyze(path)
    assert analysis.verdict == "No incidents."
    assert analysis.remarks == ["1 request met a passing fault."]
    assert (analysis.counts.compactions, analysis.counts.tool_calls) == (session.state.totals.folds, 40)

    provider.inject(faults.overload(), times=9)
    with pytest.raises(ProviderError):
        await session.run("More.")
    (incident,) = (await analyze(path)).incidents
    assert (incident.kind, incident.cause, incident.failed_requests) == ("overloaded", "outage", 5)


async def test_a_childs_overflow_is_not_hidden_when_its_parent_got_an_error(engine, path):
    child = SimulatedProvider(window=10)
    helper = foldlog.agent("helper", "Helps.", provider=child)
    provider = SimulatedProvider(ToolLoop(1, tool="helper", arguments=lambda _: {"task": " task" * 100}))
    await (await engine.session("s", provider=provider, tools=[helper])).run("Go.")

    analysis = await analyze(path)
    assert [(each.parent, each.ending) for each in analysis.incidents] == [("s", "fatal")]
    assert analysis.counts.attempts == 2


async def test_a_fork_does_not_repeat_its_sources_incident(engine, path):
    session, _ = await STAGED["no-trigger"].run(engine)
    await session.fork("fork")

    assert [incident.session for incident in (await analyze(path)).incidents] == ["no-trigger"]


async def test_one_session_comes_with_its_children_and_the_worst_comes_first(engine, path):
    for name in "fold-loop", "hidden-child", "no-trigger":
        await STAGED[name].run(engine)

    order = [family.root.session for family in (await analyze(path)).families]
    assert order == ["hidden-child", "no-trigger", "fold-loop"]
    (family,) = (await analyze(path, session="hidden-child")).families
    assert [account.parent_request for account in family.accounts] == [None, 1]


async def test_damage_is_reported_and_does_not_hide_the_other_sessions(engine, path):
    for name in "no-trigger", "fold-loop", "broken-pair":
        await STAGED[name].run(engine)
    await engine.close()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "DELETE FROM stored_events WHERE originator_id = 'fold-loop' AND originator_version = 9"
        )

    analysis = await analyze(path)
    assert analysis.incidents[0].session == "no-trigger"
    assert "'fold-loop' cannot be read at position 9" in analysis.remarks[0]
    assert (await analyze(path, session="broken-pair")).incidents[0].cause == "broken_tool_pair"
    with pytest.raises(foldlog.DamagedLog):
        await analyze(path, session="fold-loop")


async def test_a_scan_reads_up_to_each_damage_and_goes_on(engine, path):
    session, _ = await STAGED["no-trigger"].run(engine)
    last = (await session.events())[-1].position
    await session.fork("fork")
    for name in "fold-loop", "broken-pair":
        await STAGED[name].run(engine)
    await engine.close()
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "UPDATE stored_events SET state = x'00' WHERE originator_id = ? AND originator_version = ?",
            [("no-trigger", last), ("fold-loop", 1)],
        )

    analysis = await analyze(path)
    assert {each.session: each.cause for each in analysis.incidents} == {
        "no-trigger": "no_trigger",
        "broken-pair": "broken_tool_pair",
    }
    assert [name.split()[3] for name in analysis.skipped] == ["no-trigger", "fork", "fold-loop"]
    assert "fold-loop" not in str((await analyze(path, redact=True)).remarks)
    assert (await analyze(path, session="broken-pair")).skipped == {}
    assert (await what_if(path)).session == "broken-pair"
    with pytest.raises(foldlog.DamagedLog):
        await what_if(path, session="no-trigger")


async def test_every_kind_of_database_leads_from_an_incident_to_its_cure(open_engine, shared):
    engine = await open_engine(shared)
    await STAGED["hidden-child"].run(engine)
    _, provider = await STAGED["no-trigger"].run(engine)

    (incident,) = (await analyze(shared, session="no-trigger")).incidents
    assert (await what_if(shared, session="no-trigger", **incident.settings)).survives
    assert (await History.read(shared, "no-trigger")).request_count == len(provider.requests)
    assert (await analyze(shared, session="hidden-child")).incidents[0].ending == "hidden"
    assert repr(await analyze(shared)).endswith("but was reported as a success.>")


async def test_a_reply_that_used_the_providers_tools_is_a_request_but_no_peak(engine, path):
    class Searching:
        connection = foldlog.Connection("own", "m")
        usages = iter([Usage(100, 5), Usage(90_000, 5, server_tools=True)])

        async def complete(self, request, on_delta=None):
            return Completion(Message.assistant("Found."), next(self.usages))

    session = await engine.session("s", provider=Searching())
    await session.run("Hello.")
    await session.run("Search the web.")

    analysis = await analyze(path)
    assert (analysis.counts.requests, analysis.counts.peak_input_tokens) == (2, 100)
    assert analysis.remarks == ["1 request ran the provider's own tools, whose count is no size."]


async def test_a_summary_request_that_could_not_be_planned_asks_for_the_window(engine, path):
    async def incidents(name, policy):
        provider = SimulatedProvider(ToolLoop(24), window=8_000, cap_must_fit=True)
        await (await engine.session(name, provider=provider, tools=[read], policy=policy)).run("Read.")
        return (await analyze(path, session=name)).incidents

    (incident,) = await incidents("unaware", Policy(target_window=5_000))
    assert (incident.cause, incident.settings) == ("summary_overflow", {"context_window": 8_000})
    assert await incidents("cured", Policy(target_window=5_000, **incident.settings)) == []


async def test_the_advice_is_never_a_cap_too_small_for_a_reply(engine, path):
    await STAGED["summary-overflow"].run(engine)
    incident = (await analyze(path)).incidents[0]

    assert incident.findings[-1].cause == "output_reserve"
    assert "max_output_tokens" not in incident.settings


async def test_a_list_of_messages_gets_an_estimate_and_no_claim_of_health(tmp_path):
    said = [{"role": "user", "content": "word " * 800}, {"role": "assistant", "content": "Yes."}]
    (tmp_path / "messages.json").write_text(json.dumps(said))

    analysis = await analyze(tmp_path / "messages.json")
    assert analysis.overview.endswith("None was measured. The largest input was about 1,000 tokens.")
    assert (analysis.families[0].clean_verdict, analysis.remarks) == ("No incident is recorded.", [])


async def test_an_imported_session_still_says_that_it_has_blind_spots(engine, path, tmp_path):
    await import_transcript(engine.log, Transcript(write(tmp_path / "codex.jsonl", codex_sample())))

    assert "An imported session lacks" in (await analyze(path)).blind_spots[0]


async def test_a_broken_pair_in_a_list_of_messages_is_an_incident(tmp_path):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    said = [{"role": "user", "content": "Hi."}, {"role": "assistant", "tool_calls": [call]}]
    said += [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Sorry."}]
    (tmp_path / "messages.json").write_text(json.dumps(said))

    (incident,) = (await analyze(tmp_path / "messages.json")).incidents
    assert (incident.kind, incident.cause) == ("invalid_request", "broken_tool_pair")


async def test_a_long_list_is_not_held_whole_yet_a_late_incident_names_its_first_message(tmp_path):
    exchange = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Yes."}]
    said = [{"role": "user", "content": "word " * 800}, *exchange * 300]
    path = write(tmp_path / "long.jsonl", [*said, {"role": "tool", "tool_call_id": "a"}, *exchange])

    pages = [page async for page in Transcript(path).pages(whole_views=False)]
    assert max(len(state.view.entries) for page in pages for state in page.states) < 200
    analysis = await analyze(path, charts=False)
    assert [(each.request, each.items[0].characters) for each in analysis.incidents] == [(301, 4_000)]
    with pytest.raises(foldlog.Misuse, match="charts=False"):
        render_report(analysis)


async def test_incidents_are_the_same_without_charts_however_folds_and_faults_mix(tmp_path):
    causes = set()
    for seed in range(40):
        chance, pi, tokens = random.Random(seed), Pi(), 100
        pi.user("Go.")
        for number in range(40):
            act = chance.choices(["step", "unanswered", "fold", "error"], [8, 1, 4, 1])[0]
            if act == "fold":
                pi.entry("compaction", summary="So far.", firstKeptEntryId=chance.choice(pi.rows[-4:])["id"])
            elif act == "error":
                error = chance.choice(
                    ["prompt is too long", "400 `tool_use` ids without `tool_result` blocks"]
                )
                pi.reply(None, 0, "error", errorMessage=error)
            else:
                pi.call(f"c{number}", tokens := tokens + chance.choice([0, 900]))
            if act == "step":
                pi.result(f"c{number}", "word " * chance.randrange(900))
        path = write(tmp_path / "pi.jsonl", pi.rows)
        incidents = (await analyze(path)).incidents
        assert (await analyze(path, charts=False)).incidents == incidents, seed
        causes |= {incident.cause for incident in incidents}
    assert {"fold_loop", "broken_tool_pair"} <= causes


async def test_each_broken_pair_is_told_with_its_own_line(tmp_path):
    pi = Pi()
    pi.user("Go.")
    for number in range(3):
        pi.call(f"c{number}", 100 + number)
        pi.reply(None, 0, "stop")
        pi.result("never-asked", "A stray result.")
        pi.reply(None, 0, "error", errorMessage="400 `tool_use` ids without `tool_result` blocks")
    incidents = (await analyze(write(tmp_path / "pi.jsonl", pi.rows))).incidents
    told = [incident.findings[0].explanation.partition("other. ")[2] for incident in incidents]
    assert sorted(told) == sorted(f"A result had no call at line {line}." for line in (5, 9, 13))


async def test_a_time_that_cannot_be_read_is_unknown_and_is_stored_as_that_of_the_event_before(
    tmp_path, open_engine
):
    pi = Pi()
    pi.user("Go.", timestamp="2027-01-02T03:04:05.250Z")
    pi.user("Well?", timestamp="yesterday")
    pi.reply(None, 0, "error", errorMessage="prompt is too long")
    pi.rows[-1]["timestamp"] = "2027-01-02T04:04:06+01:00"
    pi.call("c1", 100)
    pi.reply(None, 0, "error", errorMessage="prompt is too long")
    pi.rows[-1]["timestamp"] = "later"
    path, log = write(tmp_path / "pi.jsonl", pi.rows), (await open_engine()).log

    assert {incident.at_ms for incident in (await analyze(path)).incidents} == {1_798_859_046_000, 0}
    await import_transcript(log, Transcript(path))
    said = [record for record in await log.read("s") if record.event.topic == MessageAppended.topic]
    assert [record.at_ms for record in said] == [1_798_859_045_250] * 2


@pytest.fixture
def transcripts():
    if not os.environ.get("FOLDLOG_CORPUS"):
        pytest.skip("FOLDLOG_CORPUS does not name the corpus of real transcripts")
    return Path(os.environ["FOLDLOG_CORPUS"], "transcripts")


async def test_real_transcripts_get_the_right_counts_and_incidents(transcripts):
    for name, facts in json.loads((transcripts / "facts.json").read_text()).items():
        analysis = await analyze(transcripts / name)
        counts = analysis.counts
        found = (counts.requests, counts.peak_input_tokens, counts.compactions, counts.tool_calls)
        assert found == tuple(
            facts[key] for key in ("requests", "peak_input", "compactions", "tool_calls")
        ), name
        kinds = ["context_overflow"] * (facts["overflow_errors"] + facts.get("subagent_overflows", 0))
        kinds += ["invalid_request"] * facts.get("other_errors", 0)
        assert [incident.kind for incident in analysis.incidents] == kinds, name
        assert (await analyze(transcripts / name, charts=False)).incidents == analysis.incidents, name


async def test_a_real_childs_overflow_is_found_behind_its_reported_success(transcripts):
    (incident,) = (await analyze(transcripts / "claude-code/subagent-overflow.jsonl")).incidents

    assert [finding.cause for finding in incident.findings] == ["hidden_child_overflow", "oversized_result"]
    assert (incident.session[-7:], incident.line) == ("a7c88b9", 256)
    assert incident.last_accepted_input == Size(136_776, "measured")
    assert (incident.items[0].line, incident.items[0].is_new) == (254, True)
    assert "added 78,715 characters" in incident.findings[1].explanation
    assert "one of 9 new results, with 190,397 characters in all" in incident.findings[1].explanation
