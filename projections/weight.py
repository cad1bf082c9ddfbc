"""Weight: the bulk of what is sent, in no provider's unit. One character of ASCII weighs 1.

Weights tell which of two requests is the smaller. Only a calibration turns them into estimated tokens.
"""

from collections.abc import Iterable

from foldlog.projections.messages import Message, Opaque, Reasoning, Text, ToolCall, is_media
from foldlog.projections.setup import Connection, ToolSpec
from foldlog.projections.values import to_json, utf8

FRAME_WEIGHT = 16
"""What a wire puts around each message, call and tool."""
MEDIA_WEIGHT = 6_400
"""Media is priced by kind: its encoded length says nothing of its cost."""


def weigh_text(text: str) -> int:
    """A Chinese character weighs 4, as tokenizers give it about what they give four Latin letters."""
    return len(text) if text.isascii() else len(text) + 3 * (len(utf8(text)) - len(text)) // 2


def weigh(messages: Iterable[Message], connection: Connection) -> int:
    total = 0
    for message in messages:
        total += FRAME_WEIGHT
        for part in message.parts:
            if type(part) is Text:
                total += weigh_text(part.text)
            elif type(part) is ToolCall:
                total += FRAME_WEIGHT + len(part.name) + weigh_text(part.arguments)
            elif is_media(part):
                total += MEDIA_WEIGHT
            elif message.origin != connection.origin:
                continue
            elif type(part) is Opaque:
                total += len(to_json(part.block))
            elif type(part) is Reasoning and connection.replays_reasoning:
                total += max(weigh_text(part.text), len(to_json(part.extra)) // 2)  # it may be encrypted
    return total


def weigh_tools(tools: Iterable[ToolSpec]) -> int:
    return sum(
        FRAME_WEIGHT + len(tool.name) + weigh_text(tool.description) + len(to_json(tool.parameters))
        for tool in tools
    )
