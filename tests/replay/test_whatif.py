import asyncio
import random
from contextlib import suppress

import pytest

from foldlog import FoldlogError, Image, InvalidSetting, Policy, events
from foldlog.replay import analyze, what_if
from foldlog.testing import SimulatedProvider, ToolLoop, assert_survives, faults
from tests.replay.incidents import STAGED
from tests.replay.transcripts import Claude, chat_sample, text, write
from tests.support import logged, read

POLICIES = [
    Policy(),
    Policy(context_window=5_000, max_output_tokens=900, archive_bytes=1_024),
    Policy.provider_decides(target_window=3_000),
    Policy.provider_decides(recovery=()),
    Policy.fixed_reserve(context_window=6_000, reserve_tokens=1_000),
]
FAULTS = [
    faults.rate_limit,
    faults.overload,
    faults.auth_failure,
    faults.cut_reply,
    faults.empty_reply,
    lambda: faults.lost_connection(mid_stream=True),
]


async def in_mid_request(session, provider, act):
    hang = provider.inject(faults.hang(), on="any")
    turn = asyncio.create_task(session.run("Go on."))
    reached = asyncio.create_task(hang.reached.wait())
    await asyncio.wait([turn, reached], return_when=asyncio.FIRST_COMPLETED)
    await act(turn)
    hang.release()
    await asyncio.gather(turn, return_exceptions=True)
    reached.cancel()


async def eventful_session(engine, seed):
    """Turns among faults, steering, cancels, manual folds, revisions, forks and changes of policy."""
    chance = random.Random(seed)
    traits = {trait: chance.random() < 0.5 for trait in ("cap_must_fit", "states_numbers", "reasons")}
    traits["refuses_summaries"] = seed % 3 == 0
    provider = SimulatedProvider(ToolLoop(4, parallel=chance.choice([1, 2])), window=3_500, **traits)
    session = await engine.session(
        "s", provider=provider, tools=[read], policy=POLICIES[seed % len(POLICIES)]
    )

    async def stream():
        async for _ in session.stream("Go on."):
            pass

    async def interrupt(turn):
        turn.cancel()

    async def some_position():
        return chance.choice(await session.history()).position

    acts = [
        lambda: session.run("Go on."),
        lambda: session.run("Go on.", max_steps=2),
        stream,
        lambda: in_mid_request(session, provider, lambda _: session.append("Steering.")),
        lambda: in_mid_request(session, provider, lambda _: session.cancel()),
        lambda: in_mid_request(session, provider, interrupt),
        lambda: session.resume(),
        lambda: session.retry(),
        lambda: session.compact(),
        lambda: session.unfold(),
        lambda: session.edit(position, "Edited."),
        lambda: session.delete(position),
        lambda: session.pin("note", f"Pinned at {position}."),
        lambda: session.apply(session.hints[0] if session.hints else "truncated"),
        lambda: session.configure(policy=chance.choice(POLICIES)),
    ]
    await session.append("Begin.")
    for number, act in enumerate([acts[0], *chance.sample(acts, len(acts)), acts[0]]):
        position = await some_position() if await session.history() else 0
        if chance.random() < 0.4:
            provider.inject(
                chance.choice(FAULTS)(), on=chance.choice(["main", "summary"]), after=chance.randrange(3)
            )
        if number == 9 and seed % 2:
            session = await session.fork("fork")
        with suppress(FoldlogError):
            await act()
    return session


@pytest.mark.parametrize("seed", range(6))
async def test_the_recorded_policy_makes_the_recorded_decisions_and_any_other_gets_an_answer(
    engine, path, seed
):
    session = await eventful_session(engine, seed)
    same = await what_if(path, session=session.id)
    assert (same.first_difference, same.replayed) == (None, same.recorded)
    assert same.recorded.folds == len(await logged(session, events.Folded))

    other = await what_if(path, Policy(context_window=3_000), session=session.id)
    assert other.first_difference and other.replayed.estimated
    assert other.survives and other.replayed.steps == other.recorded.steps


@pytest.mark.parametrize("name", [name for name, staged in STAGED.items() if staged.cure])
async def test_a_staged_incident_is_reproduced_and_its_cure_is_shown(engine, path, name):
    await STAGED[name].run(engine)
    same = await what_if(path)
    assert (same.first_difference, same.replayed) == (None, same.recorded)
    cured = assert_survives(path, STAGED[name].cure, max_rejections=0, max_folds=2)
    assert cured.replayed.steps == cured.recorded.steps
    with pytest.raises(AssertionError, match="does not survive"):
        assert_survives(path, STAGED[name].policy, max_rejections=0, max_folds=0)


@pytest.mark.parametrize(
    "traits", [{}, {"states_numbers": False}, {"cap_must_fit": True}, {"drops_oldest": True}], ids=str
)
async def test_a_prediction_is_near_to_what_the_policy_really_does(engine, path, traits):
    policies = {
        "recorded": Policy(max_output_tokens=350),
        "other": Policy(max_output_tokens=350, target_window=2_400),
    }
    for id, policy in policies.items():
        provider = SimulatedProvider(ToolLoop(20), window=4_000, **traits)
        await (await engine.session(id, provider=provider, tools=[read], policy=policy)).run("Read.")
    predicted = await what_if(path, session="recorded", target_window=2_400)
    real = (await what_if(path, session="other")).recorded
    assert predicted.replayed.rejections == real.rejections
    assert predicted.replayed.folds == pytest.approx(real.folds, abs=1)  # a summary's length is a guess
    assert predicted.replayed.input_tokens == pytest.approx(real.input_tokens, rel=0.1)
    assert predicted.provider.window == pytest.approx(4_000, rel=0.1)
    assert predicted.provider.cap_must_fit == ("cap_must_fit" in traits)


