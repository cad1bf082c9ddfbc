"""Requests, built from the state that their event refers to, and the running hash that vouches for them."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import chain

from msgspec.structs import replace

from foldlog.projections.events import RequestStarted, SummaryPlan
from foldlog.projections.messages import Message
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.state import Mark, State
from foldlog.projections.transcript import transcribe
from foldlog.projections.values import to_json
from foldlog.projections.weight import weigh, weigh_tools

TRANSCRIPT_RESULT_CHARACTERS = 2_000


def request_of(state: State, started: RequestStarted) -> Request:
    """The request of `started`, given the state just before or just after it."""
    if started.summary:
        messages, tools = _summary_content(state, started.summary)
    else:
        messages, tools = state.shown, state.tools
    is_summary = started.summary is not None
    return Request(
        messages, tools, started.max_output_tokens, started.cap_lowered, is_summary, started.streamed
    )


def connection_of(state: State, is_summary: bool) -> Connection:
    return state.summariser or state.connection if is_summary else state.connection


def measure(state: State) -> Mark:
    """The main request as it would go out now. Costs only what was added since the last one."""
    mark = state.mark or _extended(_start(state.connection, state.tools), state.opening, state.connection)
    added = state.view.entries.since(mark.entries)
    mark = _extended(mark, list(chain.from_iterable(added)), state.connection)
    return replace(mark, entries=mark.entries + len(added))


def measure_summary(state: State, plan: SummaryPlan) -> Mark:
    connection = connection_of(state, is_summary=True)
    messages, tools = _summary_content(state, plan)
    return _extended(_start(connection, tools), messages, connection)


def fixed_weight(state: State) -> int:
    return weigh_tools(state.tools) + weigh(state.fixed_messages, state.connection)


def _start(connection: Connection, tools: tuple[ToolSpec, ...]) -> Mark:
    """Hashes only what shows on the wire, so that declaring a window does not make a request look new."""
    shown = [(tool.name, tool.description, tool.parameters, tool.extra) for tool in tools]
    sent = (connection.identity, connection.options, connection.dialect, shown)
    return Mark(0, _hash("", sent), weigh_tools(tools))


def _extended(mark: Mark, messages: Iterable[Message], connection: Connection) -> Mark:
    digest, weight = mark.digest, mark.weight
    for message in messages:
        digest, weight = _hash(digest, message), weight + weigh((message,), connection)
    return Mark(mark.entries, digest, weight)


def _hash(previous: str, value: object) -> str:
    return sha256(previous.encode() + to_json(value)).hexdigest()[:24]


def _summary_content(state: State, plan: SummaryPlan) -> tuple[tuple[Message, ...], tuple[ToolSpec, ...]]:
    covered = chain.from_iterable(tuple(state.view.entries)[plan.start : plan.stop])
    if plan.form == "replay":
        return (*state.opening, *covered, Message.user(plan.instruction)), state.tools
    if plan.form == "merge":
        assert state.fold
        drafts = [state.fold.attempts[index].completion for index in plan.merges]
        text = "\n\n".join(
            f"[summary of part {number} of {len(drafts)}]\n{draft.message.text}"
            for number, draft in enumerate(filter(None, drafts), 1)
        )
    else:
        preface = () if plan.start else state.view.preface
        text = transcribe(chain(preface, covered), TRANSCRIPT_RESULT_CHARACTERS)
    return (Message.user(f"<conversation>\n{text}\n</conversation>\n\n{plan.instruction}"),), ()
