"""How settings, pins and hints change the state."""

from typing import Any

from msgspec.structs import replace

from foldlog.projections import events as e
from foldlog.projections.baseline import Baseline
from foldlog.projections.calibration import Calibration
from foldlog.projections.hints import HintKind, without
from foldlog.projections.messages import Message
from foldlog.projections.policy import Policy
from foldlog.projections.send import Send
from foldlog.projections.state import NO_CONNECTION, State
from foldlog.projections.transitions.common import present, restructured
from foldlog.projections.values import to_json

_ABOUT_THE_WINDOW: tuple[HintKind, ...] = (
    "window_unset",
    "window_too_large",
    "listed_window",
    "trigger_unreachable",
    "provider_dropping",
)


def policy_changed(state: State, event: e.PolicyChanged) -> State:
    return replace(_with_policy(state, event.policy), declared_policy=event.policy)


def _with_policy(state: State, policy: Policy) -> State:
    old, calibration, hints = state.policy, state.calibration, state.hints
    if policy.context_window not in (None, old.context_window):
        calibration = calibration.without_window()
    if (policy.target_window, policy.context_window) != (old.target_window, old.context_window):
        hints = without(hints, *_ABOUT_THE_WINDOW)
    baseline = replace(state.baseline, first_after_fold=None)
    return replace(state, policy=policy, calibration=calibration, hints=hints, baseline=baseline, send=Send())


def connection_changed(state: State, event: e.ConnectionChanged) -> State:
    old, new = state.connection, event.connection
    if new.counts_like(old):
        is_sent_alike = to_json(new.options) == to_json(old.options)
        return replace(state, connection=new, mark=state.mark if is_sent_alike else None)
    state = restructured(state, connection=new, send=Send(), fold=None)
    if new.identity != old.identity:
        baseline = state.baseline if old == NO_CONNECTION else Baseline("connection_changed")
        hints = tuple(hint for hint in state.hints if hint.kind == "truncated")
        return replace(state, baseline=baseline, calibration=Calibration(), signals=(), hints=hints)
    if new.context_window not in (None, old.context_window):
        hints = without(state.hints, *_ABOUT_THE_WINDOW)
        return replace(state, calibration=state.calibration.without_window(), hints=hints)
    return state


def summariser_changed(state: State, event: e.SummariserChanged) -> State:
    return replace(state, summariser=event.connection, summariser_calibration=Calibration(), fold=None)


def system_changed(state: State, event: e.SystemChanged) -> State:
    return restructured(state, system=event.messages)


def tools_changed(state: State, event: e.ToolsChanged) -> State:
    return restructured(state, tools=event.tools)


def pin_changed(state: State, event: e.PinChanged) -> State:
    pins = dict(state.pins)
    if event.parts:
        pins[event.name] = Message("user", event.parts)
    else:
        present(pins.pop(event.name, None), f"pin named {event.name!r}")
    return restructured(state, pins=tuple(pins.items()))


def hint_raised(state: State, event: e.HintRaised) -> State:
    return replace(state, hints=(*without(state.hints, event.hint.kind), event.hint))


def hint_applied(state: State, event: e.HintApplied) -> State:
    standing = {hint.kind: hint for hint in state.hints}
    hint = present(standing.get(event.kind), f"standing {event.kind!r} hint")
    action = present(hint.action, f"action to apply for {event.kind!r}")
    state = replace(state, hints=without(state.hints, event.kind))
    if hint.value is None:
        return state
    setting: dict[str, Any] = {action: hint.value}
    return _with_policy(state, replace(state.policy, **setting))
