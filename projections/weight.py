"""Weight: the bulk of what is sent, in no provider's unit. One character of ASCII weighs 1.

Weights tell which of two requests is the smaller. Only a calibration turns them into estimated tokens.
"""

from collections.abc import Iterable

from foldlog.projections.messages import Message, Opaque, Part, Reasoning, Text, ToolCall, is_media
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
                text = part.text
            elif type(part) is ToolCall:
                total, text = total + FRAME_WEIGHT + len(part.name), part.arguments
            else:
                total += _weigh_other(part, message.origin == connection.origin, connection.replays_reasoning)
                continue
            total += len(text) if text.isascii() else weigh_text(text)
    return total


def _weigh_other(part: Part, is_own: bool, replays_reasoning: bool) -> int:
    if is_media(part):
        return MEDIA_WEIGHT
    if is_own and type(part) is Opaque:
        return len(to_json(part.block))
    if is_own and replays_reasoning and type(part) is Reasoning:
        return max(weigh_text(part.text), len(to_json(part.extra)) // 2)  # it may be encrypted
    return 0


def weigh_tools(tools: Iterable[ToolSpec]) -> int:
    return sum(
        FRAME_WEIGHT + len(tool.name) + weigh_text(tool.description) + len(to_json(tool.parameters))
        for tool in tools
    )
