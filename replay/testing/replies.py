"""What a script may say, and how that becomes a message: given ids, signed, cut and streamed."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from zlib import crc32

from msgspec.structs import replace

from foldlog.engine.providers.protocol import Delta
from foldlog.projections.errors import Misuse
from foldlog.projections.messages import Message, Part, Reasoning, Text, ToolCall, as_parts
from foldlog.projections.request import Request
from foldlog.projections.values import to_json, utf8
from foldlog.replay.testing.tokens import count_tokens, first_tokens, part_tokens

Reply = str | Part | Message | Sequence[str | Part]
"""A sequence is one reply of several parts, such as a round of parallel calls."""
Script = str | Part | Message | list[Reply] | Callable[[Request], Reply]
"""The same reply every time, replies that are used up in order, or a function of the request."""

SIGNATURE_PREFIX = "simulated-"


def call(name: str, /, **arguments: object) -> ToolCall:
    """A tool call for a script. The provider gives it an id."""
    return ToolCall("", name, to_json(arguments).decode(errors="replace"))


def next_reply(script: Script, request: Request) -> Reply:
    if callable(script):
        return script(request)
    if isinstance(script, tuple):
        raise Misuse(
            "A tuple is no script. Give a list of replies, with an inner list for one of several parts."
        )
    if not isinstance(script, list):
        return script
    if not script:
        role = "summariser" if request.is_summary else "model"
        raise Misuse(f"The simulated {role} has no reply left. Add one to its list, or give it a function.")
    return script.pop(0)


def as_message(reply: Reply, request: Request) -> Message:
    """Call ids come from the request, so they are the same in every process and differ between steps."""
    if not isinstance(reply, Message):
        content = (reply,) if isinstance(reply, str) or not isinstance(reply, Sequence) else tuple(reply)
        if not all(isinstance(part, str | Part) for part in content):
            raise Misuse(
                f"A script cannot say {reply!r:.80}. A reply is text, a call(), a list of them or a Message, "
                "and a function that gives one is not async."
            )
        reply = Message("assistant", tuple(part for part in as_parts(content) if part != Text("")))
    seed = crc32(to_json((len(request.messages), request.messages[:2], request.messages[-2:])))
    named = [
        replace(part, id=f"call_{seed:08x}_{index}") if isinstance(part, ToolCall) and not part.id else part
        for index, part in enumerate(reply.parts)
    ]
    return replace(reply, parts=tuple(named))


def signatures(messages: Sequence[Message]) -> list[str]:
    """The signature of reasoning at each place in a conversation, and after its end."""
    sums = accumulate(messages, lambda total, message: crc32(utf8(message.text), total), initial=0)
    return [f"{SIGNATURE_PREFIX}{total:08x}" for total in sums]


def with_reasoning(message: Message, request: Request) -> Message:
    if message.has_reasoning:
        return message
    signature = signatures(request.messages)[-1]
    thought = Reasoning("Let me work out what comes next.", {"signature": signature})
    return replace(message, parts=(thought, *message.parts))


def cut_to(message: Message, tokens: int) -> Message:
    """The message's first `tokens`. A call may end inside its arguments."""
    parts: list[Part] = []
    for part in message.parts:
        if part_tokens(part) <= tokens:
            parts.append(part)
        elif isinstance(part, Text | Reasoning) and tokens > 0:
            parts.append(replace(part, text=first_tokens(part.text, tokens)))
        elif isinstance(part, ToolCall) and (spare := tokens - count_tokens(part.name)) >= 0:
            parts.append(replace(part, arguments=first_tokens(part.arguments, spare)))
        tokens -= part_tokens(part)
    return replace(message, parts=tuple(parts))


def fragments(text: str) -> list[str]:
    """`text` in the pieces in which it is streamed."""
    return re.findall(r"\s*\S{1,16}|\s+", text)


def deltas(message: Message) -> Iterator[Delta]:
    for part in message.parts:
        if isinstance(part, Text | Reasoning):
            for fragment in fragments(part.text):
                yield Delta(fragment, "text" if isinstance(part, Text) else "reasoning")
