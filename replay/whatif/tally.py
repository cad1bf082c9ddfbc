"""The figures of one run, recorded or replayed."""

from typing import Literal

from msgspec import Struct

from foldlog.projections import events as e
from foldlog.projections.calibration import FLATS_TO_CONFIRM
from foldlog.projections.state import State

Outcome = Literal["finished", "unfinished", "overflowed", "failed", "goes_on"]
"""How it ended. `goes_on`: a request that failed in the recording is accepted, and no reply is recorded."""


class Tally(Struct):
    outcome: Outcome = "finished"
    steps: int = 0
    requests: int = 0
    """Summary requests included, and interrupted ones left out."""
    rejections: int = 0
    overflowed_turns: int = 0
    dropping_requests: int = 0
    """Those whose count did not grow with the view, once that has happened twice."""
    folds: int = 0
    failed_folds: int = 0
    truncations: int = 0
    archived_results: int = 0
    peak_input_tokens: int | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    summary_tokens: int = 0
    """The part of the input and output that summary requests used."""
    estimated: bool = False
    """The token figures are estimates, and not a provider's counts."""

    def add(self, event: e.Event, before: State, after: State) -> None:
        match event:
            case e.ReplyReceived():
                self._add_reply(event, before, after)
            case e.RequestFailed():
                self.requests += 1
                self.rejections += event.failure.about_size
            case e.TurnStopped("rejected") if before.send.refusal and not before.send.failed_attempt:
                self.overflowed_turns += 1
                self.outcome = "overflowed"
            case e.TurnStopped(reason):
                self.outcome = "failed" if reason in ("rejected", "outage", "cut") else "unfinished"
            case e.Folded():
                self.folds += 1
            case e.FoldFailed():
                self.failed_folds += 1
            case e.Truncated():
                self.truncations += 1
            case e.ToolFinished() | e.MessageEdited():
                self.archived_results += event.artifact is not None

    def go_on(self, input_tokens: int) -> None:
        """One more request is accepted, whose reply is unknown."""
        self.outcome = "goes_on"
        self.requests += 1
        self.input_tokens += input_tokens
        self.peak_input_tokens = max(self.peak_input_tokens or 0, input_tokens)

    def _add_reply(self, event: e.ReplyReceived, before: State, after: State) -> None:
        self.requests += 1
        usage, is_summary = event.completion.usage, before.pending and before.pending.request.summary
        if usage:
            self.input_tokens += usage.input_tokens
            self.output_tokens += usage.output_tokens
        if is_summary:
            self.summary_tokens += usage.input_tokens + usage.output_tokens if usage else 0
            return
        self.steps += 1
        self.outcome = "unfinished" if after.turn else "finished"
        if usage:
            self.peak_input_tokens = max(self.peak_input_tokens or 0, usage.input_tokens)
        if (flats := after.calibration.flats) > before.calibration.flats and flats >= FLATS_TO_CONFIRM:
            self.dropping_requests += FLATS_TO_CONFIRM if flats == FLATS_TO_CONFIRM else 1
