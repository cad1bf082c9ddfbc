"""Where the log's blocking work runs. Every future handed out is answered, whatever the work raises."""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from foldlog.engine.store.commits import Append

T = TypeVar("T")
Commit = Callable[[Sequence[Append]], Sequence[object]]
_Task = tuple["asyncio.Future[Any]", Append | Callable[[], object]]
_Answer = tuple["asyncio.Future[Any]", object]

_PATIENCE_SECONDS = 0.01
_TURN_SECONDS = 0.001
_GLANCES_PER_HAND_OVER = 512


class Worker(ABC):
    """Takes all that is waiting at once: the appends as one commit, then the other jobs in order."""

    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        self._waiting: SimpleQueue[_Task | None] = SimpleQueue()
        self._at_a_job = threading.Lock()

    def append(self, append: Append) -> "asyncio.Future[int]":
        return self._submit(append)

    def run(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        return self._submit(job)

    def glance(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """As `run`, for a job that takes less time than handing it over would."""
        return self.run(job)

    def stop(self) -> None:
        """Work that is already waiting is still done."""
        self._waiting.put(None)

    def _submit(self, work: Append | Callable[[], object]) -> "asyncio.Future[Any]":
        future = asyncio.get_running_loop().create_future()
        self._waiting.put((future, work))
        return future

    def _work(self) -> bool:
        """Blocks until there is work, and does it. False once stopped."""
        waiting = [self._waiting.get()]
        waiting += [self._waiting.get() for _ in range(self._waiting.qsize())]
        appends, jobs = {}, {}
        for future, work in filter(None, waiting):
            if isinstance(work, Append):
                appends[future] = work
            else:
                jobs[future] = work
        if appends:
            self._answer(zip(appends, self._commit(list(appends.values())), strict=True))
        for future, job in jobs.items():
            with self._at_a_job:
                outcome = _outcome(job)
            self._answer([(future, outcome)])
        return None not in waiting

    @abstractmethod
    def _answer(self, answers: Iterable[_Answer]) -> None: ...


class ThreadWorker(Worker):
    def __init__(self, commit: Commit, name: str) -> None:
        super().__init__(commit)
        self._submitted = self._answered = self._glances = 0
        self._watching: asyncio.AbstractEventLoop | None = None
        # A daemon, so that a host which never closes the log can exit. It loses nothing acknowledged.
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def glance(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """Done here and now, unless the thread is using the connection.

        One in a few hundred is handed over all the same, or a caller that only glances would hold the loop.
        """
        self._glances += 1
        if not self._glances % _GLANCES_PER_HAND_OVER or not self._at_a_job.acquire(blocking=False):
            return self.run(job)
        try:
            future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
            _settle([(future, _outcome(job))])
            return future
        finally:
            self._at_a_job.release()

    def _submit(self, work: Append | Callable[[], object]) -> "asyncio.Future[Any]":
        future = super()._submit(work)
        self._submitted += 1
        if self._watching is not future.get_loop():
            self._watch(due=0)
        return future

    def _watch(self, due: int) -> None:
        """Gives the thread a short turn whenever it is late.

        A loop that is never idle drops and retakes the interpreter's lock so often that Python sees no
        need to hand it over, and the thread would wait for ever.
        """
        if self._answered < due:
            time.sleep(_TURN_SECONDS)
        self._watching = None
        if self._answered < self._submitted:
            self._watching = asyncio.get_running_loop()
            self._watching.call_later(_PATIENCE_SECONDS, self._watch, self._submitted)

    def _serve(self) -> None:
        while self._work():
            pass

    def _answer(self, answers: Iterable[_Answer]) -> None:
        by_loop = defaultdict(list)
        for answer in answers:
            by_loop[answer[0].get_loop()].append(answer)
        for loop, its_answers in by_loop.items():
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(_settle, its_answers)
            self._answered += len(its_answers)


class LoopWorker(Worker):
    """Works on the event loop's next turn, which is quicker than a thread, and repeatable."""

    def _submit(self, work: Append | Callable[[], object]) -> "asyncio.Future[Any]":
        future = super()._submit(work)
        future.get_loop().call_soon(self._serve)
        return future

    def _serve(self) -> None:
        if not self._waiting.empty():
            self._work()

    def _answer(self, answers: Iterable[_Answer]) -> None:
        _settle(answers)


def _outcome(job: Callable[[], object]) -> object:
    try:
        return job()
    except Exception as error:
        return error


def _settle(answers: Iterable[_Answer]) -> None:
    for future, outcome in answers:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
