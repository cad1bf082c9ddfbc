"""The states of the sessions that were written to last, within a budget."""

from collections.abc import Iterable

from foldlog.projections.errors import Misuse
from foldlog.projections.events import Record
from foldlog.projections.evolve import evolve
from foldlog.projections.state import State
from foldlog.projections.view import PastNeeded

BUDGET_ENTRIES = 20_000
_ENTRIES_FOR_A_STATE = 8
"""What a state weighs beside its view."""
_NEW = State()


class RecentStates:
    """A state that is not here is loaded at the end of the log, and so only once in a catch-up."""

    def __init__(self) -> None:
        self._states: dict[str, State] = {}

    def get(self, session: str) -> State | None:
        return self._states.get(session)

    def advance(self, session: str, records: Iterable[Record]) -> None:
        state = self._states.pop(session, _NEW)
        try:
            for record in records:
                if record.position == state.position + 1:
                    state = evolve(state, record.event)
                elif record.position > state.position:
                    return
        except (PastNeeded, Misuse):
            return  # loading it reaches back, or reports the damage
        self._states[session] = state

    def keep(self, session: str, state: State) -> None:
        self._states[session] = state

    def drop(self, sessions: Iterable[str]) -> None:
        for session in sessions:
            self._states.pop(session, None)

    def trim(self) -> None:
        """The newest stays whatever its size: it may be the only session, and very long."""
        room = BUDGET_ENTRIES
        for session, state in reversed(list(self._states.items())):
            if room < 0:
                del self._states[session]
            room -= _ENTRIES_FOR_A_STATE + len(state.view.entries)
