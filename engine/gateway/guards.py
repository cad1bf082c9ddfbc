"""What is refused before anything is read, stored or sent on."""

import hmac
import ipaddress
from functools import lru_cache

from aiohttp import web

from foldlog.engine.gateway.refusals import Refused
from foldlog.engine.gateway.settings import TOKEN_HEADER, Settings
from foldlog.projections.values import utf8


def refuse_browsers(http: web.Request, settings: Settings) -> None:
    """A page cannot hide these headers, nor the name of its own site when it points that at this machine."""
    if "origin" in http.headers or http.headers.get("sec-fetch-site", "none") != "none":
        raise Refused(403, "browser_refused", "Web pages cannot use the gateway. Call it from a program.")
    if not _is_known(http.headers.get("host", "localhost"), settings.host, *settings.allowed_hosts):
        advice = "Use localhost or an IP address, or start the gateway with --allow-host NAME."
        raise Refused(403, "unknown_host", f"The Host header names another machine. {advice}")


def refuse_websockets(http: web.Request) -> None:
    """A client that tries a WebSocket first, as Codex does, takes this status as its cue to use HTTP."""
    if http.headers.get("upgrade", "").lower() == "websocket":
        raise Refused(426, "websocket_refused", "The gateway takes no WebSocket. Send the request over HTTP.")


def require_token(http: web.Request, token: str) -> None:
    scheme, _, bearer = http.headers.get("authorization", "").partition(" ")
    given = http.headers.get(TOKEN_HEADER, bearer if scheme.lower() == "bearer" else "")
    if not hmac.compare_digest(utf8(given), utf8(token)):
        raise Refused(401, "token_needed", "Send the gateway's token, as 'Authorization: Bearer TOKEN'.")


async def read_body(http: web.Request) -> bytes:
    limit = http.client_max_size
    try:
        if (http.content_length or 0) <= limit:
            return await http.read()
    except web.RequestPayloadError:
        raise Refused(400, "invalid_body", "The body does not match its Content-Encoding.") from None
    except web.HTTPRequestEntityTooLarge:
        pass
    raise Refused(413, "body_too_large", f"The body is over the gateway's limit of {limit:,} bytes.")


@lru_cache
def _is_known(header: str, *names: str) -> bool:
    name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    if name.lower() in ("localhost", *map(str.lower, names)):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
