"""A session: one durable conversation, and all that a host can do with it."""

from collections.abc import AsyncGenerator, Callable, Iterable
from copy import copy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from foldlog.engine.decisions.actions import MAX_STEPS, Orders
from foldlog.engine.decisions.advice import listed_window_hint
from foldlog.engine.decisions.calls import not_run
from foldlog.engine.names import call_key
from foldlog.engine.providers.protocol import ListsWindow, OnDelta, Provider
from foldlog.engine.sessions import commands
from foldlog.engine.sessions.bindings import Bindings
from foldlog.engine.sessions.children import calls_waiting_on_children, with_descendants
from foldlog.engine.sessions.driver import Driver
from foldlog.engine.sessions.reader import SessionReader
from foldlog.engine.sessions.reply import Reply, reply_in
from foldlog.engine.sessions.settings import Settings
from foldlog.engine.sessions.updates import Emit, Update, updates
from foldlog.engine.sessions.work_queue import WorkQueue
from foldlog.engine.store.journal import Journal
from foldlog.engine.tools import archive
from foldlog.engine.tools.functions import ToolContext
from foldlog.engine.tools.toolsets import AnyTool, as_tools
from foldlog.projections import events as e
from foldlog.projections.errors import CallsWaiting
from foldlog.projections.hints import Hint, HintKind
from foldlog.projections.messages import Content, Message, ToolCall
from foldlog.projections.policy import Policy
from foldlog.projections.state import State

if TYPE_CHECKING:
    from foldlog.engine.engine import Engine

Command = Callable[[State], list[e.Event]]


