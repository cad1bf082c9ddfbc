"""Checks that a request, rebuilt from the log, is the one that was sent."""

from msgspec.structs import replace

from foldlog.projections.events import RequestStarted
from foldlog.projections.outgoing import measure, measure_summary
from foldlog.projections.state import Mark, State


class DigestChecker:
    """Hashes each request from the messages themselves, and never trusts a digest that was recorded.

    The hash goes on from the previous request only if this one is seen to start with the same messages.
    """

    def __init__(self) -> None:
        self._hashed: State | None = None
        self._mark: Mark | None = None

    def matches(self, state: State, started: RequestStarted) -> bool:
        """`state` is that just before or just after `started`. An imported request has nothing to check."""
        if started.imported:
            return True
        if started.summary:
            return measure_summary(state, started.summary).digest == started.digest
        is_continued = self._hashed is not None and _only_grew(self._hashed, state)
        self._hashed, self._mark = state, measure(replace(state, mark=self._mark if is_continued else None))
        return self._mark.digest == started.digest


def _only_grew(old: State, new: State) -> bool:
    """Equal options or tools may differ in the order of their keys, and so in their hash."""
    if old.connection is not new.connection or old.tools is not new.tools or old.opening != new.opening:
        return False
    was, now = old.view.entries, new.view.entries
    if len(now) < len(was) or (was.full is not now.full and was.full != now.full[: len(was.full)]):
        return False
    return now.since(len(was) - len(was.last))[: len(was.last)] == was.last
