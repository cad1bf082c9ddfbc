"""How foldlog's step grows with its history. Only building and encoding the request should."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.measure import SESSION, Bench, Measure, Row, Samples, Size
from benchmarks.measures.steps import STEPS, script_around, step_times_ms
from benchmarks.workload import MODEL
from foldlog import OpenAIChat, events
from foldlog.projections.outgoing import request_of


def measures(size: Size) -> Iterator[Measure]:
    for messages in size(100), size(1_000), size(10_000):
        rows = (
            Row(f"At {messages:,} messages: step", "ms"),
            Row(f"At {messages:,} messages: of that, building the request", "ms"),
            Row(f"At {messages:,} messages: encoding it for Chat Completions", "ms"),
        )
        yield Measure(rows, partial(_trial, messages, size(STEPS)))


async def _trial(messages: int, steps: int, bench: Bench) -> list[Samples]:
    script = script_around(messages, steps)
    whole = await step_times_ms(bench, script)
    async with bench.contender.loop(await bench.seeded(2 * script.earlier)) as loop:
        state = (await loop.session(SESSION)).state
    build = partial(request_of, state, events.RequestStarted(digest="", weight=0))
    chat = OpenAIChat(MODEL, base_url="http://127.0.0.1/v1")  # never asked
    encode = partial(chat.wire.encode_request, chat.connection, build())
    building = [_time_ms(build) for _ in whole]
    return [whole, building, [_time_ms(encode) for _ in whole]]


def _time_ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1_000 * (time.perf_counter() - start)
