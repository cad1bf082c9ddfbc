"""One piece of work on a session at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from foldlog.engine.store.journal import Journal
from foldlog.projections.errors import Misuse, StoreError, TurnCancelled
from foldlog.projections.events import Event
from foldlog.projections.state import State

T = TypeVar("T")

_ENCLOSING: ContextVar[tuple[object, ...]] = ContextVar("foldlog_work", default=())
"""Each work that the running code is part of. Its task would be in a cycle with its own context."""


class WorkQueue:
    """Work starts from a state that is up to date, and commits all that it staged however it ends."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = asyncio.Lock()
        self._task: asyncio.Task[Any] | None = None
        self._under_way: object = None
        self._epilogue: Callable[[State], list[Event]] | None = None
        self._epilogues_staged = 0
        self._closed = False
        self._remembered: tuple[Hashable, str] | None = None

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    async def run(self, work: Callable[[], Awaitable[T]], *, catch_up: bool = False) -> T:
        """In a task of its own, so that it can be cancelled alone."""
        if self._is_in_work():
            raise Misuse(
                f"A tool of session {self._journal.session!r} cannot wait for the turn that is running it. "
                "It may append(), pin() and read."
            )
        async with self._lock:
            if self._closed:
                raise StoreError(f"The engine of session {self._journal.session!r} is closed. Open it again.")
            self._under_way, context = object(), copy_context()
            context.run(_ENCLOSING.set, (*_ENCLOSING.get(), self._under_way))
            self._task = task = asyncio.create_task(self._work(work, catch_up), context=context)
            try:
                return await task
            except asyncio.CancelledError:
                caller = asyncio.current_task()
                if self._epilogue and caller and not caller.cancelling():
                    why = ", as its engine closed. resume() goes on with it" if self._closed else ""
                    raise TurnCancelled(
                        f"The work of session {self._journal.session!r} was cancelled{why}."
                    ) from None
                raise
            finally:
                self._task = self._under_way = self._epilogue = self._remembered = None

    async def run_here(self, work: Callable[[], Awaitable[T]]) -> T:
        """In the caller's task, for work that runs no tool. `interrupt` and `close` do not reach it."""
        async with self._lock:
            return await self._work(work, catch_up=False)

    async def remembering(self, key: Hashable, read: Callable[[], Awaitable[str]]) -> str:
        """A tool's last text is kept until its turn ends, since no revision can come between."""
        if not self._is_in_work():
            return await read()
        if self._remembered and self._remembered[0] == key:
            return self._remembered[1]
        text = await read()
        if self._is_in_work():  # a task that a tool started may outlive the turn
            self._remembered = key, text
        return text

    async def interrupt(self, epilogue: Callable[[State], list[Event]]) -> bool:
        """Cancels the work under way, which ends with `epilogue`'s events. False if none ended so."""
        task, staged = self._task, self._epilogues_staged
        if task is None or task.done():
            return False
        if self._epilogue is None:
            self._epilogue = epilogue
            task.get_loop().call_soon(task.cancel)  # by then it has begun, and will run its epilogue
        await asyncio.wait([task])
        await self._journal.commit()  # a second cancellation may have kept the work from waiting for it
        return self._epilogues_staged > staged

    async def close(self) -> None:
        """Interrupts the work under way, and refuses all that waits or comes later."""
        self._closed = True
        await self.interrupt(lambda _: [])

    def _is_in_work(self) -> bool:
        return self._under_way in _ENCLOSING.get()

    async def _work(self, work: Callable[[], Awaitable[T]], catch_up: bool) -> T:
        journal = self._journal
        try:
            if catch_up or journal.stale:
                await journal.catch_up()
            try:
                result = await work()
            except Exception:
                await journal.commit()  # in here, so that a cancellation of this wait is handled too
                raise
            await journal.commit()
            return result
        except asyncio.CancelledError:
            if self._epilogue:
                journal.stage(*self._epilogue(journal.state))
                self._epilogues_staged += 1
            with suppress(StoreError):  # the cancellation must get through, and the log is whole either way
                await journal.commit()
            raise
        finally:
            journal.forget_past()
