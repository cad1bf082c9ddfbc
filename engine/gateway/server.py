"""The gateway as an HTTP server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from traceback import format_tb

from aiohttp import web
from aiohttp.typedefs import Handler

from foldlog.engine.engine import Engine
from foldlog.engine.gateway.conversations import Conversations
from foldlog.engine.gateway.files import kept_secret, own_file
from foldlog.engine.gateway.guards import refuse_browsers, refuse_websockets
from foldlog.engine.gateway.index import Index
from foldlog.engine.gateway.metrics import Metrics
from foldlog.engine.gateway.owners import Owners
from foldlog.engine.gateway.proxy import Proxy
from foldlog.engine.gateway.refusals import as_refusal, error_response
from foldlog.engine.gateway.reindexing import entries_in
from foldlog.engine.gateway.session_api import SessionApi
from foldlog.engine.gateway.settings import MAX_HEADER_BYTES, Settings
from foldlog.engine.logs import logger
from foldlog.engine.providers.transport import close_connections
from foldlog.engine.wires.registry import WIRES
from foldlog.projections.errors import FoldlogError


@dataclass(frozen=True)
class Gateway:
    """A gateway that is listening. A client's base URL is `url`, with or without `/v1`."""

    url: str
    token: str = field(repr=False)
    token_file: Path | None


@asynccontextmanager
async def serve(engine: Engine, settings: Settings) -> AsyncIterator[Gateway]:
    """Leaving the block drains: no new request is taken, and those under way get `drain_seconds` to end."""
    token_file = None if settings.token else own_file(engine.log, settings, "token")
    token = settings.token or await asyncio.to_thread(kept_secret, token_file)
    owners = Owners(await asyncio.to_thread(kept_secret, own_file(engine.log, settings, "secret")))
    async with AsyncExitStack() as stack:
        index = await Index.open(own_file(engine.log, settings, "index"), owners.keyed_hash)
        stack.push_async_callback(index.close)
        await index.fill_if_new(entries_in(engine.log))
        metrics = Metrics()
        if settings.owns_loop:
            await stack.enter_async_context(engine.log.committing_on_loop(lambda: metrics.in_flight == 1))
        stack.push_async_callback(close_connections)
        proxy = Proxy(Conversations(engine, index, metrics, settings), owners, metrics, settings)
        runner = _runner(_application(proxy, SessionApi(engine, proxy, token), settings), settings)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, settings.host, settings.port).start()
        host, port, *_ = runner.addresses[0]
        yield Gateway(
            f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", token, token_file
        )


def _application(proxy: Proxy, session_api: SessionApi, settings: Settings) -> web.Application:
    app = web.Application(client_max_size=settings.max_body_bytes)
    app.on_shutdown.append(session_api.streams.end_all)
    usual_paths = [f"/v1{wire.path}" for wire in WIRES.values()]  # found without trying any pattern
    for method, path, handler in [
        *[(method, "/health", _health) for method in ("GET", "HEAD")],
        *session_api.routes(),
        *[("*", path, proxy.handle) for path in (*usual_paths, "/{path:.*}")],
    ]:
        app.router.add_route(method, path, partial(_guarded, settings, handler))
    return app


def _runner(app: web.Application, settings: Settings) -> web.AppRunner:
    silent = logging.Logger("unused", logging.CRITICAL)  # aiohttp would quote a malformed header, key and all
    return web.AppRunner(
        app,
        access_log=None,
        logger=silent,
        handler_cancellation=True,
        max_field_size=MAX_HEADER_BYTES,
        shutdown_timeout=settings.drain_seconds / 2,  # it waits that long twice
    )


async def _guarded(settings: Settings, handler: Handler, request: web.Request) -> web.StreamResponse:
    try:
        refuse_browsers(request, settings)
        refuse_websockets(request)
        return await handler(request)
    except web.HTTPException:
        raise
    except Exception as error:
        if not isinstance(error, FoldlogError):  # its text could quote a message or a key
            logger().error("gateway_fault", error=type(error).__name__, at=format_tb(error.__traceback__))
        return error_response(request, as_refusal(error))


async def _health(http: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})
