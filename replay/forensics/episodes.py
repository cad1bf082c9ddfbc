"""Episodes: the requests that went wrong in one way, between one accepted step and the next."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from foldlog.projections.answers import FailureKind
from foldlog.projections.policy import Policy
from foldlog.replay.forensics.facts import Happening, HappeningKind, Item, RequestFacts, between
from foldlog.replay.forensics.findings import Ending, Size
from foldlog.replay.forensics.survey import Survey


@dataclass
class Episode:
    survey: Survey
    failed: list[RequestFacts]
    last_accepted: RequestFacts | None
    next_accepted: RequestFacts | None

    @cached_property
    def request(self) -> RequestFacts:
        """The first main request that failed, or else the first summary request."""
        return next((request for request in self.failed if not request.is_summary), self.failed[0])

    @property
    def kind(self) -> FailureKind:
        return self.request.error.kind if self.request.error else "context_overflow"

    @property
    def policy(self) -> Policy | None:
        """None if another program sent the request."""
        return self.survey.policies.get(self.request.number)

    @property
    def window(self) -> Size | None:
        return Size.of_window(self.request)

    @property
    def cap(self) -> int | None:
        """The output that the provider counted against the window, or might have."""
        return (self.request.error and self.request.error.completion_tokens) or self.request.max_output_tokens

    @cached_property
    def attempts(self) -> list[RequestFacts]:
        """Every request after the last accepted step, through the next."""
        start = self.last_accepted.number if self.last_accepted else 0
        return self.survey.requests[start : self.next_accepted.number if self.next_accepted else None]

    @property
    def leading_up(self) -> list[RequestFacts]:
        """The attempts through the one that failed."""
        return [request for request in self.attempts if request.number <= self.request.number]

    @cached_property
    def new_items(self) -> list[Item]:
        """What came between the last accepted step and the request that failed."""
        return [item for request in self.leading_up for item in request.added]

    @cached_property
    def happenings(self) -> list[Happening]:
        stop = self.attempts[-1].number + (self.next_accepted is None)
        return between(self.survey.happenings, self.attempts[0].number - 1, stop)

    def first(self, kind: HappeningKind) -> Happening | None:
        return next((happening for happening in self.happenings if happening.kind == kind), None)

    @property
    def ending(self) -> Ending:
        stopped = any(h.kind == "stop" and h.after >= self.failed[0].number for h in self.happenings)
        if self.next_accepted or (self.request.is_summary and self.first("fold")):
            return "stopped" if stopped else "recovered"
        return "fatal" if stopped or self.policy is None else "open"


def episodes(survey: Survey) -> Iterator[Episode]:
    """A passing fault that a retry cured is none."""
    wrong = [request for request in survey.troubled if request.error or request.outcome == "cut_by_window"]
    failed: dict[tuple[int, str], list[RequestFacts]] = {}
    sound = survey.steps
    if any(request.outcome == "cut_by_window" for request in wrong):
        sound = [step for step in sound if step.outcome != "cut_by_window"]
    for request in wrong:
        way = request.error.kind if request.error and request.outcome == "failed" else "size"
        steps_before = bisect_left(sound, request.number, key=attrgetter("number"))
        failed.setdefault((steps_before, way), []).append(request)
    for (at, _), requests in failed.items():
        before, after = sound[at - 1] if at else None, sound[at] if at < len(sound) else None
        episode = Episode(survey, requests, before, after)
        if not _is_passing(episode):
            yield episode


def _is_passing(episode: Episode) -> bool:
    error = episode.request.error
    if error is None or not error.transient:
        return False
    tried_again = episode.failed[-1] is not episode.survey.requests[-1]
    numbers = {request.number for request in episode.failed}
    stopped = any(
        h.kind == "stop" and h.detail == "outage" and h.after in numbers for h in episode.happenings
    )
    return tried_again and not stopped
