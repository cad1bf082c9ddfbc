"""What one model and connection have shown of themselves. A policy chooses whether to act on it."""

from msgspec.structs import replace

from foldlog.projections.answers import Failure, Usage
from foldlog.projections.events import RequestStarted
from foldlog.projections.values import Value

_TELLING_GROWTH = 1_024
"""In weight, about 256 tokens. Less growth may vanish in a provider's rounding."""
FLATS_TO_CONFIRM = 2
_CURES_TO_CONFIRM = 2
_LEVEL_SHARE = 3 / 4
_COLLAPSE_SHARE = 1 / 8
"""A count this far below the window shows one large message dropped whole, and not a smaller window."""


class Count(Value, frozen=True):
    """The provider's count of a request's input, beside the request's weight."""

    tokens: int
    weight: int

    @property
    def density(self) -> float:
        return self.tokens / (self.weight or 1)

    def lags(self, earlier: "Count") -> bool:
        return self.tokens - earlier.tokens < (self.weight - earlier.weight) * earlier.density / 2


class Size(Value, frozen=True):
    """A request's weight and output cap: all that is known of it when the provider gives no numbers."""

    weight: int
    cap: int

    @staticmethod
    def of(request: RequestStarted) -> "Size":
        return Size(request.weight, request.max_output_tokens or 0)

    def holds(self, request: RequestStarted) -> bool:
        """A summary request was planned to fit this size, whatever its cap."""
        size = Size.of(request)
        return size.weight <= self.weight and (size.cap <= self.cap or request.summary is not None)


