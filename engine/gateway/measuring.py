"""Measuring a view whose last messages were restated, as when a cache marker moves, without the rest."""

from msgspec.structs import replace

from foldlog.engine.wires.progress import shared_start
from foldlog.projections.outgoing import measure
from foldlog.projections.state import Mark, State

_UNSETTLED_ENTRIES = 4
"""Clients mark their last message, or their last two."""


class Measurer:
    """Gives what `measure` does. It keeps the mark of all but the view's end, and what that stands for."""

    def __init__(self) -> None:
        self._mark: Mark | None = None
        self._marked: tuple[object, ...] = ()

    def __call__(self, state: State) -> Mark:
        if state.mark:
            return measure(state)
        view = state.view
        settled = view.entries.ending(max(0, len(view.entries) - _UNSETTLED_ENTRIES), ())
        opening = state.system, state.pins, view.summary, view.dropped
        marked = (state.connection, state.tools, *opening, *settled)
        known = self._mark if shared_start(self._marked, marked) == len(self._marked) else None
        self._mark = measure(replace(state, view=replace(view, entries=settled), mark=known))
        self._marked = marked
        return measure(replace(state, mark=self._mark))
