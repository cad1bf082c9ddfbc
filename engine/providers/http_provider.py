"""What the built-in providers have in common: settings, one attempt over HTTP, and its failures."""

import asyncio
import json
import math
import os
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, TypedDict
from urllib.parse import SplitResult, urlsplit

from msgspec.structs import replace

from foldlog.engine.providers.address import Address, check_header, parse_base_url
from foldlog.engine.providers.classification import Rule
from foldlog.engine.providers.credentials import concealed
from foldlog.engine.providers.failures import explained, refusal
from foldlog.engine.providers.model_lists import window_in_file, window_in_list
from foldlog.engine.providers.protocol import Delta, OnDelta
from foldlog.engine.providers.transport import Response, close_connections, exchange
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.options import is_streamed
from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.replies import WRONG_SHAPE
from foldlog.engine.wires.wire import Wire
from foldlog.projections.answers import Completion, Failure
from foldlog.projections.errors import InvalidSetting, ProviderError
from foldlog.projections.messages import Reasoning, Text
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection

DEFAULT_TIMEOUT_SECONDS = 600.0
LISTING_TIMEOUT_SECONDS = 2.0


class Settings(TypedDict, total=False):
    """The keywords that every built-in provider takes. `HttpProvider` has their defaults."""

    base_url: str | None
    api_key: str | None
    context_window: int | None
    options: Mapping[str, Any] | None
    headers: Mapping[str, str] | None
    timeout_seconds: float
    stream: bool
    error_rules: Iterable[Rule]
    models_file: str | os.PathLike[str] | None


class _Turns:
    """A turn runs in one task, whose requests each go on from the encoding of the last.

    A new turn takes over from the one that ended last, which is often its own session's.
    """

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], Progress] = {}
        self._ended: deque[Progress] = deque(maxlen=1)

    def progress(self) -> Progress | None:
        task = asyncio.current_task()
        if task and task not in self._running:
            try:
                self._running[task] = self._ended.pop()
            except IndexError:
                self._running[task] = Progress()
            task.add_done_callback(lambda task: self._ended.append(self._running.pop(task)))
        return self._running[task] if task else None


