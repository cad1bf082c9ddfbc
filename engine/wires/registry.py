"""The wires, by the name that a `Connection` records."""

from foldlog.engine.wires import (
    anthropic_decoding,
    anthropic_encoding,
    chat_decoding,
    chat_encoding,
    responses_decoding,
    responses_encoding,
)
from foldlog.engine.wires.anthropic_replies import AnthropicReader
from foldlog.engine.wires.chat_replies import ChatReader
from foldlog.engine.wires.responses_replies import ResponsesReader
from foldlog.engine.wires.wire import Wire

OPENAI_CHAT = Wire(
    "openai-chat",
    "/chat/completions",
    "messages",
    ("messages", *chat_encoding.CAP_PARAMETERS),
    ChatReader,
    chat_encoding.encode,
    chat_decoding.decode,
    chat_decoding.decode_items,
)
ANTHROPIC = Wire(
    "anthropic",
    "/messages",
    "messages",
    ("messages", "system", anthropic_encoding.CAP_PARAMETER),
    AnthropicReader,
    anthropic_encoding.encode,
    anthropic_decoding.decode,
    anthropic_decoding.decode_items,
)
OPENAI_RESPONSES = Wire(
    "openai-responses",
    "/responses",
    "input",
    ("input", "instructions", "previous_response_id", "conversation", responses_encoding.CAP_PARAMETER),
    ResponsesReader,
    responses_encoding.encode,
    responses_decoding.decode,
    responses_decoding.decode_items,
)

WIRES = {wire.name: wire for wire in (OPENAI_CHAT, ANTHROPIC, OPENAI_RESPONSES)}
