"""`decide`: the next action, from the state alone. Live sessions, crash recovery and replay all run it.

It is asked only while no effect is in flight, so an intent with no outcome means that a process died.
"""

from foldlog.engine.decisions.actions import Action, Ask, Fail, Note, Orders, Rest
from foldlog.engine.decisions.calls import settle_calls
from foldlog.engine.decisions.failed_attempts import answer_failed_attempt
from foldlog.engine.decisions.folding import advance_fold
from foldlog.engine.decisions.output_cap import main_request, output_cap, standing_refusal
from foldlog.engine.decisions.proactive import act_before_sending
from foldlog.engine.decisions.recovery import recover
from foldlog.projections.errors import StepLimitReached
from foldlog.projections.events import RequestInterrupted, TurnStopped
from foldlog.projections.policy import Policy
from foldlog.projections.state import State
from foldlog.projections.turn import Turn

MAX_CUTS_IN_A_ROW = 3


def decide(state: State, policy: Policy, orders: Orders) -> Action:
    """Finishes what is open, from the inside out: the request, the fold, the round, and then the turn."""
    if state.pending:
        return Note((RequestInterrupted("crash"),))
    failed = state.send.failed_attempt
    if failed and (action := answer_failed_attempt(state, policy, failed, orders)):
        return action
    if state.fold:
        return advance_fold(state, policy, state.fold, orders)
    if state.round:
        return settle_calls(state, state.round, orders)
    if state.turn is None or state.turn.stopped:
        return Rest()
    return _stop_at_limits(state.turn, orders) or _send(state, policy, orders)


def _stop_at_limits(turn: Turn, orders: Orders) -> Action | None:
    if turn.cuts >= MAX_CUTS_IN_A_ROW:
        return Note((TurnStopped("cut"),))
    if turn.steps >= orders.max_steps:
        error = StepLimitReached(f"The turn has taken {turn.steps} steps. retry() lets it go on.")
        return Fail((TurnStopped("step_limit"),), error)
    return None


def _send(state: State, policy: Policy, orders: Orders) -> Action:
    """A request rejected for size is never sent again. Any other goes out, after any proactive fold."""
    mark = orders.measure(state)
    if refusal := standing_refusal(state, policy, mark):
        return recover(state, policy, refusal, mark, orders)
    if action := act_before_sending(state, policy, mark):
        return action
    cap = output_cap(state, policy, mark.weight)
    return Ask(main_request(state, policy, mark, cap, orders))
