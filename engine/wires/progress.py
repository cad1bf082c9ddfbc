"""Encoding a history at a cost that follows what has changed in it since the last request."""

from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import compress, count, islice, pairwise
from operator import attrgetter, is_not
from typing import Any

import msgspec

from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.outgoing import Sender, well_formed_json
from foldlog.engine.wires.prefills import as_sent
from foldlog.projections.messages import Message
from foldlog.projections.setup import Connection


def shared_start(old: Sequence[Any], new: Sequence[Any], differ: Callable[[Any, Any], bool] = is_not) -> int:
    """How many items at the start of the two are alike. By default they must be the very same objects."""
    return next(compress(count(), map(differ, old, new)), min(len(old), len(new)))


class _End(msgspec.Struct, frozen=True, gc=False):
    """How many of each there are up to the end of a stretch."""

    messages: int = 0
    items: int = 0
    calls: int = 0


class Progress:
    """Encodes a history in stretches, each from one reply up to the next, since no wire mixes two of those.

    It keeps them as bytes. As thousands of small objects they would bring on full garbage collections.
    """

    def __init__(self) -> None:
        self._encoder: Sender | None = None
        self._settings: object = None
        self._messages: tuple[Message, ...] = ()
        self._written: list[msgspec.Raw] = []
        self._ends = [_End()]

    def items(
        self,
        kind: Callable[[Connection], Sender],
        connection: Connection,
        messages: tuple[Message, ...],
        open_stretches: int = 0,
    ) -> tuple[list[msgspec.Raw], list[Json]]:
        """The history's items as JSON, but for those of the last `open_stretches`, which may be changed."""
        settings = (kind, connection.origin, connection.dialect, connection.replays_reasoning)
        if settings != self._settings:
            self._settings, self._messages = settings, ()
        backwards = (at for at in reversed(range(len(messages) + 1)) if _is_bound(messages, at))
        closed = next(islice(backwards, open_stretches, None), 0)
        end = self._go_back(messages, closed)
        if self._encoder is None or not end.messages:  # the old one holds the ids of all calls that it met
            self._encoder = kind(connection)
        encoder = self._encoder
        encoder.forget_calls_after(end.calls)
        bounds = [at for at in range(end.messages, closed + 1) if _is_bound(messages, at)]
        for start, stop in pairwise(bounds):
            items = encoder.items(as_sent(messages[start:stop]), end.items)
            self._written.append(msgspec.Raw(well_formed_json(items)[1:-1]))
            self._ends.append(end := _End(stop, end.items + len(items), encoder.call_count))
        return self._written, encoder.items(as_sent(messages[closed:]), end.items) if open_stretches else []

    def _go_back(self, messages: tuple[Message, ...], limit: int) -> _End:
        """To the last stretch that still holds."""
        unchanged = min(shared_start(self._messages, messages), limit)
        kept = bisect(self._ends, unchanged, key=attrgetter("messages"))
        if not _is_bound(messages, self._ends[kept - 1].messages):  # that stretch has grown
            kept -= 1
        del self._ends[kept:], self._written[kept - 1 :]
        self._messages = messages
        return self._ends[-1]


def _is_bound(messages: tuple[Message, ...], at: int) -> bool:
    return at in (0, len(messages)) or (messages[at].role == "assistant" != messages[at - 1].role)
