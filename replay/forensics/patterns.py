"""Incidents that no error marks. They show only in a run of requests, or in a transcript's structure."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from foldlog.projections.answers import FailureKind
from foldlog.projections.calibration import FLATS_TO_CONFIRM
from foldlog.replay.forensics.facts import Happening, RequestFacts
from foldlog.replay.forensics.findings import Finding, Fix, Size
from foldlog.replay.forensics.fixes import TARGET_SHARE, target_below
from foldlog.replay.forensics.other_causes import KEEP_PAIRS, told_break
from foldlog.replay.forensics.recovery import told
from foldlog.replay.forensics.survey import LOOP_FOLDS, LOOP_STEPS, Survey
from foldlog.replay.wording import counted, rounded

IMPORTED_FLATS_IN_A_ROW = 3
"""Other programs trim their context without recording it, so a stray flat count proves nothing there."""


class Pattern(NamedTuple):
    kind: FailureKind
    request: RequestFacts
    finding: Finding
    recovery: list[str]


def patterns(survey: Survey) -> Iterator[Pattern]:
    if any(request.flat for request in survey.troubled):
        yield from _silent_dropping(survey, survey.steps)
    folds = [h for h in survey.happenings if h.kind == "fold" and h.detail != "manual"]
    if len(folds) >= LOOP_FOLDS:
        yield from _fold_loops(folds, survey.steps)


def _silent_dropping(survey: Survey, steps: list[RequestFacts]) -> Iterator[Pattern]:
    """One for each stretch between two reductions of the view."""
    needed = IMPORTED_FLATS_IN_A_ROW if survey.imported else FLATS_TO_CONFIRM
    starts = [at for at, step in enumerate(steps) if step.removed_count]
    for start, stop in pairwise([-1, *starts, len(steps)]):
        places = [at for at in range(start + 1, stop) if steps[at].flat]
        while survey.imported and len(places) >= needed and places[needed - 1] - places[0] >= needed:
            del places[0]  # it begins no unbroken row
        if len(places) >= needed:
            highest = max(step.input_tokens for step in steps[max(start, 0) : stop] if step.measured)
            yield _dropping(survey, [steps[at] for at in places], highest)


def _dropping(survey: Survey, flats: list[RequestFacts], highest: int) -> Pattern:
    first, last = flats[0], flats[-1]
    finding = Finding(
        "silent_dropping",
        "The provider dropped context without saying so.",
        f"From request {first.number} on, more was sent, but the count never passed {highest:,} tokens. "
        f"In {counted(len(flats), 'request')} it did not grow at all. The model missed part of its history.",
        Fix("Fold before the provider starts to drop.", target_below(highest)),
    )
    folds = (h for h in survey.happenings if h.after >= last.number and h.kind in ("fold", "truncation"))
    ended = next(folds, None)
    return Pattern("context_overflow", first, finding, [told(ended) if ended else "Nothing was done."])


def _fold_loops(folds: list[Happening], steps: list[RequestFacts]) -> Iterator[Pattern]:
    def steps_before(fold: Happening) -> int:
        return bisect_left(steps, fold.position, key=lambda step: step.position)

    places = sorted(set(map(steps_before, folds)))  # the folds of one recovery count once
    run = places[:1]
    for previous, place in pairwise([*places, len(steps) + LOOP_STEPS + 1]):
        if place - previous > LOOP_STEPS:
            if len(run) >= LOOP_FOLDS:
                yield _loop([steps[index] for index in run if index < len(steps)], len(run), run[-1] - run[0])
            run = []
        run.append(place)


def _loop(after_folds: list[RequestFacts], folds: int, steps: int) -> Pattern:
    first, fullest = after_folds[0], max(after_folds, key=lambda step: step.input_tokens)
    trigger = f" The trigger is {first.trigger:,}." if first.trigger else ""
    target, window = rounded(fullest.input_tokens * 4), fullest.real_window
    target = min(target, rounded(window * TARGET_SHARE)) if window else target
    fix = Fix("Shorten what no fold can shrink: the system text, tools, pins and the newest results.")
    if first.trigger and target > first.trigger:
        fix = Fix("Leave room for many steps between folds.", {"target_window": target})
    finding = Finding(
        "fold_loop",
        "The session folded over and over.",
        f"It folded {folds} times in {counted(steps + 1, 'step')}. Right after a fold, the input was still "
        f"as much as {Size.of(fullest)} tokens.{trigger}",
        fix,
    )
    return Pattern("unknown", first, finding, ["Each fold cost a summary request, and some detail."])


def untried_break(survey: Survey) -> tuple[int, Finding] | None:
    """A broken pair in a plain list of messages, which records no answer of any provider."""
    if not survey.pair_breaks or any(request.measured or request.error for request in survey.requests):
        return None
    (position, kind), *others = survey.pair_breaks
    more = f" There {'is' if len(others) == 1 else 'are'} {len(others)} more like it." if others else ""
    explanation = f"{told_break(survey, position, kind)}{more} A strict provider refuses such a request."
    return position, Finding(
        "broken_tool_pair", "A tool call and its result were split.", explanation, KEEP_PAIRS
    )
