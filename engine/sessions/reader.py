"""What can be read of a session. All of it is durable, and none of it writes."""

import asyncio
from functools import partial

from foldlog.engine.sessions.reply import Reply, reply_in
from foldlog.engine.sessions.work_queue import WorkQueue
from foldlog.engine.store.journal import Journal
from foldlog.projections.baseline import Baseline, Meter
from foldlog.projections.errors import Misuse
from foldlog.projections.events import Event, MessageEdited, Record, ToolFinished
from foldlog.projections.hints import Hints
from foldlog.projections.messages import Message
from foldlog.projections.policy import Policy
from foldlog.projections.state import State, Status
from foldlog.projections.totals import Totals
from foldlog.projections.transcript import transcribe


class SessionReader:
    def __init__(self, journal: Journal, queue: WorkQueue) -> None:
        self.id = journal.session
        self._journal, self._queue = journal, queue

    def __repr__(self) -> str:
        return f"<Session {self.id!r}: {self.status}, {self.meter}>"

    @property
    def state(self) -> State:
        return self._journal.committed.without_past()

    @property
    def status(self) -> Status:
        return self.state.status

    @property
    def busy(self) -> bool:
        """This process is at work on it now."""
        return self._queue.busy

    @property
    def policy(self) -> Policy:
        """With any hints that were applied."""
        return self.state.policy

    @property
    def view(self) -> tuple[Message, ...]:
        """What the model is shown: system text, pins, the newest summary and all after its boundary."""
        return self.state.shown

    @property
    def summary(self) -> str | None:
        return self.state.view.summary

    @property
    def reply(self) -> Reply | None:
        """The reply that ended the last turn, or whose calls wait. A crash may have hidden it."""
        reply = reply_in(self.state)
        return reply if reply and (reply.calls or self.state.turn is None) else None

    @property
    def baseline(self) -> Baseline:
        """The context's size as the provider last counted it, whether that is valid, and why."""
        return self.state.baseline if self._queue.busy else self.state.resume_validity

    @property
    def meter(self) -> Meter:
        return Meter(self.baseline.tokens, self.state.meter.window)

    @property
    def hints(self) -> Hints:
        return self.state.hints

    @property
    def usage(self) -> Totals:
        return self.state.totals

    async def events(self, after: int = 0) -> list[Record]:
        return await self._journal.log.read(self.id, after)

    async def history(self) -> tuple[Message, ...]:
        """Every message of the current branch, as if nothing had been folded or truncated."""
        journal = self._journal
        if journal.state.view.reach or journal.committed.view.reach:
            await journal.recall_past()
        messages = tuple(journal.committed.view.whole().messages())
        if not self._queue.busy:
            journal.forget_past()
        return messages

    async def full_text(self, position: int) -> str:
        """A message's text, even if it was archived, folded or clipped."""
        return await self._queue.remembering(("message", position), partial(self._full_text, position))

    async def folded_text(self) -> str:
        """All that a fold or a truncation has touched, as plain text with no reasoning."""
        reach = self.state.view.reach

        async def read() -> str:
            folded = [message for message in await self.history() if message.position <= reach]
            return await asyncio.to_thread(transcribe, folded)

        return await self._queue.remembering(("folded", reach), read)

    async def _full_text(self, position: int) -> str:
        view = self.state.view
        branch = view.messages() if position > view.reach else await self.history()
        message = next((message for message in branch if message.position == position), None)
        if message is None:
            raise Misuse(f"No message of the current branch has position {position!r}.")
        event = await self._event_at(position)
        if not isinstance(event, ToolFinished):
            return message.text
        if event.result.parts == message.parts:
            return event.artifact or message.text
        return await self._artifact_of_last_edit(position) or message.text

    async def _event_at(self, position: int) -> Event | None:
        """None if the log has no such position."""
        if not (isinstance(position, int) and 0 < position <= self.state.position):
            return None
        (record,) = await self._journal.log.read(self.id, position - 1, position)
        return record.event

    async def _artifact_of_last_edit(self, position: int) -> str | None:
        artifact = None
        async for page in self._journal.log.pages(self.id, position, self.state.position):
            for record in page:
                if isinstance(record.event, MessageEdited) and record.event.position == position:
                    artifact = record.event.artifact
        return artifact
