"""The entries of a view. An entry is one message, or a reply with its tool results.

Folds, truncations and deletes move whole entries, so none of them can split a tool pair.
"""

from collections.abc import Iterator
from itertools import chain

from foldlog.projections.messages import Message
from foldlog.projections.values import Value

Entry = tuple[Message, ...]

_CHUNK = 64


class Entries(Value, frozen=True):
    """An immutable sequence, held in chunks so that changing its end does not copy the rest."""

    full: tuple[tuple[Entry, ...], ...] = ()
    last: tuple[Entry, ...] = ()
    length: int = 0

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Entry]:
        return chain(*self.full, self.last)

    def __reversed__(self) -> Iterator[Entry]:
        return chain(reversed(self.last), chain.from_iterable(map(reversed, reversed(self.full))))

    def at(self, index: int) -> Entry:
        chunk = index // _CHUNK
        return (self.full[chunk] if chunk < len(self.full) else self.last)[index % _CHUNK]

    def since(self, start: int) -> tuple[Entry, ...]:
        if (offset := start - len(self.full) * _CHUNK) >= 0:
            return self.last[offset:]
        chunk, offset = divmod(start, _CHUNK)
        return tuple(chain(*self.full[chunk:], self.last))[offset:]

    def ending(self, start: int, entries: tuple[Entry, ...]) -> "Entries":
        """The first `start` entries, followed by `entries`."""
        chunk, offset = divmod(start, _CHUNK)
        full = self.full[:chunk]
        rest = (self.full[chunk] if chunk < len(self.full) else self.last)[:offset] + entries
        if spill := len(rest) - len(rest) % _CHUNK:
            full += tuple(rest[at : at + _CHUNK] for at in range(0, spill, _CHUNK))
        return Entries(full, rest[spill:], start + len(entries))

    def with_entry(self, entry: Entry) -> "Entries":
        last = self.last + (entry,)  # noqa: RUF005 (unpacking takes three times as long)
        if len(last) == _CHUNK:
            return Entries((*self.full, last), (), self.length + 1)
        return Entries(self.full, last, self.length + 1)

    def with_changed(self, index: int, entry: Entry) -> "Entries":
        if self.last and index == self.length - 1:  # as in most steps
            return Entries(self.full, self.last[:-1] + (entry,), self.length)  # noqa: RUF005
        return self.ending(index, (entry, *self.since(index + 1)))

    def index_of(self, position: int) -> int | None:
        """The entry that holds a message. Recent ones are found at once."""
        index = self.length
        if self.last and self.last[-1][0].position == position:
            return index - 1
        for entry in reversed(self):
            index -= 1
            for message in entry:
                if message.position == position:
                    return index
        return None


def is_round(entry: Entry) -> bool:
    return entry[0].role == "assistant"
