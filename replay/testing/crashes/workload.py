"""A busy, careless host for the simulation. All that it does follows from a seed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

from foldlog.engine.engine import Engine
from foldlog.engine.sessions.session import Session
from foldlog.engine.tools.agents import agent
from foldlog.engine.tools.functions import tool
from foldlog.projections import errors
from foldlog.projections.policy import Policy
from foldlog.projections.request import Request
from foldlog.replay.testing import faults
from foldlog.replay.testing.provider import SimulatedProvider
from foldlog.replay.testing.replies import Reply, call

SESSIONS = 3

_MISHAPS = (errors.ProviderError, errors.TurnCancelled, errors.FoldError, errors.StepLimitReached)
_FAULTS: tuple[Callable[[], faults.Fault], ...] = (
    faults.rate_limit,
    faults.overload,
    partial(faults.overload, mid_stream=True),
    faults.auth_failure,
    faults.lost_connection,
    partial(faults.lost_connection, mid_stream=True),
    faults.malformed_reply,
    faults.cut_reply,
    faults.empty_reply,
    partial(faults.tool_call, "look", turns=0, words=1),
    partial(faults.error, 400, "Something else is wrong."),
)


async def wait(turns: int) -> None:
    """Time is counted in turns of the event loop, so that it passes alike in every run."""
    for _ in range(turns):
        await asyncio.sleep(0)


async def work(turns: int, words: int) -> str:
    await wait(turns)
    return "word " * words


_TOOLS = (
    tool(work, name="charge"),
    tool(work, name="look", idempotent=True),
    tool(work, name="refund", needs_approval=True),
)
_HELPER = agent("helper", "Does a task.", tools=_TOOLS, policy=Policy(retries=1))


class Host:
    """One session's user, in one process. What the session is like depends on `seed` alone."""

    def __init__(self, name: str, seed: int, life: int) -> None:
        self._name, self._random = name, Random(f"{seed} {name} {life}")
        fixed = Random(f"{seed} {name}")
        self._provider, self._policy = _provider(fixed, self._reply), _policy(fixed)
        self._is_calm = False

    async def be_busy(self, engine: Engine, deeds: int) -> None:
        """Works and meddles at once, while the provider fails now and then."""
        random = self._random
        for _ in range(random.randrange(deeds + 1)):
            self._provider.inject(
                random.choice(_FAULTS)(), on="any", times=random.choice((1, 1, 3)), after=random.randrange(5)
            )
        while not (session := await _despite_mishaps(self._open, engine)):
            pass
        await _despite_mishaps(session.resume)
        for _ in range(deeds):
            deed = asyncio.create_task(_despite_mishaps(self._deed, session))
            meddlers = range(random.choice((0, 1, 1, 2)))
            await asyncio.gather(*[_despite_mishaps(self._meddle, session, deed) for _ in meddlers])
            await asyncio.wait([deed])
            if not deed.cancelled():
                deed.result()

    async def finish(self, engine: Engine) -> None:
        """With no more faults, all that is open must come to an end."""
        self._is_calm = True
        session = await self._open(engine)
        for step in session.resume, partial(session.run, "Are you still there?"):
            with suppress(errors.ProviderError, errors.FoldError):  # some policies cannot make it fit
                await step()
            if session.status == "waiting":
                return

    async def _open(self, engine: Engine) -> Session:
        return await engine.session(
            self._name, provider=self._provider, tools=[*_TOOLS, _HELPER], policy=self._policy
        )

    async def _deed(self, session: Session) -> None:
        random, text = self._random, f"Request {self._random.randrange(10**6)}."
        match random.choices(("run", "stream", "resume", "compact", "revise"), (4, 3, 1, 1, 2))[0]:
            case "run":
                await session.run(text)
            case "stream":
                async for _ in session.stream(text):
                    pass
            case "resume":
                await self._answer_waiting_calls(session)
                await session.resume()
            case "compact":
                await session.compact()
            case "revise":
                await self._revise(session)

    async def _revise(self, session: Session) -> None:
        position = self._random.choice([0, *[message.position for message in await session.history()]])
        revisions: list[Callable[[], Awaitable[object]]] = [
            partial(session.edit, position, "Edited."),
            partial(session.delete, position),
            partial(session.rewind, position),
            session.unfold,
            session.retry,
        ]
        with suppress(errors.Misuse):  # there may be nothing to revise
            await self._random.choice(revisions)()

    async def _meddle(self, session: Session, deed: "asyncio.Task[Any]") -> None:
        random = self._random
        await wait(random.randrange(60))
        match random.choice(("steer", "steer", "post", "pin", "answer", "cancel", "abandon")):
            case "steer":
                await session.append("Mind the time.")
            case "post":
                await session.engine.post(session.id, "News.", key=str(random.randrange(4)))
            case "pin":
                await session.pin("note", f"Note {random.randrange(3)}.")
            case "answer":
                await self._answer_waiting_calls(session)
            case "cancel":
                await session.cancel()
            case "abandon":
                deed.cancel()

    async def _answer_waiting_calls(self, session: Session) -> None:
        for waiting in session.reply.calls if session.reply else ():
            with suppress(errors.Misuse):  # a meddler may have come first
                await self._random.choice((session.approve, session.approve, session.deny))(waiting.id)

    def _reply(self, request: Request) -> Reply:
        random = self._random
        if self._is_calm or random.random() < 0.35:
            return "That is all done now."
        names = random.choices(("charge", "look", "refund"), (12, 8, 1), k=random.choice((1, 1, 2, 3)))
        calls = [
            call(name, turns=random.choice((0, 1, 5, 25)), words=random.choice((1, 40, 150, 400)))
            for name in names
        ]
        if any(spec.name == "helper" for spec in request.tools) and random.random() < 0.15:
            calls.append(call("helper", task="Help."))
        return ["Working on it.", *calls]


async def _despite_mishaps(deed: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
    """The errors that a host must expect. Any other is a fault of the engine."""
    try:
        return await deed(*arguments)
    except errors.DamagedLog:
        raise
    except (errors.StoreError, errors.CallsWaiting, *_MISHAPS):
        return None


def _provider(random: Random, model: Callable[[Request], Reply]) -> SimulatedProvider:
    window = random.choice((900, 1_500))
    return SimulatedProvider(
        model,
        window=window,
        context_window=random.choice((None, window, 2 * window)),
        states_numbers=random.random() < 0.7,
        reports_usage=random.random() < 0.9,
        refuses_summaries=random.random() < 0.2,
        cap_must_fit=random.random() < 0.3,
        drops_oldest=random.random() < 0.05,
        reasons=random.random() < 0.2,
        keeps_requests=False,
    )


def _policy(random: Random) -> Policy:
    presets: list[Callable[..., Policy]] = [
        Policy,
        Policy,
        Policy.provider_decides,
        partial(Policy.fixed_reserve, reserve_tokens=100),
    ]
    return random.choice(presets)(
        target_window=random.choice((None, 700)),
        max_output_tokens=random.choice((None, 200)),
        summary_max_tokens=300,
        archive_bytes=1_024,
        retries=2,
    )
