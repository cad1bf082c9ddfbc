"""Encoding a history at a cost that follows what has changed in it since the last request."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, compress, count, pairwise
from operator import attrgetter, is_not

import msgspec

from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.outgoing import Sender, well_formed_json
from foldlog.engine.wires.prefills import as_sent
from foldlog.projections.messages import Message
from foldlog.projections.setup import Connection


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    """How many items at the start of the two are the very same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


class _Stretch(msgspec.Struct, frozen=True, gc=False):
    """Messages from one reply up to the next. No wire merges or moves anything across such a boundary."""

    written: msgspec.Raw
    stop: int
    items_through: int
    calls_through: int


_NOTHING = _Stretch(msgspec.Raw(), 0, 0, 0)


class Progress:
    """Keeps stretches as bytes. As thousands of small objects they would bring on full collections."""

    def __init__(self) -> None:
        self._encoder: Sender | None = None
        self._settings: object = None
        self._messages: tuple[Message, ...] = ()
        self._stretches: list[_Stretch] = []

    def items(
        self, kind: Callable[[Connection], Sender], connection: Connection, messages: tuple[Message, ...]
    ) -> tuple[list[msgspec.Raw], list[Json]]:
        """The history's earlier items as JSON, and those of its last two stretches, which may be changed."""
        settings = (kind, connection.origin, connection.dialect, connection.replays_reasoning)
        if self._encoder is None or settings != self._settings:
            self._encoder, self._settings, self._stretches = kind(connection), settings, []
        encoder, stretches = self._encoder, self._stretches
        bounds = self._go_back(messages)
        last = stretches[-1] if stretches else _NOTHING
        encoder.forget_calls_after(last.calls_through)
        latest: deque[list[Json]] = deque(maxlen=2)
        for start, stop in pairwise(bounds):
            latest.append(items := encoder.items(as_sent(messages[start:stop]), last.items_through))
            if stop < len(messages):
                written = msgspec.Raw(well_formed_json(items)[1:-1])
                last = _Stretch(written, stop, last.items_through + len(items), encoder.call_count)
                stretches.append(last)
        return [stretch.written for stretch in stretches[:-1]], list(chain(*latest))

    def _go_back(self, messages: tuple[Message, ...]) -> list[int]:
        """Drops the stretches that no longer hold, and gives the bounds of those to encode."""
        stretches, unchanged = self._stretches, shared_start(self._messages, messages)
        del stretches[bisect_left(stretches, unchanged, key=attrgetter("stop")) :]
        self._messages, done = messages, stretches[-1].stop if stretches else 0
        starts = [
            at
            for at in range(done + 1, len(messages))
            if messages[at].role == "assistant" and messages[at - 1].role != "assistant"
        ]
        if stretches and not starts:
            stretches.pop()
            return [stretches[-1].stop if stretches else 0, done, len(messages)]
        return [done, *starts, len(messages)]
