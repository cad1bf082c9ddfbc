"""The long run: `python -m foldlog.replay.testing.crashes --kills 1000 --seeds 10000`."""

import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from click import IntRange, command, option

from foldlog.replay.testing.crashes import notes as n
from foldlog.replay.testing.crashes.simulation import kill_at_random, simulate
from foldlog.replay.testing.crashes.verdict import CrashTestFailed

_KILLS_FOR_EACH_FILE = 10
_PROGRESS_EVERY_RUNS = 100


@command(context_settings={"show_default": True})
@option("--kills", default=1000, type=IntRange(0), help="Real SIGKILLs, at random moments.")
@option("--seeds", default=10000, type=IntRange(0), help="Simulated runs.")
@option("--first-seed", default=0)
@option("--jobs", default=2, type=IntRange(1), help="Processes that share the runs.")
def main(kills: int, seeds: int, first_seed: int, jobs: int) -> None:
    """Crashes busy sessions, and checks that no promise breaks. Exits with 1 if one does."""
    starts = range(0, kills, _KILLS_FOR_EACH_FILE)
    runs = [(first_seed + start, min(_KILLS_FOR_EACH_FILE, kills - start)) for start in starts]
    runs += [(seed, 0) for seed in range(first_seed, first_seed + seeds)]
    totals, began = Counter({"failures": 0}), time.monotonic()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for done, counts in enumerate(pool.map(_counted, runs, chunksize=5), 1):
            totals.update(counts)
            if done % _PROGRESS_EVERY_RUNS == 0 or done == len(runs):
                figures = ", ".join(f"{name} {count:,}" for name, count in totals.items())
                print(f"{time.monotonic() - began:.0f} s: {figures}", flush=True)
    raise SystemExit(1 if totals["failures"] else 0)


def _counted(job: tuple[int, int]) -> dict[str, int]:
    seed, kills = job
    try:
        run = kill_at_random(seed, kills) if kills else simulate(seed)
    except CrashTestFailed as failure:
        print(f"{failure}\n", flush=True)
        return {"failures": 1}
    return {
        "SIGKILLs" if kills else "simulated crashes": len(run.crashes),
        "seeds": 0 if kills else 1,
        "failed commits": len(list(run.noted(n.CommitFailed))),
        "acknowledged events": sum(len(commit.payloads) for commit in run.noted(n.Committed)),
        "tool runs": len(run.calls),
    }


if __name__ == "__main__":
    main()
