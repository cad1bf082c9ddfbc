"""Disk, memory and the time to import."""

import gc
import os
import sqlite3
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.contenders import Contender
from benchmarks.measure import SESSION, Bench, Measure, Row, Samples, Size, everyone
from benchmarks.workload import Script, rounds

_TIMED = "from time import perf_counter as now; start = now(); {}; print(now() - start)"


def measures(size: Size) -> Iterator[Measure]:
    for messages in size(400), size(1_000):
        row = Row(f"Disk per byte of content, {messages:,} messages", "bytes", 2)
        yield Measure((row,), partial(_disk, messages, 1), _is_a_product, passes=1)
    row = Row(f"Disk per byte of content, {size(400):,} messages, reopened halfway", "bytes")
    yield Measure((row,), partial(_disk, size(400), 2), _is_a_product, passes=1)
    row = Row(f"Memory per open session, {size(1_000):,} messages", "MB", 2)
    yield Measure((row,), partial(_memory, size(1_000)), _is_a_product, passes=1)
    yield Measure((Row("Import", "ms", 4),), _import, everyone)


def _is_a_product(contender: Contender) -> bool:
    """The floor is one for time alone."""
    return contender.role != "floor"


async def _disk(messages: int, turns: int, bench: Bench) -> list[Samples]:
    """Of turns that are really played, with the write-ahead log moved into the database."""
    file, count = bench.new_file(), messages // 2
    for earlier in range(0, count, count // turns):
        async with bench.contender.loop(file) as loop:
            await loop.play(SESSION, Script(count // turns, earlier))
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return [[file.stat().st_size / sum(round.content_bytes for round in rounds(count))]]


async def _memory(messages: int, bench: Bench) -> list[Samples]:
    """The Python objects that a session holds while it waits for its model, one step into a turn."""
    held_bytes = []

    def weigh() -> None:
        gc.collect()
        held_bytes.append(tracemalloc.get_traced_memory()[0])

    async with bench.contender.loop(await bench.seeded(messages)) as loop:
        await loop.play("warm-up", Script(1))
        tracemalloc.start()
        try:
            await loop.play(SESSION, Script(1, messages // 2, on_request=weigh))
        finally:
            tracemalloc.stop()
    return [[held_bytes[-1] / 1e6]]


async def _import(bench: Bench) -> list[Samples]:
    program = _TIMED.format(bench.contender.imports)
    caching = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an editable install has no bytecode at first
    seconds = subprocess.check_output([sys.executable, "-c", program], cwd=bench.scratch, env=caching)
    return [[1_000 * float(seconds)]]
