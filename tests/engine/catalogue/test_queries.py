import asyncio
from datetime import UTC, datetime

import pytest

import foldlog
from foldlog import Misuse, Policy, ProviderError
from foldlog.engine.catalogue.tally import summed
from foldlog.testing import SimulatedProvider, ToolLoop, call, faults
from tests.engine.catalogue.support import ids, talked
from tests.support import Gate, chat, in_flight, interrupt, read


@pytest.fixture
async def engine(open_engine, target):
    return await open_engine(target)


async def test_a_session_is_listed_as_it_describes_itself(engine):
    provider = SimulatedProvider(ToolLoop(20), window=3_000)
    session = await talked(engine, "工单 🎫", provider=provider, tools=[read], labels={"team": "a"})
    [info] = await engine.catalogue.sessions()
    assert (info.id, info.status, info.model, info.labels) == ("工单 🎫", "idle", "simulated", {"team": "a"})
    assert (info.position, info.meter, info.usage) == (session.state.position, session.meter, session.usage)
    assert info.usage.folds > 0
    await session.run("More.")
    assert await engine.catalogue.usage(id=session.id) == session.usage


async def test_pages_miss_and_repeat_nothing_while_sessions_are_written_to(engine):
    sessions = [await talked(engine, f"s{number}") for number in range(7)]
    pages = [await engine.catalogue.sessions(limit=3)]
    while pages[-1].next:
        await sessions[0].run("Again.")
        pages.append(await engine.catalogue.sessions(limit=3, after=pages[-1].next))
    assert list(map(ids, pages)) == [["s6", "s5", "s4"], ["s3", "s2", "s1"], ["s0"]]


async def test_sessions_are_found_by_parent_and_by_their_current_labels(engine):
    boss = await talked(engine, "boss", labels={"team": "a", "odd": "\ud800"})
    await talked(engine, "one", parent=boss, labels={"team": "a", "role": "x"})
    await talked(engine, "two", parent=boss, labels={"team": "b", "role": "x"})
    catalogue = engine.catalogue
    assert ids(await catalogue.sessions(parent="boss")) == ["two", "one"]
    assert ids(await catalogue.sessions(labels={"team": "a", "role": "x"})) == ["one"]
    assert ids(await catalogue.sessions(labels={"odd": "\ud800"})) == ["boss"]
    await engine.session("one", labels={"team": "b"})
    assert ids(await catalogue.sessions(labels={"team": "a"})) == ["boss"]


async def test_sessions_are_found_by_when_they_were_last_active(open_engine):
    now = [1_000.0]
    engine = await open_engine(clock=lambda: now[0])
    revived, _ = await talked(engine, "revived"), await talked(engine, "old")
    now[0] = 2_000.0
    await revived.run("Back again.")
    moment = datetime.fromtimestamp(2_000, UTC)
    assert ids(await engine.catalogue.sessions(active_since=moment)) == ["revived"]
    assert ids(await engine.catalogue.sessions(active_before=moment)) == ["old"]


async def test_a_host_finds_what_was_interrupted_or_posted_to_but_not_what_it_is_running(engine):
    gate, catalogue = Gate(), engine.catalogue

    async def wait() -> str:
        await gate.hold()

    working = await engine.session(
        "working", provider=SimulatedProvider([call("wait"), "Done."]), tools=[wait]
    )
    posted, _ = await talked(engine, "posted"), await talked(engine, "idle")
    asking = SimulatedProvider([call("read", page=1)])
    await talked(engine, "waiting", provider=asking, tools=[foldlog.tool(read, needs_approval=True)])
    turn = await in_flight(working.run("Go."), gate.reached)
    assert ids(await catalogue.sessions(status="unfinished")) == ["working"]
    assert ids(await catalogue.sessions(status="waiting")) == ["waiting"]
    assert ids(await catalogue.resumable()) == []

    await interrupt(turn)
    await engine.post("posted", "News.")
    assert [(info.id, info.unread_posts) for info in await catalogue.resumable()] == [
        ("posted", 1),
        ("working", 0),
    ]
    assert ids(await catalogue.sessions(unread=True)) == ["posted"]
    await asyncio.gather(working.resume(), posted.resume())
    assert ids(await catalogue.resumable()) == []
    assert ids(await catalogue.sessions()) == ["waiting", "idle", "posted", "working"]


async def interrupted_lead(engine):
    gate = Gate()

    async def wait() -> None:
        await gate.hold()

    working = SimulatedProvider([call("wait"), "Done."])
    worker = foldlog.agent("worker", "Works.", provider=working, tools=[wait])
    leading = SimulatedProvider([call("worker", task="Wait."), "All done."])
    lead = await engine.session("lead", provider=leading, tools=[worker])
    await interrupt(await in_flight(lead.run("Go."), gate.reached))
    return lead


