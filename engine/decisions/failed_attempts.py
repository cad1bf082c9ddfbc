"""Failures that are not about size: wait and retry, mend the request, or give up."""

from foldlog.engine.decisions.actions import Action, Fail, Note, Orders, Pause
from foldlog.engine.decisions.folding import fail_fold
from foldlog.projections.answers import Failure
from foldlog.projections.errors import ProviderError
from foldlog.projections.events import ReasoningOmitted, TurnStopped
from foldlog.projections.policy import Policy
from foldlog.projections.send import FailedAttempt
from foldlog.projections.state import State


def answer_failed_attempt(
    state: State, policy: Policy, attempt: FailedAttempt, orders: Orders
) -> Action | None:
    """None when the next request will differ in the right way without further ado."""
    failure = attempt.outcome.failure
    if not attempt.outcome.after_output:
        if failure.transient and (pause := _pause(state, policy, failure)):
            return pause
        if policy.learns_limits and _states_lower_cap(failure, attempt.request.max_output_tokens):
            return None
        if failure.refuses_reasoning and any(message.has_reasoning for message in state.view.messages()):
            return Note((ReasoningOmitted(),))
    if state.fold:
        return fail_fold(state.fold, "the summary request failed", failure, orders)
    if failure.outage or attempt.outcome.after_output:
        advice = "Nothing is lost: resume() goes on from here."
        return Fail((TurnStopped("outage"),), ProviderError(failure, advice))
    advice = "The user's message is still in the session. Mend the cause, then call retry()."
    return Fail((TurnStopped("rejected"),), ProviderError(failure, advice))


def _states_lower_cap(failure: Failure, sent: int | None) -> bool:
    limit = failure.output_limit if failure.kind == "output_cap" else None
    return bool(limit and (sent is None or limit < sent))


def _pause(state: State, policy: Policy, failure: Failure) -> Pause | None:
    asked = failure.retry_after_seconds
    if state.send.retries >= policy.retries or (asked or 0) > policy.max_retry_seconds:
        return None
    backoff = min(policy.retry_seconds * 2 ** min(state.send.retries, 32), policy.max_retry_seconds)
    return Pause(backoff if asked is None else asked)
