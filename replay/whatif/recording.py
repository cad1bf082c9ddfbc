"""One recorded session, whole, with each request beside its outcome."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from foldlog.projections import events as e
from foldlog.projections.answers import Completion, Failure
from foldlog.projections.outgoing import connection_of, request_of
from foldlog.projections.request import Request
from foldlog.projections.state import State
from foldlog.replay.pages import Page


class Attempt(Struct):
    """`state` is the one just before the request. With no `completion` or `failure`, it was interrupted."""

    state: State
    started: e.RequestStarted
    completion: Completion | None = None
    failure: Failure | None = None
    after: State | None = None
    """Just after its outcome."""

    @property
    def request(self) -> Request:
        return request_of(self.state, self.started)

    @property
    def is_summary(self) -> bool:
        return self.started.summary is not None

    @property
    def identity(self) -> str:
        return connection_of(self.state, self.is_summary).identity

    @property
    def input_tokens(self) -> int | None:
        """The provider's own count of the request."""
        if self.completion:
            usage = self.completion.usage
            return usage.input_tokens if usage and not usage.server_tools else None
        return self.failure.prompt_tokens if self.failure else None


class Recording:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.events = [event for page in pages for event in page.events]
        self.states = [State(), *[state for page in pages for state in page.states]]
        """By position: `states[n]` is the state after the nth event."""

    @cached_property
    def attempts(self) -> dict[int, Attempt]:
        """By the position of the request."""
        attempts: dict[int, Attempt] = {}
        for position, event in enumerate(self.events, 1):
            if isinstance(event, e.RequestStarted):
                attempt = attempts[position] = Attempt(self.states[position - 1], event)
            elif isinstance(event, e.ReplyReceived):
                attempt.completion, attempt.after = event.completion, self.states[position]
            elif isinstance(event, e.RequestFailed):
                attempt.failure, attempt.after = event.failure, self.states[position]
        return attempts

    @cached_property
    def is_transcript(self) -> bool:
        return any(attempt.started.imported for attempt in self.attempts.values())
