"""What `decide` can ask for. An action's events are durable before its effect begins."""

from collections.abc import Callable

from foldlog.projections.errors import FoldlogError
from foldlog.projections.events import Event, RequestStarted
from foldlog.projections.messages import ToolCall
from foldlog.projections.outgoing import measure
from foldlog.projections.state import Mark, State
from foldlog.projections.values import Value

MAX_STEPS = 1_000


class Orders(Value, frozen=True, gc=True):
    """What the caller wants of this stretch of work. Unlike the policy, it is not recorded."""

    streamed: bool = False
    host_runs_tools: bool = False
    max_steps: int = MAX_STEPS
    measure: Callable[[State], Mark] = measure
    """Or a quicker way to the same mark, from a caller that remembers more than the state does."""
    awaits_fold: bool = False
    """The caller asked for the fold under way. Otherwise a manual fold that fails stops nothing."""


class Note(Value, frozen=True):
    """Record, and decide again."""

    events: tuple[Event, ...]


class Ask(Value, frozen=True):
    request: RequestStarted


class Run(Value, frozen=True):
    events: tuple[Event, ...]
    calls: tuple[ToolCall, ...]


class Pause(Value, frozen=True):
    seconds: float


class Fail(Value, frozen=True, gc=True):
    events: tuple[Event, ...]
    error: FoldlogError


class Rest(Value, frozen=True):
    """Nothing can happen until the host acts."""


Action = Note | Ask | Run | Pause | Fail | Rest
