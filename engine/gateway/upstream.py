"""The one provider that the gateway talks to, and what passes between it and a client besides bodies."""

from collections.abc import Mapping

from aiohttp import web
from msgspec import Struct

from foldlog.engine.gateway.refusals import Refused, speaks_anthropic
from foldlog.engine.gateway.settings import Settings
from foldlog.engine.providers.address import Address
from foldlog.engine.wires.registry import ANTHROPIC, WIRES
from foldlog.engine.wires.wire import Wire

_ABOUT_ONE_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect", "alt-svc"),
    *("host", "content-length", "content-encoding", "accept-encoding", "strict-transport-security"),
    # Cookies belong to the provider's site, and on localhost they would be shared with every other port.
    *("cookie", "set-cookie"),
}
_NEVER_PASSED = ("proxy-", "x-foldlog-", "access-control-")


class Route(Struct):
    address: Address
    path: str
    wire: Wire | None
    """None unless the request asks a model for a reply."""


def route_of(http: web.Request, settings: Settings) -> Route:
    """A wire's path may have a prefix, such as a deployment on Azure. Other APIs have `/messages` too."""
    path, is_anthropic = _provider_path(http), speaks_anthropic(http)
    site = settings.versioned_site if is_anthropic and "/v1/" not in path else settings.upstream_site
    address = Address(site, passed_on(http.headers), http.rel_url.raw_query_string)
    for wire in WIRES.values():
        if http.method == "POST" and path.endswith(wire.path) and (is_anthropic or wire is not ANTHROPIC):
            return Route(address, path, wire)
    return Route(address, path, None)


def passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    """A header that is repeated becomes one list, as HTTP allows."""
    own = headers.get("connection", "").lower().replace(",", " ").split()
    passed: dict[str, str] = {}
    for name, value in headers.items():
        lower = name.lower()
        if not (lower in _ABOUT_ONE_HOP or lower in own or lower.startswith(_NEVER_PASSED)):
            passed[lower] = f"{passed[lower]}, {value}" if lower in passed else value
    return passed


def _provider_path(http: web.Request) -> str:
    """A base URL may end in /v1 or not, whichever way the client's SDK has it."""
    if {".", ".."} & {*http.path.replace("\\", "/").split("/")}:
        raise Refused(404, "not_found", "A path cannot lead out of the provider's API.")
    path = http.rel_url.raw_path
    while path.startswith("/v1/"):
        path = path.removeprefix("/v1")
    return path
