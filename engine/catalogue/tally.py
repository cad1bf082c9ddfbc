"""What the catalogue counts of one session, from its own events alone. It holds no message text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from foldlog.engine.catalogue.results import Incident
from foldlog.engine.store.rows import damaged
from foldlog.projections import events as e
from foldlog.projections.totals import Totals

_NOTHING = Totals()


class Models(msgspec.Struct, frozen=True, array_like=True):
    """The models in use from `position` on."""

    position: int = 0
    main: str = ""
    summariser: str | None = None


_NO_MODELS = Models()


class Tally(msgspec.Struct, omit_defaults=True):
    number: int
    """The place of its first event in the order of the whole log."""
    position: int = 0
    started_ms: int = 0
    updated_ms: int = 0
    problem: str | None = None
    parent: str | None = None
    forked_from: str | None = None
    labels: dict[str, str] = {}
    posts: int = 0
    posts_read: int = 0
    models: list[Models] = []
    """Every change, since a fork may start from any position."""
    summarising: bool = False
    has_ended_a_turn: bool = False
    usage: dict[str, Totals] = {}
    incidents: dict[Incident, int] = {}

    @property
    def current_models(self) -> Models:
        return self.models[-1] if self.models else _NO_MODELS

    @property
    def unread_posts(self) -> int:
        return max(self.posts - self.posts_read, 0)

    def inherit(self, source: "Tally", position: int) -> None:
        """A fork goes on from `position` with its source's models, and with none of its bill."""
        self.position, self.models = position, [m for m in source.models if m.position <= position]

    def count(self, records: Sequence[e.Record]) -> None:
        self.started_ms, self.updated_ms = self.started_ms or records[0].at_ms, records[-1].at_ms
        for record in records:
            if record.position != self.position + 1 and not self.problem:
                self.problem = str(damaged(record.session, self.position + 1, "the event is missing"))
            self.position = record.position
            if counter := _COUNTERS.get(type(record.event)):
                counter(self, record.event)

    def _parent_set(self, event: e.ParentSet) -> None:
        self.parent = event.parent

    def _forked(self, event: e.Forked) -> None:
        self.forked_from = event.source

    def _labels_changed(self, event: e.LabelsChanged) -> None:
        self.labels = event.labels

    def _connection_changed(self, event: e.ConnectionChanged) -> None:
        self.models.append(Models(self.position, event.connection.model, self.current_models.summariser))

    def _summariser_changed(self, event: e.SummariserChanged) -> None:
        model = event.connection.model if event.connection else None
        self.models.append(Models(self.position, self.current_models.main, model))

    def _message_appended(self, event: e.MessageAppended) -> None:
        self.posts_read = event.inbox_position or self.posts_read

    def _request_started(self, event: e.RequestStarted) -> None:
        self.summarising = event.summary is not None
        self._charge(self._model_asked(), "requests")

    def _reply_received(self, event: e.ReplyReceived) -> None:
        model = self._model_asked()
        self.usage[model] = self.usage.get(model, _NOTHING).after_reply(
            event.completion.usage, self.summarising
        )
        self.has_ended_a_turn |= not (self.summarising or event.completion.message.calls)

    def _turn_stopped(self, event: e.TurnStopped) -> None:
        self.has_ended_a_turn |= event.reason != "outage"

    def _request_failed(self, event: e.RequestFailed) -> None:
        if event.failure.about_size:
            self._charge(self._model_asked(), "rejections")
            self._note("size_rejection")

    def _folded(self, event: e.Folded) -> None:
        self._charge(self._model_asked(), "folds")

    def _fold_failed(self, event: e.FoldFailed) -> None:
        self._note("failed_fold")

    def _truncated(self, event: e.Truncated) -> None:
        self._charge(self.current_models.main, "truncations")
        self._note("truncation")

    def _hint_raised(self, event: e.HintRaised) -> None:
        if event.hint.kind == "provider_dropping":
            self._note("dropping")

    def _tool_finished(self, event: e.ToolFinished) -> None:
        if event.outcome == "unknown":
            self._note("unknown_outcome")

    def _model_asked(self) -> str:
        models = self.current_models
        return (self.summarising and models.summariser) or models.main

    def _charge(self, model: str, count: str) -> None:
        used = self.usage.get(model, _NOTHING)
        self.usage[model] = replace(used, **{count: getattr(used, count) + 1})

    def _note(self, incident: Incident) -> None:
        self.incidents[incident] = self.incidents.get(incident, 0) + 1


_COUNTERS: dict[type[e.Event], Callable[[Tally, Any], None]] = {
    e.ParentSet: Tally._parent_set,
    e.Forked: Tally._forked,
    e.LabelsChanged: Tally._labels_changed,
    e.ConnectionChanged: Tally._connection_changed,
    e.SummariserChanged: Tally._summariser_changed,
    e.MessageAppended: Tally._message_appended,
    e.RequestStarted: Tally._request_started,
    e.ReplyReceived: Tally._reply_received,
    e.TurnStopped: Tally._turn_stopped,
    e.RequestFailed: Tally._request_failed,
    e.Folded: Tally._folded,
    e.FoldFailed: Tally._fold_failed,
    e.Truncated: Tally._truncated,
    e.HintRaised: Tally._hint_raised,
    e.ToolFinished: Tally._tool_finished,
}


def summed(totals: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*map(astuple, totals), strict=True)))
