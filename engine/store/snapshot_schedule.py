"""When a snapshot is worth its bytes.

It is once a resume would read much more than the view. It also is for a long view, which loads several times
faster than its events replay. Each snapshot waits for a share of growth, so their bytes stay linear. One
of a long view is replaced when most of that view has gone.
"""

from collections.abc import Iterable

from foldlog.projections.events import Event, Folded, MessageDeleted, Rewound, ToolFinished, Truncated
from foldlog.projections.state import State

_FREE_EVENTS = 100
_EVENTS_PER_MESSAGE = 4
_ARTIFACT_CHARACTERS_PER_EVENT = 4_096
_SHRINKING = {Folded, Truncated, Rewound, MessageDeleted}

_LONG_VIEW_ENTRIES = 256
_LONG_VIEW_ENTRIES_IF_REOPENED = 32
"""Most sessions are never read back. One that has been is likely to be again."""
_EVENTS_PER_ENTRY_AT_WORK = 2
_EVENTS_PER_ENTRY_AT_REST = 0.5
"""Between turns a snapshot holds up no step of its session, and the next turn may be in another process."""


class SnapshotSchedule:
    def __init__(self) -> None:
        self._cost = 0.0
        """Of replaying from the last snapshot, in events."""
        self._allowance = _FREE_EVENTS
        self._entries_held = 0
        self._long_view_entries = _LONG_VIEW_ENTRIES

    def expect_reopening(self) -> None:
        self._long_view_entries = _LONG_VIEW_ENTRIES_IF_REOPENED

    def start_from(self, snapshot: State) -> None:
        self._cost, self._entries_held = 0, len(snapshot.view.entries)

    def count(self, events: Iterable[Event]) -> None:
        for event in events:
            self._cost += 1
            if type(event) is ToolFinished and event.artifact:
                self._cost += len(event.artifact) / _ARTIFACT_CHARACTERS_PER_EVENT
            elif type(event) in _SHRINKING:
                self._allowance = _FREE_EVENTS

    def count_unseen(self, events: int) -> None:
        self._cost += events

    def hasten(self) -> None:
        """The last snapshot can no longer be caught up without the whole log."""
        self._cost = float("inf")

    def due(self, state: State) -> bool:
        entries = state.view.entries
        if entries.length > self._long_view_entries and state.status != "unfinished":
            allowance = entries.length * _EVENTS_PER_ENTRY_AT_REST
        elif entries.length > _LONG_VIEW_ENTRIES:
            allowance = entries.length * _EVENTS_PER_ENTRY_AT_WORK
        else:
            if self._cost > self._allowance:  # only now are the messages worth counting
                self._allowance = _FREE_EVENTS + _EVENTS_PER_MESSAGE * sum(map(len, entries))
            allowance = self._allowance
        is_oversized = self._entries_held > max(self._long_view_entries, 2 * entries.length)
        return is_oversized or self._cost > allowance
