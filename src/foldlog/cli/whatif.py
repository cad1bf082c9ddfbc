"""`foldlog whatif`: a recorded session beside its replay under another policy."""

import json
from collections.abc import Callable
from typing import Any, cast

import msgspec
from click import IntRange, argument, option
from msgspec.structs import asdict

from foldlog.cli.reading import json_option
from foldlog.cli.terminal import one_line, say, say_json
from foldlog.projections.errors import InvalidSetting
from foldlog.projections.policy import Policy
from foldlog.replay.whatif.comparison import Comparison, Preset, check_setting_names, what_if
from foldlog.replay.whatif.limits import Basis, Limits
from foldlog.replay.whatif.tally import Tally
from foldlog.replay.wording import rounded

_COUNTS = {
    "steps": "Steps",
    "requests": "Requests",
    "rejections": "Rejected for size",
    "overflowed_turns": "Turns lost to overflow",
    "dropping_requests": "Context dropped",
    "folds": "Folds",
    "failed_folds": "Failed folds",
    "truncations": "Truncations",
    "archived_results": "Archived results",
}
_ALWAYS_SHOWN = ("steps", "requests", "rejections", "folds")
_TOKENS = {
    "peak_input_tokens": "Peak input tokens",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "summary_tokens": "Of both, for summaries",
}
_BASES: dict[Basis, str] = {
    "given": "as given",
    "stated": "as its error stated",
    "estimated": "estimated from what it accepted and rejected",
    "dropping": "past which it dropped context",
    "declared": "as declared",
}


def _tokens(name: str, help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return option(name, type=IntRange(1), metavar="TOKENS", help=help)


@argument("source", help="A database, a transcript, or a folder of them.")
@option("--session", help="By default, the one that analyze leads with.")
@option("--preset", help="default, provider-decides or fixed-reserve.")
@_tokens("--context-window", "The window that the policy is told.")
@_tokens("--target-window", "Fold above this.")
@option("--trigger-ratio", type=float, help="Fold at this share of the window.")
@_tokens("--max-output-tokens", "The output cap.")
@_tokens("--provider-window", "The real limit, if the recording lacks it.")
@option("--set", "others", multiple=True, metavar="NAME=JSON", help="Any setting, as in archive_bytes=null.")
@json_option
async def command(
    source: str,
    session: str | None,
    preset: str | None,
    context_window: int | None,
    target_window: int | None,
    trigger_ratio: float | None,
    max_output_tokens: int | None,
    provider_window: int | None,
    others: tuple[str, ...],
    as_json: bool,
) -> None:
    named: dict[str, Any] = {
        "context_window": context_window,
        "target_window": target_window,
        "trigger_ratio": trigger_ratio,
        "max_output_tokens": max_output_tokens,
    }
    settings = dict(map(_setting, others)) | {k: v for k, v in named.items() if v is not None}
    chosen = cast(Preset | None, preset and preset.replace("-", "_"))
    comparison = await what_if(
        source, session=session, preset=chosen, provider_window=provider_window, **settings
    )
    if as_json:
        say_json(
            {"verdict": _verdict(comparison), "survives": comparison.survives}
            | msgspec.to_builtins(comparison)
        )
    else:
        _show(comparison)


def _setting(assignment: str) -> tuple[str, Any]:
    name, _, text = assignment.partition("=")
    name = name.replace("-", "_")
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidSetting(f"--set {assignment} is not NAME=JSON, such as tail_rounds=1.") from None
    check_setting_names({name})
    return name, tuple(value) if isinstance(value, list) else value


def _show(comparison: Comparison) -> None:
    say((_verdict(comparison), "bold green" if comparison.survives else "bold red"))
    say()
    say(("Session   ", "dim"), one_line(comparison.session), (" of ", "dim"), one_line(comparison.source))
    say(("Changed   ", "dim"), _changes(comparison))
    say(("Provider  ", "dim"), _provider(comparison.provider))
    say()
    before, after = comparison.recorded, comparison.replayed
    _row("", "Recorded", "What if", "bold")
    _row("Outcome", before.outcome.replace("_", " "), after.outcome.replace("_", " "))
    for name, label in _COUNTS.items():
        if name in _ALWAYS_SHOWN or getattr(before, name) or getattr(after, name):
            _row(label, f"{getattr(before, name):,}", f"{getattr(after, name):,}")
    for name, label in _TOKENS.items():
        _row(label, _figure(before, name), _figure(after, name))
    say()
    if after.estimated:
        say(("~ marks an estimate. The other token figures are the provider's own.", "dim"))
    for caveat in comparison.caveats:
        say((caveat, "dim"))


def _verdict(comparison: Comparison) -> str:
    before, after = comparison.recorded, comparison.replayed
    if comparison.first_difference is None:
        return "No difference: this policy makes every decision as it was recorded."
    if after.overflowed_turns:
        still = "still " if before.overflowed_turns else ""
        steps = f"{after.steps:,} of {before.steps:,} steps"
        return f"Under this policy the session {still}overflows, after {steps}."
    if after.dropping_requests:
        return "Under this policy the provider drops context."
    if after.outcome == "goes_on" and before.outcome == "overflowed":
        return "This policy gets past the overflow: the request that failed would have been accepted."
    if before.overflowed_turns or before.dropping_requests:
        return "Under this policy no turn overflows, and the provider drops nothing."
    if after.outcome == "failed":
        return "The session fails under this policy too, for a reason other than size."
    if after.rejections < before.rejections:
        return f"This policy brings rejections down from {before.rejections:,} to {after.rejections:,}."
    if after.folds < before.folds:
        return f"This policy brings folds down from {before.folds:,} to {after.folds:,}."
    return "The session gets through under this policy too."


def _changes(comparison: Comparison) -> str:
    before, after = asdict(comparison.recorded_policy or Policy()), asdict(comparison.policy)
    changed = ", ".join(
        f"{name}={json.dumps(value)}" for name, value in after.items() if value != before[name]
    )
    if comparison.recorded_policy:
        return changed or "nothing"
    return f"foldlog's default policy, with {changed}" if changed else "foldlog's default policy"


def _provider(limits: Limits) -> str:
    if limits.window is None:
        return "its window is unknown, so nothing is rejected; --provider-window gives it"
    window = f"~{rounded(limits.window):,}" if limits.basis == "estimated" else f"{limits.window:,}"
    cap = ", which the output cap must fit too" if limits.cap_must_fit else ""
    return f"a window of {window} tokens ({_BASES[limits.basis]}){cap}"


def _figure(tally: Tally, name: str) -> str:
    if tally.peak_input_tokens is None:
        return "unmeasured"
    tokens = getattr(tally, name)
    return f"~{tokens:,}" if tally.estimated and tokens else f"{tokens:,}"


def _row(label: str, recorded: str, replayed: str, style: str = "") -> None:
    say((f"{label:<24}{recorded:>14}", style), (f"{replayed:>14}", style or "bold" * (recorded != replayed)))
