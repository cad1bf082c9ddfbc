"""`foldlog analyze` on long transcripts, beside `json.loads`. Times are of the CPU, with start-up."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import transcripts
from benchmarks.measure import Bench, Measure, Row, Samples, Size
from benchmarks.transcripts import LINES, ONE_LINE, SPREAD, Layout

_TRANSCRIPTS = {
    "Claude Code": (transcripts.claude_code, LINES),
    "Codex": (transcripts.codex, LINES),
    "pi": (transcripts.pi, LINES),
    "chat messages as JSON Lines": (transcripts.chat_messages, LINES),
    "one request body on one line": (transcripts.chat_messages, ONE_LINE),
    "one request body with a message on each line": (transcripts.chat_messages, SPREAD),
    "pi with results of 200 characters": (partial(transcripts.pi, 200), LINES),
    "a thousand request bodies as JSON Lines": (transcripts.chat_bodies, LINES),
}
_RUNS = 7
# A process inherits its parent's peak of memory, so a small one starts the command.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def measures(size: Size) -> Iterator[Measure]:
    runs = 1 if size.tiny else _RUNS
    for name, (rows, layout) in _TRANSCRIPTS.items():
        title = f"Analysis of {size(200)} MB, {name}"
        figures = Row(title, "s"), Row(f"{title}, over json.loads", "times"), Row(f"{title}, memory", "MB")
        yield Measure(figures, partial(_analysis, rows, size(200) * 10**6, layout, runs), passes=1)


async def _analysis(
    rows: Callable[[], Iterator[transcripts.Row]], size_bytes: int, layout: Layout, runs: int, bench: Bench
) -> list[Samples]:
    transcripts.write(file := bench.scratch / "transcript", rows, size_bytes, layout)
    caching = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an editable install has no bytecode at first
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "foldlog", "analyze", str(file)]
    times, ratios, peaks = [], [], []
    for _ in range(runs):
        seconds, peak = map(float, subprocess.check_output(command, env=caching).split())
        times.append(seconds)
        ratios.append(seconds / _parsing_seconds(file, layout))
        peaks.append(peak * (1 if sys.platform == "darwin" else 1_024) / 1e6)
    return [[median(times)], [median(ratios)], [max(peaks)]]


def _parsing_seconds(path: Path, layout: Layout) -> float:
    """A line of a spread body is JSON only without its comma."""
    start = time.process_time()
    with path.open("rb") as file:
        for line in file:
            if layout != SPREAD:
                json.loads(line)
            elif line.endswith(b",\n"):
                json.loads(line[:-2])
    return time.process_time() - start
