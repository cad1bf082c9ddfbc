"""`foldlog serve`: the gateway."""

import asyncio
import gc
import os
import signal
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

import foldlog
from foldlog.cli.terminal import say
from foldlog.engine.gateway.settings import DEFAULT_POLICY, Settings

TOKEN_VARIABLE = "FOLDLOG_TOKEN"
YOUNG_OBJECTS = 10_000
"""A request makes more objects than the default of 700, and frees them all without a collection."""


def command(
    upstream: Annotated[str, Option(metavar="URL", help="The base URL that the client would have used.")],
    db: Annotated[str, Option("--db", metavar="DB", help="The log. It is made if need be.")] = "gateway.db",
    port: Annotated[int, Option(min=0, max=65_535, help="0 takes any free port.")] = 8787,
    context_window: Annotated[int | None, Option(min=1, help="The model's window, in tokens.")] = None,
    target_window: Annotated[int | None, Option(min=1, help="Fold above this many tokens.")] = None,
    retries: Annotated[int, Option(min=0, help="After a rate limit or an outage.")] = DEFAULT_POLICY.retries,
    ask_usage: Annotated[
        bool | None, Option(help="Ask for usage in Chat Completions streams. By default, past 4 KB.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = Settings.host,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name by which clients reach the gateway.")
    ] = None,
    files: Annotated[
        Path | None, Option(metavar="PREFIX", help="For the secret, token and index. By default beside DB.")
    ] = None,
    drain_seconds: Annotated[
        float, Option(min=0.01, help="How long requests may go on after SIGTERM.")
    ] = Settings.drain_seconds,
) -> None:
    """Protect any agent: give it this gateway as its base URL."""
    import uvloop  # --help does not need it

    policy = replace(
        DEFAULT_POLICY, context_window=context_window, target_window=target_window, retries=retries
    )
    token, hosts = os.environ.get(TOKEN_VARIABLE) or None, tuple(allow_host or ())
    settings = Settings(
        upstream, policy, host, port, hosts, token, files, ask_usage, drain_seconds=drain_seconds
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
