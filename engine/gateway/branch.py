"""A session's current branch in outline, folded messages included, and how a client's history lines up."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter, ne
from typing import Literal

import msgspec
from msgspec.structs import replace

from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.managed import ClientMessage
from foldlog.engine.wires.prefills import is_prefill
from foldlog.engine.wires.progress import shared_start
from foldlog.projections.events import Event, MessageDeleted, MessageEdited, Rewound
from foldlog.projections.messages import Message, Role, ToolCall

_content_hash = attrgetter("content_hash")


class Line(msgspec.Struct, frozen=True, gc=False):
    position: int
    role: Role | Literal["prefill"]
    call_ids: tuple[str, ...]
    """Of the calls that it makes, or the one that it answers."""
    content_hash: bytes
    history_hash: bytes | None = None
    """That of the branch up to here, once a client has brought it."""

    @classmethod
    def brought(cls, said: ClientMessage, position: int) -> "Line":
        return replace(cls.of(said.message, position, said.content_hash), history_hash=said.history_hash)

    @classmethod
    def of(cls, message: Message, position: int, content_hash: bytes) -> "Line":
        call_ids = (message.call_id,) if message.call_id else tuple([call.id for call in message.calls])
        return cls(position, "prefill" if is_prefill(message) else message.role, call_ids, content_hash)


Branch = list[Line]


def outline(messages: Iterable[Message]) -> Branch:
    return [Line.of(message, message.position, content_hash_of(message)) for message in messages]


def shared_length(branch: Branch, history: Sequence[ClientMessage]) -> int:
    known = min(len(branch) - 1, len(history))  # the branch's last line is mostly a reply, not yet brought
    if known < 1 or branch[known - 1].history_hash != history[known - 1].history_hash:
        known = 0
    old, new = [*map(_content_hash, branch[known:])], [*map(_content_hash, history[known:])]
    return known + shared_start(old, new, ne)


def last_reply(history: Sequence[ClientMessage]) -> int:
    """Its index, or -1."""
    at = len(history) - 1
    while at >= 0 and history[at].message.role != "assistant":
        at -= 1
    return at


def is_continued_by(branch: Branch, history: Sequence[ClientMessage], shared: int) -> bool:
    """Nothing that the client went on from would leave the branch. If it would, this is another branch."""
    if shared == len(branch):
        return True
    newest = next((at for at in reversed(range(len(branch))) if branch[at].role == "assistant"), -1)
    if newest < shared:
        return True
    if newest == shared == len(branch) - 1:  # a retry, or an echo that is not word for word
        return True
    if parts_at_prefill(branch, shared):
        return True
    return branch[newest].content_hash in map(_content_hash, history[shared:])  # the past was edited


def parts_at_prefill(branch: Branch, shared: int) -> bool:
    """Only a prefill and its reply would go. The client brings them back as the model's output, or not."""
    return {line.role for line in branch[shared:-1] or branch[shared:]} == {"prefill"}


def replaces_last_exchange(branch: Branch, shared: int) -> bool:
    """Only the last reply and what it answered would go, as after a side request or an edited question."""
    return all(line.role != "assistant" for line in branch[shared:-1])


def aligned(branch: Branch, history: Sequence[ClientMessage], reach: int) -> tuple[list[Event], Branch]:
    """The edits, deletes and rewind that make `branch` the start of `history`, and that start.

    `reach` is the view's.
    """
    start = shared_length(branch, history)
    if start == len(branch):
        return [], branch
    while branch[start].role == "tool":
        start -= 1
    old = _entries(branch[start:])
    new = _entries([Line.brought(said, 0) for said in history[start:]])
    last_seen = {entry[0].content_hash: index for index, entry in enumerate(old)}
    revisions: list[Event] = []
    kept, matched = branch[:start], 0
    for index, entry in enumerate(old):
        wanted, *later = new[matched : matched + 2] or [[]]
        comes_later = [
            last_seen.get(other[0].content_hash, -1) > index for other in [wanted, *later] if other
        ]
        if wanted and wanted[0].content_hash != entry[0].content_hash and comes_later[0]:
            revisions.append(MessageDeleted(entry[0].position))
        elif _can_become(entry, wanted, is_followed=any(comes_later[1:]), is_last=index == len(old) - 1):
            for line, other in zip(entry, wanted, strict=False):
                # Some clients move reasoning into a reply's text, or out. A restatement is enough for that.
                if line.content_hash != other.content_hash and (
                    line.role != "assistant" or line.position <= reach
                ):
                    revisions.append(_edit(line.position, history[len(kept)].message))
                kept.append(replace(other, position=line.position))
            matched += 1
        else:
            revisions += _cut(kept, old[index:], reach)
            break
    return revisions, kept


def _entries(lines: Branch) -> list[Branch]:
    starts = [index for index, line in enumerate(lines) if line.role != "tool"]
    return [lines[start:stop] for start, stop in pairwise([*starts, len(lines)])]


def _can_become(entry: Branch, wanted: Branch, is_followed: bool, is_last: bool) -> bool:
    """The same calls, in the same place. Only the last round can gain results."""
    shape, wanted_shape = ([(line.role, line.call_ids) for line in lines] for lines in (entry, wanted))
    if shape != (wanted_shape[: len(shape)] if is_last else wanted_shape):
        return False
    return (
        entry[0].content_hash == wanted[0].content_hash
        or is_followed
        or (is_last and entry[0].role == "assistant")
    )


def _edit(position: int, message: Message) -> MessageEdited:
    return MessageEdited(position, tuple(part for part in message.parts if not isinstance(part, ToolCall)))


def _cut(kept: Branch, rest: list[Branch], reach: int) -> Iterator[Event]:
    """A rewind to a folded message would void its summary, though the message stays."""
    first = rest[0][0].position
    if not kept or kept[-1].position > reach:
        yield Rewound(kept[-1].position if kept else 0)
        return
    if len(rest) > 1:
        yield Rewound(first)
    yield MessageDeleted(first)
