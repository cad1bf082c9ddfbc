"""A disk, and the processes that live and crash on it one after another."""

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread, current_thread
from typing import Self

from foldlog.engine.store.log import Log
from foldlog.engine.store.memory import MemoryRecorder
from foldlog.projections.events import Record
from foldlog.replay.testing.crashes import notes as n
from foldlog.replay.testing.crashes.steady_loop import run_steadily
from foldlog.replay.testing.crashes.witness import Agent, Aim, Witness

TIMEOUT_SECONDS = 60.0

_BURIAL_SECONDS = 5.0
_PAGE_EVENTS = 4_096


class Machine(ABC):
    def __init__(self, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.lives: list[n.Life] = []
        self._timeout_seconds = timeout_seconds

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abstractmethod
    def live(self, agent: Agent, aim: Aim = None) -> None:
        """Runs `agent` in a new process until it crashes or ends, and adds the notes to `lives`."""

    @abstractmethod
    async def open_log(self) -> Log: ...

    async def open_log_to_judge(self) -> Log:
        return await self.open_log()

    async def read_logs(self) -> dict[str, list[Record]]:
        """All that is on the disk now, by session."""
        log, sessions, after = await self.open_log_to_judge(), dict[str, None](), 0
        try:
            while page := await log.follow(after, _PAGE_EVENTS):
                sessions |= dict.fromkeys([found.session for _, found in page])
                after = page[-1][0]
            return {session: await log.read(session) for session in sessions}
        finally:
            await log.close()

    def _hung(self) -> n.Failed:
        return n.Failed(f"It was still running after {self._timeout_seconds:g} s.")


class MemoryDisk(MemoryRecorder):
    def close(self) -> None:
        """It outlives the logs that are opened on it."""


class ThreadMachine(Machine):
    """A process is a thread with an event loop of its own, and a crash freezes it where it stands."""

    def __init__(self, timeout_seconds: float = TIMEOUT_SECONDS, disk: MemoryDisk | None = None) -> None:
        super().__init__(timeout_seconds)
        self.disk = disk or MemoryDisk()
        self.clock: Callable[[], float] = itertools.count(1).__next__
        self._processes: list[_Process] = []

    def __exit__(self, *exception: object) -> None:
        for process in self._processes:
            process.bury()

    def live(self, agent: Agent, aim: Aim = None) -> None:
        self._processes.append(process := _Process(self, agent, aim))
        process.start()
        if not process.stopped.wait(self._timeout_seconds):
            process.notes.append(self._hung())
        self.lives.append(process.notes.copy())

    async def open_log(self) -> Log:
        return Log(self.disk, None, read_only=False, clock=self.clock)


class _Process(Thread):
    """No `finally` block, callback or worker thread of a frozen process runs until its run is judged."""

    def __init__(self, machine: Machine, agent: Agent, aim: Aim) -> None:
        super().__init__(name="foldlog-crash-test", daemon=True)
        self.notes: n.Life = []
        self.stopped = Event()
        self._machine, self._agent, self._aim = machine, agent, aim
        self._dead, self._buried = False, Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self) -> None:
        try:
            with suppress(asyncio.CancelledError):
                run_steadily(self._main(), self._freeze_worker_if_dead)
        finally:
            self.stopped.set()

    def bury(self) -> None:
        self._buried.set()
        if not self.stopped.is_set():
            self._die_soon()
        self.join(_BURIAL_SECONDS)

    async def _main(self) -> None:
        self._loop = asyncio.get_running_loop()
        await Witness(self._aim, self.notes.append, self._die).watch(self._agent, self._machine.open_log)

    def _die(self) -> None:
        if current_thread() is not self:
            self._die_soon()
            self._buried.wait()
            return
        self._dead = True
        self.stopped.set()
        self._buried.wait()
        for task in asyncio.all_tasks():
            task.cancel()

    def _die_soon(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # it has just ended by itself
                self._loop.call_soon_threadsafe(self._die)

    def _freeze_worker_if_dead(self, *call: object) -> None:
        if self._dead:
            self._buried.wait()
            raise asyncio.CancelledError
