"""How messages, their revisions, and the stopping of turns change the state."""

from itertools import islice

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.answers import CUTS, Completion
from foldlog.projections.entries import is_round
from foldlog.projections.errors import Misuse
from foldlog.projections.send import NO_ATTEMPTS
from foldlog.projections.state import State
from foldlog.projections.transitions.common import present, resized, restructured
from foldlog.projections.turn import Round, Turn, turn_at_end
from foldlog.projections.view import View


def message_appended(state: State, event: e.MessageAppended) -> State:
    message = replace(event.message, position=state.position)
    if event.inbox_position:
        if event.inbox_position != state.inbox_position + 1:
            raise Misuse("Posts enter the view once each, in order.")
        state = replace(state, inbox_position=event.inbox_position)
    if message.role == "tool" or (message.calls and message.role != "assistant"):
        raise Misuse("Only a reply can make tool calls, and only a result can answer one.")
    if message.role == "assistant":
        return _reply_appended(state, Completion(message))
    state = replace(state, view=state.view.inserted(state.view.entries.length, message))
    if state.turn is None or state.turn.stopped:
        state = replace(state, turn=Turn(state.position), send=NO_ATTEMPTS)
    if state.calibration.reference and state.connection.replays_reasoning and _reasoned_lately(state.view):
        # Some providers stop counting a turn's reasoning when the user speaks again.
        return replace(state, calibration=replace(state.calibration, reference=None))
    return state


def _reasoned_lately(view: View) -> bool:
    for entry in islice(reversed(view.entries), 1, None):
        if (has_reasoning := entry[0].has_reasoning) or entry[0].role != "assistant":
            return has_reasoning
    return False


def _reply_appended(state: State, reply: Completion) -> State:
    if state.round or state.pending:
        raise Misuse("A reply cannot be appended while a request or a tool call awaits its outcome.")
    index, open_round = state.view.entries.length, Round.of(reply.message)
    view, turn = state.view.inserted(index, reply.message), turn_after_reply(state, reply, open_round, index)
    return replace(state, view=view, reply=reply, round=open_round, turn=turn, send=NO_ATTEMPTS)


def turn_after_reply(state: State, reply: Completion, open_round: Round | None, index: int) -> Turn | None:
    """Steering that came while the reply was being written stands after its `index`, and keeps it open."""
    if not (open_round or reply.finish == "paused" or index < state.view.entries.length):
        return None
    turn = state.turn or Turn(reply.message.position)
    cuts = turn.cuts + 1 if reply.finish in CUTS else 0
    return Turn(turn.start, turn.steps + 1, cuts, None, turn.failed_fold_weight)


def message_edited(state: State, event: e.MessageEdited) -> State:
    view = state.view.reopened(event.position).edited(event.position, event.parts)
    return _still_cancelled(_revised(state, view), state.turn, event.position)


def message_deleted(state: State, event: e.MessageDeleted) -> State:
    view = state.view.reopened(event.position).deleted(event.position)
    return _still_cancelled(_revised(state, view), state.turn, event.position)


def rewound(state: State, event: e.Rewound) -> State:
    if event.position == 0:
        return _revised(state, state.view.emptied())
    reopened = state.view.reopened(event.position)
    after, mark = _revised(state, reopened.rewound(event.position)), state.mark
    gone = reopened.entries.since(len(after.view.entries))
    if reopened is state.view and sum(map(is_round, gone)) == 1:
        after = replace(after, calibration=state.calibration.before_last_exchange())
    # Going back no further than the last request, as a retry does, leaves that request's digest good.
    is_marked = mark and reopened is state.view and len(after.view.entries) >= mark.entries
    return replace(after, mark=mark) if is_marked else after


def _revised(state: State, view: View) -> State:
    was, open_round = state.view, state.round
    if open_round and view.entries.index_of(open_round.reply.position) is None:
        open_round = None
    if (view.summary, view.dropped, view.reach) != (was.summary, was.dropped, was.reach):
        state = resized(state, view, "unfolded")
    state = replace(state, reply=state.reply and _as_revised(state.reply, view))
    turn, baseline = turn_at_end(view.entries, state.turn), state.baseline.revised()
    return restructured(
        state, view=view, turn=turn, round=open_round, baseline=baseline, send=NO_ATTEMPTS, fold=None
    )


def _still_cancelled(state: State, before: Turn | None, position: int) -> State:
    """Revising an earlier turn is no wish to go on with a cancelled one."""
    if before and before.stopped == "cancelled" and position < before.start:
        return replace(state, turn=before)
    return state


def _as_revised(reply: Completion, view: View) -> Completion | None:
    index = view.entries.index_of(reply.message.position)
    return None if index is None else replace(reply, message=view.entries.at(index)[0])


def turn_stopped(state: State, event: e.TurnStopped) -> State:
    send = replace(state.send, failed_attempt=None, retries=0) if event.reason == "outage" else NO_ATTEMPTS
    return replace(state, turn=replace(present(state.turn, "turn to stop"), stopped=event.reason), send=send)


def turn_continued(state: State, event: e.TurnContinued) -> State:
    turn = present(state.turn, "unfinished turn")
    if event.retry:
        return replace(state, turn=Turn(turn.start), send=NO_ATTEMPTS, refusals=())
    return replace(state, turn=replace(turn, stopped=None) if turn.stopped == "outage" else Turn(turn.start))
