"""What if the session had run under another policy? The recorded run and the replayed one, side by side."""

import os
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from foldlog.engine.store.log import MEMORY, Log
from foldlog.projections.errors import FoldlogError, InvalidSetting
from foldlog.projections.policy import Policy
from foldlog.replay.database import pages_of
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.families import read_families
from foldlog.replay.pages import Source, UnreadableSource
from foldlog.replay.sources import find_sources
from foldlog.replay.whatif.acts import Change
from foldlog.replay.whatif.limits import Limits
from foldlog.replay.whatif.recording import Recording
from foldlog.replay.whatif.replaying import Replay
from foldlog.replay.whatif.stand_in import StandIn
from foldlog.replay.whatif.tally import Tally

Preset = Literal["default", "provider_decides", "fixed_reserve"]

_PRESETS: dict[Preset, Callable[..., Policy]] = {
    "default": Policy,
    "provider_decides": Policy.provider_decides,
    "fixed_reserve": Policy.fixed_reserve,
}
_KEPT_BY_A_PRESET = ("target_window", "context_window", "max_output_tokens")


class Comparison(Struct):
    source: str
    session: str
    recorded_policy: Policy | None
    """The last that the session had. A transcript has none."""
    policy: Policy
    recorded: Tally
    replayed: Tally
    first_difference: int | None
    """The recorded position from which answers are modelled. None if every decision was the recorded one."""
    provider: Limits
    caveats: list[str]

    @property
    def survives(self) -> bool:
        """No turn ends in an overflow, and the provider drops nothing."""
        return not (self.replayed.overflowed_turns or self.replayed.dropping_requests)


async def what_if(
    source: str | os.PathLike[str],
    policy: Policy | None = None,
    *,
    session: str | None = None,
    preset: Preset | None = None,
    provider_window: int | None = None,
    **settings: Any,
) -> Comparison:
    """Replays a session of a database or a transcript, with its replies and tool results held fixed.

    `policy` takes the place of the recorded one. A `preset` does too, but keeps the recorded windows and cap.
    `settings` are fields of `Policy`, and change whichever applies. `provider_window` is the provider's real
    limit, where the recording does not show it. With no `session`, it is the one that `analyze` leads with.
    """
    change = _change_of(policy, preset, settings)
    if provider_window is not None and provider_window <= 0:
        raise InvalidSetting(
            f"provider_window={provider_window} cannot work: give a number of tokens above 0."
        )
    found, session = await _chosen(source, session)
    recording = Recording(await found.whole_session(session))
    if not recording.attempts:
        raise UnreadableSource(
            f"Session {session!r} of {found.name} made no request, so there is none to replay."
        )
    stand_in = StandIn(recording, provider_window)
    log = await Log.open(MEMORY)
    try:
        replay = Replay(log, recording, change, stand_in)
        await replay.run(follows=provider_window is None)
        pages = pages_of(log, replay.journal.session, replay.journal.state.position)
        replayed = Recording([page async for page in pages])
    finally:
        await log.close()
    before, after = _tally(recording), _tally(replayed)
    after.steps += replay.unasked_steps
    after.estimated = replay.first_difference is not None
    if replay.ends_beyond_recording:
        after.go_on(stand_in.beyond_tokens)
    end = recording.states[-1]
    limits = stand_in.limits(end.connection)
    caveats = _caveats(recording, stand_in, before, after)
    recorded_policy = end.policy if end.declared_policy else None
    return Comparison(
        found.name,
        session,
        recorded_policy,
        replayed.states[-1].policy,
        before,
        after,
        replay.first_difference,
        limits,
        caveats,
    )


def check_setting_names(names: set[str]) -> None:
    known = Policy.__struct_fields__
    if unknown := names.difference(known):
        raise InvalidSetting(f"A policy has no setting {min(unknown)!r}. It has {', '.join(known)}.")


def _change_of(policy: Policy | None, preset: Preset | None, settings: dict[str, Any]) -> Change:
    if not isinstance(policy, Policy | None) or (policy and preset):
        raise InvalidSetting(
            "Give either a Policy, such as Policy(context_window=128_000), or a preset's name."
        )
    if preset is not None and preset not in _PRESETS:
        raise InvalidSetting(f"There is no preset {preset!r}. The presets are {', '.join(_PRESETS)}.")
    check_setting_names(set(settings))

    def change(recorded: Policy) -> Policy:
        if preset:
            return _PRESETS[preset](
                **{name: getattr(recorded, name) for name in _KEPT_BY_A_PRESET} | settings
            )
        return Policy(**asdict(policy or recorded) | settings)

    return change


async def _chosen(target: str | os.PathLike[str], session: str | None) -> tuple[Source, str]:
    """What an analysis leads with, unless that is damaged."""
    found = await find_sources(target)
    if session is not None and not found.is_folder:
        return found.sources[0], session
    candidates: list[tuple[tuple[int, ...], Source, str]] = []
    for source in found.sources:
        try:
            for family in await read_families(source, session, Discretion(False), False, lambda: None):
                id = session or (family.worst or family.root).session
                candidates.append(((id not in source.damage, *family.rank), source, id))
        except (FoldlogError, OSError):
            if not found.is_folder:
                raise
    if not candidates:
        wanted = "sessions" if session is None else f"session {session!r}"
        raise UnreadableSource(f"{found.sources[0].name if not found.is_folder else target} has no {wanted}.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _tally(recording: Recording) -> Tally:
    tally = Tally()
    for event, before, after in zip(recording.events, recording.states, recording.states[1:], strict=False):
        tally.add(event, before, after)
    return tally


def _caveats(recording: Recording, stand_in: StandIn, recorded: Tally, replayed: Tally) -> list[str]:
    caveats = [
        "Replies and tool results are held fixed. A model that is shown other context may act otherwise."
    ]
    if not replayed.estimated:
        return caveats
    caveats.append(
        "Replayed token counts are estimates, calibrated on the recorded ones. Summaries are modelled."
    )
    if recording.is_transcript:
        caveats.append("The transcript does not record summary requests, so its totals leave them out.")
    if replayed.archived_results > recorded.archived_results:
        caveats.append("More results are archived. Any pages that the model would read back are not counted.")
    if count := sum(bool(each.completion and each.completion.cut) for each in recording.attempts.values()):
        caveats.append(f"Replies that were cut short, and stay so even where they now have room: {count:,}.")
    if count := stand_in.unproven_requests:
        caveats.append(
            f"Requests larger than any that the provider was seen to accept: {count:,}. "
            "They are taken to fit. Give the provider's window to be sure."
        )
    if count := stand_in.overlong_replies:
        caveats.append(f"Replies that the output cap or the window would have cut: {count:,}.")
    return caveats
