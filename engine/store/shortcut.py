"""Commits made on the event loop itself, for a program whose loop would only wait for them.

Handing a commit to the writer's thread and back wakes two sleeping cores, which takes about a quarter as
long as a sync on a fast disk. The commit is the same, and as durable.
"""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from foldlog.engine.store.commits import Append, Committer
from foldlog.engine.store.rows import Packer
from foldlog.engine.store.sqlite import FileDatastore, FileRecorder
from foldlog.engine.store.workers import Worker

MAX_EVENTS, MAX_BYTES = 16, 2**16
QUICK_SECONDS, QUICK_IN_A_ROW = 0.005, 8
"""The writer must first show that the disk is fast, and again after each slow commit."""
COMMITS_PER_HAND_OVER = 128
"""Only the writer moves the write-ahead log into the file, which may take long. So it must get some."""


class Shortcut:
    """It has a connection of its own, which never waits for a lock."""

    def __init__(
        self,
        path: Path,
        packer: Packer,
        clock: Callable[[], float],
        writer: Worker,
        is_idle: Callable[[], bool],
    ) -> None:
        datastore = FileDatastore(path, read_only=False, create=False)
        datastore.writing.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0")
        self._committer, self.close = Committer(FileRecorder(datastore), packer, clock), datastore.close
        self._writer, self._is_idle = writer, is_idle
        self._quick_commits = 0

    def append(self, append: Append) -> "asyncio.Future[int]":
        """What fails here is left to the writer, which waits for a lock or says what is wrong."""
        payloads, quick = append.payloads, self._quick_commits
        if len(payloads) > MAX_EVENTS or sum([len(payload.data) for payload in payloads]) > MAX_BYTES:
            return self._writer.append(append)
        started = time.perf_counter()
        if quick >= QUICK_IN_A_ROW and quick % COMMITS_PER_HAND_OVER and self._is_idle():
            [at_ms] = self._committer.commit([append])
            if isinstance(at_ms, int):
                self._count(started)
                (outcome := asyncio.get_running_loop().create_future()).set_result(at_ms)
                return outcome
        outcome = self._writer.append(append)
        outcome.add_done_callback(lambda _: self._count(started))
        return outcome

    def _count(self, started: float) -> None:
        is_quick = time.perf_counter() - started < QUICK_SECONDS
        self._quick_commits = self._quick_commits + 1 if is_quick else 0
