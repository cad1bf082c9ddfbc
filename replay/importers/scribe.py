"""Writes one session of a transcript as events, and mends what breaks the rules of the log.

Importers say what happened. Only this module knows which events that takes.
"""

from collections.abc import Callable, Collection
from itertools import chain

from msgspec.structs import replace

from foldlog.engine.decisions.calls import outcome_unknown
from foldlog.projections import events as e
from foldlog.projections.answers import Completion, Failure, Finish, Usage
from foldlog.projections.entries import Entries, Entry
from foldlog.projections.evolve import evolve
from foldlog.projections.messages import Message, Part, Role, Text, ToolCall
from foldlog.projections.setup import Connection
from foldlog.projections.state import BEGINNING, State
from foldlog.projections.weight import weigh, weigh_tools
from foldlog.replay.pages import Format, Page, Stamp

FOLDS_REMEMBERED = 8
"""A transcript can go back behind this many folds and truncations. Older ones leave memory."""
_ENTRIES_REMEMBERED = 16
NO_SUMMARY = "(The transcript does not hold the text of this summary.)"


class Scribe:
    def __init__(self, session: str, format: Format, file: str | None = None) -> None:
        self.session, self.state = session, BEGINNING
        self.closed = False
        self.reductions: list[int] = []
        """The positions of the folds and truncations that can still be undone."""
        self._format, self._file = format, file
        self._page = self._new_page()
        self.line: int | None = None
        self._stamp: Stamp = 0
        self._origin: str | None = None
        self._call_ids: set[str] = set()
        self._aliases: dict[str, list[str]] = {}
        """For an id that the last reply gave to several calls, the ids that the later ones now have."""
        self.failure: Failure | None = None
        """The last request's, until something else happens."""

    def at(self, line: int, timestamp: str | None = None) -> None:
        """Where the events that follow come from."""
        self.line, self._stamp = line, timestamp or self._stamp

    def emit(self, event: e.Event) -> None:
        self.state = state = evolve(self.state, event)
        page = self._page
        page.events.append(event)
        page.states.append(state)
        page.stamps.append(self._stamp)
        page.lines.append(self.line)

    def take_page(self) -> Page | None:
        if not (self._page.events or self.closed):
            return None
        page, self._page = self._page, self._new_page()
        page.last = self.closed
        return page

    # Settings

    def begin(self, parent: e.ParentSet | None) -> None:
        self.emit(e.Imported(self._format))
        if parent:
            self.emit(parent)

    def connect(self, model: str | None, window: int | None = None) -> None:
        """What is not given stays. The endpoint is no live one, so nothing signed is ever sent on."""
        now = self.state.connection
        if model == now.model and window is None:
            return
        model, window = model or now.model, window if window and window > 0 else now.context_window
        if model != now.model or window != now.context_window:
            connection = Connection(self._format, model, "transcript", window, replays_reasoning=True)
            self._origin = connection.origin
            self.emit(e.ConnectionChanged(connection))

    def instruct(self, text: str) -> None:
        if (system := (Message.system(text),) if text else ()) != self.state.system:
            self.emit(e.SystemChanged(system))

    # The conversation

    def say(self, parts: tuple[Part, ...], role: Role = "user") -> None:
        if parts := tuple([part for part in parts if type(part) is not ToolCall]):
            self._stop_failed_turn()
            if role == "assistant":
                self.settle_calls()
            self.emit(e.MessageAppended(Message(role, parts)))

    def request(self, max_output_tokens: int | None = None) -> None:
        if self.state.round:
            self.settle_calls()
        state, self.failure = self.state, None
        if mark := state.mark:
            added, weight, digest = state.view.entries.since(mark.entries), mark.weight, mark.digest
        else:
            added, weight, digest = (state.opening, *state.view.entries), weigh_tools(state.tools), ""
        if added:
            weight += weigh(added[0] if len(added) == 1 else chain.from_iterable(added), state.connection)
            digest = f"view {state.position}"
        self.emit(e.RequestStarted(digest, weight, max_output_tokens, imported=True))

    def reply(self, parts: tuple[Part, ...], usage: Usage | None, finish: Finish = "stop") -> None:
        """Answers `request`. Zero usage means that nothing was measured."""
        reused, calls = [], 0
        for part in parts:
            if type(part) is ToolCall:
                calls += 1
                if part.id in self._call_ids:
                    reused.append(part.id)
                self._call_ids.add(part.id)
        if reused:
            self._aliases = {}
            parts = self._with_distinct_ids(parts) if calls > 1 else parts
        message = Message("assistant", parts, origin=self._origin)
        measured = usage if usage and usage.input_tokens > 0 else None
        self.emit(e.ReplyReceived(Completion(message, measured, finish)))
        for call_id in reused:
            self.emit(e.Irregularity("reused_call_id", call_id))

    def result(self, call_id: str, parts: tuple[Part, ...], is_error: bool = False) -> None:
        """A result with no call is kept as a user's message: the model was shown it all the same."""
        waiting = self.state.round.statuses if self.state.round else ()
        if call_id not in waiting:
            call_id = next((alias for alias in self._aliases.get(call_id, ()) if alias in waiting), call_id)
        if call_id in waiting:
            self.emit(e.ToolFinished(Message("tool", parts, call_id, is_error)))
        else:
            self.emit(e.Irregularity("orphan_result", call_id))
            self.say((Text(f"[The result of call {call_id}, which was not waiting for one:]\n"), *parts))

    def fail(self, failure: Failure) -> None:
        self.request()
        self.emit(e.RequestFailed(failure))
        self.failure = failure

    def abort(self) -> None:
        """The user ended the turn."""
        self.abandon_calls()
        self._stop_failed_turn()
        self._stop_turn("cancelled")

    def abandon_calls(self) -> None:
        for call in self._open_calls():
            self.emit(e.Irregularity("abandoned_call", call.id))
            self.emit(outcome_unknown(call, "its turn was aborted"))

    def settle_calls(self) -> None:
        for call in self._open_calls():
            self.emit(e.Irregularity("unanswered_call", call.id))
            self.emit(outcome_unknown(call, "the conversation went on"))

    def close(self) -> None:
        """Calls that are still open may have been running. Whoever continues must not run them again."""
        for call in self._open_calls():
            self.emit(outcome_unknown(call, "the transcript ended"))
        self._stop_failed_turn()
        self.closed = True

    # The view

    def fold(self, summary: str, keeps: Callable[[Entry], bool], *, manual: bool = False) -> None:
        self.settle_calls()
        entries = tuple(self.state.view.entries)
        kept = list(map(keeps, entries))
        summary = summary or NO_SUMMARY
        if all(kept):  # what it replaces lies before the start of the transcript
            self.emit(e.MessageAppended(Message.user("[The transcript lacks what was summarised here.]")))
            entries, kept = tuple(self.state.view.entries), [*kept, False]
        stop = len(kept) - kept[::-1].index(False)
        rejected = self.failure and self.failure.about_size
        self.failure = None
        self.emit(e.FoldStarted("manual" if manual else "rejection" if rejected else "trigger", stop))
        positions = tuple([entries[at][0].position for at in range(stop) if kept[at]])
        self._reduce(e.Folded(summary, entries[stop - 1][-1].position, positions))

    def clear_results(self, call_ids: Collection[str]) -> None:
        self.settle_calls()
        cleared = [message.position for message in self.state.view.messages() if message.call_id in call_ids]
        self._reduce(e.Truncated(elided=tuple(cleared)))

    def forget_old_entries(self) -> None:
        """They leave this state with no event. Their weight stays, in the mark of the last request."""
        view, mark = self.state.view, self.state.mark
        if mark and mark.entries > _ENTRIES_REMEMBERED and not self.state.pending:
            entries = Entries().ending(0, view.entries.since(mark.entries - _ENTRIES_REMEMBERED))
            mark = replace(mark, entries=_ENTRIES_REMEMBERED)
            self.state = replace(self.state, view=replace(view, entries=entries), mark=mark)

    def _new_page(self) -> Page:
        return Page(self.session, self.state, file=self._file)

    def _reduce(self, event: e.Folded | e.Truncated) -> None:
        self.state = _remembering(self.state, FOLDS_REMEMBERED - 1)
        self.emit(event)
        self.reductions = [*self.reductions, self.state.position][-FOLDS_REMEMBERED:]

    def _open_calls(self) -> tuple[ToolCall, ...]:
        return self.state.round.calls("new") if self.state.round else ()

    def _stop_failed_turn(self) -> None:
        if failure := self.failure:
            self.failure = None
            self._stop_turn("outage" if failure.outage else "rejected")

    def _stop_turn(self, reason: e.StopReason) -> None:
        if self.state.turn and not self.state.turn.stopped:
            self.emit(e.TurnStopped(reason))

    def _with_distinct_ids(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Results then answer the calls that share an id in their order."""
        distinct = list(parts)
        taken: set[str] = set()
        for at, call in enumerate(parts):
            if isinstance(call, ToolCall):
                alias = call.id
                while alias in taken:
                    alias = f"{alias}_{at}"
                taken.add(alias)
                self._aliases.setdefault(call.id, []).append(alias)
                distinct[at] = replace(call, id=alias)
        return tuple(distinct)


def _remembering(state: State, reductions: int) -> State:
    return replace(state, view=replace(state.view, past=(state.view.past or ())[-reductions:]))
