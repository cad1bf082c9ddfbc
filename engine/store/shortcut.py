"""Commits made on the event loop itself, for a program whose loop would only wait for them.

Handing a commit to the writer's thread and back wakes two sleeping cores, which takes about a quarter as
long as a sync on a fast disk. The commit is the same, and as durable.
"""

from collections.abc import Callable
from pathlib import Path

from foldlog.engine.store.commits import Append, Committer
from foldlog.engine.store.rows import Packer
from foldlog.engine.store.sqlite import FileDatastore, FileRecorder

MAX_EVENTS, MAX_BYTES = 16, 2**16
COMMITS_PER_HAND_OVER = 128
"""Only the writer moves the write-ahead log into the file, which may take long. So it must get some."""


class Shortcut:
    """It has a connection of its own, which never waits for a lock."""

    def __init__(
        self, path: Path, packer: Packer, clock: Callable[[], float], is_idle: Callable[[], bool]
    ) -> None:
        datastore = FileDatastore(path, read_only=False, create=False)
        datastore.writing.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_autocheckpoint = 0")
        self._committer, self._is_idle = Committer(FileRecorder(datastore), packer, clock), is_idle
        self._commits, self.close = 0, datastore.close

    def commit(self, append: Append) -> int | None:
        """The commit's time in ms. With None it is left to the writer, which waits or says what is wrong."""
        self._commits += 1
        if not (self._commits % COMMITS_PER_HAND_OVER and self._is_idle()):
            return None
        payloads = append.payloads
        if len(payloads) > MAX_EVENTS or sum([len(payload.data) for payload in payloads]) > MAX_BYTES:
            return None
        [outcome] = self._committer.commit([append])
        return outcome if isinstance(outcome, int) else None
