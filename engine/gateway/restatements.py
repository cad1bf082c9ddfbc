"""The events that make a session's settings, and the form of its view, the client's."""

from collections.abc import Iterator, Sequence
from operator import attrgetter, ne

from msgspec.structs import replace

from foldlog.engine.gateway import stream_usage
from foldlog.engine.gateway.branch import Branch
from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.managed import ClientMessage, ManagedRequest
from foldlog.engine.gateway.settings import Settings
from foldlog.engine.providers.credentials import concealed
from foldlog.engine.wires.chat_encoding import CAP_PARAMETERS
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.progress import shared_start
from foldlog.engine.wires.registry import OPENAI_CHAT
from foldlog.projections import events as e
from foldlog.projections.forms import Form, parts_of, same_content
from foldlog.projections.messages import Message, Reasoning
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.state import State
from foldlog.projections.values import to_json

_form = attrgetter(*Form.__struct_fields__)


class Restater:
    """Remembers the tools and the start of the view that agreed with the client's, and compares the rest."""

    def __init__(self) -> None:
        self._tools: Sequence[object] = ()
        self._view: Sequence[Message] = ()
        self._history: Sequence[ClientMessage] = ()

    def settings_changes(self, state: State, asked: ManagedRequest, settings: Settings) -> Iterator[e.Event]:
        """Options and tools go upstream as the client wrote them, so the order of their keys counts too."""
        if settings.policy != state.declared_policy:
            yield e.PolicyChanged(settings.policy)
        if to_json(connection := _connection(state, asked, settings)) != to_json(state.connection):
            yield e.ConnectionChanged(connection)
        if asked.system != state.system:
            old = parts_of(state.system)
            forms = (Form.of(message, old) for message in asked.system)
            yield e.SystemRestated(tuple(forms)) if old else e.SystemChanged(asked.system)
        if shared_start(self._tools, both := (state.tools, asked.tools)) < len(both):
            if change := _tool_change(*both):
                yield change
            else:
                self._tools = both

    def restatements(
        self, state: State, branch: Branch, history: Sequence[ClientMessage]
    ) -> list[e.MessageRestated]:
        """Only for what is in the view. What is folded away can wait until it is unfolded."""
        view, events = tuple(state.view.messages()), []
        known_view, known_history = shared_start(self._view, view), shared_start(self._history, history, ne)
        places, agreed = reversed(range(len(branch))), len(view)
        for index in reversed(range(len(view))):
            shown, place = view[index], next(places)
            while branch[place].position != shown.position:
                place = next(places)
            if index < known_view and place < known_history:
                break
            if _form(shown) != _form(history[place].message):
                wanted = _as_shown(history[place], shown, state)
                if _form(shown) != _form(wanted):
                    events.append(e.MessageRestated(shown.position, Form.of(wanted, shown.parts)))
                    agreed = index
        self._view, self._history = view[:agreed], history
        return events[::-1]


def _tool_change(old: tuple[ToolSpec, ...], asked: tuple[ToolSpec, ...]) -> e.Event | None:
    new = tuple([replace(tool, extra=concealed(tool.extra)[0]) for tool in asked])
    if to_json(new) == to_json(old):
        return None
    places = {to_json(tool): place for place, tool in enumerate(old)}
    tools = tuple([places.get(to_json(tool), tool) for tool in new])
    return e.ToolsRestated(tools) if old else e.ToolsChanged(new)


def _connection(state: State, asked: ManagedRequest, settings: Settings) -> Connection:
    """Fills in what a Chat Completions client has left open, for when the engine needs it."""
    connection = replace(asked.connection, options=concealed(asked.connection.options)[0])
    if connection.wire != OPENAI_CHAT.name:
        return connection
    options = connection.options or {}
    dialect: Json = {}
    if connection.required_output_cap is None and options.keys().isdisjoint(CAP_PARAMETERS):
        dialect["cap_parameter"] = settings.cap_parameter
    dialect |= stream_usage.dialect_for(state, asked, settings)
    return replace(connection, dialect=dialect or None)


def _as_shown(said: ClientMessage, shown: Message, state: State) -> Message:
    """The client's message, less what recovery has taken out of the view."""
    parts = said.message.parts
    if shown.position < state.reasoning_omitted_at:
        parts = tuple(part for part in parts if not isinstance(part, Reasoning))
    if shown.position <= state.view.reach and content_hash_of(shown) != said.content_hash:
        parts = tuple(
            next((part for part in parts if same_content(part, left)), left) for left in shown.parts
        )
    return replace(said.message, parts=parts)