class Session(SessionReader):
    """Made by `Engine.session`. Whatever a call has returned is durable.

    Turns, folds and revisions run one at a time, in the order of their calls. `append`, `pin`, `approve` and
    `deny` do not wait for them.
    """

    def __init__(self, engine: "Engine", journal: Journal, bindings: Bindings) -> None:
        super().__init__(journal, WorkQueue(journal))
        self.engine, self._bindings = engine, bindings

    @property
    def provider(self) -> Provider | None:
        return self._bindings.provider

    # Turns

    async def run(self, *content: Content, max_steps: int = MAX_STEPS) -> Reply:
        """Takes a whole turn. It ends early, with `reply.calls`, if a call waits for the host."""
        return await self._turn(content, Orders(max_steps=max_steps))

    def stream(self, *content: Content, max_steps: int = MAX_STEPS) -> AsyncGenerator[Update, None]:
        """As `run`: yields text as it is written, each event once it is durable, and last the reply.

        With no content it goes on with the unfinished turn. Closing the iterator interrupts the turn.
        """
        orders = Orders(streamed=True, max_steps=max_steps)
        return updates(lambda emit: self._turn(content, orders, emit))

    async def resume(self, *, max_steps: int = MAX_STEPS) -> Reply | None:
        """Finishes a turn that a crash, a shutdown or an outage interrupted, or that a post opens.

        None if there is no such turn.
        """

        async def work() -> Reply | None:
            journal, driver = self._journal, self._driver(Orders(max_steps=max_steps))
            await driver.read_inbox()
            waiting = await calls_waiting_on_children(journal.log, self.id, journal.state)
            journal.stage(*[e.ToolApproved(call.id) for call in waiting])
            if (turn := journal.state.turn) and turn.stopped in (None, "outage"):
                return await self._finish(driver)
            await driver.drive(until=lambda state: state.fold is None)  # one that a crash interrupted
            return None

        return await self._queue.run(work, catch_up=True)

    async def retry(self, *, max_steps: int = MAX_STEPS) -> Reply:
        """Goes on with a turn however it stopped. Only this resends a request that was rejected for size."""

        async def work() -> Reply:
            self._journal.stage(*commands.continuing(self._journal.state, retry=True))
            return await self._finish(self._driver(Orders(max_steps=max_steps)))

        return await self._queue.run(work)

    async def send(self) -> Reply:
        """Gets one reply, with all folding and recovery. The host answers `reply.calls` with `append`."""

        async def work() -> Reply:
            journal, driver = self._journal, self._driver(Orders(host_runs_tools=True))
            await driver.read_inbox()
            journal.stage(*commands.continuing(journal.state))
            steps, turn = journal.state.totals.steps, journal.state.turn
            driver.orders = replace(driver.orders, max_steps=MAX_STEPS + (turn.steps if turn else 0))
            await driver.drive(until=lambda state: state.totals.steps > steps and commands.is_for_host(state))
            reply = reply_in(journal.state)
            if reply is None or journal.state.totals.steps == steps:
                waiting = ", ".join(call.id for call in reply.calls) if reply else ""
                raise CallsWaiting(
                    f"These calls have no result yet: {waiting or 'none'}. append() one for each."
                )
            return reply

        return await self._queue.run(work)

    async def cancel(self) -> None:
        """Ends the turn, running or not, and those of all descendants. Its caller gets `TurnCancelled`."""
        await self._cancel_turn()
        _, *descendants = await with_descendants(self._journal.log, [self.id])
        at_work = {session.id for session in self.engine.open_sessions if session.busy}
        for id in sorted(descendants, key=lambda id: id not in at_work):
            await (await self.engine.session(id))._cancel_turn()

    async def fork(self, id: str, *, at: int | None = None) -> "Session":
        """A new session that goes on from position `at`, by default the last. Nothing is copied."""
        return await self.engine._fork(
            self._journal, copy(self._bindings), id, self.state.position if at is None else at
        )

    # Input

    async def append(self, *messages: str | Message) -> int:
        """Adds messages, all or none, and gives the last one's position. In mid-turn, input is steering."""
        return await self._without_waiting(lambda state: commands.appending(state, messages))

    async def pin(self, name: str, *content: Content) -> None:
        """Keeps `content` verbatim in every request, as one unit, in place of any pin of that name."""
        parts = commands.user_message(content).parts
        await self._without_waiting(lambda state: commands.pinning(state, name, parts))

    async def unpin(self, name: str) -> None:
        await self._without_waiting(lambda _: [e.PinChanged(name, ())])

    async def approve(self, call_id: str) -> None:
        """Lets a waiting call run. `resume` runs it, in this process or another."""
        await self._without_waiting(lambda state: commands.approving(state, call_id))

    async def deny(self, call_id: str, reason: str = "the user did not approve it") -> None:
        await self._without_waiting(lambda state: [not_run(commands.waiting_call(state, call_id), reason)])

    # The view

    async def compact(self) -> bool:
        """Folds now. False if there is nothing to fold; `FoldError` if no summary could be formed."""
        return await self._queue.run(self._driver(Orders()).compact)

    async def unfold(self) -> None:
        """Undoes the newest fold or truncation."""
        await self._revise(e.Unfolded())

    async def edit(self, position: int, *content: Content) -> None:
        """Replaces a message's content, and leaves what follows. In a folded range, it voids the summary."""
        message = commands.user_message(content)

        async def work() -> None:
            journal, edit = self._journal, e.MessageEdited(position, message.parts)
            if isinstance(await self._event_at(position), e.ToolFinished):
                edit = archive.edited(message, journal.state, position)
            await journal.stage_reaching_back(*commands.settling(journal.state), edit)

        await self._queue.run(work)

    async def delete(self, position: int) -> None:
        """Takes a message out of the branch. A reply and its tool results go together."""
        await self._revise(e.MessageDeleted(position))

    async def rewind(self, position: int) -> None:
        """Makes the message at `position`, or its round, the last of the branch. 0 empties it."""
        await self._revise(e.Rewound(position))

    # Settings

    async def configure(
        self,
        *,
        provider: Provider | None = None,
        summariser: Provider | None = None,
        system: str | None = None,
        tools: Iterable[AnyTool] | None = None,
        policy: Policy | None = None,
    ) -> None:
        """Changes what is given. Another model or endpoint discards the baseline and all that was learned."""
        settings = Settings(provider, summariser, system, None if tools is None else as_tools(tools), policy)
        await self._queue.run(lambda: self._configure(settings, self._journal.state.policy))

    async def apply(self, hint: Hint | HintKind) -> Reply | None:
        """Takes a standing hint's action. `compact_and_retry` gives the reply that it leads to."""
        kind = hint.kind if isinstance(hint, Hint) else hint

        async def work() -> Reply | None:
            journal = self._journal
            action = commands.action_of(journal.state, kind)
            if action in ("compact", "compact_and_retry"):
                await self._driver(Orders()).compact()  # first, so that the hint still stands if it fails
            await journal.stage_reaching_back(*commands.applying(journal.state, kind))
            if action == "compact_and_retry" and journal.state.turn:
                return await self._finish(self._driver(Orders()))
            return None

        return await self._queue.run(work)

    async def _open(self, settings: Settings) -> None:
        """For `Engine.session`. A session that is at work is not held up unless a setting changes."""
        state = self._journal.state
        if self._queue.busy and state.position and not settings.changes(state, state.declared_policy):
            self._bindings.take(settings)
            return

        async def work() -> None:
            await self._configure(settings, self._journal.state.declared_policy)

        await self._queue.run(work, catch_up=True)

    async def _close(self) -> None:
        """For `Engine.close`. Interrupts any work, and leaves its turn to be resumed."""
        await self._queue.close()

    async def _configure(self, settings: Settings, known_policy: Policy | None) -> None:
        journal = self._journal
        changes = settings.changes(journal.state, known_policy)
        if not journal.state.position:
            changes += commands.renewing(journal.generation)
        if changes:
            journal.stage(*commands.settling(journal.state), *changes)
            await journal.commit()
        self._bindings.take(settings)
        state, is_new = journal.state, any(isinstance(change, e.ConnectionChanged) for change in changes)
        unsized = not (state.window(state.policy) or state.policy.target_window)
        lists = settings.provider if is_new and unsized else None
        if lists and isinstance(lists, ListsWindow) and (window := await lists.listed_window()):
            journal.stage(e.HintRaised(listed_window_hint(state.policy, window)))

    async def _turn(self, content: tuple[Content, ...], orders: Orders, emit: Emit | None = None) -> Reply:
        message = commands.user_message(content) if content else None

        async def work() -> Reply:
            if emit:
                self._journal.listeners.append(emit)
            driver = self._driver(orders, emit)
            await driver.read_inbox()
            if message:
                self._journal.stage(*commands.opening_turn(self._journal.state, message))
            return await self._finish(driver)

        try:
            return await self._queue.run(work)
        finally:
            if emit in self._journal.listeners:
                self._journal.listeners.remove(emit)

    async def _finish(self, driver: Driver) -> Reply:
        self._journal.stage(*commands.continuing(self._journal.state))
        await driver.drive()
        reply = reply_in(self._journal.state)
        assert reply, "a turn rests only after a reply"
        return reply

    async def _cancel_turn(self) -> None:
        if not await self._queue.interrupt(commands.cancelling):
            await self._in_queue(commands.cancelling)

    async def _revise(self, event: e.Event) -> None:
        await self._in_queue(lambda state: [*commands.settling(state), event])

    async def _in_queue(self, command: Command) -> None:
        await self._queue.run(lambda: self._journal.stage_reaching_back(*command(self._journal.state)))

    async def _without_waiting(self, command: Command) -> int:
        journal = self._journal
        if journal.stale and not self._queue.busy:
            await self._in_queue(lambda _: [])
        await journal.stage_command(command)
        position = journal.state.position
        await journal.commit()
        return position

    def _driver(self, orders: Orders, on_delta: OnDelta | None = None) -> Driver:
        return Driver(self._journal, self._bindings, self._context_of, self.engine.effects, orders, on_delta)

    def _context_of(self, call: ToolCall) -> ToolContext:
        return ToolContext(self, call.id, call_key(self.id, self._journal.state, call))
