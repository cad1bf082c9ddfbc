"""What a session talks to and what it offers, as the log records them. Nothing here is secret."""

from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

from msgspec.structs import replace

from foldlog.projections.messages import Extra
from foldlog.projections.values import Value, utf8


class Connection(Value, frozen=True, gc=True, dict=True):
    """A model at an endpoint. With a `Request`, this fixes every byte of the body that is sent."""

    wire: str
    model: str
    endpoint: str = ""
    context_window: int | None = None
    required_output_cap: int | None = None
    """The cap to send when none is configured, on a wire that insists on one."""
    replays_reasoning: bool = False
    options: Extra = None
    """Fields added to each request body, such as the temperature."""
    dialect: Extra = None
    """The wire's own switches, such as the name of the cap parameter."""
    relayed: bool = False
    """A client writes each request, and so is the one to choose which blocks go to which model."""

    @cached_property
    def identity(self) -> str:
        """Equal for connections that count tokens alike."""
        return _short_hash(f"{self.wire} {self.endpoint} {self.model}")

    @cached_property
    def origin(self) -> str:
        """Equal for connections that accept each other's signed blocks."""
        return _short_hash(f"{self.wire} {self.endpoint}") if self.relayed else self.identity

    def counts_like(self, other: "Connection") -> bool:
        """They differ at most in what has no bearing on the size of a request's input."""
        mine, others = self.options or {}, other.options or {}
        changed = {name for name in mine.keys() | others.keys() if mine.get(name) != others.get(name)}
        rest = replace(other, options=self.options, required_output_cap=self.required_output_cap)
        return rest == self and changed <= _WEIGHTLESS_OPTIONS


_WEIGHTLESS_OPTIONS = {
    "metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "seed",
    "temperature",
    "top_p",
}


def _short_hash(text: str) -> str:
    return blake2b(utf8(text), digest_size=6).hexdigest()


class ToolSpec(Value, frozen=True):
    """A tool as the model sees it, and how its calls are handled. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]
    handling: Literal["host", "run", "approve"] = "host"
    """Calls are deferred to the host, run at once, or run when the host has approved them."""
    idempotent: bool = False
    origin: str | None = None
    extra: Extra = None
