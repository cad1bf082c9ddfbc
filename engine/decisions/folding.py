"""One fold, from its first summary request to its checkpoint or its failure."""

from collections.abc import Sequence

from msgspec.structs import replace

from foldlog.engine.decisions.actions import Action, Ask, Fail, Note, Orders
from foldlog.engine.decisions.fragments import is_piece
from foldlog.engine.decisions.instructions import REPAIRS, SHORTEN, instruction
from foldlog.engine.decisions.ladder import as_transcript, next_rung
from foldlog.engine.decisions.proactive import is_at_ceiling
from foldlog.engine.decisions.ranges import is_protected
from foldlog.engine.decisions.summary_plans import Draft, first_draft, halved, summariser_calibration
from foldlog.engine.decisions.summary_quality import Verdict, judge
from foldlog.projections.answers import Failure
from foldlog.projections.errors import FoldError, ProviderError
from foldlog.projections.events import Folded, FoldFailed, RequestStarted, SummaryPlan, TurnStopped
from foldlog.projections.outgoing import measure_summary
from foldlog.projections.policy import Policy
from foldlog.projections.send import Fold, SummaryAttempt
from foldlog.projections.state import State

_REASONS: dict[Verdict, str] = {
    "too_large": "every summary request was too large",
    "refused": "the provider refused the summary request",
    "tool_call": "the model answered with a tool call",
    "cut": "the summary was cut off at the output limit",
    "empty": "the summary was empty",
    "thin": "the summary was too short for what it would replace",
    "bloated": "the summary was no smaller than what it would replace",
}


def advance_fold(state: State, policy: Policy, fold: Fold, orders: Orders) -> Action:
    attempts = list(fold.attempts)
    while isinstance(step := _next_step(state, policy, fold, attempts, orders), Draft):
        limit = summariser_calibration(state).output_limit if policy.learns_limits else None
        mark, cap = measure_summary(state, step.plan), min(step.cap, limit or step.cap)
        refusal = state.refusal_of(mark.digest, cap)
        if refusal is None:
            return Ask(RequestStarted(mark.digest, mark.weight, cap, True, orders.streamed, step.plan))
        # An earlier fold already had this answer, so go on down the ladder without asking again.
        attempts.append(SummaryAttempt(step.plan, mark.weight, cap, failure=refusal.failure))
    return step


def fail_fold(fold: Fold, reason: str, failure: Failure | None, orders: Orders) -> Action:
    """An outage of the summariser is raised, so that it never leads to a truncation."""
    outage = failure if failure and failure.outage else None
    failed = FoldFailed(reason, outage)
    if not (orders.awaits_fold or (fold.cause == "rejection" and outage)):
        return Note((failed,))
    if outage:
        error = ProviderError(outage, "This was the summary request of a fold. The view is as it was.")
        return Fail((failed,) if fold.cause == "manual" else (failed, TurnStopped("outage")), error)
    explanation = f"The fold failed: {reason}. The view is as it was.\n{failure or ''}"
    return Fail((failed,), FoldError(explanation.strip()))


def _next_step(
    state: State, policy: Policy, fold: Fold, attempts: Sequence[SummaryAttempt], orders: Orders
) -> Draft | Action:
    if not attempts:
        return first_draft(state, policy, fold.stop)
    last = attempts[-1]
    verdict = judge(state, policy, last)
    if verdict == "good" and (not is_piece(last.plan) or (last.plan.start, last.plan.stop) == (0, fold.stop)):
        return _checkpoint(state, last)

    draft = _next_draft(state, policy, fold, attempts, verdict)
    if draft is None and _truncation_would_follow(state, policy, fold):
        if thin := [attempt for attempt in attempts if judge(state, policy, attempt) == "thin"]:
            return _checkpoint(state, thin[-1])
        if verdict in ("cut", "empty"):
            draft = _second_chance(state, policy, attempts)
    return draft or fail_fold(fold, _REASONS.get(verdict, _REASONS["too_large"]), last.failure, orders)


def _next_draft(
    state: State, policy: Policy, fold: Fold, attempts: Sequence[SummaryAttempt], verdict: Verdict
) -> Draft | None:
    if verdict in ("good", "too_large"):  # a good one here is only a fragment, or a merge of some
        return next_rung(state, policy, fold, attempts)
    may_change_form = attempts[-1].plan.form == "replay" and "transcript" in policy.summary_ladder
    if verdict in ("tool_call", "refused") and may_change_form:
        return as_transcript(attempts[-1])
    if verdict == "refused":
        return None
    draft = _revised(attempts, verdict)
    if draft is None and verdict == "cut" and is_piece(attempts[-1].plan):  # it left its summary no room
        return next_rung(state, policy, fold, attempts)
    return draft


def _truncation_would_follow(state: State, policy: Policy, fold: Fold) -> bool:
    if fold.cause == "rejection":
        return "truncate" in policy.recovery
    return fold.proactive and is_at_ceiling(state, policy)


def _second_chance(state: State, policy: Policy, attempts: Sequence[SummaryAttempt]) -> Draft | None:
    """Once, half the range: a model that ran out of output on the whole may manage that."""
    last = attempts[-1]
    revised_ranges = {attempt.plan.stop for attempt in attempts if attempt.plan.revision}
    half = halved(state, policy, last) if "halve" in policy.summary_ladder else None
    if half is None or len(revised_ranges) > 1:
        return None
    return Draft(SummaryPlan(last.plan.form, half.plan.stop, instruction(policy)), last.max_output_tokens)


def _revised(attempts: Sequence[SummaryAttempt], verdict: Verdict) -> Draft | None:
    """One shortening pass and one repair pass for each summary."""
    last = attempts[-1]
    plan = last.plan
    if verdict == "cut":
        plan = replace(plan, revision="shorten", instruction=f"{plan.instruction}\n\n{SHORTEN}")
    else:
        advice = REPAIRS.get(verdict, REPAIRS["empty"])
        plan = replace(plan, revision="repair", instruction=f"{plan.instruction}\n\n{advice}")
    passes_used = [done.plan.revision for done in attempts if _subject(done.plan) == _subject(plan)]
    return None if plan.revision in passes_used else Draft(plan, last.max_output_tokens)


def _subject(plan: SummaryPlan) -> object:
    return plan.start, plan.stop, plan.merges


def _checkpoint(state: State, attempt: SummaryAttempt) -> Note:
    assert attempt.completion
    covered = tuple(state.view.entries)[: attempt.plan.stop]
    kept = tuple(entry[0].position for entry in covered if is_protected(state, entry))
    return Note((Folded(attempt.completion.message.text.strip(), covered[-1][-1].position, kept),))
