"""The view: the newest summary and everything after its boundary.

A fold or a truncation rewrites the start of the view, and the past keeps what stood there. A live session
forgets the past, so that its memory follows the view, and rebuilds it from the log when it must reach back.
"""

from bisect import bisect
from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from foldlog.projections import markers
from foldlog.projections.entries import Entries, Entry
from foldlog.projections.errors import Misuse
from foldlog.projections.events import Folded, Truncated
from foldlog.projections.messages import Message, Part, Reasoning
from foldlog.projections.values import Value


class PastNeeded(Exception):
    """The event reaches into a past that this state has forgotten."""


class Reduction(Value, frozen=True):
    """The view before a fold or a truncation. Its first `stand_ins` entries now replace `entries`."""

    entries: tuple[Entry, ...]
    stand_ins: int
    summary: str | None
    dropped: int
    reach: int

    def holds(self, position: int) -> bool:
        return any(message.position == position for entry in self.entries for message in entry)


class View(Value, frozen=True):
    entries: Entries = Entries()
    summary: str | None = None
    dropped: int = 0
    """How many messages left with no summary."""
    reach: int = 0
    """No fold or truncation has touched a later position. 0 when there is none to undo."""
    past: tuple[Reduction, ...] | None = None

    @property
    def preface(self) -> tuple[Message, ...]:
        summary = () if self.summary is None else (markers.summary_message(self.summary),)
        return (*summary, markers.dropped_message(self.dropped)) if self.dropped else summary

    def messages(self) -> Iterator[Message]:
        return chain.from_iterable(self.entries)

    # Growing

    def inserted(self, index: int, message: Message) -> "View":
        if index == self.entries.length:
            return replace(self, entries=self.entries.with_entry((message,)))
        return self._ending(index, ((message,), *self.entries.since(index)))

    def answered(self, reply: Message, result: Message, ranks: dict[str, int] | None) -> "View":
        """Results stand in the order of their calls' `ranks`, or with none in the order that they came."""
        entries = self.entries
        if entries.last and entries.last[-1][-1] is reply:  # its first result, with nothing since
            return replace(self, entries=entries.with_changed(entries.length - 1, (reply, result)))
        entry = (*entries.at(index := self._index_of(reply.position)), result)
        if ranks and len(entry) > 2:
            entry = _in_order_of_calls(entry, ranks)
        return replace(self, entries=entries.with_changed(index, entry))

    # Shrinking

    def folded(self, checkpoint: Folded) -> "View":
        covered = tuple(self.entries)[: self._index_of(checkpoint.boundary) + 1]
        kept = set(checkpoint.kept)
        stand_ins = tuple([entry for entry in covered if entry[0].position in kept])
        return self._reduced(covered, stand_ins, summary=checkpoint.summary)

    def truncated(self, cut: Truncated, readable: bool) -> "View":
        elided, dropped, bare = set(cut.elided), set(cut.dropped), set(cut.without_media)
        clipped = dict(cut.clipped)

        def shown(message: Message) -> Message:
            if message.position in elided:
                return markers.elided(message, readable)
            if message.position in clipped:
                message = markers.clipped(message, clipped[message.position], readable)
            return markers.without_media(message) if message.position in bare else message

        touched = {*elided, *dropped, *clipped, *bare}
        covered = list(self.entries)
        while covered and touched.isdisjoint(message.position for message in covered[-1]):
            covered.pop()
        stand_ins = tuple(tuple(map(shown, entry)) for entry in covered if entry[0].position not in dropped)
        summary = self.summary
        if summary and cut.summary_characters is not None:
            summary = markers.clip(summary, cut.summary_characters)
        gone = sum(map(len, covered)) - sum(map(len, stand_ins))
        return self._reduced(tuple(covered), stand_ins, summary=summary, dropped=self.dropped + gone)

    def without_reasoning(self) -> "View":
        def bare(message: Message) -> Message:
            return replace(message, parts=tuple(p for p in message.parts if not isinstance(p, Reasoning)))

        return self._ending(0, tuple((bare(entry[0]), *entry[1:]) for entry in self.entries))

    # Going back

    def unfolded(self) -> "View":
        if not self.reach:
            raise Misuse("There is no fold or truncation to undo.")
        *past, newest = self._past()
        entries = self.entries.ending(0, newest.entries + self.entries.since(newest.stand_ins))
        return View(entries, newest.summary, newest.dropped, newest.reach, tuple(past))

    def whole(self) -> "View":
        """The current branch, with every fold and truncation undone."""
        backwards = list(reversed(self.entries))
        for reduction in reversed(self._past() if self.reach else ()):
            backwards[len(backwards) - reduction.stand_ins :] = reversed(reduction.entries)
        return View(Entries().ending(0, tuple(reversed(backwards))))

    def reopened(self, position: int) -> "View":
        """Void each fold and truncation that covers `position`, and all that were built on them."""
        view = self
        if position <= self.reach:
            past = self._past()
            oldest = next((at for at, reduction in enumerate(past) if reduction.holds(position)), len(past))
            for _ in past[oldest:]:
                view = view.unfolded()
        return view

    def edited(self, position: int, parts: tuple[Part, ...]) -> "View":
        """A reply keeps its calls, which its results answer."""
        index = self._index_of(position)
        entry = self.entries.at(index)
        (old,) = [message for message in entry if message.position == position]
        new = replace(old, parts=parts + old.calls, extra=None)
        changed = tuple(new if message is old else message for message in entry)
        return replace(self, entries=self.entries.with_changed(index, changed))

    def deleted(self, position: int) -> "View":
        index = self._index_of(position)
        return self._ending(index, self.entries.since(index + 1))

    def rewound(self, position: int) -> "View":
        return self._ending(self._index_of(position) + 1, ())

    def emptied(self) -> "View":
        return View(past=None if self.past is None else ())

    def _ending(self, start: int, entries: tuple[Entry, ...]) -> "View":
        return replace(self, entries=self.entries.ending(start, entries))

    def _reduced(self, covered: tuple[Entry, ...], stand_ins: tuple[Entry, ...], **changes: Any) -> "View":
        before = Reduction(covered, len(stand_ins), self.summary, self.dropped, self.reach)
        return replace(
            self,
            entries=self.entries.ending(0, stand_ins + self.entries.since(len(covered))),
            reach=max([self.reach, *[message.position for entry in covered for message in entry]]),
            past=None if self.past is None else (*self.past, before),
            **changes,
        )

    def _index_of(self, position: int) -> int:
        index = self.entries.index_of(position)
        if index is None:
            raise Misuse(f"No message of the current branch has position {position!r}.")
        return index

    def _past(self) -> tuple[Reduction, ...]:
        if self.past is None:
            raise PastNeeded
        return self.past


def _in_order_of_calls(entry: Entry, ranks: dict[str, int]) -> Entry:
    """Moves the newest result to its place."""
    *earlier, result = entry
    place = bisect(earlier, ranks[result.call_id or ""], lo=1, key=lambda other: ranks[other.call_id or ""])
    return (*earlier[:place], result, *earlier[place:])
