"""A session whose host is a client of the gateway."""

from typing import NoReturn

from foldlog.engine.decisions.actions import MAX_STEPS, Orders
from foldlog.engine.decisions.output_cap import standing_refusal
from foldlog.engine.gateway import stream_usage
from foldlog.engine.gateway.branch import Branch, Line, aligned, last_reply, outline
from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.index import Index, IndexEntry, SessionIndexer
from foldlog.engine.gateway.managed import ClientMessage, ManagedRequest, reply_hashes
from foldlog.engine.gateway.measuring import Measurer
from foldlog.engine.gateway.pace import Pace
from foldlog.engine.gateway.relay import Relay
from foldlog.engine.gateway.restatements import Restater
from foldlog.engine.gateway.settings import Settings
from foldlog.engine.sessions import commands
from foldlog.engine.sessions.bindings import Bindings
from foldlog.engine.sessions.driver import Driver
from foldlog.engine.sessions.effects import Effects
from foldlog.engine.sessions.reader import SessionReader
from foldlog.engine.sessions.work_queue import WorkQueue
from foldlog.engine.store.journal import Journal
from foldlog.engine.wires.progress import Progress
from foldlog.projections import events as e
from foldlog.projections.errors import Misuse, ProviderError
from foldlog.projections.hints import HintKind
from foldlog.projections.messages import ToolCall
from foldlog.projections.outgoing import measure
from foldlog.projections.state import State


