"""Why a request did not fit: one small rule for each cause."""

from collections.abc import Callable

from msgspec.structs import replace

from foldlog.replay.forensics import fixes
from foldlog.replay.forensics.episodes import Episode
from foldlog.replay.forensics.facts import Item, RequestFacts
from foldlog.replay.forensics.findings import Finding, Fix, Size
from foldlog.replay.wording import counted, place, rounded

Rule = Callable[[Episode], Finding | None]

SUDDEN_SHARE = 0.1
"""A step that adds this much of the request is no gradual growth."""
DOMINANT_SHARE = 1 / 3
"""An item this large is to blame, however long ago it came."""


def overflow_findings(episode: Episode) -> list[Finding]:
    """Each thing that made it worse, and then the first rule that explains how it began."""
    worse = [found for rule in (identical_resend, summary_overflow) if (found := rule(episode))]
    if episode.request.is_summary:
        return worse
    origin = next(found for rule in _ORIGINS if (found := rule(episode)))
    if episode.request.outcome == "cut_by_window":
        origin = replace(origin, explanation=f"{_cut_short(episode.request)} {origin.explanation}")
    return [*worse, origin]


def identical_resend(episode: Episode) -> Finding | None:
    alike: dict[tuple[str, int | None], list[RequestFacts]] = {}
    for request in episode.failed:
        alike.setdefault((request.digest, request.max_output_tokens), []).append(request)
    first, *again = max(alike.values(), key=len)
    if not again:
        return None
    return Finding(
        "identical_resend",
        "A rejected request was sent again, unchanged.",
        f"Request {first.number} was too large. It went out {counted(len(again), 'more time')}, "
        "and could only fail again.",
        fixes.shrink_before_resending(episode),
    )


def summary_overflow(episode: Episode) -> Finding | None:
    summary = next((request for request in episode.failed if request.is_summary), None)
    if summary is None or not (episode.request.is_summary or episode.first("fold_failed")):
        return None
    cap = f" and {summary.max_output_tokens:,} for its output" if summary.max_output_tokens else ""
    return Finding(
        "summary_overflow",
        "The summary request was itself too large.",
        f"To make room, request {summary.number} asked for a summary. It needed {Size.of(summary)} tokens "
        f"for its input{cap}, and did not fit.",
        fixes.shrink_summary_requests(episode),
    )


def oversized_payload(episode: Episode) -> Finding | None:
    if episode.kind != "payload_too_large":
        return None
    return Finding(
        "oversized_payload",
        "The request had too many bytes.",
        "The provider refused it for its bytes or its images, and not for its tokens.",
        Fix("Send fewer or smaller images and files. Old ones can leave the view.")
        if episode.policy and "omit_media" in episode.policy.recovery
        else fixes.shrink_before_resending(episode),
    )


def output_reserve(episode: Episode) -> Finding | None:
    request, window, cap = episode.request, episode.window, episode.cap
    if not (request.error and window and cap and 0 < window.tokens - request.input_tokens < cap):
        return None
    needed = Size(request.input_tokens + cap, Size.of(request).basis)
    return Finding(
        "output_reserve",
        "The room reserved for output did not fit.",
        f"The input of {Size.of(request)} tokens would fit the window of {window}. With {cap:,} reserved "
        f"for output, the request needed {needed}.",
        fixes.fit_the_cap(episode, window.tokens),
    )


def cured_by_lower_cap(episode: Episode) -> Finding | None:
    """The error gave no numbers, but the same input was then accepted."""
    request, cured, cap = episode.request, episode.next_accepted, episode.cap
    if not (cured and cap and cured.digest == request.digest and (cured.max_output_tokens or cap) < cap):
        return None
    return Finding(
        "output_reserve",
        "The room reserved for output did not fit.",
        f"The request was rejected with {cap:,} tokens reserved for output. The same input was accepted "
        f"with {cured.max_output_tokens:,}.",
        Fix("Reserve less for output.", {"max_output_tokens": cured.max_output_tokens}),
    )


def lost_calibration(episode: Episode) -> Finding | None:
    request, accepted, reserve = episode.request, episode.last_accepted, output_reserve(episode)
    if not (reserve and accepted and episode.window and accepted.max_output_tokens and episode.cap):
        return None
    rose = episode.cap > accepted.max_output_tokens and request.weight >= accepted.weight
    if not rose or episode.first("new_policy"):
        return None
    why = "The connection changed, so the" if episode.first("new_model") else "The"
    return Finding(
        "lost_calibration",
        "The size of the input was forgotten.",
        f"{why} count of {Size.of(accepted)} tokens was lost. The output cap rose from "
        f"{accepted.max_output_tokens:,} to {episode.cap:,}, though the input had grown. "
        f"{reserve.explanation}",
        fixes.lower_the_cap(episode, episode.window.tokens),
    )


def oversized_result(episode: Episode) -> Finding | None:
    if (item := _culprit(episode, "result")) is None:
        return None
    return Finding(
        "oversized_result",
        "A large tool result filled the window.",
        _story(episode, item, f"A result of {item.tool}"),
        fixes.archive_results(episode, item.characters),
    )


