"""The crash sweep: crash an agent at every point in turn, restart it, and check what came of it."""

import asyncio
import inspect
import traceback
import warnings
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foldlog.engine.engine import Engine
from foldlog.projections.errors import InvalidSetting, Misuse
from foldlog.projections.events import MessageAppended, ToolFinished, ToolsChanged
from foldlog.replay.testing.crashes import notes as n
from foldlog.replay.testing.crashes.machines import TIMEOUT_SECONDS, Machine, ThreadMachine
from foldlog.replay.testing.crashes.run import CrashRun
from foldlog.replay.testing.crashes.verdict import CrashTestFailed, judged

Plan = tuple[str, ...]
"""The point at which each process in turn crashes. The one after the last is left alone."""

THEN = " > "

_DATA = (list, dict, set, deque, int, float)


@dataclass
class SweepReport:
    points: list[str] = field(default_factory=list)
    """Those at which the agent was crashed. A crash during recovery follows the first, after " > "."""
    missed: list[str] = field(default_factory=list)
    """Those that one run passed and the next did not, so that nothing crashed there."""

    def __str__(self) -> str:
        again = sum(THEN in point for point in self.points)
        missed = f", {len(self.missed)} missed" if self.missed else ""
        return f"{len(self.points):,} crash points passed, {again:,} of them during recovery{missed}"


