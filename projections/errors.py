"""Every error that foldlog raises. Each message says what happened, where, and what to do."""

from foldlog.projections.answers import Failure


class FoldlogError(Exception):
    """The root of all foldlog errors."""


class Misuse(FoldlogError):
    """The call makes no sense in the session's present state, or its input is not acceptable."""


class InvalidSetting(Misuse):
    """A setting cannot work."""


class CallsWaiting(Misuse):
    """The turn cannot go on until the host answers its tool calls."""


class StoreError(FoldlogError):
    """The database could not be opened, read or written."""


class Conflict(StoreError):
    """Another writer appended to the session first."""


class SessionGone(Conflict):
    """The session was deleted after this writer read it."""


class DamagedLog(StoreError):
    """A log has a gap, or an event that cannot be read."""

    def __init__(self, session: str, position: int, problem: str) -> None:
        super().__init__(session, position, problem)
        self.session, self.position, self.problem = session, position, problem

    def __str__(self) -> str:
        return f"Session {self.session!r} cannot be read at position {self.position}: {self.problem}"


class NewerFormat(StoreError):
    """A later release of foldlog wrote this."""


class ProviderError(FoldlogError):
    """The provider gave no usable reply. `status` and `body` are its own, less any credentials."""

    def __init__(self, failure: Failure, advice: str = "") -> None:
        super().__init__(failure, advice)
        self.failure, self.advice = failure, advice
        self.kind, self.status, self.body = failure.kind, failure.status, failure.body

    def __str__(self) -> str:
        return f"{self.failure}\n{self.advice}".rstrip()


class FoldError(FoldlogError):
    """`compact()` could form no summary. The view is as it was."""


class StepLimitReached(FoldlogError):
    """A turn took all the steps that it was allowed."""


class TurnCancelled(FoldlogError):
    """`Session.cancel()` ended the turn."""
