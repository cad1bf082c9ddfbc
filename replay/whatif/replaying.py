"""Plays a recording again, in memory.

For as long as `decide` asks for what was recorded, it gets the recorded answers. From the first difference
on, the driver runs against a stand-in for the provider.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from foldlog.engine.decisions.actions import Action, Ask, Fail, Note, Orders, Pause
from foldlog.engine.decisions.decide import decide
from foldlog.engine.sessions import commands
from foldlog.engine.sessions.bindings import Bindings
from foldlog.engine.sessions.driver import Driver
from foldlog.engine.sessions.effects import Effects
from foldlog.engine.store.journal import Journal
from foldlog.engine.store.log import Log
from foldlog.projections import events as e
from foldlog.projections.errors import InvalidSetting, Misuse, ProviderError
from foldlog.projections.messages import ToolCall
from foldlog.projections.policy import Policy
from foldlog.projections.state import State
from foldlog.replay.whatif import acts
from foldlog.replay.whatif.recording import Attempt, Recording
from foldlog.replay.whatif.stand_in import BeyondRecording, StandIn, StandInProvider

_NO_STEP_LIMIT = 2**62


class Replay:
    def __init__(self, log: Log, recording: Recording, change: acts.Change, stand_in: StandIn) -> None:
        self.journal = Journal(log, "replay")
        self.first_difference: int | None = None
        """The recorded position from which the answers are modelled."""
        self.ends_beyond_recording = False
        self.unasked_steps = 0
        """Replies that followed no open turn, as where a transcript has two in a row."""
        self._recording, self._change, self._stand_in = recording, change, stand_in
        self._positions: dict[int, int] = {}

    async def run(self, *, follows: bool) -> None:
        """Unless it `follows` the recording, all answers are modelled, from the first."""
        recording = self._recording
        if recording.is_transcript:
            self.journal.stage(*acts.opening_of_transcript(recording, self._change(Policy())))
        position = await self._follow() if follows and not recording.is_transcript else 1
        if position <= len(recording.events):
            self.first_difference = position
            await self._improvise(position)
        await self.journal.commit()

    async def _follow(self) -> int:
        """Gives the first position at which the replay no longer does what was recorded."""
        events, position = self._recording.events, 1
        while position <= len(events) and self.journal.state.position == position - 1:
            event = events[position - 1]
            if acts.is_decision(self._recording, position):
                state, streamed = self.journal.state, isinstance(event, e.RequestStarted) and event.streamed
                decided = _events_of(decide(state, state.policy, Orders(streamed, max_steps=_NO_STEP_LIMIT)))
                if not decided or decided != events[position - 1 : position - 1 + len(decided)]:
                    break
                await self.journal.stage_reaching_back(*decided)
                self._reach(position)
                position += len(decided)
                await asyncio.sleep(0)  # nothing else here waits, so a long replay would hold the event loop
            else:
                await self._act(position)
                position += 1
        return position

    async def _improvise(self, start: int) -> None:
        recording = self._recording
        self.journal.stage(*commands.settling(self.journal.state))
        for position, event in enumerate(recording.events[start - 1 :], start):
            await self._finish_manual_fold()
            if attempt := self._reach(position):
                if attempt.completion and not await self._take_step(attempt):
                    return
                if (failure := attempt.failure) and not _depends_on_policy(attempt):
                    self._stand_in.faults.append(failure)
            elif isinstance(event, e.TurnStopped) and event.reason in ("rejected", "outage"):
                await self._try_what_failed()
            elif not (isinstance(event, acts.OUTCOMES) or acts.is_decision(recording, position)):
                await self._act(position)
        await self._finish_manual_fold()

    def _reach(self, position: int) -> Attempt | None:
        attempt = self._recording.attempts.get(position)
        if attempt is None or attempt.is_summary:
            return None
        self._stand_in.step = attempt
        return attempt

    async def _act(self, position: int) -> None:
        journal = self.journal
        if isinstance(self._recording.events[position - 1], e.Forked):
            await journal.commit()
            self.journal = await journal.branch(f"replay {position}", journal.state.position)
            self.journal.stage(e.Forked(journal.session))
            return
        before = journal.state.position
        try:
            await journal.stage_reaching_back(
                *acts.restaged(self._recording, position, journal.state, self._change, self._positions)
            )
        except InvalidSetting:
            raise
        except Misuse:  # it no longer applies, as when there is no fold to undo
            return
        if journal.state.position > before:
            self._moved(position, journal.state.position)

    async def _take_step(self, attempt: Attempt) -> bool:
        """False if the policy cannot get the reply, so that the rest of the recording is out of reach."""
        assert attempt.completion and attempt.after
        journal, stand_in = self.journal, self._stand_in
        stand_in.reply, self.ends_beyond_recording = attempt.completion, False
        while stand_in.reply and journal.state.turn and not journal.state.round:
            journal.stage(*commands.continuing(journal.state))
            try:
                await self._drive(lambda _: stand_in.reply is None)
            except ProviderError as error:
                if error.failure.about_size or error.kind == "output_cap":
                    return False
        if stand_in.reply:
            stand_in.reply = None
            self.unasked_steps += 1
            with suppress(Misuse):
                journal.stage(e.MessageAppended(attempt.completion.message))
        if reply := journal.state.reply:
            self._moved(attempt.after.position, reply.message.position)
        return True

    async def _try_what_failed(self) -> None:
        self.ends_beyond_recording = False
        try:
            await self._drive(lambda state: state.round is not None)
        except ProviderError:
            pass
        except BeyondRecording:
            self.journal.stage(*commands.cancelling(self.journal.state))
            self.ends_beyond_recording = True
        self._stand_in.faults.clear()

    async def _finish_manual_fold(self) -> None:
        if (fold := self.journal.state.fold) and fold.cause == "manual":
            await self._drive(lambda state: state.fold is None)

    async def _drive(self, until: Callable[[State], bool]) -> None:
        provider, summariser = (
            StandInProvider(self._stand_in, lambda: self.journal.state, s) for s in (False, True)
        )
        orders = Orders(max_steps=_NO_STEP_LIMIT)
        await Driver(
            self.journal,
            Bindings(provider, summariser),
            _no_tools,
            Effects(_no_pause),
            orders,
            reads_inbox=False,
        ).drive(until)

    def _moved(self, recorded: int, replayed: int) -> None:
        self._positions[recorded], self._stand_in.origins[replayed] = replayed, recorded


def _events_of(action: Action) -> list[e.Event]:
    match action:
        case Ask(request):
            return [request]
        case Note(events) | Fail(events):
            return list(events)
        case Pause(seconds):
            return [e.RetryScheduled(seconds)]
    return []


def _depends_on_policy(attempt: Attempt) -> bool:
    failure = attempt.failure
    return bool(failure and (failure.about_size or failure.kind == "output_cap" or failure.refuses_reasoning))


def _no_tools(call: ToolCall) -> NoReturn:
    raise AssertionError("a replay runs no tool, as every result is recorded")


async def _no_pause(seconds: float) -> None:
    """A replay has no provider to wait for."""
