"""Counts since the gateway started, in Prometheus's text format. No label holds a client's text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from foldlog.projections.answers import Usage
from foldlog.projections.events import Folded, FoldFailed, HintRaised, Record, Truncated
from foldlog.projections.request import Request

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_COUNTERS = {
    "requests": ("Client requests that were answered.", "wire", "handling", "status"),
    "attempts": ("Requests of managed sessions that were sent upstream.", "purpose", "outcome"),
    "tokens": ("Tokens of managed sessions, as the provider counted them.", "purpose", "kind"),
    "folds": ("Folds that have ended.", "outcome"),
    "truncations": ("Truncations of a view.",),
    "hints": ("Hints that were raised.", "kind"),
}
"""Each with its meaning and the names of its labels."""
_BUCKETS_SECONDS = (0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, float("inf"))


class Metrics:
    def __init__(self) -> None:
        self.in_flight = 0
        self._counts: dict[str, Counter[tuple[object, ...]]] = {name: Counter() for name in _COUNTERS}
        self._durations, self._total_seconds = [0] * len(_BUCKETS_SECONDS), 0.0

    def answered(self, wire: str, handling: str, status: int, seconds: float) -> None:
        self._counts["requests"][wire, handling, status] += 1
        self._durations[bisect_left(_BUCKETS_SECONDS, seconds)] += 1
        self._total_seconds += seconds

    def attempted(self, request: Request, outcome: str, usage: Usage | None) -> None:
        purpose = "summary" if request.is_summary else "main"
        self._counts["attempts"][purpose, outcome] += 1
        if usage:
            tokens = self._counts["tokens"]
            tokens[purpose, "uncached_input"] += max(0, usage.input_tokens - usage.cached_tokens)
            tokens[purpose, "cached_input"] += usage.cached_tokens
            tokens[purpose, "output"] += usage.output_tokens

    def committed(self, record: Record) -> None:
        event = record.event
        if type(event) is Folded:
            self._counts["folds"]["folded",] += 1
        elif type(event) is FoldFailed:
            self._counts["folds"]["failed",] += 1
        elif type(event) is Truncated:
            self._counts["truncations"][()] += 1
        elif type(event) is HintRaised:
            self._counts["hints"][event.hint.kind,] += 1

    def text(self, resident_sessions: int) -> str:
        return "".join(f"{line}\n" for line in self._lines(resident_sessions))

    def _lines(self, resident_sessions: int) -> Iterator[str]:
        for name, (meaning, *labels) in _COUNTERS.items():
            counts = {_written(labels, values): count for values, count in self._counts[name].items()}
            yield from _family(f"{name}_total", "counter", meaning, counts)
        yield from _family("requests_in_flight", "gauge", "Client requests under way.", {"": self.in_flight})
        yield from _family("resident_sessions", "gauge", "Sessions in memory.", {"": resident_sessions})
        bounds = [f"{seconds:g}".replace("inf", "+Inf") for seconds in _BUCKETS_SECONDS]
        totals = zip(bounds, accumulate(self._durations), strict=True)
        samples: dict[str, float] = {f'_bucket{{le="{bound}"}}': total for bound, total in totals}
        samples |= {"_sum": self._total_seconds, "_count": sum(self._durations)}
        yield from _family(
            "request_seconds", "histogram", "Time to answer, the provider's included.", samples
        )


def _written(labels: list[str], values: tuple[object, ...]) -> str:
    pairs = ",".join([f'{label}="{value}"' for label, value in zip(labels, values, strict=True)])
    return pairs and f"{{{pairs}}}"


def _family(name: str, kind: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP foldlog_{name} {meaning}"
    yield f"# TYPE foldlog_{name} {kind}"
    for suffix, value in samples.items():
        yield f"foldlog_{name}{suffix} {value}"
