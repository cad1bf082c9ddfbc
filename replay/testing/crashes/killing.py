"""Real processes on a real SQLite file, ended by SIGKILL."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from foldlog.engine.store.databases import MEMORY, open_database
from foldlog.engine.store.log import Log
from foldlog.replay.testing.crashes import notes as n
from foldlog.replay.testing.crashes.machines import TIMEOUT_SECONDS, Machine
from foldlog.replay.testing.crashes.steady_loop import run_steadily
from foldlog.replay.testing.crashes.witness import Agent, Aim, Witness

RANDOM_MOMENT = "at a random moment"


class ProcessMachine(Machine):
    """Each process is forked from this one, so the agent can be any closure, and a test's patches hold.

    A lock that another thread holds at a fork stays held in the child, so this side starts no thread.
    """

    def __init__(self, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        super().__init__(timeout_seconds)
        self._folder = tempfile.TemporaryDirectory(prefix="foldlog-crash-")
        self._path = Path(self._folder.name, "log.db")

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    async def open_log(self) -> Log:
        return await Log.open(self._path)

    async def open_log_to_judge(self) -> Log:
        """Under the name of a log in memory, it does its work on the event loop."""
        database = open_database(self._path, None, read_only=False, create=True)
        return Log(database.recorder, None, MEMORY, database.cipher, read_only=True, clock=time.time)

    def live(self, agent: Agent, aim: Aim = None) -> None:
        self._live(agent, aim, None, 0)

    def live_briefly(self, agent: Agent, notes: int, seconds: float) -> None:
        """Kills the process from outside, `seconds` after the given number of notes, whatever it is doing."""
        self._live(agent, None, notes, seconds)

    def _live(self, agent: Agent, aim: Aim, fuse_notes: int | None, fuse_seconds: float) -> None:
        context, life = multiprocessing.get_context("fork"), list[n.Note]()
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=self._main, args=(agent, aim, sender))
        process.start()
        sender.close()
        deadline = time.monotonic() + self._timeout_seconds
        try:
            for note in self._notes_from(receiver, deadline):
                life.append(note)
                if len(life) == fuse_notes:
                    time.sleep(fuse_seconds)
                    process.kill()
            process.join(max(0, deadline - time.monotonic()))
        finally:
            process.kill()
            process.join()
            receiver.close()
        if not any(isinstance(note, n.Crashed | n.Returned | n.Failed) for note in life):
            killed = fuse_notes and process.exitcode == -signal.SIGKILL
            life.append(
                n.Crashed(RANDOM_MOMENT) if killed else n.Failed(f"It exited with status {process.exitcode}.")
            )
        process.close()
        self.lives.append(life)

    def _hung(self) -> n.Failed:
        hung = super()._hung()
        others = [thread.name for thread in threading.enumerate() if thread is not threading.current_thread()]
        risk = f" It was forked beside other threads, and may wait for a lock of theirs: {', '.join(others)}."
        return n.Failed(hung.problem + risk) if others else hung

    def _notes_from(self, receiver: Connection, deadline: float) -> Iterator[n.Note]:
        with suppress(EOFError, OSError):  # the second is a note that the kill cut short
            while time.monotonic() < deadline and receiver.poll(deadline - time.monotonic()):
                yield receiver.recv()
            yield self._hung()

    def _main(self, agent: Agent, aim: Aim, sender: Connection) -> None:
        sending = threading.Lock()

        def send(note: n.Note) -> None:
            with sending:
                sender.send(_portable(note))

        witness = Witness(aim, send, die=lambda: os.kill(os.getpid(), signal.SIGKILL))
        run_steadily(witness.watch(agent, self.open_log))


def _portable(note: n.Note) -> n.Note:
    """An agent may return anything, such as its session, and only some things can leave a process."""
    if isinstance(note, n.Returned):
        try:
            pickle.loads(pickle.dumps(note))
        except Exception:
            return n.Returned(repr(note.result))
    return note
