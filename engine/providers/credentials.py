"""Credentials in a URL's path or in a request's body, such as a tool server's token. The log gets none."""

import re
from functools import lru_cache
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote

from foldlog.projections.values import utf8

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
_HOST_AND_PATH = re.compile(r"(?<=://)([^/?#]*)([^?#]{0,2048})")
_SERVER_URL_FIELDS = ("url", "server_url")

_SHORTEST_KEY = 8
_ASSIGNED_KEY = re.compile(r"(key|token|secret)[=:].{8}", re.IGNORECASE)
_PREFIXED_KEY = re.compile(r"[spr]k[-_].{8}", re.IGNORECASE)
_RANDOM_RUN = re.compile(
    r"[a-z0-9]{24}|(?=[a-z]{0,15}[0-9])[a-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}", re.IGNORECASE
)
_SEAM = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9]|[A-Z][a-z])|[0-9](?=[A-Za-z])")
_MOST_SEAMS_IN_A_NAME = 5
_MODEL_SIZE = re.compile(r"-[0-9][0-9.x]*[bB]-")  # as in Qwen3-VL-30B-A3B-W4A16
_BEFORE_AN_ID = re.compile(
    r".*[/-](account|agent|app|cluster|deployment|endpoint|engine|function|instance|model|namespace|org"
    r"|organization|project|tenant|workspace)s"
    r"|gateway\.ai\.cloudflare\.com/v1(/.*)?|api\.scaleway\.ai|api\.runpod\.ai/v2"
)


def secrets_in_path(host: str, path: str) -> list[str]:
    """In a path that was recorded, these are the stand-ins."""
    pairs = zip(path.split("/"), shown_path(host, path).split("/"), strict=True)
    return [segment for segment, shown in pairs if shown.startswith(REDACTED.removesuffix("]"))]


@lru_cache
def shown_path(host: str, path: str) -> str:
    segments = path.split("/")
    return "/".join([_shown_segment(each, [host, *segments[1:at]]) for at, each in enumerate(segments)])


def _shown_segment(segment: str, before: list[str]) -> str:
    """One that only looks random may be an id, so it leaves a short hash that keeps two endpoints apart."""
    text = unquote(segment)
    if len(text) < _SHORTEST_KEY:
        return segment
    if (before[1:] and _SECRET_FIELD.fullmatch(before[-1])) or _ASSIGNED_KEY.search(text):
        return REDACTED
    is_id = _BEFORE_AN_ID.fullmatch("/".join(before))
    if _PREFIXED_KEY.match(text) and (_looks_random(text) or not is_id):
        return REDACTED
    if _looks_random(text) and not is_id:
        return f"[redacted-{blake2b(utf8(text), digest_size=3).hexdigest()}]"
    return segment


def _looks_random(text: str) -> bool:
    has_many_seams = len(_SEAM.findall(text)) > _MOST_SEAMS_IN_A_NAME
    return bool(_RANDOM_RUN.search(text) or (has_many_seams and not _MODEL_SIZE.search(text)))


def concealed(fields: dict[str, Any] | None) -> tuple[dict[str, Any] | None, list[str]]:
    """JSON fields with each credential redacted, and those credentials."""
    found: list[str] = []
    return fields and _shown(fields, "", "", found), found


def _shown(value: Any, name: str, owner: str, found: list[str]) -> Any:
    if isinstance(value, dict):
        return {field: _shown(item, field, name, found) for field, item in value.items()}
    if isinstance(value, list):
        return [_shown(item, name, owner, found) for item in value]
    if not isinstance(value, str):
        return value
    if SECRET_NAME.search(name) if owner.endswith("headers") else _SECRET_FIELD.fullmatch(name):
        found.append(value)
        return REDACTED
    if value.startswith(("http://", "https://")):
        return _shown_url(value, found, is_a_servers=bool(owner) and name in _SERVER_URL_FIELDS)
    return value


def _shown_url(url: str, found: list[str], is_a_servers: bool) -> str:
    def hidden(secret: str) -> str:
        found.append(secret)
        return REDACTED

    def shown_parameter(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        return name + (hidden(value) if SECRET_NAME.search(name) else value)

    def shown_place(place: re.Match[str]) -> str:
        host, path = place.groups()
        found.extend(secrets_in_path(host, path))
        return host + shown_path(host, path)

    url = _URL_LOGIN.sub(lambda login: hidden(login[0]), url, count=1)
    if is_a_servers:
        url = _HOST_AND_PATH.sub(shown_place, url, count=1)
    return _URL_PARAMETER.sub(shown_parameter, url)
