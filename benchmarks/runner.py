"""Takes measures. Each contender has a process of its own, and they take turns, so noise hits all alike."""

import asyncio
import gc
import multiprocessing
import resource
import tempfile
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.measure import Bench, Measure, Samples, Size
from benchmarks.results import Result
from benchmarks.workload import source

_ENOUGH_SECONDS = 10
"""A contender that has spent this long on a measure takes no further pass."""
_LEAST_PASSES = 2
"""The first one seeds and warms up, so it is never the only one."""


def take(
    measures: Iterable[Measure], contenders: Sequence[Contender], size: Size, folder: Path
) -> Iterator[Result]:
    with ExitStack() as stack:
        processes = {contender: stack.enter_context(_new_process()) for contender in contenders}
        for measure in measures:
            admitted = {contender: processes[contender] for contender in filter(measure.admits, contenders)}
            if admitted:
                yield from _take(measure, admitted, 1 if size.tiny else measure.passes, folder)


def _take(measure: Measure, processes: dict[Contender, Executor], passes: int, folder: Path) -> list[Result]:
    results = [Result(row) for row in measure.rows]
    spent_seconds = dict.fromkeys(processes, 0.0)
    for number in range(passes):
        for contender in reversed(processes) if number % 2 else processes:
            if number < _LEAST_PASSES or spent_seconds[contender] < _ENOUGH_SECONDS:
                with (
                    _new_process()
                    if measure.needs_new_process
                    else nullcontext(processes[contender]) as process,
                    tempfile.TemporaryDirectory(dir=folder) as scratch,
                ):
                    start = time.perf_counter()
                    _record(process, measure, Bench(contender, folder, Path(scratch)), results)
                    spent_seconds[contender] += time.perf_counter() - start
    return results


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_prepare)


def _record(process: Executor, measure: Measure, bench: Bench, results: list[Result]) -> None:
    name = bench.contender.name
    try:
        for result, samples in zip(results, process.submit(_run, measure.trial, bench).result(), strict=True):
            result.samples.setdefault(name, []).extend(samples)
    except Exception as error:  # one contender's failure should not cost the others' figures
        traceback.print_exception(error)
        for result in results:
            result.failures[name] = str(error)


def _prepare() -> None:
    source()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # some peers open files for each session
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**16), most_files))


def _run(trial: Callable[[Bench], Awaitable[Sequence[Samples]]], bench: Bench) -> Sequence[Samples]:
    gc.collect()
    try:
        return asyncio.run(trial(bench))
    except Exception as error:  # a peer's own errors could not be unpickled without importing it
        raise RuntimeError(f"{bench.contender.name}: {error!r}") from error
