"""OpenAI's Chat Completions API, and the servers that are compatible with it."""

from typing import Literal, Unpack

from foldlog.engine.providers.http_provider import HttpProvider, Settings
from foldlog.engine.wires.chat_encoding import CAP_PARAMETERS
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.registry import OPENAI_CHAT
from foldlog.projections.errors import InvalidSetting

Flavor = Literal["openai", "deepseek", "kimi", "gemini", "mistral", "generic"]

_GENERIC: Json = {"cap_parameter": "max_tokens", "stream_usage": True}
_DIALECTS: dict[Flavor, Json] = {
    "openai": {**_GENERIC, "cap_parameter": "max_completion_tokens", "call_id_pattern": ".{1,40}"},
    "deepseek": {**_GENERIC, "requires_reasoning": True},
    "kimi": {**_GENERIC, "requires_reasoning": True},
    "gemini": {**_GENERIC, "requires_signature": True},
    "mistral": {
        **_GENERIC,
        "stream_usage": False,
        "call_id_pattern": "[a-zA-Z0-9]{9}",
        "requires_reply_to_results": True,
    },
    "generic": _GENERIC,
}
_DOMAINS: dict[str, Flavor] = {
    "api.openai.com": "openai",
    "openai.azure.com": "openai",
    "deepseek.com": "deepseek",
    "moonshot.ai": "kimi",
    "moonshot.cn": "kimi",
    "kimi.com": "kimi",
    "generativelanguage.googleapis.com": "gemini",
    "mistral.ai": "mistral",
}


class OpenAIChat(HttpProvider):
    """`flavor` names whose rules the server follows. It is read from the host, so set it behind a relay."""

    wire = OPENAI_CHAT
    vendor = "openai"
    vendor_url = "https://api.openai.com/v1"

    def __init__(
        self,
        model: str,
        *,
        flavor: Flavor | None = None,
        cap_parameter: Literal["max_completion_tokens", "max_tokens"] | None = None,
        replay_reasoning: bool | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(model, **settings)
        flavor = flavor or _flavor_of(self._host)
        if flavor not in _DIALECTS:
            raise InvalidSetting(f"flavor must be one of {', '.join(_DIALECTS)}, not {flavor!r}.")
        if cap_parameter not in (None, *CAP_PARAMETERS):
            raise InvalidSetting(
                f"cap_parameter must be {' or '.join(CAP_PARAMETERS)}, not {cap_parameter!r}."
            )
        if replay_reasoning is None:
            replay_reasoning = flavor not in ("openai", "mistral")
        dialect = _DIALECTS[flavor] | ({"cap_parameter": cap_parameter} if cap_parameter else {})
        self._adjust(dialect, replays_reasoning=replay_reasoning)


def cap_parameter_at(host: str) -> str:
    name: str = _DIALECTS[_flavor_of(host)]["cap_parameter"]
    return name


def _flavor_of(host: str) -> Flavor:
    return next(
        (flavor for domain, flavor in _DOMAINS.items() if f".{host}".endswith(f".{domain}")), "generic"
    )
