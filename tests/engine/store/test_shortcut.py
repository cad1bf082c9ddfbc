"""Commits on the event loop are the writer's commits, and leave to it all that would have to wait."""

import asyncio
import math
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from foldlog.engine.store import shortcut
from foldlog.projections.errors import Conflict
from tests.engine.store.support import said


@pytest.fixture
def loop():
    return SimpleNamespace(is_idle=True)


@pytest.fixture
async def log(open_log, path, loop, monkeypatch):
    """Its disk has proved fast."""
    monkeypatch.setattr(shortcut, "QUICK_SECONDS", math.inf)
    log = await open_log(path, clock=lambda: 0.0)
    async with log.committing_on_loop(lambda: loop.is_idle):
        assert await places_of_commits(log, "proof", shortcut.QUICK_IN_A_ROW) == {"writer"}
        yield log


async def places_of_commits(log, session, count):
    places = set()
    for position in range(count):
        outcome = log.append(session, position, said("small"))
        places.add("loop" if outcome.done() else "writer")
        await outcome
    return places


async def test_a_small_commit_is_done_at_once_and_another_connection_sees_it(log, open_log, path):
    assert log.append("a", 0, said("first")).done()
    [record] = await (await open_log(path, read_only=True)).read("a")
    assert record.event.message.text == "first"


async def test_it_is_synced_like_any_other(log):
    connection = log._shortcut._committer._recorder.datastore.writing
    assert connection.execute("SELECT * FROM pragma_synchronous, pragma_journal_mode").fetchone() == (
        2,
        "wal",
    )


async def test_a_large_commit_and_one_in_a_busy_loop_go_to_the_writer(log, loop):
    large = log.append("a", 0, said("x" * shortcut.MAX_BYTES))
    many = log.append("b", 0, said(*"x" * (shortcut.MAX_EVENTS + 1)))
    loop.is_idle = False
    outcomes = [large, many, log.append("c", 0, said("small"))]
    assert not any(outcome.done() for outcome in outcomes)
    await asyncio.gather(*outcomes)


async def test_a_slow_disk_holds_the_loop_once_and_must_then_prove_fast_again(log, monkeypatch):
    monkeypatch.setattr(shortcut, "QUICK_SECONDS", 0)
    assert await places_of_commits(log, "a", 1) == {"loop"}
    assert await places_of_commits(log, "b", 3 * shortcut.QUICK_IN_A_ROW) == {"writer"}
    monkeypatch.setattr(shortcut, "QUICK_SECONDS", math.inf)
    assert await places_of_commits(log, "c", shortcut.QUICK_IN_A_ROW) == {"writer"}
    assert await places_of_commits(log, "d", 1) == {"loop"}


async def test_a_locked_database_does_not_hold_the_loop(log, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        outcome = log.append("a", 0, said("first"))
        assert not outcome.done()
        other.execute("COMMIT")
    await outcome
    assert await log.head("a") == 1


async def test_a_stale_or_deleted_writer_still_gets_a_conflict(log):
    await log.append("a", 0, said("first"))
    for expected in 0, 2:
        with pytest.raises(Conflict):
            await log.append("a", expected, said("stale"))
    await log.erase(["a"])
    with pytest.raises(Conflict):
        await log.append("a", 0, said("of the old generation"))


async def test_the_write_ahead_log_does_not_grow_without_end(log, path):
    noise = random.Random(0).randbytes(16_000).hex()
    for position in range(700):
        await log.append("a", position, said(noise))
    assert Path(f"{path}-wal").stat().st_size < path.stat().st_size


async def test_closing_leaves_one_file(file_log, path):
    async with file_log.committing_on_loop(lambda: True):
        await places_of_commits(file_log, "a", 2 * shortcut.QUICK_IN_A_ROW)
    await file_log.append("b", 0, said("afterwards"))
    await file_log.close()
    assert [*path.parent.iterdir()] == [path]
