"""What has been tried to get the next reply. Allowances come from here, so a restart cannot reset them."""

from foldlog.projections.answers import Completion, Failure
from foldlog.projections.events import FoldCause, FoldFailed, RequestFailed, RequestStarted, SummaryPlan
from foldlog.projections.values import Value


class Pending(Value, frozen=True):
    """A request with no outcome yet. Its reply belongs after the `entries` that it held."""

    request: RequestStarted
    entries: int


class FailedAttempt(Value, frozen=True):
    """One that nothing has answered yet. Size rejections become refusals instead."""

    request: RequestStarted
    outcome: RequestFailed


class Refusal(Value, frozen=True):
    """A request that was rejected for size, and must not be sent again."""

    digest: str
    max_output_tokens: int | None
    failure: Failure

    def covers(self, digest: str, cap: int | None) -> bool:
        refused = self.max_output_tokens
        return digest == self.digest and (cap is None or (refused is not None and cap >= refused))


class SummaryAttempt(Value, frozen=True):
    plan: SummaryPlan
    weight: int
    max_output_tokens: int
    completion: Completion | None = None
    failure: Failure | None = None


class Fold(Value, frozen=True):
    cause: FoldCause
    stop: int
    attempts: tuple[SummaryAttempt, ...] = ()
    """Those that told something about the request: outages and interruptions are left out."""

    @property
    def proactive(self) -> bool:
        return self.cause not in ("rejection", "manual")


class Send(Value, frozen=True):
    begun: bool = False
    """A fold or a main request has been tried, so the time for a proactive fold has passed."""
    failed_attempt: FailedAttempt | None = None
    retries: int = 0
    refusal: Refusal | None = None
    """The newest size rejection of a main request."""
    recovery_folds: int = 0
    recovery_fold_failed: bool = False
    proactive_failure: FoldFailed | None = None
    truncations: int = 0
    """Since the last fold."""


NO_ATTEMPTS = Send()
