"""The turn under way, and the calls of its last reply that still await a result."""

from typing import Literal

from foldlog.projections.entries import Entries, Entry
from foldlog.projections.errors import Misuse
from foldlog.projections.events import StopReason
from foldlog.projections.messages import Message, ToolCall
from foldlog.projections.values import Value

CallStatus = Literal["new", "deferred", "approved", "started"]


class Turn(Value, frozen=True):
    start: int
    """The position of its first message."""
    steps: int = 0
    cuts: int = 0
    """Cut replies in a row."""
    stopped: StopReason | None = None
    failed_fold_weight: int | None = None
    """The view's weight when a proactive fold last failed."""

    def owns(self, entry: Entry) -> bool:
        return entry[0].position >= self.start

    def protects(self, entry: Entry) -> bool:
        """The user's message and any steering stay verbatim, whatever else goes."""
        return entry[0].role != "assistant" and self.owns(entry)


def turn_at_end(entries: Entries, known: Turn | None) -> Turn | None:
    """The turn that is open after an edit, a delete or a rewind."""
    start = None
    for first, *_ in reversed(entries):
        if known and first.position >= known.start and not _is_final(first):
            return Turn(known.start)
        if _is_final(first):
            break
        start = first.position
    return None if start is None else Turn(start)


def _is_final(message: Message) -> bool:
    return message.role == "assistant" and not message.calls


class Round(Value, frozen=True):
    reply: Message
    statuses: dict[str, CallStatus]
    """By call id. A call leaves when it has its result."""
    ranks: dict[str, int]
    """By call id, the place of each call in the reply."""

    @classmethod
    def of(cls, reply: Message) -> "Round | None":
        statuses: dict[str, CallStatus] = {}
        ranks: dict[str, int] = {}
        for part in reply.parts:
            if type(part) is ToolCall:
                if part.id in ranks:
                    raise Misuse("The calls of one reply need distinct ids.")
                statuses[part.id], ranks[part.id] = "new", len(ranks)
        return cls(reply, statuses, ranks) if ranks else None

    def calls(self, *statuses: CallStatus) -> tuple[ToolCall, ...]:
        return tuple([call for call in self.reply.calls if self.statuses.get(call.id) in statuses])

    def marked(self, call_id: str, status: CallStatus) -> "Round":
        return Round(self.reply, {**self.statuses, call_id: status}, self.ranks)

    def closed(self, call_id: str) -> "Round | None":
        """`call_id` is one that waits."""
        if len(self.statuses) == 1:
            return None
        statuses = self.statuses.copy()
        del statuses[call_id]
        return Round(self.reply, statuses, self.ranks)