class Conversation(SessionReader):
    def __init__(
        self, journal: Journal, index: Index, effects: Effects, settings: Settings, pace: Pace
    ) -> None:
        super().__init__(journal, WorkQueue(journal))
        self._indexer, self._effects, self._settings = SessionIndexer(index), effects, settings
        self._pace = pace
        journal.listeners.append(self._indexer.committed)
        self.answering = 0
        """The requests that are being answered, or wait to be."""
        self.branch: Branch | None = None
        """None until it is read from the log, and while it is being changed."""
        self._failures_seen = 0
        self._restater, self._measurer, self._progress = Restater(), Measurer(), Progress()

    @property
    def is_outdated(self) -> bool:
        """Another process has written to the session, or deleted it, and nobody here is using it."""
        return self._journal.stale and self.state.position > 0 and not self.busy

    async def load(self, with_branch: bool = False) -> None:
        """Reads what is missing from the log. It does not wait for a request that is being answered."""
        missing = self._journal.stale or (with_branch and self.branch is None)
        if missing and not (self.answering and self.state.position):
            await self._queue.run_here(self._current_branch if with_branch else self._journal.commit)

    async def forked(self, id: str, position: int) -> Journal:
        """Unlike a library's fork it leaves calls open, since the client has their results."""
        journal = await self._journal.branch(id, position)
        journal.stage(e.Forked(self.id))
        journal.stale = False
        return journal

    async def answer(self, asked: ManagedRequest, relay: Relay, *, named: bool, is_retry: bool) -> None:
        """Gets one reply through `relay`, with all folding and recovery. Raises `ProviderError`."""

        async def work() -> None:
            branch = await self._reconcile(asked, named)
            try:
                await self._send(asked, relay, is_retry)
            except ProviderError as error:
                if not stream_usage.may_have_caused(error.failure, self._journal.state, asked):
                    raise
                await self._send_without_usage(asked, relay)
            await self._deliver(asked, relay, branch)

        self.answering += 1
        try:
            await self._queue.run_here(work)
        finally:
            self.answering -= 1

    async def note(self, event: e.PassedThrough) -> None:
        await self.load()
        self._journal.stage(event)
        await self._journal.commit()

    async def compact(self, relay: Relay | None) -> bool:
        """False if there is nothing to fold. With no relay, the fold waits for the next request."""

        async def work() -> bool:
            if relay:
                return await self._driver(relay, streamed=False).compact()
            self._journal.stage(*(events := commands.compacting(self._journal.state)))
            return bool(events)

        return await self._queue.run_here(work)

    async def apply(self, kind: HintKind) -> bool:
        """True if the hint calls for a fold. Any retry is the client's to make."""

        async def work() -> bool:
            action = commands.action_of(self._journal.state, kind)
            await self._journal.stage_reaching_back(*commands.applying(self._journal.state, kind))
            return action in ("compact", "compact_and_retry")

        return await self._queue.run_here(work)

    async def _current_branch(self) -> Branch:
        if self.branch is None or self._failures_seen != self._journal.failures:
            self._failures_seen = self._journal.failures
            await self._journal.commit()
            self.branch = outline(await self.history())
        return self.branch

    async def _reconcile(self, asked: ManagedRequest, named: bool) -> Branch:
        """Stages what makes the session's branch the client's history, and its view the client's form."""
        journal, history = self._journal, asked.history
        revisions, branch = aligned(await self._current_branch(), history, journal.state.view.reach)
        self.branch, fold_was_due = None, _is_manual_fold_due(journal.state)
        await journal.stage_reaching_back(*commands.settling(journal.state), *revisions)
        journal.stage(*self._restater.settings_changes(journal.state, asked, self._settings))
        journal.stage(*self._restater.restatements(journal.state, branch, history))
        entries, newest_reply = [], last_reply(history)
        for step, said in enumerate(history[len(branch) :]):
            await self._pace.before(step)
            journal.stage(_appending(said))
            branch.append(Line.brought(said, journal.state.position))
            if said.message.role == "assistant" or len(branch) > newest_reply:
                entries.append(IndexEntry(said.history_hash, self.id, journal.state.position))
        if fold_was_due and not journal.state.fold:
            journal.stage(*commands.compacting(journal.state))
        if not named:  # or another conversation with the same opening would be taken for a retry of this one
            self._indexer.await_commit(entries)
        self.branch = branch
        return branch

    async def _send(self, asked: ManagedRequest, relay: Relay, is_retry: bool) -> None:
        journal = self._journal
        if not (is_retry or _is_manual_fold_due(journal.state)):
            _repeat_final_rejection(journal.state)
        journal.stage(*([e.TurnContinued(retry=True)] if is_retry else commands.continuing(journal.state)))
        steps = journal.state.totals.steps
        await self._driver(relay, asked.streamed).drive(until=lambda state: state.totals.steps > steps)

    async def _send_without_usage(self, asked: ManagedRequest, relay: Relay) -> None:
        """The session asks no more, unless this fails too."""
        journal = self._journal
        journal.stage(stream_usage.switched(journal.state.connection, on=False))
        try:
            await self._send(asked, relay, is_retry=False)
        except ProviderError:
            journal.stage(stream_usage.switched(journal.state.connection, on=True))
            raise

    async def _deliver(self, asked: ManagedRequest, relay: Relay, branch: Branch) -> None:
        """The calls, even those of a cut reply, are the client's to answer. It waits only for the commit."""
        journal = self._journal
        assert journal.state.reply
        reply = journal.state.reply.message
        journal.stage(*[e.ToolDeferred(call.id) for call in reply.calls])
        self.branch = None
        await journal.commit()
        try:
            await relay.downstream.finish()
        finally:
            branch.append(line := Line.of(reply, reply.position, content_hash_of(reply)))
            self.branch = branch
            hashes = reply_hashes(asked.owner, asked.history[-1], line.content_hash)
            self._indexer.add([IndexEntry(history_hash, self.id, reply.position) for history_hash in hashes])

    def _driver(self, relay: Relay, streamed: bool) -> Driver:
        state = self._journal.state
        relay.take_over(state.connection, self._progress)
        max_steps = MAX_STEPS + (state.turn.steps if state.turn else 0)
        orders = Orders(streamed, host_runs_tools=True, max_steps=max_steps, measure=self._measurer)
        bindings = Bindings(provider=relay)
        return Driver(self._journal, bindings, _no_tools, self._effects, orders, _ignore, reads_inbox=False)


def _appending(said: ClientMessage) -> e.Event:
    message = said.message
    return e.ToolFinished(message, stands_last=True) if message.role == "tool" else e.MessageAppended(message)


def _is_manual_fold_due(state: State) -> bool:
    return state.fold is not None and state.fold.cause == "manual"


def _repeat_final_rejection(state: State) -> None:
    """An SDK retries by itself. Recovery has had its chance, and must not spend summary calls again."""
    stopped = state.turn and state.turn.stopped == "rejected"
    if stopped and (refusal := standing_refusal(state, state.policy, measure(state))):
        raise ProviderError(refusal.failure)


def _no_tools(call: ToolCall) -> NoReturn:
    raise Misuse(f"The client runs its own tools, {call.name!r} among them.")


def _ignore(delta: object) -> None:
    """The relay has already given the client the provider's own bytes."""
