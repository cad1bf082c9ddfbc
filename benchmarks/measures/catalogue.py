"""Queries across sessions of one turn each. Each has a label and a parent; one in 1,000 is unfinished."""

import asyncio
from collections.abc import Iterator
from functools import partial

import foldlog
from benchmarks.measure import Bench, Measure, Size
from benchmarks.tenfold import Stopwatch, tenfold
from foldlog import events
from foldlog.engine.store import codec

_SESSIONS_AT_ONCE = 2_000
_FIRSTS = "first query", "first search", "first search after a restart and a turn"
_QUERIES = {
    "a page": lambda catalogue: catalogue.sessions(),
    "by label": lambda catalogue: catalogue.sessions(labels={"team": "3"}),
    "by parent": lambda catalogue: catalogue.sessions(parent="1"),
    "with an incident": lambda catalogue: catalogue.sessions(incident=True),
    "resumable": lambda catalogue: catalogue.resumable(),
    "usage of all": lambda catalogue: catalogue.usage_by_model(),
    "search": lambda catalogue: catalogue.search("export"),
}


def measures(size: Size) -> Iterator[Measure]:
    operations = [f"Catalogue, {name}" for name in (*_FIRSTS, *_QUERIES)]
    yield tenfold(operations, 10 if size.tiny else 10_000, "sessions", partial(_trial, size(20)))


async def _trial(repeats: int, bench: Bench, sessions: int, *watches: Stopwatch) -> None:
    building, indexing, restarting, *querying = watches
    async with foldlog.open(file := bench.new_file()) as engine:
        await _fill(engine, sessions)
        with building.lap():
            await engine.catalogue.sessions()
        with indexing.lap():
            assert await engine.catalogue.search("export")
        for query, watch in zip(_QUERIES.values(), querying, strict=True):
            for _ in range(repeats):
                with watch.lap():
                    await query(engine.catalogue)
    async with foldlog.open(file) as engine:
        await _turn(engine, "new")
        with restarting.lap():
            assert await engine.catalogue.search("export")


async def _turn(engine: foldlog.Engine, id: str) -> foldlog.Session:
    from foldlog.testing import SimulatedProvider

    session = await engine.session(id, provider=SimulatedProvider("The disk is full."))
    await session.run("Why does the export fail?")
    return session


async def _fill(engine: foldlog.Engine, sessions: int) -> None:
    """Copies the events of one real turn, since playing each would take minutes."""
    first = await _turn(engine, "0")
    turn = [codec.encode(record.event) for record in await first.events()]

    def append(number: int) -> asyncio.Future[int]:
        own = events.LabelsChanged({"team": str(number % 100)}), events.ParentSet(str(number // 10), 1)
        payloads = [*map(codec.encode, own), *(turn if number % 1_000 else turn[:-1])]
        return engine.log.append(str(number), 0, payloads)

    for start in range(1, sessions, _SESSIONS_AT_ONCE):
        await asyncio.gather(*map(append, range(start, min(sessions, start + _SESSIONS_AT_ONCE))))
