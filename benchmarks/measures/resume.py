"""From a closed store to the first request of a new turn. Imports are done, and the file is cached."""

import asyncio
import gc
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.contenders.loop import Loop
from benchmarks.measure import SESSION, Bench, Measure, Row, Samples, Size, everyone
from benchmarks.workload import Script, rounds

if TYPE_CHECKING:
    from benchmarks.contenders.ours import FoldlogLoop

_ROUNDS_PER_FOLD = 500


def measures(size: Size) -> Iterator[Measure]:
    history, in_view, repeats = size(100_000), size(200), size(7)
    for messages, goal in (size(1_000), 2), (size(400), None):
        rows = (
            Row(f"Cold resume, {messages:,} messages", "ms", goal),
            Row(f"A second cold resume, {messages:,} messages", "ms"),
        )
        yield Measure(rows, partial(_whole, messages, repeats), everyone)
    row = Row(f"Cold resume, {size(1_000):,} messages, with the snapshot deleted", "ms")
    yield Measure((row,), partial(_replayed, size(1_000), repeats))
    row = Row(f"Cold resume of an interrupted turn, {size(1_000):,} messages", "ms")
    yield Measure((row,), partial(_interrupted, size(1_000), repeats))
    rows = (
        Row(f"Cold resume, {in_view} messages", "ms"),
        Row(f"Cold resume, {history:,} messages with {in_view} in view", "ms"),
        Row("The long session's resume over the short one's", "times"),
    )
    yield Measure(rows, partial(_folded, history, in_view, repeats))


async def _whole(messages: int, repeats: int, bench: Bench) -> list[Samples]:
    first, second = [], []
    for _ in range(repeats):
        first.append(await _resume_ms(bench, file := await bench.seeded(messages), messages))
        second.append(await _resume_ms(bench, file, messages))
    return [first, second]


async def _interrupted(messages: int, repeats: int, bench: Bench) -> list[Samples]:
    fill = partial(_fill_interrupted, messages)
    return [[await _resume_ms(bench, await bench.copy_of("cut", fill), messages) for _ in range(repeats)]]


async def _fill_interrupted(messages: int, loop: Loop) -> None:
    """The turn's task is cancelled while it waits for the model."""

    def interrupt() -> None:
        if len(script.called_at) == messages // 2:
            raise asyncio.CancelledError

    script = Script(messages, on_request=interrupt)
    with suppress(asyncio.CancelledError):
        await loop.play(SESSION, script)


async def _replayed(messages: int, repeats: int, bench: Bench) -> list[Samples]:
    import foldlog  # a peer's process loads this module too

    times_ms = []
    for _ in range(repeats):
        async with foldlog.open(file := await bench.seeded(messages)) as engine:
            await engine.log.drop_snapshots()
        times_ms.append(await _resume_ms(bench, file, messages))
    return [times_ms]


async def _folded(history: int, in_view: int, repeats: int, bench: Bench) -> list[Samples]:
    short, long = [], []
    for _ in range(repeats):
        short.append(await _resume_ms(bench, await bench.seeded(in_view), in_view))
        file = await bench.copy_of("folded", partial(_fill_folded, history, in_view))
        long.append(await _resume_ms(bench, file, in_view))
        file.unlink()
    return [short, long, [long_ms / short_ms for short_ms, long_ms in zip(short, long, strict=True)]]


async def _fill_folded(history: int, in_view: int, loop: "FoldlogLoop") -> None:
    from benchmarks.contenders.ours import messages_of  # a peer's process loads this module too

    session, folded = await loop.session(SESSION), rounds((history - in_view) // 2)
    for start in range(0, len(folded), _ROUNDS_PER_FOLD):
        await session.append(*messages_of(folded[start : start + _ROUNDS_PER_FOLD]))
        await session.compact()
    await loop.seed(SESSION, in_view // 2)


async def _resume_ms(bench: Bench, file: Path, in_view: int) -> float:
    asked_at = []
    script = Script(0, in_view // 2, on_request=lambda: asked_at.append(time.perf_counter()))
    loop = bench.contender.loop(file)
    gc.collect()
    start = time.perf_counter()
    async with loop:
        await loop.play(SESSION, script)
    return 1_000 * (asked_at[0] - start)
