"""What a provider can answer: a completion or a failure."""

from typing import Literal

from foldlog.projections.messages import Message
from foldlog.projections.values import Value

Finish = Literal["stop", "length", "window", "filtered", "paused"]
"""`window` is a cut that the provider itself blames on the context window. A `paused` reply goes on when it
is sent back.
"""
CUTS: tuple[Finish, ...] = ("length", "window")

FailureKind = Literal[
    "context_overflow",
    "payload_too_large",
    "output_cap",
    "rate_limit",
    "overloaded",
    "quota",
    "auth",
    "invalid_request",
    "unknown",
    "unreachable",
    "malformed_reply",
]


class Usage(Value, frozen=True):
    """The provider's counts. Cached tokens are part of the input, and reasoning is part of the output."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    server_tools: bool = False
    """The provider ran tools of its own, so the input is a sum over several passes and not a size."""
    holds_findings: bool = False
    """The input is a size, but has what the provider's own tools found, which the next one will lack."""


class Completion(Value, frozen=True):
    message: Message
    usage: Usage | None = None
    finish: Finish = "stop"

    @property
    def cut(self) -> bool:
        return self.finish in CUTS


class Failure(Value, frozen=True):
    """A provider's error, and what it was read to mean. A number is here only if the body states it."""

    kind: FailureKind
    status: int | None = None
    body: str = ""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    window: int | None = None
    output_limit: int | None = None
    refuses_reasoning: bool = False
    """The provider will not take reasoning blocks that were replayed to it."""
    retry_after_seconds: float | None = None

    @property
    def about_size(self) -> bool:
        return self.kind in ("context_overflow", "payload_too_large")

    @property
    def states_numbers(self) -> bool:
        return bool(self.prompt_tokens or self.window)

    @property
    def transient(self) -> bool:
        """The same request may well succeed in a moment."""
        return self.kind in ("rate_limit", "overloaded", "unreachable")

    @property
    def outage(self) -> bool:
        """The fault lies with the provider or the account, and says nothing about the request."""
        return self.transient or self.kind in ("quota", "auth", "malformed_reply")

    def __str__(self) -> str:
        status = f", status {self.status}" if self.status else ""
        return f"The request failed ({self.kind}{status}): {self.body or 'the reply had no body'}"
