"""The engine keeps its promises wherever it crashes, and the sweep's crashes are as final as real ones."""

import asyncio
import tempfile
import threading
from pathlib import Path

import pytest

import foldlog
from foldlog.replay.testing.crashes import steady_loop
from foldlog.testing import (
    CrashTestFailed,
    SimulatedProvider,
    ToolLoop,
    call,
    crash_point,
    crash_sweep,
    faults,
)


async def one_turn(engine, tools, model=None, **settings):
    session = await engine.session(
        "job", provider=SimulatedProvider(model or ToolLoop(1)), tools=tools, **settings
    )
    return await session.resume() or session.reply or await session.run("Go.")


def topics(run):
    return {record.event.topic for records in run.events.values() for record in records}


async def eventful_turn(engine):
    async def read(page: int) -> str:
        await asyncio.sleep(0)
        return "word " * {1: 2_000, 3: 400, 5: 700, 6: 700}.get(page, 60)

    def summarise_once(request):
        return "" if "Summary of the earlier" in str(request.messages) else "Going well. [[round 1]]"

    provider = SimulatedProvider(ToolLoop(3, parallel=2), summariser=summarise_once, window=1_900)
    session = await engine.session("job", provider=provider, tools=[read])
    if session.status == "idle" and session.reply:
        return session.reply
    return [update async for update in session.stream(*([] if session.state.turn else ["Go."]))][-1]


def test_a_turn_with_parallel_tools_an_archive_a_rejection_a_fold_and_a_truncation():
    def check(run):
        assert run.result.text.startswith("All done.")
        if not run.crashes:
            usage = run.states["job"].totals
            assert min(usage.rejections, usage.folds, usage.truncations) >= 1, usage
            assert any(getattr(record.event, "artifact", None) for record in run.events["job"])

    report = crash_sweep(eventful_turn, check=check)
    print(report)
    places = {point.split(" > ")[-1].split(" #")[0] for point in report.points}
    assert {"in the stream of request", "inside summary", "inside tool read", "after commit"} <= places
    assert any(" > " in point for point in report.points)
    assert not report.missed


async def family(engine, pages):
    async def read(context: foldlog.ToolContext, page: int) -> str:
        pages.append(context.key)
        await engine.post("job", "A page was read.", key=context.key)
        return "text"

    child = foldlog.agent("child", "Reads.", provider=SimulatedProvider(ToolLoop(1)), tools=[read])
    model = ToolLoop(1, parallel=2, tool="child", arguments=lambda n: {"task": f"Task {n}."})
    return await one_turn(engine, [child], model)


def test_a_parent_with_two_children_and_an_inbox():
    def check(run):
        parents = [state.parent for state in run.states.values()]
        assert sorted(parents, key=str) == [None, "job", "job"]
        assert len(run.world) == len(set(run.world))
        view = list(run.states["job"].view.messages())
        assert [message.text[:9] for message in view if message.role == "tool"] == ["All done."] * 2
        posts = run.events.get("job" + foldlog.events.INBOX_SUFFIX, [])
        assert sum(message.text == "A page was read." for message in view) == len(posts)
        assert run.crashes or len(posts) == 2

    report = crash_sweep(family, world=list, check=check, crashes=1)
    print(report)
    assert "after tool child #2" in report.points
    assert not report.missed


def test_a_child_whose_outage_its_parent_has_heard_of_is_not_left_to_be_resumed():
    async def agent(engine):
        provider = SimulatedProvider()
        provider.inject(faults.auth_failure())
        child = foldlog.agent("child", "Fails.", provider=provider)
        await one_turn(engine, [child], ToolLoop(1, tool="child", arguments=lambda n: {"task": "Try."}))

    def check(run):
        assert sorted(state.status for state in run.states.values()) == ["idle", "stopped"]

    crash_sweep(agent, check=check, only="after tool child #1")


def test_an_approval_survives_a_crash_anywhere():
    async def agent(engine, paid):
        pay = foldlog.tool(lambda page: paid.append(page), name="read", needs_approval=True)
        reply = await one_turn(engine, [pay])
        session = await engine.session("job")
        for waiting in reply.calls:
            await session.approve(waiting.id)
        await session.resume()

    def check(run):
        assert run.world in ([], [1])
        assert "tool.approved" in topics(run)

    assert crash_sweep(agent, world=list, check=check, crashes=1).points


def test_a_dead_process_runs_no_finally_block_and_no_other_task():
    async def agent(engine, deeds):
        async def read(page: int) -> None:
            try:
                deeds.append(f"began {page}")
                await asyncio.sleep(0)
            finally:
                deeds.append(f"ended {page}")

        await one_turn(engine, [read], ToolLoop(1, parallel=2))

    worlds = []
    crash_sweep(agent, world=list, check=lambda run: worlds.append([*run.world]), only="inside tool read #1")
    assert worlds[-1] == ["began 1"]


