"""One pass over a session, which turns its events into small facts."""

import re
from collections.abc import Callable
from copy import copy
from math import inf
from typing import Any, NamedTuple

from foldlog.engine.names import call_key
from foldlog.projections import events as e
from foldlog.projections.answers import CUTS, Completion, Failure
from foldlog.projections.policy import Policy
from foldlog.projections.state import BEGINNING, State
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.facts import (
    ErrorFacts,
    Happening,
    HappeningKind,
    Outcome,
    RequestFacts,
)
from foldlog.replay.forensics.inventory import Inventory
from foldlog.replay.forensics.ruler import Ruler
from foldlog.replay.pages import Page
from foldlog.replay.wording import counted

ERROR_CHARACTERS = 600
PAIR_BREAKS = {"unanswered_call": "A call had no result", "orphan_result": "A result had no call"}
LOOP_FOLDS, LOOP_STEPS = 3, 2
"""A loop is this many folds in a row, with at most this many steps from one to the next."""
_FULL_SHARE = 0.99
_NO_PAGE = Page("", BEGINNING)

_PAIRING = re.compile(
    r"tool_use.{0,80}tool_result|tool_result.{0,80}tool_use|tool_calls?.{0,80}(?:followed by|respon)"
    r"|role.{0,4}tool.{0,60}tool_calls|no tool (?:output|call) found|toolResult.{0,80}toolUse"
    r"|function (?:response|call) (?:turn|parts)"
    r"|tool (?:call|result).{0,60}(?:no|without) .{0,30}(?:result|call)",
    re.IGNORECASE | re.DOTALL,
)


OnFork = Callable[["Survey", str, State], None]
"""Gets a fork's source and its state, when all that the fork inherits has been read."""


class Result(NamedTuple):
    """Enough of a tool result to tell what a parent heard of its child."""

    call_key: str
    reply_position: int
    position: int
    is_error: bool


