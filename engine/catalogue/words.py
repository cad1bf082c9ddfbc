"""Text as the search index takes it, a user's query as plain words, and the excerpt that shows a hit."""

import re
import unicodedata

from foldlog.projections import events as e
from foldlog.projections.errors import Misuse
from foldlog.projections.messages import Part, Text, ToolCall

MAX_QUERY_CHARACTERS = 1_000
EXCERPT_CHARACTERS = 160

# Scripts without spaces between words (Thai, Lao, Myanmar, Khmer, kana, Han), and Hangul, which joins
# particles to them. Each character is indexed alone, and a word is found as a phrase.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+"
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_JSON_SPACING = re.compile(r"\\[nrt]")


def text_of(event: e.Event) -> str:
    """What a search can find of a message: its text, whole if it was archived, and its calls."""
    match event:
        case e.MessageAppended():
            return _text_in(event.message.parts)
        case e.ReplyReceived():
            return _text_in(event.completion.message.parts)
        case e.ToolFinished():
            return event.artifact or _text_in(event.result.parts)
        case e.MessageEdited():
            return event.artifact or _text_in(event.parts)
    return ""


def indexable(text: str) -> str:
    if text.isascii():
        return text.replace("\0", " ")
    text = unicodedata.normalize("NFKC", _UNSTORABLE.sub(" ", text))
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)


def as_match(query: str) -> str:
    """Every word must occur. Each is quoted, so that none is an operator."""
    if not isinstance(query, str) or not query.strip() or len(query) > MAX_QUERY_CHARACTERS:
        raise Misuse(f"A search is text of 1 to {MAX_QUERY_CHARACTERS:,} characters, not {query!r:.80}.")
    return " ".join(['"' + indexable(word).replace('"', '""') + '"' for word in query.split()])


def excerpt(text: str, query: str) -> str:
    found = re.search("|".join(map(re.escape, query.split())), text, re.IGNORECASE)
    start = max(0, found.start() - EXCERPT_CHARACTERS // 8) if found else 0
    stop = start + EXCERPT_CHARACTERS
    return "…" * (start > 0) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))


def _text_in(parts: tuple[Part, ...]) -> str:
    return "\n".join(
        [
            part.text if isinstance(part, Text) else f"{part.name} {_JSON_SPACING.sub(' ', part.arguments)}"
            for part in parts
            if isinstance(part, (Text, ToolCall))
        ]
    )
