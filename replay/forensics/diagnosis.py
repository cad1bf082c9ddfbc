"""From the facts of one session to its incidents."""

from collections.abc import Container

from foldlog.projections.answers import FailureKind
from foldlog.replay.forensics.episodes import Episode, episodes
from foldlog.replay.forensics.facts import Item, RequestFacts
from foldlog.replay.forensics.findings import Ending, Finding, Fix, Incident, Share, Size
from foldlog.replay.forensics.other_causes import failure_finding
from foldlog.replay.forensics.overflow_causes import overflow_findings
from foldlog.replay.forensics.patterns import patterns, untried_break
from foldlog.replay.forensics.recovery import recovery_of
from foldlog.replay.forensics.survey import Survey
from foldlog.replay.wording import place


def diagnose(survey: Survey) -> list[Incident]:
    incidents = [_of_episode(episode) for episode in episodes(survey)]
    for kind, request, finding, recovery in patterns(survey):
        incidents.append(_incident(survey, kind, "unnoticed", request, [finding], recovery, request.added))
    if survey.requests and (found := untried_break(survey)):
        position, finding = found
        request = next((each for each in survey.requests if each.position > position), survey.requests[-1])
        incidents.append(_incident(survey, "invalid_request", "unnoticed", request, [finding], [], ()))
    return sorted(incidents, key=lambda incident: incident.position)


def reveal(child: Survey, incidents: list[Incident], parent: Survey) -> None:
    """Marks the failure that ended a child, if its parent was told of none."""
    position = _told_of_success(child, parent)
    last = next((incident for incident in reversed(incidents) if incident.ending == "fatal"), None)
    if position is None or last is None:
        return
    overflowed = last.is_about_size
    finding = Finding(
        "hidden_child_overflow" if overflowed else "hidden_child_failure",
        f"A child agent {'overflowed' if overflowed else 'failed'}, but was reported as a success.",
        f"The child never finished its task. Its parent got an ordinary result "
        f"({place(position, parent.lines[position])}), with no sign of an error.",
        Fix("Give the parent an error when its child fails, as foldlog.agent() does."),
    )
    last.findings.insert(0, finding)
    last.cause, last.headline, last.ending = finding.cause, finding.headline, "hidden"


def _told_of_success(child: Survey, parent: Survey) -> int | None:
    """The position at which the parent heard from the child, unless what it heard was an error."""
    for position, irregularity in parent.irregularities:
        if irregularity.child == child.session:
            return position
    began = child.parent.position if child.parent else 0
    results = [result for result in parent.results if result.reply_position <= began < result.position]
    results = [result for result in results if result.call_key == child.session] or results
    return results[0].position if results and not any(result.is_error for result in results) else None


def _of_episode(episode: Episode) -> Incident:
    request, accepted = episode.request, episode.last_accepted
    if request.error and request.outcome == "failed":
        findings = [failure_finding(episode, request.error)]
    else:
        findings = overflow_findings(episode)
    recovery = recovery_of(episode)
    incident = _incident(
        episode.survey, episode.kind, episode.ending, request, findings, recovery, episode.new_items
    )
    incident.failed_requests, incident.max_output_tokens = len(episode.failed), episode.cap
    if accepted:
        incident.last_accepted_request, incident.last_accepted_input = accepted.number, Size.of(accepted)
    return incident


def _incident(
    survey: Survey,
    kind: FailureKind,
    ending: Ending,
    request: RequestFacts,
    findings: list[Finding],
    recovery: list[str],
    new_items: Container[Item],
) -> Incident:
    return Incident(
        kind=kind,
        cause=findings[0].cause,
        headline=findings[0].headline,
        ending=ending,
        session=survey.name,
        through_gateway=survey.relayed,
        request=request.number,
        position=request.position,
        line=request.line,
        at_ms=request.at_ms,
        input=Size.of(request),
        max_output_tokens=request.max_output_tokens,
        window=Size.of_window(request),
        error=request.error,
        items=[Share.of(item, request, item in new_items) for item in request.largest],
        findings=findings,
        recovery=recovery,
    )