class Survey:
    def __init__(self, session: str, discretion: Discretion, charts: bool, on_fork: OnFork) -> None:
        """With `charts`, every request is described. Otherwise only those that an incident may name are."""
        self.session, self._discretion, self._charts = session, discretion, charts
        self.name, self._on_fork = discretion.name("session", session), on_fork
        self.lines: list[int | None] = [None]
        """By position."""
        self.imported = False
        self.relayed = False
        """A gateway recorded it."""
        self.model = ""
        self.parent: e.ParentSet | None = None
        self._inventory, self._ruler = Inventory(discretion, self.lines), Ruler()
        self._page = _NO_PAGE
        self._origin: str | None = None
        self._stated_window: int | None = None
        self._only_grew = self._partly_hidden = False
        self._wary = False
        """An incident that no error marks may name the next step."""
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.requests: list[RequestFacts] = []
        self.steps: list[RequestFacts] = []
        """The main requests that were accepted."""
        self.troubled: list[RequestFacts] = []
        """The requests that failed, were cut, or got a flat count."""
        self.happenings: list[Happening] = []
        self.policies: dict[int, Policy] = {}
        """By number, for each foldlog request that went wrong."""
        self.results: list[Result] = []
        self.irregularities: list[tuple[int, e.Irregularity]] = []
        self.pair_breaks: list[tuple[int, str]] = []
        """Where the transcript itself has a broken pair, and of which kind."""
        self.tool_calls = self._first_of_model = 0
        self._steps_before_fold = -1

    def for_fork(self, session: str, position: int) -> "Survey":
        """A copy of this one, which has read through `position`, to go on through what a fork inherits."""
        twin = copy(self)
        twin._start_afresh()
        twin._page = _NO_PAGE
        twin.session, twin.name = session, self._discretion.name("session", session)
        twin.lines, twin.requests = self.lines[: position + 1], [*map(copy, self.requests[-1:])]
        twin._inventory, twin._ruler = self._inventory.copy(twin.lines), copy(self._ruler)
        return twin

    def read(self, page: Page) -> None:
        self.lines += page.lines
        self._page, before = page, page.before
        for event, after in zip(page.events, page.states, strict=True):
            _NOTES[type(event)](self, event, before, after)
            before = after
        self._page = _NO_PAGE
        if page.last:
            self._inventory.forget()

    def _started(self, started: e.RequestStarted, before: State, after: State) -> None:
        window, page = before.window(before.policy), self._page
        self._partly_hidden = started.imported
        request = RequestFacts(
            len(self.requests) + 1,
            after.position,
            self.lines[after.position],
            page.stamps[before.position - page.before.position],
            started.summary is not None,
            started.digest,
            started.max_output_tokens,
            window,
            None if started.imported else before.policy.trigger(window),
            before.baseline.tokens,
            started.weight,
            self._stated_window,
            self._ruler.estimate(started.weight),
            self._ruler.density if started.imported else inf,
        )
        self.requests.append(request)
        if started.summary:
            self._inventory.describe_summary(request, before, started.summary)
            return
        self._inventory.sent(request, before)
        if request.removed_count:
            self._only_grew = False
        if self._charts or self._wary:
            self._inventory.describe_last()

    def _accepted(self, event: e.ReplyReceived, before: State, after: State) -> None:
        request, reply = self.requests[-1], event.completion
        request.outcome = _cut_outcome(request, reply) if reply.finish in CUTS else "accepted"
        request.flat = after.calibration.flats > before.calibration.flats
        if usage := reply.usage:
            request.output_tokens = usage.output_tokens
            if not usage.server_tools:
                self._measured(request, usage.input_tokens)
        if request.flat or request.outcome != "accepted":
            self._went_wrong(before)
        if not request.is_summary:
            if len(self.steps) == self._steps_before_fold:
                self._inventory.set_last_aside()
            self.steps.append(request)
            self._inventory.step_accepted()
            self._wary = False
            if after.round:
                self.tool_calls += len(after.round.statuses)

    def _failed(self, event: e.RequestFailed, before: State, after: State) -> None:
        request, failure = self.requests[-1], event.failure
        request.outcome = "rejected" if failure.about_size else "failed"
        request.error = self._error_facts(failure)
        self._went_wrong(before)
        if failure.kind != "context_overflow":
            return
        if failure.prompt_tokens:
            self._measured(request, failure.prompt_tokens)
        if failure.window and request.is_summary and before.summariser:
            request.stated_window = failure.window
        elif failure.window and failure.window != self._stated_window:
            for earlier in self.requests[self._first_of_model :]:
                earlier.stated_window = earlier.stated_window or failure.window
            request.stated_window = self._stated_window = failure.window
            self._first_of_model = len(self.requests)

    def _measured(self, request: RequestFacts, tokens: int) -> None:
        if not request.is_summary:
            self._ruler.learn(tokens, request.weight, self._only_grew)
            self._only_grew = True
        request.input_tokens, request.measured = tokens, True
        if self._partly_hidden:
            request.max_density = self._ruler.density

    def _error_facts(self, failure: Failure) -> ErrorFacts:
        about_pairing = failure.kind in ("invalid_request", "unknown") and _PAIRING.search(
            failure.body[:4096]
        )
        return ErrorFacts(
            failure.kind,
            self._discretion.text(failure.body, ERROR_CHARACTERS),
            failure.status,
            failure.completion_tokens,
            failure.window,
            failure.output_limit,
            bool(about_pairing),
            failure.transient,
        )

    def _went_wrong(self, state: State) -> None:
        self.troubled.append(self.requests[-1])
        self._inventory.describe_recent()
        if state.pending and not state.pending.request.imported:
            self.policies[len(self.requests)] = state.policy

    def _interrupted(self, event: e.Event, before: State, after: State) -> None:
        self.requests[-1].outcome = "interrupted"

    def _appended(self, event: e.MessageAppended, before: State, after: State) -> None:
        self.tool_calls += len(event.message.calls)

    def _tool_finished(self, event: e.ToolFinished, before: State, after: State) -> None:
        if self.imported:  # its importer reports a hidden failure itself
            return
        assert before.round
        result = event.result
        reply = before.round.reply
        key = call_key(self.session, before, next(c for c in reply.calls if c.id == result.call_id))
        self.results.append(Result(key, reply.position, after.position, result.is_error))

    def _irregular(self, event: e.Irregularity, before: State, after: State) -> None:
        self.irregularities.append((after.position, event))
        if event.kind in PAIR_BREAKS:
            self.pair_breaks.append((after.position, event.kind))
            if not (self.requests and self.requests[-1].measured):
                self._inventory.describe_recent()
                self._wary = True

    def _connected(self, event: e.Event, before: State, after: State) -> None:
        self.model = after.connection.model and self._discretion.name("model", after.connection.model)
        self.relayed = after.connection.relayed
        if after.connection.origin != self._origin:
            if self.requests:
                self._happened("new_model", after)
            self._origin, self._stated_window = after.connection.origin, None
            self._first_of_model, self._only_grew = len(self.requests), False

    def _noted(self, event: e.Event, before: State, after: State) -> None:
        match event:
            case e.Imported():
                self.imported = True
            case e.ParentSet():
                self.parent = event
            case e.Forked():  # what it inherits belongs to its source's story
                if not self._page.inherited_from:
                    self._on_fork(self, event.source, before)
                self.parent = None
                self._start_afresh()
            case e.Folded():
                if self._steps_before_fold >= len(self.steps) - LOOP_STEPS:  # a loop names its first step
                    self._inventory.describe_set_aside()
                self._steps_before_fold = len(self.steps)
                self._happened("fold", after, before.fold.cause if before.fold else "")
            case e.FoldFailed():
                self._happened("fold_failed", after, event.reason)
            case e.Truncated():
                self._happened("truncation", after, _truncation(event))
            case e.Unfolded():
                self._happened("unfold", after)
            case e.MessageEdited() | e.MessageDeleted() | e.Rewound():
                self._happened("revision", after)
            case e.TurnStopped():
                self._happened("stop", after, event.reason)
            case e.TurnContinued(retry=True):
                self._happened("retry", after)
            case e.PolicyChanged() | e.HintApplied() if self.requests and before.policy != after.policy:
                self._happened("new_policy", after)

    def _happened(self, kind: HappeningKind, after: State, detail: str = "") -> None:
        position = after.position
        self.happenings.append(Happening(kind, len(self.requests), position, self.lines[position], detail))


