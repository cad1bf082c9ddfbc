"""Hints: facts that the user may want to act on. A hint changes nothing until it is applied."""

from typing import Literal

from foldlog.projections.values import Value

HintKind = Literal[
    "provider_dropping",
    "usage_missing",
    "reply_cut",
    "window_too_large",
    "window_unset",
    "trigger_unreachable",
    "compact_and_retry",
    "truncated",
    "listed_window",
]
HintAction = Literal["target_window", "context_window", "compact", "compact_and_retry", "unfold"]


class Hint(Value, frozen=True):
    """An action that names a setting sets it to `value`."""

    kind: HintKind
    text: str
    facts: dict[str, int] | None = None
    action: HintAction | None = None
    value: int | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


Hints = tuple[Hint, ...]


def without(hints: Hints, *kinds: HintKind) -> Hints:
    return tuple([hint for hint in hints if hint.kind not in kinds])
