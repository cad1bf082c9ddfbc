"""How tool calls change the state."""

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.errors import Misuse
from foldlog.projections.state import State
from foldlog.projections.turn import CallStatus, Round


def tool_deferred(state: State, event: e.ToolDeferred) -> State:
    return _call_marked(state, event.call_id, "deferred")


def tool_approved(state: State, event: e.ToolApproved) -> State:
    if _round_awaiting(state, event.call_id).statuses[event.call_id] != "deferred":
        raise Misuse(f"Call {event.call_id!r} is not waiting for approval.")
    return _call_marked(state, event.call_id, "approved")


def tool_started(state: State, event: e.ToolStarted) -> State:
    return _call_marked(state, event.call_id, "started")


def tool_finished(state: State, event: e.ToolFinished, position: int) -> State:
    result = replace(event.result, position=position)
    open_round = _round_awaiting(state, call_id := result.call_id or "")
    view = state.view.answered(open_round.reply, result, None if event.stands_last else open_round.ranks)
    return replace(state, position=position, view=view, round=open_round.closed(call_id))


def _call_marked(state: State, call_id: str, status: CallStatus) -> State:
    return replace(state, round=_round_awaiting(state, call_id).marked(call_id, status))


def _round_awaiting(state: State, call_id: str) -> Round:
    if state.round is None or call_id not in state.round.statuses:
        raise Misuse(f"No call with id {call_id!r} is waiting for a result.")
    return state.round
