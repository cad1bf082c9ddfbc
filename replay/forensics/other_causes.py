"""Why a request failed when size was not the reason."""

from bisect import bisect_right
from operator import itemgetter

from foldlog.replay.forensics.episodes import Episode
from foldlog.replay.forensics.facts import ErrorFacts
from foldlog.replay.forensics.findings import Finding, Fix
from foldlog.replay.forensics.fixes import DEFAULT
from foldlog.replay.forensics.survey import PAIR_BREAKS, Survey
from foldlog.replay.wording import counted, place

KEEP_PAIRS = Fix("Give every call a result, and never cut between them. foldlog's folds keep pairs whole.")

_OUTAGES = {
    "rate_limit": ("The provider limited the rate of requests.", ""),
    "overloaded": ("The provider was overloaded.", ""),
    "unreachable": ("The provider could not be reached.", ""),
    "quota": ("The account's quota ran out.", "Raise the quota or add credit, then resume."),
    "auth": ("The provider refused the credentials.", "Check the API key, then resume."),
    "malformed_reply": ("The provider's reply could not be read.", "Check the base URL and any proxy."),
}


def failure_finding(episode: Episode, error: ErrorFacts) -> Finding:
    if error.about_pairing:
        return _broken_pair(episode)
    if error.kind == "output_cap":
        limit = error.output_limit
        return Finding(
            "cap_above_limit",
            "The output cap was above the model's limit.",
            f"The model writes at most {limit:,} tokens." if limit else "The error does not give the limit.",
            Fix("Ask for less output.", {"max_output_tokens": limit} if limit else {}),
        )
    if error.kind in _OUTAGES:
        headline, advice = _OUTAGES[error.kind]
        retries: dict[str, object] = {"retries": max(1, (episode.policy or DEFAULT).retries) * 2}
        explanation = f"{counted(len(episode.failed), 'request')} failed. Size played no part."
        return Finding(
            "outage", headline, explanation, Fix(advice) if advice else Fix("Retry longer.", retries)
        )
    return Finding(
        "unrecognised",
        "The provider refused a request.",
        "Its error says nothing that foldlog knows as a problem of size.",
        Fix("Read the error. If it is about size after all, compact and retry."),
    )


def told_break(survey: Survey, position: int, kind: str) -> str:
    return f"{PAIR_BREAKS[kind]} at {place(position, survey.lines[position])}."


def _broken_pair(episode: Episode) -> Finding:
    breaks, since = episode.survey.pair_breaks, episode.last_accepted.position if episode.last_accepted else 0
    first = bisect_right(breaks, since, key=itemgetter(0))
    told = "The record shows no new break, so the request probably differed from the record."
    if first < len(breaks) and breaks[first][0] < episode.request.position:
        told = told_break(episode.survey, *breaks[first])
    return Finding(
        "broken_tool_pair",
        "A tool call and its result were split.",
        f"The provider found one without the other. {told}",
        KEEP_PAIRS,
    )
