"""Why a request failed when size was not the reason."""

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


def pair_breaks(survey: Survey) -> list[tuple[int, str]]:
    """Where the transcript itself has a broken pair: the position, and a sentence."""
    return [
        (position, f"{PAIR_BREAKS[event.kind]} at {place(position, survey.lines[position])}.")
        for position, event in survey.irregularities
        if event.kind in PAIR_BREAKS
    ]


def _broken_pair(episode: Episode) -> Finding:
    since = episode.last_accepted.position if episode.last_accepted else 0
    breaks = [text for at, text in pair_breaks(episode.survey) if since < at < episode.request.position]
    unseen = "The record shows no new break, so the request probably differed from the record."
    return Finding(
        "broken_tool_pair",
        "A tool call and its result were split.",
        f"The provider found one without the other. {breaks[0] if breaks else unseen}",
        KEEP_PAIRS,
    )
