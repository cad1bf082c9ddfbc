"""A gateway on a real SQLite file, between clients and an upstream on loopback."""

import json
import sys
from asyncio import create_subprocess_exec
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import quote

from aiohttp import web
from msgspec.structs import replace

import foldlog
from foldlog.engine.gateway.server import serve
from foldlog.engine.gateway.settings import DEFAULT_POLICY, Settings
from foldlog.engine.wires.registry import WIRES
from foldlog.projections.digests import DigestChecker
from foldlog.projections.evolve import rebuild
from foldlog.projections.outgoing import measure, measure_summary
from foldlog.projections.values import to_json
from tests.engine.gateway.clients import Answer, Chat
from tests.support import no_pause, recorded_requests


class Rig:
    def __init__(self, http, path, upstream):
        self.http, self.path, self.upstream = http, path, upstream
        self._stack, self._port = AsyncExitStack(), 0

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.stop()

    async def start(self, window=None, retries=4, **settings):
        """Stops any gateway that is running, and starts one on the same file and port."""
        await self.stop()
        self.engine = await self._stack.enter_async_context(foldlog.open(self.path, sleep=no_pause))
        policy = replace(DEFAULT_POLICY, context_window=window, retries=retries)
        settings = Settings(self.upstream, policy, port=self._port, owns_loop=True, **settings)
        self.gateway = await self._stack.enter_async_context(serve(self.engine, settings))
        self._port = int(self.gateway.url.rpartition(":")[2])

    async def stop(self):
        await self._stack.aclose()

    def client(self, wire=Chat, **options):
        return wire(self.http, self.gateway.url, **options)

    async def request(self, method, path, **options):
        async with self.http.request(method, self.gateway.url + path, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def api(self, session, path="", method="GET", headers=None):
        headers = headers or {"authorization": f"Bearer {self.gateway.token}"}
        return await self.request(
            method, f"/foldlog/sessions/{quote(session, safe='')}{path}", headers=headers
        )

    async def logged(self, session, kind):
        return [
            record.event for record in await self.engine.log.read(session) if isinstance(record.event, kind)
        ]

    async def state(self, session):
        return rebuild(await self.engine.log.read(session))

    async def stored_bytes(self):
        return sum(len(to_json(r.event)) for _, r in await self.engine.log.follow(0, 10**6))

    async def assert_log_rebuilds(self, session, exchanges):
        """Byte for byte, and each under its digest."""
        rebuilt, checker = [], DigestChecker()
        for state, started, request in recorded_requests(await self.engine.log.read(session)):
            assert checker.matches(state, started)
            afresh = replace(state, mark=None)
            assert (
                started.digest
                == (measure_summary(afresh, started.summary) if started.summary else measure(afresh)).digest
            )
            rebuilt.append(WIRES[state.connection.wire].encode_request(state.connection, request))
        assert rebuilt == [exchange.body for exchange in exchanges]


def assert_transparent(provider, client):
    assert [json.loads(exchange.body) for exchange in provider.requests] == list(map(json.loads, client.sent))


async def event_stream(request, *chunks):
    await (response := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    return response


@asynccontextmanager
async def served(upstream, path, *options):
    """`foldlog serve` in a process of its own. Gives the process and the URL without its version."""
    command = ["-m", "foldlog", "serve", "--upstream", upstream, "--db", path, "--port", "0", *options]
    process = await create_subprocess_exec(sys.executable, *command, stdout=PIPE, stderr=PIPE)
    try:
        line = await process.stdout.readline()
        assert line, await process.stderr.read()
        yield process, line.decode().split()[-1].removesuffix("/v1")
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
