"""What a gateway is told when it starts, and the headers and limits that it states."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import SplitResult

from foldlog.engine.providers.address import Address, Site, parse_base_url
from foldlog.engine.providers.http_provider import DEFAULT_TIMEOUT_SECONDS
from foldlog.engine.providers.openai_chat import cap_parameter_at
from foldlog.projections.errors import InvalidSetting
from foldlog.projections.policy import Policy

SESSION_HEADER = "x-foldlog-session"
RETRY_HEADER = "x-foldlog-retry"
TOKEN_HEADER = "x-foldlog-token"

MAX_BODY_BYTES = 64 * 2**20
MAX_HEADER_BYTES = 64 * 2**10
MAX_DEPTH = 128
MAX_HISTORY_ITEMS = 100_000

MAX_RETRY_SECONDS = 20.0
"""The client is waiting, and has a timeout of its own. It is handed any longer `Retry-After`."""
DEFAULT_POLICY = Policy(archive_bytes=None, max_retry_seconds=MAX_RETRY_SECONDS)


@dataclass(frozen=True)
class Settings:
    upstream: str
    """The base URL that the client would have used."""
    policy: Policy = DEFAULT_POLICY
    host: str = "127.0.0.1"
    port: int = 0
    allowed_hosts: tuple[str, ...] = ()
    """Names by which clients may address the gateway, besides localhost and any IP address."""
    token: str | None = None
    """For the session API. By default one is made, and kept beside the database."""
    files: Path | None = None
    """How the names of the gateway's own files begin. By default, with the path of the log."""
    asks_for_usage: bool | None = None
    """Ask for a Chat Completions stream's usage always, or never. By default, unless the body is small."""
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    drain_seconds: float = 30.0
    resident_sessions: int = 256
    max_body_bytes: int = MAX_BODY_BYTES
    owns_loop: bool = False
    """Nothing else runs on the event loop, so a request that is alone may hold it while it commits."""

    def __post_init__(self) -> None:
        url = self.upstream_url
        if url.username or url.password or url.query:
            raise InvalidSetting("The upstream URL cannot hold a login or a query. Clients send their own.")
        if self.token is not None and not (self.token.isascii() and self.token.split() == [self.token]):
            raise InvalidSetting("The session API's token must be ASCII text without spaces, and not empty.")
        if self.policy.max_output_tokens:
            raise InvalidSetting(
                "A gateway's policy cannot set max_output_tokens. Each client sends its own."
            )

    @cached_property
    def upstream_url(self) -> SplitResult:
        try:
            return parse_base_url(self.upstream)
        except InvalidSetting:
            raise InvalidSetting(
                "The upstream is not an http or https URL. Write it like 'https://api.openai.com/v1'."
            ) from None

    @cached_property
    def upstream_site(self) -> Site:
        return Site(self.upstream_url._replace(path=self.upstream_url.path.rstrip("/")))

    @cached_property
    def versioned_site(self) -> Site:
        """Anthropic's SDK takes a base URL without the version, and OpenAI's one with it."""
        url = self.upstream_site.url
        return Site(url._replace(path=url.path.removesuffix("/v1") + "/v1"))

    @cached_property
    def cap_parameter(self) -> str:
        """What the upstream calls the output cap of a Chat Completions request."""
        return cap_parameter_at(self.upstream_url.hostname or "")

    @property
    def shown_upstream(self) -> str:
        """Without any key in its path."""
        return Address.of(self.upstream_url, {}).endpoint

    def __repr__(self) -> str:
        return f"<Settings of a gateway to {self.shown_upstream}>"
