"""What every importer has: the sessions that it is writing, and a note of odd lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, TypeVar

from foldlog.engine.names import MAX_ID_CHARACTERS
from foldlog.engine.providers.classification import classify
from foldlog.projections.events import ParentSet
from foldlog.replay.importers.lines import Decode, Reader, lines_of
from foldlog.replay.importers.scribe import Scribe
from foldlog.replay.pages import Format, Page

T = TypeVar("T")

failure_of = lru_cache(maxsize=64)(classify)
"""An agent that retries writes the same error over and over."""


class Importer(ABC):
    blind_spots: ClassVar[tuple[str, ...]]
    only_appends: ClassVar[bool] = False
    """The format has no compaction and no way back, so no event touches an old entry."""

    def __init__(self, path: Path, format: Format) -> None:
        self.path, self.format = path, format
        self.reader = Reader()
        self._scribes: list[Scribe] = []
        self._sessions: set[str] = set()

    @staticmethod
    def other_files(path: Path) -> list[Path]:
        """The files that are read as part of the transcript at `path`."""
        return []

    def pages(self, whole_views: bool) -> Iterator[Page]:
        for _ in self._read():
            for scribe in self._scribes if self.only_appends and not whole_views else ():
                scribe.forget_old_entries()
            yield from self._take_pages()
        for scribe in self._scribes:
            scribe.close()
        yield from self._take_pages()

    @abstractmethod
    def _read(self) -> Iterator[None]:
        """Writes the whole transcript through scribes, and yields whenever a page's worth is ready."""

    def _feed(self, path: Path, decode: Decode[T], take: Callable[[int, T], None]) -> Iterator[None]:
        for batch in lines_of(path):
            for line, record in self.reader.decoded(path, batch, decode):
                take(line, record)
            yield

    def _begin(
        self,
        name: str | None,
        line: int,
        timestamp: str | None = None,
        parent: ParentSet | None = None,
        file: Path | None = None,
    ) -> Scribe:
        """A new session, under a valid id that no other in this transcript has."""
        id = name = session_id(name or self.path.stem)
        if id in self._sessions:
            id = f"{name}~{len(self._sessions)}"
        self._sessions.add(id)
        self._scribes.append(scribe := Scribe(id, self.format, str(file) if file else None))
        scribe.at(line, timestamp)
        scribe.begin(parent)
        return scribe

    def _take_pages(self) -> list[Page]:
        pages = [page for scribe in self._scribes if (page := scribe.take_page())]
        self._scribes = [scribe for scribe in self._scribes if not scribe.closed]
        return pages


def session_id(name: str) -> str:
    room = MAX_ID_CHARACTERS - 16  # for a number that tells two of one name apart
    return "".join([character if character.isprintable() else "?" for character in name[:room]])
