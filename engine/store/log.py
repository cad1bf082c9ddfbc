"""The log: each session's events, in order and with no gaps. What it has acknowledged is durable."""

import asyncio
import os
import time
import weakref
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from eventsourcing.persistence import Cipher

from foldlog.engine.store.changes import Changes
from foldlog.engine.store.codec import Payload
from foldlog.engine.store.commits import Append, Committer
from foldlog.engine.store.databases import MEMORY, Target, open_database
from foldlog.engine.store.drafts import Draft
from foldlog.engine.store.reading import Followed, Pager, read_following
from foldlog.engine.store.recorder import Dependant, Extent, Recorder, StoredSnapshot
from foldlog.engine.store.rows import Packer
from foldlog.engine.store.shortcut import Shortcut
from foldlog.engine.store.snapshots import Snapshot, Snapshots
from foldlog.engine.store.workers import LoopWorker, ThreadWorker, Worker
from foldlog.projections.errors import Misuse, StoreError
from foldlog.projections.events import DELETIONS, Record

T = TypeVar("T")

__all__ = ["MEMORY", "Log"]


class Log:
    """Made by `Log.open`. `name` is safe to show, and `file` is the SQLite file, if there is one.

    `path` is `file` if caches of the log's text may be kept beside it. For an encrypted log it is None.
    """

    def __init__(
        self,
        recorder: Recorder,
        path: Path | None,
        name: str = MEMORY,
        cipher: Cipher | None = None,
        *,
        read_only: bool,
        clock: Callable[[], float],
    ) -> None:
        self.name, self.file, self.path = name, path, None if cipher else path
        self.read_only = read_only
        self._recorder, self._packer = recorder, Packer(recorder.compresses, cipher)
        self._snapshots = Snapshots(self._recorder, self._packer)
        self._committer = Committer(self._recorder, self._packer, clock)
        self._clock = clock
        self._shortcut: Shortcut | None = None
        self._closing: asyncio.Task[None] | None = None
        self._process = os.getpid()
        commit, blocks = self._committer.commit, self.name != MEMORY
        self._writer: Worker = ThreadWorker(commit, "foldlog-writer") if blocks else LoopWorker(commit)
        self._reader: Worker = ThreadWorker(commit, "foldlog-reader") if blocks else self._writer
        self.changes = Changes(self._recorder, self._reader.run)
        for worker in self._writer, self._reader:
            weakref.finalize(self, worker.stop).atexit = False

    @classmethod
    async def open(
        cls,
        target: Target,
        *,
        key: str | None = None,
        read_only: bool = False,
        create: bool = True,
        clock: Callable[[], float] = time.time,
    ) -> Self:
        """`target` is the path of a SQLite file, a postgresql:// URL, or the string ":memory:".

        With no `key`, that in FOLDLOG_KEY is used, if any.
        """
        connect = partial(open_database, target, key, read_only=read_only, create=create)
        database = connect() if target == MEMORY else await asyncio.to_thread(connect)
        return cls(*database, read_only=read_only, clock=clock)

    @property
    def closed(self) -> bool:
        return self._closing is not None

    async def close(self) -> None:
        """Finishes all that was already asked for, even if the caller is cancelled."""
        if self._is_inherited():
            return
        self._closing = self._closing or asyncio.create_task(self._drain())
        self.changes.stop()
        await asyncio.shield(self._closing)

    # Writing

    def append(
        self, session: str, expected: int, payloads: Sequence[Payload], generation: int = 0
    ) -> "asyncio.Future[int]":
        """Commits all of `payloads` at the positions after `expected`, or none of them.

        The future gives the commit's time in ms. It fails with `Conflict` if the session's head is not
        `expected` or its generation is not the one given, or with another `StoreError`. Cancelling it does
        not stop the commit. A fork begins with a `Forked`, and expects the last position that it inherits.
        """
        self._check_writable()
        if not payloads:
            raise Misuse(f"An append to session {session!r} needs at least one event.")
        append = Append(session, expected, tuple(payloads), generation)
        outcome = (self._shortcut or self._writer).append(append)
        if self.changes.are_watched:
            outcome.add_done_callback(lambda _: self.changes.announce([session]))
        return outcome

    @asynccontextmanager
    async def committing_on_loop(self, is_idle: Callable[[], bool]) -> AsyncIterator[None]:
        """In the block, a SQLite file's small commits take the `Shortcut` while the loop `is_idle`."""
        if self.file:
            connect = partial(Shortcut, self.file, self._packer, self._clock, self._writer, is_idle)
            self._shortcut = await self._write(connect)
        try:
            yield
        finally:
            if self._shortcut:
                self._shortcut.close()
                self._shortcut = None

    def appender(self, generation: int) -> Callable[[str, int, Sequence[Payload]], "asyncio.Future[int]"]:
        """`append`, for a session of that generation."""
        return partial(self.append, generation=generation) if generation else self.append

    def draft(self) -> Draft:
        """Collects appends that bring their own times, and need not fit in memory."""
        self._check_writable()
        return Draft(self._committer, self._packer)

    async def commit_draft(self, draft: Draft) -> None:
        """All of it or none, with the errors of `append`."""
        await self._write(partial(self._committer.commit_batches, draft.batches))

    async def erase(self, sessions: Sequence[str]) -> list[Dependant]:
        """Removes the sessions with their inboxes and snapshots, unless it returns others that need them."""
        needing = await self._write(partial(self._recorder.erase, sessions, self._committer.tombstone))
        self.changes.announce([DELETIONS])
        return needing

    async def scrub(self) -> None:
        """Clears the database's files of what was erased."""
        await self._write(self._recorder.scrub)

    # Reading

    async def read(self, session: str, after: int = 0, through: int | None = None) -> list[Record]:
        """A fork's inherited records come first, each under its owner's name.

        Raises `DamagedLog` or `NewerFormat` rather than stop short.
        """
        return [record async for page in self.pages(session, after, through) for record in page]

    async def pages(
        self, session: str, after: int = 0, through: int | None = None
    ) -> AsyncIterator[list[Record]]:
        """As `read`, in pages that are bounded in events and in bytes, and never empty."""
        pager = Pager(self._recorder, self._packer, session, after, through)
        while pager.has_more:
            if page := await self._ask(pager.next_page):
                yield page

    async def head(self, session: str) -> int:
        """The position of the session's last event, or 0."""
        return await self._look_up(partial(self._recorder.select_head, session))

    async def generation(self, session: str) -> int:
        """The position in `DELETIONS` of the last deletion of a session of this name, or 0."""
        return await self._look_up(partial(self._recorder.select_generation, session))

    async def follow(
        self, after: int, limit: int, max_bytes: int | None = None, topics: Container[str] | None = None
    ) -> list[Followed]:
        """All sessions' own events in the order of their commits, each with its id in that order.

        Ids rise, may skip, and are never reused. An event that cannot be read is given as its error, which
        has a `session` and a `position`. With `topics`, others are passed over, unless they come last.
        """
        read = partial(read_following, self._recorder, self._packer, after, limit, max_bytes, topics)
        return await self._ask(read)

    async def last_id(self) -> int:
        return await self._ask(self._recorder.select_last_id)

    async def extents(self) -> list[Extent]:
        """Every session and inbox, oldest first, so that a source comes before its forks."""
        extents = await self._ask(self._recorder.select_extents)
        return [extent for extent in extents if extent.name != DELETIONS]

    async def dependants(self, session: str) -> list[Dependant]:
        """Its forks and its children."""
        return await self._ask(partial(self._recorder.select_dependants, session))

    async def check_structure(self) -> list[str]:
        return await self._ask(self._recorder.check_structure)

    # Snapshots

    def save_snapshot(self, session: str, position: int, data: bytes, generation: int = 0) -> None:
        """Replaces the session's snapshot, if it can and the session is of that generation. Never raises."""
        if not (self.read_only or self._closing):
            self._snapshots.offer(session, StoredSnapshot(position, data, generation))
            self._writer.run(self._snapshots.save)

    async def flush_snapshots(self) -> None:
        await self._write(self._snapshots.save)

    async def load_snapshot(self, session: str) -> Snapshot | None:
        """None if it is missing, damaged, or ahead of the log."""
        return await self._ask(partial(self._snapshots.load, session))

    async def stored_snapshot(self, session: str) -> Snapshot | None:
        """Even if it is ahead of the log. Raises `StoreError` if it is damaged."""
        return await self._ask(partial(self._snapshots.stored, session))

    async def snapshot_positions(self) -> dict[str, int]:
        return await self._ask(self._recorder.select_snapshot_positions)

    async def drop_snapshots(self) -> None:
        await self._write(self._recorder.drop_snapshots)

    def _ask(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        self._check_open()
        return self._reader.run(job)

    def _look_up(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        """For one key of an index. In a file that takes microseconds, and waits for no writer."""
        self._check_open()
        return self._reader.glance(job) if self.file else self._reader.run(job)

    def _write(self, job: Callable[[], T]) -> "asyncio.Future[T]":
        self._check_writable()
        return self._writer.run(job)

    def _is_inherited(self) -> bool:
        """Neither threads nor connections survive a fork."""
        return self.name != MEMORY and os.getpid() != self._process

    def _check_open(self) -> None:
        if self._closing:
            raise StoreError(f"The log {self.name} is closed. Open it again.")
        if self._is_inherited():
            raise StoreError(f"The log {self.name} was opened before a fork. Open it in each process.")

    def _check_writable(self) -> None:
        self._check_open()
        if self.read_only:
            raise StoreError(f"The log {self.name} is read-only. Open it for writing.")

    async def _drain(self) -> None:
        await self._reader.run(self._reader.stop)
        await self._writer.run(self._recorder.close)
        self._writer.stop()
