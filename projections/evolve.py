"""`evolve`: the one way from a state and an event to the next state.

It calls no model and consults no policy, so a log gives the same state whenever it is replayed. An event that
makes no sense raises `Misuse`; a live session evolves before it commits, so such an event is never stored.
"""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.errors import DamagedLog, Misuse
from foldlog.projections.state import BEGINNING, State
from foldlog.projections.transitions import conversation, folds, kin, requests, restating, settings, tools

# Most events are of these kinds. Each is given its position, which saves a copy of the state.
_STEP_TRANSITIONS: dict[type[e.Event], Callable[[State, Any, int], State]] = {
    e.RequestStarted: requests.request_started,
    e.ReplyReceived: requests.reply_received,
    e.ToolFinished: tools.tool_finished,
}
# The others get a state that is already at theirs.
_TRANSITIONS: dict[type[e.Event], Callable[[State, Any], State]] = {
    e.ParentSet: kin.parent_set,
    e.Forked: kin.forked,
    e.Renewed: kin.renewed,
    e.LabelsChanged: kin.labels_changed,
    e.MessagePosted: kin.message_posted,
    e.SessionDeleted: kin.session_deleted,
    e.Imported: kin.noted,
    e.Irregularity: kin.noted,
    e.PolicyChanged: settings.policy_changed,
    e.ConnectionChanged: settings.connection_changed,
    e.SummariserChanged: settings.summariser_changed,
    e.SystemChanged: settings.system_changed,
    e.ToolsChanged: settings.tools_changed,
    e.PinChanged: settings.pin_changed,
    e.HintRaised: settings.hint_raised,
    e.HintApplied: settings.hint_applied,
    e.MessageAppended: conversation.message_appended,
    e.MessageEdited: conversation.message_edited,
    e.MessageDeleted: conversation.message_deleted,
    e.Rewound: conversation.rewound,
    e.TurnStopped: conversation.turn_stopped,
    e.TurnContinued: conversation.turn_continued,
    e.RequestFailed: requests.request_failed,
    e.RequestInterrupted: requests.request_interrupted,
    e.RetryScheduled: requests.retry_scheduled,
    e.ToolDeferred: tools.tool_deferred,
    e.ToolApproved: tools.tool_approved,
    e.ToolStarted: tools.tool_started,
    e.FoldStarted: folds.fold_started,
    e.Folded: folds.folded,
    e.FoldFailed: folds.fold_failed,
    e.Truncated: folds.truncated,
    e.Unfolded: folds.unfolded,
    e.ReasoningOmitted: folds.reasoning_omitted,
    e.MessageRestated: restating.message_restated,
    e.SystemRestated: restating.system_restated,
    e.ToolsRestated: restating.tools_restated,
    e.PassedThrough: kin.noted,
}


def evolve(state: State, event: e.Event) -> State:
    if transition := _STEP_TRANSITIONS.get(type(event)):
        return transition(state, event, state.position + 1)
    return _TRANSITIONS[type(event)](replace(state, position=state.position + 1), event)


def rebuild(records: Iterable[e.Record], state: State = BEGINNING) -> State:
    for record in records:
        try:
            state = evolve(state, record.event)
        except Misuse as problem:
            raise DamagedLog(record.session, record.position, f"{record.event.topic}: {problem}") from None
    return state
