"""All that is known of a session at one position of its log."""

from functools import reduce
from operator import iadd
from typing import Literal

from msgspec.structs import replace

from foldlog.projections.answers import Completion
from foldlog.projections.baseline import Baseline, Meter
from foldlog.projections.calibration import Calibration
from foldlog.projections.hints import Hints
from foldlog.projections.markers import READ_BACK
from foldlog.projections.messages import Message
from foldlog.projections.policy import Policy
from foldlog.projections.send import Fold, Pending, Refusal, Send
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.totals import Totals
from foldlog.projections.turn import Round, Turn
from foldlog.projections.values import Value
from foldlog.projections.view import View

Signal = Literal["cut", "cut_below_cap", "cut_by_window", "dropping"]
Status = Literal["idle", "unfinished", "waiting", "stopped"]

NO_CONNECTION = Connection(wire="", model="")
_DEFAULT_POLICY = Policy()


class Mark(Value, frozen=True):
    """The digest and weight of a main request that holds the view's first `entries`."""

    entries: int
    digest: str
    weight: int


class State(Value, frozen=True):
    position: int = 0
    generation: int = 0
    """0 unless a deleted session had this id before."""
    parent: str | None = None
    labels: dict[str, str] | None = None
    inbox_position: int = 0
    """The last post that has entered the view."""

    policy: Policy = _DEFAULT_POLICY
    declared_policy: Policy | None = None
    """As the host gave it, before any hint was applied."""
    connection: Connection = NO_CONNECTION
    summariser: Connection | None = None
    system: tuple[Message, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    pins: tuple[tuple[str, Message], ...] = ()

    view: View = View()
    mark: Mark | None = None
    """The last main request, for as long as the view has only grown since."""
    reasoning_omitted_at: int = 0
    """No message before this position is shown with its reasoning."""
    reply: Completion | None = None
    turn: Turn | None = None
    round: Round | None = None
    send: Send = Send()
    fold: Fold | None = None
    pending: Pending | None = None
    refusals: tuple[Refusal, ...] = ()
    signals: tuple[Signal, ...] = ()
    """What the last reply showed that may call for a fold."""

    baseline: Baseline = Baseline()
    calibration: Calibration = Calibration()
    summariser_calibration: Calibration = Calibration()
    hints: Hints = ()
    totals: Totals = Totals()

    @property
    def fixed_messages(self) -> tuple[Message, ...]:
        """No fold or truncation touches these."""
        return (*self.system, *[message for _, message in self.pins])

    @property
    def opening(self) -> tuple[Message, ...]:
        """All that comes before the view's entries."""
        return self.fixed_messages + self.view.preface

    @property
    def shown(self) -> tuple[Message, ...]:
        """All that the model is shown."""
        return tuple(reduce(iadd, self.view.entries, list(self.opening)))  # twice as quick as chaining

    @property
    def offers_read_back(self) -> bool:
        return any(tool.name == READ_BACK and tool.handling != "host" for tool in self.tools)

    @property
    def status(self) -> Status:
        """`unfinished` work is either running somewhere now, or was interrupted."""
        if self.pending or self.fold:
            return "unfinished"
        if self.turn is None:
            return "idle"
        if self.turn.stopped not in (None, "outage"):
            return "stopped"
        if self.round and all(status == "deferred" for status in self.round.statuses.values()):
            return "waiting"
        return "unfinished"

    @property
    def at_step_boundary(self) -> bool:
        """The turn goes on, and nothing has yet been done towards its next reply."""
        busy = self.round or self.fold or self.pending or self.send.begun
        return self.turn is not None and not self.turn.stopped and not busy

    @property
    def resume_validity(self) -> Baseline:
        """The baseline that a new process would go on with."""
        return Baseline("crashed") if self.pending and not self.pending.request.summary else self.baseline

    @property
    def meter(self) -> Meter:
        return Meter(self.baseline.tokens, self.window(self.policy) or self.policy.target_window)

    def window(self, policy: Policy) -> int | None:
        """The smallest of what was declared and what was learned. Never invented."""
        learned = self.calibration.window if policy.learns_limits else None
        declared, own = policy.context_window, self.connection.context_window
        return smallest(declared, own, learned) if declared or learned else own or None

    def trigger(self, policy: Policy) -> int | None:
        return policy.trigger(self.window(policy))

    def refusal_of(self, digest: str, cap: int | None) -> Refusal | None:
        for refusal in reversed(self.refusals):
            if refusal.covers(digest, cap):
                return refusal
        return None

    def without_past(self) -> "State":
        return self if self.view.past is None else replace(self, view=replace(self.view, past=None))


def smallest(*limits: int | None) -> int | None:
    return min(filter(None, limits)) if any(limits) else None


BEGINNING = State(view=View(past=()))
"""The state before any event, set to remember the past."""