def test_a_dead_process_s_threads_stop_too(monkeypatch):
    monkeypatch.setattr(steady_loop, "_PATIENCE_SECONDS", 0.001)
    late = []

    async def agent(engine, world):
        deeds, may_go, wrote = world

        def read(page: int) -> None:
            if page == 1:
                may_go.wait(5)
                deeds.append("late")
                wrote.set()
            else:
                crash_point("the second call")
                may_go.set()

        await one_turn(engine, [read], ToolLoop(1, parallel=2))
        may_go.set()
        late.append(wrote.wait(0.05 if late else 5))

    def world():
        return [], threading.Event(), threading.Event()

    crash_sweep(agent, world=world, only="at the second call #1")
    assert late == [True, False]


def test_asking_again_after_a_finished_turn_is_found():
    async def agent(engine):
        provider = SimulatedProvider(ToolLoop(1))
        session = await engine.session("job", provider=provider, tools=[foldlog.tool(paid, name="read")])
        return await session.resume() or await session.run("Pay.")

    with pytest.raises(CrashTestFailed, match=r"(?s)no work is done twice.*or session\.reply or"):
        crash_sweep(agent)


def paid(page: int) -> str:
    return "Paid."


def test_an_agent_that_never_resumes_is_found():
    async def agent(engine):
        session = await engine.session("job", provider=SimulatedProvider())
        if not session.view:
            await session.run("Go.")

    with pytest.raises(CrashTestFailed, match="left 'job' unfinished"):
        crash_sweep(agent)


@pytest.mark.parametrize("kill", [False, True])
def test_an_agent_that_hangs_is_found(kill):
    with pytest.raises(CrashTestFailed, match=r"(?s)With no crash at all.*still running after 0.05 s"):
        crash_sweep(lambda engine: asyncio.Event().wait(), timeout_seconds=0.05, kill=kill)


def test_real_processes_are_killed_at_each_point():
    async def agent(engine, folder):
        def read(page: int) -> None:
            with Path(folder, "ran").open("a") as file:
                file.write("x")

        return await one_turn(engine, [read])

    outcomes = set()

    def check(run):
        ran = Path(run.world, "ran")
        [result] = [record.event for record in run.events["job"] if record.event.topic == "tool.finished"]
        outcomes.add((ran.read_text() if ran.exists() else "", result.outcome))

    report = crash_sweep(agent, world=tempfile.TemporaryDirectory, check=check, kill=True, crashes=1)
    assert outcomes == {("x", "known"), ("x", "unknown"), ("", "unknown")}
    assert not report.missed


class Bank:
    def __init__(self):
        self.payments = []

    def append(self, payment):
        self.payments.append(payment)


@pytest.mark.parametrize("world", [list, Bank])
def test_a_world_in_memory_is_refused_for_real_kills(world):
    async def agent(engine, pages):
        await one_turn(engine, [foldlog.tool(lambda page: pages.append(page), name="read")])

    with pytest.raises(CrashTestFailed, match="must be outside the process"):
        crash_sweep(agent, world=world, kill=True)


def test_real_kills_start_no_thread_beside_which_they_would_fork(monkeypatch):
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    crash_sweep(lambda engine: one_turn(engine, [], "Hi."), kill=True, only="after request #1")
    assert started == []


def test_a_process_that_inherits_a_held_lock_names_the_thread_that_may_hold_it():
    lock = threading.Lock()

    async def agent(engine):
        lock.acquire()

    with lock:
        (waiter := threading.Thread(target=lock.acquire, name="the waiter")).start()
        with pytest.raises(CrashTestFailed, match=r"forked beside other threads.*the waiter"):
            crash_sweep(agent, kill=True, timeout_seconds=0.05)
    waiter.join()


def test_a_check_that_fails_in_pytest_s_way_names_its_point_too():
    with pytest.raises(CrashTestFailed, match=r"(?s)After a crash before commit #1.*Failed: No\."):
        crash_sweep(eventful_turn, check=lambda run: run.crashes and pytest.fail("No."))


def test_an_agent_that_differs_between_runs_is_warned_of():
    replies = [call("paid", page=1)]

    async def agent(engine):
        await one_turn(engine, [paid], lambda request: replies.pop() if replies else "Done.")

    with pytest.warns(UserWarning, match="were missed"):
        assert "before tool paid #1" in crash_sweep(agent, crashes=1).missed


def test_a_point_that_does_not_exist_is_refused():
    with pytest.raises(foldlog.InvalidSetting, match="never reaches 'noon'"):
        crash_sweep(eventful_turn, only="noon")


@pytest.mark.parametrize(
    ("script", "cause"),
    [(ToolLoop(1), "no tool named 'read'"), (ToolLoop(1, tool="mail"), "Bad arguments for mail")],
)
def test_a_script_that_misses_its_tool_is_refused(script, cause):
    def mail(to: str) -> str:
        return "Sent."

    with pytest.raises(foldlog.Misuse, match=cause):
        crash_sweep(lambda engine: one_turn(engine, [mail], script))


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_folder_is_a_world_as_it_is(crash_folder):
    report = crash_sweep(lambda engine, _: one_turn(engine, [], "Hi."), world=crash_folder, crashes=1)
    assert report.points


async def test_a_running_loop_is_refused_with_advice():
    with pytest.raises(foldlog.Misuse, match=r"asyncio\.to_thread"):
        crash_sweep(eventful_turn)