async def test_a_worker_is_left_for_its_supervisor_to_resume(engine):
    lead = await interrupted_lead(engine)
    await (await engine.session("run by the host", parent=lead, labels={"agent": "mine"})).append("Go.")

    assert len(await engine.catalogue.sessions(status="unfinished")) == 3
    assert ids(await engine.catalogue.resumable()) == ["run by the host", "lead"]
    await lead.resume()
    assert ids(await engine.catalogue.sessions(status="unfinished")) == ["run by the host"]


async def test_a_worker_whose_call_is_gone_is_not_resumable_until_the_host_gives_it_new_work(engine):
    lead = await interrupted_lead(engine)
    await lead.rewind(0)
    (orphan,) = ids(await engine.catalogue.sessions(status="unfinished"))
    assert ids(await engine.catalogue.resumable()) == []

    worker = await engine.session(orphan)
    await worker.cancel()
    await worker.append("Something else.")
    assert ids(await engine.catalogue.resumable()) == [orphan]


async def test_usage_goes_to_the_model_that_answered(engine):
    summariser = SimulatedProvider(name="small")
    session = await engine.session("s", provider=SimulatedProvider(name="first"), summariser=summariser)
    await chat(session, range(3))
    await session.compact()
    await session.configure(provider=SimulatedProvider(name="second"))
    await session.run("And now?")
    by_model = await engine.catalogue.usage_by_model()
    assert {model: used.steps for model, used in by_model.items()} == {"first": 3, "second": 1, "small": 0}
    assert by_model["small"].input_tokens == summariser.requests[0].input_tokens
    assert summed(by_model.values()) == session.usage


async def test_children_add_up_and_a_fork_pays_only_for_itself(engine):
    root = await talked(engine, "root", provider=SimulatedProvider(name="early"))
    child = await talked(engine, "child", parent=root)
    grandchild = await talked(engine, "grandchild", parent=child)
    fork = await root.fork("fork")
    await root.configure(provider=SimulatedProvider(name="late"))
    await fork.run("Another way.")
    catalogue = engine.catalogue
    assert await catalogue.usage(tree="root") == summed([root.usage, child.usage, grandchild.usage])
    assert await catalogue.usage(tree="child") == summed([child.usage, grandchild.usage])
    assert await catalogue.usage_by_model(id="fork") == {"early": fork.usage}
    assert (await catalogue.usage()).steps == 4
    [info] = await catalogue.sessions(id="fork")
    assert (info.forked_from, info.status, info.meter) == ("root", "idle", fork.meter)


async def test_sessions_are_found_by_their_incidents(engine):
    await talked(engine, "calm")
    stuck = SimulatedProvider(ToolLoop(15), window=3_000, refuses_summaries=True)
    await talked(engine, "stuck", provider=stuck, tools=[read])
    lossy = SimulatedProvider(window=900, drops_oldest=True)
    await chat(await talked(engine, "lossy", provider=lossy, policy=Policy.provider_decides()), range(6), 400)
    gate = Gate()

    async def wait() -> str:
        await gate.hold()

    cut_off = await engine.session("cut off", provider=SimulatedProvider([call("wait")]), tools=[wait])
    await interrupt(await in_flight(cut_off.run("Go."), gate.reached))
    await cut_off.cancel()

    expected = dict.fromkeys(["size_rejection", "failed_fold", "truncation"], ("stuck",))
    expected |= {"dropping": ["lossy"], "unknown_outcome": ["cut off"], False: ["calm"]}
    for incident, sessions in {**expected, True: ["cut off", "lossy", "stuck"]}.items():
        assert ids(await engine.catalogue.sessions(incident=incident)) == list(sessions)


async def test_status_follows_an_edit_that_reaches_behind_a_fold(engine):
    provider = SimulatedProvider()
    session = await engine.session("s", provider=provider, policy=Policy())
    await chat(session, range(4))
    first = session.view[0].position
    await session.compact()
    provider.inject(faults.error(400, "no"))
    with pytest.raises(ProviderError):
        await session.run("Fails.")
    assert ids(await engine.catalogue.sessions(status="stopped")) == ["s"]
    await session.rewind(first)
    assert ids(await engine.catalogue.sessions(status="unfinished")) == ["s"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"status": "running"}, "idle, unfinished"),
        ({"incident": "fire"}, "size_rejection"),
        ({"label": {}}, "no filter 'label'"),
        ({"labels": {"n": 1}}, "labels="),
        ({"active_since": 5}, "active_since"),
        ({"limit": 0}, "A page has"),
        ({"after": "x"}, "page before"),
    ],
)
async def test_a_query_that_cannot_work_says_why(open_engine, query, words):
    with pytest.raises(Misuse, match=words):
        await (await open_engine(":memory:")).catalogue.sessions(**query)
