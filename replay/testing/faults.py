"""One-off faults, for `SimulatedProvider.inject`."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from foldlog.projections.answers import Failure
from foldlog.projections.errors import ProviderError
from foldlog.replay.testing.refusals import Refusal
from foldlog.replay.testing.replies import Reply, call


@dataclass(kw_only=True)
class Fault:
    """What goes wrong with one request. `Fault()` is a request with which nothing does."""

    problem: Refusal | Failure | None = None
    mid_stream: bool = False
    """Strike when half of a streamed reply has gone out, and not before the reply."""
    reply: Reply | None = None
    """Said in place of the script's next reply."""
    cuts_reply: bool = False

    async def strike(self) -> None:
        if isinstance(self.problem, Refusal):
            raise replace(self.problem)  # A copy, as a raised exception keeps its traceback.
        if self.problem:
            raise ProviderError(self.problem)


class Hang(Fault):
    """The request waits until it is released or cancelled. `reached` is set before that, `ended` after."""

    def __init__(self, *, mid_stream: bool = False) -> None:
        super().__init__(mid_stream=mid_stream)
        self.reached = asyncio.Event()
        self.ended = asyncio.Event()
        self._released = asyncio.Event()

    def release(self) -> None:
        self._released.set()

    async def strike(self) -> None:
        self.reached.set()
        try:
            await self._released.wait()
        finally:
            self.ended.set()


def hang(*, mid_stream: bool = False) -> Hang:
    return Hang(mid_stream=mid_stream)


def error(status: int, body: str | Mapping[str, object], *, mid_stream: bool = False) -> Fault:
    text = body if isinstance(body, str) else json.dumps(body)
    return Fault(problem=Refusal(status, text, verbatim=True), mid_stream=mid_stream)


def rate_limit(retry_after_seconds: float | None = None) -> Fault:
    message = "Rate limit reached for requests. Please try again later."
    return Fault(problem=Refusal(429, message, "rate_limit_exceeded", retry_after_seconds))


def overload(*, mid_stream: bool = False) -> Fault:
    return Fault(problem=Refusal(503, "The server is overloaded. Try again later."), mid_stream=mid_stream)


def auth_failure() -> Fault:
    return Fault(problem=Refusal(401, "Incorrect API key provided.", "invalid_api_key"))


def lost_connection(*, mid_stream: bool = False) -> Fault:
    return Fault(problem=Failure("unreachable", body="The connection was lost."), mid_stream=mid_stream)


def malformed_reply() -> Fault:
    return Fault(problem=Failure("malformed_reply", 200, '{"id": "simulated", "cho'))


def cut_reply() -> Fault:
    """The script's reply ends halfway, for `length`."""
    return Fault(cuts_reply=True)


def empty_reply() -> Fault:
    return Fault(reply="")


def tool_call(name: str = "read", /, **arguments: object) -> Fault:
    """A call in place of the reply, as some models give when they are asked for a summary."""
    return Fault(reply=call(name, **arguments))