def crash_sweep(
    agent: Callable[..., Awaitable[object]],
    *,
    world: Callable[[], object] | None = None,
    check: Callable[[CrashRun], object] | None = None,
    crashes: int = 2,
    kill: bool = False,
    only: str | None = None,
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> SweepReport:
    """Raises `CrashTestFailed` at the first run that breaks a promise, or fails `check`.

    `agent(engine)` is all that a process does from its start. With `world`, each run gets a new one, which
    outlives the run's crashes, and the call is `agent(engine, world)`. `crashes` is the most in one run:
    each after the first strikes during recovery. With `kill`, real processes get SIGKILL.
    """
    __tracebackhide__ = True
    if not (isinstance(crashes, int) and crashes >= 1):
        raise InvalidSetting(f"crashes={crashes!r} cannot work: a sweep needs at least 1.")
    if not (isinstance(timeout_seconds, int | float) and timeout_seconds > 0):
        raise InvalidSetting(f"timeout_seconds={timeout_seconds!r} cannot work: give a number above 0.")
    if not (callable(agent) and all(given is None or callable(given) for given in (world, check))):
        raise InvalidSetting("agent, world and check must be functions, since each run calls them anew.")
    refuse_running_loop("crash_sweep")
    sweep = _Sweep(agent, world, check, kill, timeout_seconds)
    try:
        return sweep.everywhere(crashes) if only is None else sweep.at(only)
    except CrashTestFailed as failure:
        raise failure.with_traceback(None) from None  # the sweep's own frames would bury the story


def refuse_running_loop(name: str) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise Misuse(
        f"{name}() runs event loops of its own. Call it from a plain function, "
        f"or as `await asyncio.to_thread({name}, ...)`."
    )


@dataclass
class _Sweep:
    agent: Callable[..., Awaitable[object]]
    world: Callable[[], object] | None
    check: Callable[[CrashRun], object] | None
    kill: bool
    timeout_seconds: float
    inputs: Counter[tuple[str, str]] = field(default_factory=Counter)
    """What each session is told when nothing crashes."""

    def everywhere(self, crashes: int) -> SweepReport:
        report, wrecks = SweepReport(), set()
        unharmed = self._run(())
        _refuse_if_no_tool_works(unharmed)
        plans: list[Plan] = [(point,) for point in _points(unharmed.lives[0])]
        if not plans:
            raise Misuse("The agent committed nothing. It must use the engine that it is given.")
        for plan in plans:  # the list grows, so single crashes are all tried first
            run = self._run(plan)
            reached = tuple(run.crashes) == plan
            (report.points if reached else report.missed).append(THEN.join(plan))
            if reached and len(plan) < crashes and (wreck := _wreck(run)) not in wrecks:
                wrecks.add(wreck)
                plans += [(*plan, point) for point in _points(_recovery(run.lives[-1]))]
        if report.missed:
            warnings.warn(
                f"{len(report.missed)} crash points were missed, such as {report.missed[0]!r}: the agent "
                "does not do the same each time. Make its provider inside it, and its state in world=.",
                stacklevel=3,
            )
        return report

    def at(self, point: str) -> SweepReport:
        plan = tuple(point.split(THEN))
        self._run(())
        if tuple(self._run(plan).crashes) != plan:
            raise InvalidSetting(f"The agent never reaches {point!r}. Copy a point's name from a failure.")
        return SweepReport([point])

    def _run(self, plan: Plan) -> CrashRun:
        rerun = f"To rerun just this point, pass only={THEN.join(plan)!r}." if plan else "Mend that first."
        with ExitStack() as stack:
            world = self.world() if self.world else None
            if isinstance(world, AbstractContextManager) and not isinstance(world, Path):  # one until 3.13
                world = stack.enter_context(world)
            machine = stack.enter_context(self._machine())
            for point in (*plan, None):
                machine.live(lambda engine: self._start(engine, world), point)
                if not any(isinstance(note, n.Crashed) for note in machine.lives[-1]):
                    break
            run = judged(machine, rerun, world)
            self.inputs = self.inputs if plan else _inputs(run)
            for promise, breach in self._breaches(run):
                raise CrashTestFailed(promise, breach, run, rerun)
            return run

    def _machine(self) -> Machine:
        if not self.kill:
            return ThreadMachine(self.timeout_seconds)
        from foldlog.replay.testing.crashes.killing import ProcessMachine

        return ProcessMachine(self.timeout_seconds)

    async def _start(self, engine: Engine, world: object) -> object:
        if not self.world:
            return await self.agent(engine)
        before = self.kill and _contents(world)
        result = await self.agent(engine, world)
        if self.kill and _contents(world) != before:  # a check would see none of it, and pass
            raise Misuse("With kill=True the world must be outside the process, as a folder is.")
        return result

    def _breaches(self, run: CrashRun) -> Iterator[tuple[str, str]]:
        for session, text in _inputs(run) - self.inputs:
            if (session, text) in self.inputs and _acted_on_again(run, session, text):
                advice = (
                    "resume() gives None once a turn is finished, though a crash kept the reply from its "
                    "caller. Write `await session.resume() or session.reply or await session.run(...)` "
                    "for a job of one turn, and give each post a key."
                )
                yield "no work is done twice", f"{session!r} was told {text[:60]!r} again. {advice}"
        try:
            outcome: Any = self.check(run) if self.check else None
            if (asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome) is False:
                yield "your check passes", "It returned False."
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # pytest's own failures are no `Exception`
            trace = traceback.format_exception(error, limit=-1)[1:]
            yield "your check passes", "".join(trace).rstrip()


def _contents(world: object) -> str:
    """What it holds in memory. An attribute of another type may be a handle on the outside, opened late."""
    attributes = () if isinstance(world, Path) else getattr(world, "__dict__", {}).values()
    return repr([world, *[value for value in attributes if isinstance(value, _DATA)]])


def _refuse_if_no_tool_works(run: CrashRun) -> None:
    """The model shrugs off an error result, so a script that misses its tool would pass every check."""
    events = [record.event for records in run.events.values() for record in records]
    results = [event.result for event in events if isinstance(event, ToolFinished)]
    tools = [spec for event in events if isinstance(event, ToolsChanged) for spec in event.tools]
    may_be_denied = any(spec.handling == "approve" for spec in tools)
    if results and all(result.is_error for result in results) and not may_be_denied:
        raise Misuse(
            "Every tool call fails even with no crash, so the sweep would prove nothing about the tools. "
            f"Script at least one call that succeeds. The first result was: {results[0].text[:300]}"
        )


def _points(life: n.Life) -> list[str]:
    return [note.point for note in life if isinstance(note, n.Passed)]


def _recovery(life: n.Life) -> n.Life:
    """A process is recovering until it has committed the outcome of an effect of its own."""
    has_outcome = False
    for index, note in enumerate(life):
        has_outcome = has_outcome or isinstance(note, n.Answered | n.CallEnded)
        if has_outcome and isinstance(note, n.Committed):
            return life[: index + 2]  # with the point that follows the commit
    return life


def _wreck(run: CrashRun) -> object:
    """Equal for crashes that leave the same log and the same world, and so have the same recovery."""
    return tuple(tuple(_traces(life)) for life in run.lives[:-1])


def _traces(life: n.Life) -> Iterator[object]:
    for note in life:
        if isinstance(note, n.Committed):
            yield note.session, note.after
        elif isinstance(note, n.Passed | n.Crashed) and note.point.startswith(
            ("at ", "inside tool", "after tool")
        ):
            yield note.point


def _inputs(run: CrashRun) -> Counter[tuple[str, str]]:
    return Counter(
        (session, record.event.message.text)
        for session, records in run.events.items()
        for record in records
        if isinstance(record.event, MessageAppended) and record.event.message.role == "user"
    )


def _acted_on_again(run: CrashRun, session: str, text: str) -> bool:
    """Whether the last time that `session` was told `text` led to a tool that is not safe to repeat."""
    state = run.states_by_position[session][-1]
    messages = list(state.view.whole().messages())
    told = max((message.position for message in messages if message.text == text), default=state.position)
    later = {call.id for message in messages if message.position > told for call in message.calls}
    return any(
        began.session == session and began.call.id in later and not began.idempotent
        for began in run.noted(n.CallBegan)
    )
