"""Scenarios of overflow that a separate provider scores, if FOLDLOG_GAUNTLET names its folder."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Bench, Measure, Row, Samples, Size

_OUR_AGENT = Path(__file__).parents[2] / "tests" / "gauntlet" / "library_agent.py"


def measures(size: Size) -> Iterator[Measure]:
    if "FOLDLOG_GAUNTLET" not in os.environ:
        return
    folder = Path(os.environ["FOLDLOG_GAUNTLET"]).resolve()
    agents = {
        "foldlog": [_OUR_AGENT, "default"],
        "pydantic-ai-steps": [folder / "peers" / "pydantic_ai_peer.py"],
    }
    gauntlet = [folder / "gauntlet.py", "--json", *(["--only", "steady"] if size.tiny else [])]
    rows = tuple(
        Row(f"Gauntlet: {title}", "scenarios", higher_is_better=True)
        for title in ("run", "finished", "clean")
    )
    yield Measure(
        rows, partial(_trial, gauntlet, agents), lambda contender: contender.name in agents, passes=1
    )


async def _trial(
    gauntlet: list[Path | str], agents: dict[str, list[Path | str]], bench: Bench
) -> list[Samples]:
    python = [sys.executable, "-B"]
    command = [*python, *gauntlet, "--", *python, *agents[bench.contender.name]]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False
    )  # it fails unless all are clean
    results = [json.loads(line) for line in done.stdout.splitlines()]
    if not results:
        raise RuntimeError(f"The gauntlet gave no result: {done.stderr}")
    finished = sum(result["finished"] for result in results)
    return [[len(results)], [finished], [sum(not result["faults"] for result in results)]]
