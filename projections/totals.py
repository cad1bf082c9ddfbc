"""What a session has used in all. These are sums for a bill, and never the size of the context."""

from foldlog.projections.answers import Usage
from foldlog.projections.values import Value

_NO_USAGE = Usage(0, 0)


class Totals(Value, frozen=True):
    requests: int = 0
    steps: int = 0
    rejections: int = 0
    """Requests rejected for size, summary requests included."""
    folds: int = 0
    truncations: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    summary_tokens: int = 0
    """The part of the input and output that summary calls used."""

    def after_reply(self, usage: Usage | None, is_summary: bool) -> "Totals":
        usage = usage or _NO_USAGE
        return Totals(
            self.requests,
            self.steps + (not is_summary),
            self.rejections,
            self.folds,
            self.truncations,
            self.input_tokens + usage.input_tokens,
            self.output_tokens + usage.output_tokens,
            self.cached_tokens + usage.cached_tokens,
            self.reasoning_tokens + usage.reasoning_tokens,
            self.summary_tokens + is_summary * (usage.input_tokens + usage.output_tokens),
        )