async def test_a_policy_that_would_have_failed_a_healthy_session_stops_where_it_fails(engine, path):
    provider = SimulatedProvider(ToolLoop(20), window=4_000)
    await (
        await engine.session("s", provider=provider, tools=[read], policy=Policy(target_window=2_400))
    ).run("Read.")
    blind = await what_if(path, Policy.provider_decides(recovery=()))
    assert blind.survives and any("larger than any" in caveat for caveat in blind.caveats)
    known = await what_if(path, Policy.provider_decides(recovery=()), provider_window=4_000)
    assert (known.replayed.outcome, known.replayed.steps, known.survives) == ("overflowed", 14, False)


async def test_the_session_is_the_one_that_an_analysis_leads_with(engine, path):
    for name, staged in STAGED.items():
        await staged.run(engine)
        assert (await what_if(path)).session == (await analyze(path)).incidents[0].session, name


@pytest.mark.parametrize(("recorded", "replayed"), [(None, 8_192), (8_192, None)])
async def test_an_edited_result_is_archived_as_the_new_policy_would(engine, path, recorded, replayed):
    for id, archive_bytes in ("recorded", recorded), ("other", replayed):
        provider, policy = SimulatedProvider(ToolLoop(1)), Policy(archive_bytes=archive_bytes)
        session = await engine.session(id, provider=provider, tools=[read], policy=policy)
        await session.run("Read.")
        [result] = [each for each in await session.events() if isinstance(each.event, events.ToolFinished)]
        await session.edit(result.position, "word " * 20_000)
        await session.run("Again.")
    comparison = await what_if(path, session="recorded", archive_bytes=replayed)
    predicted, real = comparison.replayed, (await what_if(path, session="other")).recorded
    assert predicted.archived_results == real.archived_results == bool(replayed)
    was = comparison.recorded.peak_input_tokens
    assert predicted.peak_input_tokens - was == pytest.approx(real.peak_input_tokens - was, rel=0.25)


async def test_limits_of_bytes_and_of_output_hold_in_the_replay(engine, path):
    provider = SimulatedProvider(max_body_bytes=30_000, output_limit=1_000)
    session = await engine.session("s", provider=provider, policy=Policy(max_output_tokens=2_000))
    for _ in range(2):
        await session.run("Look.", Image.from_bytes(b"x" * 15_000, "image/png"))
    assert (await what_if(path, max_output_tokens=900)).replayed.rejections == 1
    assert (await what_if(path, preset="provider_decides")).replayed.steps == 0


async def test_a_transcript_is_replayed_on_its_own_counts(tmp_path):
    claude = Claude()
    claude.user("Read.")
    for step in range(1, 9):
        claude.call(f"m{step}", f"c{step}", 10_000 + 1_000 * step)
        claude.result(f"c{step}", "x" * 4_000)
    claude.error("Prompt is too long")
    path = write(tmp_path / "s.jsonl", claude.rows)
    unchanged = await what_if(path, Policy.provider_decides(recovery=(), archive_bytes=None))
    assert (unchanged.replayed.outcome, unchanged.provider.basis) == ("overflowed", "estimated")
    assert unchanged.replayed.input_tokens == unchanged.recorded.input_tokens
    cured = await what_if(path, target_window=15_500)
    assert (cured.replayed.outcome, cured.replayed.rejections, cured.replayed.folds) == ("goes_on", 0, 1)


async def test_a_transcripts_retries_and_rewinds_are_held_fixed(tmp_path):
    claude = Claude()
    claude.user("First.")
    for _ in range(9):
        claude.row("system", subtype="api_error", error={"status": 529, "message": "Overloaded"})
    fork = claude.reply("m1", text("One."), 100)
    claude.user("x" * 40_000)
    claude.reply("m2", text("Two."), 10_100)
    claude.user("Better.", parentUuid=fork["uuid"])
    claude.reply("m3", text("Three."), 120)
    replayed = (await what_if(write(tmp_path / "s.jsonl", claude.rows))).replayed
    assert (replayed.outcome, replayed.requests) == ("finished", 12)
    assert replayed.input_tokens == pytest.approx(10_320, rel=0.01)


async def test_a_list_without_counts_is_all_estimates(tmp_path):
    comparison = await what_if(write(tmp_path / "chat.jsonl", chat_sample()))
    assert comparison.recorded.peak_input_tokens is None
    assert comparison.replayed.estimated and comparison.replayed.peak_input_tokens


@pytest.mark.parametrize(
    "wrong",
    [{"preset": "best"}, {"windows": 1}, {"trigger_ratio": 2}, {"provider_window": 0}, {"policy": "default"}],
)
async def test_a_setting_that_cannot_work_is_named(tmp_path, wrong):
    with pytest.raises(InvalidSetting, match=f"(?i){next(iter(wrong))}"):
        await what_if(write(tmp_path / "chat.jsonl", chat_sample()), **wrong)


async def test_a_transcript_that_begins_in_mid_turn_can_be_folded_to_nothing(tmp_path):
    claude = Claude()
    for step in 1, 2, 3:
        claude.call(f"m{step}", f"c{step}", 50_000 + 1_000 * step**3)
        claude.result(f"c{step}", "x" * 4_000)
    claude.error("prompt is too long: 99000 tokens > 80000 maximum")
    claude.compact("So far.")
    claude.error("prompt is too long: 90000 tokens > 80000 maximum")
    assert (await what_if(write(tmp_path / "s.jsonl", claude.rows))).replayed.steps == 3
