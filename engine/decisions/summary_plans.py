"""Sizing a summary request so that it is rarely rejected."""

from bisect import bisect_right
from itertools import accumulate

from msgspec.structs import replace

from foldlog.engine.decisions.estimates import expected_input
from foldlog.engine.decisions.instructions import instruction
from foldlog.engine.decisions.output_cap import standing_refusal
from foldlog.engine.decisions.ranges import shortest_range, trimmed
from foldlog.projections.calibration import Calibration
from foldlog.projections.events import SummaryPlan
from foldlog.projections.outgoing import connection_of, measure, measure_summary
from foldlog.projections.policy import Policy
from foldlog.projections.send import SummaryAttempt
from foldlog.projections.state import State, smallest
from foldlog.projections.values import Value
from foldlog.projections.weight import weigh

_HEADROOM_TOKENS = 256
_HEADROOM_SHARE = 0.05
_LOWEST_HALVED_CAP_TOKENS = 512
_MODEST_ROOM_TOKENS = 8_192
"""That only tiny requests were accepted so far does not show that the window is tiny."""


class Draft(Value, frozen=True):
    """A summary request that has not been sent."""

    plan: SummaryPlan
    cap: int


def first_draft(state: State, policy: Policy, stop: int) -> Draft:
    whole = Draft(SummaryPlan("replay", stop, instruction(policy)), policy.summary_max_tokens)
    if not policy.estimates:
        return whole
    read = summariser_calibration(state).read_while_dropping if policy.learns_limits else None
    return _fitted(state, policy, whole, _room_after_rejection(state, policy) or read)


def replanned(state: State, policy: Policy, rejected: SummaryAttempt) -> Draft | None:
    """A smaller range, sized by the provider's count: of what it rejected, or of the part that it read."""
    failure, reply, cap = rejected.failure, rejected.completion, rejected.max_output_tokens
    if failure and failure.prompt_tokens:
        knows_window = summariser_calibration(state).believes(failure)
        room = None if knows_window else (failure.prompt_tokens + cap) * 3 // 4
    elif reply and reply.usage and reply.usage.input_tokens > _LOWEST_HALVED_CAP_TOKENS:
        room = reply.usage.input_tokens
    else:
        return None
    stop = trimmed(state, rejected.plan.stop - 1)
    return _fitted(state, policy, Draft(replace(rejected.plan, stop=stop), cap), room) if stop else None


def halved(state: State, policy: Policy, rejected: SummaryAttempt) -> Draft | None:
    plan, cap = rejected.plan, rejected.max_output_tokens
    stop = max(trimmed(state, plan.stop // 2), shortest_range(state))
    if stop >= plan.stop:
        return None
    if policy.estimates:  # a summary must be smaller than its input, and the cap may be what does not fit
        half = expected_input(summariser_calibration(state), rejected.weight) // 2
        cap = min(cap, max(half, _LOWEST_HALVED_CAP_TOKENS))
    return Draft(replace(plan, stop=stop), cap)


def summariser_calibration(state: State) -> Calibration:
    """Another model borrows the main one's counts until it has shown its own."""
    if state.summariser is None:
        return state.calibration
    own = state.summariser_calibration
    return own if own.anchor else replace(own, anchor=state.calibration.anchor)


def _summariser_window(state: State, policy: Policy) -> int | None:
    if state.summariser is None:
        return state.window(policy)
    learned = state.summariser_calibration.window if policy.learns_limits else None
    return smallest(state.summariser.context_window, learned)


def _room_after_rejection(state: State, policy: Policy) -> int | None:
    """What is known to fit, when a rejection named no window. Any declared one is then in doubt."""
    if state.summariser or not state.refusals:
        return None
    mark, learned = measure(state), state.calibration
    refusal = standing_refusal(state, policy, mark)
    if refusal is None or learned.believes(refusal.failure):
        return None
    rejected = expected_input(learned, mark.weight) + (refusal.max_output_tokens or 0)
    if learned.heaviest is None:
        return rejected // 2
    accepted = expected_input(learned, learned.heaviest.weight) + learned.heaviest.cap
    return max(min(rejected, accepted) * 9 // 10, min(rejected // 2, _MODEST_ROOM_TOKENS))


def _fitted(state: State, policy: Policy, draft: Draft, room: int | None) -> Draft:
    """The cap gives way first, and then the range."""
    calibration, window = summariser_calibration(state), _summariser_window(state, policy)
    most = least = max(1, min(draft.cap, room // 4)) if room else draft.cap
    if window:
        most, least = max(1, min(most, window // 4)), max(1, min(most, window // 8))
        room = smallest(room, max(1, window - max(_HEADROOM_TOKENS, int(window * _HEADROOM_SHARE))))
    if not room:
        return draft

    connection = connection_of(state, is_summary=True)
    fixed = measure_summary(state, replace(draft.plan, stop=0)).weight
    entries = tuple(state.view.entries)[: draft.plan.stop]
    weights = list(accumulate((weigh(entry, connection) for entry in entries), initial=fixed))
    cap = max(least, min(most, room - expected_input(calibration, weights[-1])))
    fitting = bisect_right(weights, room - cap, key=lambda weight: expected_input(calibration, weight)) - 1
    # The provider decides fit, so it is asked even when no range seems to.
    stop = max(trimmed(state, max(0, fitting)), shortest_range(state))
    return Draft(replace(draft.plan, stop=stop), cap)
