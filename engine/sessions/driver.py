"""Carries out decisions. Only here is intent committed, an effect run and its outcome staged."""

import asyncio
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from foldlog.engine.decisions.actions import Ask, Fail, Note, Orders, Pause, Rest, Run
from foldlog.engine.decisions.advice import hints_after
from foldlog.engine.decisions.decide import decide
from foldlog.engine.providers.protocol import Delta, OnDelta
from foldlog.engine.sessions import commands, inbox
from foldlog.engine.sessions.bindings import Bindings
from foldlog.engine.sessions.effects import Effects
from foldlog.engine.store.journal import Journal
from foldlog.engine.tools import archive
from foldlog.engine.tools.functions import Answer, Tool, ToolContext
from foldlog.projections.errors import FoldlogError, Misuse, ProviderError, StoreError
from foldlog.projections.events import (
    ReplyReceived,
    RequestFailed,
    RequestInterrupted,
    RequestStarted,
    RetryScheduled,
    ToolFinished,
)
from foldlog.projections.messages import Message, ToolCall
from foldlog.projections.outgoing import request_of
from foldlog.projections.state import State


class Driver(Struct):
    journal: Journal
    bindings: Bindings
    context_of: Callable[[ToolCall], ToolContext]
    effects: Effects
    orders: Orders
    on_delta: OnDelta | None = None
    reads_inbox: bool = True
    """False where the history is a client's, to which nothing can be added from outside."""
    _last_error: ProviderError | None = None
    _inbox_read_at_step: int | None = None

    async def drive(self, until: Callable[[State], bool] = lambda state: False) -> None:
        """Acts until there is nothing to do. The last outcome may still be only staged."""
        journal = self.journal
        while not until(journal.state):
            if self.reads_inbox and journal.state.at_step_boundary:
                await self.read_inbox()
            match decide(journal.state, journal.state.policy, self.orders):
                case Note(events):
                    journal.stage(*events)
                case Ask(request):
                    await self._ask(request)
                case Run() as run:
                    await self._run(run)
                case Pause(seconds):
                    journal.stage(RetryScheduled(seconds))
                    await journal.commit()
                    await self.effects.sleep(seconds)
                case Fail(events, error):
                    await journal.stage_reaching_back(*events)
                    raise self._with_advice(error)
                case Rest():
                    return

    async def compact(self) -> bool:
        """Folds now. False if there is nothing to fold; `FoldError` if no summary could be formed."""
        journal, folds = self.journal, self.journal.state.totals.folds
        self.bindings.provider_for(journal.state, is_summary=True)
        if not (events := commands.compacting(journal.state)):
            return False
        journal.stage(*events)
        self.orders = replace(self.orders, awaits_fold=True)
        try:
            await self.drive(until=lambda state: state.fold is None)
        except asyncio.CancelledError:
            journal.stage(*commands.abandoning_fold(journal.state))
            raise
        return journal.state.totals.folds > folds

    async def read_inbox(self) -> None:
        """Once in each step. A reading in mid-round does not count, as more may come before it ends."""
        journal = self.journal
        if self._inbox_read_at_step != journal.state.totals.steps:
            self._inbox_read_at_step = None if journal.state.round else journal.state.totals.steps
            journal.stage(*await inbox.unread(journal.log, journal.session, journal.state.inbox_position))

    async def _ask(self, started: RequestStarted) -> None:
        journal = self.journal
        provider = self.bindings.provider_for(journal.state, is_summary=started.summary is not None)
        request = request_of(journal.state, started)
        streamed_to_host = False

        def on_delta(delta: Delta) -> None:
            nonlocal streamed_to_host
            if self.on_delta and not started.summary:
                streamed_to_host = True
                self.on_delta(delta)

        outcome: ReplyReceived | RequestFailed
        journal.stage(started)
        try:
            await journal.commit()
            completion = await self.effects.ask(journal.session, provider, request, on_delta)
            measured = completion.usage and completion.usage.input_tokens > 0
            outcome = ReplyReceived(completion if measured else replace(completion, usage=None))
            journal.stage(outcome)
        except ProviderError as error:
            self._last_error = error
            journal.stage(outcome := RequestFailed(error.failure, streamed_to_host))
        except (asyncio.CancelledError, Exception) as error:
            if journal.state.pending and not isinstance(error, StoreError):
                journal.stage(RequestInterrupted("error" if isinstance(error, Exception) else "cancelled"))
            raise
        if not started.summary:
            journal.stage(*hints_after(journal.state, journal.state.policy, outcome))

    def _with_advice(self, error: FoldlogError) -> FoldlogError:
        """The provider's own advice, such as which key to check, is not in the log that `decide` reads."""
        last = self._last_error
        if last and isinstance(error, ProviderError) and error.failure == last.failure:
            return ProviderError(error.failure, f"{last.advice} {error.advice}".strip())
        return error

    async def _run(self, run: Run) -> None:
        journal = self.journal
        jobs = [(self.bindings.tool_named(call.name), call, self.context_of(call)) for call in run.calls]
        journal.stage(*run.events)
        await journal.commit()
        # Even a lone call has its own task, so that it can neither swallow nor fake the turn's cancellation.
        unanswered = {call.id for call in run.calls}
        tasks = [asyncio.create_task(self._answer(*job, unanswered)) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            if running := [task for task in tasks if task.cancel()]:
                await asyncio.gather(*running, return_exceptions=True)
        if errors := [error for task in tasks if not task.cancelled() and (error := task.exception())]:
            raise errors[0]
        for call, task in zip(run.calls, tasks, strict=True):
            if task.cancelled():
                self._stage_result(_cancelled_from_within(call))

    async def _answer(self, tool: Tool, call: ToolCall, context: ToolContext, unanswered: set[str]) -> None:
        """Stages the result in the instant that the tool gives it, so that no cancellation can lose it."""
        self._stage_result(await self.effects.run(tool, call, context))
        unanswered.remove(call.id)
        if unanswered:  # the last result shares its commit with the next intent
            await self.journal.commit()

    def _stage_result(self, answer: Answer) -> None:
        journal, state = self.journal, self.journal.state
        if not (state.round and answer.call_id in state.round.statuses):
            return  # the host has answered it meanwhile
        event = archive.finished(answer, state, state.position + 1) if isinstance(answer, Message) else answer
        try:
            journal.stage(event)
        except Misuse as problem:
            text = f"The tool ran, but its result is lost. {problem}"
            journal.stage(ToolFinished(Message.result(answer.call_id or "", text, is_error=True)))


def _cancelled_from_within(call: ToolCall) -> Message:
    return Message.result(call.id, "CancelledError: the tool's own work was cancelled", is_error=True)