def _cut_outcome(request: RequestFacts, reply: Completion) -> Outcome:
    """Many providers give the same reason when the window stops a reply as when its cap does."""
    usage, cap, window = reply.usage, request.max_output_tokens, request.real_window
    if reply.finish == "window":
        return "cut_by_window"
    if not usage or request.is_summary or (cap and usage.output_tokens >= cap):
        return "cut"
    is_full = usage.input_tokens + usage.output_tokens >= window * _FULL_SHARE if window else bool(cap)
    return "cut_by_window" if is_full else "cut"


def _truncation(cut: e.Truncated) -> str:
    parts = [
        cut.elided and f"left out {counted(len(cut.elided), 'old result')}",
        cut.dropped and f"dropped {counted(len(cut.dropped), 'old round')}",
        cut.clipped and f"clipped {counted(len(cut.clipped), 'result')}",
        cut.without_media and f"left media out of {counted(len(cut.without_media), 'message')}",
        cut.summary_characters is not None and "clipped the summary",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


_NOTES: dict[type[e.Event], Callable[[Survey, Any, State, State], None]] = {
    **dict.fromkeys(e.EVENT_TYPES.values(), Survey._noted),
    e.RequestStarted: Survey._started,
    e.ReplyReceived: Survey._accepted,
    e.RequestFailed: Survey._failed,
    e.RequestInterrupted: Survey._interrupted,
    e.MessageAppended: Survey._appended,
    e.ToolFinished: Survey._tool_finished,
    e.Irregularity: Survey._irregular,
    e.ConnectionChanged: Survey._connected,
}