class HttpProvider:
    """`timeout_seconds` is the longest silence, and `stream` streams even where no one is watching."""

    wire: ClassVar[Wire]
    vendor: ClassVar[str]
    vendor_url: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
        stream: bool = False,
        error_rules: Iterable[Rule] = (),
        models_file: str | os.PathLike[str] | None = None,
    ) -> None:
        _check_basics(model, context_window, timeout_seconds)
        url = parse_base_url(self.vendor_url if base_url is None else base_url)
        url = url._replace(path=self._base_path(url.path.rstrip("/").removesuffix(self.wire.path)))
        self._host = url.hostname or ""
        self._at_vendor = _same_site(url, urlsplit(self.vendor_url))
        own_headers = self._headers(self._key(api_key, has_headers=bool(headers)))
        headers = {"content-type": "application/json", **own_headers, **(headers or {})}
        for header in headers.items():
            check_header(*header)
        self._address = Address.of(url, headers)
        self._timeout_seconds, self._error_rules = timeout_seconds, _checked_rules(error_rules)
        self._connection = Connection(
            self.wire.name,
            model,
            self._address.endpoint,
            context_window,
            replays_reasoning=True,
            dialect={"stream": True} if stream else None,
        )
        self._set_options(self._checked_options(options or {}))
        self._turns = _Turns()
        self._listed_window: int | None = None
        if models_file is not None:
            vendor = self.vendor if self._at_vendor else None
            self._listed_window = window_in_file(models_file, model, self._address.endpoint, vendor)
        self._has_listed = self._listed_window is not None

    @property
    def connection(self) -> Connection:
        return self._connection

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._connection.model!r}, base_url={self._connection.endpoint!r})"

    async def complete(self, request: Request, on_delta: OnDelta) -> Completion:
        """One attempt. Raises `ProviderError`."""
        body = self._encoded(request)
        path, streamed = self.wire.path, is_streamed(self._connection, request)
        response = None
        try:
            async with exchange(self._address, path, body, self._timeout_seconds, streamed) as response:
                return await self._receive(response, request, on_delta if request.streamed else _ignore)
        except ProviderError as error:
            failure = explained(error.failure, response, self._address, path, self._error_rules)
        # Raised out here so that the unredacted error is not attached as its context.
        raise ProviderError(failure, self._advice(failure))

    async def listed_window(self) -> int | None:
        if not self._has_listed:
            with suppress(ProviderError, TimeoutError):
                async with asyncio.timeout(LISTING_TIMEOUT_SECONDS):
                    self._listed_window = await self._fetch_listed_window()
            self._has_listed = True
        return self._listed_window

    async def aclose(self) -> None:
        await close_connections()

    def _encoded(self, request: Request) -> bytes:
        progress = None if request.is_summary else self._turns.progress()
        return self.wire.encode_request(replace(self._connection, options=self._options), request, progress)

    def _base_path(self, path: str) -> str:
        return path

    def _headers(self, api_key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {api_key}"} if api_key else {}

    def _listing_paths(self) -> tuple[str, ...]:
        return ("/models",)

    def _set_options(self, options: Json) -> None:
        """They are sent as they are. The connection, which is recorded, has them without credentials."""
        recorded, credentials = concealed(options or None)
        self._options, self._connection = options, replace(self._connection, options=recorded)
        self._address.also_redact(credentials)

    def _adjust(self, dialect: Json, **changes: Any) -> None:
        dialect = {**(self._connection.dialect or {}), **{name: on for name, on in dialect.items() if on}}
        self._connection = replace(self._connection, dialect=dialect or None, **changes)

    def _key(self, api_key: str | None, has_headers: bool) -> str | None:
        if api_key is not None and not isinstance(api_key, str):
            raise InvalidSetting(f"api_key must be a string, not a {type(api_key).__name__}.")
        if api_key is not None or not self._at_vendor:
            return api_key
        variable = f"{self.vendor.upper()}_API_KEY"
        if not (os.environ.get(variable) or has_headers):
            raise InvalidSetting(f"{self._host} needs a key. Pass api_key, or set {variable}.")
        return os.environ.get(variable)

    def _checked_options(self, options: Mapping[str, Any]) -> Json:
        """A copy as the log will give it back, so that a rebuilt request has the same bytes."""
        try:
            copy: Json = json.loads(json.dumps({**options}, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidSetting(f"options must be a mapping of JSON values: {error}.") from None
        for name in ("model", "stream", *self.wire.owned_fields):
            if name in copy:
                instead = "Set Policy(max_output_tokens=...)." if name.startswith("max_") else "Leave it out."
                raise InvalidSetting(f"options cannot hold {name!r}, which foldlog sets itself. {instead}")
        if not isinstance(copy.get("tools", []), list):
            raise InvalidSetting("options['tools'] must be a list of the provider's own tools.")
        return copy

    async def _receive(self, response: Response, request: Request, on_delta: OnDelta) -> Completion:
        if not response.ok:
            raise refusal(response, await response.read())
        reader = self.wire.reader(self._connection, request)
        if not response.is_stream:
            completion = reader.read(await response.read())
            for part in completion.message.parts:
                if isinstance(part, Text | Reasoning) and part.text:
                    on_delta(Delta(part.text, "text" if isinstance(part, Text) else "reasoning"))
            return completion
        while not reader.ended and (chunk := await response.next_chunk()):
            for delta in reader.feed(chunk):
                on_delta(delta)
        await response.linger()
        return reader.finish()

    def _advice(self, failure: Failure) -> str:
        endpoint = self._address.endpoint
        if failure.kind == "auth":
            return f"Check the api_key for {endpoint}."
        if failure.kind == "unreachable":
            return "Check that the server is running, and that base_url is right."
        if failure.status and failure.status // 100 == 3:
            return "Redirects are not followed. If you trust that address, put it in base_url."
        if failure.kind == "malformed_reply" or failure.status in (404, 405):
            return (
                f"Check the model's name, and that base_url ({endpoint}) is the API's, often ending in /v1."
            )
        return ""

    async def _fetch_listed_window(self) -> int | None:
        for path in self._listing_paths():
            async with exchange(self._address, path, None, LISTING_TIMEOUT_SECONDS) as response:
                data = await response.read()
            with suppress(*WRONG_SHAPE):
                if response.status == 200:
                    return window_in_list(json.loads(data), self._connection.model)
        return None


def _ignore(delta: Delta) -> None:
    """No one asked to watch this reply."""


def _same_site(url: SplitResult, other: SplitResult) -> bool:
    return (url.scheme, url.hostname, url.port or 443) == (other.scheme, other.hostname, other.port or 443)


def _check_basics(model: str, context_window: int | None, timeout_seconds: float) -> None:
    if not (isinstance(model, str) and model.strip()):
        raise InvalidSetting("model must be the name of a model, as the provider spells it.")
    if context_window is not None and not (type(context_window) is int and context_window > 0):
        raise InvalidSetting(f"context_window must be a whole number above zero, not {context_window!r}.")
    if not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < math.inf):
        raise InvalidSetting(f"timeout_seconds must be a number above zero, not {timeout_seconds!r}.")


def _checked_rules(error_rules: Iterable[Rule]) -> tuple[Rule, ...]:
    rules = tuple(error_rules) if isinstance(error_rules, Iterable) else (error_rules,)
    if not all(isinstance(rule, Rule) for rule in rules):
        raise InvalidSetting("error_rules must be a list of Rule(kind, pattern).")
    return rules
