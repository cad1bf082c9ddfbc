"""`foldlog serve`: the gateway."""

import asyncio
import gc
import os
import signal
from pathlib import Path

from click import FloatRange, IntRange, option
from msgspec.structs import replace

import foldlog
from foldlog.cli.terminal import say
from foldlog.engine.gateway.settings import DEFAULT_POLICY, Settings

TOKEN_VARIABLE = "FOLDLOG_TOKEN"
YOUNG_OBJECTS = 10_000
"""A request makes more objects than the default of 700, and frees them all without a collection."""


@option("--upstream", required=True, metavar="URL", help="The base URL that the client would have used.")
@option("--db", default="gateway.db", metavar="DB", help="The log. It is made if need be.")
@option("--port", default=8787, type=IntRange(0, 65535), help="0 takes any free port.")
@option("--context-window", type=IntRange(1), help="The model's window, in tokens.")
@option("--target-window", type=IntRange(1), help="Fold above this many tokens.")
@option(
    "--retries", default=DEFAULT_POLICY.retries, type=IntRange(0), help="After a rate limit or an outage."
)
@option(
    "--ask-usage/--no-ask-usage",
    default=None,
    help="Ask for usage in Chat Completions streams. By default, past 4 KB.",
)
@option("--host", default=Settings.host, help="The address to listen on.")
@option("--allow-host", multiple=True, metavar="NAME", help="A host name by which clients reach the gateway.")
@option("--files", type=Path, metavar="PREFIX", help="For the secret, token and index. By default beside DB.")
@option(
    "--drain-seconds",
    default=Settings.drain_seconds,
    type=FloatRange(0.01),
    help="How long requests may go on after SIGTERM.",
)
def command(
    upstream: str,
    db: str,
    port: int,
    context_window: int | None,
    target_window: int | None,
    retries: int,
    ask_usage: bool | None,
    host: str,
    allow_host: tuple[str, ...],
    files: Path | None,
    drain_seconds: float,
) -> None:
    import uvloop  # --help does not need it

    policy = replace(
        DEFAULT_POLICY, context_window=context_window, target_window=target_window, retries=retries
    )
    token = os.environ.get(TOKEN_VARIABLE) or None
    settings = Settings(
        upstream,
        policy,
        host,
        port,
        allow_host,
        token,
        files,
        ask_usage,
        drain_seconds=drain_seconds,
        owns_loop=True,
    )
    uvloop.run(_serve_until_stopped(db, settings))


async def _serve_until_stopped(db: str, settings: Settings) -> None:
    from foldlog.engine.gateway.server import serve  # aiohttp is slow to import

    stopping = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with foldlog.open(db) as engine, serve(engine, settings) as gateway:
        token_place = f"${TOKEN_VARIABLE}" if settings.token else gateway.token_file
        say("Base URL: ", (f"{gateway.url}/v1", "bold"))
        say(f"Upstream: {settings.shown_upstream}")
        access = (
            f"with the token in {token_place}" if token_place else f"closed until ${TOKEN_VARIABLE} is set"
        )
        say(f"Session API: {gateway.url}/foldlog/sessions, {access}", flush=True)
        gc.freeze()  # or each full collection would walk all that was imported, and stall a request
        gc.set_threshold(YOUNG_OBJECTS)
        await stopping.wait()
        say("Draining.", flush=True)
