"""The hints that a provider's answer calls for."""

from collections.abc import Iterator

from foldlog.engine.decisions.estimates import expected_input
from foldlog.projections.answers import Completion, Failure
from foldlog.projections.events import HintRaised, ReplyReceived, RequestFailed
from foldlog.projections.hints import Hint, HintAction, HintKind
from foldlog.projections.outgoing import measure
from foldlog.projections.policy import Policy
from foldlog.projections.state import State

_DROPPING_TARGET_SHARE = 0.8
_LEAP = 2
"""After a request grows this many times over, the last accepted input says little about the window."""


def hints_after(state: State, policy: Policy, outcome: ReplyReceived | RequestFailed) -> list[HintRaised]:
    """`state` has the outcome of a main request in it. A hint is not repeated while its facts stand."""
    if isinstance(outcome, ReplyReceived):
        hints = _after_acceptance(state, policy, outcome.completion)
    else:
        hints = _after_rejection(state, policy, outcome.failure)
    return [HintRaised(hint) for hint in hints if hint not in state.hints]


def listed_window_hint(policy: Policy, window: int) -> Hint:
    text = f"The model is listed with a window of {window:,} tokens. Set that, to fold in time."
    setting: HintAction = "context_window" if policy.trigger_ratio else "target_window"
    return Hint("listed_window", text, {"listed_window": window}, setting, window)


def _after_acceptance(state: State, policy: Policy, reply: Completion) -> Iterator[Hint]:
    if reply.usage is None:
        yield Hint("usage_missing", "The provider reports no usage, so only a rejection can start a fold.")
    if reply.cut:
        yield _reply_cut(policy, reply)
    if state.calibration.flat:
        highest = state.calibration.highest_input
        target = max(1, int(highest * _DROPPING_TARGET_SHARE))
        text = (
            f"The view grew and the count did not: the provider may drop context past {highest:,} tokens. "
            f"Set the target window to {target:,}."
        )
        if target != policy.target_window:  # or else this very hint has been applied
            yield Hint("provider_dropping", text, {"highest_input": highest}, "target_window", target)
    first = state.baseline.first_after_fold
    if first and first == state.baseline.tokens and (trigger := state.trigger(policy)) and first > trigger:
        text = (
            f"After a fold the context is {first:,} tokens, still above the trigger of {trigger:,}. "
            "Folds wait until it has grown. Raise the target, or shorten the system text, tools and pins."
        )
        facts = {"baseline": first, "trigger": trigger}
        if trigger == policy.target_window:
            yield Hint("trigger_unreachable", text, facts, "target_window", first * 3 // 2)
        else:
            yield Hint("trigger_unreachable", text, facts)


def _after_rejection(state: State, policy: Policy, failure: Failure) -> Iterator[Hint]:
    if failure.kind in ("unknown", "invalid_request") and not failure.refuses_reasoning:
        text = "The request was rejected for a reason that was not recognised. If it is size, a fold helps."
        yield Hint("compact_and_retry", text, action="compact_and_retry")
    if failure.about_size and not _window_explains(state, policy, failure):
        yield from _lower_target(state, policy)


def _reply_cut(policy: Policy, reply: Completion) -> Hint:
    cap = policy.max_output_tokens
    if not policy.folds_after_every_cut and cap and reply.usage and reply.usage.output_tokens >= cap:
        text = f"The reply was cut off at max_output_tokens={cap:,}. Its tool calls were not run."
        return Hint("reply_cut", text)
    text = "The reply was cut off by the output cap or the window. Its tool calls were not run."
    return Hint("reply_cut", text, action="compact")


def _window_explains(state: State, policy: Policy, failure: Failure) -> bool:
    """The policy folds by a window, and the rejection gives no reason to doubt it."""
    window = state.window(policy)
    if not (window and policy.trigger_ratio):
        return False
    if failure.window:
        return window <= failure.window
    rejected_tokens = expected_input(state.calibration, measure(state).weight) if policy.estimates else 0
    return rejected_tokens > window * policy.trigger_ratio


def _lower_target(state: State, policy: Policy) -> Iterator[Hint]:
    target, baseline, accepted = policy.target_window, state.baseline.tokens, state.calibration.accepted
    kind: HintKind
    if target is None:
        kind, text = "window_unset", "The provider rejected a request for size, and no target window is set."
    elif baseline is not None and baseline < target:
        kind = "window_too_large"
        text = f"The provider rejected a request for size below the target of {target:,}."
    else:
        return
    if accepted is None or (policy.estimates and measure(state).weight > accepted.weight * _LEAP):
        yield Hint(kind, text)
    else:
        text += f" Set it to {accepted.tokens:,}, the last input that was accepted."
        yield Hint(kind, text, {"last_accepted_input": accepted.tokens}, "target_window", accepted.tokens)
