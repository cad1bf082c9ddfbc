"""The client's side of a request: the provider's answer, held back until it is sure to be the last."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from aiohttp import web

from foldlog.engine.gateway.settings import SESSION_HEADER
from foldlog.engine.gateway.upstream import passed_on
from foldlog.engine.providers.transport import Response
from foldlog.engine.wires.replies import WRONG_SHAPE, json_object

_EVENT_ENDS = b"\n\n", b"\n\r\n", b"\r\r"
_EVENT = re.compile(rb".+?(?:%s|\Z)" % b"|".join(_EVENT_ENDS), re.DOTALL)
_USAGE = re.compile(rb'"usage"\s*:\s*{\s*"')


class Downstream:
    def __init__(self, http: web.Request) -> None:
        self._http = http
        self.session: str | None = None
        self._answer: Response | None = None
        self._held = bytearray()
        self._hides_usage = False
        self._stream: web.StreamResponse | None = None

    @property
    def has_begun(self) -> bool:
        """The client has the status and the headers, so no other answer can take this one's place."""
        return self._stream is not None

    def expect(self, answer: Response, hides_usage: bool = False) -> None:
        """In place of any answer that was held. Usage that the client did not ask for can be left out."""
        self._answer, self._held, self._hides_usage = answer, bytearray(), hides_usage

    def hold(self, chunk: bytes) -> None:
        self._held += chunk

    async def release(self) -> None:
        """Sends on what is held, and waits while the client is slow."""
        try:
            if self._stream is None:
                self._stream = web.StreamResponse(**self._head())
                await self._stream.prepare(self._http)
            if data := self._take():
                await self._stream.write(data)
        except ConnectionError:
            raise asyncio.CancelledError from None  # as if the server had been first to notice

    async def finish(self) -> web.StreamResponse:
        """Sends all that is held, and the end. It does so once, however often it is called."""
        rest = self._take() + self._held
        self._held.clear()
        if self._stream is None:
            self._stream, rest = web.Response(body=rest, **self._head()), b""
        with suppress(ConnectionError):
            await self._stream.prepare(self._http)
            await self._stream.write_eof(rest)
        return self._stream

    def break_off(self) -> web.StreamResponse:
        """A reply that stops short must not look complete."""
        if self._http.transport:
            self._http.transport.close()
        assert self._stream is not None
        return self._stream

    def _head(self) -> dict[str, Any]:
        assert self._answer
        headers = passed_on(self._answer.headers)
        if self.session:
            headers[SESSION_HEADER] = self.session
        return {"status": self._answer.status, "headers": headers}

    def _take(self) -> bytes:
        """All that is held or, if usage is hidden, its whole events."""
        held, stop = bytes(self._held), len(self._held)
        if self._hides_usage:
            stop = max([held.rfind(end) + len(end) for end in _EVENT_ENDS if end in held], default=0)
        del self._held[:stop]
        if not (self._hides_usage and _USAGE.search(held)):
            return held[:stop]
        return b"".join([event for event in _EVENT.findall(held, 0, stop) if not _is_only_usage(event)])


def _is_only_usage(event: bytes) -> bool:
    with suppress(*WRONG_SHAPE):
        return bool(_USAGE.search(event)) and not json_object(event.removeprefix(b"data:"))["choices"]
    return False
