"""How the state takes on the form in which a client now writes what it has said before."""

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.errors import Misuse
from foldlog.projections.forms import parts_of
from foldlog.projections.messages import Message
from foldlog.projections.state import State
from foldlog.projections.transitions.common import present, restructured
from foldlog.projections.weight import weigh

_STAMP_WEIGHT = 64
"""Some clients write a time or a checksum into each system text. Their counts must still be compared."""


def message_restated(state: State, event: e.MessageRestated) -> State:
    entries = state.view.entries
    index = present(entries.index_of(event.position), f"message at position {event.position} in the view")
    entry = entries.at(index)
    old = next(message for message in entry if message.position == event.position)
    new = event.form.given_to(old, old.parts)
    if [call.id for call in new.calls] != [call.id for call in old.calls]:
        raise Misuse("A restated reply must make the same calls.")
    restated = tuple(new if message is old else message for message in entry)
    view = replace(state.view, entries=entries.with_changed(index, restated))
    if state.mark and index >= state.mark.entries:  # no request has held it yet
        return replace(state, view=view)
    if weigh((new,), state.connection) != weigh((old,), state.connection):
        return restructured(state, view=view)
    return replace(state, view=view, mark=None)


def system_restated(state: State, event: e.SystemRestated) -> State:
    old = parts_of(state.system)
    system = tuple(form.given_to(Message("system", ()), old) for form in event.forms)
    if abs(weigh(system, state.connection) - weigh(state.system, state.connection)) > _STAMP_WEIGHT:
        return restructured(state, system=system)
    return replace(state, system=system, mark=None)


def tools_restated(state: State, event: e.ToolsRestated) -> State:
    if any(isinstance(tool, int) and not 0 <= tool < len(state.tools) for tool in event.tools):
        raise Misuse("The list refers to a tool that is not there.")
    return restructured(state, tools=tuple(state.tools[t] if isinstance(t, int) else t for t in event.tools))
