"""The account of one session: its counts, its incidents, and the facts of each request."""

from collections import Counter

from msgspec import Struct

from foldlog.replay.forensics.diagnosis import diagnose
from foldlog.replay.forensics.facts import ACCEPTED, Happening, RequestFacts
from foldlog.replay.forensics.findings import Incident
from foldlog.replay.forensics.survey import Survey
from foldlog.replay.wording import counted

_IRREGULARITIES = {
    "unanswered_call": "had no result",
    "orphan_result": "had a result but no record of the call",
    "reused_call_id": "reused an earlier id",
}


class Counts(Struct, frozen=True):
    requests: int
    """Accepted, with the provider's usage."""
    attempts: int
    """All requests, whatever came of them."""
    peak_input_tokens: int | None
    compactions: int
    tool_calls: int

    @classmethod
    def of(cls, survey: Survey) -> "Counts":
        billed = [request for request in survey.requests if request.output_tokens is not None]
        peak = max([request.input_tokens for request in billed if request.measured], default=None)
        folds = sum(happening.kind == "fold" for happening in survey.happenings)
        return cls(len(billed), len(survey.requests), peak, folds, survey.tool_calls)

    @classmethod
    def total(cls, each: list["Counts"]) -> "Counts":
        return cls(
            sum(counts.requests for counts in each),
            sum(counts.attempts for counts in each),
            max(filter(None, (counts.peak_input_tokens for counts in each)), default=None),
            sum(counts.compactions for counts in each),
            sum(counts.tool_calls for counts in each),
        )


class Account(Struct, kw_only=True):
    session: str
    parent: str | None = None
    parent_request: int | None = None
    """The parent's request whose reply started this child."""
    source: str
    model: str
    imported: bool
    counts: Counts
    largest_input_tokens: int
    """Measured or estimated, and accepted or not."""
    incidents: list[Incident]
    notes: list[str]
    requests: list[RequestFacts]
    happenings: list[Happening]

    @classmethod
    def of(cls, survey: Survey, source: str) -> "Account":
        incidents, counts = diagnose(survey), Counts.of(survey)
        for incident in incidents:
            incident.source = source
        return cls(
            session=survey.name,
            source=source,
            model=survey.model,
            imported=survey.imported,
            counts=counts,
            largest_input_tokens=max([request.input_tokens for request in survey.requests], default=0),
            incidents=incidents,
            notes=_notes(survey, counts, incidents),
            requests=survey.requests,
            happenings=survey.happenings,
        )


class Family(Struct):
    """A session, and after it all its descendants."""

    accounts: list[Account]

    @property
    def root(self) -> Account:
        return self.accounts[0]

    @property
    def incidents(self) -> list[Incident]:
        return [incident for account in self.accounts for incident in account.incidents]

    @property
    def worst(self) -> Incident | None:
        return max(self.incidents, key=lambda incident: incident.severity, default=None)

    @property
    def clean_verdict(self) -> str:
        """If it has no incident. A record that holds no answer of a provider cannot show health."""
        return "Healthy." if self.root.counts.requests else "No incident is recorded."

    @property
    def rank(self) -> tuple[int, ...]:
        """Higher is worse."""
        worst, counts = self.worst, self.root.counts
        return (
            worst.severity if worst else 0,
            len(self.incidents),
            counts.peak_input_tokens or 0,
            counts.attempts,
        )


def _notes(survey: Survey, counts: Counts, incidents: list[Incident]) -> list[str]:
    """What was odd, and is no incident."""
    requests, outcomes = survey.requests, Counter([request.outcome for request in survey.requests])
    retried = outcomes["failed"] + outcomes["rejected"] + outcomes["cut_by_window"]
    retried -= sum(incident.failed_requests for incident in incidents)
    uncounted = sum(outcomes[outcome] for outcome in ACCEPTED) - counts.requests
    of_requests = {
        "met a passing fault": retried,
        "had the reply cut short": outcomes["cut"],
        "had no outcome": outcomes["interrupted"] + outcomes["unanswered"],
        "had no count of input tokens": uncounted if uncounted < len(requests) or not survey.imported else 0,
        "ran the provider's own tools, whose count is no size": len(
            [each for each in requests if not each.measured and each.output_tokens is not None]
        ),
    }
    notes = [f"{counted(count, 'request')} {what}." for what, count in of_requests.items() if count]
    if failed := sum(happening.kind == "fold_failed" for happening in survey.happenings):
        notes.append(f"{counted(failed, 'fold')} failed.")
    odd = Counter([event.kind for _, event in survey.irregularities if event.kind in _IRREGULARITIES])
    return notes + [f"{counted(count, 'tool call')} {_IRREGULARITIES[kind]}." for kind, count in odd.items()]
