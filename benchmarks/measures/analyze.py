"""`foldlog analyze` on long transcripts, beside `json.loads`. Times are of the CPU, with start-up."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import transcripts
from benchmarks.measure import Bench, Measure, Row, Samples, Size

_TRANSCRIPTS = {
    "Claude Code": (transcripts.claude_code, False),
    "Codex": (transcripts.codex, False),
    "pi": (transcripts.pi, False),
    "chat messages as JSON Lines": (transcripts.chat_messages, False),
    "chat messages as one document": (transcripts.chat_messages, True),
    "request bodies as JSON Lines": (transcripts.chat_bodies, False),
    "pi with results of 200 characters": (partial(transcripts.pi, 200), False),
}
# A process inherits its parent's peak of memory, so a small one starts the command.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def measures(size: Size) -> Iterator[Measure]:
    for name, (rows, as_document) in _TRANSCRIPTS.items():
        title = f"Analysis of {size(200)} MB, {name}"
        figures = Row(title, "s"), Row(f"{title}, over json.loads", "times"), Row(f"{title}, memory", "MB")
        yield Measure(figures, partial(_analysis, rows, size(200) * 10**6, as_document))


async def _analysis(
    rows: Callable[[], Iterator[transcripts.Row]], size_bytes: int, as_document: bool, bench: Bench
) -> list[Samples]:
    transcripts.write(file := bench.scratch / "transcript", rows, size_bytes, as_document=as_document)
    caching = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an editable install has no bytecode at first
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "foldlog", "analyze", str(file)]
    seconds, peak = map(float, subprocess.check_output(command, env=caching).split())
    peak_bytes = peak * (1 if sys.platform == "darwin" else 1_024)
    return [[seconds], [seconds / _parsing_seconds(file, as_document)], [peak_bytes / 1e6]]


def _parsing_seconds(path: Path, as_document: bool) -> float:
    """A document has an item on each line, and they are parsed one by one too."""
    start = time.process_time()
    with path.open("rb") as file:
        for line in file:
            if not as_document:
                json.loads(line)
            elif line.endswith(b",\n"):
                json.loads(line[:-2])
    return time.process_time() - start
