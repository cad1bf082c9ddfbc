"""What the host and the tools did, which a replay holds fixed, told apart from what the policy decided."""

from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from foldlog.engine.sessions import commands
from foldlog.engine.tools import archive
from foldlog.engine.tools.read_back import read_back
from foldlog.engine.tools.toolsets import offered
from foldlog.projections import events as e
from foldlog.projections.messages import Message, Part, Text
from foldlog.projections.policy import Policy
from foldlog.projections.setup import ToolSpec
from foldlog.projections.state import State
from foldlog.replay.whatif.recording import Recording

Change = Callable[[Policy], Policy]
"""From a recorded policy to the one that takes its place."""

OUTCOMES = (e.ReplyReceived, e.RequestFailed, e.RequestInterrupted, e.HintRaised)
"""What came of one request. It holds only for that very request."""
_DECISIONS = (e.RequestStarted, e.RetryScheduled, e.Folded, e.Truncated, e.ReasoningOmitted)


def is_decision(recording: Recording, position: int) -> bool:
    event = recording.events[position - 1]
    match event:
        case e.FoldStarted():
            return event.cause != "manual"
        case e.FoldFailed():
            return [event] != commands.abandoning_fold(recording.states[position - 1])
        case e.TurnStopped():
            return event.reason not in ("cancelled", "step_limit")
        case e.Unfolded():  # a send that gives up undoes its truncations
            later = (later for later in islice(recording.events, position, None) if later != event)
            return recording.is_transcript or next(later, None) == e.TurnStopped("rejected")
    return isinstance(event, _DECISIONS)


def restaged(
    recording: Recording, position: int, state: State, change: Change, positions: dict[int, int]
) -> list[e.Event]:
    """The act at `position`, done again at `state`. `positions` gives each message's new place."""
    event, recorded = recording.events[position - 1], recording.states[position]
    match event:
        case e.PolicyChanged():
            return [e.PolicyChanged(_checked(change(event.policy), state))]
        case e.HintApplied() if state.policy != recording.states[position - 1].policy:
            return [e.PolicyChanged(change(recorded.policy))]
        case e.ConnectionChanged():
            state.policy.check_window(event.connection.context_window)
        case e.ToolsChanged():
            return [e.ToolsChanged(_offered(event.tools, state, recorded))]
        case e.ToolsRestated():  # it counts in the recorded list, which the replay's may differ from
            tools = _offered(recorded.tools, state, recorded)
            if (state.tools, tools) != (recording.states[position - 1].tools, recorded.tools):
                return [e.ToolsChanged(tools)]
        case e.ToolFinished() if event.outcome == "known":
            return [event if _is_in_step(state, recorded) else _archived_anew(event, state)]
        case e.MessageEdited() if _is_result(recording, event.position) and not _is_in_step(state, recorded):
            result = Message("tool", _unarchived(event.parts, event.artifact))
            return [archive.edited(result, state, positions.get(event.position, -1))]
        case e.MessageEdited() | e.MessageDeleted() | e.MessageRestated() | e.Rewound() if event.position:
            return [replace(event, position=positions.get(event.position, -1))]
        case e.FoldStarted():
            return commands.compacting(state)
    return [event]


def opening_of_transcript(recording: Recording, policy: Policy) -> list[e.Event]:
    """A transcript has no policy, and may not list the tools that its agent evidently had."""
    has_tools = any(isinstance(event, e.ToolFinished) for event in recording.events)
    return [
        e.PolicyChanged(policy),
        e.ToolsChanged((read_back.spec,) if has_tools and policy.archive_bytes else ()),
    ]


def _checked(policy: Policy, state: State) -> Policy:
    policy.check_window(state.connection.context_window)
    return policy


def _offered(tools: tuple[ToolSpec, ...], state: State, recorded: State) -> tuple[ToolSpec, ...]:
    if state.policy.archive_bytes == recorded.policy.archive_bytes and recorded.declared_policy:
        return tools
    return offered(tools, state, state.policy)


def _is_in_step(state: State, recorded: State) -> bool:
    """So the next event is archived as it was recorded."""
    same_settings = (state.policy, state.tools) == (recorded.policy, recorded.tools)
    return same_settings and state.position + 1 == recorded.position


def _is_result(recording: Recording, position: int) -> bool:
    return isinstance(recording.events[position - 1], e.ToolFinished)


def _archived_anew(event: e.ToolFinished, state: State) -> e.ToolFinished:
    result = replace(event.result, parts=_unarchived(event.result.parts, event.artifact))
    return replace(archive.finished(result, state, state.position + 1), stands_last=event.stands_last)


def _unarchived(parts: tuple[Part, ...], artifact: str | None) -> tuple[Part, ...]:
    return parts if artifact is None else (Text(artifact), *parts[1:])