class Calibration(Value, frozen=True):
    anchor: Count | None = None
    """The last real count, a rejection's included. Estimates start from it."""
    accepted: Count | None = None
    highest_input: int = 0
    heaviest: Size | None = None
    """Of the accepted requests, until a lighter one is rejected."""

    unexplained: Size | None = None
    """The last main request, if it overflowed and the error did not give both its size and the window."""
    cure: Size | None = None
    """The lightest such request that was then accepted under a lower cap, with that cap."""
    cures: int = 0

    reference: Count | None = None
    """The count that the next one should exceed. None unless the view has only grown since."""
    earlier_reference: Count | None = None
    """What `reference` was before, for when the last exchange is taken back."""
    sound: Count | None = None
    """The last count that kept pace with its request. Dropping often begins with one that lags."""
    has_grown: bool = False
    flat: bool = False
    flats: int = 0
    """Flat or lower counts since the last fold that are evidence of dropping."""

    window: int | None = None
    window_stated: bool = False
    output_limit: int | None = None
    own_cap: int | None = None
    """The cap that the provider assumes when none is sent."""

    @property
    def read_while_dropping(self) -> int | None:
        """What a dropping provider read of the last request: less than its window, if that has shrunk."""
        if not (self.flat and self.accepted and self.window) or self.window_stated:
            return None
        return self.accepted.tokens if self.accepted.tokens >= self.window * _COLLAPSE_SHARE else self.window

    def proven_cap(self, weight: int) -> int | None:
        """The cap that a request this heavy has needed more than once."""
        cure = self.cure
        return cure.cap if cure and self.cures >= _CURES_TO_CONFIRM and weight >= cure.weight else None

    def believes(self, failure: Failure) -> bool:
        """The failure stated a window, and that was not ignored."""
        return failure.window is not None and failure.window == self.window

    def having_fitted(self, request: RequestStarted) -> "Calibration":
        """All that an accepted summary request teaches."""
        return replace(self, heaviest=self._heaviest_with(request))

    def after_acceptance(self, request: RequestStarted, usage: Usage | None) -> "Calibration":
        now = self._after_cap(Size.of(request), usage) if self.unexplained or self.cure else self
        heaviest = self._heaviest_with(request)
        if usage is None or usage.server_tools:
            return replace(now, heaviest=heaviest, reference=None, flat=False)
        count = Count(usage.input_tokens, request.weight)
        highest_input = count.tokens if count.tokens > self.highest_input else self.highest_input
        if self.window and count.tokens > self.window:
            now = replace(now, window=None, window_stated=False)
        reference = self.reference
        if reference and count.weight > reference.weight and count.tokens <= reference.tokens:
            now = replace(now, heaviest=heaviest, accepted=count, highest_input=highest_input)
            return now._after_flat(count, reference)
        # While context may be going missing, a thinner count says nothing about the size of what is sent.
        doubted = self.flats and self.anchor and count.density < self.anchor.density
        return replace(
            now,
            anchor=self.anchor if doubted else count,
            accepted=count,
            highest_input=highest_input,
            heaviest=heaviest,
            reference=None if usage.holds_findings else count,
            earlier_reference=reference,
            sound=self.sound if doubted or (reference and count.lags(reference)) else count,
            has_grown=self.has_grown or bool(reference and count.tokens > reference.tokens),
            flat=False,
        )

    def _heaviest_with(self, request: RequestStarted) -> Size:
        return self.heaviest if self.heaviest and request.weight < self.heaviest.weight else Size.of(request)

    def _after_cap(self, size: Size, usage: Usage | None) -> "Calibration":
        rejected, cure, now = self.unexplained, self.cure, replace(self, unexplained=None)
        if rejected and rejected.weight == size.weight and size.cap < rejected.cap:
            lightest = min(size.weight, cure.weight) if cure else size.weight
            return replace(now, cure=Size(lightest, size.cap), cures=self.cures + 1)
        if cure and size.weight >= cure.weight:
            needless, in_the_way = size.cap > cure.cap, usage and usage.output_tokens >= cure.cap
            if needless or in_the_way:
                return replace(now, cure=None, cures=0)
        return now

    def _after_flat(self, count: Count, reference: Count) -> "Calibration":
        if not self.has_grown or count.weight - reference.weight <= _TELLING_GROWTH:
            return replace(self, flat=True)
        now = replace(self, flat=True, flats=self.flats + 1, anchor=self.sound)
        if now.flats < FLATS_TO_CONFIRM:
            return now
        # Levelling off again, under a window that was already learned, shows that it has shrunk.
        levelled_off = self.window and count.tokens >= reference.tokens * _LEVEL_SHARE
        window = reference.tokens if levelled_off else self.highest_input
        return replace(now, window=window, window_stated=False)

    def after_failure(self, request: RequestStarted, failure: Failure, fixed_weight: int) -> "Calibration":
        if failure.kind == "output_cap" and failure.output_limit:
            own_cap = self.own_cap if request.max_output_tokens else failure.output_limit
            return replace(self, output_limit=failure.output_limit, own_cap=own_cap)
        now = self
        if failure.about_size and self.heaviest and self.heaviest.holds(request):
            now = replace(now, heaviest=None)
        if failure.kind != "context_overflow":
            return now
        if request.summary is None and not (failure.prompt_tokens and failure.window):
            now = replace(now, unexplained=Size.of(request))
        if failure.prompt_tokens and (request.summary is None or request.summary.form == "replay"):
            now = replace(now, anchor=Count(failure.prompt_tokens, request.weight))
        if failure.completion_tokens and request.max_output_tokens is None:
            now = replace(now, own_cap=failure.completion_tokens)
        fixed_tokens = min(fixed_weight, self.accepted.weight) * self.accepted.density if self.accepted else 0
        if failure.window and failure.window > fixed_tokens:
            now = replace(now, window=failure.window, window_stated=True)
        return now

    def before_last_exchange(self) -> "Calibration":
        """The view is again one that has only grown since the request before the last."""
        reference = self.earlier_reference if self.reference and not self.flat else None
        return replace(self, reference=reference, earlier_reference=None)

    def without_window(self) -> "Calibration":
        return replace(self, window=None, window_stated=False, flats=0, cure=None, cures=0)
