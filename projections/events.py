"""The events of a session. Topics, field names and defaults are the stored format."""

from typing import ClassVar, Literal

from foldlog.projections.answers import Completion, Failure
from foldlog.projections.forms import Form
from foldlog.projections.hints import Hint, HintKind
from foldlog.projections.messages import Message, Part
from foldlog.projections.policy import Policy
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.values import Value


class Event(Value, frozen=True):
    topic: ClassVar[str]


class Record(Value, frozen=True):
    """An event in its place. A session's positions count from 1, and a fork's go on from its source's."""

    session: str
    position: int
    at_ms: int
    event: Event


# Kin


class ParentSet(Event, frozen=True):
    """`position` is where the parent's log stood: for an agent run as a tool, at the reply that called it."""

    topic = "session.parent_set"
    parent: str
    position: int


class Forked(Event, frozen=True):
    """A fork's first event. The source's earlier events are the fork's too, and are not copied."""

    topic = "session.forked"
    source: str


class Renewed(Event, frozen=True):
    """The session has the id of one that was deleted. `generation` keeps the keys of their calls apart."""

    topic = "session.renewed"
    generation: int


class LabelsChanged(Event, frozen=True):
    topic = "session.labels_changed"
    labels: dict[str, str]


class MessagePosted(Event, frozen=True):
    """The only event of an inbox, which is a log of its own so that a post never conflicts with a turn."""

    topic = "inbox.posted"
    message: Message
    key: str | None = None


INBOX_SUFFIX = "\x1finbox"
"""Added to a session's id to name its inbox. No session id holds a control character."""


class SessionDeleted(Event, frozen=True):
    """The only event of the log `DELETIONS`. It tells those who follow the log to forget a session."""

    topic = "session.deleted"
    session: str


DELETIONS = "\x1fdeletions"


# Settings


class PolicyChanged(Event, frozen=True):
    topic = "policy.changed"
    policy: Policy


class ConnectionChanged(Event, frozen=True):
    topic = "connection.changed"
    connection: Connection


class SummariserChanged(Event, frozen=True):
    topic = "summariser.changed"
    connection: Connection | None


class SystemChanged(Event, frozen=True):
    topic = "system.changed"
    messages: tuple[Message, ...]


class ToolsChanged(Event, frozen=True):
    topic = "tools.changed"
    tools: tuple[ToolSpec, ...]


class PinChanged(Event, frozen=True):
    """A pin with no parts is removed."""

    topic = "pin.changed"
    name: str
    parts: tuple[Part, ...]


# The conversation


class MessageAppended(Event, frozen=True):
    """Any message but a tool result, or a reply to a request of this session."""

    topic = "message.appended"
    message: Message
    inbox_position: int | None = None


class MessageEdited(Event, frozen=True):
    """With an `artifact`, that is a tool result's whole new text and `parts` hold its placeholder."""

    topic = "message.edited"
    position: int
    parts: tuple[Part, ...]
    artifact: str | None = None


class MessageDeleted(Event, frozen=True):
    """A reply and its tool results go together, whichever of them is named."""

    topic = "message.deleted"
    position: int


class Rewound(Event, frozen=True):
    """All that follows the message at `position`, or its round, leaves the branch. 0 empties it."""

    topic = "session.rewound"
    position: int


StopReason = Literal["outage", "rejected", "cancelled", "step_limit", "cut"]


class TurnStopped(Event, frozen=True):
    """The turn ended without a final reply."""

    topic = "turn.stopped"
    reason: StopReason


class TurnContinued(Event, frozen=True):
    """A stopped turn goes on. Only an explicit retry forgets which requests were rejected."""

    topic = "turn.continued"
    retry: bool = False


# Requests


class SummaryPlan(Value, frozen=True):
    """A summary request. It covers the view's entries from `start` up to `stop`."""

    form: Literal["replay", "transcript", "fragment", "merge"]
    stop: int
    instruction: str
    start: int = 0
    merges: tuple[int, ...] = ()
    """The attempts of this fold whose summaries a merge joins."""
    revision: Literal["shorten", "repair"] | None = None


class RequestStarted(Event, frozen=True):
    """Refers to the view as it stands. `digest` is a running hash of all that the request holds."""

    topic = "request.started"
    digest: str
    weight: int
    max_output_tokens: int | None = None
    cap_lowered: bool = False
    streamed: bool = False
    summary: SummaryPlan | None = None
    imported: bool = False
    """Another program sent it. Its bytes are unknown, and `digest` only tells one view from another."""


