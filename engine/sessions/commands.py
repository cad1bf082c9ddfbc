"""What the host asks for, as events. Each function is pure, and raises `Misuse` for what cannot be done."""

from collections.abc import Sequence

from foldlog.engine.decisions.calls import not_run, outcome_unknown
from foldlog.engine.decisions.decide import MAX_CUTS_IN_A_ROW
from foldlog.engine.decisions.ranges import fold_range
from foldlog.engine.sessions.reply import waiting_calls
from foldlog.engine.tools import archive
from foldlog.projections import events as e
from foldlog.projections.errors import CallsWaiting, Misuse
from foldlog.projections.hints import HintAction, HintKind
from foldlog.projections.messages import Content, Image, Message, Part, Text, ToolCall
from foldlog.projections.state import State


def user_message(content: Sequence[Content]) -> Message:
    if strange := [type(item).__name__ for item in content if not isinstance(item, str | Text | Image)]:
        raise Misuse(f"Content is strings and Images, each as an argument of its own, not {strange[0]}.")
    message = Message.user(*content)
    if not message.text.strip() and not message.has_media:
        raise Misuse("The message is empty.")
    return message


def appending(state: State, messages: Sequence[str | Message]) -> list[e.Event]:
    events: list[e.Event] = []
    for position, given in enumerate(messages, state.position + 1):
        message = given if isinstance(given, Message) else user_message([given])
        if message.role == "tool":
            events.append(archive.finished(message, state, position))
        else:
            events.append(e.MessageAppended(message))
    return events


def opening_turn(state: State, message: Message) -> list[e.Event]:
    """While a call waits no reply can come, and the old one would pass for the answer."""
    if waiting := ", ".join(call.id for call in waiting_calls(state)):
        raise CallsWaiting(
            f"The message was not added, as calls wait for the host: {waiting}. First approve(), deny() or "
            "answer each, or cancel() the turn. append() leaves a message for when it goes on."
        )
    return [e.MessageAppended(message)]


def pinning(state: State, name: str, parts: tuple[Part, ...]) -> list[e.Event]:
    return [] if (name, Message("user", parts)) in state.pins else [e.PinChanged(name, parts)]


def waiting_call(state: State, call_id: str) -> ToolCall:
    for call in waiting_calls(state):
        if call.id == call_id:
            return call
    raise Misuse(f"No call with id {call_id!r} is waiting for the host.")


def approving(state: State, call_id: str) -> list[e.Event]:
    call = waiting_call(state, call_id)
    if not any(tool.name == call.name and tool.handling != "host" for tool in state.tools):
        raise Misuse(
            f"The host runs {call.name!r} itself. Answer with append(Message.result({call_id!r}, ...))."
        )
    return [e.ToolApproved(call_id)]


def continuing(state: State, retry: bool = False) -> list[e.Event]:
    if state.turn is None:
        raise Misuse("There is nothing to answer: the last turn is finished. Add a user message first.")
    halted = state.turn.stopped or state.turn.cuts >= MAX_CUTS_IN_A_ROW
    return [e.TurnContinued(retry)] if retry or halted else []


def settling(state: State) -> list[e.Event]:
    """Closes a request that a dead process left open, before anything is changed under it."""
    return [e.RequestInterrupted("crash")] if state.pending else []


def compacting(state: State) -> list[e.Event]:
    stop = fold_range(state, state.policy.tail_rounds, tail_gives_way=True)
    return [*settling(state), *abandoning_fold(state), e.FoldStarted("manual", stop)] if stop else []


def action_of(state: State, kind: HintKind) -> HintAction | None:
    return next((hint.action for hint in state.hints if hint.kind == kind), None)


def applying(state: State, kind: HintKind) -> list[e.Event]:
    """A fold that the hint calls for is an effect, and so the caller's to carry out."""
    undo = [e.Unfolded()] if action_of(state, kind) == "unfold" else []
    return [*settling(state), e.HintApplied(kind), *undo]


def abandoning_fold(state: State) -> list[e.Event]:
    return [e.FoldFailed("it was abandoned")] if state.fold else []


def cancelling(state: State) -> list[e.Event]:
    events = [*settling(state), *abandoning_fold(state)]
    if state.round:
        started, unstarted = state.round.calls("started"), state.round.calls("new", "deferred", "approved")
        events += [outcome_unknown(call, "it started, and was cancelled") for call in started]
        events += [not_run(call, "the turn was cancelled") for call in unstarted]
    if state.turn and state.turn.stopped in (None, "outage"):
        events.append(e.TurnStopped("cancelled"))
    return events


def forking(state: State, source: str) -> list[e.Event]:
    """The source may yet run its open calls, or may have run them since. The fork must not run them too."""
    open_calls = state.round.calls("new", "deferred", "approved", "started") if state.round else ()
    return [e.Forked(source), *[outcome_unknown(call, "the session was forked") for call in open_calls]]


def renewing(generation: int) -> list[e.Event]:
    """For a session that is being created."""
    return [e.Renewed(generation)] if generation else []


def is_for_host(state: State) -> bool:
    """The last reply is one for a host that keeps its own loop, and not only a call of the built-in tool."""
    if state.round:
        return state.status == "waiting"
    reply = state.reply
    return reply is not None and reply.finish != "paused" and (reply.cut or not reply.message.calls)
