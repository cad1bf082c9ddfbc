"""Where a provider is, the credentials that go there, and how to keep them out of everything else."""

import base64
import ipaddress
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Self
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from foldlog.engine.providers.credentials import REDACTED, SECRET_NAME, secrets_in_path, shown_path
from foldlog.projections.errors import InvalidSetting

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_SHORTEST_REAL_SECRET = 8


def parse_base_url(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        host = (url.hostname or "").encode("idna")
        if url.scheme in ("http", "https") and host and url.port != 0 and not re.search(r"\s", url.geturl()):
            return url
    except (ValueError, AttributeError, TypeError):
        pass
    # The URL is not quoted, since a broken one may hold a key anywhere.
    raise InvalidSetting("base_url is not an http or https URL. Write it like 'http://127.0.0.1:8080/v1'.")


class Site:
    """What follows from a base URL alone, whoever calls it."""

    def __init__(self, url: SplitResult) -> None:
        self.url, self.proxy = url, _proxy_for(url)
        self.root = f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}"


class Address:
    def __init__(self, site: Site, headers: dict[str, str], query: str) -> None:
        """The names of `headers` are in lower case."""
        self.headers, self.proxy, self._site, self.query = headers, site.proxy, site, query
        path = site.url.path
        if len(path) > _SHORTEST_REAL_SECRET:
            path = shown_path(site.url.hostname or "", _redacted(path, self._secrets, _SHORTEST_REAL_SECRET))
        self.endpoint = site.root + path
        """The base URL without its login, its query and any key in its path, fit to be recorded."""

    @classmethod
    def of(cls, url: SplitResult, headers: Mapping[str, str]) -> Self:
        """The URL may hold a login and a query."""
        headers = {name.lower(): value for name, value in headers.items()}
        if url.username or url.password:
            if "authorization" in headers:
                raise InvalidSetting("base_url holds a user and password, and a key is given too. Use one.")
            login = unquote(f"{url.username or ''}:{url.password or ''}")
            headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        return cls(Site(url), headers, url.query)

    @cached_property
    def _secrets(self) -> list[str]:
        return _secrets(self._site, self.headers, self.query)

    def url(self, path: str) -> str:
        return f"{self._site.root}{self._site.url.path}{path}{self.query and '?'}{self.query}"

    def also_redact(self, credentials: list[str]) -> None:
        """For those that go in a request's path or body."""
        if credentials:
            self._secrets = _spelled_out(map(_without_scheme, credentials), self._secrets)

    def redact(self, text: str) -> str:
        in_path = secrets_in_path(self._site.url.hostname or "", self._site.url.path)
        return _redacted(text, _spelled_out([*in_path, *map(unquote, in_path)], self._secrets))


def _redacted(text: str, secrets: list[str], min_length: int = 1) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_REAL_SECRET:
            text = text.replace(secret, REDACTED)
        elif len(secret) >= min_length:  # a stand-in such as "x" must not eat into words
            text = re.sub(rf"(?<![\w.-]){re.escape(secret)}(?![\w-])", REDACTED, text)
    return text


def check_header(name: str, value: str) -> None:
    if not _HEADER_NAME.fullmatch(name):
        raise InvalidSetting("A name in headers is not a valid HTTP header name.")
    if not (isinstance(value, str) and _HEADER_VALUE.fullmatch(value)):
        raise InvalidSetting(
            f"The key or value for the header {name!r} must be printable ASCII text. "
            "Look for a line break or an invisible character that was copied with it."
        )


def _secrets(site: Site, headers: Mapping[str, str], query: str) -> list[str]:
    named = [*headers.items(), *parse_qsl(query)]
    values = [_without_scheme(value) for name, value in named if SECRET_NAME.search(name)]
    for login in (site.url, urlsplit(site.proxy or "")):
        written = login.password or login.username or ""
        values += [written, unquote(written)]
    return _spelled_out(values, [query] if len(query) >= _SHORTEST_REAL_SECRET else [])


def _without_scheme(credential: str) -> str:
    """The token of "Bearer token"."""
    return credential.strip().rpartition(" ")[2]


def _spelled_out(values: Iterable[str], known: Iterable[str]) -> list[str]:
    """Those `known`, and each value in each spelling that a server might echo, longest first."""
    spellings = set(known)
    for value in filter(None, values):
        escaped = json.dumps(value)[1:-1]
        spellings |= {value, escaped, escaped.replace("/", "\\/"), quote(value), quote(value, safe="")}
    return sorted(spellings, key=len, reverse=True)


def _proxy_for(url: SplitResult) -> str | None:
    if _is_loopback(url.hostname or "") or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@lru_cache
def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
