"""Prefills: output of the model that ends a request, for the model to go on with.

A session holds one as a user message with a note. So it keeps the turn open, and no fold takes it.
"""

from msgspec.structs import replace

from foldlog.engine.wires.extras import note
from foldlog.projections.messages import Message

_PREFILL = "~prefill"


def as_prefill(output: Message) -> Message:
    return replace(output, role="user", extra={**(output.extra or {}), _PREFILL: True})


def is_prefill(message: Message) -> bool:
    return bool(note(message.extra, _PREFILL))


def as_sent(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    return tuple([_as_output(each) if each.extra and _PREFILL in each.extra else each for each in messages])


def _as_output(prefill: Message) -> Message:
    extra = {key: value for key, value in (prefill.extra or {}).items() if key != _PREFILL}
    return replace(prefill, role="assistant", extra=extra or None)
