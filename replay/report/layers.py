"""The layers of a bar: a request's input by what it was made of. Each is an estimate."""

from msgspec.structs import astuple

from foldlog.replay.forensics.facts import RequestFacts

LAYERS = {
    "unexplained": "Not in the source",
    "system": "System and tools",
    "summary": "Summary",
    "user": "User messages",
    "reply": "Model replies",
    "result": "Tool results",
}
"""From the bottom up."""


def layers_of(request: RequestFacts) -> list[int]:
    """Tokens, in the order of `LAYERS`."""
    system, tools, *others = explained = [*map(request.tokens_of, astuple(request.makeup))]
    rest = request.input_tokens - sum(explained)
    return [rest if rest > len(explained) else 0, system + tools, *others]  # less is only rounding
