"""What every source gives: its sessions in pages, each record beside the state that it leads to."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import count, repeat
from pathlib import Path
from typing import Literal

from msgspec import Struct

from foldlog.projections.errors import FoldlogError, StoreError
from foldlog.projections.events import Event, Record
from foldlog.projections.state import State

Format = Literal["foldlog", "claude-code", "codex", "pi", "openai-chat", "openai-responses", "anthropic"]

HeadStart = Callable[[str, str, int], State | None]
"""From a fork, its source and the last position that it inherits: a known state on the way there."""


class UnreadableSource(FoldlogError):
    """The source is missing, empty or of no known format, or lacks the session that was asked for."""


class NoSuchSession(UnreadableSource):
    """Another source of the same folder may have it."""


Stamp = int | str
"""A time in ms since 1970, or as a transcript writes one. Most are never needed, so none is parsed early."""


def time_ms(stamp: Stamp) -> int:
    """0 if it cannot be read."""
    try:
        return stamp if isinstance(stamp, int) else int(datetime.fromisoformat(stamp).timestamp() * 1000)
    except (ValueError, OverflowError):
        return 0


class Page(Struct):
    """Some consecutive events of one session. They have been through `evolve`: don't evolve them again.

    `states[i]` is the state just after `events[i]`, and `before` is the state before the first.
    `lines[i]` is the line of the transcript that the event came from, and is None in a database. Only a
    `last` page may be empty. A state may have forgotten its past (`view.past`), so memory follows the view.
    """

    session: str
    before: State
    events: list[Event] = []
    states: list[State] = []
    stamps: list[Stamp] = []
    lines: list[int | None] = []
    last: bool = False
    """Every session ends with exactly one such page, after which all that was kept for it can go."""
    file: str | None = None
    """The file that `lines` count in, if it is not the source itself: a child agent may have its own."""
    inherited_from: str | None = None
    """The session that wrote these events, if this one is its fork."""

    @property
    def records(self) -> list[Record]:
        writer, positions = repeat(self.inherited_from or self.session), count(self.before.position + 1)
        return [*map(Record, writer, positions, map(time_ms, self.stamps), self.events)]

    @property
    def after(self) -> State:
        return self.states[-1] if self.states else self.before

    @property
    def parent(self) -> str | None:
        """The session that this one is a child agent of. It need not be in the same source."""
        return self.after.parent

    def steps(self) -> Iterator[tuple[Record, State, State, int | None]]:
        """Each record, with the states before and after it, and its line."""
        return zip(self.records, [self.before, *self.states], self.states, self.lines, strict=False)


class OddLines(Struct):
    """The lines of a transcript that have one thing wrong with them."""

    problem: str
    """Such as "two records on one line"."""
    salvaged: bool
    """False if something was skipped."""
    count: int
    lines: list[int]
    """The first few."""

    @property
    def where(self) -> str:
        lines = ", ".join(map(str, self.lines)) + ("…" if self.count > len(self.lines) else "")
        return f"{'line' if self.count == 1 else 'lines'} {lines}"

    @property
    def handling(self) -> str:
        return "Salvaged" if self.salvaged else "Skipped"


class Source(ABC):
    """One database or one transcript. It is never written to, and can be read any number of times."""

    name: str
    """The path, or the URL without its credentials."""
    format: Format
    blind_spots: tuple[str, ...] = ()
    """What this kind of source can't show, one sentence each."""
    other_files: Sequence[Path] = ()
    """Those of a transcript's child agents, which are read with it."""
    size_bytes: int = 0
    read_bytes: int = 0
    """How far `pages` has come, up to `size_bytes`. For a database it is in proportion to the events read."""
    odd_lines: Sequence[OddLines] = ()
    """Complete when `pages` has ended, as is `damage`."""
    damage: Mapping[str, StoreError] = {}
    """The sessions that could not be read to their end."""

    @abstractmethod
    def pages(
        self,
        session: str | None = None,
        *,
        with_children: bool = False,
        whole_views: bool = True,
        head_start: HeadStart | None = None,
    ) -> AsyncGenerator[Page, None]:
        """Every session from its first position, or only `session`, in one pass and in bounded memory.

        The pages of different sessions may be interleaved, so gather by `page.session`. A fork's
        pages begin with those that it inherits. Records that a `head_start` has covered may be left out.
        Without `whole_views`, a state may lack old entries that its `mark` covers and no event will touch.
        A damaged session ends before its damage, and has no `last` page if none of its own records
        could be read. Raises `NoSuchSession`.
        """

    async def whole_session(self, session: str) -> list[Page]:
        """Raises `DamagedLog` or `NewerFormat` rather than stop short."""
        pages = [page async for page in self.pages(session)]
        if session in self.damage:
            raise self.damage[session]
        return pages
