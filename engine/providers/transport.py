"""The HTTP that all providers share: one pool of kept-alive connections for each event loop."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from foldlog.engine.providers.address import Address
from foldlog.engine.wires.replies import failed

if TYPE_CHECKING:
    import aiohttp

CONNECT_TIMEOUT_SECONDS = 10.0
MAX_REPLY_BYTES = 256 * 2**20
"""A stream spends some 300 bytes on each token, so this is above the longest reply of any model."""
MAX_WHOLE_REPLY_BYTES = 64 * 2**20
_LINGER_SECONDS = 0.25
_ONE_WRITE_BYTES = 2**20


class Response:
    def __init__(self, raw: "aiohttp.ClientResponse") -> None:
        self._content = raw.content
        self._received_bytes = 0
        self.status, self.ok = raw.status, raw.status // 100 == 2
        self.headers: Mapping[str, str] = raw.headers
        self.is_stream = raw.content_type == "text/event-stream"

    async def next_chunk(self, limit_bytes: int = MAX_REPLY_BYTES) -> bytes:
        """Empty at the end of the body."""
        chunk = await self._content.readany()
        self._received_bytes += len(chunk)
        if self._received_bytes > limit_bytes:
            raise failed("malformed_reply", f"The reply is over the limit of {limit_bytes:,} bytes")
        return chunk

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self.next_chunk(MAX_WHOLE_REPLY_BYTES):
            chunks.append(chunk)
        return b"".join(chunks)

    async def linger(self) -> bytes:
        """What more comes in a moment. Only after the body's end can the connection be used again."""
        import aiohttp

        rest = b""
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while chunk := await self.next_chunk():
                    rest += chunk
        return rest


class _Pool:
    def __init__(self) -> None:
        import aiohttp

        connector = aiohttp.TCPConnector(limit=0)
        self.session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        self.users = 0
        self.lifetime = self._lifetime(asyncio.get_running_loop())
        self.keep_alive: set[str] = set()
        """The endpoints at which a connection can be trusted after a stream."""

    def note_server(self, endpoint: str, name: str) -> None:
        """llama-server hangs up after a stream without saying so, which would fail the next request."""
        if "llama.cpp" in name:
            self.keep_alive.discard(endpoint)
        else:
            self.keep_alive.add(endpoint)

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """A loop closes its suspended generators as it shuts down, so a pool never outlives it."""
        try:
            yield
        finally:
            if _pools.get(loop) is self:
                del _pools[loop]
            await self.session.close()


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


async def _current_pool() -> _Pool:
    loop = asyncio.get_running_loop()
    for old_loop in list(_pools):  # a loop that was closed by hand may have skipped its shutdown
        if old_loop.is_closed() and (orphan := _pools.pop(old_loop, None)):
            await orphan.lifetime.aclose()
    pool = _pools.get(loop)
    if pool is None:
        pool = _pools[loop] = _Pool()
        await anext(pool.lifetime)
    return pool


async def close_connections() -> None:
    """Requests in flight keep their connections until they end. Later ones open a new pool."""
    pool = _pools.pop(asyncio.get_running_loop(), None)
    if pool and not pool.users:
        await pool.lifetime.aclose()


@asynccontextmanager
async def exchange(
    address: Address,
    path: str,
    body: bytes | None,
    idle_seconds: float,
    streamed: bool = False,
    method: str | None = None,
) -> AsyncIterator[Response]:
    """By default, POST `body` or GET without one.

    A network fault, also while reading, is an `unreachable` error that is not yet redacted.
    Redirects are not followed, since they would take the key elsewhere.
    """
    import aiohttp

    connect_seconds = min(CONNECT_TIMEOUT_SECONDS, idle_seconds)
    pool, headers = await _current_pool(), address.headers
    if streamed and address.endpoint.startswith("http:") and address.endpoint not in pool.keep_alive:
        headers = {"connection": "close", **headers}
    pool.users += 1
    try:
        async with asyncio.timeout(idle_seconds):  # also covers a server that never reads the request
            raw = await pool.session.request(
                method or ("GET" if body is None else "POST"),
                address.url(path),
                data=io.BytesIO(body) if body and len(body) > _ONE_WRITE_BYTES else body,
                headers=headers,
                proxy=address.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=connect_seconds, sock_read=idle_seconds),
            )
        async with raw:
            pool.note_server(address.endpoint, raw.headers.get("server", ""))
            yield Response(raw)
    except aiohttp.ConnectionTimeoutError:
        raise failed("unreachable", f"No connection within {connect_seconds:g} seconds") from None
    except TimeoutError:
        raise failed("unreachable", f"The server sent nothing for {idle_seconds:g} seconds") from None
    except aiohttp.ClientConnectorError as error:
        raise failed("unreachable", f"Could not connect: {error.os_error}") from None
    except (aiohttp.ClientError, OSError) as error:
        why = str(error) or type(error).__name__
        raise failed("unreachable", f"The connection was lost: {why}") from None
    finally:
        pool.users -= 1
        if not pool.users and pool not in _pools.values():
            await pool.lifetime.aclose()
