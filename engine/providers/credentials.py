"""Credentials in a URL's path or in a request's body, such as a tool server's token. The log gets none."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

REDACTED = "[redacted]"

SECRET_NAME = re.compile(r"key|token|auth|secret|cookie|pass|sig|credential|code|jwt", re.IGNORECASE)
"""Of a header, or of a parameter in a URL."""

# Narrower, since a body also has fields such as `prompt_cache_key` and `stop_token`.
_SECRET_FIELD = re.compile(
    r"key|token|.*(api.?key|(access|auth|authorization|bearer|refresh|session).?(key|token)"
    r"|authorization|secret|password|credentials?|connection.?string)",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/?#]+(?=@)")
_URL_PARAMETER = re.compile(r"([?&][^=&?]*=)([^&#]+)")

_SHORTEST_NAMED_SECRET = 8
_DECLARED_KEY = re.compile(r"^[spr]k[-_].{8}|(key|token|secret)[=:].{8}", re.IGNORECASE)
_RANDOM_RUN = re.compile(
    r"[a-z0-9]{24}|(?=[a-z]{0,15}[0-9])[a-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}", re.IGNORECASE
)
_SEAM = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9]|[A-Z][a-z])|[0-9](?=[A-Za-z])")
_MOST_SEAMS_IN_A_NAME = 5  # as in Qwen3-235B-A22B-Instruct-2507-FP8
_BEFORE_AN_ID = re.compile(
    r".*[/-](account|agent|app|cluster|deployment|endpoint|engine|function|instance|model|namespace|org"
    r"|organization|project|tenant|workspace)s"
    r"|gateway\.ai\.cloudflare\.com/v1|api\.scaleway\.ai|api\.runpod\.ai/v2"
)


@lru_cache
def secrets_in_path(host: str, path: str) -> tuple[str, ...]:
    """The segments that are named as keys, or that look random where no resource's id is expected."""
    place, found = host, []
    for before, segment in pairwise(path.split("/")):
        text = unquote(segment)
        is_named = _SECRET_FIELD.fullmatch(before) and len(text) >= _SHORTEST_NAMED_SECRET
        looks_random = _RANDOM_RUN.search(text) or len(_SEAM.findall(text)) > _MOST_SEAMS_IN_A_NAME
        if is_named or _DECLARED_KEY.search(text) or (looks_random and not _BEFORE_AN_ID.fullmatch(place)):
            found.append(segment)
        place += f"/{segment}"
    return tuple(found)


def concealed(fields: dict[str, Any] | None) -> tuple[dict[str, Any] | None, list[str]]:
    """JSON fields with each credential redacted, and those credentials."""
    found: list[str] = []
    if not fields:
        return fields, found

    def hidden(secret: str) -> str:
        found.append(secret)
        return REDACTED

    def shown_parameter(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        return name + (hidden(value) if SECRET_NAME.search(name) else value)

    def shown(value: Any, name: str, owner: str) -> Any:
        if isinstance(value, dict):
            return {field: shown(item, field, name) for field, item in value.items()}
        if isinstance(value, list):
            return [shown(item, name, owner) for item in value]
        if not isinstance(value, str):
            return value
        if SECRET_NAME.search(name) if owner.endswith("headers") else _SECRET_FIELD.fullmatch(name):
            return hidden(value)
        if value.startswith(("http://", "https://")):
            value = _URL_LOGIN.sub(lambda login: hidden(login[0]), value, count=1)
            return _URL_PARAMETER.sub(shown_parameter, value)
        return value

    return shown(fields, "", ""), found
