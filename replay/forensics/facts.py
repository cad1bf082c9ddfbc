"""The small facts that one pass over a session keeps. No message body is among them."""

from bisect import bisect_left
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from foldlog.projections.answers import FailureKind
from foldlog.replay.pages import Stamp, time_ms

ItemKind = Literal["system", "tools", "summary", "user", "reply", "result"]
ITEM_LABELS: dict[ItemKind, str] = {
    "system": "System text",
    "tools": "Tool schemas",
    "summary": "Summary",
    "user": "User message",
    "reply": "Model reply",
    "result": "Tool result",
}
Outcome = Literal["accepted", "cut", "cut_by_window", "rejected", "failed", "interrupted", "unanswered"]
"""`rejected` is for size. Any other error is `failed`."""
ACCEPTED: tuple[Outcome, ...] = ("accepted", "cut", "cut_by_window")
HappeningKind = Literal[
    "fold", "fold_failed", "truncation", "unfold", "revision", "stop", "retry", "new_model", "new_policy"
]


class Item(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that takes room in a request."""

    kind: ItemKind
    weight: int
    characters: int
    position: int = 0
    line: int | None = None
    tool: str = ""
    preview: str = ""
    """The start of the text. For a result it is that of its call's arguments, which say more."""


def label_of(kind: ItemKind, tool: str) -> str:
    return f"{tool} result" if tool else ITEM_LABELS[kind]


class Makeup(Struct, frozen=True, gc=False):
    """A request's weight, or its tokens, by kind of item."""

    system: int = 0
    tools: int = 0
    summary: int = 0
    user: int = 0
    reply: int = 0
    result: int = 0


UNDESCRIBED = Makeup()


class ErrorFacts(Struct, frozen=True, omit_defaults=True, gc=False):
    kind: FailureKind
    text: str
    status: int | None = None
    completion_tokens: int | None = None
    window: int | None = None
    output_limit: int | None = None
    about_pairing: bool = False
    transient: bool = False


class RequestFacts(Struct, omit_defaults=True, gc=False):
    number: int
    position: int
    line: int | None
    stamp: Stamp
    is_summary: bool
    digest: str
    max_output_tokens: int | None
    window: int | None
    """As the session knew it then: declared, or learned."""
    trigger: int | None
    baseline: int | None
    weight: int
    stated_window: int | None
    """What an error of this model said, before or after this request."""
    input_tokens: int
    max_density: float
    """Where the source lacks part of a request, its items explain only part of the count."""
    removed_count: int = 0
    """The items that left since the last main request."""

    # Without charts, these five are filled in only where an incident may need them
    makeup: Makeup = UNDESCRIBED
    largest: tuple[Item, ...] = ()
    added: tuple[Item, ...] = ()
    """Since the last main request. Only the heaviest are kept, of `added_count`."""
    added_count: int = 0
    added_results: tuple[int, ...] = ()
    """The characters of each new result."""

    measured: bool = False
    """The provider counted `input_tokens`. Otherwise they are an estimate."""
    output_tokens: int | None = None
    """From any usage, also one whose input is a sum over the passes of the provider's own tools."""
    outcome: Outcome = "unanswered"
    error: ErrorFacts | None = None
    flat: bool = False
    """The view had grown, and the provider's count had not."""

    @property
    def at_ms(self) -> int:
        return time_ms(self.stamp)

    @property
    def accepted(self) -> bool:
        return self.outcome in ACCEPTED

    @property
    def real_window(self) -> int | None:
        """With hindsight: what an error stated comes before what the session believed."""
        return self.stated_window or self.window

    @property
    def density(self) -> float:
        """Estimated tokens for each unit of an item's weight."""
        weight = max(self.weight, sum(astuple(self.makeup))) if self.is_summary else self.weight
        return min(self.input_tokens / (weight or 1), self.max_density)

    def tokens_of(self, weight: int) -> int:
        """An estimate."""
        return round(weight * self.density)


class Happening(Struct, frozen=True, omit_defaults=True, gc=False):
    """Something other than a request or a message. It came after request number `after`."""

    kind: HappeningKind
    after: int
    position: int
    line: int | None = None
    detail: str = ""
    """In foldlog's own words, such as the cause of a fold."""


def between(happenings: list[Happening], after: int, before: int) -> list[Happening]:
    """Those that came between the requests with these two numbers."""
    start, stop = (bisect_left(happenings, number, key=attrgetter("after")) for number in (after, before))
    return happenings[start:stop]
