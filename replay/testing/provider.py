"""A provider for tests, with a window, counts and faults of its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar, get_args

from msgspec.structs import replace

from foldlog.engine.providers.protocol import Delta, OnDelta
from foldlog.projections.answers import Completion, Failure, Finish, Usage
from foldlog.projections.errors import Misuse, ProviderError
from foldlog.projections.messages import Message, Reasoning
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection
from foldlog.replay.testing.faults import Fault
from foldlog.replay.testing.prompts import PrefixCache, Prompt
from foldlog.replay.testing.refusals import Refusal
from foldlog.replay.testing.replies import Reply, as_message, cut_to, deltas, next_reply, with_reasoning
from foldlog.replay.testing.tokens import part_tokens
from foldlog.replay.testing.traits import Traits

Aim = Literal["main", "summary", "any"]
AnyFault = TypeVar("AnyFault", bound=Fault)
Piece = TypeVar("Piece")


@dataclass
class Exchange:
    """One request and what came of it. `path`, `body` and `headers` are there if it came over HTTP."""

    request: Request = field(repr=False)
    path: str = ""
    body: bytes | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    input_tokens: int = 0
    """The size of all that was sent, whatever the provider went on to report."""
    outcome: Literal["pending", "accepted", "failed", "cancelled"] = "pending"
    completion: Completion | None = field(default=None, repr=False)
    failure: Failure | None = None


@dataclass
class _Injection:
    fault: Fault
    on: Aim
    times: int
    after: int


@dataclass(eq=False)
class SimulatedProvider(Traits):
    """Says what `model` scripts, within the limits that its traits set."""

    requests: list[Exchange] = field(default_factory=list, init=False, repr=False)
    _injections: list[_Injection] = field(default_factory=list, init=False, repr=False)
    _cache: PrefixCache = field(default_factory=PrefixCache, init=False, repr=False)

    def __post_init__(self) -> None:
        # Lists get used up, and the caller may want the same one for another provider.
        self.model = self.model.copy() if isinstance(self.model, list) else self.model
        self.summariser = self.summariser.copy() if isinstance(self.summariser, list) else self.summariser

    @property
    def connection(self) -> Connection:
        return Connection(
            "simulated", self.name, context_window=self.context_window, replays_reasoning=self.reasons
        )

    @property
    def main_requests(self) -> list[Exchange]:
        return [exchange for exchange in self.requests if not exchange.request.is_summary]

    @property
    def summary_requests(self) -> list[Exchange]:
        return [exchange for exchange in self.requests if exchange.request.is_summary]

    def inject(self, fault: AnyFault, *, on: Aim = "main", times: int = 1, after: int = 0) -> AnyFault:
        """Let `after` requests of a kind pass, then hit `times` of them. Faults queue up in order."""
        if not isinstance(fault, Fault):
            raise Misuse(f"inject() takes a fault, such as faults.overload(), not {fault!r:.80}.")
        if on not in get_args(Aim):
            raise Misuse(f"on={on!r:.80} would hit no request. Use one of: {', '.join(get_args(Aim))}.")
        self._injections.append(_Injection(fault, on, times, after))
        return fault

    async def listed_window(self) -> int | None:
        return self.listed

    async def complete(self, request: Request, on_delta: OnDelta) -> Completion:
        async def send(delta: Delta) -> None:
            on_delta(delta)
            await asyncio.sleep(0)

        exchange = Exchange(request)
        with self.recording(exchange):
            async with self.answering(exchange) as (completion, fault):
                await deliver(list(deltas(completion.message)) if request.streamed else [], send, fault)
        return completion

    def serve(self, port: int = 0) -> AbstractAsyncContextManager[str]:
        """Serve all three wires on loopback, by default on a free port. Gives the base URL."""
        from foldlog.replay.testing.server import serve

        return serve(self, port)

    @asynccontextmanager
    async def answering(self, exchange: Exchange) -> AsyncIterator[tuple[Completion, Fault]]:
        """For transports: make one attempt. The block delivers the completion."""
        prompt = Prompt.of(exchange.request, self.density, reads_reasoning=self.reasons)
        exchange.input_tokens = prompt.tokens
        fault = self._next_fault("summary" if exchange.request.is_summary else "main")
        await asyncio.sleep(0)  # As on a network, other tasks get to run.
        if not fault.mid_stream:
            await fault.strike()
        prompt = self._admit(prompt, exchange.path, exchange.body)
        with self._scripted(prompt.request, fault) as reply:
            completion = self._completion(prompt, reply, fault)
            yield completion, fault
        exchange.completion = completion

    @contextmanager
    def recording(self, exchange: Exchange) -> Iterator[None]:
        """For transports: note how the block ends, and raise a refusal as a `ProviderError`."""
        if self.keeps_requests:
            self.requests.append(exchange)
        try:
            yield
        except (Refusal, ProviderError) as problem:
            error = problem.as_error(exchange.path) if isinstance(problem, Refusal) else problem
            exchange.outcome, exchange.failure = "failed", error.failure
            raise error from None
        except BaseException as problem:
            hung_up = isinstance(problem, asyncio.CancelledError | ConnectionError)
            exchange.outcome = "cancelled" if hung_up else "failed"
            raise
        exchange.outcome = "accepted"

    def _next_fault(self, kind: Aim) -> Fault:
        for injection in self._injections:
            if injection.times > 0 and injection.on in (kind, "any"):
                if injection.after > 0:
                    injection.after -= 1
                    continue
                injection.times -= 1
                return injection.fault
        return Fault()

    @contextmanager
    def _scripted(self, request: Request, fault: Fault) -> Iterator[Reply]:
        """A listed reply that doesn't get through is kept for the next attempt."""
        if fault.reply is not None:
            yield fault.reply
            return
        script = self.summariser if request.is_summary else self.model
        reply = next_reply(script, request)
        try:
            yield reply
        except BaseException:
            if isinstance(script, list):
                script.insert(0, reply)
            raise

    def _completion(self, prompt: Prompt, reply: Reply, fault: Fault) -> Completion:
        message = replace(as_message(reply, prompt.request), origin=self.connection.origin)
        if self.reasons:
            message = with_reasoning(message, prompt.request)
        output_tokens, finish = self._output(prompt, message, fault)
        if finish != "stop":
            message = cut_to(message, int(output_tokens / self.density))
        thought = sum(part_tokens(part) for part in message.parts if isinstance(part, Reasoning))
        input_tokens = min(prompt.tokens, self.window)
        cached_tokens = min(self._cache.serve(prompt), input_tokens)
        usage = Usage(input_tokens, output_tokens, cached_tokens, int(thought * self.density))
        return Completion(message, usage if self.reports_usage else None, finish)

    def _output(self, prompt: Prompt, message: Message, fault: Fault) -> tuple[int, Finish]:
        """How many tokens get written, and what ends them."""
        wanted = round(sum(map(part_tokens, message.parts)) * self.density)
        ends: list[tuple[int, Finish]] = [(wanted // 2, "length") if fault.cuts_reply else (wanted, "stop")]
        if cap := self._cap(prompt.request) or self.output_limit:
            ends.append((cap, "length"))
        if not self.drops_oldest:
            ends.append((self.window - prompt.tokens, "window" if self.blames_window else "length"))
        return min(ends, key=lambda end: end[0])


async def deliver(pieces: Sequence[Piece], send: Callable[[Piece], Awaitable[None]], fault: Fault) -> None:
    """Send a reply's pieces, and let a mid-stream fault strike after half of them."""
    half = (len(pieces) + 1) // 2
    for piece in pieces[:half]:
        await send(piece)
    if fault.mid_stream:
        await fault.strike()
    for piece in pieces[half:]:
        await send(piece)