def oversized_round(episode: Episode) -> Finding | None:
    results = [item for item in episode.new_items if item.kind == "result"]
    if len(results) < 2 or not episode.last_accepted:
        return None
    weight = episode.request.makeup.result - episode.last_accepted.makeup.result
    if _share(episode, weight) < 2 * SUDDEN_SHARE:
        return None
    tokens = rounded(episode.request.tokens_of(weight))
    return Finding(
        "oversized_result",
        "One round of tool results filled the window.",
        f"{_before(episode)}The results of the next round then added about {tokens:,} tokens at once.",
        fixes.archive_results(episode, max(item.characters for item in results)),
    )


def oversized_input(episode: Episode) -> Finding | None:
    for kind, what in (("user", "A user message"), ("system", "The system text"), ("tools", "The tool list")):
        if item := _culprit(episode, kind):
            fix = Fix("Shorten it, or put it where a tool can read it in parts. No fold can shrink it.")
            return Finding("oversized_input", f"{what} was too large.", _story(episode, item, what), fix)
    return None


def failed_fold(episode: Episode) -> Finding | None:
    request = episode.request
    if not (request.trigger and request.baseline and request.baseline > request.trigger):
        return None
    failures = (h for h in reversed(episode.survey.happenings) if h.kind == "fold_failed")
    failed = next((happening for happening in failures if happening.after < request.number), None)
    why = f"The last fold failed: {failed.detail}." if failed else "No fold could bring it down."
    return Finding(
        "failed_fold",
        "The context passed its trigger, and no fold made room.",
        f"It stood at {request.baseline:,} tokens, above the trigger of {request.trigger:,}. {why}",
        fixes.fold_earlier(episode),
    )


def target_above_window(episode: Episode) -> Finding | None:
    request, stated = episode.request, episode.request.stated_window
    if not request.trigger:
        return None
    limit = f"The real window is {stated:,}." if stated else f"The window filled at {Size.of(request)}."
    late = "So no fold came in time."
    if request.trigger < (stated or request.input_tokens):
        late = "That left too little room for one more step."
    return Finding(
        "target_above_window",
        "The fold trigger was set too high for the real window.",
        f"Folds were to start at {request.trigger:,} tokens. {limit} {late}",
        fixes.fold_earlier(episode),
    )


def no_trigger(episode: Episode) -> Finding:
    why = (
        "No window or target was set, so nothing started a fold."
        if episode.policy
        else "No fold came in time."
    )
    if episode.policy and episode.request.window:
        why = "The policy has no trigger, so nothing started a fold."
    return Finding(
        "no_trigger",
        "The context grew until the window was full.",
        f"{_before(episode)}No single item is to blame. {why}",
        fixes.fold_earlier(episode),
    )


def _culprit(episode: Episode, kind: str) -> Item | None:
    sudden = [item for item in episode.new_items if _share(episode, item.weight) >= SUDDEN_SHARE]
    dominant = [item for item in episode.request.largest if _share(episode, item.weight) >= DOMINANT_SHARE]
    item = max([*sudden, *dominant], key=lambda item: item.weight, default=None)
    return item if item and item.kind == kind and not _is_usual(episode, item) else None


def _is_usual(episode: Episode, item: Item) -> bool:
    """In a small window every step takes a large share. That is still gradual growth."""
    alike = [other for other in episode.request.largest if other.weight >= item.weight * 0.8]
    return len(alike) == len(episode.request.largest) > 3


def _share(episode: Episode, weight: int) -> float:
    return episode.request.tokens_of(weight) / max(1, episode.request.input_tokens)


def _before(episode: Episode) -> str:
    accepted = episode.last_accepted
    return f"The last accepted input was {Size.of(accepted)} tokens. " if accepted else ""


def _story(episode: Episode, item: Item, what: str) -> str:
    where = f" ({place(item.position, item.line)})" if item.position else ""
    is_new = item in episode.new_items and episode.last_accepted
    tokens = rounded(episode.request.tokens_of(item.weight))
    verb, rest = ("then added", _with_the_rest(episode, item)) if is_new else ("held", "In all, the")
    return (
        f"{_before(episode)}{what}{where} {verb} {item.characters:,} characters, about {tokens:,} tokens. "
        f"{rest} request came to {Size.of(episode.request)}."
    )


def _with_the_rest(episode: Episode, item: Item) -> str:
    results = [characters for request in episode.leading_up for characters in request.added_results]
    if item.kind == "result" and len(results) > 1:
        return f"It was one of {len(results):,} new results, with {sum(results):,} characters in all. The"
    others = sum(request.added_count for request in episode.leading_up) - 1
    return f"With {counted(others, 'other new item')}, the" if others > 1 else "In all, the"


def _cut_short(request: RequestFacts) -> str:
    after = f" after {counted(request.output_tokens, 'token')}" if request.output_tokens else ""
    cap = f", below its cap of {request.max_output_tokens:,}" if request.max_output_tokens else ""
    return f"No error came, but the reply was cut short{after}{cap}."


_ORIGINS: tuple[Rule, ...] = (
    oversized_payload,
    lost_calibration,
    cured_by_lower_cap,
    oversized_result,
    oversized_input,
    oversized_round,
    output_reserve,
    failed_fold,
    target_above_window,
    no_trigger,
)