class ReplyReceived(Event, frozen=True):
    topic = "request.accepted"
    completion: Completion


class RequestFailed(Event, frozen=True):
    topic = "request.failed"
    failure: Failure
    after_output: bool = False
    """Part of a reply had already streamed to the host."""


class RequestInterrupted(Event, frozen=True):
    topic = "request.interrupted"
    cause: Literal["crash", "cancelled", "error"]


class RetryScheduled(Event, frozen=True):
    topic = "request.retry_scheduled"
    seconds: float


# Tools


class ToolDeferred(Event, frozen=True):
    topic = "tool.deferred"
    call_id: str


class ToolApproved(Event, frozen=True):
    topic = "tool.approved"
    call_id: str


class ToolStarted(Event, frozen=True):
    topic = "tool.started"
    call_id: str


class ToolFinished(Event, frozen=True):
    """With an `artifact`, that is the whole text and `result` holds its placeholder."""

    topic = "tool.finished"
    result: Message
    artifact: str | None = None
    outcome: Literal["known", "unknown", "not_run"] = "known"
    stands_last: bool = False
    """The host has put its results in an order of its own, which need not be that of the calls."""


# Folds and truncations

FoldCause = Literal["trigger", "cut", "dropping", "rejection", "manual"]


class FoldStarted(Event, frozen=True):
    """`stop` is the number of entries in the largest safe range."""

    topic = "fold.started"
    cause: FoldCause
    stop: int


class Folded(Event, frozen=True):
    """The checkpoint: `summary` replaces all through the message at `boundary`, except those `kept`."""

    topic = "fold.checkpoint"
    summary: str
    boundary: int
    kept: tuple[int, ...] = ()


class FoldFailed(Event, frozen=True):
    topic = "fold.failed"
    reason: str
    outage: Failure | None = None


class Truncated(Event, frozen=True):
    """What left the view with no summary. Messages are named by position, and entries by their first."""

    topic = "view.truncated"
    elided: tuple[int, ...] = ()
    dropped: tuple[int, ...] = ()
    clipped: tuple[tuple[int, int], ...] = ()
    """Pairs of a tool result and the number of characters that it keeps."""
    without_media: tuple[int, ...] = ()
    summary_characters: int | None = None


class Unfolded(Event, frozen=True):
    """Undoes the newest fold or truncation."""

    topic = "view.unfolded"


class ReasoningOmitted(Event, frozen=True):
    """All reasoning so far leaves the view for good, because the provider refused it."""

    topic = "view.reasoning_omitted"


# Other programs' transcripts


class Imported(Event, frozen=True):
    """The first event of a session that was read from another program's transcript."""

    topic = "session.imported"
    format: str


class Irregularity(Event, frozen=True):
    """The transcript broke a rule here. The events that follow mend it, and this keeps the evidence.

    `unanswered_call`: the conversation went on without the result. `abandoned_call`: likewise, but its reply
    had been aborted, which does no harm. `orphan_result`: no call was waiting for it. `reused_call_id`: an
    earlier call had this id. `hidden_child_failure`: agent `child` failed, and was reported a success.
    """

    topic = "session.irregularity"
    kind: Literal[
        "unanswered_call", "abandoned_call", "orphan_result", "reused_call_id", "hidden_child_failure"
    ]
    call_id: str
    child: str | None = None


# Clients of the gateway


class MessageRestated(Event, frozen=True):
    """The client now writes a message of the view in another form. Summaries and the baseline hold."""

    topic = "message.restated"
    position: int
    form: Form


class SystemRestated(Event, frozen=True):
    """The new system messages, in terms of all the parts of the old ones."""

    topic = "system.restated"
    forms: tuple[Form, ...]


class ToolsRestated(Event, frozen=True):
    """The new tools. A number stands for the old tool at that index."""

    topic = "tools.restated"
    tools: tuple[int | ToolSpec, ...]


class PassedThrough(Event, frozen=True):
    """An unmanaged request: it went to the provider as it came, and is no part of the view."""

    topic = "request.unmanaged"
    wire: str
    model: str
    reason: str
    body_bytes: int


# Hints


class HintRaised(Event, frozen=True):
    topic = "hint.raised"
    hint: Hint


class HintApplied(Event, frozen=True):
    topic = "hint.applied"
    kind: HintKind


EVENT_TYPES: dict[str, type[Event]] = {kind.topic: kind for kind in Event.__subclasses__()}
