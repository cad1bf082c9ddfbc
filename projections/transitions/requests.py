"""How requests and their outcomes change the state."""

from typing import Any

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.answers import CUTS, Completion
from foldlog.projections.calibration import FLATS_TO_CONFIRM
from foldlog.projections.errors import Misuse
from foldlog.projections.hints import Hints, without
from foldlog.projections.outgoing import fixed_weight
from foldlog.projections.send import NO_ATTEMPTS, FailedAttempt, Pending, Refusal, SummaryAttempt
from foldlog.projections.state import Mark, Signal, State
from foldlog.projections.transitions.common import present
from foldlog.projections.transitions.conversation import turn_after_reply
from foldlog.projections.turn import Round

_REFUSALS_KEPT = 256


def request_started(state: State, event: e.RequestStarted, position: int) -> State:
    if state.pending:
        raise Misuse("The previous request has no outcome.")
    entries, is_main = state.view.entries.length, event.summary is None
    return replace(
        state,
        position=position,
        pending=Pending(event, entries),
        mark=Mark(entries, event.digest, event.weight) if is_main else state.mark,
        send=replace(state.send, failed_attempt=None, begun=is_main or state.send.begun),
        totals=replace(state.totals, requests=state.totals.requests + 1),
    )


def reply_received(state: State, event: e.ReplyReceived, position: int) -> State:
    pending, reply = present(state.pending, "request to answer"), event.completion
    request, usage, is_cut = pending.request, reply.usage, reply.finish in CUTS
    totals = state.totals.after_reply(usage, request.summary is not None)
    if request.summary:
        calibration = state.calibration if state.summariser else state.calibration.having_fitted(request)
        state = replace(state, position=position, pending=None, totals=totals, calibration=calibration)
        return _with_attempt(state, request, completion=reply)

    calibration = state.calibration.after_acceptance(request, usage)
    signals = _cut_signals(request, reply) if is_cut else ()
    if state.calibration.flats < FLATS_TO_CONFIRM <= calibration.flats:
        signals += ("dropping",)
    message = replace(reply.message, position=position, cut=is_cut)
    reply, open_round = Completion(message, usage, reply.finish), Round.of(message)
    return replace(
        state,
        position=position,
        view=state.view.inserted(pending.entries, message),
        reply=reply,
        turn=turn_after_reply(state, reply, open_round, pending.entries),
        round=open_round,
        send=NO_ATTEMPTS,
        pending=None,
        signals=signals,
        baseline=state.baseline.measured(usage),
        calibration=calibration if state.mark else replace(calibration, reference=None),
        hints=state.hints and _hints_that_stand(state.hints, reply),
        totals=totals,
    )


def _hints_that_stand(hints: Hints, reply: Completion) -> Hints:
    hints = without(hints, "compact_and_retry")
    hints = without(hints, "usage_missing") if reply.usage else hints
    return hints if reply.cut else without(hints, "reply_cut")


def _cut_signals(request: e.RequestStarted, reply: Completion) -> tuple[Signal, ...]:
    if reply.finish == "window":
        return ("cut", "cut_by_window")
    if reply.usage and reply.usage.output_tokens < (request.max_output_tokens or 0):
        return ("cut", "cut_below_cap")
    return ("cut",)


def request_failed(state: State, event: e.RequestFailed) -> State:
    request, failure = present(state.pending, "request to fail").request, event.failure
    state = replace(state, pending=None)
    if request.summary and state.summariser:
        learned = state.summariser_calibration.after_failure(request, failure, fixed_weight=0)
        state = replace(state, summariser_calibration=learned)
    else:
        learned = state.calibration.after_failure(request, failure, fixed_weight(state))
        state = replace(state, calibration=learned)
    if failure.about_size:
        refusal = Refusal(request.digest, request.max_output_tokens, failure)
        state = replace(
            state,
            refusals=(*state.refusals, refusal)[-_REFUSALS_KEPT:],
            send=state.send if request.summary else replace(state.send, refusal=refusal),
            totals=replace(state.totals, rejections=state.totals.rejections + 1),
        )
    if request.summary and not (failure.outage or failure.kind == "output_cap" or failure.refuses_reasoning):
        return _with_attempt(state, request, failure=failure)
    if failure.about_size and not event.after_output:
        return state
    return replace(state, send=replace(state.send, failed_attempt=FailedAttempt(request, event)))


def _with_attempt(state: State, request: e.RequestStarted, **answer: Any) -> State:
    fold, plan = present(state.fold, "fold under way"), present(request.summary, "summary plan")
    attempt = SummaryAttempt(plan, request.weight, request.max_output_tokens or 0, **answer)
    fold = replace(fold, attempts=(*fold.attempts, attempt))
    return replace(state, fold=fold, send=replace(state.send, retries=0))


def request_interrupted(state: State, event: e.RequestInterrupted) -> State:
    present(state.pending, "request to interrupt")
    baseline = state.resume_validity if event.cause == "crash" else state.baseline
    return replace(state, pending=None, baseline=baseline)


def retry_scheduled(state: State, event: e.RetryScheduled) -> State:
    return replace(state, send=replace(state.send, failed_attempt=None, retries=state.send.retries + 1))
